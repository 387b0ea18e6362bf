//! Compares what a launch printed with what it printed in the recording.

use super::values::unexcused;
use crate::pass::Pass;
use crate::{Event, Finding};
use clreplay_compare::{Comparison, Difference, Reruns, compare_printed};
use clreplay_format::Call;
use clreplay_model::reasons::{Failure, Unverified};

/// Nothing is compared if the command's memory has ended the pass with a finding.
pub(super) fn compare(pass: &mut Pass, call: &Call, printed: &[u8], reruns: Result<Reruns, String>) -> Comparison {
    match call.printed().filter(|_| !call.is_overlapped()) {
        _ if !pass.is_reporting() || pass.is_over => {}
        None if !printed.is_empty() => pass.note(Event::Skipped, Unverified::PrintfNotRecorded),
        Some(recorded) if **recorded != *printed => {
            let entry = pass.suppressions.find(call.into());
            let tolerance = entry.and_then(|entry| entry.tolerance).unwrap_or(pass.settings.tolerance);
            return compare_printed([recorded, printed], pass.kernel_types(call).as_deref(), &tolerance, reruns);
        }
        _ => {}
    }
    Comparison::Equal
}

pub(super) fn report(pass: &mut Pass, call: &Call, comparison: Comparison) {
    if let Some(difference) = unexcused(pass, call, None, comparison) {
        let differences = vec![Difference { name: Some("printf".into()), ..difference }];
        pass.report(Finding::differs(call, differences).with_reason(Failure::PrintfDiffers));
    }
}
