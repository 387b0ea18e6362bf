//! Goes on after a read or write of the pass's own has failed. The app never made it, so it is never a finding.

use super::Pass;
use crate::Event;
use crate::executor::PlayResult;
use crate::player::PlayError;
use clreplay_format::{Access, Call, ObjectId};
use clreplay_model::reasons::Unverified;
use rustc_hash::FxHashSet;

/// What has failed so far.
#[derive(Default)]
pub(super) struct OwnFailures {
    any: bool,
    /// New objects that could not be filled with the byte by which unwritten memory is recognised.
    unfilled: FxHashSet<ObjectId>,
}

impl OwnFailures {
    /// Takes the result of restoring or comparing a command's memory, and says whether that was done. If not, memory
    /// may be wrong from now on.
    pub fn required(&mut self, pass: &mut Pass, result: PlayResult) -> PlayResult<bool> {
        let Err(PlayError::OwnTransfer(owner, status)) = result else { return result.map(|()| true) };
        self.any = true;
        pass.note(Event::Lacking, Unverified::OwnTransferFailed(owner, status));
        pass.miss_work();
        Ok(false)
    }

    /// The same after a command. Some drivers report a kernel's fault only at the next read. So if transfers worked
    /// until this launch, and now none does, the failure is the launch's.
    pub fn after(&mut self, pass: &mut Pass, command: &Call, result: PlayResult) -> PlayResult<bool> {
        match result {
            Err(PlayError::OwnTransfer(_, status))
                if command.is_launch() && !self.any && pass.player.is_context_lost(command) =>
            {
                Err(status.into())
            }
            result => self.required(pass, result),
        }
    }

    /// Takes the result of filling or checking a new object. The app's calls can be verified without either.
    pub fn optional(&mut self, pass: &mut Pass, result: PlayResult) -> PlayResult {
        let Err(PlayError::OwnTransfer(owner, status)) = result else { return result };
        self.any = true;
        self.unfilled.extend((!pass.is_full).then_some(owner));
        pass.note(Event::Skipped, Unverified::OwnTransferFailed(owner, status));
        Ok(())
    }

    /// Once a command may have read unwritten bytes that were not filled, a difference proves nothing.
    pub fn before(&self, pass: &mut Pass, command: &Call, accesses: &[Access]) {
        let may_read_unfilled = |access: &Access| {
            self.unfilled.contains(&access.owner)
                && (command.is_launch() || !access.writes)
                && !pass.unconfirmed(access.owner, access.layout.span()).is_empty()
        };
        if accesses.iter().any(may_read_unfilled) {
            pass.miss_work();
        }
    }
}
