//! Compares all the values that a call left in two recordings, and not only the few samples in a finding.

use crate::extract::{CallState, Side, Values};
use clreplay_replay::compare::{Difference, Number};
use clreplay_source::Scalar;

/// How an actual value compares with the expected one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Agreement {
    Equal,
    Rounded,
    Wrong,
}

/// The expected and actual values of one object.
pub(crate) struct ValuePair {
    pub expected: Values,
    pub actual: Vec<u8>,
    pub scalar: Scalar,
    pub agreements: Vec<Agreement>,
}

impl ValuePair {
    /// `None` unless some value is wrong.
    pub fn new(expected: &CallState, actual: &CallState, difference: &Difference) -> Option<Self> {
        let values = |at_call: &CallState| {
            difference.arg.map_or_else(|| at_call.transferred(Side::After), |arg| at_call.argument(arg, Side::After))
        };
        let (expected, actual) = (values(expected).ok()?, values(actual).ok()?.bytes);
        let ((scalar, _), bound) = (Scalar::parse_vector(difference.scalar.as_bytes())?, difference.bound);
        let is_padding = |index: usize| expected.element.scalar_at((index * scalar.size()) as u64).is_none();
        let compare = |(index, (right, found)): (usize, (&[u8], &[u8]))| {
            if right == found || is_padding(index) {
                return Agreement::Equal;
            }
            let exact = [right, found].map(|bytes| Number::read(scalar, bytes));
            let [right, found] = [right, found].map(|bytes| Number::real(scalar, bytes));
            // Large integers that differ can be one real number.
            let error =
                if let [Number::Integer(a), Number::Integer(b)] = exact { (b - a) as f64 } else { found - right };
            let is_close = error.abs() <= bound.atol + bound.rtol * right.abs() && right.is_finite();
            if is_close || (right.is_nan() && found.is_nan()) { Agreement::Rounded } else { Agreement::Wrong }
        };
        let pairs = expected.bytes.chunks_exact(scalar.size()).zip(actual.chunks_exact(scalar.size()));
        let agreements: Vec<_> = pairs.enumerate().map(compare).collect();
        let differs = agreements.contains(&Agreement::Wrong) && actual.len() == expected.bytes.len();
        differs.then_some(Self { expected, actual, scalar, agreements })
    }
}
