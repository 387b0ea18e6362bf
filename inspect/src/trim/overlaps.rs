//! Notices when a trim separates commands that wrote one object at the same time.
//!
//! Only their combined result can be compared, at the object's next use. So a trim must keep all of them and that use.

use clreplay_format::{Access, Call, CallIndex, Limitation, ObjectId};
use std::collections::{BTreeMap, BTreeSet};

/// The commands that wrote one owner at the same time.
#[derive(Default)]
struct OverlapGroup {
    first_kept: Option<CallIndex>,
    has_lost_one: bool,
}

pub(super) struct Overlaps {
    /// The groups that await their next use.
    open: BTreeMap<ObjectId, OverlapGroup>,
    unverified: BTreeSet<CallIndex>,
}

impl Overlaps {
    /// Starts with the owners whose groups have lost a command already.
    pub fn new(owners: impl Iterator<Item = ObjectId>) -> Self {
        let open = owners.map(|owner| (owner, OverlapGroup { first_kept: None, has_lost_one: true })).collect();
        Self { open, unverified: BTreeSet::new() }
    }

    pub fn note(&mut self, call: &Call, access: &Access, is_kept: bool) {
        if !call.is_overlapped() {
            let awaits_kept_use = |group: &OverlapGroup| group.first_kept.is_some() && !is_kept && !access.writes;
            if !self.open.get(&access.owner).is_some_and(awaits_kept_use) {
                let group = self.open.remove(&access.owner).filter(|group| group.has_lost_one || !is_kept);
                self.unverified.extend(group.and_then(|group| group.first_kept));
            }
        } else if access.writes {
            let group = self.open.entry(access.owner).or_default();
            group.first_kept = group.first_kept.or(is_kept.then_some(call.index));
            group.has_lost_one |= !is_kept;
        }
    }

    /// Whether the owner lacks what a command that is left out wrote meanwhile.
    pub fn is_split(&self, owner: ObjectId) -> bool {
        self.open.get(&owner).is_some_and(|group| group.has_lost_one)
    }

    pub fn limitations(mut self) -> impl Iterator<Item = Limitation> {
        self.unverified.extend(self.open.values().filter_map(|group| group.first_kept));
        let message = "this command ran at the same time as others, so the trace holds only their combined results; \
                       trim to a range that includes all of them and the call that uses those results";
        let limitation = |call| Limitation { call: Some(call), shapes_results: true, message: message.into() };
        self.unverified.into_iter().map(limitation)
    }
}
