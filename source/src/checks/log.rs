//! Lays out the log in which a checked kernel reports. Positions count `uint`s.
//!
//! It has a header; spare memory, to which accesses are redirected; the extent of each argument; the lowest work-item
//! that has gone out of bounds at each site; and three kinds of lists: of those faults, of accesses to local memory, and
//! of the barriers that work-items reached. Sizes that depend on the launch are in the header, so that a driver's cache
//! serves other launches of the kernel.

use std::ops::Range;

const FAULT_COUNT: usize = 0;
const LOCAL_COUNTS: usize = 1;
const LOCAL_LISTS: usize = 3;
const LOCAL_START: usize = 4;
const LOCAL_CAPACITY: usize = 5;
const PATH_COUNT: usize = 6;
const PATH_START: usize = 7;
const PATH_CAPACITY: usize = 8;
const PATH_SPACING: usize = 9;

/// It is aligned for any type.
const SPARE: usize = 32;

const FAULT_CAPACITY: usize = 4096;
pub(super) const RECORD_WORDS: usize = 8;
pub(super) const PATH_WORDS: usize = 16;

/// How many accesses to local memory a work-item notes at one site, and how many a list holds.
const MAX_PER_SITE: u64 = 48;
const MAX_LOCAL_RECORDS: u64 = 1 << 17;

/// About how many work-items note their barriers. The last work-group always does, and none is larger than the second.
const MAX_PATHS: u64 = 1 << 16;
const MAX_GROUP_SIZE: u64 = 1 << 13;

/// After this many accesses out of bounds, a work-item leaves its loops.
const MAX_FAULTS: usize = 4096;

/// The bits that tell a hook about its site. A store is a write that is not atomic, and does not read first.
pub(super) const WRITES: u32 = 1;
pub(super) const STORES: u32 = 2;
pub(super) const IS_BOUNDED: u32 = 4;
pub(super) const MAY_RACE: u32 = 8;

/// Above those are the bits that must be zeros in the address, if the copy checks that.
pub(super) const ALIGNMENT_SHIFT: u32 = 4;

/// What a fault's record has in place of a [`Handling`] if its address is not aligned.
pub(super) const MISALIGNED: u32 = 0xFF;

/// What became of an access out of bounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handling {
    /// It is a read that is partly inside its object, and was made.
    Made,
    /// It went to spare memory.
    Redirected,
    /// It was left out.
    Dropped,
}

/// What a log must have room for.
pub(super) struct LogNeeds {
    pub spare_bytes: usize,
    pub arguments: usize,
    pub sites: usize,
    pub local_sites: usize,
    pub notes_barriers: bool,
    pub work_items: u64,
}

#[derive(Clone, Debug)]
pub(super) struct LogLayout {
    pub extents: usize,
    lowest: usize,
    faults: usize,
    local: usize,
    local_capacity: usize,
    paths: usize,
    path_capacity: usize,
    path_spacing: u32,
}

impl LogLayout {
    pub fn new(needs: &LogNeeds) -> Self {
        let extents = SPARE + needs.spare_bytes / 4;
        let lowest = extents + 4 * needs.arguments;
        // Each record is aligned as a `uint8`.
        let faults = (lowest + needs.sites).next_multiple_of(RECORD_WORDS);
        let local = faults + FAULT_CAPACITY * RECORD_WORDS;
        let accesses = needs.work_items.saturating_mul(needs.local_sites as u64 * MAX_PER_SITE);
        let local_capacity = accesses.min(MAX_LOCAL_RECORDS) as usize;
        let paths = local + LOCAL_LISTS * local_capacity * RECORD_WORDS;
        let path_capacity = if needs.notes_barriers { needs.work_items.min(MAX_PATHS + 2 * MAX_GROUP_SIZE) } else { 0 };
        let path_spacing = needs.work_items.div_ceil(MAX_PATHS).clamp(1, u32::MAX.into()) as u32;
        let path_capacity = path_capacity as usize;
        Self { extents, lowest, faults, local, local_capacity, paths, path_capacity, path_spacing }
    }

    pub fn spare_bytes(&self) -> Range<usize> {
        4 * SPARE..4 * self.extents
    }

    /// The macros that checks.cl needs.
    pub fn macros(&self) -> String {
        let values = [
            ("FAULT_COUNT", FAULT_COUNT),
            ("LOCAL_COUNTS", LOCAL_COUNTS),
            ("LOCAL_START", LOCAL_START),
            ("LOCAL_CAPACITY", LOCAL_CAPACITY),
            ("PATH_COUNT", PATH_COUNT),
            ("PATH_START", PATH_START),
            ("PATH_CAPACITY", PATH_CAPACITY),
            ("PATH_SPACING", PATH_SPACING),
            ("PATH_WORDS", PATH_WORDS),
            ("SPARE", SPARE),
            ("SPARE_SIZE", self.spare_bytes().len()),
            ("LOWEST", self.lowest),
            ("FAULTS", self.faults),
            ("FAULT_CAPACITY", FAULT_CAPACITY),
            ("MAX_FAULTS", MAX_FAULTS),
            ("MAX_PER_SITE", MAX_PER_SITE as usize),
            ("WRITES", WRITES as usize),
            ("STORES", STORES as usize),
            ("IS_BOUNDED", IS_BOUNDED as usize),
            ("MAY_RACE", MAY_RACE as usize),
            ("ALIGNMENT_SHIFT", ALIGNMENT_SHIFT as usize),
            ("MISALIGNED", MISALIGNED as usize),
            ("MADE", Handling::Made as usize),
            ("REDIRECTED", Handling::Redirected as usize),
            ("DROPPED", Handling::Dropped as usize),
        ];
        values.map(|(name, value)| format!("#define CLREPLAY_{name} {value}u\n")).concat()
    }

    /// The same, with no room for accesses to local memory or for barriers.
    pub fn without_lists(&self) -> Self {
        Self { local_capacity: 0, paths: self.local, path_capacity: 0, ..*self }
    }

    /// The log before a launch. It holds each extent as its start and its size.
    pub fn initial(&self, extents: &[Range<i64>]) -> Vec<u8> {
        let extents = extents.iter().flat_map(|extent| [extent.start as u64, extent.end.abs_diff(extent.start)]);
        let mut log = vec![0; 4 * (self.paths + self.path_capacity * PATH_WORDS)];
        let header = [
            (LOCAL_START, self.local as u32),
            (LOCAL_CAPACITY, self.local_capacity as u32),
            (PATH_START, self.paths as u32),
            (PATH_CAPACITY, self.path_capacity as u32),
            (PATH_SPACING, self.path_spacing),
        ];
        header.into_iter().for_each(|(at, value)| log[4 * at..][..4].copy_from_slice(&value.to_le_bytes()));
        let places = log[4 * self.extents..4 * self.lowest].as_chunks_mut().0;
        places.iter_mut().zip(extents).for_each(|(place, value)| *place = value.to_le_bytes());
        log
    }

    pub fn faults(&self, log: &[u8]) -> Vec<[u32; RECORD_WORDS]> {
        records(log, FAULT_COUNT, self.faults, FAULT_CAPACITY)
    }

    pub fn local_accesses(&self, log: &[u8]) -> Vec<[u32; RECORD_WORDS]> {
        let (start, capacity) = (self.local, self.local_capacity);
        let list = |list| records(log, LOCAL_COUNTS + list, start + list * capacity * RECORD_WORDS, capacity);
        (0..LOCAL_LISTS).flat_map(list).collect()
    }

    pub fn paths(&self, log: &[u8]) -> Vec<[u32; PATH_WORDS]> {
        records(log, PATH_COUNT, self.paths, self.path_capacity)
    }
}

/// The records of a list. A kernel may have left anything in the log.
fn records<const N: usize>(log: &[u8], counter: usize, start: usize, capacity: usize) -> Vec<[u32; N]> {
    let words = log.as_chunks::<4>().0;
    let count = words.get(counter).map_or(0, |word| u32::from_le_bytes(*word) as usize).min(capacity);
    let all = words.get(start..).unwrap_or_default().as_chunks::<N>().0;
    all.iter().take(count).map(|record| record.map(u32::from_le_bytes)).collect()
}
