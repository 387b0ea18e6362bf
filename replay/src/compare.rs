//! The types of the `clreplay-compare` crate that findings are made of, and its static rule.

pub use crate::compat::compare::*;
use clreplay_compare::{Allowance, Array, Pair};
pub use clreplay_compare::{Bound, BufferType, Comparison, Difference, Excuse, KernelTypes, Number, Sample, Tolerance};
use clreplay_format::Ranges;

/// Two versions of a part of a memory object. An image's rows are packed.
#[derive(Clone, Copy)]
pub struct Compared<'a> {
    /// What the recording, or the reference device, left.
    pub expected: &'a [u8],
    /// What this run left, of the same length.
    pub actual: &'a [u8],
    /// Not used: no rule looks at a launch's inputs.
    pub before: Option<&'a [u8]>,
    /// Where they start in the object.
    pub offset: u64,
    /// Bytes of the object that do not count.
    pub ignored: Option<&'a Ranges>,
    /// Not used, likewise.
    pub input_magnitude: Option<&'a dyn Fn() -> f64>,
}

impl<'a> Compared<'a> {
    /// All of an object.
    pub fn whole(expected: &'a [u8], actual: &'a [u8]) -> Self {
        Self { expected, actual, before: None, offset: 0, ignored: None, input_magnitude: None }
    }
}

/// Compares memory that holds `buffer_type` by the static rule, which needs no device. Equal memory costs one `memcmp`.
pub fn compare(memory: &Compared, buffer_type: &BufferType, tolerance: &Tolerance) -> Comparison {
    let len = memory.expected.len().min(memory.actual.len());
    let (expected, actual) = (&memory.expected[..len], &memory.actual[..len]);
    if expected == actual {
        return Comparison::Equal;
    }
    let array = &Array { buffer_type: buffer_type.clone(), offset: memory.offset, len }.under(tolerance);
    let nothing = Ranges::default();
    let pair = Pair { array, expected, actual, ignored: memory.ignored.unwrap_or(&nothing), tolerance };
    clreplay_compare::compare(pair, &Allowance::estimated(array, expected, "nothing is run on a device"))
}
