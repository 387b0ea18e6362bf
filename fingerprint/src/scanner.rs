//! Names the blocks of a region, reading only those that it has not met.

use crate::BLOCK;
use crate::device::{Device, Driver, Region, TRAY_BLOCKS};
use crate::key::{Fingerprint, Key};
use crate::names::Names;
use clreplay_format::Status;
use opencl_sys as cl;
use rustc_hash::FxHashSet;
use std::ops::Range;

/// Below this many bytes, one read costs less than a launch and two.
const SMALLEST: u64 = 1 << 20;

/// A gap of up to this many blocks costs less to read than to ask round.
const GAP: usize = 4;

/// Whether fingerprints pay, for this many bytes on a device of this `CL_DEVICE_TYPE`. A CPU's memory is faster to read.
pub fn pays(device_type: u64, size: u64) -> bool {
    device_type & cl::CL_DEVICE_TYPE_CPU == 0 && size >= SMALLEST
}

/// Looks at the memory of one device in one context. `T` is what its user calls a block's bytes.
///
/// A name is remembered under the fingerprint that the host takes of the very bytes that were named. So neither memory
/// that changes during a scan nor a kernel that goes wrong can tie a name to other bytes.
pub struct Scanner<T> {
    device: Device,
    key: Key,
    names: Names<T>,
    /// The blocks of the last region. Most are met in the same place again, which spares looking them up.
    prints: Vec<Fingerprint>,
    held: Vec<Option<T>>,
}

impl<T: Copy> Scanner<T> {
    /// `None` if the kernel cannot be built or run, or gives a wrong answer. Then memory must be read whole.
    ///
    /// # Safety
    /// The context must be live and have the device. Every later call must pass the same driver.
    pub unsafe fn open(driver: &dyn Driver, context: u64, device: u64) -> Option<Self> {
        let mut scanner = Self {
            device: Device::default(),
            key: Key::random(),
            names: Names::new(),
            prints: Vec::new(),
            held: Vec::new(),
        };
        // SAFETY: the caller's promise.
        if unsafe { scanner.device.open(driver, context, device, &scanner.key) }.is_err() {
            scanner.close(driver);
            return None;
        }
        Some(scanner)
    }

    /// Releases its objects, which keep the context alive.
    pub fn close(self, driver: &dyn Driver) {
        self.device.close(driver);
    }

    /// Remembers the name of some bytes, if they are a whole block.
    pub fn learn(&mut self, block: &[u8], name: T) {
        if let Ok(whole) = block.try_into() {
            self.names.insert(self.key.fingerprint(whole), name);
        }
    }

    /// The name of each block of a region, where it is known. No block is read, so a short last one has none.
    ///
    /// # Safety
    /// The region must be live and in this context, and the commands that write it must have ended.
    pub unsafe fn recognise(&mut self, driver: &dyn Driver, region: &Region) -> Result<&[Option<T>], Status> {
        let size = (region.range.end - region.range.start) as usize;
        // Only a whole block's name may outlast its scan.
        self.held.truncate(self.prints.len().min(size / BLOCK));
        self.prints.resize(size / BLOCK, Fingerprint(Default::default()));
        self.held.resize(size.div_ceil(BLOCK), None);
        let mut places = self.prints.iter_mut().zip(&mut self.held);
        let take = |print| {
            if let Some((last, held)) = places.next().filter(|(last, held)| **last != print || held.is_none()) {
                (*last, *held) = (print, self.names.get(&print));
            }
        };
        // SAFETY: the caller's promise.
        unsafe { self.device.fingerprint(driver, region, take) }?;
        Ok(&self.held)
    }

    /// The name of each block of a region. Those that are not known are read, and shown to `name` with their index.
    ///
    /// # Safety
    /// As for [`Self::recognise`].
    pub unsafe fn scan(
        &mut self,
        driver: &dyn Driver,
        region: &Region,
        name: &mut dyn FnMut(usize, &[u8]) -> Option<T>,
    ) -> Result<&[Option<T>], Status> {
        // SAFETY: the caller's promise.
        unsafe { self.recognise(driver, region) }?;
        // Of equal blocks the first is read. The others are then known, unless it got no name or changed meanwhile.
        let mut seen = FxHashSet::default();
        let (firsts, mut others): (Vec<_>, Vec<_>) = (0..self.held.len())
            .filter(|&index| self.held[index].is_none())
            .partition(|&index| self.prints.get(index).is_none_or(|print| seen.insert(*print)));
        // SAFETY: the caller's promise.
        unsafe {
            self.read(driver, region, &firsts, name)?;
            others.retain(|&index| {
                self.held[index] = self.names.get(&self.prints[index]);
                self.held[index].is_none()
            });
            self.read(driver, region, &others, name)?;
        }
        Ok(&self.held)
    }

    /// Reads and names the blocks with these rising indexes.
    unsafe fn read(
        &mut self,
        driver: &dyn Driver,
        region: &Region,
        wanted: &[usize],
        name: &mut dyn FnMut(usize, &[u8]) -> Option<T>,
    ) -> Result<(), Status> {
        let (loads, size) = (loads(wanted), (region.range.end - region.range.start) as usize);
        let mut wanted = wanted.iter().peekable();
        for turn in 0..=loads.len() {
            if let Some(runs) = loads.get(turn) {
                // SAFETY: the caller vouches for the region, and a load fits a tray.
                unsafe { self.device.fetch(driver, region, runs, turn % 2) }?;
            }
            let Some(last) = turn.checked_sub(1) else { continue };
            let arrived = self.device.wait(driver, last % 2)?.chunks(BLOCK);
            for (index, block) in loads[last].iter().cloned().flatten().zip(arrived) {
                if wanted.next_if_eq(&&index).is_some() {
                    let block = &block[..BLOCK.min(size - index * BLOCK)];
                    self.held[index] = name(index, block);
                    if let (Some(name), Ok(whole)) = (self.held[index], block.try_into()) {
                        self.prints[index] = self.key.fingerprint(whole);
                        self.names.insert(self.prints[index], name);
                    }
                }
            }
        }
        Ok(())
    }
}

/// Runs that cover the blocks with these rising indexes, grouped by the trayful.
fn loads(wanted: &[usize]) -> Vec<Vec<Range<usize>>> {
    let (mut loads, mut room) = (Vec::<Vec<Range<usize>>>::new(), 0);
    for &index in wanted {
        if room == 0 {
            loads.push(Vec::new());
            room = TRAY_BLOCKS;
        }
        let runs = loads.last_mut().expect("there is room only in a load");
        match runs.last_mut().filter(|run| index - run.end <= GAP.min(room - 1)) {
            Some(run) => room -= index + 1 - std::mem::replace(&mut run.end, index + 1),
            None => {
                runs.push(index..index + 1);
                room -= 1;
            }
        }
    }
    loads
}

#[test]
fn loads_cover_what_is_wanted_and_fit_their_trays() {
    for stride in 1..10 {
        let wanted: Vec<_> = (3..2000).step_by(stride).collect();
        let loads = loads(&wanted);
        assert!(loads.iter().all(|runs| runs.iter().map(Range::len).sum::<usize>() <= TRAY_BLOCKS));
        let covered: Vec<_> = loads.concat().into_iter().flatten().collect();
        assert!(covered.is_sorted_by(|a, b| a < b) && wanted.iter().all(|index| covered.contains(index)));
        assert_eq!(covered == wanted, stride == 1 || stride > GAP + 1);
    }
}
