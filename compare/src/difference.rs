//! What a comparison finds. These types serialise to the fields of the command line's JSON.

use crate::{Inference, Number};
use serde::{Deserialize, Serialize};

/// The result of comparing two arrays.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Comparison {
    /// Every value that counts is the same.
    Equal,
    /// Values differ, but only as they may between correct drivers.
    Excused(Excuse),
    /// Values differ by more than is allowed.
    Differs(Box<Difference>),
}

/// Why values that differ are accepted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Excuse {
    /// Some values differ by rounding, rather than only in order.
    pub rounding: bool,
    /// What was inferred beyond the declared types and how to override it, each a sentence about the argument.
    pub inferred: Vec<String>,
    /// The same, with their codes.
    #[serde(default)]
    pub inferences: Vec<Inference>,
    /// How many of the values that differ cannot be compared, since their spread is as large as they are.
    #[serde(default)]
    pub unstable: u64,
}

impl Excuse {
    /// Says so if some values cannot be compared.
    pub fn unstable_note(&self) -> Option<Inference> {
        (self.unstable > 0).then_some(Inference::Unstable(self.unstable))
    }
}

/// The values that differ by more than is allowed. Counts and indexes are in scalars, from the start of the object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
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
    /// The largest distance between a recorded value of that type and this run's. It is infinite where only one of
    /// them is NaN or infinite.
    #[serde(default)]
    pub max_error: Number,
    /// The index at which it is.
    #[serde(default)]
    pub max_index: u64,
    /// The error that was allowed there.
    #[serde(default)]
    pub allowed: Number,
}

impl Difference {
    /// Whether it is in what a launch printed, rather than in memory.
    pub fn is_printed(&self) -> bool {
        matches!(&*self.scalar, "line" | "number")
    }

    /// A clause on the largest error, unless whole lines differ.
    pub fn largest_error_note(&self) -> Option<String> {
        let Self { max_error, max_index, allowed, .. } = self;
        let short = |number: &Number| match *number {
            Number::Float(value) if value.is_normal() => Number::Float(format!("{value:.2e}").parse().unwrap_or(value)),
            number => number,
        };
        let is_exact = matches!(allowed, Number::Integer(0) | Number::Float(0.0));
        let (error, allowed) = (short(max_error), if is_exact { "none".into() } else { short(allowed).to_string() });
        (self.scalar != "line")
            .then(|| format!("the largest error is {error}, at index {max_index}, where {allowed} is allowed"))
    }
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
