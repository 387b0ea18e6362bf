//! How far each value of an array may be off.

use crate::array::{Array, Slot};
use crate::element::Typing;
use crate::number::{at_least, infinity, real, sign};
use crate::{Inference, Tolerance, UnorderedSet, addresses};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;

/// Where an allowance comes from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Basis {
    /// Reruns of the kernel with noise in each operation, or the knowledge that it has none that can differ.
    #[default]
    Operations,
    /// Reruns with noise in the inputs, since the kernel could not be rewritten for this reason.
    Inputs(String),
    /// The static rule, since nothing could be rerun for this reason.
    Estimate(String),
}

impl Basis {
    /// Tells the user why, if the allowance was not measured operation by operation.
    pub fn note(&self, largest_accepted: Option<f64>) -> Option<Inference> {
        match self {
            Self::Operations => None,
            Self::Inputs(why) => Some(Inference::RoundingFromInputs(why.clone(), largest_accepted)),
            Self::Estimate(why) => Some(Inference::RoundingEstimated(why.clone(), largest_accepted)),
        }
    }
}

/// How far each value of an array may be off. The default allows nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Allowance {
    /// In the place of each value, the largest error as a value of the same type; empty if all are 0. An integer's is
    /// unsigned, and a packed pixel's has one for each channel. A float's has its sign bit set if the value may also be
    /// NaN or infinite. In a set, the errors are those of the sorted records.
    pub errors: Vec<u8>,
    /// The places whose records may come in any order.
    pub sets: Vec<UnorderedSet>,
    /// Where it comes from.
    pub basis: Basis,
    /// The recorded values, with the records of each set moved to where the other run has their partners. The errors
    /// have then moved with them, and `sets` is empty.
    pub(crate) paired: Option<Vec<u8>>,
}

/// What is allowed of one value.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Allowed {
    pub error: f64,
    pub may_be_special: bool,
}

impl Allowed {
    pub fn read(slot: Slot, errors: &[u8]) -> Self {
        let bits = if errors.is_empty() { 0 } else { slot.get(errors) };
        match slot.scalar.is_float() {
            true => Self { error: real(slot.scalar, bits).abs(), may_be_special: bits & sign(slot.scalar) != 0 },
            false => Self { error: bits as f64, may_be_special: false },
        }
    }

    /// For a packed pixel, the error is that of each channel.
    pub fn write(self, array: &Array, slot: Slot, errors: &mut [u8]) {
        let bits = match array.buffer_type.channels(slot.scalar) {
            _ if slot.scalar.is_float() => {
                at_least(slot.scalar, self.error).min(infinity(slot.scalar))
                    | if self.may_be_special { sign(slot.scalar) } else { 0 }
            }
            Some(channels) => {
                channels.iter().map(|(shift, width)| (self.error as u64).min((1 << width) - 1) << shift).sum()
            }
            None => (self.error as u64).min(u64::MAX >> (64 - 8 * slot.scalar.size())),
        };
        slot.set(errors, bits);
    }
}

impl Allowance {
    /// What is allowed of one value, and the same for a packed pixel's most generous channel.
    pub(crate) fn of(errors: &[u8], array: &Array, slot: Slot) -> Allowed {
        let allowed = Allowed::read(slot, errors);
        let Some(channels) = array.buffer_type.channels(slot.scalar) else { return allowed };
        let each = channels.iter().map(|(shift, width)| allowed.error as u64 >> shift & ((1 << width) - 1));
        Allowed { error: each.max().unwrap_or(0) as f64, ..allowed }
    }

    /// Its sets, for an array that is under the user's tolerance. An estimate may have been made for the bytes that
    /// the tolerance takes for floats.
    pub(crate) fn sets_in(&self, array: &Array) -> Cow<'_, [UnorderedSet]> {
        match (&self.basis, array.buffer_type.typing) {
            (Basis::Estimate(_), Typing::Assumed) if !self.sets.is_empty() => {
                UnorderedSet::of_all(array).into_iter().collect()
            }
            _ => Cow::Borrowed(&self.sets),
        }
    }

    /// The largest error that it allows of any value.
    pub fn largest(&self, array: &Array) -> f64 {
        array.slots(0..self.errors.len()).map(|slot| Self::of(&self.errors, array, slot).error).fold(0.0, f64::max)
    }

    /// The same with the user's bounds and the kernel's stored addresses worked in, so that it alone says what passes.
    pub fn with_overrides(mut self, array: &Array, expected: &[u8], tolerance: &Tolerance) -> Self {
        let array = array.under(tolerance);
        if tolerance.exact {
            return Self::default();
        }
        if !tolerance.bounds_floats() && array.buffer_type.addresses == 0 {
            return self;
        }
        self.sets = self.sets_in(&array).into_owned();
        let mut sorted = [expected.to_vec()];
        crate::sets::sort(&self.sets, std::slice::from_ref(&array), &mut sorted);
        self.errors.resize(array.len, 0);
        for slot in array.slots(0..array.len) {
            let (value, own) = (slot.get(&sorted[0]), Self::of(&self.errors, &array, slot));
            let error = match array.buffer_type.addresses > 0 && addresses::may_be_one(slot, value) {
                true => f64::INFINITY,
                false => tolerance.allowed(&array.buffer_type, slot.scalar, value, false, own.error),
            };
            let may_be_special = own.may_be_special && !tolerance.bounds_floats();
            Allowed { error, may_be_special }.write(&array, slot, &mut self.errors);
        }
        self
    }
}
