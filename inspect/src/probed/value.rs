//! The value of an expression in a kernel, for people and scripts to read.

use clreplay_compare::Number;
use serde::Serialize;
use std::fmt;

/// The value of an expression. In JSON it is a number as in a finding, an array of those, or a string.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum ExpressionValue {
    /// A scalar.
    Scalar(Number),
    /// The lanes of a vector.
    Vector(Vec<Number>),
    /// Where a pointer points: "out + 68 bytes".
    Pointer(String),
}

impl fmt::Display for ExpressionValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scalar(number) => number.fmt(f),
            Self::Vector(lanes) => write!(f, "({})", Vec::from_iter(lanes.iter().map(Number::to_string)).join(", ")),
            Self::Pointer(place) => place.fmt(f),
        }
    }
}
