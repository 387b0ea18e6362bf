//! The bounds that a user gives in place of measured ones.

use crate::BufferType;
use crate::element::{Typing, scalars};
use crate::number::{least_normal, real};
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

    /// The type as which values are compared: `--exact` rules out any other order, and bounds make unknown bytes floats.
    pub fn effective_type<'a>(&self, of: &'a BufferType) -> Cow<'a, BufferType> {
        match of.typing {
            _ if self.exact => Cow::Owned(BufferType { unordered: false, order: None, ..of.clone() }),
            Typing::Unknown if self.bounds_floats() => {
                Cow::Owned(BufferType { element: scalars(Scalar::Float), typing: Typing::Assumed, ..of.clone() })
            }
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

    /// How far a value may be off, where that is `default` without the user's bounds. `is_smaller` says in which
    /// direction, since the distance between floats grows with their size.
    pub(crate) fn allowed(
        &self,
        buffer_type: &BufferType,
        scalar: Scalar,
        expected: u64,
        is_smaller: bool,
        default: f64,
    ) -> f64 {
        let (size, atol) = (crate::number::size(scalar, expected), self.atol.unwrap_or(0.0));
        match () {
            () if self.exact => 0.0,
            () if !scalar.is_float() && buffer_type.is_selected && self.bounds_floats() => {
                (atol + self.rtol.unwrap_or(0.0) * size).max(self.ulp.unwrap_or(0) as f64).floor()
            }
            () if !scalar.is_float() => {
                default.max(if buffer_type.has_rounded_integers() { atol.floor() } else { 0.0 })
            }
            () if !self.bounds_floats() => default,
            () if !size.is_finite() => 0.0,
            () => {
                let (magnitude, ulp) = (expected & (u64::MAX >> (65 - 8 * scalar.size())), self.ulp.unwrap_or(0));
                let largest = crate::number::infinity(scalar) - 1;
                let by_ulp = match (is_smaller, magnitude.checked_sub(ulp)) {
                    (true, Some(smaller)) => size - real(scalar, smaller),
                    (true, None) => size + real(scalar, (ulp - magnitude).min(largest)),
                    (false, _) => real(scalar, magnitude.saturating_add(ulp).min(largest)) - size,
                };
                let bound = by_ulp.max(atol + self.rtol.unwrap_or(0.0) * size);
                // A subnormal number has few bits, and may have been flushed.
                let is_subnormal = size < least_normal(scalar) && !buffer_type.holds_integers();
                if is_subnormal { bound.max(least_normal(scalar)) } else { bound }
            }
        }
    }
}
