//! What the rules of comparison need to know of some memory, as plain data.

use super::subject::Typing;
use super::{Subject, Tolerance};
use clreplay_source::{Layout, Scalar};
use std::sync::Arc;

/// A [`Subject`] for a program that applies the rules without clreplay.
#[derive(Clone, Debug)]
pub struct Rule {
    /// The type of the elements.
    pub element: Arc<Layout>,
    /// The least precise floating-point type that the values are known to have been computed in.
    pub precision: Option<Scalar>,
    /// The size of those inputs of their launch that are known.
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
    /// They are pixels rounded from floats, of which a few may be one step off.
    pub rounded: bool,
    /// They are the channels of a normalised image, of which any may be one step off.
    pub normalised: bool,
}

impl Subject {
    /// How it is compared under the user's overrides.
    pub fn rule(&self, tolerance: &Tolerance) -> Rule {
        let subject = self.under(tolerance);
        let is_pixel = subject.element.uniform().is_some_and(|scalar| scalar.size() <= 2 && !scalar.is_float());
        Rule {
            element: subject.element.clone(),
            precision: subject.precision,
            known_input: subject.known_input,
            cancels: subject.cancels,
            approximate: subject.approximate,
            filtered: subject.filtered,
            unordered: subject.unordered,
            holds_integers: subject.holds_integers(),
            rounded: is_pixel && subject.typing != Typing::Unknown && subject.precision.is_some(),
            normalised: subject.normalised.is_some(),
        }
    }
}
