//! Notices a worker that has stopped outside the driver, as one does whose heap a kernel has overwritten.
//!
//! Only time in which the parent waits for a message counts. The parent answers a request before it waits again, so
//! the worker cannot be waiting for its parent then.

use crate::Settings;
use crate::platform::Activity;
use std::time::Duration;

/// How long a worker may sleep outside the driver: its timeout, within these bounds. It never has a reason to.
const MAX_ASLEEP: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(10)];

/// How long the parent has waited since the worker last made progress.
#[derive(Default)]
pub(super) struct Stall {
    silent: Duration,
    /// The part of that since the worker last used a processor.
    asleep: Duration,
    processor_time: u64,
}

impl Stall {
    /// Adds a wait in which the worker did nothing that the parent can see.
    pub fn add(&mut self, waited: Duration, activity: Option<Activity>) {
        self.silent += waited;
        let is_idle = activity.is_some_and(|it| it.is_asleep && it.processor_time == self.processor_time);
        self.asleep = if is_idle { self.asleep + waited } else { Duration::ZERO };
        self.processor_time = activity.map_or(0, |it| it.processor_time);
    }

    /// The limit that the worker has passed. A short `timeout` is meant for the driver, and does not cut short a long
    /// comparison.
    pub fn exceeded(&self, timeout: Duration) -> Option<Duration> {
        let (asleep, busy) = (timeout.clamp(MAX_ASLEEP[0], MAX_ASLEEP[1]), timeout.max(Settings::default().timeout));
        (self.asleep > asleep).then_some(asleep).or((self.silent > busy).then_some(busy))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    /// After how many seconds a worker counts as stalled under a timeout of 1 s.
    fn stalls_after(activity: fn(u64) -> Activity) -> Option<u64> {
        let mut stall = Stall::default();
        (1..1000).find(|second| {
            stall.add(SECOND, Some(activity(*second)));
            stall.exceeded(SECOND).is_some()
        })
    }

    #[test]
    fn a_deadlock_ends_soon_but_work_may_go_on() {
        assert_eq!(stalls_after(|_| Activity { is_asleep: true, processor_time: 0 }), Some(3));
        assert_eq!(stalls_after(|second| Activity { is_asleep: false, processor_time: second }), Some(301));
        // It waits for a processor, or for the disk.
        assert_eq!(stalls_after(|_| Activity { is_asleep: false, processor_time: 0 }), Some(301));
    }
}
