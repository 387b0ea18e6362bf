//! Compares what two captures have in the same memory.

use super::parting::Pair;
use super::step::Content;
use clreplay_format::{Damage, Ranges};
use clreplay_replay::compare::{Compared, Comparison, compare};

impl Pair<'_> {
    /// Compares two contents by the static rule.
    pub(super) fn contents(&self, [a, b]: [&Content; 2]) -> Result<Comparison, Damage> {
        if a.data.hash == b.data.hash || a.data.len() != b.data.len() {
            return Ok(Comparison::Equal);
        }
        let (expected, mut actual) = (a.data.read(self.traces[0])?, b.data.read(self.traces[1])?);
        if let Some((before_a, before_b)) = a.before.as_ref().zip(b.before.as_ref()).filter(|(a, b)| a.hash != b.hash) {
            // A value that the command left alone in both captures is not its doing.
            let size = a.subject.element().uniform().map_or(4, |scalar| scalar.size());
            let (before_a, before_b) = (before_a.read(self.traces[0])?, before_b.read(self.traces[1])?);
            let befores = before_a.chunks(size).zip(before_b.chunks(size));
            for ((expected, actual), before) in expected.chunks(size).zip(actual.chunks_mut(size)).zip(befores) {
                if before == (expected, actual) {
                    actual.copy_from_slice(expected);
                }
            }
        }
        self.equate_pointers(&expected, &mut actual);

        let ignored: Ranges = a.unwritten.iter().flat_map(|range| b.unwritten.within(range)).collect();
        let compared = Compared { offset: a.offset, ignored: Some(&ignored), ..Compared::whole(&expected, &actual) };
        let mut comparison = compare(&compared, &a.subject, self.tolerance);
        if let (Comparison::Differs(difference), Some((index, name))) = (&mut comparison, &a.arg) {
            (difference.arg, difference.name) = (Some(*index), name.as_ref().map(|name| name.lossy().into()));
        }
        Ok(comparison)
    }

    /// Words that point equally far into allocations of one size are the same pointer.
    fn equate_pointers(&self, expected: &[u8], actual: &mut [u8]) {
        let [of_a, of_b] = self.outlines.each_ref().map(|outline| &outline.allocations);
        if of_a.is_empty() {
            return;
        }
        for (expected, actual) in
            expected.as_chunks::<8>().0.iter().zip(actual.as_chunks_mut::<8>().0).filter(|(a, b)| a != b)
        {
            let [a, b] = [(of_a, expected), (of_b, actual)].map(|(allocations, word)| {
                let word = u64::from_le_bytes(*word);
                allocations
                    .range(1..=word.max(1))
                    .next_back()
                    .and_then(|(start, size)| Some((word.checked_sub(*start).filter(|at| at <= size)?, size)))
            });
            if a.is_some() && a == b {
                *actual = *expected;
            }
        }
    }
}
