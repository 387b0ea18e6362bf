//! A set of bytes, kept as ranges.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ops::Range;

/// A set of offsets. Its ranges are never empty and never touch.
///
/// A kernel that writes every other value leaves millions of them. Collecting those in rising order takes one pass, and
/// is many times faster than inserting them one by one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Ranges {
    /// The end of each range, by its start.
    ends: BTreeMap<u64, u64>,
}

impl Ranges {
    /// Whether it holds no byte.
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// The number of bytes.
    pub fn size(&self) -> u64 {
        self.iter().map(|range| range.end - range.start).sum()
    }

    /// Its ranges, in rising order.
    pub fn iter(&self) -> impl Iterator<Item = Range<u64>> {
        self.ends.iter().map(|(start, end)| *start..*end)
    }

    /// Its parts that lie inside `bounds`, in rising order.
    pub fn within(&self, bounds: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let first = self.last_from(bounds.start).map_or(bounds.start, |range| range.start);
        let near = self.ends.range(first..bounds.end.max(first));
        near.map(move |(start, end)| bounds.start.max(*start)..bounds.end.min(*end)).filter(|part| !part.is_empty())
    }

    /// The parts of `bounds` that it does not hold, in rising order.
    pub fn gaps(&self, bounds: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let (mut from, end) = (bounds.start, bounds.end);
        let parts = self.within(bounds).chain(std::iter::once(end..end));
        parts.map(move |part| std::mem::replace(&mut from, part.end)..part.start).filter(|gap| !gap.is_empty())
    }

    /// Whether it shares a byte with `bounds`.
    pub fn overlaps(&self, bounds: Range<u64>) -> bool {
        !bounds.is_empty() && self.last_from(bounds.end - 1).is_some_and(|range| range.end > bounds.start)
    }

    /// Adds the bytes.
    pub fn insert(&mut self, mut range: Range<u64>) {
        if range.is_empty() {
            return;
        }
        while let Some(touched) = self.last_from(range.end).filter(|it| it.end >= range.start) {
            range.end = range.end.max(touched.end);
            if touched.start <= range.start {
                range.start = touched.start;
                break;
            }
            self.ends.remove(&touched.start);
        }
        self.ends.insert(range.start, range.end);
    }

    /// Takes the bytes away.
    pub fn remove(&mut self, range: Range<u64>) {
        if range.is_empty() {
            return;
        }
        while let Some(cut) = self.last_from(range.end - 1).filter(|it| it.end > range.start) {
            if cut.end > range.end {
                self.ends.insert(range.end, cut.end);
            }
            if cut.start < range.start {
                self.ends.insert(cut.start, range.start);
                break;
            }
            self.ends.remove(&cut.start);
        }
    }

    /// The last range that starts at or before this offset.
    fn last_from(&self, offset: u64) -> Option<Range<u64>> {
        self.ends.range(..=offset).next_back().map(|(start, end)| *start..*end)
    }
}

impl Extend<Range<u64>> for Ranges {
    fn extend<I: IntoIterator<Item = Range<u64>>>(&mut self, ranges: I) {
        ranges.into_iter().for_each(|range| self.insert(range));
    }
}

impl FromIterator<Range<u64>> for Ranges {
    fn from_iter<I: IntoIterator<Item = Range<u64>>>(ranges: I) -> Self {
        let mut all: Vec<(u64, u64)> = Vec::new();
        ranges.into_iter().filter(|range| !range.is_empty()).for_each(|range| match all.last_mut() {
            Some((start, end)) if (*start..=*end).contains(&range.start) => *end = range.end.max(*end),
            _ => all.push((range.start, range.end)),
        });
        // This sort merges runs that are in order already.
        all.sort();
        all.dedup_by(|later, earlier| {
            let touches = later.0 <= earlier.1;
            if touches {
                earlier.1 = earlier.1.max(later.1);
            }
            touches
        });
        Self { ends: all.into_iter().collect() }
    }
}

impl From<Range<u64>> for Ranges {
    fn from(range: Range<u64>) -> Self {
        let mut set = Self::default();
        set.insert(range);
        set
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
            assert_eq!(set.within(bounds.clone()).flatten().collect::<Vec<_>>(), expected);
            assert_eq!(set.overlaps(bounds.clone()), !expected.is_empty());
            assert!(set.gaps(bounds.clone()).flatten().eq(bounds.filter(|&at| !bits[at as usize])));
            assert!(set.iter().is_sorted_by(|a, b| a.end < b.start));
        }
    }

    #[test]
    fn collecting_agrees_with_inserting() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let starts: Vec<_> = (0..random.usize(..12)).map(|_| random.u64(..40)).collect();
            let ranges: Vec<_> = starts.into_iter().map(|start| start..start + random.u64(..6)).collect();
            let mut inserted = Ranges::default();
            ranges.iter().for_each(|range| inserted.insert(range.clone()));
            assert_eq!(Ranges::from_iter(ranges), inserted);
        }
    }
}
