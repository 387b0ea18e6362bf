//! Tells rounding from faults among floats that differ.
//!
//! A result near zero may carry the rounding error of much larger operands, so no relative bound fits it. A fixed
//! absolute bound would hide every fault among an array's small values. So an absolute error is allowed only as far
//! as the array itself shows noise of that size, in the values next larger.

use super::mismatch::Mismatch;
use super::number::Number;
use super::{Bound, Compared, Subject, Tolerance};
use clreplay_source::Scalar;
use std::cell::{Cell, OnceCell};
use std::cmp::Reverse;
use std::collections::VecDeque;

/// How many of the next larger values that differ show what noise there is.
const WITNESSES: usize = 32;
/// How far an error may exceed the largest of theirs.
pub(super) const GROWTH: f64 = 8.0;
/// This many suspect values make a pattern, where fewer are outliers.
pub(super) const PATTERN: usize = 3;
/// An outlier with this many other differing values below [`NEAR`] times its size has only those as witnesses.
const PEERS: usize = 4;
const NEAR: f64 = 64.0;
/// So few values cannot show what noise there is.
const HANDFUL: usize = 16;
/// One in this many of the differing values are many.
const MANY: usize = 4;
/// An update that is off by more representable values than this has not merely converged.
const FEW_STEPS: u64 = 16;
/// The relative error that OpenCL allows the `half_` functions, which stands for all inexact arithmetic.
const APPROXIMATE: f64 = 1.0 / 1024.0;
/// The relative error that inexact arithmetic may leave in any one `float`. Intel's `native_exp` reaches half of it.
const NATIVE: f64 = 1.0 / 2048.0;
/// The error of a linear filter, relative to what it filters. GPUs keep 8 bits of each weight.
const FILTER: f64 = 1.0 / 256.0;
/// How far above the inputs the operands of a sum are taken to grow, if the largest output shows that they did.
const GAIN: f64 = 1024.0;

const INEXACT: &str = "it comes from fast-math options or native_ functions, which may keep only 10 bits";
const FILTERED: &str = "it comes through a linear filter, which may keep only 8 bits";

/// The errors that arithmetic in one type may cause.
struct Precision {
    /// Relative to the result.
    rtol: f64,
    /// Relative to the inputs, where they cancel.
    residue: f64,
}

/// The expected floats that are finite and not zero.
struct Survey {
    largest: f64,
    count: usize,
    /// How many have each exponent.
    binades: Vec<usize>,
}

const BINADES: usize = 1 << 11;

fn binade(size: f64) -> usize {
    (size.to_bits() >> 52) as usize % BINADES
}

impl Survey {
    /// Whether values of this size are common. Those that cancellation leaves get rarer in proportion to their size,
    /// while an array with a wide range has about as many at each exponent.
    fn spreads_down_to(&self, size: f64) -> bool {
        let count = |first: usize, length| self.binades.iter().skip(first).take(length).sum::<usize>();
        let alike = count(binade(size).saturating_sub(3), 7);
        alike > PEERS && 4 * alike > count(binade(size) + 4, 6)
    }
}

pub(super) struct Floats<'a> {
    memory: &'a Compared<'a>,
    subject: &'a Subject,
    tolerance: &'a Tolerance,
    survey: OnceCell<Survey>,
    input: OnceCell<f64>,
    leniency: Cell<Option<&'static str>>,
}

impl<'a> Floats<'a> {
    pub fn new(memory: &'a Compared, subject: &'a Subject, tolerance: &'a Tolerance) -> Self {
        Self { memory, subject, tolerance, survey: OnceCell::new(), input: OnceCell::new(), leniency: Cell::new(None) }
    }

    /// The looser rule that some value needed, if any did.
    pub fn leniency(&self) -> Option<&'static str> {
        self.leniency.get()
    }

    /// The largest finite magnitude among the expected floats.
    pub fn largest(&self) -> f64 {
        self.survey().largest
    }

    /// Those of `differing` that rounding does not explain.
    pub fn faults(&self, mut differing: Vec<Mismatch>) -> Vec<Mismatch> {
        let undone = self.undone(&differing);
        if !undone.is_empty() {
            return undone;
        }
        let suspects = differing.iter().filter(|value| !self.is_close(value)).count();
        if suspects == 0 || !self.weighs_noise() {
            differing.retain(|value| suspects > 0 && !self.is_close(value));
            return differing;
        }
        // The bits of magnitudes sort as their values do.
        differing.sort_by_cached_key(|value| Reverse(value.size().to_bits()));
        let pattern = suspects >= PATTERN || self.survey().count <= HANDFUL;
        let is_offset = self.is_offset(&differing, suspects);
        let cancelled = !pattern && differing.iter().any(|value| self.shows_cancellation(value));
        let (mut witnesses, mut faults) = (VecDeque::<(f64, f64)>::with_capacity(WITNESSES), Vec::new());
        // Where only some lanes cancel, the witnesses may all come from the others.
        let mut cancelling = VecDeque::<(f64, f64)>::with_capacity(WITNESSES);
        for value in &differing {
            let (size, error) = (value.size(), value.error());
            let shown_below = |limit: f64| {
                let errors = witnesses.iter().filter(|(size, _)| *size <= limit).map(|&(_, error)| error);
                error <= GROWTH * errors.fold(0.0, f64::max)
            };
            let is_noise = || {
                if is_offset {
                    return error <= self.residue(value.scalar);
                }
                if pattern {
                    let early = witnesses.len() < WITNESSES;
                    // Among the large values, lanes with little noise can outnumber those with much.
                    let is_large = early || GROWTH * size >= self.survey().largest;
                    let residue = self.precision(value.scalar).residue * self.operands();
                    let is_echo = || cancelling.iter().any(|other| other.0 <= NEAR * size && error <= GROWTH * other.1);
                    if shown_below(f64::MAX) || error <= residue * if early { GROWTH } else { 1.0 } || is_echo() {
                        return true;
                    }
                    let inexact = (is_large && self.subject.approximate).then_some(INEXACT);
                    let leniency = inexact.or((error <= self.filter_noise()).then_some(FILTERED));
                    self.leniency.set(self.leniency.get().or(leniency));
                    return leniency.is_some();
                }
                let peers = differing.iter().filter(|other| other.size() <= NEAR * size).count();
                // Operands one step apart leave a difference that is a power of two.
                let plausible = cancelled || error.to_bits() << 12 == 0;
                shown_below(if peers > PEERS || self.survey().spreads_down_to(size) { NEAR * size } else { f64::MAX })
                    || (plausible && error <= self.residue(value.scalar))
            };
            let is_excused = || error <= self.ceiling(value) && (is_noise() || self.is_native_error(value));
            if self.is_close(value) || (self.is_number(value) && is_excused()) {
                witnesses.truncate(WITNESSES - 1);
                witnesses.push_front((size, error));
                if self.shows_cancellation(value) {
                    cancelling.truncate(WITNESSES - 1);
                    cancelling.push_front((size, error));
                }
            } else {
                faults.push(*value);
            }
        }
        faults
    }

    /// Whether an inexact function alone explains the error. No witness need show it: such a function may be exact for
    /// most arguments, and its result is often added to a larger sum.
    fn is_native_error(&self, value: &Mismatch) -> bool {
        let is_double = value.scalar == Scalar::Double && self.subject.precision.is_none_or(|it| it == Scalar::Double);
        let explains = self.subject.approximate && !is_double && value.error() <= NATIVE * value.size();
        self.leniency.set(self.leniency.get().or(explains.then_some(INEXACT)));
        explains
    }

    /// The values of an update in place that are off by half of what it changed, if there are many. A small step, as
    /// in an integrator, can be missing or reversed and still lie within any tolerance for the sum.
    fn undone(&self, differing: &[Mismatch]) -> Vec<Mismatch> {
        let Some(before) = self.memory.before.filter(|_| self.weighs_noise() && !self.subject.approximate) else {
            return Vec::new();
        };
        let is_undone = |value: &&Mismatch| {
            let at = (value.offset - self.memory.offset) as usize;
            let old = before.get(at..at + value.scalar.size()).map(|bytes| Number::real(value.scalar, bytes));
            let change = old.map_or(0.0, |old| (value.reals().0 - old).abs());
            let is_slight = change <= GROWTH * self.precision(value.scalar).rtol * value.size();
            change > 0.0 && is_slight && 2.0 * value.error() >= change && value.steps() > FEW_STEPS
        };
        let undone: Vec<_> = differing.iter().filter(is_undone).copied().collect();
        if undone.len() >= PATTERN && MANY * undone.len() >= differing.len() { undone } else { Vec::new() }
    }

    /// Whether many values are off in one direction, which noise is not. The large ones then vouch for nothing.
    fn is_offset(&self, differing: &[Mismatch], suspects: usize) -> bool {
        let above = differing.iter().filter(|value| !self.is_close(value) && value.reals().1 > value.reals().0).count();
        let is_inexact = self.subject.approximate || self.subject.filtered;
        !is_inexact
            && suspects >= WITNESSES
            && MANY * suspects >= differing.len()
            && WITNESSES * above.min(suspects - above) <= suspects
    }

    /// A fixed bound that allows what it can of the rule, and that `fault` breaks.
    pub fn bound(&self, fault: &Mismatch) -> Bound {
        let mut bound = self.plain_bound(fault.scalar);
        if self.weighs_noise() {
            let below_fault = (fault.error() - bound.rtol * fault.size()) / 2.0;
            bound.atol =
                Some(self.ceiling(fault).min(below_fault)).filter(|atol| atol.is_finite()).unwrap_or(0.0).max(0.0);
        }
        bound
    }

    fn weighs_noise(&self) -> bool {
        !self.tolerance.exact && !self.tolerance.bounds_floats() && (self.subject.cancels || self.subject.approximate)
    }

    fn precision(&self, stored: Scalar) -> Precision {
        match (self.subject.precision.unwrap_or(stored), stored) {
            (Scalar::Half, _) => Precision { rtol: 2f64.powi(-8), residue: 2f64.powi(-12) },
            (Scalar::Double, Scalar::Double) => Precision { rtol: 1e-10, residue: 2f64.powi(-51) },
            _ => Precision { rtol: 1e-4, residue: 2f64.powi(-22) },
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
        let integer = self.subject.holds_integers()
            && [expected, actual].iter().any(|&number| is_subnormal(value.scalar, number));
        expected.is_finite() && actual.is_finite() && !integer
    }

    fn is_close(&self, value: &Mismatch) -> bool {
        let (bound, (expected, actual)) = (self.plain_bound(value.scalar), value.reals());
        // Devices may flush subnormal values to zero.
        let flushed = !self.tolerance.bounds_floats()
            && (expected == 0.0 || actual == 0.0)
            && is_subnormal(value.scalar, expected.abs() + actual.abs());
        !self.tolerance.exact
            && self.is_number(value)
            && (value.error() <= bound.atol + bound.rtol * expected.abs() || value.steps() <= bound.ulp || flushed)
    }

    /// Whether the value passes, but with far more error than its own size explains.
    fn shows_cancellation(&self, value: &Mismatch) -> bool {
        self.is_close(value) && value.error() > self.precision(value.scalar).rtol / 16.0 * value.size()
    }

    /// The largest error that any evidence excuses in this value.
    fn ceiling(&self, value: &Mismatch) -> f64 {
        let rtol = self.precision(value.scalar).rtol.max(if self.subject.approximate { APPROXIMATE } else { 0.0 });
        if self.subject.cancels {
            rtol * self.survey().largest + GROWTH * GROWTH * self.residue(value.scalar) + self.filter_noise()
        } else {
            rtol * value.size()
        }
    }

    /// The size of the launch's inputs. The largest output stands in for those that are unknown.
    fn input(&self) -> f64 {
        let guess = || self.survey().largest.max(self.subject.known_input);
        *self.input.get_or_init(|| self.memory.input_magnitude.map_or_else(guess, |input| input()))
    }

    /// What is left when the launch's inputs cancel.
    fn residue(&self, scalar: Scalar) -> f64 {
        self.precision(scalar).residue * self.input()
    }

    /// The size of what was summed. A transform of a pure tone has one peak, and noise of that scale all round it.
    fn operands(&self) -> f64 {
        self.input().max(self.survey().largest.min(GAIN * self.input()))
    }

    fn filter_noise(&self) -> f64 {
        if self.subject.filtered { FILTER * self.operands() } else { 0.0 }
    }

    fn survey(&self) -> &Survey {
        self.survey.get_or_init(|| {
            let (mut survey, mut at) = (Survey { largest: 0.0, count: 0, binades: vec![0; BINADES] }, 0);
            while at < self.memory.expected.len() {
                let place = self.subject.place(self.memory.offset.saturating_add(at as u64));
                let size = place.map_or(1, |place| place.scalar.size());
                if let Some(place) = place.filter(|place| place.scalar.is_float())
                    && let Some((bytes, _)) = self.memory.at(place.offset, size)
                    && let magnitude = Number::real(place.scalar, bytes).abs()
                    && magnitude.is_normal()
                {
                    survey.largest = survey.largest.max(magnitude);
                    survey.count += 1;
                    survey.binades[binade(magnitude)] += 1;
                }
                at += size;
            }
            survey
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
