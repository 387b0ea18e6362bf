//! One scalar's value, read from memory and written out.

use clreplay_source::Scalar;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::fmt;

/// A value for people and scripts to read. In JSON, NaN, infinities and integers beyond 2^53 are strings.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    /// Of any integer type.
    Integer(i128),
    /// Of any floating-point type. One of a narrow type is its shortest decimal, not its exact value.
    Float(f64),
}

impl Number {
    /// The value of the little-endian `bytes`, of which there are `scalar.size()`.
    pub fn read(scalar: Scalar, bytes: &[u8]) -> Self {
        Self::from_bits(scalar, bits(bytes))
    }

    /// The same as an `f64`, which is exact but for large 64-bit integers.
    pub fn real(scalar: Scalar, bytes: &[u8]) -> f64 {
        real(scalar, bits(bytes))
    }

    pub(super) fn from_bits(scalar: Scalar, bits: u64) -> Self {
        match scalar {
            Scalar::Double => Self::Float(f64::from_bits(bits)),
            Scalar::Float | Scalar::Half => {
                let exact = real(scalar, bits);
                Self::Float((exact as f32).to_string().parse().unwrap_or(exact))
            }
            _ => Self::Integer(integer(scalar, bits)),
        }
    }
}

/// Up to 8 little-endian bytes as a word.
pub(super) fn bits(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte))
}

pub(super) fn integer(scalar: Scalar, bits: u64) -> i128 {
    match scalar {
        Scalar::Char => (bits as i8).into(),
        Scalar::Short => (bits as i16).into(),
        Scalar::Int => (bits as i32).into(),
        Scalar::Long => (bits as i64).into(),
        _ => bits.into(),
    }
}

pub(super) fn real(scalar: Scalar, bits: u64) -> f64 {
    match scalar {
        Scalar::Half => half::f16::from_bits(bits as u16).to_f64(),
        Scalar::Float => f32::from_bits(bits as u32).into(),
        Scalar::Double => f64::from_bits(bits),
        _ => integer(scalar, bits) as f64,
    }
}

/// A value's place among those of its type, in order. Both zeros of a float have place 0.
pub(super) fn rank(scalar: Scalar, bits: u64) -> i128 {
    let sign = 1 << (8 * scalar.size() - 1);
    if scalar.is_float() && bits & sign != 0 { -i128::from(bits ^ sign) } else { integer(scalar, bits) }
}

impl fmt::Display for Number {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Integer(value) => value.fmt(out),
            Self::Float(value) if value.is_infinite() => out.pad(if value > 0.0 { "Infinity" } else { "-Infinity" }),
            // `Debug` changes to an exponent for very large and very small values.
            Self::Float(value) => out.pad(&format!("{value:?}")),
        }
    }
}

impl Serialize for Number {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Integer(value) if value.unsigned_abs() <= 1 << 53 => out.serialize_i64(value as i64),
            Self::Float(value) if value.is_finite() => out.serialize_f64(value),
            _ => out.collect_str(self),
        }
    }
}

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Written {
            Integer(i64),
            Float(f64),
            Text(String),
        }
        match Written::deserialize(input)? {
            Written::Integer(value) => Ok(Self::Integer(value.into())),
            Written::Float(value) => Ok(Self::Float(value)),
            Written::Text(text) => {
                text.parse().map(Self::Integer).or(text.parse().map(Self::Float)).map_err(serde::de::Error::custom)
            }
        }
    }
}
