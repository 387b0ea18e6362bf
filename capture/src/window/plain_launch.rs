//! Holds a launch without events in a few words, if it repeats an earlier one. Nearly all of a long run's launches do.

use clreplay_format::{Call, CallIndex, Enter, Function, Key, Outcome, Return, Time, Value};
use serde::{Deserialize, Serialize};
use std::rc::Rc;

/// How many kernels' launches are remembered. Kernels that share a place only lose some speed.
const PLACES: usize = 256;

/// A launch that has no event and waits for none, so that it creates nothing and nothing refers to it.
#[derive(Clone, Serialize, Deserialize)]
pub struct PlainLaunch {
    pub index: CallIndex,
    /// A launch that succeeded, and differs from this one only in its number and times.
    pub like: Rc<Call>,
    entered: Option<Time>,
    pub returned: Option<Time>,
}

impl PlainLaunch {
    pub fn to_enter(&self) -> Enter {
        let Call { function, process, thread, ref args, ref kernel, .. } = *self.like;
        Enter { function: function.id, process, thread, time: self.entered, args: args.clone(), kernel: kernel.clone() }
    }

    pub fn to_return(&self) -> Return {
        Return { time: self.returned, ..Return::default() }
    }
}

/// The latest launch of each kernel.
pub struct LatestLaunches(Vec<Option<Rc<Call>>>);

impl Default for LatestLaunches {
    fn default() -> Self {
        Self(vec![None; PLACES])
    }
}

impl LatestLaunches {
    /// The launch with this entry, if it is a plain one. `function` must enqueue a kernel.
    pub fn plain(&mut self, index: CallIndex, function: &Function, enter: &Enter) -> Option<PlainLaunch> {
        let arg = |name| enter.args.get(function.position_of(name)?.index());
        let is_absent = |name| arg(name) == Some(&Value::Null);
        let kernel = arg(Key::kernel)?.object().filter(|_| is_absent(Key::event) && is_absent(Key::event_wait_list))?;
        let latest = &mut self.0[kernel.0 as usize % PLACES];
        let is_alike = |call: &Rc<Call>| {
            (call.function, call.process, call.thread) == (function, enter.process, enter.thread)
                && call.args == enter.args
                && call.kernel == enter.kernel
        };
        if !latest.as_ref().is_some_and(is_alike) {
            let call = Call::entered(index, enter.clone())?;
            *latest = Some(Rc::new(Call { outcome: Some(Outcome::default()), ..call }));
        }
        Some(PlainLaunch { index, like: latest.clone()?, entered: enter.time, returned: None })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use clreplay_format::functions::clEnqueueNDRangeKernel as LAUNCH;
    use clreplay_format::{ObjectId, ProcessId, ThreadId};

    fn launch(kernel: usize, time: u64, extra: (Key, Value)) -> Enter {
        let args = Call::synthetic(&LAUNCH, [(Key::kernel, Value::Object(ObjectId(kernel as u64))), extra]).args;
        let (process, thread, time) = (ProcessId(1), ThreadId(2), Some(Time(time)));
        Enter { function: LAUNCH.id, process, thread, time, args, kernel: Some(b"k"[..].into()) }
    }

    #[test]
    fn each_launch_comes_back_as_it_was_and_one_with_events_is_not_taken() {
        let mut latest = LatestLaunches::default();
        let mut plain = |enter: &Enter| latest.plain(CallIndex(0), &LAUNCH, enter).map(|launch| launch.to_enter());
        let size = |size| (Key::global_work_size, Value::Numbers(vec![size]));
        let other_thread = Enter { thread: ThreadId(3), ..launch(5, 4, size(9)) };
        let sizes = [launch(5, 1, size(8)), launch(5, 2, size(8)), launch(5, 3, size(9))];
        for enter in sizes.into_iter().chain([other_thread, launch(5 + PLACES, 5, size(9))]) {
            assert_eq!(plain(&enter), Some(enter));
        }
        for events in [(Key::event, Value::Present), (Key::event_wait_list, Value::Objects(vec![ObjectId(6)]))] {
            assert_eq!(plain(&launch(5, 6, events)), None);
        }
    }
}
