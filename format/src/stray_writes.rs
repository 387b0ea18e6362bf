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

/// How many more bytes the check may read, which keeps its cost in proportion to the commands.
///
/// It starts high enough that a short run is checked after every launch.
#[derive(Clone, Copy, Debug)]
pub struct StrayWriteCredit(u64);

impl Default for StrayWriteCredit {
    fn default() -> Self {
        Self(Self::MOST)
    }
}

impl StrayWriteCredit {
    /// A read or a command takes about as long as this many bytes, however few it moves.
    const FIXED_COST: u64 = 32 << 10;
    /// Enough for 64 checks of a whole budget.
    const MOST: u64 = 64 * (StrayWriteBudget::MAX_BYTES + StrayWriteBudget::MAX_OBJECTS as u64 * Self::FIXED_COST);
    /// The check may cost one part in this many of what commands do.
    const SHARE: u64 = 8;

    /// Adds the share of a command whose own memory has these sizes.
    pub fn earn(&mut self, sizes: impl IntoIterator<Item = u64>) {
        let own = sizes.into_iter().fold(Self::FIXED_COST, u64::saturating_add);
        self.0 = self.0.saturating_add(own / Self::SHARE).min(Self::MOST);
    }

    /// Adds enough for reads of these sizes.
    pub fn add(&mut self, sizes: impl IntoIterator<Item = u64>) {
        self.0 = self.0.saturating_add(Self::cost(sizes)).min(Self::MOST);
    }

    /// Pays for reads of these sizes. `false`, and nothing is paid, if the credit is not enough for all.
    pub fn spend(&mut self, sizes: impl IntoIterator<Item = u64>) -> bool {
        self.0.checked_sub(Self::cost(sizes)).map(|left| self.0 = left).is_some()
    }

    fn cost(sizes: impl IntoIterator<Item = u64>) -> u64 {
        sizes.into_iter().map(|size| size.saturating_add(Self::FIXED_COST)).fold(0, u64::saturating_add)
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

    /// After which of so many launches on `own` bytes the whole budget is checked.
    fn checked(launches: usize, own: u64) -> Vec<usize> {
        let mut credit = StrayWriteCredit::default();
        (0..launches).filter(|_| (credit.earn([own]), credit.spend([256 << 10; 16])).1).collect()
    }

    #[test]
    fn a_short_run_is_always_checked_and_a_long_one_in_proportion_to_its_launches() {
        assert_eq!(checked(64, 4).len(), 64);
        assert_eq!(checked(100_000, 4).len(), 64 + 86);
        assert_eq!(checked(100_000, 256 << 10).len(), 64 + 781);
        assert_eq!(checked(1000, u64::MAX).len(), 1000);
    }

    #[test]
    fn sixteen_objects_are_chosen() {
        assert_eq!(chosen(&[4; 20]), [4; 16]);
    }
}
