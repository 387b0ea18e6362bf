//! A set of bytes, kept as ranges.

use rangemap::RangeSet;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// A set of offsets. Its ranges are never empty and never touch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ranges(RangeSet<u64>);

impl Ranges {
    /// Whether it holds no byte.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The number of bytes.
    pub fn size(&self) -> u64 {
        self.iter().map(|range| range.end - range.start).sum()
    }

    /// Its ranges, in rising order.
    pub fn iter(&self) -> impl Iterator<Item = Range<u64>> {
        self.0.iter().cloned()
    }

    /// Its parts that lie inside `bounds`, in rising order.
    pub fn within(&self, bounds: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let overlapping = self.0.overlapping(bounds.clone());
        overlapping.map(move |it| it.start.max(bounds.start)..it.end.min(bounds.end)).filter(|part| !part.is_empty())
    }

    /// Whether it shares a byte with `bounds`.
    pub fn overlaps(&self, bounds: Range<u64>) -> bool {
        self.within(bounds).next().is_some()
    }

    /// Adds the bytes.
    pub fn insert(&mut self, range: Range<u64>) {
        // `RangeSet` panics on an empty range, which a trace can give.
        if !range.is_empty() {
            self.0.insert(range);
        }
    }

    /// Takes the bytes away.
    pub fn remove(&mut self, range: Range<u64>) {
        if !range.is_empty() {
            self.0.remove(range);
        }
    }
}

impl Extend<Range<u64>> for Ranges {
    fn extend<I: IntoIterator<Item = Range<u64>>>(&mut self, ranges: I) {
        ranges.into_iter().for_each(|range| self.insert(range));
    }
}

impl FromIterator<Range<u64>> for Ranges {
    fn from_iter<I: IntoIterator<Item = Range<u64>>>(ranges: I) -> Self {
        let mut set = Self::default();
        set.extend(ranges);
        set
    }
}

impl From<Range<u64>> for Ranges {
    fn from(range: Range<u64>) -> Self {
        std::iter::once(range).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_set_of_bits() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut set, mut bits) = (Ranges::default(), [false; 40]);
        for _ in 0..2000 {
            let (range, add) = (random.u64(0..40)..random.u64(0..=40), random.bool());
            if add {
                set.insert(range.clone())
            } else {
                set.remove(range.clone())
            }
            range.for_each(|at| bits[at as usize] = add);
            let bounds = random.u64(0..40)..random.u64(0..=40);
            let expected: Vec<u64> = bounds.clone().filter(|&at| bits[at as usize]).collect();
            assert_eq!(set.within(bounds).flatten().collect::<Vec<_>>(), expected);
            assert!(set.iter().is_sorted_by(|a, b| a.end < b.start));
        }
    }
}
