//! Decides whether two runs left the same values in memory. docs/comparison.md states the rules.

mod floats;
mod mismatch;
mod number;
mod rule;
mod sensitivity;
mod subject;
mod tally;
#[cfg(test)]
mod tests;
mod unordered;

use clreplay_format::Ranges;
pub use number::Number;
pub use rule::Rule;
use serde::{Deserialize, Serialize};
pub use subject::{KernelTypes, Subject};
use tally::Tally;

/// The user's overrides of the default rules.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tolerance {
    /// Every value must have the same bits, in the same place. Padding still does not count, and NaN equals NaN.
    pub exact: bool,
    /// A float may be off by this fraction of the recorded value, plus `atol`.
    pub rtol: Option<f64>,
    /// A float, or a pixel rounded from one, may be off by this much.
    pub atol: Option<f64>,
    /// A float may be off by this many representable values.
    pub ulp: Option<u64>,
}

impl Tolerance {
    /// For commands that only move bytes.
    pub const EXACT: Self = Self { exact: true, rtol: None, atol: None, ulp: None };

    /// Whether the user's bounds replace the default rule for floats.
    fn bounds_floats(&self) -> bool {
        self.rtol.is_some() || self.atol.is_some() || self.ulp.is_some()
    }
}

/// Two versions of a part of a memory object. An image's rows are packed.
#[derive(Clone, Copy)]
pub struct Compared<'a> {
    /// What the recording, or the reference device, left.
    pub expected: &'a [u8],
    /// What this run left, of the same length.
    pub actual: &'a [u8],
    /// What the launch found there, if it updates the memory in place.
    pub before: Option<&'a [u8]>,
    /// Where they start in the object.
    pub offset: u64,
    /// Bytes of the object that do not count.
    pub ignored: Option<&'a Ranges>,
    /// The largest [`Subject::magnitude`] among the launch's inputs. It is asked for only when floats differ by more
    /// than their own size explains.
    pub input_magnitude: Option<&'a dyn Fn() -> f64>,
}

impl<'a> Compared<'a> {
    /// All of an object.
    pub fn whole(expected: &'a [u8], actual: &'a [u8]) -> Self {
        Self { expected, actual, before: None, offset: 0, ignored: None, input_magnitude: None }
    }
}

/// The result of [`compare`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Comparison {
    /// Every value that counts is the same.
    Equal,
    /// Values differ, but only as correct drivers do.
    Excused(Excuse),
    /// Values differ beyond the tolerance.
    Differs(Box<Difference>),
}

/// Why differing values are no finding.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Excuse {
    /// Some values differ by rounding, rather than only in order.
    pub rounding: bool,
    /// What was inferred beyond the declared types and how to override it, each a sentence about the argument.
    pub inferred: Vec<String>,
}

/// The values that differ beyond the tolerance. Counts and indexes are in scalars, from the start of the object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Difference {
    /// The index of the kernel's argument. The caller fills it in; it stays `None` where the call is no launch.
    pub arg: Option<u32>,
    /// That argument's name, likewise.
    pub name: Option<String>,
    /// The scalar type of the first.
    #[serde(rename = "type")]
    pub scalar: String,
    /// How many there are.
    pub count: u64,
    /// How many scalars of that type were compared.
    pub total: u64,
    /// The index of the first.
    pub first_index: u64,
    /// Its recorded value.
    pub expected: Number,
    /// Its value in this run.
    pub actual: Number,
    /// Where it is in the source's terms, if the elements are vectors or structs: `body[3].position.y`.
    pub element: Option<String>,
    /// The first few of that type.
    pub samples: Vec<Sample>,
    /// As in [`Excuse::inferred`].
    pub inferred: Vec<String>,
    /// A fixed bound that these values break, for a program that checks them without clreplay.
    pub bound: Bound,
}

/// One value that differs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    /// Its index.
    pub index: u64,
    /// The recorded value.
    pub expected: Number,
    /// The value in this run.
    pub actual: Number,
}

/// A value passes if both are NaN, or `|actual - expected| <= atol + rtol * |expected|`, or it is within `ulp`
/// representable values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bound {
    /// The relative part.
    pub rtol: f64,
    /// The absolute part.
    pub atol: f64,
    /// The alternative, for floats.
    pub ulp: u64,
    /// The elements may come in any order.
    pub unordered: bool,
}

/// Compares memory that holds `subject`. Equal memory costs one `memcmp`.
pub fn compare(memory: &Compared, subject: &Subject, tolerance: &Tolerance) -> Comparison {
    if memory.expected == memory.actual {
        return Comparison::Equal;
    }
    let subject = subject.under(tolerance);
    let mut tally = Tally::new(memory, &subject, tolerance);
    match subject.unordered.then(|| unordered::unmatched(memory, &subject)).flatten() {
        Some(unmatched) => {
            tally.reordered = unmatched.reordered;
            unmatched.mismatches.into_iter().for_each(|mismatch| tally.add(mismatch));
        }
        None => mismatch::in_place(memory, &subject).for_each(|mismatch| tally.add(mismatch)),
    }
    tally.finish()
}
