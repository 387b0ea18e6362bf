//! Tells amplified rounding from a fault, by how far results move when the inputs move by one step.
//!
//! No fixed bound fits a kernel that divides a difference by a tiny number, or takes the sine of a large one. But an
//! error that one step in the inputs would also cause is what any other rounding of them could have given.

use super::floats::{Floats, GROWTH, PATTERN};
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
    /// Moves each float one step up or down. Round numbers stay, since they may be counts or sentinels.
    pub(crate) fn nudge(&self, bytes: &mut [u8], random: &mut fastrand::Rng) {
        let mut at = 0;
        while at < bytes.len() {
            let scalar = self.place(at as u64).map_or(Scalar::UChar, |place| place.scalar);
            // The lowest byte comes first, and one that is neither 0 nor 255 neither carries nor borrows.
            if let Some(value) = bytes.get_mut(at..at + scalar.size()).filter(|_| scalar.is_float())
                && (1..u8::MAX).contains(&value[0])
                && Number::real(scalar, value).abs() >= f32::MIN_POSITIVE.into()
            {
                value[0] = if random.bool() { value[0] + 1 } else { value[0] - 1 };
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
