//! Limits how much memory is checked for stray writes after each launch.

/// What is left of the budget while objects are chosen for the check, the most recently used first.
///
/// Checking every object after every launch would take time in their product. Capture, `bisect` and `trim` share this
/// budget, so that each can find the stray writes that the others do.
#[derive(Clone, Copy, Debug, Default)]
pub struct StrayWriteBudget {
    objects: usize,
    bytes: u64,
}

impl StrayWriteBudget {
    /// The most objects that are checked.
    pub const MAX_OBJECTS: usize = 16;
    /// The most bytes that they may have in all.
    pub const MAX_BYTES: u64 = 4 << 20;

    /// Takes an object of this size out of the budget. `false`, and nothing is taken, if it does not fit.
    pub fn take(&mut self, size: u64) -> bool {
        let fits = self.objects < Self::MAX_OBJECTS && size <= Self::MAX_BYTES - self.bytes;
        if fits {
            *self = Self { objects: self.objects + 1, bytes: self.bytes + size };
        }
        fits
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(sizes: &[u64]) -> Vec<u64> {
        let mut budget = StrayWriteBudget::default();
        sizes.iter().copied().filter(|size| budget.take(*size)).collect()
    }

    #[test]
    fn an_object_that_is_too_large_leaves_room_for_later_ones() {
        assert_eq!(chosen(&[3 << 20, u64::MAX, 2 << 20, 1 << 20, 1]), [3 << 20, 1 << 20]);
    }

    #[test]
    fn sixteen_objects_are_chosen() {
        assert_eq!(chosen(&[4; 20]), [4; 16]);
    }
}
