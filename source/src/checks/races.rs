//! Finds races among the accesses to local memory that a kernel noted.
//!
//! Two work-items race if they use the same byte between the same two barriers, and one writes it. That does not depend
//! on the order in which the device ran them. These are no races: two atomic functions; stores of the same value; a read
//! of what the reader stored itself, unless another work-item stores something else; and a read that prepares an atomic
//! function on the same address.

use super::accesses::AccessKind;
use super::origins::Origin;
use rustc_hash::{FxHashMap, FxHashSet};

/// An access to local memory. Those of one work-item are listed in the order in which it made them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct LocalAccess {
    pub site: usize,
    pub kind: AccessKind,
    pub object: Origin,
    /// It covers those parts of `size` bytes, from `offset` on, that have a bit in `mask`.
    pub offset: u32,
    pub size: u32,
    pub mask: u32,
    /// A hash of what an assignment stored.
    pub value: Option<u32>,
    pub item: u32,
    pub group: u32,
    /// How many barriers that fence local memory its work-item had passed.
    pub barriers: u32,
    pub sub_group: u32,
    pub sub_group_barriers: u32,
    /// Whether its work-item had made stores since the last barrier that are not listed.
    pub follows_unlisted_store: bool,
}

/// How many of a byte's writes an access is compared with. Neighbours in a race are nearly always among them.
const MAX_WRITES: usize = 8;

/// How many of an access's bytes are looked at.
const MAX_BYTES: usize = 256;

impl LocalAccess {
    fn bytes(&self) -> impl Iterator<Item = (Origin, u32)> {
        let parts = (0..16).filter(|part| self.mask >> part & 1 != 0);
        let offsets = parts.flat_map(|part| part * self.size..(part + 1) * self.size).take(MAX_BYTES);
        offsets.map(|within| (self.object, self.offset.wrapping_add(within)))
    }

    fn is_atomic(&self) -> bool {
        matches!(self.kind, AccessKind::AtomicRead | AccessKind::AtomicUpdate)
    }

    fn is_ordered_with(&self, other: &Self) -> bool {
        self.item == other.item
            || (self.sub_group == other.sub_group && self.sub_group_barriers != other.sub_group_barriers)
    }

    /// Whether two stores may leave the same bytes, in either order.
    fn may_equal(&self, other: &Self) -> bool {
        let has_same_shape = (self.offset, self.size, self.mask) == (other.offset, other.size, other.mask);
        let is_known_to_differ =
            has_same_shape && self.value.zip(other.value).is_some_and(|(own, others)| own != others);
        self.kind == AccessKind::Write && other.kind == AccessKind::Write && !is_known_to_differ
    }
}

/// One race for each pair of sites: a write, another access, and the offset of a byte that they share.
pub(super) fn find(mut accesses: Vec<LocalAccess>) -> Vec<(LocalAccess, LocalAccess, u32)> {
    accesses.sort_by_key(|access| (access.group, access.barriers, access.item));
    let intervals = accesses.chunk_by(|a, b| (a.group, a.barriers) == (b.group, b.barriers));
    let preparing: FxHashSet<_> = intervals.clone().flat_map(reads_before_atomics).collect();
    let (mut races, mut seen) = (Vec::new(), FxHashSet::default());
    for interval in intervals {
        let mut writes = FxHashMap::<_, Vec<&LocalAccess>>::default();
        for write in interval.iter().filter(|access| access.kind.writes()) {
            for byte in write.bytes() {
                let known = writes.entry(byte).or_default();
                // Many alike would leave no room for the one that differs.
                let alike = known.iter().filter(|it| (it.site, it.value) == (write.site, write.value)).count();
                known.extend((alike < 2 && known.len() < MAX_WRITES).then_some(write));
            }
        }
        for own_accesses in interval.chunk_by(|a, b| a.item == b.item).filter(|_| !writes.is_empty()) {
            let mut stored = FxHashSet::default();
            for access in own_accesses {
                for byte in access.bytes() {
                    let reads_own_store = access.follows_unlisted_store || stored.contains(&byte);
                    let is_harmless = |write: &LocalAccess| match access.kind {
                        _ if write.is_ordered_with(access) || (write.is_atomic() && access.is_atomic()) => true,
                        AccessKind::Read if write.is_atomic() => preparing.contains(&access.site),
                        // If the stores differ, they are a race of their own.
                        AccessKind::Read | AccessKind::AtomicRead => reads_own_store && write.kind == AccessKind::Write,
                        _ => write.may_equal(access),
                    };
                    for write in writes.get(&byte).into_iter().flatten().filter(|write| !is_harmless(write)) {
                        if seen.insert((write.site.min(access.site), write.site.max(access.site))) {
                            races.push((**write, *access, byte.1));
                        }
                    }
                    stored.extend((access.kind == AccessKind::Write).then_some(byte));
                }
            }
        }
    }
    races
}

/// The sites at which a work-item reads what it then changes atomically, as before `atomic_cmpxchg` or `atomic_max`.
fn reads_before_atomics(interval: &[LocalAccess]) -> Vec<usize> {
    let (mut sites, mut last_reads) = (Vec::new(), FxHashMap::default());
    let has_atomics = interval.iter().any(LocalAccess::is_atomic);
    for access in interval.iter().filter(|_| has_atomics) {
        let place = (access.item, access.object, access.offset);
        match access.kind {
            AccessKind::Read => _ = last_reads.insert(place, access.site),
            AccessKind::AtomicUpdate => sites.extend(last_reads.remove(&place)),
            _ => {}
        }
    }
    sites
}

#[cfg(test)]
mod tests {
    use super::*;
    use AccessKind::{AtomicUpdate, Read, Update, Write};

    /// An access to the first `int` of a variable. Each kind has a site of its own.
    fn by(item: u32, kind: AccessKind) -> LocalAccess {
        LocalAccess {
            site: kind as usize,
            kind,
            object: Origin::Variable(0),
            offset: 0,
            size: 4,
            mask: 1,
            value: None,
            item,
            group: 0,
            barriers: 0,
            sub_group: 0,
            sub_group_barriers: 0,
            follows_unlisted_store: false,
        }
    }

    fn store(item: u32, value: u32) -> LocalAccess {
        LocalAccess { value: Some(value), ..by(item, Write) }
    }

    fn races(accesses: &[LocalAccess]) -> bool {
        !find(accesses.to_vec()).is_empty()
    }

    #[test]
    fn a_write_races_with_another_work_items_access_in_either_order() {
        for other in [by(1, Read), by(1, Update), by(1, AtomicUpdate), store(1, 8)] {
            assert!(races(&[store(0, 7), other]) && races(&[other, store(2, 7)]), "{other:?}");
            assert!(!races(&[store(1, 7), other]), "{other:?}");
        }
        assert!(races(&[by(0, Update), by(1, Update)]));
        assert!(races(&[by(0, AtomicUpdate), by(0, Read), by(1, AtomicUpdate)]));
        assert!(races(&[store(0, 7), by(1, Read), store(1, 7)]));
    }

    #[test]
    fn barriers_groups_and_other_bytes_keep_accesses_apart() {
        let read = by(1, Read);
        let apart = [
            LocalAccess { barriers: 1, ..read },
            LocalAccess { sub_group_barriers: 1, ..read },
            LocalAccess { group: 1, ..read },
            LocalAccess { mask: 2, ..read },
            LocalAccess { object: Origin::Argument(0), ..read },
        ];
        apart.into_iter().for_each(|read| assert!(!races(&[store(0, 7), read]), "{read:?}"));
        assert!(races(&[store(0, 7), LocalAccess { sub_group: 1, sub_group_barriers: 1, ..read }]));
        assert!(races(&[store(0, 7), LocalAccess { offset: 3, size: 1, ..read }]));
    }

    #[test]
    fn atomics_and_equal_stores_do_not_race() {
        assert!(!races(&[by(0, Read), by(0, AtomicUpdate), by(1, AtomicUpdate), by(2, Read)]));
        assert!(!races(&[store(0, 7), by(0, Read), store(1, 7), by(1, Read)]));
        let mut many: Vec<_> = (0..100).map(|item| store(item, 7)).collect();
        assert!(!races(&many));
        many.push(store(100, 8));
        assert!(races(&many));
    }
}
