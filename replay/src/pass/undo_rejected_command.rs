//! Undoes a command that the recorded driver rejected and this one runs.
//!
//! An app that handles the error often makes the same launch again with other sizes. Its work would then be done twice
//! here, and the second launch blamed.

use super::Pass;
use super::saved_bytes::{self, SavedBytes};
use crate::Event;
use clreplay_format::Call;
use clreplay_model::reasons::Unverified;

/// What a command may overwrite, if it was rejected in the recording and the app went on.
pub(super) fn save_if_rejected(pass: &mut Pass, call: &Call) -> Vec<SavedBytes> {
    let was_handled = call.function.enqueues && call.returned_error() && pass.launches.any_after(call);
    let mut accesses = if was_handled { pass.state().accesses(call) } else { Vec::new() };
    accesses.retain(|access| access.writes && !pass.state().is_mapped(access.owner));
    if accesses.is_empty() || !finish_queues(pass) {
        return Vec::new();
    }
    accesses.iter().filter_map(|access| saved_bytes::save(pass, access).ok()).collect()
}

/// Writes back what was saved, now that this driver has accepted the command.
pub(super) fn restore(pass: &mut Pass, saved: Vec<SavedBytes>) {
    if !saved.is_empty() && finish_queues(pass) && saved.iter().any(|bytes| bytes.restore(pass).is_err()) {
        pass.note(Event::Lacking, Unverified::CannotUndo);
    }
}

fn finish_queues(pass: &mut Pass) -> bool {
    pass.player.finish_all().inspect_err(|status| pass.note(Event::Lacking, Unverified::FinishFailed(*status))).is_ok()
}
