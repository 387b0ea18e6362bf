//! Applies an allowance to two arrays.

use crate::allowance::{Allowance, Basis};
use crate::array::Array;
use crate::mismatch::{Allowed, CheckedError, Mismatch, Pair};
use crate::number::{Number, size};
use crate::pointee_types::TypeOrigin;
use crate::spread::MARGIN;
use crate::{Bound, BufferType, Comparison, Difference, Excuse, Inference, Sample, Tolerance, unordered_records};
use std::borrow::Cow;

/// How many wrong values a finding shows.
const SAMPLES: usize = 5;

/// What the values that differ add up to, in memory that does not grow with their number.
#[derive(Default)]
struct MismatchTotals {
    passed: u64,
    unstable: u64,
    largest_passed: f64,
    /// The integers that pass by a measured spread and are not unstable, and the largest error among them.
    near_integers: u64,
    largest_near_integer: f64,
    failed: u64,
    smallest_failed: Option<f64>,
    /// The first few that fail, and the worst, of the type of the first.
    first: Vec<Mismatch>,
    worst: Option<(Mismatch, CheckedError)>,
}

impl MismatchTotals {
    fn add(&mut self, value: Mismatch, checked: CheckedError, is_measured: bool) {
        let scalar = value.slot.scalar;
        if checked.passes {
            let size = size(scalar, value.expected).max(size(scalar, value.actual));
            let spread = (checked.allowed / MARGIN).max(if scalar.is_float() { 0.0 } else { 1.0 });
            let is_unstable = checked.error.is_infinite() || (checked.error > 0.0 && spread >= size);
            self.unstable += u64::from(is_measured && is_unstable);
            if is_measured && !is_unstable && !scalar.is_float() {
                self.near_integers += 1;
                self.largest_near_integer = self.largest_near_integer.max(checked.error);
            }
            self.largest_passed = self.largest_passed.max(checked.error);
            self.passed += 1;
            return;
        }
        self.failed += 1;
        self.smallest_failed = Some(self.smallest_failed.map_or(checked.error, |least| least.min(checked.error)));
        if self.first.first().is_none_or(|first| first.slot.scalar == scalar) {
            self.first.extend((self.first.len() < SAMPLES).then_some(value));
            self.worst = self.worst.filter(|worst| worst.1.error >= checked.error).or(Some((value, checked)));
        }
    }

    fn difference(&self, array: &Array, inferred: Vec<String>, unordered: bool) -> Option<Difference> {
        let (first, (worst, CheckedError { error, allowed, .. })) = (self.first.first()?, self.worst?);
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
            ..Difference::default()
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
    let (mut expected, mut errors) = (Cow::from(pair.expected), Cow::from(&allowance.errors));
    if !tolerance.exact && !allowance.sets.is_empty() {
        let errors = std::slice::from_mut(errors.to_mut());
        expected =
            unordered_records::pair_up(&allowance.sets_in(array), &[Pair { array, ..pair }], errors).remove(0).into();
    } else if let Some(paired) = allowance.paired.as_ref().filter(|_| !tolerance.exact) {
        expected = paired.into();
    }
    let (mut totals, mut moved_addresses) = (MismatchTotals::default(), 0);
    let is_measured = !matches!(allowance.basis, Basis::Estimate(_)) && !tolerance.bounds_floats();
    for value in (Pair { array, expected: &expected, ..pair }).mismatches(&mut moved_addresses) {
        let checked = value.check(array, tolerance, Allowed::read(&errors, array, value.slot));
        checked.into_iter().for_each(|checked| totals.add(value, checked, is_measured));
    }

    let (is_reordered, has_order) = (expected != pair.expected, array.buffer_type.depends_on_order());
    let is_only_order = is_measured && has_order && !array.buffer_type.involves_floats;
    let rounding = totals.passed > 0 && !is_only_order;
    let mut inferences = Vec::from_iter(type_inference(&array.buffer_type, tolerance));
    inferences.extend(is_reordered.then_some(Inference::OrderIgnored));
    if has_order && totals.near_integers > 0 {
        inferences.push(Inference::OrderChangesIntegers(totals.near_integers, totals.largest_near_integer as u64));
    }
    inferences.extend((moved_addresses > 0).then_some(Inference::AddressesIgnored));
    if totals.passed + totals.failed > 0 && !tolerance.decides(&array.buffer_type) {
        inferences.extend(allowance.basis.note((totals.passed > 0).then_some(totals.largest_passed)));
    }
    if totals.failed > 0 && array.buffer_type.has_exchanges && !is_measured {
        inferences.push(Inference::AtomicExchange);
    }
    let inferred: Vec<_> = inferences.iter().map(Inference::to_string).collect();
    match totals.difference(array, inferred.clone(), is_reordered) {
        Some(difference) => Comparison::Differs(difference.into()),
        None if totals.passed + moved_addresses == 0 && !is_reordered => Comparison::Equal,
        None => Comparison::Excused(Excuse { rounding, inferred, inferences, unstable: totals.unstable }),
    }
}

/// Says so if the type is not the declared one.
fn type_inference(buffer_type: &BufferType, tolerance: &Tolerance) -> Option<Inference> {
    let name = buffer_type.element.name().to_string();
    Some(match buffer_type.type_origin {
        TypeOrigin::Declared => return None,
        TypeOrigin::Cast => Inference::Cast(name, tolerance.exact),
        TypeOrigin::Mixed => Inference::MixedCasts(name, tolerance.exact),
        TypeOrigin::Unknown if tolerance.exact => return None,
        TypeOrigin::Unknown => Inference::UnknownType,
        TypeOrigin::Assumed => Inference::AssumedFloat,
    })
}
