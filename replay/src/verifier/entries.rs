//! Remembers which entry of the suppressions applies to each part of an object.

use crate::suppress::Suppression;
use clreplay_format::{CallIndex, ObjectId};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

/// How many writes are remembered for one object.
const MOST_WRITES: usize = 64;

/// An entry, with the reason to give if it suppresses a difference.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Applied {
    pub entry: Suppression,
    pub reason: Arc<str>,
}

/// Bytes that a command reaches.
#[derive(Clone)]
pub(super) struct Reached {
    pub by: CallIndex,
    pub owner: ObjectId,
    pub range: Range<u64>,
    pub writes: bool,
    pub applied: Option<Applied>,
}

#[derive(Default)]
pub(super) struct Entries {
    /// What the step in hand reaches, if an entry may match it. Of two that share bytes, the first counts.
    current: Vec<Reached>,
    /// What earlier commands wrote under an entry, which holds for the bytes until they are written again.
    written: FxHashMap<ObjectId, Vec<Reached>>,
    /// The reasons for what has been suppressed in the step in hand.
    reasons: BTreeSet<Arc<str>>,
    /// Those for all that has been so far.
    needed: BTreeSet<Arc<str>>,
}

impl Entries {
    pub fn current(&self) -> &[Reached] {
        &self.current
    }

    pub fn has_writes(&self) -> bool {
        !self.written.is_empty()
    }

    /// Adds bytes of the step in hand. Shared bytes belong to the latest that writes them.
    pub fn reach(&mut self, reached: Reached) {
        self.current.insert(if reached.writes { 0 } else { self.current.len() }, reached);
    }

    /// Keeps a write's entry for later comparisons of its bytes.
    pub fn remember(&mut self, write: Reached) {
        let writes = self.written.entry(write.owner).or_default();
        writes.retain(|old| old.range.start < write.range.start || old.range.end > write.range.end);
        writes.drain(..writes.len().saturating_sub(MOST_WRITES - 1));
        writes.push(write);
    }

    pub fn forget(&mut self, owner: ObjectId) {
        self.written.remove(&owner);
    }

    /// The entry under which call `by` wrote the byte at this offset.
    pub fn of_write(&self, owner: ObjectId, by: CallIndex, offset: u64) -> Option<&Applied> {
        self.written.get(&owner)?.iter().rfind(|it| it.by == by && it.range.contains(&offset))?.applied.as_ref()
    }

    /// The entry that applies to the bytes from `offset` on, which call `by` wrote.
    pub fn of(&self, (owner, by, offset): (ObjectId, CallIndex, u64)) -> Option<&Applied> {
        let own = self.current.iter().find(|it| it.owner == owner && it.range.contains(&offset));
        let candidates = own.and_then(|it| it.applied.as_ref()).into_iter().chain(self.of_write(owner, by, offset));
        candidates.min_by_key(|it| !it.entry.ignore)
    }

    /// Notes that an entry has suppressed a difference.
    pub fn count(&mut self, applied: &Applied) {
        self.reasons.insert(applied.reason.clone());
        self.needed.insert(applied.reason.clone());
    }

    /// Whether it has done so for this argument of this kernel before.
    pub fn was_needed(&self, applied: &Applied) -> bool {
        self.needed.contains(&applied.reason)
    }

    /// Ends a step, and gives the reasons for what was suppressed in it.
    pub fn end_step(&mut self) -> BTreeSet<Arc<str>> {
        self.current.clear();
        std::mem::take(&mut self.reasons)
    }
}
