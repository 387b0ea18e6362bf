//! Decides whether two runs left the same values in memory. docs/comparison.md states the rule.
//!
//! [`compare`] takes two arrays, the [`BufferType`] that gives their types, and an [`Allowance`] for each value. An
//! allowance is [`measure`]d from reruns with noise, which the caller makes, or else [estimated](Allowance::estimated).
//! Nothing here touches a device.

mod addresses;
mod allowance;
mod array;
mod buffer_type;
mod compat;
mod difference;
mod element;
mod estimate;
mod inference;
mod measure;
mod mismatch;
mod number;
mod printed;
mod reordering;
mod sets;
mod spread;
mod tolerance;
mod verdict;

pub use allowance::{Allowance, Basis};
pub use array::Array;
pub use buffer_type::BufferType;
pub use compat::*;
pub use difference::{Bound, Comparison, Difference, Excuse, Sample};
pub use element::KernelTypes;
pub use inference::Inference;
pub use measure::{Measured, Rerun, Reruns, Unmeasured, Variation, measure};
pub use mismatch::Pair;
pub use number::Number;
pub use printed::compare_printed;
pub use sets::UnorderedSet;
pub use tolerance::Tolerance;
pub use verdict::compare;
