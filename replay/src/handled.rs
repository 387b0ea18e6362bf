//! Tells whether the app went on to launch kernels after a call failed.

use clreplay_format::{Action, Call, CallIndex, ProcessId, Trace};
use rustc_hash::FxHashMap;
use std::cell::OnceCell;

/// The last launch of each process that did not fail. The trace is read for it only when it is first asked.
pub(crate) struct LastLaunches<'a> {
    trace: &'a Trace,
    last: OnceCell<FxHashMap<ProcessId, CallIndex>>,
}

impl<'a> LastLaunches<'a> {
    pub fn new(trace: &'a Trace) -> Self {
        Self { trace, last: OnceCell::new() }
    }

    /// Whether the call's own process launched a kernel after it. Another process shows nothing about this one, and
    /// launches that fail too are no sign of recovery.
    pub fn follow(&self, call: &Call) -> bool {
        let last = self.last.get_or_init(|| {
            let launches = self.trace.calls(CallIndex(0)).map_while(Result::ok).filter(|call| {
                let runs_kernels = call.is_launch() || call.function.action == Action::RunCommands;
                runs_kernels && !call.returned_error() && call.failure().is_none()
            });
            launches.map(|launch| (launch.process, launch.index)).collect()
        });
        last.get(&call.process).is_some_and(|last| *last > call.index)
    }
}
