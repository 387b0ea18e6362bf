//! Weighs how a call ended here against how it ended in the recording.

use super::Pass;
use crate::player::{DriverError, PlayError, PlayOutcome};
use crate::serve::tell;
use crate::{Event, Finding, Mode, SeenIn, Verdict, platform, recorded_failure};
use clreplay_format::{Call, Damage, Ending, Kind, Role, Status};
use clreplay_model::Reason;

impl Pass<'_> {
    /// Reports what there is to report. Gives whether the call did here what it did in the recording.
    pub(super) fn weigh(&mut self, call: &Call, played: Result<PlayOutcome, PlayError>) -> Result<bool, Damage> {
        let summary = self.player.trace.summary();
        let is_harmless = call.function.fails_harmlessly();
        let recorded = recorded_failure(call, summary, self.player.settings.timeout);
        let recorded = recorded.filter(|finding| !is_harmless || finding.verdict != Verdict::Error);
        let failed_then = recorded.as_ref().is_some_and(|finding| finding.verdict == Verdict::Error);
        let (mode, mut agreed) = (self.job.mode, true);
        let finding = match played {
            Err(PlayError::Damaged(damage)) => return Err(damage),
            Err(_) if is_harmless => recorded,
            Err(PlayError::Failed(failure)) if failed_then => {
                if call.failure() != Some(failure.status) && mode != Mode::Judge {
                    self.note_other_status(call, failure.status);
                }
                if let Some(log) = failure.log.clone().filter(|_| mode == Mode::Observe) {
                    tell(Event::Logged(call.index, log));
                }
                (mode == Mode::Judge).then(|| error(call, failure, SeenIn::Both))
            }
            Err(stop) if recorded.is_some() && !failed_then && mode != Mode::Observe => {
                agreed = !matches!(stop, PlayError::Failed(_));
                recorded
            }
            Err(PlayError::Failed(failure)) => {
                agreed = false;
                Some(error(call, failure, SeenIn::Replay))
            }
            Err(PlayError::Unsupported(lack)) if !failed_then => {
                agreed = false;
                Some(Finding::new(Verdict::Unsupported, call).with_reason(lack))
            }
            Err(PlayError::Impossible(why)) if !failed_then => {
                agreed = false;
                self.say_not_run(call, why.sentence);
                None
            }
            Err(PlayError::Impossible(why) | PlayError::Unsupported(why)) => {
                self.say(Event::Skipped, format!("it failed in the recording, and is not made again: {why}"));
                recorded.filter(|_| mode == Mode::Judge)
            }
            Ok(played) => self.weigh_success(call, &played, recorded),
        };
        if !agreed && !self.is_reporting() && call.snapshots().next().is_none() && mode != Mode::ReadBack {
            tell(Event::Lacking(crate::Note::new(
                call.index,
                Reason::todo("it fails here, and later calls may need it"),
            )));
        }
        if let Some(finding) = finding {
            let handled = failed_then && finding.verdict == Verdict::Error && self.launches.follow(call);
            let finding = self.with_source_line(call, Finding { handled, ..finding });
            self.report(finding, Event::Finding);
        }
        Ok(agreed)
    }

    fn weigh_success(&mut self, call: &Call, played: &PlayOutcome, recorded: Option<Finding>) -> Option<Finding> {
        let was_tried = !matches!(played, PlayOutcome::Skipped);
        if self.job.mode == Mode::Observe {
            if (was_tried && call.failure().is_some()) || call.outcome.is_none() {
                tell(Event::Returned(call.index, Status::SUCCESS));
            }
            return None;
        }
        let Some(recorded) = recorded else {
            if self.is_unfinished(call) {
                let process = self.player.trace.summary().process(call.process);
                match process.and_then(|process| process.end).and_then(|end| end.ending) {
                    None if call.outcome.is_none() => {
                        self.say(Event::Lacking, "it never returned, and the trace does not say why")
                    }
                    Some(Ending::Signal(signal)) if platform::is_fault(signal) => {
                        self.say(Event::Lacking, "it was still waiting when the app crashed elsewhere");
                    }
                    _ => self.say(Event::Skipped, "the app ended before it did, so there is nothing to compare"),
                }
            }
            return None;
        };
        if self.job.mode == Mode::Judge || recorded.verdict != Verdict::Error {
            return Some(recorded);
        }
        if recorded.log.as_ref().is_some_and(|log| log.contains("file not found")) && was_tried {
            self.say(Event::Adapted, "the recorded driver could not find an include, which is in the source here");
            return None;
        }
        // Every device stands for the chosen one, so a call that named the wrong one cannot go wrong in the same way.
        let picks_device =
            |role| matches!(role, Role::Handle(Kind::Device | Kind::Platform) | Role::Handles(Kind::Device, _));
        let is_about_devices = call.function.returns == clreplay_format::Returns::New(Kind::Context)
            || (call.function.find(picks_device).is_some() && recorded.log.is_none());
        if was_tried && is_about_devices {
            self.say(
                Event::Skipped,
                "it failed in the recording for the devices that it named, which are all one here",
            );
        }
        (was_tried && !is_about_devices)
            .then(|| recorded.with_reason(Reason::todo("this device accepts what the recorded one did not")))
    }

    /// Where several errors apply, a driver may give any of them.
    fn note_other_status(&self, call: &Call, status: Status) {
        if self.job.mode == Mode::Observe {
            tell(Event::Returned(call.index, status));
        }
        let then = call.failure().unwrap_or_default();
        self.say(Event::Excused, format!("it fails with {status} here, and failed with {then} in the recording"));
    }

    fn with_source_line(&self, call: &Call, finding: Finding) -> Finding {
        let from_log = || self.player.translation_unit(call).ok()??.first_error(finding.log.as_ref()?);
        Finding { source: finding.source.clone().or_else(from_log), ..finding }
    }
}

fn error(call: &Call, DriverError { status, log, source }: DriverError, seen_in: SeenIn) -> Finding {
    Finding { log, source, ..Finding::error(call, status, seen_in) }
}
