//! Notices whether a pass compares any memory, so that a `same` which rests on statuses alone can say so.

use super::Pass;
use crate::player::{PlayOutcome, ReadBack};
use crate::serve::tell;
use crate::{Event, Mode};
use clreplay_format::{Call, Moment, Snapshot};

impl Pass<'_> {
    /// Tells the parent of the first complete command that has bytes to compare.
    pub(super) fn note_coverage(&mut self, call: &Call, played: &PlayOutcome) {
        if self.has_compared_memory || self.job.mode == Mode::Observe || !self.is_reporting() {
            return;
        }
        let is_compared = |it: &Snapshot| {
            it.moment == Moment::After && !it.range().is_empty() && (self.isolates || self.is_visible(it.object))
        };
        self.has_compared_memory = (!call.is_overlapped() && call.snapshots().any(is_compared))
            || matches!(played, PlayOutcome::Read(read) if call.download().is_some() && self.has_written_bytes(read));
        if self.has_compared_memory {
            tell(Event::ComparedMemory);
        }
    }

    /// Whether something is known to have written a byte of a read-back. The other bytes are not compared.
    fn has_written_bytes(&self, read: &ReadBack) -> bool {
        let access = &read.access;
        let unconfirmed = access.layout.pack(&self.unconfirmed(access.owner, access.layout.span()));
        // In a `host` trace, a launch's writes show only as bytes other than the fill.
        unconfirmed.size() < access.layout.size()
            || (!self.is_full && self.player.bytes_of(read).iter().any(|byte| *byte != self.job.fill))
    }
}
