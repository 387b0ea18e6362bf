//! Tells amplified rounding from a fault, by how far results move when the inputs move by one step.
//!
//! No fixed bound fits a kernel that divides a difference by a tiny number, or takes the sine of a large one. But an
//! error that one step in the inputs would also cause is what any other rounding of them could have given.

use super::floats::{Floats, GROWTH, PATTERN};
use super::number::bits;
use super::{Compared, Difference, Number, Subject, Tolerance, mismatch};
use clreplay_source::Scalar;

/// The largest error that this excuses, relative to the largest recorded value.
const CEILING: f64 = 1.0 / 128.0;

impl Difference {
    /// Whether it is a pattern among floats, as amplified rounding would be.
    pub(crate) fn may_be_amplified(&self) -> bool {
        matches!(self.expected, Number::Float(_)) && self.count >= PATTERN as u64
    }
}

impl Subject {
    /// Moves each float one step up or down, unless most are round numbers, which may be counts or labels.
    pub(crate) fn nudge(&self, bytes: &mut [u8], random: &mut fastrand::Rng) {
        let is_round = |value: &[u8]| bits(value).trailing_zeros() as usize >= 2 * value.len();
        let (mut round, mut all) = (0u64, 0u64);
        self.each_float(bytes, |value| (round, all) = (round + u64::from(is_round(value)), all + 1));
        if 2 * round < all {
            self.each_float(bytes, |value| {
                // A whole number that went down would be cut to the next lower one.
                let step = if random.bool() { 1 } else { -i64::from(!is_round(value)) };
                value.copy_from_slice(&bits(value).wrapping_add_signed(step).to_le_bytes()[..value.len()]);
            });
        }
    }

    /// Visits the floats that are neither tiny nor huge, as bits and sentinels are.
    fn each_float(&self, bytes: &mut [u8], mut visit: impl FnMut(&mut [u8])) {
        let mut at = 0;
        while at < bytes.len() {
            let scalar = self.place(at as u64).map_or(Scalar::UChar, |place| place.scalar);
            if let Some(value) = bytes.get_mut(at..at + scalar.size()).filter(|_| scalar.is_float())
                && (1e-30..1e30).contains(&Number::real(scalar, value).abs())
            {
                visit(value);
            }
            at += scalar.size();
        }
    }

    /// Puts the expected value into `doubted` wherever `nudged` lies about as far from it as the expected value does.
    pub(crate) fn clear_doubts(&self, expected: &[u8], doubted: &mut [u8], nudged: &[u8]) {
        let memory = Compared::whole(expected, doubted);
        let ceiling = CEILING * Floats::new(&memory, self, &Tolerance::default()).largest();
        let cleared = mismatch::in_place(&memory, self).filter(|value| value.scalar.is_float()).filter_map(|value| {
            let place = value.offset as usize..value.offset as usize + value.scalar.size();
            let moved = (Number::real(value.scalar, &nudged[place.clone()]) - value.reals().1).abs();
            // A larger move is a jump, as at a branch, and says nothing of noise.
            (moved <= ceiling && value.error() <= ceiling.min(GROWTH * moved)).then_some(place)
        });
        for place in cleared.collect::<Vec<_>>() {
            doubted[place.clone()].copy_from_slice(&expected[place]);
        }
    }
}
