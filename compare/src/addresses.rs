//! Recognises the addresses that a kernel stores, which differ from run to run.

use crate::array::{Array, ScalarSlot};
use rustc_hash::FxHashMap;

/// Whether a value is as wide and as large as an address.
pub(crate) fn may_be_address(slot: ScalarSlot, value: u64) -> bool {
    slot.scalar.size() == 8 && !slot.scalar.is_float() && value >> 32 != 0
}

/// How far an address has moved, if two values may be the same address.
pub(crate) fn shift(slot: ScalarSlot, expected: u64, actual: u64) -> Option<u64> {
    let are_addresses = may_be_address(slot, expected.max(actual)) && expected.min(actual) != 0;
    are_addresses.then(|| actual.wrapping_sub(expected))
}

/// All addresses of one object move alike. So these are the commonest shifts, one for each object whose address the
/// kernel stores. They are sorted.
pub(crate) fn shifts(array: &Array, expected: &[u8], actual: &[u8]) -> Vec<u64> {
    let mut counts: FxHashMap<u64, u64> = FxHashMap::default();
    let differing = array.differing(expected, actual).take_while(|_| array.buffer_type.addresses > 0);
    for shift in differing.filter_map(|slot| shift(slot, slot.get(expected), slot.get(actual))) {
        *counts.entry(shift).or_default() += 1;
    }
    let mut shifts: Vec<_> = counts.keys().copied().collect();
    shifts.sort_by_key(|shift| std::cmp::Reverse((counts[shift], *shift)));
    shifts.truncate(array.buffer_type.addresses);
    shifts.sort_unstable();
    shifts
}
