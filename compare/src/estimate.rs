//! Estimates an allowance where nothing can be rerun. It looks at the kernel's source and at the array itself,
//! and never at other memory.

use crate::allowance::{Allowance, Basis};
use crate::array::Array;
use crate::mismatch::Allowed;
use crate::number::{least_normal, size};
use crate::{BufferType, UnorderedSet};
use clreplay_source::Scalar;

/// The relative error that a value computed in this way may have.
fn relative(buffer_type: &BufferType, stored: Scalar) -> f64 {
    let stored = Some(stored).filter(|scalar| scalar.is_float());
    let exponent = match buffer_type.precision.into_iter().chain(stored).min_by_key(|scalar| scalar.size()) {
        _ if buffer_type.filtered => -7,
        Some(Scalar::Half) => -8,
        Some(Scalar::Double) => -36,
        _ if buffer_type.approximate => -10,
        _ => -14,
    };
    2f64.powi(exponent)
}

impl Allowance {
    /// A value that was computed in floating point may be off by a fraction of itself. If it comes from a sum, that
    /// is a fraction of the array's median size at least. `why` says why nothing was measured.
    pub fn estimated(array: &Array, expected: &[u8], why: impl Into<String>) -> Self {
        let buffer_type = &array.buffer_type;
        let sets = Vec::from_iter(buffer_type.unordered.then(|| UnorderedSet::of_all(array)).flatten());
        let mut allowance = Self { sets, basis: Basis::Estimate(why.into()), ..Self::default() };
        let has_floats = buffer_type.element.uniform().is_none_or(Scalar::is_float);
        if !buffer_type.rounded || !(has_floats || buffer_type.has_rounded_integers()) {
            // These must be exact under any rule, unless they are reordered.
            let is_estimated = buffer_type.is_computed() && (buffer_type.depends_on_order() || buffer_type.rounded);
            return if is_estimated { allowance } else { Self::default() };
        }
        let sorted = allowance.sorted(array, expected);
        let typical = if buffer_type.cancels { array.quantile(expected, 0.5) } else { 0.0 };
        allowance.errors = vec![0; array.len];
        for slot in array.slots(0..array.len) {
            let size = size(slot.scalar, slot.get(&sorted));
            let error = relative(buffer_type, slot.scalar) * size.max(typical);
            let error = match slot.scalar.is_float() {
                true if !size.is_finite() || (size < least_normal(slot.scalar) && buffer_type.holds_integers()) => 0.0,
                true => error.max(least_normal(slot.scalar)),
                false if buffer_type.normalised.is_some() => 1.0,
                false => f64::from(buffer_type.has_rounded_integers()) * error.max(1.0),
            };
            Allowed { error, may_be_special: false }.write(array, slot, &mut allowance.errors);
        }
        allowance
    }
}

impl Array {
    /// The size that this share of a sample of the values lies below. Zeros and what is not finite do not count.
    pub(crate) fn quantile(&self, bytes: &[u8], share: f64) -> f64 {
        // The stride is odd, so that it visits every lane of a vector.
        let slots = (0..self.len).step_by((self.len / 4096) | 1).filter_map(|at| self.slot(at));
        let is_float_array = self.buffer_type.element.uniform().is_none_or(Scalar::is_float);
        let sizes =
            slots.filter(|slot| slot.scalar.is_float() == is_float_array).map(|it| size(it.scalar, it.get(bytes)));
        let mut sample: Vec<f64> = sizes.filter(|size| size.is_normal()).collect();
        sample.sort_by(f64::total_cmp);
        sample.get((sample.len() as f64 * share) as usize).copied().unwrap_or(0.0)
    }
}
