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
mod estimate;
mod inference_reasons;
mod measure;
mod mismatch;
mod number;
mod pointee_types;
mod printf_output;
mod reordering;
mod spread;
mod tolerance;
mod unordered_records;
mod verdict;

pub use allowance::{Allowance, Basis};
pub use array::Array;
pub use buffer_type::BufferType;
pub use compat::*;
pub use difference::{Bound, Comparison, Difference, Excuse, Sample};
pub use inference_reasons::Inference;
pub use measure::{Measured, Rerun, Reruns, Unmeasured, Variation, measure};
pub use mismatch::Pair;
pub use number::Number;
pub use pointee_types::KernelTypes;
pub use printf_output::compare_printed;
pub use tolerance::Tolerance;
pub use unordered_records::UnorderedSet;
pub use verdict::compare;
