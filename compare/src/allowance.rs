//! How far each value of an array may be off.

use crate::array::Array;
use crate::mismatch::Allowed;
use crate::pointee_types::TypeOrigin;
use crate::{Inference, Tolerance, UnorderedSet, addresses, unordered_records};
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
    /// An estimate, since nothing could be rerun for this reason.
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

impl Allowance {
    /// Its sets, for an array that is under the user's tolerance. An estimate may have been made for the bytes that
    /// the tolerance takes for floats.
    pub(crate) fn sets_in(&self, array: &Array) -> Cow<'_, [UnorderedSet]> {
        match (&self.basis, array.buffer_type.type_origin) {
            (Basis::Estimate(_), TypeOrigin::Assumed) if !self.sets.is_empty() => {
                UnorderedSet::of_all(array).into_iter().collect()
            }
            _ => Cow::Borrowed(&self.sets),
        }
    }

    /// The values in the order of their errors: with the records of each set sorted.
    pub(crate) fn sorted(&self, array: &Array, values: &[u8]) -> Vec<u8> {
        unordered_records::sort(&self.sets, std::slice::from_ref(array), vec![values.to_vec()]).remove(0)
    }

    /// The largest error that it allows of any value.
    pub fn largest(&self, array: &Array) -> f64 {
        array.slots(0..self.errors.len()).map(|slot| Allowed::read(&self.errors, array, slot).error).fold(0.0, f64::max)
    }

    /// The same with the user's bounds and the kernel's stored addresses included, so that it alone says what passes.
    pub fn with_overrides(mut self, array: &Array, expected: &[u8], tolerance: &Tolerance) -> Self {
        let array = array.under(tolerance);
        if tolerance.exact {
            return Self::default();
        }
        if !tolerance.bounds_floats() && array.buffer_type.addresses == 0 {
            return self;
        }
        self.sets = self.sets_in(&array).into_owned();
        let sorted = self.sorted(&array, expected);
        self.errors.resize(array.len, 0);
        for slot in array.slots(0..array.len) {
            let (value, own) = (slot.get(&sorted), Allowed::read(&self.errors, &array, slot));
            let error = match array.buffer_type.addresses > 0 && addresses::may_be_address(slot, value) {
                true => f64::INFINITY,
                false => tolerance.allowed(&array.buffer_type, slot.scalar, value, false, own.error),
            };
            let may_be_special = own.may_be_special && !tolerance.bounds_floats();
            Allowed { error, may_be_special }.write(&array, slot, &mut self.errors);
        }
        self
    }
}
