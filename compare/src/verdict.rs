//! Applies an allowance to two arrays.

use crate::allowance::{Allowance, Allowed, Basis};
use crate::array::{Array, Slot};
use crate::element::Typing;
use crate::number::{Number, rank, real, size};
use crate::spread::MARGIN;
use crate::{Bound, BufferType, Comparison, Difference, Excuse, Inference, Sample, Tolerance, addresses, sets};
use clreplay_format::Ranges;

/// How many wrong values a finding shows.
const SAMPLES: usize = 5;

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
    pub slot: Slot,
    pub expected: u64,
    pub actual: u64,
}

/// How a mismatch fares.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Judged {
    pub error: f64,
    pub allowed: f64,
    pub passes: bool,
}

impl Mismatch {
    /// `None` if the two count as equal.
    pub fn judge(self, array: &Array, tolerance: &Tolerance, allowed: Allowed) -> Option<Judged> {
        let (buffer_type, scalar) = (&array.buffer_type, self.slot.scalar);
        let (expected, actual) = (real(scalar, self.expected), real(scalar, self.actual));
        let is_smaller = actual.abs() < expected.abs() || (actual < 0.0) != (expected < 0.0);
        let limit = tolerance.allowed(buffer_type, scalar, self.expected, is_smaller, allowed.error);
        let error = match buffer_type.channels(scalar) {
            Some(channels) => {
                let apart = |(shift, width): &(u32, u32)| {
                    let [a, b] = [self.expected, self.actual].map(|word| word >> shift & ((1 << width) - 1));
                    a.abs_diff(b)
                };
                channels.iter().map(apart).max().filter(|steps| *steps > 0)? as f64
            }
            None if !scalar.is_float() => rank(scalar, self.expected).abs_diff(rank(scalar, self.actual)) as f64,
            // Small negative integers have the bits of NaNs.
            None if expected.is_nan() && actual.is_nan() && !buffer_type.holds_integers() => return None,
            None if !expected.is_finite() || !actual.is_finite() => {
                let passes = allowed.may_be_special && !tolerance.exact && !tolerance.bounds_floats();
                return Some(Judged { error: f64::INFINITY, allowed: limit, passes });
            }
            None => (actual - expected).abs(),
        };
        // Only the two zeros differ by nothing.
        Some(Judged {
            error,
            allowed: limit,
            passes: error <= limit && (error > 0.0 || !tolerance.zeros_differ(buffer_type)),
        })
    }
}

impl Pair<'_> {
    /// The scalars that differ and count, in order. Addresses that have moved with their objects are left out, and
    /// counted.
    pub(crate) fn mismatches<'s>(&'s self, moved: &'s mut u64) -> impl Iterator<Item = Mismatch> + 's {
        let Self { array, expected, actual, ignored, tolerance } = self;
        let shifts = if tolerance.exact { Vec::new() } else { addresses::shifts(array, expected, actual) };
        array.differing(expected, actual).filter_map(move |slot| {
            let (expected, actual, start) = (slot.get(expected), slot.get(actual), array.offset + slot.at as u64);
            let is_address =
                addresses::shift(slot, expected, actual).is_some_and(|it| shifts.binary_search(&it).is_ok());
            *moved += u64::from(is_address);
            let counts = !is_address && !ignored.overlaps(start..start.saturating_add(slot.scalar.size() as u64));
            counts.then_some(Mismatch { slot, expected, actual })
        })
    }
}

/// What the values that differ add up to, in memory that does not grow with their number.
#[derive(Default)]
struct Tally {
    passed: u64,
    unstable: u64,
    largest_passed: f64,
    failed: u64,
    smallest_failed: Option<f64>,
    /// The first few that fail, and the worst, of the type of the first.
    first: Vec<Mismatch>,
    worst: Option<(Mismatch, Judged)>,
}

impl Tally {
    fn add(&mut self, value: Mismatch, judged: Judged, is_measured: bool) {
        let scalar = value.slot.scalar;
        if judged.passes {
            let size = size(scalar, value.expected).max(size(scalar, value.actual));
            let spread = (judged.allowed / MARGIN).max(if scalar.is_float() { 0.0 } else { 1.0 });
            let is_unstable = judged.error.is_infinite() || (judged.error > 0.0 && spread >= size);
            self.unstable += u64::from(is_measured && is_unstable);
            self.largest_passed = self.largest_passed.max(judged.error);
            self.passed += 1;
            return;
        }
        self.failed += 1;
        self.smallest_failed = Some(self.smallest_failed.map_or(judged.error, |least| least.min(judged.error)));
        if self.first.first().is_none_or(|first| first.slot.scalar == scalar) {
            self.first.extend((self.first.len() < SAMPLES).then_some(value));
            self.worst = self.worst.filter(|worst| worst.1.error >= judged.error).or(Some((value, judged)));
        }
    }

    fn difference(&self, array: &Array, inferred: Vec<String>, unordered: bool) -> Option<Difference> {
        let (first, (worst, Judged { error, allowed, .. })) = (self.first.first()?, self.worst?);
        let (scalar, size) = (first.slot.scalar, first.slot.scalar.size() as u64);
        let offset = |value: &Mismatch| array.offset + value.slot.at as u64;
        let sample = |value: &Mismatch| Sample {
            index: offset(value) / size,
            expected: Number::from_bits(scalar, value.expected),
            actual: Number::from_bits(scalar, value.actual),
        };
        let Sample { index: first_index, expected, actual } = sample(first);
        let below_failures = self.smallest_failed?.min(f64::MAX).next_down().max(0.0);
        Some(Difference {
            arg: None,
            name: None,
            scalar: scalar.name().into(),
            count: self.failed,
            total: array.len as u64 / size,
            first_index,
            expected,
            actual,
            element: array.buffer_type.describe(offset(first)),
            samples: self.first.iter().map(sample).collect(),
            inferred,
            bound: Bound { atol: self.largest_passed.min(below_failures), unordered, ..Bound::default() },
            max_error: Number::distance(scalar, error),
            max_index: offset(&worst) / size,
            allowed: Number::distance(scalar, allowed),
        })
    }
}

/// Compares two versions of an array. Equal ones cost one `memcmp`.
pub fn compare(pair: Pair, allowance: &Allowance) -> Comparison {
    if pair.expected == pair.actual {
        return Comparison::Equal;
    }
    let tolerance = pair.tolerance;
    let array = &pair.array.under(tolerance);
    let repaired = (!allowance.sets.is_empty() && !tolerance.exact).then(|| {
        let (mut expected, mut errors) = ([pair.expected.to_vec()], [allowance.errors.clone()]);
        sets::pair_up(&allowance.sets_in(array), &[Pair { array, ..pair }], &mut expected, &mut errors);
        (std::mem::take(&mut expected[0]), std::mem::take(&mut errors[0]))
    });
    let (expected, errors) = match (&repaired, &allowance.paired) {
        (Some((expected, errors)), _) => (&expected[..], errors),
        (None, Some(paired)) if !tolerance.exact => (&paired[..], &allowance.errors),
        _ => (pair.expected, &allowance.errors),
    };
    let (mut tally, mut moved_addresses) = (Tally::default(), 0);
    let is_measured = !matches!(allowance.basis, Basis::Estimate(_)) && !tolerance.bounds_floats();
    for value in (Pair { array, expected, ..pair }).mismatches(&mut moved_addresses) {
        let judged = value.judge(array, tolerance, Allowance::of(errors, array, value.slot));
        judged.into_iter().for_each(|judged| tally.add(value, judged, is_measured));
    }

    let is_reordered = expected != pair.expected;
    let mut inferences = Vec::from_iter(typing_note(&array.buffer_type, tolerance));
    inferences.extend(is_reordered.then_some(Inference::OrderIgnored));
    inferences.extend((moved_addresses > 0).then_some(Inference::AddressesIgnored));
    if tally.passed + tally.failed > 0 && !tolerance.decides(&array.buffer_type) {
        inferences.extend(allowance.basis.note((tally.passed > 0).then_some(tally.largest_passed)));
    }
    if tally.failed > 0 && array.buffer_type.contested && !is_measured {
        inferences.push(Inference::AtomicExchange);
    }
    let inferred: Vec<_> = inferences.iter().map(Inference::to_string).collect();
    match tally.difference(array, inferred.clone(), is_reordered) {
        Some(difference) => Comparison::Differs(difference.into()),
        None if tally.passed + moved_addresses == 0 && !is_reordered => Comparison::Equal,
        None => {
            Comparison::Excused(Excuse { rounding: tally.passed > 0, inferred, inferences, unstable: tally.unstable })
        }
    }
}

/// Says so if the type is not the declared one.
fn typing_note(buffer_type: &BufferType, tolerance: &Tolerance) -> Option<Inference> {
    let name = buffer_type.element.name().to_string();
    Some(match buffer_type.typing {
        Typing::Declared => return None,
        Typing::Cast => Inference::Cast(name, tolerance.exact),
        Typing::Mixed => Inference::MixedCasts(name, tolerance.exact),
        Typing::Unknown if tolerance.exact => return None,
        Typing::Unknown => Inference::UnknownType,
        Typing::Assumed => Inference::AssumedFloat,
    })
}
