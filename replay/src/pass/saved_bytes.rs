//! Keeps a copy of what a command may overwrite, so that the command can be undone.

use super::Pass;
use crate::executor::PlayResult;
use clreplay_format::{Access, ObjectId};
use clreplay_model::reasons::Unplayable;

/// Bytes of an owner, from an offset.
pub(super) struct SavedBytes(ObjectId, u64, Vec<u8>);

/// Copies the whole object of an access. No command may be in flight.
pub(super) fn save(pass: &mut Pass, access: &Access) -> PlayResult<SavedBytes> {
    let range = pass.state().whole(access.object, true).ok_or(Unplayable::DeadObject)?.layout.span();
    let mut bytes = Vec::new();
    pass.player.read_raw(access.owner, range.clone(), &mut bytes)?;
    Ok(SavedBytes(access.owner, range.start, bytes))
}

impl SavedBytes {
    pub fn restore(&self, pass: &mut Pass) -> PlayResult {
        pass.player.write_raw(self.0, self.1, &self.2)
    }
}
