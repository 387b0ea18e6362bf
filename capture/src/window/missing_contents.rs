//! Decides which initial contents a trace needs.
//!
//! Each segment records them for all that it uses. But what the trace's earlier calls have computed must not be given,
//! since that would hide a fault in them.

use clreplay_format::{CallIndex, ObjectId, Ranges};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;

#[derive(Default)]
pub struct MissingContents {
    /// For each object that was created again, the bytes that the trace has neither given nor overwritten.
    missing: FxHashMap<ObjectId, Ranges>,
    /// The bytes that a call's own `Given` snapshot is to bring.
    awaited: FxHashMap<ObjectId, Vec<(CallIndex, Range<u64>)>>,
    /// The calls whose `Given` snapshots of an object bring nothing that is missing.
    needless: FxHashSet<(CallIndex, ObjectId)>,
}

impl MissingContents {
    pub fn add_object(&mut self, id: ObjectId, size: u64) {
        self.missing.insert(id, (0..size).into());
    }

    /// The parts of a range that were missing. They no longer are.
    pub fn take(&mut self, id: ObjectId, range: &Range<u64>) -> Vec<Range<u64>> {
        let Some(missing) = self.missing.get_mut(&id) else { return Vec::new() };
        let parts = missing.within(range.clone()).collect();
        missing.remove(range.clone());
        parts
    }

    /// A call will have a `Given` snapshot of this range.
    pub fn expect(&mut self, call: CallIndex, id: ObjectId, range: Range<u64>, is_given_anyway: bool) {
        if !self.take(id, &range).is_empty() {
            self.needless.remove(&(call, id));
            self.awaited.entry(id).or_default().push((call, range));
        } else if !is_given_anyway && self.awaited.get(&id).is_none_or(|all| all.iter().all(|it| it.0 != call)) {
            self.needless.insert((call, id));
        }
    }

    /// Whether a call's `Given` snapshot belongs in the trace.
    pub fn accept_snapshot(&mut self, call: CallIndex, id: ObjectId) -> bool {
        if let Some(awaited) = self.awaited.get_mut(&id) {
            awaited.retain(|it| it.0 != call);
        }
        !self.needless.contains(&(call, id))
    }

    /// Whether a command that runs now would find unknown bytes in a range.
    pub fn lacks(&self, id: ObjectId, range: &Range<u64>) -> bool {
        let mut awaited = self.awaited.get(&id).into_iter().flatten();
        let is_missing = self.missing.get(&id).is_some_and(|missing| missing.overlaps(range.clone()));
        is_missing || awaited.any(|(_, other)| other.start < range.end && range.start < other.end)
    }

    /// Whether a snapshot has not come.
    pub fn awaits_any(&self) -> bool {
        self.awaited.values().any(|calls| !calls.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OLD: ObjectId = ObjectId(1);

    #[test]
    fn each_byte_is_given_once_and_new_objects_get_none() {
        let mut contents = MissingContents::default();
        contents.add_object(OLD, 100);
        assert_eq!(contents.take(OLD, &(20..40)), vec![20..40; 1]);
        assert_eq!(contents.take(OLD, &(0..100)), [0..20, 40..100]);
        assert!(contents.take(OLD, &(0..100)).is_empty() && contents.take(ObjectId(2), &(0..100)).is_empty());
    }

    #[test]
    fn only_the_first_snapshot_is_kept() {
        let mut contents = MissingContents::default();
        contents.add_object(OLD, 100);
        [5, 9].into_iter().for_each(|call| contents.expect(CallIndex(call), OLD, 0..100, false));
        assert!(contents.lacks(OLD, &(0..1)) && contents.awaits_any());
        assert_eq!([5, 9].map(|call| contents.accept_snapshot(CallIndex(call), OLD)), [true, false]);
        assert!(!contents.lacks(OLD, &(0..1)) && !contents.awaits_any());
    }
}
