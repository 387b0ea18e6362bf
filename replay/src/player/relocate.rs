//! Translates the pointers that are stored inside memory, between the app's addresses and this process's.

use clreplay_format::ObjectId;
use rangemap::RangeMap;
use std::borrow::Cow;
use std::collections::{BTreeSet, VecDeque};

/// How many of the allocations whose addresses were reused here are remembered.
const MAX_DISPLACED: usize = 4096;

/// One allocation, with its start address on each side.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Relocated {
    from: u64,
    to: u64,
    size: u64,
}

/// The allocation at each address of one side.
#[derive(Default)]
pub(super) struct AddressMap(RangeMap<u64, Relocated>);

/// Freed allocations stay until their addresses are reused, since pointers to them stay in memory too.
#[derive(Default)]
pub(super) struct Relocations {
    pub to_replay: AddressMap,
    pub to_recorded: AddressMap,
    /// What later allocations took out of `to_recorded`, the latest first.
    displaced: VecDeque<Relocated>,
    /// The allocation that last had each of the app's addresses.
    owners: RangeMap<u64, ObjectId>,
}

impl Relocations {
    pub(super) fn add(&mut self, recorded: u64, here: u64, size: u64) {
        if recorded != 0 && size != 0 && recorded.max(here).checked_add(size).is_some() {
            self.to_replay.add(Relocated { from: recorded, to: here, size });
            let new = Relocated { from: here, to: recorded, size };
            for old in self.to_recorded.add(new).into_iter().filter(|old| *old != new) {
                self.displaced.push_front(old);
            }
            self.displaced.truncate(MAX_DISPLACED);
        }
    }

    pub(super) fn name(&mut self, recorded: u64, size: u64, id: ObjectId) {
        if let Some(end) = recorded.checked_add(size).filter(|_| recorded != 0 && size != 0) {
            self.owners.insert(recorded..end, id);
        }
    }

    /// The allocations that aligned words of these bytes point into, or just past, by the app's addresses.
    pub(super) fn pointees(&self, bytes: &[u8]) -> BTreeSet<ObjectId> {
        let Some(((first, _), (last, _))) = self.owners.first_range_value().zip(self.owners.last_range_value()) else {
            return BTreeSet::new();
        };
        let words = bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
        let addresses = words.filter(|address| (first.start..=last.end).contains(address));
        addresses.filter_map(|at| self.owners.get(&at).or_else(|| self.owners.get(&(at - 1)))).copied().collect()
    }

    /// Gives its `expected` value to each word of `actual` that points to the same freed allocation, but was translated
    /// as a pointer to what has that address now. The bytes begin at `offset` in their object.
    pub(super) fn fix_stale(&self, expected: &[u8], actual: &mut Cow<[u8]>, offset: u64) {
        let (starts, ends) = (self.displaced.iter().map(|it| it.to), self.displaced.iter().map(|it| it.to + it.size));
        let Some((lowest, highest)) = starts.min().zip(ends.max()) else { return };
        let skip = offset.wrapping_neg() as usize % 8;
        let expected = expected.get(skip..).unwrap_or_default().as_chunks::<8>().0;
        let actual = actual.to_mut().get_mut(skip..).unwrap_or_default().as_chunks_mut().0;
        for (expected, actual) in expected.iter().zip(actual) {
            let address = u64::from_le_bytes(*expected);
            let was_there = |old: &Relocated| {
                let here = address.checked_sub(old.to).filter(|within| *within <= old.size).map(|it| old.from + it);
                here.is_some_and(|here| self.to_recorded.translate(here).unwrap_or(here) == u64::from_le_bytes(*actual))
            };
            if expected != actual && (lowest..=highest).contains(&address) && self.displaced.iter().any(was_there) {
                *actual = *expected;
            }
        }
    }
}

impl AddressMap {
    /// Gives the allocations that had any of these addresses, each of which is removed whole.
    fn add(&mut self, new: Relocated) -> Vec<Relocated> {
        let displaced: Vec<_> = self.0.overlapping(new.from..new.from + new.size).map(|(_, old)| *old).collect();
        displaced.iter().for_each(|old| self.0.remove(old.from..old.from + old.size));
        self.0.insert(new.from..new.from + new.size, new);
        displaced
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The other side's address for one that lies in an allocation, or just past it.
    fn translate(&self, address: u64) -> Option<u64> {
        let allocation = self.0.get(&address).or_else(|| self.0.get(&address.checked_sub(1)?))?;
        Some(allocation.to + (address - allocation.from))
    }

    /// Translates each aligned word that is such an address. The bytes begin at `offset` in their object.
    pub(super) fn apply(&self, bytes: &mut [u8], offset: u64) {
        let Some(((first, _), (last, _))) = self.0.first_range_value().zip(self.0.last_range_value()) else { return };
        for word in bytes.get_mut(offset.wrapping_neg() as usize % 8..).unwrap_or_default().as_chunks_mut::<8>().0 {
            let address = Some(u64::from_le_bytes(*word)).filter(|address| (first.start..=last.end).contains(address));
            if let Some(translated) = address.and_then(|address| self.translate(address)) {
                *word = translated.to_le_bytes();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn translated(map: &AddressMap, address: u64) -> u64 {
        let mut word = address.to_le_bytes();
        map.apply(&mut word, 0);
        u64::from_le_bytes(word)
    }

    #[test]
    fn a_pointer_may_lie_just_past_its_allocation() {
        let mut relocations = Relocations::default();
        relocations.add(100, 1000, 10);
        relocations.add(110, 2000, 10);
        relocations.add(u64::MAX, 3000, 10);
        let all = [99, 100, 109, 110, 120, 121].map(|address| translated(&relocations.to_replay, address));
        assert_eq!(all, [99, 1000, 1009, 2000, 2010, 121]);
    }

    #[test]
    fn a_pointer_to_freed_memory_survives_the_reuse_of_its_address() {
        let mut relocations = Relocations::default();
        relocations.add(100, 1000, 64);
        relocations.add(500, 1000, 16);
        assert_eq!([1008, 1032].map(|address| translated(&relocations.to_recorded, address)), [508, 1032]);
        let mut actual = Cow::Owned([508u64, 1032, 509].map(u64::to_le_bytes).concat());
        relocations.fix_stale(&[108u64, 132, 108].map(u64::to_le_bytes).concat(), &mut actual, 0);
        assert_eq!(*actual, [108u64, 132, 509].map(u64::to_le_bytes).concat());
    }
}
