//! What went wrong in a call while it was being recorded.

use crate::{Finding, SeenIn, Verdict};
use clreplay_format::{
    Action, Call, CallIndex, Damage, Ending, Fact, ProcessId, Summary, Trace, is_fault, signal_name,
};
use clreplay_model::{gaps::is_unfinished, reasons::Failure};
use rustc_hash::FxHashMap;
use std::cell::OnceCell;
use std::time::Duration;

/// Every error, crash and hang that the trace shows, with whether the app handled it. A failed query, retain or release
/// is not among them.
pub fn recorded_failures(trace: &Trace, timeout: Duration) -> impl Iterator<Item = Result<Finding, Damage>> {
    let launches = LastLaunches::new(trace);
    let of_call = move |call: Call| {
        let finding = recorded_failure(&call, trace.summary(), timeout)?;
        let is_error = finding.verdict == Verdict::Error;
        let matters = !is_error || !call.fails_harmlessly();
        matters.then(|| Finding { handled: is_error && launches.any_after(&call), ..finding })
    };
    trace.calls(CallIndex(0)).filter_map(move |call| call.map(&of_call).transpose())
}

/// The error, crash or hang that the trace shows for this call.
pub fn recorded_failure(call: &Call, summary: &Summary, timeout: Duration) -> Option<Finding> {
    if let Some(status) = call.failure() {
        let said = call.facts().find_map(|fact| match fact {
            Fact::Built(built) if !built.succeeded => Some(&built.log),
            Fact::Message(message) => Some(message),
            _ => None,
        });
        return Some(Finding {
            log: said.map(|log| log.lossy().into()),
            ..Finding::error(call, status, SeenIn::Recording)
        });
    }
    let finding = |verdict| Finding { seen_in: Some(SeenIn::Recording), ..Finding::new(verdict, call) };
    let ending = || summary.process(call.process)?.end?.ending;
    if let Some(code) = call.exception().filter(|code| ending() != Some(Ending::of_windows_status(*code))) {
        // The processor's and the system's exceptions begin like this. Others are a language's, and a callback's to throw.
        let signal = (code >> 16 == 0xC000).then_some(code as i32)?;
        let reason = Failure::ExceptionRaised(signal_name(signal));
        return Some(finding(Verdict::Crash).with_reason(reason).with_signal(Some(signal)));
    }
    let is_unsignalled = call.facts().any(|fact| *fact == Fact::Waiting) && call.completion().is_none();
    if !is_unfinished(call, summary) && !is_unsignalled {
        return None;
    }
    let process = summary.process(call.process)?;
    let end = process.end?;
    let lasted = Duration::from_micros(end.time.0.saturating_sub(call.time.unwrap_or(end.time).0));
    // A thread that was merely in a call when another one ended the process is not to blame.
    let is_last = process.last_call.is_none_or(|last: CallIndex| last == call.index);
    let exited_here = call.outcome.is_none() && end.exiting_thread.map_or(is_last, |thread| thread == call.thread);
    let is_waiting = call.blocks_on_queue() || call.function.action == Action::Wait;
    // On Windows a process that another one ends has an exit code too.
    let was_terminated = summary.origin.is_windows() && end.exiting_thread.is_none();
    match end.ending {
        // Nor is one that was waiting while others went on.
        Some(Ending::Signal(signal)) if is_fault(signal) && (is_unsignalled || is_waiting && !is_last) => None,
        Some(Ending::Signal(signal)) if is_fault(signal) => {
            let reason = Failure::AppCrashed(signal_name(signal));
            Some(finding(Verdict::Crash).with_reason(reason).with_signal(Some(signal)))
        }
        Some(Ending::Exit(code)) if !was_terminated => {
            exited_here.then(|| finding(Verdict::Crash).with_reason(Failure::AppExited(code)))
        }
        _ => (lasted > timeout).then(|| finding(Verdict::Hang).with_reason(Failure::AppKilled(lasted))),
    }
}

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
    pub fn any_after(&self, call: &Call) -> bool {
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
