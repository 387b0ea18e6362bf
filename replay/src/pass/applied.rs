//! Remembers which entry of the suppressions applies to each part of an object.

use crate::suppress::Suppression;
use clreplay_format::{CallIndex, ObjectId};
use clreplay_model::Reason;
use rangemap::RangeMap;
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::ops::Range;

/// An entry, with the reason to give if it suppresses a difference.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct AppliedEntry {
    pub entry: Suppression,
    pub reason: Reason,
}

/// Bytes that the current step reads or writes.
#[derive(Clone)]
pub(super) struct AccessedRange {
    pub owner: ObjectId,
    pub range: Range<u64>,
    pub writes: bool,
    pub applied: Option<AppliedEntry>,
}

#[derive(Default)]
pub(crate) struct AppliedEntries {
    /// What the current step accesses, if an entry may match it. Of two that share bytes, the first counts.
    pub(super) current: Vec<AccessedRange>,
    /// What earlier commands wrote under an entry, which holds for the bytes until they are written again.
    pub(super) written: FxHashMap<ObjectId, RangeMap<u64, (CallIndex, AppliedEntry)>>,
    /// The reasons for what has been suppressed in the current step.
    used_in_step: BTreeSet<Reason>,
    /// The same for all steps so far.
    used: BTreeSet<Reason>,
}

impl AppliedEntries {
    pub fn forget(&mut self, owner: ObjectId) {
        self.written.remove(&owner);
    }

    /// The entry under which call `by` wrote these bytes.
    pub fn of_write(&self, owner: ObjectId, by: CallIndex, range: &Range<u64>) -> Option<&AppliedEntry> {
        self.written.get(&owner)?.overlapping(range).find_map(|(_, it)| (it.0 == by).then_some(&it.1))
    }

    /// The entry that applies in the current step to these bytes, which call `by` wrote.
    pub fn of(&self, owner: ObjectId, by: CallIndex, range: &Range<u64>) -> Option<&AppliedEntry> {
        let own = self.current.iter().find(|it| it.owner == owner && it.range.contains(&range.start));
        let candidates = own.and_then(|it| it.applied.as_ref()).into_iter().chain(self.of_write(owner, by, range));
        candidates.min_by_key(|it| !it.entry.ignore)
    }

    /// Notes that an entry has suppressed a difference.
    pub fn mark_used(&mut self, applied: &AppliedEntry) {
        self.used_in_step.insert(applied.reason.clone());
        self.used.insert(applied.reason.clone());
    }

    /// Whether it has done so for this argument of this kernel before.
    pub fn was_used(&self, applied: &AppliedEntry) -> bool {
        self.used.contains(&applied.reason)
    }

    /// Ends a step, and gives the reasons for what was suppressed in it.
    pub fn end_step(&mut self) -> BTreeSet<Reason> {
        self.current.clear();
        std::mem::take(&mut self.used_in_step)
    }
}
