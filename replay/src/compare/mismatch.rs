//! Finds the scalars whose bits differ.

use super::number::{bits, rank, real};
use super::{Compared, Subject};
use clreplay_source::{Place, Scalar};

/// Equal stretches are skipped this many bytes at a time.
const STRIDE: usize = 256;

/// The two versions of one scalar.
#[derive(Clone, Copy, Debug)]
pub(super) struct Mismatch {
    /// Of the actual value, in the object.
    pub offset: u64,
    pub scalar: Scalar,
    pub expected: u64,
    pub actual: u64,
}

impl Mismatch {
    /// The expected and the actual value.
    pub fn reals(&self) -> (f64, f64) {
        (real(self.scalar, self.expected), real(self.scalar, self.actual))
    }

    /// The magnitude of the expected value.
    pub fn size(&self) -> f64 {
        real(self.scalar, self.expected).abs()
    }

    /// How many representable values lie between the two.
    pub fn steps(&self) -> u64 {
        rank(self.scalar, self.expected).abs_diff(rank(self.scalar, self.actual)) as u64
    }

    pub fn error(&self) -> f64 {
        let (expected, actual) = self.reals();
        (actual - expected).abs()
    }
}

impl Compared<'_> {
    /// Both versions of the `size` bytes at an offset in the object, if all of them are here.
    pub(super) fn at(&self, offset: u64, size: usize) -> Option<(&[u8], &[u8])> {
        let start = usize::try_from(offset.checked_sub(self.offset)?).ok()?;
        Some((self.expected.get(start..)?.get(..size)?, self.actual.get(start..)?.get(..size)?))
    }

    fn next_differing_byte(&self, from: usize) -> Option<usize> {
        let (expected, actual) = (self.expected.get(from..)?, self.actual.get(from..)?);
        let mut strides = expected.chunks(STRIDE).zip(actual.chunks(STRIDE)).enumerate();
        let (index, (expected, actual)) = strides.find(|(_, (expected, actual))| expected != actual)?;
        Some(from + index * STRIDE + expected.iter().zip(actual).position(|(a, b)| a != b)?)
    }
}

/// The scalars that differ from the one in the same place, in order, without padding and ignored bytes. What is
/// here of a scalar that the ends cut through counts as bytes.
pub(super) fn in_place<'a>(memory: &'a Compared, subject: &'a Subject) -> impl Iterator<Item = Mismatch> + 'a {
    let mut from = 0;
    std::iter::from_fn(move || {
        loop {
            let at = memory.next_differing_byte(from)?;
            let offset = memory.offset.checked_add(at as u64)?;
            from = at + 1;
            let Some(place) = subject.place(offset) else { continue };
            let whole = memory.at(place.offset, place.scalar.size()).is_some();
            let Place { scalar, offset } = if whole { place } else { Place { scalar: Scalar::UChar, offset } };
            let (expected, actual) = memory.at(offset, scalar.size())?;
            from = (offset - memory.offset) as usize + scalar.size();
            let bytes = offset..offset.saturating_add(scalar.size() as u64);
            if !memory.ignored.is_some_and(|ignored| ignored.meets(bytes)) {
                return Some(Mismatch { offset, scalar, expected: bits(expected), actual: bits(actual) });
            }
        }
    })
}
