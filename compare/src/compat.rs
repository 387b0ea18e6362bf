//! What earlier releases exported, and clreplay itself does not use.

#![allow(deprecated)]

use crate::{Array, BufferType, Tolerance};
use clreplay_source::{Scalar, TypeLayout};
use std::sync::Arc;

/// What the source says of a [`BufferType`], as plain data.
#[derive(Clone, Debug)]
#[deprecated = "the rule is internal to `compare`"]
pub struct Rule {
    /// The type of the elements.
    pub element: Arc<TypeLayout>,
    /// The least precise floating-point type that the values are known to have been computed in.
    pub precision: Option<Scalar>,
    /// Always 0: no rule looks at a launch's inputs.
    pub known_input: f64,
    /// They pass through sums that can cancel.
    pub cancels: bool,
    /// Fast-math options or inexact functions were at work.
    pub approximate: bool,
    /// They come through a linear filter.
    pub filtered: bool,
    /// The elements may come in any order.
    pub unordered: bool,
    /// Some of the floats may be integers.
    pub holds_integers: bool,
    /// They are integers rounded from floats.
    pub rounded: bool,
    /// They are the channels of a normalised image.
    pub normalised: bool,
}

impl BufferType {
    /// What the source says of it, under the user's overrides.
    #[deprecated = "the rule is internal to `compare`"]
    pub fn rule(&self, tolerance: &Tolerance) -> Rule {
        let buffer_type = tolerance.effective_type(self);
        Rule {
            element: buffer_type.element.clone(),
            precision: buffer_type.precision,
            known_input: 0.0,
            cancels: buffer_type.cancels,
            approximate: buffer_type.approximate,
            filtered: buffer_type.filtered,
            unordered: buffer_type.unordered,
            holds_integers: buffer_type.holds_integers(),
            rounded: buffer_type.has_rounded_integers() && buffer_type.precision.is_some(),
            normalised: buffer_type.normalised.is_some(),
        }
    }

    /// The same: no rule looks at a launch's inputs.
    #[deprecated = "no rule looks at a launch's inputs"]
    pub fn computed_from(self, _known_input: f64) -> Self {
        self
    }

    /// The size of the larger values in `contents`: nine tenths of a sample of the floats and pixels that are not zero
    /// lie below it. Wider integers give 0.
    #[deprecated = "no rule looks at a launch's inputs"]
    pub fn magnitude(&self, contents: &[u8]) -> f64 {
        let is_wide_integer = self.element.uniform().is_some_and(|scalar| !scalar.is_float() && scalar.size() > 2);
        match self.normalised {
            Some(_) => 1.0,
            None if is_wide_integer || self.type_origin == crate::pointee_types::TypeOrigin::Unknown => 0.0,
            None => Array { buffer_type: self.clone(), offset: 0, len: contents.len() }.quantile(contents, 0.9),
        }
    }
}
