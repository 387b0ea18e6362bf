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

    /// How far apart two values of this type are.
    pub(crate) fn distance(scalar: Scalar, distance: f64) -> Self {
        match scalar {
            Scalar::Float | Scalar::Half if (distance as f32).is_normal() => {
                Self::from_bits(Scalar::Float, (distance as f32).to_bits().into())
            }
            _ if scalar.is_float() => Self::Float(distance),
            _ => Self::Integer(distance as i128),
        }
    }

    pub(crate) fn from_bits(scalar: Scalar, bits: u64) -> Self {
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

impl Default for Number {
    fn default() -> Self {
        Self::Integer(0)
    }
}

pub(crate) fn sign(scalar: Scalar) -> u64 {
    1 << (8 * scalar.size() - 1)
}

/// The bits of a floating-point type's infinity.
pub(crate) fn infinity(scalar: Scalar) -> u64 {
    match scalar {
        Scalar::Half => half::f16::INFINITY.to_bits().into(),
        Scalar::Float => f32::INFINITY.to_bits().into(),
        _ => f64::INFINITY.to_bits(),
    }
}

/// The distance from a finite float to the next one towards zero, or from zero to the least.
pub(crate) fn ulp(scalar: Scalar, bits: u64) -> f64 {
    let size = (bits & !sign(scalar)).max(1);
    real(scalar, size) - real(scalar, size - 1)
}

pub(crate) fn least_normal(scalar: Scalar) -> f64 {
    real(scalar, 1 << infinity(scalar).trailing_zeros())
}

/// The bits of the least value of a floating-point type that is at least `size`, which is not negative.
pub(crate) fn at_least(scalar: Scalar, size: f64) -> u64 {
    let nearest = match scalar {
        Scalar::Half => half::f16::from_f64(size).to_bits().into(),
        Scalar::Float => (size as f32).to_bits().into(),
        _ => size.to_bits(),
    };
    nearest + u64::from(real(scalar, nearest) < size)
}

/// Up to 8 little-endian bytes as a word.
pub(crate) fn bits(bytes: &[u8]) -> u64 {
    match bytes.try_into() {
        Ok(word) => u32::from_le_bytes(word).into(),
        Err(_) => bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte)),
    }
}

pub(crate) fn integer(scalar: Scalar, bits: u64) -> i128 {
    match scalar {
        Scalar::Char => (bits as i8).into(),
        Scalar::Short => (bits as i16).into(),
        Scalar::Int => (bits as i32).into(),
        Scalar::Long => (bits as i64).into(),
        _ => bits.into(),
    }
}

pub(crate) fn real(scalar: Scalar, bits: u64) -> f64 {
    match scalar {
        Scalar::Half => half::f16::from_bits(bits as u16).to_f64(),
        Scalar::Float => f32::from_bits(bits as u32).into(),
        Scalar::Double => f64::from_bits(bits),
        _ => integer(scalar, bits) as f64,
    }
}

/// A value's place among those of its type, in order. Both zeros of a float have place 0. A `ulong` counts as signed,
/// since sums in fixed point are kept in one.
pub(crate) fn rank(scalar: Scalar, bits: u64) -> i128 {
    let sign = sign(scalar);
    match scalar {
        Scalar::ULong => integer(Scalar::Long, bits),
        _ if scalar.is_float() && bits & sign != 0 => -i128::from(bits ^ sign),
        _ => integer(scalar, bits),
    }
}

/// The channel of a packed pixel that has this shift and width.
pub(crate) fn channel(pixel: u64, &(shift, width): &(u32, u32)) -> u64 {
    pixel >> shift & ((1 << width) - 1)
}

/// A value's distance from zero.
pub(crate) fn size(scalar: Scalar, bits: u64) -> f64 {
    if scalar.is_float() { real(scalar, bits).abs() } else { rank(scalar, bits).unsigned_abs() as f64 }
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
        enum JsonNumber {
            Integer(i64),
            Float(f64),
            Text(String),
        }
        match JsonNumber::deserialize(input)? {
            JsonNumber::Integer(value) => Ok(Self::Integer(value.into())),
            JsonNumber::Float(value) => Ok(Self::Float(value)),
            JsonNumber::Text(text) => {
                text.parse().map(Self::Integer).or(text.parse().map(Self::Float)).map_err(serde::de::Error::custom)
            }
        }
    }
}
