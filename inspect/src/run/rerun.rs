//! Runs one call again, for a verdict on it and for all the values that it leaves on this device.

use super::repeats::find_in_repeats;
use super::{RunOutcome, Scope, ValuePair, Watcher, bisect, rerecord, rerecord_for};
use crate::extract::CallState;
use crate::isolated::Error;
use crate::trim::{self, Trimmed};
use clreplay_format::{Call, CallIndex, Contents, Moment, ObjectId, Snapshot, Trace};
use clreplay_model::samples;
use clreplay_replay::compare::Difference;
use clreplay_replay::{Runner, Verdict};
use serde::Serialize;
use std::collections::BTreeSet;
use std::ops::Range;

/// Where the inputs of a call that runs again come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Inputs {
    /// The trace holds them.
    Recorded,
    /// It does not, so the reference device has run the calls before.
    Reference,
    /// There is no reference either. The whole trace is bisected, which may not compare the call's own results.
    WholeTrace,
}

/// What came of running a call again.
#[non_exhaustive]
pub struct Rerun {
    /// The result of the run that went wrong, or else of the last. It has the trace's call numbers.
    pub outcome: RunOutcome,
    /// Where the inputs came from.
    pub inputs: Inputs,
    /// How often the call ran alone.
    pub runs: u64,
    /// The reference device's recording, with the number that the call has there.
    pub expected: Option<(Trace, CallIndex)>,
    /// The same on this device. If the call differs, so do these values, and there are none if no further run went wrong.
    pub actual: Option<(Trace, CallIndex)>,
    /// The owners of memory that differ between the two. Not every finding names its object.
    pub differing: BTreeSet<ObjectId>,
}

/// Runs a call alone, until it goes wrong or has run often enough.
pub fn rerun(
    trace: &Trace,
    call: CallIndex,
    runner: &Runner,
    reference: Option<&Runner>,
    watcher: Watcher,
) -> Result<Rerun, Error> {
    if let Some(trimmed) = alone(trace, call)? {
        return run_alone(trace, &trimmed, runner, reference, watcher);
    }
    if let Some(reference) = reference
        && let (recording, stop) = rerecord_for(trace, reference, call, watcher)?
        && stop.is_none_or(|stop| stop.call > call)
        && let Some(trimmed) = alone(&recording, call)?
    {
        return Ok(Rerun {
            inputs: Inputs::Reference,
            ..run_alone(&recording, &trimmed, runner, Some(reference), watcher)?
        });
    }
    let outcome = bisect(trace, runner, Scope { reference, ..Scope::default() }, watcher)?;
    let (mut actual, mut differing) = Default::default();
    if let Some(finding) = outcome.preferred().filter(|it| !it.differences.is_empty() && it.last_call() == call) {
        let (recording, _) = rerecord_for(trace, runner, call, watcher)?;
        let found = wrong_call((trace, call), &finding.differences, &recording, call.0..call.0 + 1);
        (actual, differing) = found.map(|(at, differing)| (Some((recording, at)), differing)).unwrap_or_default();
    }
    Ok(Rerun { outcome, inputs: Inputs::WholeTrace, runs: 0, expected: None, actual, differing })
}

/// The call with its inputs and results, if the trace holds those.
fn alone(trace: &Trace, index: CallIndex) -> Result<Option<Trimmed>, Error> {
    let is_full = trace.summary().origin.contents == Contents::Full;
    let has_memory = trace.call(index)?.is_none_or(|call| is_full || samples::is_sample(&call));
    Ok(has_memory.then(|| trim::trim_for_stray_writes(trace, &[index].into())).transpose()?)
}

fn run_alone(
    trace: &Trace,
    trimmed: &Trimmed,
    runner: &Runner,
    reference: Option<&Runner>,
    watcher: Watcher,
) -> Result<Rerun, Error> {
    let (mut outcome, mut runs, at) = (RunOutcome::default(), 0, trimmed.chosen.last().copied().unwrap_or_default());
    find_in_repeats(trace, trimmed, |repeated, calls| {
        outcome = bisect(&repeated, runner, Scope { reference, ..Scope::default() }, watcher)?;
        runs += outcome.first().map_or(calls.end, |finding| finding.call.0 + 1).saturating_sub(calls.start);
        Ok::<_, Error>((outcome.verdict != Verdict::Same).then_some(()))
    })?;
    renumber(&mut outcome, |call| trimmed.calls[at.min(call.0 as usize)].index);

    let (mut expected, mut found) = (None, None);
    if matches!(outcome.verdict, Verdict::Same | Verdict::Differs) {
        if let Some(reference) = reference {
            let (recording, _) = rerecord(&trimmed.to_trace(trace, "trimmed to one call")?, reference, watcher)?;
            expected = Some((recording, CallIndex(at as u64)));
        }
        let right = expected.as_ref().map_or((trace, trimmed.calls[at].index), |(recording, at)| (recording, *at));
        let differences = outcome.first().map_or(&[][..], |finding| &finding.differences);
        found = find_in_repeats(trace, trimmed, |repeated, calls| {
            let (recording, _) = rerecord(&repeated, runner, watcher)?;
            let found = wrong_call(right, differences, &recording, calls);
            Ok::<_, Error>(found.map(|(at, differing)| (Some((recording, at)), differing)))
        })?;
    }
    let (actual, differing) = found.unwrap_or_default();
    Ok(Rerun { outcome, inputs: Inputs::Recorded, runs, expected, actual, differing })
}

/// The first of the `calls` of a recording that shows one of the differences, with the owners that differ there. If there
/// are no differences, any call will do.
fn wrong_call(
    (right, call): (&Trace, CallIndex),
    differences: &[Difference],
    recording: &Trace,
    calls: Range<u64>,
) -> Option<(CallIndex, BTreeSet<ObjectId>)> {
    let expected = CallState::at(right, call).ok()?;
    calls.map(CallIndex).find_map(|call| {
        let actual = CallState::at(recording, call).ok()?;
        let differing = differing_owners((right, &expected.call), (recording, &actual.call));
        // Memory that a kernel reaches through a stored pointer or a command buffer is no argument.
        let shows = |it: &Difference| match it.arg.is_none() && samples::runs_kernels(&actual.call) {
            true => !differing.is_empty(),
            false => ValuePair::new(&expected, &actual, it).is_some(),
        };
        (differences.is_empty() || differences.iter().any(shows)).then_some((call, differing))
    })
}

fn differing_owners(expected: (&Trace, &Call), actual: (&Trace, &Call)) -> BTreeSet<ObjectId> {
    let differs = |right: &&Snapshot| {
        let is_alike =
            |it: &&Snapshot| (it.moment, it.object, it.range()) == (Moment::After, right.object, right.range());
        let bytes = || expected.0.read(&right.data).unwrap_or_default();
        actual.1.snapshots().find(is_alike).is_some_and(|found| actual.0.matches(&found.data, 0, &bytes()) == Ok(false))
    };
    expected.1.snapshots().filter(|it| it.moment == Moment::After).filter(differs).map(|it| it.object).collect()
}

/// Gives each call the number that it has in the trace. What every repeat says is kept once.
fn renumber(outcome: &mut RunOutcome, original: impl Fn(CallIndex) -> CallIndex) {
    for finding in &mut outcome.findings {
        finding.call = original(finding.call);
        (finding.launch, finding.noticed_at, finding.suspects) = Default::default();
    }
    let RunOutcome { skipped, adapted, inferred, unstable, suppressed, printed, .. } = outcome;
    for notes in [skipped, adapted, inferred, unstable, suppressed] {
        let mut seen = BTreeSet::new();
        notes.iter_mut().for_each(|note| note.call = note.call.map(&original));
        notes.retain(|note| seen.insert((note.call, note.reason.clone())));
    }
    printed.drain(..printed.len().saturating_sub(1));
    printed.iter_mut().for_each(|output| output.call = original(output.call));
}
