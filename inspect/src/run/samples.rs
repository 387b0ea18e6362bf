//! Completes the outcome of a run of a sampled trace.

use super::{Error, suspects};
use clreplay_format::{CallIndex, Damage, Ending, Trace};
use clreplay_model::reasons::Unverified;
use clreplay_model::samples::is_sample;
use clreplay_replay::{Finding, Job, Note, Verdict, is_fault, signal_name};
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
