//! Translates the pointers that are stored inside memory, between the app's addresses and this process's.

use std::collections::BTreeMap;

/// By start address: an allocation's size, and its start on the other side.
#[derive(Default)]
pub(super) struct Translation(BTreeMap<u64, (u64, u64)>);

/// Freed allocations stay until their addresses are reused, since pointers to them stay in memory too.
#[derive(Default)]
pub(super) struct Relocations {
    pub to_here: Translation,
    pub to_recorded: Translation,
}

impl Relocations {
    pub(super) fn add(&mut self, recorded: u64, here: u64, size: u64) {
        if recorded != 0 {
            self.to_here.add(recorded, here, size);
            self.to_recorded.add(here, recorded, size);
        }
    }
}

impl Translation {
    fn add(&mut self, from: u64, to: u64, size: u64) {
        let overlaps = |(start, (len, _)): &(&u64, &(u64, u64))| start.saturating_add(*len) > from;
        while let Some((&start, _)) = self.0.range(..from.saturating_add(size)).next_back().filter(overlaps) {
            self.0.remove(&start);
        }
        self.0.insert(from, (size, to));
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
