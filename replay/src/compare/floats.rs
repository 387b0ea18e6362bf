//! Tells rounding from faults among floats that differ.
//!
//! A result near zero may carry the rounding error of much larger operands, so no relative bound fits it. A fixed
//! absolute bound would hide every fault among an array's small values. So an absolute error is allowed only as far
//! as the array itself shows noise of that size, in the values next larger.

use super::mismatch::Mismatch;
use super::number::{bits, rank, real};
use super::subject::Typing;
use super::{Bound, Compared, Subject, Tolerance};
use clreplay_source::Scalar;
use std::cell::OnceCell;
use std::collections::VecDeque;

/// How many of the next larger values that differ show what noise there is.
const WITNESSES: usize = 32;
/// How far an error may exceed the largest of theirs.
const GROWTH: f64 = 8.0;
/// This many suspect values make a pattern, where fewer are outliers.
const PATTERN: usize = 3;
/// So few values cannot show what noise there is.
const HANDFUL: usize = 16;
/// The relative error that OpenCL allows the `half_` functions, which stands for all inexact arithmetic.
const APPROXIMATE: f64 = 1.0 / 1024.0;

/// The errors that arithmetic in one type may cause.
struct Precision {
    /// Relative to the result.
    rtol: f64,
    /// Relative to the inputs, where they cancel.
    residue: f64,
}

pub(super) struct Floats<'a> {
    memory: &'a Compared<'a>,
    subject: &'a Subject,
    tolerance: &'a Tolerance,
    /// The largest finite expected magnitude, and how many expected floats are not zero.
    survey: OnceCell<(f64, usize)>,
    input: OnceCell<f64>,
}

impl<'a> Floats<'a> {
    pub fn new(memory: &'a Compared, subject: &'a Subject, tolerance: &'a Tolerance) -> Self {
        Self { memory, subject, tolerance, survey: OnceCell::new(), input: OnceCell::new() }
    }

    /// Those of `differing` that rounding does not explain.
    pub fn faults(&self, mut differing: Vec<Mismatch>) -> Vec<Mismatch> {
        let suspects = differing.iter().filter(|value| !self.is_close(value)).count();
        if suspects == 0 || !self.weighs_noise() {
            differing.retain(|value| suspects > 0 && !self.is_close(value));
            return differing;
        }
        let mut by_size: Vec<_> = differing.into_iter().map(|value| (value.reals().0.abs(), value)).collect();
        by_size.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
        let pattern = suspects >= PATTERN || self.survey().1 <= HANDFUL;
        let (mut witnesses, mut faults) = (VecDeque::with_capacity(WITNESSES), Vec::new());
        for (size, value) in by_size {
            let error = value.error();
            let is_noise = || {
                let shown = GROWTH * witnesses.iter().copied().fold(0.0, f64::max);
                // Operands one step apart leave a difference that is a power of two.
                let plausible = pattern || error.to_bits() << 12 == 0;
                let expected = plausible && witnesses.len() < WITNESSES;
                self.is_number(&value)
                    && error <= self.ceiling(value.scalar, size)
                    && (error <= shown || (expected && error <= self.first_noise(value.scalar, size, pattern)))
            };
            if self.is_close(&value) || is_noise() {
                witnesses.truncate(WITNESSES - 1);
                witnesses.push_front(error);
            } else {
                faults.push(value);
            }
        }
        faults
    }

    /// A fixed bound that allows what it can of the rule, and that `fault` breaks.
    pub fn bound(&self, fault: &Mismatch) -> Bound {
        let mut bound = self.plain_bound(fault.scalar);
        if self.weighs_noise() {
            let size = fault.reals().0.abs();
            let ceiling = self.ceiling(fault.scalar, if size.is_finite() { size } else { 0.0 });
            bound.atol = ceiling.min((fault.error() - bound.rtol * size) / 2.0).max(0.0);
        }
        bound
    }

    fn weighs_noise(&self) -> bool {
        !self.tolerance.exact && !self.tolerance.bounds_floats() && (self.subject.cancels || self.subject.approximate)
    }

    fn precision(&self, stored: Scalar) -> Precision {
        match (self.subject.precision.unwrap_or(stored), stored) {
            (Scalar::Half, _) => Precision { rtol: 2f64.powi(-8), residue: 2f64.powi(-9) },
            (Scalar::Double, Scalar::Double) => Precision { rtol: 1e-10, residue: 2f64.powi(-48) },
            _ => Precision { rtol: 1e-4, residue: 2f64.powi(-19) },
        }
    }

    /// The bound within which a value needs no witnesses.
    fn plain_bound(&self, scalar: Scalar) -> Bound {
        let Tolerance { exact, rtol, atol, ulp } = *self.tolerance;
        if exact {
            Bound::default()
        } else if self.tolerance.bounds_floats() {
            Bound { rtol: rtol.unwrap_or(0.0), atol: atol.unwrap_or(0.0), ulp: ulp.unwrap_or(0), unordered: false }
        } else {
            Bound { rtol: self.precision(scalar).rtol, ulp: 1, ..Bound::default() }
        }
    }

    /// Whether both are finite, and neither can be an integer that shares the memory.
    fn is_number(&self, value: &Mismatch) -> bool {
        let (expected, actual) = value.reals();
        let shared = matches!(self.subject.typing, Typing::Mixed | Typing::Assumed);
        let integer = shared && [expected, actual].iter().any(|&number| is_subnormal(value.scalar, number));
        expected.is_finite() && actual.is_finite() && !integer
    }

    fn is_close(&self, value: &Mismatch) -> bool {
        let (bound, (expected, actual)) = (self.plain_bound(value.scalar), value.reals());
        let steps = rank(value.scalar, value.expected).abs_diff(rank(value.scalar, value.actual));
        // Devices may flush subnormal values to zero.
        let flushed = !self.tolerance.bounds_floats()
            && (expected == 0.0 || actual == 0.0)
            && is_subnormal(value.scalar, expected.abs() + actual.abs());
        !self.tolerance.exact
            && self.is_number(value)
            && (value.error() <= bound.atol + bound.rtol * expected.abs() || steps <= bound.ulp.into() || flushed)
    }

    /// The largest error that any evidence excuses in a value of this `size`.
    fn ceiling(&self, scalar: Scalar, size: f64) -> f64 {
        let rtol = self.precision(scalar).rtol.max(if self.subject.approximate { APPROXIMATE } else { 0.0 });
        if self.subject.cancels { rtol * self.survey().0 + GROWTH * self.residue(scalar) } else { rtol * size }
    }

    /// The error to expect before the array has shown any.
    fn first_noise(&self, scalar: Scalar, size: f64, pattern: bool) -> f64 {
        if self.subject.approximate && pattern { self.ceiling(scalar, size) } else { self.residue(scalar) }
    }

    /// What is left when the launch's inputs cancel. If they are unknown, the largest output stands in for them.
    fn residue(&self, scalar: Scalar) -> f64 {
        let input = self.input.get_or_init(|| self.memory.input_magnitude.map_or(self.survey().0, |input| input()));
        self.precision(scalar).residue * input
    }

    fn survey(&self) -> (f64, usize) {
        *self.survey.get_or_init(|| {
            let (mut largest, mut count, mut at) = (0.0, 0, 0);
            while at < self.memory.expected.len() {
                let place = self.subject.place(self.memory.offset.saturating_add(at as u64));
                let size = place.map_or(1, |place| place.scalar.size());
                if let Some(place) = place.filter(|place| place.scalar.is_float())
                    && let Some((bytes, _)) = self.memory.at(place.offset, size)
                    && let magnitude = real(place.scalar, bits(bytes)).abs()
                    && magnitude.is_normal()
                {
                    (largest, count) = (magnitude.max(largest), count + 1);
                }
                at += size;
            }
            (largest, count)
        })
    }
}

fn is_subnormal(scalar: Scalar, value: f64) -> bool {
    let smallest_normal = match scalar {
        Scalar::Half => half::f16::MIN_POSITIVE.to_f64(),
        Scalar::Float => f32::MIN_POSITIVE.into(),
        _ => f64::MIN_POSITIVE,
    };
    value != 0.0 && value.abs() < smallest_normal
}
