//! Describes a kernel's output, and compares two versions of it.

#![allow(dead_code, reason = "each test file uses a part")]

use clreplay_compare::{
    Allowance, Array, Basis, BufferType, Comparison, Difference, KernelTypes, Measured, Pair, Rerun,
};
use clreplay_compare::{Tolerance, Variation, compare, measure};
use clreplay_format::Ranges;
use clreplay_source::{BuildOptions, ParsedProgram};

pub const DEFAULT: Tolerance = Tolerance { exact: false, rtol: None, atol: None, ulp: None };

/// The kernel `k` of a source.
pub fn kernel(source: &str) -> KernelTypes {
    let options = BuildOptions::default();
    KernelTypes::new(&ParsedProgram::parse(source.as_bytes(), &options).unwrap(), b"k", &options).unwrap()
}

/// What `out` holds, after a kernel with this body.
pub fn output(element: &str, body: &str) -> BufferType {
    let source = format!(
        "typedef struct {{ char tag; float weight; }} item; typedef struct {{ int key; float value; }} record;
        kernel void k(global {element} *out, global {element} *in, global int *count) {{
            int i = get_global_id(0); {body}
        }}"
    );
    BufferType::argument(Some(&kernel(&source)), 0, None)
}

pub fn computed(element: &str) -> BufferType {
    output(element, "out[i] = in[i] * 0.3f + in[i + 1];")
}

pub fn copied(element: &str) -> BufferType {
    output(element, "out[i] = in[i];")
}

pub trait Value: Copy {
    fn bytes(self) -> Vec<u8>;
}

macro_rules! values {
    ($($of:ty),*) => {$(
        impl Value for $of {
            fn bytes(self) -> Vec<u8> {
                self.to_le_bytes().into()
            }
        }
    )*};
}
values!(u8, u16, i32, u32, u64, f32, f64);

impl<A: Value, B: Value> Value for (A, B) {
    fn bytes(self) -> Vec<u8> {
        [self.0.bytes(), self.1.bytes()].concat()
    }
}

pub fn bytes<T: Value>(values: &[T]) -> Vec<u8> {
    values.iter().flat_map(|value| value.bytes()).collect()
}

/// 0 without noise, else -1 or 1 by the seed.
pub fn noise(variation: Variation) -> f32 {
    match variation.seeds().rounding {
        0 => 0.0,
        seed => [-1.0, 1.0][seed as usize % 2],
    }
}

/// The recorded version of an array, with the user's overrides.
#[derive(Clone)]
pub struct Recorded {
    pub array: Array,
    pub bytes: Vec<u8>,
    pub tolerance: Tolerance,
    pub ignored: Ranges,
}

impl Recorded {
    pub fn new<T: Value>(buffer_type: BufferType, values: &[T]) -> Self {
        let bytes = bytes(values);
        Self {
            array: Array { buffer_type, offset: 0, len: bytes.len() },
            bytes,
            tolerance: DEFAULT,
            ignored: Ranges::default(),
        }
    }

    pub fn under(&self, tolerance: Tolerance) -> Self {
        Self { tolerance, ..self.clone() }
    }

    pub fn pair<'a>(&'a self, actual: &'a [u8]) -> Pair<'a> {
        Pair { array: &self.array, expected: &self.bytes, actual, ignored: &self.ignored, tolerance: &self.tolerance }
    }

    pub fn allowing<T: Value>(&self, actual: &[T], allowance: &Allowance) -> Comparison {
        compare(self.pair(&bytes(actual)), allowance)
    }

    /// With no allowance but the user's.
    pub fn against<T: Value>(&self, actual: &[T]) -> Comparison {
        self.allowing(actual, &Allowance::default())
    }

    /// By the static rule.
    pub fn estimated<T: Value>(&self, actual: &[T]) -> Comparison {
        self.allowing(actual, &Allowance::estimated(&self.array, &self.bytes, "there is no device"))
    }

    /// With an allowance that is measured from what `rerun` leaves.
    pub fn measured<T: Value>(&self, actual: &[T], mut rerun: impl FnMut(Variation) -> Vec<T>) -> Comparison {
        let mut reruns = |variation| Ok(Rerun { arrays: vec![bytes(&rerun(variation))], basis: Basis::Operations });
        let allowances = measure(Measured::Pairs(&[self.pair(&bytes(actual))]), &mut reruns).unwrap();
        self.allowing(actual, &allowances[0])
    }
}

#[track_caller]
pub fn difference(comparison: Comparison) -> Difference {
    match comparison {
        Comparison::Differs(difference) => *difference,
        other => panic!("no difference: {other:?}"),
    }
}

/// The indexes of the first few values that are wrong.
pub fn wrong(comparison: Comparison) -> Vec<u64> {
    match comparison {
        Comparison::Differs(difference) => difference.samples.iter().map(|sample| sample.index).collect(),
        _ => Vec::new(),
    }
}

#[track_caller]
pub fn assert_excused(comparison: Comparison) -> clreplay_compare::Excuse {
    match comparison {
        Comparison::Excused(excuse) => excuse,
        other => panic!("not excused: {other:?}"),
    }
}
