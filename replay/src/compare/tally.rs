//! Sorts the scalars that differ into rounding and faults, in memory that does not grow with their number.

use super::floats::Floats;
use super::mismatch::Mismatch;
use super::number::{Number, integer};
use super::subject::{Channels, Typing};
use super::{Bound, Compared, Comparison, Difference, Excuse, Sample, Subject, Tolerance};
use clreplay_source::Scalar;

/// How many faults a finding shows.
const SAMPLES: usize = 5;
/// Floats are judged together in batches of at least this many.
const BATCH: usize = 1 << 19;
/// Of the pixels rounded from floats, one in this many may be a step off.
const FEW: usize = 20;

/// How many values there are of some kind, and the first few.
#[derive(Default)]
struct Counted {
    count: u64,
    first: Vec<Mismatch>,
}

impl Counted {
    fn add(&mut self, value: Mismatch) {
        self.count += 1;
        let place = self.first.partition_point(|other| other.offset < value.offset);
        if place < SAMPLES {
            self.first.truncate(SAMPLES - 1);
            self.first.insert(place, value);
        }
    }

    fn absorb(&mut self, other: &Self) {
        other.first.iter().for_each(|&value| self.add(value));
        self.count += other.count - other.first.len() as u64;
    }
}

pub(super) struct Tally<'a> {
    memory: &'a Compared<'a>,
    subject: &'a Subject,
    tolerance: &'a Tolerance,
    rule: Floats<'a>,
    /// Floats that have not been judged yet.
    floats: Vec<Mismatch>,
    /// Pixels rounded from floats that are one step off.
    stepped: Counted,
    faults: Counted,
    /// Whether any value that counts differs, excused or not.
    differs: bool,
    pub reordered: bool,
}

impl<'a> Tally<'a> {
    pub fn new(memory: &'a Compared, subject: &'a Subject, tolerance: &'a Tolerance) -> Self {
        let rule = Floats::new(memory, subject, tolerance);
        let (floats, stepped, faults) = Default::default();
        Self { memory, subject, tolerance, rule, floats, stepped, faults, differs: false, reordered: false }
    }

    pub fn add(&mut self, value: Mismatch) {
        if value.scalar.is_float() {
            return self.add_float(value);
        }
        let steps = self.steps(&value);
        self.differs |= steps > 0.0;
        if steps > self.allowed_steps(value.scalar) {
            self.faults.add(value);
        } else if steps > self.tolerance.atol.unwrap_or(0.0) && self.subject.normalised.is_none() {
            self.stepped.add(value);
        }
    }

    pub fn finish(mut self) -> Comparison {
        self.judge_floats(self.floats.len());
        let mut inferred = Vec::from_iter(self.typing_note());
        if self.reordered {
            inferred.push("its order comes from an atomic counter, so it is ignored; --exact compares it".into());
        }
        let few = self.stepped.first.first().is_none_or(|value| self.stepped.count <= self.few(value.scalar));
        if !few {
            inferred.push("too many values are one step off for rounding; --atol 1 allows them".into());
            self.faults.absorb(&self.stepped);
        } else if self.stepped.count > 0 {
            inferred.push("floats are rounded into it, so a few values may be one step off; --exact forbids it".into());
        }
        inferred.extend(self.rule.leniency().map(|why| format!("{why}; --rtol replaces that rule")));
        let Some(&first) = self.faults.first.first() else {
            let excused = self.differs || self.reordered;
            return if excused {
                Comparison::Excused(Excuse { rounding: self.differs, inferred })
            } else {
                Comparison::Equal
            };
        };
        if self.subject.contested {
            inferred.push("the kernel exchanges values atomically, so the order of work-items may matter".into());
        }
        let size = first.scalar.size() as u64;
        let sample = |value: &Mismatch| Sample {
            index: value.offset / size,
            expected: Number::from_bits(value.scalar, value.expected),
            actual: Number::from_bits(value.scalar, value.actual),
        };
        let bound = match first.scalar {
            scalar if scalar.is_float() => self.rule.bound(&first),
            scalar => Bound { atol: if few { self.allowed_steps(scalar) } else { 0.0 }, ..Bound::default() },
        };
        let Sample { index: first_index, expected, actual } = sample(&first);
        Comparison::Differs(Box::new(Difference {
            arg: None,
            name: None,
            scalar: first.scalar.name().into(),
            count: self.faults.count,
            total: self.memory.expected.len() as u64 / size,
            first_index,
            expected,
            actual,
            element: self.subject.describe(first.offset),
            samples: self.faults.first.iter().filter(|value| value.scalar == first.scalar).map(sample).collect(),
            inferred,
            bound: Bound { unordered: self.subject.unordered, ..bound },
        }))
    }

    fn add_float(&mut self, value: Mismatch) {
        let (expected, actual) = value.reals();
        // Small negative integers have the bits of NaNs.
        if expected.is_nan() && actual.is_nan() && !self.subject.holds_integers() {
            return;
        }
        self.differs = true;
        self.floats.push(value);
        if self.floats.len() == 2 * BATCH {
            self.judge_floats(BATCH);
        }
    }

    fn judge_floats(&mut self, count: usize) {
        let faults = self.rule.faults(self.floats.drain(..count).collect());
        faults.into_iter().for_each(|value| self.faults.add(value));
    }

    /// How far apart two integers are, or the channels packed into them.
    fn steps(&self, value: &Mismatch) -> f64 {
        let (expected, actual) = (integer(value.scalar, value.expected), integer(value.scalar, value.actual));
        let apart = |&(shift, width): &(u32, u32)| {
            let channel = |word: i128| (word >> shift) & ((1 << width) - 1);
            channel(expected).abs_diff(channel(actual))
        };
        match self.subject.normalised {
            Some(Channels::Packed(channels)) => channels.iter().map(apart).max().unwrap_or(0) as f64,
            _ => expected.abs_diff(actual) as f64,
        }
    }

    fn allowed_steps(&self, scalar: Scalar) -> f64 {
        let subject = self.subject;
        // Bytes that stand in for a union, or for an unknown or cut type, are no pixels.
        let pixel =
            scalar.size() <= 2 && subject.element.uniform() == Some(scalar) && subject.typing != Typing::Unknown;
        let rounded = subject.normalised.is_some() || (pixel && subject.precision.is_some());
        if rounded && !self.tolerance.exact { self.tolerance.atol.unwrap_or(0.0).floor().max(1.0) } else { 0.0 }
    }

    /// How many pixels are few. Those that are zero on both sides may just be unused memory, and do not count.
    fn few(&self, scalar: Scalar) -> u64 {
        let pairs = self.memory.expected.chunks(scalar.size()).zip(self.memory.actual.chunks(scalar.size()));
        let used = pairs.filter(|(expected, actual)| expected.iter().chain(*actual).any(|&byte| byte != 0)).count();
        (used / FEW).max(1) as u64
    }

    fn typing_note(&self) -> Option<String> {
        let name = self.subject.element.name();
        let exact = if self.tolerance.exact { "" } else { "; --exact compares its bits" };
        Some(match self.subject.typing {
            Typing::Declared => return None,
            Typing::Cast => format!("the kernel casts it to {name}, so it is compared as that{exact}"),
            Typing::Mixed => {
                format!("the kernel casts it to {name} and to integers, so it is compared as {name}{exact}")
            }
            Typing::Unknown if self.tolerance.exact => return None,
            Typing::Unknown => "its type is unknown, so its bytes are compared; --rtol compares it as float".into(),
            Typing::Assumed => "its type is unknown, so the tolerance given is applied to it as float".into(),
        })
    }
}
