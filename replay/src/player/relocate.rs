//! Translates the pointers that are stored inside memory, between the app's addresses and this process's.

use std::borrow::Cow;
use std::collections::{BTreeMap, VecDeque};

/// How many of the allocations whose addresses were reused here are remembered.
const MOST_DISPLACED: usize = 4096;

/// An allocation's start on one side, with its size and its start on the other.
type Entry = (u64, (u64, u64));

/// By start address: an allocation's size, and its start on the other side.
#[derive(Default)]
pub(super) struct Translation(BTreeMap<u64, (u64, u64)>);

/// Freed allocations stay until their addresses are reused, since pointers to them stay in memory too.
#[derive(Default)]
pub(super) struct Relocations {
    pub to_here: Translation,
    pub to_recorded: Translation,
    /// What later allocations took out of `to_recorded`, the latest first.
    displaced: VecDeque<Entry>,
}

impl Relocations {
    pub(super) fn add(&mut self, recorded: u64, here: u64, size: u64) {
        if recorded != 0 {
            self.to_here.add(recorded, here, size);
            let displaced = self.to_recorded.add(here, recorded, size);
            displaced
                .into_iter()
                .filter(|it| *it != (here, (size, recorded)))
                .for_each(|it| self.displaced.push_front(it));
            self.displaced.truncate(MOST_DISPLACED);
        }
    }

    /// Gives its `expected` value to each word of `actual` that points to the same freed allocation, but was translated
    /// as a pointer to what has that address now. The bytes begin at `offset` in their object.
    pub(super) fn mend_stale(&self, expected: &[u8], actual: &mut Cow<[u8]>, offset: u64) {
        let starts = self.displaced.iter().map(|(_, (_, recorded))| *recorded);
        let ends = self.displaced.iter().map(|(_, (size, recorded))| recorded.saturating_add(*size));
        let Some((lowest, highest)) = starts.min().zip(ends.max()) else { return };
        let skip = offset.wrapping_neg() as usize % 8;
        let expected = expected.get(skip..).unwrap_or_default().as_chunks::<8>().0;
        let actual = actual.to_mut().get_mut(skip..).unwrap_or_default().as_chunks_mut().0;
        for (expected, actual) in expected.iter().zip(actual) {
            let address = u64::from_le_bytes(*expected);
            let was_there = |&(here, (size, recorded)): &Entry| {
                address.checked_sub(recorded).filter(|within| *within <= size).is_some_and(|within| {
                    let mut word = here.wrapping_add(within).to_le_bytes();
                    self.to_recorded.apply(&mut word, 0);
                    word == *actual
                })
            };
            if expected != actual && (lowest..=highest).contains(&address) && self.displaced.iter().any(was_there) {
                *actual = *expected;
            }
        }
    }
}

impl Translation {
    /// Gives the allocations that had any of these addresses.
    fn add(&mut self, from: u64, to: u64, size: u64) -> Vec<Entry> {
        let mut displaced = Vec::new();
        let overlaps = |(start, (len, _)): &(&u64, &(u64, u64))| start.saturating_add(*len) > from;
        while let Some((&start, _)) = self.0.range(..from.saturating_add(size)).next_back().filter(overlaps) {
            displaced.extend(self.0.remove_entry(&start));
        }
        self.0.insert(from, (size, to));
        displaced
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Rewrites each aligned word that points into an allocation, or just past it. The bytes begin at `offset` in
    /// their object.
    pub(super) fn apply(&self, bytes: &mut [u8], offset: u64) {
        let Some((&lowest, _)) = self.0.first_key_value() else { return };
        let aligned = bytes.get_mut(offset.wrapping_neg() as usize % 8..).unwrap_or_default();
        for word in aligned.as_chunks_mut::<8>().0 {
            let address = u64::from_le_bytes(*word);
            if address >= lowest
                && let Some((start, (size, to))) = self.0.range(..=address).next_back()
                && address - start <= *size
            {
                *word = to.wrapping_add(address - start).to_le_bytes();
            }
        }
    }
}
