//! Identifies the blocks of a region, reading only those whose fingerprints are new.

use crate::BLOCK;
use crate::gpu::{GpuObjects, KernelDriver, Region, SLOT_BLOCKS};
use crate::hash::{Fingerprint, HashKey};
use clreplay_format::Status;
use lru::LruCache;
use opencl_sys as cl;
use rustc_hash::{FxBuildHasher, FxHashSet};
use std::num::NonZero;
use std::ops::Range;
use std::sync::OnceLock;

/// Below this many bytes, one read costs less than a launch and two.
const MIN_SIZE: u64 = 1 << 20;

/// A gap of up to this many blocks costs less to read than to skip with a second read.
const MAX_GAP: usize = 4;

/// How many fingerprints are remembered: 14 GiB of blocks. A forgotten block costs one more read if it comes back.
const MAX_KNOWN: NonZero<usize> = NonZero::new(7 << 16).unwrap();

/// Gives the id of the block with this index and these bytes, if it should have one.
type Identify<'a, T> = &'a mut dyn FnMut(usize, &[u8]) -> Option<T>;

/// Gives ids to those of some blocks that should have one.
type IdentifyBatch<'a, T> = &'a mut dyn FnMut(&[ReadBlock<T>]);

/// A block that has been read from the device. Its bytes do not change.
pub struct ReadBlock<'a, T> {
    index: usize,
    bytes: &'a [u8],
    key: &'a HashKey,
    /// A short block has no fingerprint.
    identity: OnceLock<(T, Option<Fingerprint>)>,
}

impl<T> ReadBlock<'_, T> {
    /// Its place among the region's blocks.
    pub fn index(&self) -> usize {
        self.index
    }

    /// Its bytes.
    pub fn bytes(&self) -> &[u8] {
        self.bytes
    }

    /// Gives it an id, and takes its fingerprint. Any thread may do that.
    pub fn set_id(&self, id: T) {
        self.identity.get_or_init(|| (id, self.bytes.try_into().ok().map(|whole| self.key.fingerprint(whole))));
    }
}

/// Whether fingerprints beat a read, for this many bytes on a device of this `CL_DEVICE_TYPE`. On a CPU they never do.
pub fn is_worthwhile(device_type: u64, size: u64) -> bool {
    device_type & cl::CL_DEVICE_TYPE_CPU == 0 && size >= MIN_SIZE
}

/// Looks at the memory of one device in one context. `T` is the caller's id for a block's bytes.
///
/// An id is remembered under the fingerprint that the host takes of the very bytes that it is for. So neither memory
/// that changes during a scan nor a kernel that goes wrong can tie an id to other bytes.
pub struct Scanner<T> {
    gpu: GpuObjects,
    key: HashKey,
    known: LruCache<Fingerprint, T, FxBuildHasher>,
    /// The blocks of the last region. Most are found in the same place again, which spares looking them up.
    hashes: Vec<Fingerprint>,
    ids: Vec<Option<T>>,
}

impl<T: Copy> Scanner<T> {
    /// `None` if the kernel cannot be built or run, or gives a wrong answer. Then memory must be read whole.
    ///
    /// # Safety
    /// The context must be live and have the device. Every later call must pass the same driver.
    pub unsafe fn open(driver: &dyn KernelDriver, context: u64, device: u64) -> Option<Self> {
        let mut known = LruCache::unbounded_with_hasher(FxBuildHasher);
        known.resize(MAX_KNOWN);
        let mut scanner =
            Self { gpu: GpuObjects::default(), key: HashKey::random(), known, hashes: vec![], ids: vec![] };
        // SAFETY: the caller's promise.
        if unsafe { scanner.gpu.open(driver, context, device, &scanner.key) }.is_err() {
            scanner.close(driver);
            return None;
        }
        Some(scanner)
    }

    /// Releases its objects, which keep the context alive.
    pub fn close(self, driver: &dyn KernelDriver) {
        // SAFETY: the caller of `open` promised that this is the same driver.
        unsafe { self.gpu.close(driver) };
    }

    /// Remembers the id of some bytes, if they are a whole block.
    pub fn remember(&mut self, block: &[u8], id: T) {
        if let Ok(whole) = block.try_into() {
            self.known.put(self.key.fingerprint(whole), id);
        }
    }

    /// The id of each block of a region, where it is known. No block is read, so a short last one has none.
    ///
    /// # Safety
    /// The region must be live and in this context, and the commands that write it must have ended.
    pub unsafe fn look_up(&mut self, driver: &dyn KernelDriver, region: &Region) -> Result<&[Option<T>], Status> {
        let size = (region.range.end - region.range.start) as usize;
        // Only a whole block's id may outlast its scan.
        self.ids.truncate(self.hashes.len().min(size / BLOCK));
        self.hashes.resize(size / BLOCK, Fingerprint(Default::default()));
        self.ids.resize(size.div_ceil(BLOCK), None);
        let mut places = self.hashes.iter_mut().zip(&mut self.ids);
        let take = |hash| {
            if let Some((last, id)) = places.next().filter(|(last, id)| **last != hash || id.is_none()) {
                (*last, *id) = (hash, self.known.get(&hash).copied());
            }
        };
        // SAFETY: the caller's promise.
        unsafe { self.gpu.hash(driver, region, take) }?;
        Ok(&self.ids)
    }

    /// The id of each block of a region. Those that are not known are read, and shown to `identify` with their index.
    ///
    /// # Safety
    /// As for [`Self::look_up`].
    pub unsafe fn scan(
        &mut self,
        driver: &dyn KernelDriver,
        region: &Region,
        identify: Identify<T>,
    ) -> Result<&[Option<T>], Status> {
        let mut one_by_one = |blocks: &[ReadBlock<T>]| {
            for block in blocks {
                identify(block.index, block.bytes).inspect(|id| block.set_id(*id));
            }
        };
        // SAFETY: the caller's promise.
        unsafe { self.scan_in_batches(driver, region, &|_| true, &mut one_by_one) }
    }

    /// The same, but `identify` gets all the blocks that have arrived together, so that several threads can share them.
    /// A remembered id counts only if it still `is_valid`.
    ///
    /// # Safety
    /// As for [`Self::look_up`].
    pub unsafe fn scan_in_batches(
        &mut self,
        driver: &dyn KernelDriver,
        region: &Region,
        is_valid: &dyn Fn(&T) -> bool,
        identify: IdentifyBatch<T>,
    ) -> Result<&[Option<T>], Status> {
        // SAFETY: the caller's promise.
        unsafe { self.look_up(driver, region) }?;
        self.ids.iter_mut().for_each(|id| *id = id.filter(is_valid));
        // Of equal blocks the first is read. The others are then known, unless it got no id or changed meanwhile.
        let mut seen = FxHashSet::default();
        let (firsts, mut others): (Vec<_>, Vec<_>) = (0..self.ids.len())
            .filter(|&index| self.ids[index].is_none())
            .partition(|&index| self.hashes.get(index).is_none_or(|hash| seen.insert(*hash)));
        // SAFETY: the caller's promise.
        unsafe {
            self.read(driver, region, &firsts, identify)?;
            others.retain(|&index| {
                self.ids[index] = self.known.get(&self.hashes[index]).copied().filter(is_valid);
                self.ids[index].is_none()
            });
            self.read(driver, region, &others, identify)?;
        }
        Ok(&self.ids)
    }

    /// Reads and identifies the blocks with these rising indexes.
    unsafe fn read(
        &mut self,
        driver: &dyn KernelDriver,
        region: &Region,
        wanted: &[usize],
        identify: IdentifyBatch<T>,
    ) -> Result<(), Status> {
        let (batches, size) = (batches(wanted), (region.range.end - region.range.start) as usize);
        let mut wanted = wanted.iter().peekable();
        // Each batch is on its way into one slot while the one before is taken from the other.
        for turn in 0..=batches.len() {
            if let Some(runs) = batches.get(turn) {
                // SAFETY: the caller vouches for the region, and a batch fits a slot.
                unsafe { self.gpu.fetch(driver, region, runs, turn % 2) }?;
            }
            let Some(last) = turn.checked_sub(1) else { continue };
            // SAFETY: the caller vouches for the driver.
            let arrived = unsafe { self.gpu.wait(driver, last % 2) }?.chunks(BLOCK);
            let with_gaps = batches[last].iter().cloned().flatten().zip(arrived);
            let blocks = with_gaps.filter(|(index, _)| wanted.next_if_eq(&index).is_some()).map(|(index, bytes)| {
                let bytes = &bytes[..BLOCK.min(size - index * BLOCK)];
                ReadBlock { index, bytes, key: &self.key, identity: OnceLock::new() }
            });
            let blocks: Vec<_> = blocks.collect();
            identify(&blocks);
            for ReadBlock { index, identity, .. } in blocks {
                let Some((id, fingerprint)) = identity.into_inner() else { continue };
                self.ids[index] = Some(id);
                if let Some(fingerprint) = fingerprint {
                    self.hashes[index] = fingerprint;
                    self.known.put(fingerprint, id);
                }
            }
        }
        Ok(())
    }
}

/// Runs that cover the blocks with these rising indexes, grouped by the slot that they fill.
fn batches(wanted: &[usize]) -> Vec<Vec<Range<usize>>> {
    let (mut batches, mut room) = (Vec::<Vec<Range<usize>>>::new(), 0);
    for &index in wanted {
        if room == 0 {
            batches.push(Vec::new());
            room = SLOT_BLOCKS;
        }
        let runs = batches.last_mut().expect("there is room only in a batch");
        match runs.last_mut().filter(|run| index - run.end <= MAX_GAP.min(room - 1)) {
            Some(run) => room -= index + 1 - std::mem::replace(&mut run.end, index + 1),
            None => {
                runs.push(index..index + 1);
                room -= 1;
            }
        }
    }
    batches
}

#[test]
fn batches_cover_what_is_wanted_and_fit_their_slots() {
    for stride in 1..10 {
        let wanted: Vec<_> = (3..2000).step_by(stride).collect();
        let batches = batches(&wanted);
        assert!(batches.iter().all(|runs| runs.iter().map(Range::len).sum::<usize>() <= SLOT_BLOCKS));
        let covered: Vec<_> = batches.concat().into_iter().flatten().collect();
        assert!(covered.is_sorted_by(|a, b| a < b) && wanted.iter().all(|index| covered.contains(index)));
        assert_eq!(covered == wanted, stride == 1 || stride > MAX_GAP + 1);
    }
}
