//! Words what a report concludes: its title, its opening sentences, and what its program shows.

use super::FailureAnalysis;
use super::expected::driver_name;
use super::program_runs::RunResult;
use crate::explain::{Cause, FoundCause};
use clreplay_format::{CallIndex, Device};
use clreplay_model::reasons::{ExpectedFrom, ProgramNote};
use clreplay_model::{readable_kernel_name, recorded_device};
use clreplay_replay::{Finding, Runner, SeenIn, Verdict};

pub(super) fn title(analysis: &FailureAnalysis) -> String {
    let cause = analysis.explanation.causes.first();
    if let Some(mistake) = analysis.host_mistake() {
        return format!("The app misuses OpenCL: {mistake}");
    }
    let Some(finding) = &analysis.finding else {
        return match (cause, analysis.verdict()) {
            (Some(FoundCause { kernel, cause, .. }), _) => {
                format!(
                    "Kernel `{}` has a hidden fault: {cause}",
                    readable_kernel_name(kernel.as_deref().unwrap_or_default())
                )
            }
            (None, Verdict::Same) if !analysis.compared_memory() => {
                "No call fails on this device, but no memory was compared".into()
            }
            (None, Verdict::Same) => "No failure shows on this device".into(),
            (None, _) => "Nothing was found, but not everything was checked".into(),
        };
    };
    let subject = match (suspect_range(analysis, finding), &finding.kernel) {
        (Some((first, last)), _) => format!("One of calls {first} to {last}"),
        (None, Some(kernel)) => format!("Kernel `{}`", readable_kernel_name(kernel)),
        (None, None) => format!("`{}`", finding.function),
    };
    let place = on(analysis.failing_device());
    let what = match finding.verdict {
        Verdict::Differs if finding.damaged.is_some() => format!("changes memory that it was not given{place}"),
        Verdict::Differs => difference(analysis, finding),
        Verdict::Error => format!("fails with {}{place}", finding.status.as_deref().unwrap_or_default()),
        Verdict::Crash => format!("crashes{place}"),
        Verdict::Hang => format!("hangs{place}"),
        _ => format!("cannot run{place}"),
    };
    // A title that names only a device would seem to blame it.
    let is_the_apps = |found: &&FoundCause| {
        !matches!(
            found.cause,
            Cause::Optimiser | Cause::Driver | Cause::CompilerCrash | Cause::BuildError | Cause::FailedCall
        )
    };
    let cause = cause.filter(is_the_apps).map(|found| format!(": {}", found.cause));
    format!("{subject} {what}{}", cause.unwrap_or_default())
}

/// The first and the last call that can be at fault, where the finding's own call only came upon wrong memory.
fn suspect_range(analysis: &FailureAnalysis, finding: &Finding) -> Option<(CallIndex, CallIndex)> {
    let (first, last) = (finding.suspects.first()?.call, finding.suspects.last()?.call);
    if finding.verdict != Verdict::Differs || finding.kernel.is_some() {
        return None;
    }
    // A read may have gone wrong itself.
    let is_read = analysis.trace.call(finding.call).ok()??.download().is_some();
    Some((first, if is_read { last.max(finding.call) } else { last })).filter(|(first, last)| first < last)
}

/// Stands before a list that leaves out the suspects in its middle.
pub(super) fn all_suspects(finding: &Finding) -> Option<String> {
    let (first, last, count) = (finding.suspects.first()?.call, finding.suspects.last()?.call, finding.suspects.len());
    Some(format!("any of {count} commands from call {first} to call {last}. These are the first and the last of them"))
}

fn on(device: Option<&Device>) -> String {
    device.map(|device| format!(" on {}", device.platform_name().lossy())).unwrap_or_default()
}

/// Values are called wrong only where evidence favours the other side.
fn difference(analysis: &FailureAnalysis, finding: &Finding) -> String {
    let (here, there) = (on(analysis.failing_device()), on(recorded_device(analysis.trace.summary())));
    let is_decided = !analysis.is_undecided();
    match () {
        // A recorded device that is at hand and goes wrong again would be the one that the report is about.
        () if is_decided && analysis.expected.blames_recording && analysis.recorded_device_here().is_some() => {
            "gave wrong values in the recording".into()
        }
        () if is_decided => format!("gives wrong values{here}"),
        () if finding.varies == Some(true) => format!("gives values that vary from run to run{here}"),
        () if matches!(analysis.expected.from, ExpectedFrom::SubGroupSize(_)) => {
            format!("gives other values with sub-groups of another size{here}")
        }
        () if !analysis.expects_recording() => format!("gives other values{here} than on other devices"),
        () if here == there => format!("gives different values in the recording and on replay{here}"),
        () => format!("gives different values{there} and{here}"),
    }
}

pub(super) fn lead(analysis: &FailureAnalysis) -> Vec<String> {
    let (summary, finding) = (analysis.trace.summary(), analysis.finding.as_ref());
    let (calls, launches) = (summary.calls, summary.launches);
    let place = finding.map_or(format!("The trace has {calls} calls, {launches} of them launches."), |finding| {
        let launch = finding.launch.map(|launch| format!(", launch {launch} of {launches}")).unwrap_or_default();
        let which = match finding.handled || analysis.handled.is_empty() {
            _ if suspect_range(analysis, finding).is_some() => "The first call that finds wrong values",
            true => "The first call that goes wrong",
            false => "Apart from failures that the app handled, the first call that goes wrong",
        };
        format!("{which} is call {} of {calls}: `{}`{launch}.", finding.call, finding.function)
    });
    let handled =
        finding.filter(|it| it.handled).map(|_| "The app handled the failure, and went on to launch kernels.");
    let seen = finding.and_then(|finding| finding.seen_in).map(|seen_in| match seen_in {
        _ if analysis.runner.is_none() => "The failure shows in the recording.",
        SeenIn::Recording => "The failure shows in the recording, but not on replay.",
        SeenIn::Replay => "The failure shows on replay, but not in the recording.",
        SeenIn::Both => "The failure shows in the recording and on replay.",
    });
    let varies =
        finding.filter(|it| it.varies == Some(true)).map(|_| "The results vary from run to run on this device.");
    let differing = finding.is_some_and(|finding| finding.verdict == Verdict::Differs);
    let expected = (differing || analysis.expected.from != ExpectedFrom::Recording)
        .then(|| format!("{}.", analysis.expected.from))
        .filter(|_| analysis.host_mistake().is_none());
    let agreed = analysis.outcome.as_ref().filter(|it| it.compared_memory && !analysis.is_also_recorded);
    let agreed = agreed.and_then(|outcome| {
        Some(match (outcome.judged.saturating_sub(differing.into()), outcome.rounded) {
            (0, _) => return None,
            (1, _) => "The results of 1 command agree.".into(),
            (all, 0) => format!("The results of {all} commands agree."),
            (all, rounded) => format!("The results of {all} commands agree, {} up to rounding.", rounded.min(all)),
        })
    });
    let repeated = analysis.is_also_recorded.then_some("The recording has the same values as the replay.");
    let unrun =
        analysis.runner.is_none().then_some("The trace was not replayed, so this report covers only the recording.");
    let reason = finding.and_then(|finding| finding.reason.as_deref()).map(sentence);
    let plain = [seen, handled, varies, repeated, unrun].into_iter().flatten().map(String::from);
    [place].into_iter().chain(reason).chain(plain).chain(expected).chain(agreed).collect()
}

pub(super) fn sentence(clause: &str) -> String {
    let mut chars = clause.chars();
    chars.next().into_iter().flat_map(char::to_uppercase).chain(chars).chain(['.']).collect()
}

/// What it shows that the bundle's program ended so on these devices. One that `reuses_sources` repeats the app's mistake.
pub(super) fn conclusion(
    analysis: &FailureAnalysis,
    results: &[(&Runner, RunResult)],
    reuses_sources: bool,
) -> ProgramNote {
    let count = |wanted| results.iter().filter(|(_, result)| *result == wanted).count();
    let (failed, passed) = (count(RunResult::Fails), count(RunResult::Passes));
    if let Some(cause) = analysis.host_mistake() {
        return match (reuses_sources, failed) {
            (false, _) => ProgramNote::HostMistake(cause.to_string()),
            (true, 0) => ProgramNote::FaultStaysHidden(cause.to_string()),
            (true, _) => ProgramNote::FailsWhereReadLate,
        };
    }
    if analysis.explanation.causes.first().is_some_and(|found| found.cause == Cause::StructLayout) {
        return ProgramNote::HostLayout;
    }
    let is_unwritten = analysis.expected.from == ExpectedFrom::Zeros;
    if analysis.finding.is_none() || is_unwritten {
        return match analysis.explanation.causes.first() {
            _ if is_unwritten => ProgramNote::FailsWhereDirty,
            Some(found) if failed == 0 => ProgramNote::FaultStaysHidden(found.cause.to_string()),
            None if failed == 0 => ProgramNote::NothingToShow,
            _ if passed == 0 && failed > 1 => ProgramNote::FailsEverywhere,
            None if passed > 0 => {
                let failing = results.iter().filter(|(_, result)| *result == RunResult::Fails);
                ProgramNote::ShowsDisagreement(Vec::from_iter(failing.map(|(it, _)| driver_name(it))).join(", "))
            }
            _ => ProgramNote::FailsOnSome,
        };
    }
    let Some(failing) = analysis.failing_runner() else { return ProgramNote::FailingDeviceAbsent };
    let fails_there = results.iter().any(|(it, result)| std::ptr::eq(*it, failing) && *result == RunResult::Fails);
    let name = driver_name(failing);
    match () {
        () if !fails_there => ProgramNote::DoesNotFail(name),
        () if passed > 0 && analysis.is_undecided() => ProgramNote::ShowsDisagreement(name),
        () if passed > 0 => ProgramNote::ShowsBug(name),
        () if failed > 1 => ProgramNote::FailsEverywhere,
        () => ProgramNote::NoneToPass(name),
    }
}
