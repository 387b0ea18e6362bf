//! `host-memory-reused`: the source of a non-blocking write changed before the app could know that it was complete.
//!
//! Only capture can see the app's memory, so it decides this and leaves a fact.

use super::{CheckReport, CheckedCall, Rule};
use clreplay_format::Fact;

pub(super) fn check(current: &CheckedCall, report: &mut CheckReport) {
    for fact in current.call.facts() {
        let Fact::Reused(reuse) = fact else { continue };
        let target = current.accesses.last().map(|used| format!(" to {}", used.label())).unwrap_or_default();
        let verb = if reuse.is_unmapped { "freed" } else { "changed" };
        let (first, last) = (reuse.bytes.start, reuse.bytes.end.saturating_sub(1));
        let message = format!(
            "the app {verb} the host memory of this non-blocking write{target}, within bytes {first} to {last}, before \
             it could know that the write was complete; make the write blocking, or wait for its event first"
        );
        report.add(true, Rule::HostMemoryReused, current.call, message, None);
    }
}
