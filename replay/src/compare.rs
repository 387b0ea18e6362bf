//! The types of the `clreplay-compare` crate that findings are made of.

pub use crate::compat::compare::*;
pub use clreplay_compare::{Bound, BufferType, Comparison, Difference, Excuse, KernelTypes, Number, Sample, Tolerance};
