//! The addresses through which a kernel can reach memory: those of allocations, and of buffers with device addresses.

use clreplay_channel::words_in;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

/// Whose addresses a range has. Those of a device may equal those of the host.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Addresses {
    Allocation,
    Buffer,
}

/// A clone is cheap, and is used without a lock. The ranges are copied only if they change while one is in use.
#[derive(Clone, Default)]
pub struct PointeeRanges(Option<Arc<BTreeMap<(u64, Addresses), u64>>>);

impl PointeeRanges {
    pub fn insert(&mut self, of: Addresses, range: Range<u64>) {
        Arc::make_mut(self.0.get_or_insert_default()).insert((range.start, of), range.end);
    }

    pub fn remove(&mut self, of: Addresses, start: u64) {
        Arc::make_mut(self.0.get_or_insert_default()).remove(&(start, of));
    }

    /// Passes on the start of the range into which each word seems to point.
    pub fn find_pointers(&self, bytes: &[u8], mut found: impl FnMut(u64)) {
        let Some(ends) = &self.0 else { return };
        let Some((((lowest, _), _), (_, highest))) = ends.first_key_value().zip(ends.last_key_value()) else { return };
        for word in words_in(bytes).filter(|word| (lowest..highest).contains(&word)) {
            let nearest = ends.range(..=(word, Addresses::Buffer)).next_back();
            nearest.filter(|(_, end)| word < **end).into_iter().for_each(|((start, _), _)| found(*start));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pointees(ranges: &PointeeRanges, words: &[u64]) -> Vec<u64> {
        let (bytes, mut found): (Vec<_>, _) = (words.iter().flat_map(|word| word.to_le_bytes()).collect(), Vec::new());
        ranges.find_pointers(&bytes, |start| found.push(start));
        found
    }

    #[test]
    fn a_clone_keeps_the_ranges_that_it_was_given() {
        let mut ranges = PointeeRanges::default();
        ranges.insert(Addresses::Allocation, 100..200);
        ranges.insert(Addresses::Buffer, 300..400);
        let earlier = ranges.clone();
        ranges.remove(Addresses::Allocation, 100);
        ranges.remove(Addresses::Allocation, 300);
        let words = [99, 100, 199, 200, 300, 399, 400];
        assert_eq!(pointees(&earlier, &words), [100, 100, 300, 300]);
        assert_eq!(pointees(&ranges, &words), [300, 300]);
    }
}
