//! Completes the outcome of a run of a sampled trace.

use super::outcome::RunOutcome;
use super::{Error, suspects};
use clreplay_format::{CallIndex, Damage, Ending, Trace};
use clreplay_model::reasons::{Adaptation, Unverified};
use clreplay_model::samples::is_sample;
use clreplay_replay::{Finding, Job, Note, SeenIn, Verdict, is_fault, signal_name};
use rustc_hash::FxHashSet;

/// How many samples a job ran from their recorded inputs and found right. `unverified` are the calls that it could not
/// run or compare.
pub(super) fn count_verified(trace: &Trace, job: &Job, findings: &[Finding], unverified: &FxHashSet<CallIndex>) -> u64 {
    let ends_run = |it: &&Finding| !it.handled && (!job.all || matches!(it.verdict, Verdict::Crash | Verdict::Hang));
    let end = findings.iter().filter(ends_run).map(Finding::last_call).min().unwrap_or(CallIndex(u64::MAX));
    let wrong: FxHashSet<_> = findings.iter().filter(|it| it.kernel.is_some()).map(|it| it.call).collect();
    let calls = trace.calls(job.from).map_while(Result::ok).take_while(|call| call.index < end);
    let samples = calls.filter(|call| is_sample(call) && call.completion().is_some() && call.failure().is_none());
    samples.filter(|call| !wrong.contains(&call.index) && !unverified.contains(&call.index)).count() as u64
}

/// On a CPU device a kernel crashes the app on a thread of the driver's, whatever the app is doing. So where a process
/// died of a fault between calls, the launches that it had not seen end are not known to be innocent.
pub(super) fn crashes_between_calls(trace: &Trace) -> Result<Vec<Note>, Damage> {
    let mut notes = Vec::new();
    for process in &trace.summary().processes {
        let Some((Ending::Signal(signal), last)) = process.end.and_then(|end| end.ending).zip(process.last_call) else {
            continue;
        };
        let Some(last) = trace.call(last)?.filter(|call| is_fault(signal) && call.outcome.is_some()) else { continue };
        let mut crash = Finding::new(Verdict::Crash, &last);
        suspects::name_unfinished(trace, &mut crash)?;
        crash
            .suspects
            .extend((last.is_launch() && last.succeeded() && last.completion().is_none()).then(|| (&last).into()));
        let reason = || Unverified::AppCrashedDuringLaunches(signal_name(signal), crash.suspects.len());
        notes.extend(crash.suspects.first().map(|first| Note::new(first.call, reason())));
    }
    Ok(notes)
}

/// Takes back the findings that may come only from the samples' restoring. A sample can replace a count and leave its list
/// as this device made it, and a correct kernel then goes wrong. `keeping_own_rounding` is a run that replaces neither.
///
/// That run cannot clear the call, since rounding piles up in it and can hide a fault.
pub(super) fn confirm(
    trace: &Trace,
    outcome: &mut RunOutcome,
    keeping_own_rounding: impl FnOnce() -> Result<RunOutcome, Error>,
) -> Result<(), Error> {
    let replaced = outcome.adapted.iter().find(|note| note.code == Adaptation::RoundingReplaced.code());
    let Some(since) = replaced.and_then(|note| note.call) else { return Ok(()) };
    let is_doubtful = |finding: &Finding| {
        let is_of_sample =
            || finding.noticed_at.is_none() && trace.call(finding.call).ok().flatten().is_some_and(|it| is_sample(&it));
        let needs_data = matches!(finding.verdict, Verdict::Differs | Verdict::Crash | Verdict::Hang)
            || finding.verdict == Verdict::Error && finding.kernel.is_some();
        let is_only_here = finding.seen_in.is_none_or(|seen| seen == SeenIn::Replay);
        needs_data && is_only_here && finding.last_call() > since && !is_of_sample()
    };
    if !outcome.findings.iter().any(is_doubtful) {
        return Ok(());
    }
    let others = keeping_own_rounding()?.findings;
    // Where rounding piles up, the same fault may first show at another call.
    let recurs = |finding: &Finding| {
        let is_alike = |other: &&Finding| other.verdict == finding.verdict;
        others.iter().filter(is_alike).any(|other| other.kernel == finding.kernel || other.verdict == Verdict::Differs)
    };
    for finding in Vec::from_iter(outcome.findings.extract_if(.., |it| is_doubtful(it) && !recurs(it))) {
        outcome
            .note_lacking(Note::new(finding.call, Unverified::OnlyWithRecordedRounding(finding.verdict.to_string())));
    }
    Ok(())
}

/// Narrows a range of launches by the fingerprints that the recorded device took of them. `first_finding` runs a job.
///
/// It is run twice, since a race can make any launch the first whose bits differ.
pub(super) fn narrow(
    trace: &Trace,
    job: &Job,
    range: &mut Finding,
    mut first_finding: impl FnMut(&Job) -> Result<Option<Finding>, Error>,
) -> Result<(), Error> {
    let Some(from) = range.suspects.first().map(|first| first.call).filter(|_| range.verdict == Verdict::Differs)
    else {
        return Ok(());
    };
    let Some(fingerprint) = trace.launch_fingerprints(from..range.call).next() else { return Ok(()) };
    let job = Job { from, until: Some(range.call), all: false, watch: Some(fingerprint.object), ..job.clone() };
    let Some(found) = first_finding(&job)?.filter(|found| found.noticed_at == range.noticed_at) else { return Ok(()) };
    if first_finding(&job)?.is_none_or(|again| (again.call, &again.suspects) != (found.call, &found.suspects)) {
        range.varies = Some(true);
    } else if found.kernel.is_some() {
        *range = Finding { differences: std::mem::take(&mut range.differences), varies: range.varies, ..found };
    } else {
        (range.suspects, range.reason, range.reason_code) = (found.suspects, found.reason, found.reason_code);
    }
    Ok(())
}
