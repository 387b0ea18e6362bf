//! The bounds that a user gives in place of measured ones.

use crate::BufferType;
use crate::number::{infinity, least_normal, real, size};
use crate::pointee_types::TypeOrigin;
use clreplay_source::Scalar;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;

/// The user's overrides of the default rule.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tolerance {
    /// Every value must have the same bits, in the same place. Padding still does not count, and NaN equals NaN.
    pub exact: bool,
    /// A float may be off by this fraction of the recorded value, plus `atol`.
    pub rtol: Option<f64>,
    /// A float, or an integer rounded from one, may be off by this much.
    pub atol: Option<f64>,
    /// A float may be off by this many representable values.
    pub ulp: Option<u64>,
}

impl Tolerance {
    /// For commands that only move bytes.
    pub const EXACT: Self = Self { exact: true, rtol: None, atol: None, ulp: None };

    /// Whether the user's bounds replace the default rule for floats.
    pub(crate) fn bounds_floats(&self) -> bool {
        self.rtol.is_some() || self.atol.is_some() || self.ulp.is_some()
    }

    /// The type to compare values as: `--exact` allows no reordering, and bounds make unknown bytes floats.
    pub fn effective_type<'a>(&self, of: &'a BufferType) -> Cow<'a, BufferType> {
        match of.type_origin {
            _ if self.exact => Cow::Owned(BufferType { unordered: false, order: None, ..of.clone() }),
            TypeOrigin::Unknown if self.bounds_floats() => Cow::Owned(of.retyped(Scalar::Float, TypeOrigin::Assumed)),
            _ => Cow::Borrowed(of),
        }
    }

    /// Whether -0 differs from 0. Arithmetic may give either, but a copy must keep the sign.
    pub fn zeros_differ(&self, buffer_type: &BufferType) -> bool {
        self.exact || (!buffer_type.rounded && !buffer_type.approximate && !self.bounds_floats())
    }

    /// Whether it leaves nothing to be measured or estimated for these values.
    pub fn decides(&self, buffer_type: &BufferType) -> bool {
        let buffer_type = self.effective_type(buffer_type);
        let covers_all = buffer_type.is_selected || buffer_type.element.uniform().is_some_and(Scalar::is_float);
        self.exact || (self.bounds_floats() && covers_all && buffer_type.order.is_none())
    }

    /// How far the value `bits` may be off, where that is `default` without the user's bounds. `is_smaller`
    /// says in which direction, since the distance between floats grows with their size.
    pub(crate) fn allowed(&self, of: &BufferType, scalar: Scalar, bits: u64, is_smaller: bool, default: f64) -> f64 {
        let (size, atol, ulp) = (size(scalar, bits), self.atol.unwrap_or(0.0), self.ulp.unwrap_or(0));
        let linear = atol + self.rtol.unwrap_or(0.0) * size;
        match () {
            () if self.exact => 0.0,
            () if !scalar.is_float() && of.is_selected && self.bounds_floats() => linear.max(ulp as f64).floor(),
            () if !scalar.is_float() => default.max(if of.has_rounded_integers() { atol.floor() } else { 0.0 }),
            () if !self.bounds_floats() => default,
            () if !size.is_finite() => 0.0,
            () => {
                let (magnitude, largest) = (bits & (u64::MAX >> (65 - 8 * scalar.size())), infinity(scalar) - 1);
                let by_ulp = match (is_smaller, magnitude.checked_sub(ulp)) {
                    (true, Some(smaller)) => size - real(scalar, smaller),
                    (true, None) => size + real(scalar, (ulp - magnitude).min(largest)),
                    (false, _) => real(scalar, magnitude.saturating_add(ulp).min(largest)) - size,
                };
                // A subnormal number has few bits, and may have been flushed.
                let is_subnormal = size < least_normal(scalar) && !of.holds_integers();
                by_ulp.max(linear).max(if is_subnormal { least_normal(scalar) } else { 0.0 })
            }
        }
    }
}
