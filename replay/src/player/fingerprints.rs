//! Tells which of the trace's blocks a GPU holds, by their fingerprints.
//!
//! Each answer is `None` where fingerprints do not apply or fail. Plain transfers then do the work.

use super::Player;
use crate::driver::Driver;
use clreplay_fingerprint::{MemoryHandle, Region, Scanner, is_worthwhile};
use clreplay_format::{Blob, BlockId, Function, Kind, ObjectId, Ranges, Status, Storage};
use opencl_sys as cl;
use rustc_hash::FxHashMap;

const BLOCK: u64 = Blob::BLOCK_SIZE as u64;

/// By context. `None` stays where a scanner has failed.
pub(super) type Scanners = FxHashMap<ObjectId, Option<Scanner<BlockId>>>;

impl clreplay_fingerprint::KernelDriver for Driver {
    unsafe fn call(&self, function: &'static Function, words: &[u64]) -> Result<u64, Status> {
        // SAFETY: the caller's promise is the same.
        unsafe { Driver::call(self, function, words) }
    }
}

impl Player<'_> {
    /// Whether an owner holds these bytes, which fit it at this offset. Only blocks not seen before are read.
    pub(super) fn equals_by_fingerprints(&mut self, owner: ObjectId, offset: u64, data: &Blob) -> Option<bool> {
        let trace = self.trace;
        self.with_scanner(owner, offset, data, |scanner, driver, region| {
            let expected: Vec<_> = data.blocks().collect();
            let mut name = |index: usize, bytes: &[u8]| {
                expected.get(index).copied().filter(|_| trace.matches(data, index as u64 * BLOCK, bytes) == Ok(true))
            };
            // SAFETY: `with_scanner` vouches for the region.
            let found = unsafe { scanner.scan(driver, region, &mut name) }?;
            Ok(found.iter().copied().eq(expected.into_iter().map(Some)))
        })
    }

    /// The parts of an owner that are not known to hold these bytes already.
    pub(super) fn stale_parts(&mut self, owner: ObjectId, offset: u64, data: &Blob, parts: &Ranges) -> Option<Ranges> {
        self.with_scanner(owner, offset, data, |scanner, driver, region| {
            // SAFETY: `with_scanner` vouches for the region.
            let found = unsafe { scanner.look_up(driver, region) }?;
            let blocks = found.iter().copied().zip(data.blocks()).zip(region.range.clone().step_by(Blob::BLOCK_SIZE));
            let wrong = blocks.filter(|((found, expected), _)| *found != Some(*expected));
            Ok(wrong.flat_map(|(_, start)| parts.within(start..start + BLOCK)).collect())
        })
    }

    /// Notes bytes that are about to be written to an owner, so that those which are blocks of `data` need never be
    /// read back. They begin at a block, `start` bytes into `data`.
    pub(super) fn remember_blocks(&mut self, owner: ObjectId, data: &Blob, start: u64, bytes: &[u8]) {
        let context = self.context_of(owner);
        let Some(Some(scanner)) = self.scanners.get_mut(&context) else { return };
        let places = data.blocks().skip((start / BLOCK) as usize).zip((start..).step_by(Blob::BLOCK_SIZE));
        for (block, (id, at)) in bytes.chunks(Blob::BLOCK_SIZE).zip(places) {
            if self.trace.matches(data, at, block) == Ok(true) {
                scanner.remember(block, id);
            }
        }
    }

    /// Gives `work` a region that is valid in the scanner's context. Callers have waited for every command.
    fn with_scanner<T>(
        &mut self,
        owner: ObjectId,
        offset: u64,
        data: &Blob,
        work: impl FnOnce(&mut Scanner<BlockId>, &Driver, &Region) -> Result<T, Status>,
    ) -> Option<T> {
        // Once there are allocations, memory may hold pointers, whose bytes here are not the trace's.
        let applies = matches!(data, Blob::Blocks { .. }) && self.relocations.to_replay.is_empty() && !self.by_maps;
        if !applies || !is_worthwhile(self.target.limit(cl::CL_DEVICE_TYPE), data.len()) {
            return None;
        }
        let memory = self.state.memory(owner).filter(|memory| matches!(memory.storage, Storage::Buffer))?;
        let holder = MemoryHandle::Buffer(self.word(None, owner).ok()?, memory.flags);
        let id = self.context_of(owner);
        let context = self.word(Some(Kind::Context), id).ok()?;
        let driver = self.driver;
        let _marked = driver.heartbeat.in_own_transfer();
        // SAFETY: the context is valid, and is for this device.
        let slot =
            self.scanners.entry(id).or_insert_with(|| unsafe { Scanner::open(driver, context, driver.device()) });
        let done = work(slot.as_mut()?, driver, &Region { holder, range: offset..offset + data.len() });
        if let Some(failed) = slot.take_if(|_| done.is_err()) {
            failed.close(driver);
        }
        done.ok()
    }
}
