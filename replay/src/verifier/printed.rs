//! Compares what a launch printed with what it printed in the recording.

use super::Pass;
use crate::serve::{rerun, tell};
use crate::{Event, Finding, Mode, RerunTarget, Verdict, platform};
use clreplay_compare::{Comparison, Difference, Reruns, compare_printed};
use clreplay_format::{Call, Fact, Text};
use clreplay_model::Reason;

impl Pass<'_> {
    /// Takes what the command in hand has printed, and shows it to the user.
    pub(super) fn take_printed(&self, call: &Call) -> Vec<u8> {
        let printed = platform::take_printed(Fact::PRINTED_LIMIT);
        if !printed.is_empty() && self.is_reporting() {
            tell(Event::Printed(call.index, Text(printed.clone())));
        }
        printed
    }

    /// Reports a difference in that, unless the command's memory has given a finding already.
    pub(super) fn check_printed(&mut self, call: &Call, printed: &[u8]) {
        if !matches!(self.job.mode, Mode::Free | Mode::Judge) || !self.is_reporting() || self.is_over {
            return;
        }
        let Some(recorded) = call.printed().filter(|_| !call.is_overlapped()) else {
            if !printed.is_empty() {
                self.say(Event::Skipped, "its printf output is not compared, since the trace does not hold it");
            }
            return;
        };
        if **recorded == *printed {
            return;
        }
        let entry = self.suppressions.find(call.into());
        let tolerance = entry.and_then(|entry| entry.tolerance).unwrap_or(self.player.settings.tolerance);
        let types = self.player.state.kernel_of(call).and_then(|kernel| self.player.kernel_cache.of(kernel));
        let alone: Reruns = &mut |variation| rerun(RerunTarget::Printed(call.index), variation);
        let reruns = if self.isolates { Ok(alone) } else { Err("`replay` does not run a launch alone".into()) };
        let comparison = compare_printed([recorded, printed], types.as_deref(), &tolerance, reruns);
        if matches!(comparison, Comparison::Differs(_)) && self.is_in_doubt() && !self.isolates {
            return self.say(
                Event::Lacking,
                "its printf output differs, which work that was not recorded or not run may explain",
            );
        }
        if let Some(difference) = self.sift(call, None, comparison) {
            let differences = vec![Difference { name: Some("printf".into()), ..difference }];
            let finding = Finding { differences, varies: Some(false), ..Finding::new(Verdict::Differs, call) };
            self.report(finding.with_reason(Reason::todo("its printf output differs")), Event::Finding);
        }
    }
}
