//! Compares how a call ended on this device with how it ended in the recording.

use super::Pass;
use crate::executor::PlayResult;
use crate::player::{DriverError, PlayError, PlayOutcome};
use crate::{Event, Finding, SeenIn, Verdict, recorded_failure};
use clreplay_format::{Call, Damage, Ending, Kind, Returns, Role, is_fault};
use clreplay_model::reasons::{Adaptation, Failure, Suppressed, Unverified};
use clreplay_model::{Note, TranslationUnit, gaps::is_unfinished};

/// What a pass does with the failures that the trace holds. A failure on this device alone is always a finding.
pub(crate) trait StatusMode {
    /// Whether the pass waits for each command, so that a failure shows at the command that causes it.
    const WAITS: bool;
    /// Whether the recorded driver's rejections, crashes and hangs count. They do not in a new recording.
    const FOLLOWS_RECORDING: bool = true;

    /// The call failed with an error in the recording, and has failed again.
    fn failed_again(&self, pass: &Pass, call: &Call, error: DriverError) -> Option<Finding>;

    /// The driver accepted the call if it `was_tried`. `recorded` is the call's error, crash or hang in the trace.
    fn did_not_fail(&self, pass: &Pass, call: &Call, was_tried: bool, recorded: Option<Finding>) -> Option<Finding>;
}

/// For `bisect`: each recorded error is a finding.
pub(crate) struct ReportRecordedErrors;

impl StatusMode for ReportRecordedErrors {
    const WAITS: bool = true;

    fn failed_again(&self, _: &Pass, call: &Call, error: DriverError) -> Option<Finding> {
        Some(error_finding(call, error, SeenIn::Both))
    }

    fn did_not_fail(&self, pass: &Pass, call: &Call, _: bool, recorded: Option<Finding>) -> Option<Finding> {
        if recorded.is_none() && is_unfinished(call, pass.trace.summary()) {
            match pass.trace.summary().process(call.process).and_then(|process| process.end?.ending) {
                _ if call.exception().is_some() => {}
                None if call.outcome.is_none() => pass.note(Event::Lacking, Unverified::NeverReturned),
                Some(Ending::Signal(signal)) if is_fault(signal) => {
                    pass.note(Event::Lacking, Unverified::AppCrashedElsewhere)
                }
                _ => pass.note(Event::Skipped, Unverified::AppEndedFirst),
            }
        }
        recorded
    }
}

/// For `replay`: a recorded error is a finding only if this device does not give an error too.
pub(crate) struct ExpectRecordedErrors;

impl StatusMode for ExpectRecordedErrors {
    const WAITS: bool = false;

    fn failed_again(&self, pass: &Pass, call: &Call, error: DriverError) -> Option<Finding> {
        // Where several errors apply, a driver may give any of them.
        if call.failure() != Some(error.status) {
            pass.note(Event::Excused, Unverified::OtherError(error.status, call.failure().unwrap_or_default()));
        }
        None
    }

    fn did_not_fail(&self, pass: &Pass, call: &Call, was_tried: bool, recorded: Option<Finding>) -> Option<Finding> {
        let recorded = ReportRecordedErrors.did_not_fail(pass, call, was_tried, recorded)?;
        // One device replaces all, so a call that named the wrong one cannot go wrong in the same way.
        let is_device = |it| matches!(it, Role::Handle(Kind::Device | Kind::Platform) | Role::Handles(Kind::Device, _));
        let is_about_devices = call.function.returns == Returns::New(Kind::Context)
            || (call.function.find(is_device).is_some() && recorded.log.is_none());
        match &recorded.log {
            _ if recorded.verdict != Verdict::Error => return Some(recorded),
            _ if !was_tried => {}
            Some(log) if log.contains("file not found") => pass.note(Event::Adapted, Adaptation::IncludeFound),
            _ if is_about_devices => pass.note(Event::Skipped, Unverified::DeviceListError),
            _ => return Some(recorded.with_reason(Failure::AcceptedHere)),
        }
        None
    }
}

/// Reports what differs. Returns `false` if the call did not have the effect that it had in the recording.
pub(super) fn compare_status<S: StatusMode>(
    pass: &mut Pass,
    mode: &S,
    call: &Call,
    played: PlayResult<PlayOutcome>,
) -> Result<bool, Damage> {
    let is_harmless = call.fails_harmlessly();
    let recorded = recorded_failure(call, pass.trace.summary(), pass.settings.timeout);
    let recorded = recorded.filter(|finding| !is_harmless || finding.verdict != Verdict::Error);
    if let Some(status) = call.failure().filter(|_| is_harmless && !call.function.fails_harmlessly()) {
        pass.note(Event::Skipped, Unverified::FailedDuringExit(status));
    }
    if call.exception().is_some() && recorded.is_none() {
        pass.note(Event::Lacking, Unverified::LeftByException);
    }
    let is_recorded_error = recorded.as_ref().is_some_and(|finding| finding.verdict == Verdict::Error);
    let (finding, has_recorded_effect) = match played {
        Ok(played) => (mode.did_not_fail(pass, call, !matches!(played, PlayOutcome::Skipped), recorded), true),
        Err(PlayError::Damaged(damage)) => return Err(damage),
        Err(PlayError::OwnTransfer(owner, status)) => {
            pass.note(Event::Lacking, Unverified::OwnTransferFailed(owner, status));
            pass.miss_work();
            (recorded.filter(|_| S::FOLLOWS_RECORDING && !is_recorded_error), false)
        }
        Err(_) if is_harmless => (recorded.and_then(|it| mode.did_not_fail(pass, call, false, Some(it))), true),
        Err(PlayError::Failed(error)) if is_recorded_error => (mode.failed_again(pass, call, error), true),
        Err(PlayError::Impossible(why) | PlayError::Unsupported(why)) if is_recorded_error => {
            pass.note(Event::Skipped, Unverified::FailedCallNotReplayed(why));
            (mode.did_not_fail(pass, call, false, recorded), true)
        }
        // The recorded crash or hang says more than an error of this device.
        Err(error) if recorded.is_some() && S::FOLLOWS_RECORDING => (recorded, !matches!(error, PlayError::Failed(_))),
        Err(PlayError::Failed(error)) => (Some(error_finding(call, error, SeenIn::Replay)), false),
        Err(PlayError::Unsupported(why)) => (Some(Finding::new(Verdict::Unsupported, call).with_reason(why)), false),
        Err(PlayError::Impossible(why)) => {
            match pass.suppressions.ignoring(call.into()) {
                Some(entry) => pass.note(Event::Suppressed, Suppressed::CallNotMade(why, entry.line)),
                None => pass.note(Event::Lacking, why),
            }
            (None, false)
        }
    };
    let is_before_start = pass.reports_from.is_some_and(|from| pass.current < from);
    if !has_recorded_effect && is_before_start && call.snapshots().next().is_none() {
        pass.sink.send(Event::Lacking(Note::new(call.index, Unverified::EarlierCallFails)));
    }
    if let Some(mut finding) = finding {
        finding.handled = is_recorded_error && finding.verdict == Verdict::Error && pass.launches.any_after(call);
        let unit = || TranslationUnit::of_call(pass.trace, call, pass.state(), pass.settings).ok()?;
        finding.source = finding.source.or_else(|| unit()?.first_error(finding.log.as_ref()?));
        pass.report(finding);
    }
    Ok(has_recorded_effect)
}

fn error_finding(call: &Call, DriverError { status, log, source }: DriverError, seen_in: SeenIn) -> Finding {
    Finding { log, source, ..Finding::error(call, status, seen_in) }
}
