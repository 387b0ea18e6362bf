//! Takes the time of each of the app's launches, transfers and builds, and sends the times on in batches.

use crate::driver::Handle;
use crate::timing::{CallTime, Report, Subject, Timing};
use clreplay_format::functions as f;
use clreplay_format::{Action, Call, Function, Key, Value};
use clreplay_model::portability;
use opencl_sys as cl;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};

/// How many commands may hold an event before the older half is waited for.
const MAX_IN_FLIGHT: usize = 1024;

/// How many times are sent at once.
const BATCH: usize = 4096;

/// No command took this much longer than the whole pass so far, whatever the rate of the device's clock.
const IMPOSSIBLE_EXCESS: Duration = Duration::from_secs(60);

struct TimedCommand {
    subject: Subject,
    time: CallTime,
    event: Handle,
    /// Whether the host had seen it end before it enqueued the next.
    was_waited_for: bool,
    is_warm_up: bool,
}

pub(crate) struct Timer {
    pub timing: Timing,
    /// Whether launches are now only a warm-up, whose times are left out.
    pub is_warming_up: bool,
    /// The function of the app's current call, in whose place others may be called.
    pub app_function: Option<&'static Function>,
    pub send: fn(Report),
    started: Instant,
    in_flight: VecDeque<TimedCommand>,
    unsent: FxHashMap<Subject, Vec<CallTime>>,
    unsent_count: usize,
    /// When the last launch started, on the device's clock.
    last_start: Option<u64>,
    has_bad_timestamps: bool,
}

impl Timer {
    pub fn new(timing: Timing, send: fn(Report)) -> Self {
        Self {
            timing,
            is_warming_up: false,
            app_function: None,
            send,
            started: Instant::now(),
            in_flight: VecDeque::new(),
            unsent: FxHashMap::default(),
            unsent_count: 0,
            last_start: None,
            has_bad_timestamps: false,
        }
    }

    /// What a call's time counts towards. One that failed in the recording did no work for the app.
    pub(super) fn subject(call: &Call) -> Option<Subject> {
        match call.function.action {
            _ if call.failure().is_some() => None,
            _ if call.is_build() => Some(Subject::Build(call.index)),
            _ if !call.function.enqueues || portability::is_empty_launch(call) => None,
            Action::Launch => Some(Subject::Kernel(call.kernel.clone().unwrap_or_default())),
            Action::Transfer(_) | Action::Unmap => Some(Subject::Transfer(call.function.name.into())),
            _ => None,
        }
    }

    /// The call that makes a host's queue, changed so that its commands run in order, and have timestamps if those are
    /// used.
    pub(super) fn queue(&self, call: &Call) -> Option<Call> {
        let wanted = call.queue_properties();
        if call.function.action != Action::MakeQueue || call.returned_error() || wanted & cl::CL_QUEUE_ON_DEVICE != 0 {
            return None;
        }
        let profiling = if self.timing.by_host_clock { 0 } else { cl::CL_QUEUE_PROFILING_ENABLE };
        let mut plain = call.with_function(&f::clCreateCommandQueue);
        plain.put(Key::properties, Value::Number(wanted & !cl::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | profiling));
        Some(plain)
    }

    /// Takes in a call that the driver has accepted, which kept the host for `on_host`.
    pub(super) fn add(&mut self, call: &Call, bytes: u64, on_host: Duration, event: Option<&Handle>, waited: bool) {
        let Some(subject) = Self::subject(call) else { return };
        let is_part = self.app_function != Some(call.function);
        let time = CallTime { call: call.index, nanoseconds: on_host.as_nanos() as u64, bytes, is_part };
        match event.filter(|_| !self.timing.by_host_clock) {
            Some(event) => {
                let (event, is_warm_up) = (event.clone(), self.is_warming_up);
                self.in_flight.push_back(TimedCommand { subject, time, event, was_waited_for: waited, is_warm_up });
                if waited || self.in_flight.len() > MAX_IN_FLIGHT {
                    self.collect(if waited { 0 } else { MAX_IN_FLIGHT / 2 });
                }
            }
            None if self.is_warming_up => {}
            None => self.keep(subject, time),
        }
    }

    /// Waits for the last commands, and sends what is left.
    pub fn finish(&mut self) {
        self.collect(0);
        self.send_batch();
    }

    /// Reads the timestamps of all but the latest `left` commands. A launch that failed has none, so it is never fast.
    fn collect(&mut self, left: usize) {
        while self.in_flight.len() > left
            && let Some(TimedCommand { subject, time, event, was_waited_for, is_warm_up }) = self.in_flight.pop_front()
        {
            let is_launch = matches!(subject, Subject::Kernel(_));
            let mut span = timestamps(&event, self.started.elapsed() + IMPOSSIBLE_EXCESS);
            if is_launch && let Ok(launch) = &span {
                span = check_clock(launch.clone(), self.last_start.replace(launch.start), was_waited_for);
            }
            match span {
                Ok(span) if is_warm_up || (!is_launch && span.end - span.start <= 1) => {}
                Ok(span) => self.keep(subject, CallTime { nanoseconds: span.end - span.start, ..time }),
                Err(why) if is_launch && !std::mem::replace(&mut self.has_bad_timestamps, true) => {
                    (self.send)(Report::BadTimestamps(time.call, why))
                }
                // A map, for one, may never reach the device.
                Err(_) => {}
            }
        }
    }

    fn keep(&mut self, subject: Subject, time: CallTime) {
        self.unsent.entry(subject).or_default().push(time);
        self.unsent_count += 1;
        if self.unsent_count >= BATCH {
            self.send_batch();
        }
    }

    fn send_batch(&mut self) {
        self.unsent_count = 0;
        self.unsent.drain().for_each(|(subject, times)| (self.send)(Report::Times(subject, times)));
    }
}

/// When a command started and ended, or why the driver's answer cannot be right.
fn timestamps(event: &Handle, longest: Duration) -> Result<Range<u64>, String> {
    event.wait().map_err(|status| format!("the wait for it gave {status}"))?;
    let stamp = |name| Some(u64::from_le_bytes(event.info(&f::clGetEventProfilingInfo, name)?.try_into().ok()?));
    match stamp(cl::CL_PROFILING_COMMAND_START).zip(stamp(cl::CL_PROFILING_COMMAND_END)) {
        None | Some((_, 0)) => Err("the driver gives none".into()),
        Some((start, end)) if end < start => Err("it ends before it starts".into()),
        Some((start, end)) if Duration::from_nanos(end - start) > longest => {
            Err("it takes longer than the whole run".into())
        }
        Some((start, end)) => Ok(start..end),
    }
}

/// Some drivers answer with constants. A coarse clock may stand still between two launches too, but not between the
/// start and end of the first, or during a wait, unless it is too coarse to be of use.
fn check_clock(launch: Range<u64>, last_start: Option<u64>, was_waited_for: bool) -> Result<Range<u64>, String> {
    let stands_still = match last_start {
        None => launch.end - launch.start <= 1,
        Some(last) => was_waited_for && launch.start == last,
    };
    if stands_still { Err("the device's clock does not advance".into()) } else { Ok(launch) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn constant_timestamps_are_refused_and_a_coarse_clock_is_not() {
        assert!(check_clock(2..3, None, true).is_err());
        assert!(check_clock(1000..2000, Some(1000), true).is_err());
        assert_eq!(check_clock(1000..2000, None, true), Ok(1000..2000));
        assert_eq!(check_clock(2000..2000, Some(2000), false), Ok(2000..2000));
    }
}
