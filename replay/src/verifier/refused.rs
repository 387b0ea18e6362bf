//! Undoes a command that the recorded driver refused and this one runs.
//!
//! An app that handles a refusal often makes the same launch again with other sizes. Its work would then be done twice
//! here, and the second launch blamed.

use super::Pass;
use crate::{Event, Mode};
use clreplay_format::{Call, ObjectId};

/// Bytes of an owner, from an offset.
pub(super) type Saved = Vec<(ObjectId, u64, Vec<u8>)>;

impl Pass<'_> {
    /// What a command may overwrite, if it was refused in the recording and the app went on.
    pub(super) fn save_if_refused(&mut self, call: &Call) -> Saved {
        let is_refused = call.function.enqueues && call.returned_error() && self.job.mode != Mode::Observe;
        let mut accesses =
            if is_refused && self.launches.follow(call) { self.player.state.accesses(call) } else { Vec::new() };
        accesses.retain(|access| access.writes && !self.player.state.is_mapped(access.owner));
        if accesses.is_empty() || !self.finish_queues() {
            return Saved::new();
        }
        let each = accesses.iter().filter_map(|access| {
            let (range, mut bytes) = (self.player.state.whole(access.object, true)?.layout.span(), Vec::new());
            self.player.read_raw(access.owner, range.clone(), &mut bytes).ok()?;
            Some((access.owner, range.start, bytes))
        });
        each.collect()
    }

    /// Puts back what was saved, now that this driver has accepted the command.
    pub(super) fn undo(&mut self, saved: Saved) {
        if saved.is_empty() || !self.finish_queues() {
            return;
        }
        if saved.iter().any(|(owner, offset, bytes)| self.player.write_raw(*owner, *offset, bytes).is_err()) {
            self.say(
                Event::Lacking,
                "this device ran a command that the recorded one refused, and it cannot be undone",
            );
        }
    }

    fn finish_queues(&mut self) -> bool {
        let failure = self.player.finish_all().err();
        failure
            .inspect(|status| self.say(Event::Lacking, format!("waiting for the queues at this call gave {status}")));
        failure.is_none()
    }
}
