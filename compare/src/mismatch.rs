//! Checks each value that differs against the error that it is allowed.

use crate::array::{Array, ScalarSlot};
use crate::number::{at_least, channel, infinity, rank, real, sign};
use crate::{Tolerance, addresses};
use clreplay_format::Ranges;
use std::ops::Range;

/// What is allowed of one value.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Allowed {
    pub error: f64,
    pub may_be_special: bool,
}

impl Allowed {
    /// What [`Allowance::errors`](crate::Allowance::errors) allow of one value: of a packed pixel, its largest channel.
    pub fn read(errors: &[u8], array: &Array, slot: ScalarSlot) -> Self {
        let (bits, scalar) = (if errors.is_empty() { 0 } else { slot.get(errors) }, slot.scalar);
        let error = match array.buffer_type.channels(scalar) {
            Some(channels) => channels.iter().map(|it| channel(bits, it)).max().unwrap_or(0) as f64,
            None if scalar.is_float() => real(scalar, bits).abs(),
            None => bits as f64,
        };
        Self { error, may_be_special: scalar.is_float() && bits & sign(scalar) != 0 }
    }

    /// For a packed pixel, the error is that of each channel.
    pub fn write(self, array: &Array, slot: ScalarSlot, errors: &mut [u8]) {
        let (scalar, whole) = (slot.scalar, self.error as u64);
        let special = if self.may_be_special { sign(scalar) } else { 0 };
        let bits = match array.buffer_type.channels(scalar) {
            _ if scalar.is_float() => at_least(scalar, self.error).min(infinity(scalar)) | special,
            Some(channels) => channels.iter().map(|(shift, width)| whole.min((1 << width) - 1) << shift).sum(),
            None => whole.min(u64::MAX >> (64 - 8 * scalar.size())),
        };
        slot.set(errors, bits);
    }
}

/// Two versions of an array.
#[derive(Clone, Copy)]
pub struct Pair<'a> {
    /// What they hold.
    pub array: &'a Array,
    /// What the recording, or the reference device, left.
    pub expected: &'a [u8],
    /// What this run left.
    pub actual: &'a [u8],
    /// Bytes of the object that do not count.
    pub ignored: &'a Ranges,
    /// The user's overrides.
    pub tolerance: &'a Tolerance,
}

/// The two versions of one scalar whose bits differ.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Mismatch {
    pub slot: ScalarSlot,
    pub expected: u64,
    pub actual: u64,
}

/// The result of checking a mismatch against its allowance.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CheckedError {
    pub error: f64,
    pub allowed: f64,
    pub passes: bool,
}

impl Mismatch {
    /// `None` if the two count as equal.
    pub fn check(self, array: &Array, tolerance: &Tolerance, allowed: Allowed) -> Option<CheckedError> {
        let (buffer_type, scalar) = (&array.buffer_type, self.slot.scalar);
        let (expected, actual) = (real(scalar, self.expected), real(scalar, self.actual));
        let is_smaller = actual.abs() < expected.abs() || (actual < 0.0) != (expected < 0.0);
        let limit = tolerance.allowed(buffer_type, scalar, self.expected, is_smaller, allowed.error);
        let error = match buffer_type.channels(scalar) {
            Some(channels) => {
                let errors = channels.iter().map(|it| channel(self.expected, it).abs_diff(channel(self.actual, it)));
                errors.max().filter(|error| *error > 0)? as f64
            }
            None if !scalar.is_float() => rank(scalar, self.expected).abs_diff(rank(scalar, self.actual)) as f64,
            // Small negative integers have the bits of NaNs.
            None if expected.is_nan() && actual.is_nan() && !buffer_type.holds_integers() => return None,
            None if !expected.is_finite() || !actual.is_finite() => {
                let passes = allowed.may_be_special && !tolerance.exact && !tolerance.bounds_floats();
                return Some(CheckedError { error: f64::INFINITY, allowed: limit, passes });
            }
            None => (actual - expected).abs(),
        };
        // Only the two zeros differ by nothing.
        let passes = error <= limit && (error > 0.0 || !tolerance.zeros_differ(buffer_type));
        Some(CheckedError { error, allowed: limit, passes })
    }
}

impl Pair<'_> {
    /// The scalars that differ and count, in order. Addresses that have moved with their objects are left out, and
    /// counted.
    pub(crate) fn mismatches<'s>(&'s self, moved: &'s mut u64) -> impl Iterator<Item = Mismatch> + 's {
        let Self { array, expected, actual, ignored, tolerance } = self;
        // Most of a large read may be bytes that nothing wrote, so ignored ranges are skipped whole.
        let whole = array.offset..array.offset.saturating_add(expected.len().min(actual.len()) as u64);
        let indexes = move |part: Range<u64>| (part.start - array.offset) as usize..(part.end - array.offset) as usize;
        let slots = ignored.gaps(whole).map(indexes).flat_map(|part| {
            let is_inside = move |slot: ScalarSlot| part.start <= slot.at && slot.end() <= part.end;
            array.differing_within(expected, actual, part.start..part.end).map(move |slot| (slot, is_inside(slot)))
        });
        let shifts = if tolerance.exact { Vec::new() } else { addresses::shifts(array, expected, actual) };
        slots.filter_map(move |(slot, is_inside)| {
            let (expected, actual, start) = (slot.get(expected), slot.get(actual), array.offset + slot.at as u64);
            let is_address =
                addresses::shift(slot, expected, actual).is_some_and(|it| shifts.binary_search(&it).is_ok());
            *moved += u64::from(is_address);
            let is_ignored = !is_inside && ignored.overlaps(start..start.saturating_add(slot.scalar.size() as u64));
            (!is_address && !is_ignored).then_some(Mismatch { slot, expected, actual })
        })
    }

    /// Whether a value that counts has other bits, however near it is. This stops at the first.
    pub fn differs(&self) -> bool {
        if self.expected == self.actual {
            return false;
        }
        let (array, mut moved) = (&self.array.under(self.tolerance), 0);
        let is_unequal = |value: Mismatch| value.check(array, self.tolerance, Allowed::default()).is_some();
        Pair { array, ..*self }.mismatches(&mut moved).any(is_unequal) || moved > 0
    }
}
