//! Reads an array as runs of numbers: those of one side, or the differences between the two.

use super::array::Array;
use super::contents::{Bytes, Marks};
use super::element::{Channel, Element, real};
use crate::request::Cancellation;
use clreplay_compare::{Bound, Number};
use clreplay_format::Damage;
use clreplay_source::Scalar;
use serde::Deserialize;
use std::ops::Range;

/// About this many bytes of each side are held at a time.
const RUN_BYTES: u64 = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Pane {
    /// Before the call, or as recorded.
    Left,
    /// After the call, or as replayed.
    Right,
    /// The right minus the left.
    Difference,
}

/// Consecutive elements, with one value and one set of marks for each of their channels.
pub struct Run {
    /// The first element.
    pub first: u64,
    pub bytes: Vec<u8>,
    pub values: Vec<f64>,
    pub marks: Vec<Marks>,
    /// Of differences: the values on the right.
    pub base: Vec<f64>,
}

impl Run {
    fn decode(element: &Element, first: u64, Bytes { bytes, marks: of_bytes }: Bytes) -> Self {
        let (size, width) = (element.size(), element.channels.len());
        let mut values = vec![0.0; bytes.len() / size * width];
        let mut marks = vec![Marks::empty(); values.len()];
        for (at, channel) in element.channels.iter().enumerate() {
            channel.decode(&bytes, size, values.iter_mut().skip(at).step_by(width));
            let own = channel.offset..channel.offset + channel.scalar.size();
            for (mark, of_element) in marks.iter_mut().skip(at).step_by(width).zip(of_bytes.chunks_exact(size)) {
                *mark = of_value(&of_element[own.clone()]);
            }
        }
        for (value, mark) in values.iter().zip(&mut marks).filter(|(value, _)| !value.is_finite()) {
            mark.insert(if value.is_nan() { Marks::NAN } else { Marks::INFINITE });
        }
        Self { first, bytes, values, marks, base: Vec::new() }
    }

    /// Whether a value is a finite number that the trace holds and that something may have written.
    pub fn is_ordinary(&self, at: usize) -> bool {
        self.values[at].is_finite() && !self.marks[at].intersects(Marks::MISSING | Marks::NEVER_WRITTEN)
    }

    /// What `right` has more than this run. Differences in padding do not count.
    pub fn difference(&self, right: &Self, element: &Element, bound: Option<Bound>) -> Self {
        let lacking = self.marks.iter().zip(&right.marks).map(|(left, right)| (*left | *right) & Marks::MISSING);
        let (mut marks, mut values) = (Vec::from_iter(lacking), vec![0.0; self.values.len()]);
        let pairs = self.bytes.chunks_exact(element.size()).zip(right.bytes.chunks_exact(element.size()));
        let compared = if self.bytes == right.bytes { 0 } else { pairs.len() };
        for (place, (old, new)) in pairs.take(compared).enumerate() {
            for (at, channel) in (place * element.channels.len()..).zip(&element.channels) {
                let (left, right) = (self.values[at], right.values[at]);
                // A double holds neither all the bits of these, nor always those of a NaN.
                let is_inexact = matches!(channel.scalar, Scalar::Long | Scalar::ULong) || left.is_nan();
                let differs =
                    left.to_bits() != right.to_bits() || (is_inexact && channel.bytes(old) != channel.bytes(new));
                if differs && marks[at].is_empty() {
                    values[at] = if is_inexact { real(exact_difference(channel, old, new)) } else { right - left };
                    marks[at] = Marks::DIFFERS;
                    marks[at].set(Marks::WRONG, bound.is_some_and(|bound| !is_allowed(bound, left, right, values[at])));
                }
            }
        }
        Self { first: self.first, bytes: Vec::new(), values, marks, base: right.values.clone() }
    }
}

/// A value is missing if any of its bytes is, but unwritten only if all are.
fn of_value(bytes: &[Marks]) -> Marks {
    let (any, all) = bytes.iter().fold((Marks::empty(), Marks::all()), |(any, all), it| (any | *it, all & *it));
    all | any & Marks::MISSING
}

fn is_allowed(bound: Bound, expected: f64, actual: f64, error: f64) -> bool {
    let is_close = expected.is_finite() && error.abs() <= bound.atol + bound.rtol * expected.abs();
    is_close || (expected.is_nan() && actual.is_nan())
}

/// What a channel has more in one element than in another, with no digits that its type lacks.
pub fn exact_difference(channel: &Channel, old: &[u8], new: &[u8]) -> Number {
    if let (Number::Integer(old), Number::Integer(new)) = (channel.number(old), channel.number(new)) {
        return Number::Integer(new - old);
    }
    let [old, new] = [old, new].map(|element| Number::real(channel.scalar, channel.bytes(element)));
    match channel.scalar {
        Scalar::Double => Number::Float(new - old),
        _ => Number::read(Scalar::Float, &((new - old) as f32).to_le_bytes()),
    }
}

impl Array {
    /// The values of a few elements, which are inside the array.
    pub fn run(&self, pane: Pane, elements: Range<u64>) -> Result<Run, Damage> {
        let size = self.element.size() as u64;
        let side = |side: usize| {
            let bytes = self.sides[side].read(elements.start * size..elements.end * size)?;
            Ok(Run::decode(&self.element, elements.start, bytes))
        };
        match pane {
            Pane::Left => side(0),
            Pane::Right => side(1),
            Pane::Difference => Ok(side(0)?.difference(&side(1)?, &self.element, self.bound)),
        }
    }

    /// Splits any number of elements into parts that are short enough for a run. Those past the end are left out.
    pub fn parts(&self, elements: Range<u64>) -> impl DoubleEndedIterator<Item = Range<u64>> + use<> {
        let (end, each) = (elements.end.min(self.count), (RUN_BYTES / self.element.size() as u64).max(1));
        let parts = end.saturating_sub(elements.start).div_ceil(each);
        (0..parts).map(move |part| elements.start + part * each).map(move |start| start..end.min(start + each))
    }

    /// The runs of any number of elements.
    pub fn runs(
        &self,
        pane: Pane,
        elements: Range<u64>,
        cancellation: &Cancellation,
    ) -> impl DoubleEndedIterator<Item = anyhow::Result<Run>> {
        self.parts(elements).map(move |part| cancellation.check().and_then(|()| Ok(self.run(pane, part)?)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use clreplay_source::TypeLayout;

    fn differences(layout: TypeLayout, sides: [Vec<u8>; 2], bound: Option<Bound>) -> Vec<(String, Marks)> {
        let element = Element::of_buffer(&layout, 1, sides[0].len() as u64);
        let [left, right] = sides.map(|bytes| Run::decode(&element, 0, Bytes { bytes, marks: Vec::new() }));
        let Run { values, marks, .. } = left.difference(&right, &element, bound);
        values.iter().map(f64::to_string).zip(marks).collect()
    }

    #[test]
    fn only_what_passes_the_bound_is_wrong() {
        let sides = [[1.0, 1.0, 1.0, f32::NAN, 2.0], [1.0, 1.25, 3.0, f32::NAN, f32::NAN]];
        let sides = sides.map(|values| values.iter().flat_map(|value| value.to_le_bytes()).collect());
        let found =
            differences(TypeLayout::vector(Scalar::Float, 1), sides, Some(Bound { rtol: 0.5, ..Bound::default() }));
        let (none, wrong) = (Marks::empty(), Marks::DIFFERS | Marks::WRONG);
        let expected = [("0", none), ("0.25", Marks::DIFFERS), ("2", wrong), ("0", none), ("NaN", wrong)];
        assert_eq!(found, expected.map(|(value, marks)| (value.to_string(), marks)));
    }

    #[test]
    fn large_integers_differ_by_one_and_padding_never_does() {
        let longs = [u64::MAX - 1, u64::MAX].map(|value| value.to_le_bytes().to_vec());
        assert_eq!(differences(TypeLayout::vector(Scalar::ULong, 1), longs, None), [("1".into(), Marks::DIFFERS)]);
        let padded = differences(TypeLayout::vector(Scalar::UChar, 3), [vec![1, 2, 3, 4], vec![1, 2, 3, 9]], None);
        assert_eq!(padded, vec![("0".into(), Marks::empty()); 3]);
    }
}
