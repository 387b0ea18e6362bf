//! Copies of the owners that are checked for stray writes.

use clreplay_format::{CallIndex, ObjectId, Ranges, StrayWriteBudget, StrayWriteCredit};
use lru::LruCache;
use std::ops::Range;

/// What an owner should hold, if no command has written where it should not.
#[derive(Default)]
pub(crate) struct WatchedCopy {
    pub size: u64,
    /// Empty until a command could damage the owner.
    pub bytes: Vec<u8>,
    /// The bytes that a command or the pass may have changed since they were copied.
    pub outdated: Ranges,
    /// The commands that can have damaged it since it was last compared, in run order.
    pub unchecked: Vec<CallIndex>,
    /// Bytes that a stray write changed in the recording too, and the call that shows them there.
    pub damaged_in_recording: Option<(Range<u64>, CallIndex)>,
}

pub(crate) struct WatchedOwners {
    /// By their last use.
    pub copies: LruCache<ObjectId, WatchedCopy>,
    pub for_comparisons: StrayWriteCredit,
    /// Comparisons can wait, so they must not use up what a first copy needs.
    pub for_copies: StrayWriteCredit,
    /// The last command that was about to run, or has.
    pub last_command: Option<CallIndex>,
}

impl Default for WatchedOwners {
    fn default() -> Self {
        let (for_comparisons, for_copies) = Default::default();
        Self { copies: LruCache::unbounded(), for_comparisons, for_copies, last_command: None }
    }
}

impl WatchedOwners {
    /// Watches an owner, as the one that was used last.
    pub fn note_use(&mut self, owner: ObjectId, size: u64) {
        self.copies.get_or_insert_mut(owner, || WatchedCopy { size, ..Default::default() });
    }

    /// These bytes may change, and that is no stray write.
    pub fn outdate(&mut self, owner: ObjectId, range: Range<u64>) {
        if let Some(copy) = self.copies.peek_mut(&owner).filter(|copy| !copy.bytes.is_empty()) {
            copy.outdated.insert(range.start..range.end.min(copy.size));
        }
    }

    pub fn forget(&mut self, owner: ObjectId) {
        self.copies.pop(&owner);
    }

    /// The owners for which the budget has no more room. The one that was used last always stays.
    pub fn beyond_budget(&self) -> Vec<ObjectId> {
        let mut budget = StrayWriteBudget::default();
        let fitting = self.copies.iter().take_while(|(_, copy)| budget.take(copy.size)).count();
        self.copies.iter().skip(fitting.max(1)).map(|(owner, _)| *owner).collect()
    }

    pub fn owners(&self) -> Vec<ObjectId> {
        self.copies.iter().map(|(owner, _)| *owner).collect()
    }
}
