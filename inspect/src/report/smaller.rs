//! Finds a small trace that shows what an analysis found, and holds the expected values.

use super::{Error, FailureAnalysis, excerpt};
use crate::check;
use crate::copy;
use crate::explain::Cause;
use crate::isolated::is_seen_here;
use crate::reduce::{self, Plan, Progress};
use crate::trim::trim;
use clreplay_format::{CallIndex, Contents, Trace};
use clreplay_model::reasons::{ExpectedFrom, ReportNote};
use clreplay_replay::{Runner, SeenIn, Verdict};
use std::time::Duration;

const STEP: &str = "trimmed for a report";

/// The trace for a bundle, with the user's edits in it.
#[derive(Default)]
pub(super) struct SmallerTrace {
    /// `None` stands for the original.
    pub trace: Option<Trace>,
    /// Whether it has fewer calls than the original.
    pub is_cut: bool,
    /// Whether `reduce` made it.
    pub is_reduced: bool,
    /// What was done to it, and what was not.
    pub notes: Vec<String>,
}

/// The runner for a trace that has the user's edits in it.
pub(super) fn without_edits(runner: &Runner) -> Runner {
    let mut runner = runner.clone();
    runner.settings = copy::without_edits(&runner.settings);
    runner
}

impl SmallerTrace {
    /// `recorder` is the recorded device, where it is installed.
    pub fn new(
        analysis: &FailureAnalysis,
        recorder: Option<&Runner>,
        budget: Duration,
        show: &mut dyn FnMut(Progress),
    ) -> Result<Self, Error> {
        let (base, focus) = match &analysis.expected.values {
            Some(expected) => (&expected.trace, Some(expected.call)),
            None => (analysis.trace, analysis.focus()),
        };
        let edited = copy::with_edits(base, analysis.settings)?;
        let base = edited.as_ref().unwrap_or(base);
        let cut = |trace, notes| Self { trace: Some(trace), is_cut: true, is_reduced: false, notes };

        let why_not = match reduction(analysis, recorder) {
            Ok((rig, reference)) => {
                let plan = Plan { rig: &rig, reference: reference.as_ref(), budget, cvise: false };
                match reduce::reduce(base, plan, show) {
                    Ok(reduced) => {
                        let notes = reduced.notes.iter().map(|note| format!("Reducing: {note}"));
                        let renumbered = ReportNote::Renumbered(reduced.finding.call).to_string();
                        let notes = [renumbered].into_iter().chain(notes).collect();
                        return Ok(Self { is_reduced: true, ..cut(reduced.trace, notes) });
                    }
                    Err(error) => ReportNote::ReduceFailed(error.to_string()),
                }
            }
            Err(why_not) => why_not,
        };
        let mut notes = vec![why_not.to_string()];
        let trimmed = match (focus, analysis.host_mistake()) {
            (Some(call), Some(cause)) => with_misuse(base, call, cause)?.map(|it| (it, ReportNote::TrimmedToMisuse)),
            (Some(call), None) => {
                let first = first_needed(analysis).unwrap_or(call);
                let note = if first == call { ReportNote::Trimmed } else { ReportNote::TrimmedWithEarlierCalls };
                let trimmed = trim(base, &(first.0..=call.0).map(CallIndex).collect()).ok();
                trimmed.map(|trimmed| trimmed.to_trace(base, STEP)).transpose()?.map(|trace| (trace, note))
            }
            (None, _) => None,
        };
        let Some((trace, note)) = trimmed else { return Ok(Self { trace: edited, notes, ..Self::default() }) };
        notes.push(note.to_string());
        Ok(cut(trace, notes))
    }

    /// The reduced source, for a report that has no line to show.
    pub fn source_to_quote(&self, analysis: &FailureAnalysis) -> Option<String> {
        let reduced = self.trace.as_ref().filter(|_| self.is_reduced && analysis.lacks_line())?;
        excerpt::reduced_source(reduced, analysis.trace)
    }
}

/// The failing device and the reference to reduce with, or why reducing would not keep the failure.
fn reduction(analysis: &FailureAnalysis, recorder: Option<&Runner>) -> Result<(Runner, Option<Runner>), ReportNote> {
    let (expected, finding) = (&analysis.expected, analysis.finding.as_ref());
    if analysis.host_mistake().is_some() {
        return Err(ReportNote::HostMistakeNotReduced);
    }
    let can_show = analysis.verdict().is_finding() && !expected.blames_recording;
    let runner = analysis.runner.filter(|_| can_show).ok_or(ReportNote::NothingToReduce)?;
    // The smallest launch that outlasts a watchdog would do so only just, and only on this machine.
    let is_slow = analysis.explanation.causes.first().is_some_and(|found| found.cause == Cause::Watchdog);
    // What fills the memory of a device that is not here cannot be told from what does not.
    let is_full_elsewhere = lacks_memory(analysis) && !finding.is_some_and(is_seen_here);
    let can_check_candidates = !matches!(
        expected.from,
        ExpectedFrom::Strict
            | ExpectedFrom::Precise
            | ExpectedFrom::SubGroupSize(_)
            | ExpectedFrom::FreshBuild
            | ExpectedFrom::Zeros
    );
    if is_slow || is_full_elsewhere || !can_check_candidates {
        return Err(ReportNote::ReducingChangesFailure);
    }
    // A call that succeeded in the recording must go on succeeding there, or a good driver would fail it too.
    let succeeded = finding.is_some_and(|finding| finding.seen_in == Some(SeenIn::Replay));
    let agreeing = expected.run.as_ref().and_then(|run| run.as_reference());
    let agreeing = agreeing.filter(|it| !it.target.is(&runner.target));
    let recorder = recorder.or(analysis.recorded_device_here()).filter(|it| !it.target.is(&runner.target));
    let reference = analysis.reference.or(agreeing).or(recorder.filter(|_| succeeded));
    let is_build_error = finding.is_some_and(|finding| finding.verdict == Verdict::Error && finding.source.is_some());
    if succeeded && is_build_error && reference.is_none() {
        return Err(ReportNote::NeedsReference);
    }
    Ok((without_edits(runner), reference.map(without_edits)))
}

fn lacks_memory(analysis: &FailureAnalysis) -> bool {
    analysis.explanation.causes.first().is_some_and(|found| found.cause == Cause::OutOfMemory)
}

/// Where the bundle's trace must begin, if the call that goes wrong only shows what earlier ones did: a read in a `host`
/// trace, a wait that reports a launch's error, or a request for memory that is used up.
fn first_needed(analysis: &FailureAnalysis) -> Option<CallIndex> {
    let finding = analysis.finding.as_ref()?;
    let is_read = finding.verdict == Verdict::Differs && finding.kernel.is_none();
    let is_host = analysis.trace.summary().origin.contents == Contents::Host;
    // Values that were computed for one launch alone are in a trace with other numbers.
    let has_numbers = analysis.expected.values.as_ref().is_none_or(|values| values.call == finding.call);
    let suspect = finding.suspects.iter().map(|suspect| suspect.call).filter(|call| *call < finding.call).min();
    let first = if lacks_memory(analysis) || (is_host && (is_read || suspect.is_some())) {
        Some(CallIndex(0))
    } else {
        suspect
    };
    first.filter(|_| has_numbers)
}

/// The fewest calls around `call`, among ranges that grow fourfold, in which `check` still finds the mistake.
fn with_misuse(trace: &Trace, CallIndex(call): CallIndex, cause: Cause) -> Result<Option<Trace>, Error> {
    let count = trace.summary().calls;
    for reach in std::iter::successors(Some(4u64), |reach| reach.checked_mul(4)).take_while(|reach| *reach < count) {
        let calls = (call.saturating_sub(reach)..count.min(call.saturating_add(reach))).map(CallIndex).collect();
        let Ok(trimmed) = trim(trace, &calls) else { break };
        let trimmed = trimmed.to_trace(trace, STEP)?;
        if is_found_by_check(&trimmed, cause) {
            return Ok(Some(trimmed));
        }
    }
    Ok(None)
}

/// Whether the cause is a rule of `check`, under the same name, that the trace breaks.
pub(super) fn is_found_by_check(trace: &Trace, cause: Cause) -> bool {
    check::check(trace).findings.iter().any(|found| found.rule.to_string() == cause.to_string())
}
