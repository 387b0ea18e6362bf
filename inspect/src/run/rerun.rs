//! Runs one call again, for a verdict on it and for all the values that it leaves on this device.

use super::repeats::find_in_repeats;
use super::{Error, RunOutcome, Scope, ValuePair, Watcher, bisect, rerecord, rerecord_for};
use crate::extract::CallState;
use crate::trim::{self, Trimmed};
use clreplay_format::{CallIndex, Contents, Trace};
use clreplay_model::samples;
use clreplay_replay::compare::Difference;
use clreplay_replay::{Finding, Runner, Verdict};
use std::ops::Range;

/// What came of running a call again.
#[non_exhaustive]
pub struct Rerun {
    /// The result of the run that went wrong, or else of the last. A finding has the call's number in the trace.
    pub outcome: RunOutcome,
    /// How often the call ran alone. `None` if the trace lacks its inputs or results, so that all its calls had to run.
    pub runs: Option<u64>,
    /// The reference device's recording of the trace.
    pub expected: Option<Trace>,
    /// A recording on this device, with the number that the call has there. If the call differs, so do these values,
    /// and there are none if no further run went wrong.
    pub actual: Option<(Trace, CallIndex)>,
}

/// Runs a call alone, until it goes wrong or has run often enough. Where that cannot be done, bisects the whole trace.
pub fn rerun(
    trace: &Trace,
    call: CallIndex,
    runner: &Runner,
    reference: Option<&Runner>,
    watcher: Watcher,
) -> Result<Rerun, Error> {
    let expected = reference.map(|reference| rerecord_for(trace, reference, call, watcher)).transpose()?;
    let is_reached = expected.as_ref().is_none_or(|(_, stop)| stop.as_ref().is_none_or(|stop| stop.call > call));
    let expected = expected.map(|(recording, _)| recording);
    let right = expected.as_ref().unwrap_or(trace);
    let Some(trimmed) = alone(right, call).filter(|_| is_reached) else {
        let outcome = bisect(trace, runner, Scope { reference, ..Scope::default() }, watcher)?;
        let actual = match outcome.preferred().filter(|it| !it.differences.is_empty() && it.last_call() == call) {
            Some(finding) => {
                let (recording, _) = rerecord_for(trace, runner, call, watcher)?;
                wrong_call(right, call, &finding.differences, &recording, call.0..call.0 + 1).map(|at| (recording, at))
            }
            None => None,
        };
        return Ok(Rerun { outcome, runs: None, expected, actual });
    };

    let measuring = reference.map_or_else(|| runner.clone(), |reference| runner.clone().measuring_on(reference));
    let (mut outcome, mut runs) = (RunOutcome::default(), 0);
    find_in_repeats(right, &trimmed, |repeated, calls| {
        outcome = bisect(&repeated, &measuring, Scope::default(), watcher)?;
        runs += outcome.first().map_or(calls.end, |finding| finding.call.0 + 1).saturating_sub(calls.start);
        Ok::<_, Error>((outcome.verdict != Verdict::Same).then_some(()))
    })?;
    outcome.reference = reference.map(|reference| reference.target.device.clone());
    outcome.findings.iter_mut().for_each(|finding| renumber(finding, &trimmed));

    let differences = outcome.first().map_or(&[][..], |finding| &finding.differences);
    let actual = match outcome.verdict {
        Verdict::Same | Verdict::Differs => find_in_repeats(right, &trimmed, |repeated, calls| {
            let (recording, _) = rerecord(&repeated, runner, watcher)?;
            Ok::<_, Error>(wrong_call(right, call, differences, &recording, calls).map(|at| (recording, at)))
        })?,
        _ => None,
    };
    Ok(Rerun { outcome, runs: Some(runs), expected, actual })
}

/// The call with its inputs and results, if the trace holds those.
fn alone(trace: &Trace, index: CallIndex) -> Option<Trimmed> {
    let call = trace.call(index).ok()??;
    let has_memory = trace.summary().origin.contents == Contents::Full || samples::is_sample(&call);
    has_memory.then(|| trim::trim_for_stray_writes(trace, &[index].into()).ok())?
}

/// The first of the `calls` of a recording that shows one of the differences. If there are none, any will do.
fn wrong_call(
    right: &Trace,
    call: CallIndex,
    differences: &[Difference],
    recording: &Trace,
    calls: Range<u64>,
) -> Option<CallIndex> {
    let expected = CallState::at(right, call).ok()?;
    let shows_one = |actual: CallState| {
        differences.is_empty() || differences.iter().any(|it| ValuePair::new(&expected, &actual, it).is_some())
    };
    calls.map(CallIndex).find(|call| CallState::at(recording, *call).is_ok_and(shows_one))
}

/// Gives a finding about a repeated call the number that the call has in the trace.
fn renumber(finding: &mut Finding, trimmed: &Trimmed) {
    let last = trimmed.chosen.last().copied().unwrap_or_default();
    finding.call = trimmed.calls[last.min(finding.call.0 as usize)].index;
    (finding.launch, finding.noticed_at, finding.suspects) = Default::default();
}
