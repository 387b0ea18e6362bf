//! What went wrong in a call while it was being recorded.

use crate::handled::LastLaunches;
use crate::{Finding, SeenIn, Verdict, platform};
use clreplay_format::{Action, Call, CallIndex, Damage, Ending, Fact, Summary, Trace};
use clreplay_model::{Reason, gaps::is_unfinished};
use std::time::Duration;

/// Every error, crash and hang that the trace shows, with whether the app handled it. A failed query, retain or release
/// is not among them.
pub fn recorded_failures(trace: &Trace, timeout: Duration) -> impl Iterator<Item = Result<Finding, Damage>> {
    let launches = LastLaunches::new(trace);
    let of_call = move |call: Call| {
        let finding = recorded_failure(&call, trace.summary(), timeout)?;
        let is_error = finding.verdict == Verdict::Error;
        let matters = !is_error || !call.function.fails_harmlessly();
        matters.then(|| Finding { handled: is_error && launches.follow(&call), ..finding })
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
    if !is_unfinished(call, summary) {
        return None;
    }
    let process = summary.process(call.process)?;
    let end = process.end?;
    let finding = |verdict| Finding { seen_in: Some(SeenIn::Recording), ..Finding::new(verdict, call) };
    let lasted = Duration::from_micros(end.time.0.saturating_sub(call.time.unwrap_or(end.time).0));
    // A thread that was merely in a call when another one ended the process is not to blame.
    let is_last = process.last_call.is_none_or(|last: CallIndex| last == call.index);
    let exited_here = call.outcome.is_none() && end.exiting_thread.map_or(is_last, |thread| thread == call.thread);
    let is_waiting = call.is_blocking() || matches!(call.function.action, Action::Wait | Action::Finish);
    match end.ending {
        // Nor is one that was waiting while others went on.
        Some(Ending::Signal(signal)) if platform::is_fault(signal) && is_waiting && !is_last => None,
        Some(Ending::Signal(signal)) if platform::is_fault(signal) => {
            let reason = format!("the app died of {} in it", platform::signal_name(signal));
            Some(Finding { signal: Some(signal), ..finding(Verdict::Crash).with_reason(Reason::todo(reason)) })
        }
        Some(Ending::Exit(code)) if exited_here => Some(
            finding(Verdict::Crash).with_reason(Reason::todo(format!("the app exited with status {code} inside it"))),
        ),
        Some(Ending::Exit(_)) => None,
        _ => (lasted > timeout).then(|| {
            finding(Verdict::Hang).with_reason(Reason::todo(format!(
                "it had run for {:.1} s when the app was killed",
                lasted.as_secs_f64()
            )))
        }),
    }
}
