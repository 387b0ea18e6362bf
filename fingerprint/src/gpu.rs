//! Runs the fingerprint kernel on a GPU, and reads blocks back from it.

use crate::BLOCK;
use crate::hash::{Fingerprint, HashKey};
use clreplay_format::functions::*;
use clreplay_format::{Function, Status};
use opencl_sys as cl;
use std::ops::Range;

type Result<T = ()> = std::result::Result<T, Status>;

const SOURCE: &str = include_str!("fingerprint.cl");

/// The work-items that share a block.
const GROUP: u64 = 64;

/// Reads land in one of two slots of pinned host memory, of this many blocks. While the host works on one, the
/// device fills the other.
pub(crate) const SLOT_BLOCKS: usize = 128;
const SLOT_BYTES: usize = SLOT_BLOCKS * BLOCK;

/// The most blocks whose fingerprints are fetched at once.
const MAX_BATCH: usize = SLOT_BYTES / size_of::<Fingerprint>();

/// A way to call OpenCL that the app does not see.
pub trait KernelDriver {
    /// Makes a call, and gives the word that it returned. Arguments that are left off are zero.
    ///
    /// # Safety
    /// The words must be what the function's parameters take.
    unsafe fn call(&self, function: &'static Function, words: &[u64]) -> Result<u64>;
}

/// A buffer or an SVM allocation.
#[derive(Clone, Copy)]
pub enum MemoryHandle {
    /// The buffer with this handle and these `CL_MEM_` flags.
    Buffer(u64, u64),
    /// The SVM allocation at this address.
    Svm(u64),
}

/// A buffer or an allocation, with an offset into it.
type HandleOffset = (MemoryHandle, u64);

/// Consecutive bytes on a device.
#[derive(Clone)]
pub struct Region {
    /// The buffer or allocation.
    pub holder: MemoryHandle,
    /// Where they lie in it.
    pub range: Range<u64>,
}

impl Region {
    fn has_flag(&self, flags: u64) -> bool {
        matches!(self.holder, MemoryHandle::Buffer(_, has) if has & flags != 0)
    }

    /// The offset and the size of some of its blocks, of which the last may be short.
    fn offset_and_size(&self, blocks: &Range<usize>) -> (u64, u64) {
        let [start, end] = [blocks.start, blocks.end].map(|block| self.range.start + (block * BLOCK) as u64);
        (start, end.min(self.range.end) - start)
    }
}

pub(crate) fn word<T: ?Sized>(pointer: *const T) -> u64 {
    pointer.cast::<u8>().expose_provenance() as u64
}

/// Calls a function that returns a status.
pub(crate) unsafe fn run(driver: &dyn KernelDriver, function: &'static Function, words: &[u64]) -> Result {
    // SAFETY: the caller vouches for the words.
    let status = Status(unsafe { driver.call(function, words) }? as i32);
    if status.is_success() { Ok(()) } else { Err(status) }
}

/// Calls a function whose last parameter, which is left off, receives the status.
pub(crate) unsafe fn create(driver: &dyn KernelDriver, function: &'static Function, words: &[u64]) -> Result<u64> {
    let mut status = cl::CL_SUCCESS;
    // SAFETY: the caller vouches for the words, and the status outlives the call.
    let made = unsafe { driver.call(function, &[words, &[word(&raw mut status)]].concat()) }?;
    match status {
        cl::CL_SUCCESS if made != 0 => Ok(made),
        cl::CL_SUCCESS => Err(Status(cl::CL_OUT_OF_RESOURCES)),
        _ => Err(Status(status)),
    }
}

/// The scanner's OpenCL objects. Its queue is in order and without profiling, so no event of the app's times its work.
///
/// Each `unsafe` method needs the driver that `open` was given, and a region that is live in the same context.
#[derive(Default)]
pub(crate) struct GpuObjects {
    /// Each object, with the function that releases it.
    owned: Vec<(&'static Function, u64)>,
    queue: u64,
    kernel: u64,
    /// Bytes are copied here first if their buffer's flags forbid a kernel, or the host, to read them.
    staging: u64,
    results: u64,
    pinned: u64,
    /// The address at which `pinned` is mapped: two slots.
    slots: u64,
    /// The event of the last read into each slot, until it is waited for.
    last_reads: [u64; 2],
    /// Added to the results of each batch, so that those of a launch that did nothing match no block.
    salt: u64,
}

impl GpuObjects {
    /// Makes the objects, and tests the kernel. Whether or not that succeeds, [`Self::close`] must follow.
    pub unsafe fn open(&mut self, driver: &dyn KernelDriver, context: u64, device: u64, key: &HashKey) -> Result {
        let (source, length) = (SOURCE.as_ptr(), SOURCE.len());
        let options = format!("-w -DBLOCK={BLOCK} -DGROUP={GROUP}\0");
        let sample: Vec<u8> =
            HashKey::random().words().iter().cycle().take(SLOT_BYTES / 4).flat_map(|it| it.to_le_bytes()).collect();
        // SAFETY: the caller vouches for the two handles. Each pointer outlives its call, and has the size that is passed.
        unsafe {
            let mut own = |function, release, words: &[u64]| {
                create(driver, function, words).inspect(|made| self.owned.push((release, *made)))
            };
            self.queue = own(&clCreateCommandQueue, &clReleaseCommandQueue, &[context, device, 0])?;
            let program =
                own(&clCreateProgramWithSource, &clReleaseProgram, &[context, 1, word(&source), word(&length)])?;
            run(driver, &clBuildProgram, &[program, 1, word(&device), word(options.as_ptr())])?;
            self.kernel = own(&clCreateKernel, &clReleaseKernel, &[program, word(c"clreplay_fingerprint".as_ptr())])?;
            let mut buffer = |flags, size: usize, host| {
                own(&clCreateBuffer, &clReleaseMemObject, &[context, flags, size as u64, host])
            };
            let key_buffer = buffer(cl::CL_MEM_COPY_HOST_PTR, size_of_val(key.words()), word(key.words()))?;
            self.staging = buffer(cl::CL_MEM_COPY_HOST_PTR, SLOT_BYTES, word(&sample[..]))?;
            self.results = buffer(cl::CL_MEM_READ_WRITE, SLOT_BYTES, 0)?;
            self.pinned = buffer(cl::CL_MEM_ALLOC_HOST_PTR, 2 * SLOT_BYTES, 0)?;
            let (blocking, both_ways) = (cl::CL_TRUE.into(), cl::CL_MAP_READ | cl::CL_MAP_WRITE);
            let map = [self.queue, self.pinned, blocking, both_ways, 0, 2 * SLOT_BYTES as u64, 0, 0, 0];
            self.slots = create(driver, &clEnqueueMapBuffer, &map)?;
            self.set(driver, 2, key_buffer)?;
            self.set(driver, 3, self.results)?;
            // The kernel has one path for aligned blocks, and one for the rest.
            for start in [0, 3] {
                let (holder, range) = (MemoryHandle::Buffer(self.staging, 0), start..start + 3 * BLOCK as u64);
                let mut found = Vec::new();
                self.hash(driver, &Region { holder, range }, |hash| found.push(hash))?;
                let blocks = &sample[start as usize..].as_chunks().0[..3];
                if !blocks.iter().map(|block| key.fingerprint(block)).eq(found) {
                    return Err(Status(cl::CL_INVALID_KERNEL));
                }
            }
        }
        Ok(())
    }

    pub unsafe fn close(mut self, driver: &dyn KernelDriver) {
        // SAFETY: these are its own objects, each released once, and nothing uses the slots after this.
        unsafe {
            (0..2).for_each(|slot| _ = self.wait(driver, slot));
            if self.slots != 0 {
                _ = run(driver, &clEnqueueUnmapMemObject, &[self.queue, self.pinned, self.slots]);
                _ = run(driver, &clFinish, &[self.queue]);
            }
            self.owned.iter().rev().for_each(|(release, object)| _ = run(driver, release, &[*object]));
        }
    }

    /// Gives the fingerprint of each whole block of a region, in order.
    pub unsafe fn hash(
        &mut self,
        driver: &dyn KernelDriver,
        region: &Region,
        mut take: impl FnMut(Fingerprint),
    ) -> Result {
        let is_staged = region.has_flag(cl::CL_MEM_WRITE_ONLY);
        for batch in chunks(0..((region.range.end - region.range.start) / BLOCK as u64) as usize, MAX_BATCH) {
            self.salt += 1;
            let salt = self.salt;
            // SAFETY: the caller vouches for the region. The staging buffer has room for a slot's blocks, and the results
            // and a slot each have room for a batch's fingerprints.
            let salted = unsafe {
                self.set(driver, 5, salt)?;
                for blocks in chunks(batch.clone(), if is_staged { SLOT_BLOCKS } else { MAX_BATCH }) {
                    let (holder, offset) = self.readable(driver, region, &blocks, is_staged)?;
                    match holder {
                        MemoryHandle::Buffer(buffer, _) => self.set(driver, 0, buffer)?,
                        MemoryHandle::Svm(address) => {
                            run(driver, &clSetKernelArgSVMPointer, &[self.kernel, 0, address])?
                        }
                    }
                    self.set(driver, 1, offset)?;
                    self.set(driver, 4, (blocks.start - batch.start) as u64)?;
                    let (items, group) = (blocks.len() as u64 * GROUP, GROUP);
                    run(driver, &clEnqueueNDRangeKernel, &[self.queue, self.kernel, 1, 0, word(&items), word(&group)])?;
                }
                let size = (batch.len() * size_of::<Fingerprint>()) as u64;
                self.read(driver, (MemoryHandle::Buffer(self.results, 0), 0), size, 0, 0)?;
                self.wait(driver, 0)?.get(..size as usize).ok_or(Status(cl::CL_INVALID_EVENT))?
            };
            for lanes in salted.as_chunks().0.as_chunks().0 {
                take(Fingerprint(lanes.map(|lane| u64::from_le_bytes(lane).wrapping_sub(salt))));
            }
        }
        Ok(())
    }

    /// Starts to read runs of blocks into a slot, one after another. They must fit it.
    pub unsafe fn fetch(
        &mut self,
        driver: &dyn KernelDriver,
        region: &Region,
        runs: &[Range<usize>],
        slot: usize,
    ) -> Result {
        let (is_staged, mut at) = (region.has_flag(cl::CL_MEM_HOST_NO_ACCESS | cl::CL_MEM_HOST_WRITE_ONLY), 0);
        // SAFETY: the caller vouches for the region and the runs.
        unsafe {
            for blocks in runs {
                let source = self.readable(driver, region, blocks, is_staged)?;
                self.read(driver, source, region.offset_and_size(blocks).1, slot, at)?;
                at += blocks.len() * BLOCK;
            }
            run(driver, &clFlush, &[self.queue])
        }
    }

    /// A slot's bytes, once they have arrived.
    pub unsafe fn wait(&mut self, driver: &dyn KernelDriver, slot: usize) -> Result<&[u8]> {
        let event = std::mem::take(&mut self.last_reads[slot]);
        if event == 0 {
            return Ok(&[]);
        }
        // SAFETY: the event is its own. It is of the last read into the slot, and the next needs `&mut self`.
        unsafe {
            let ended = run(driver, &clWaitForEvents, &[1, word(&event)]);
            _ = run(driver, &clReleaseEvent, &[event]);
            ended.map(|()| std::slice::from_raw_parts(self.slot(slot) as *const u8, SLOT_BYTES))
        }
    }

    fn slot(&self, slot: usize) -> u64 {
        self.slots + (slot * SLOT_BYTES) as u64
    }

    /// Where some blocks can be read: in place, or as a copy in the staging buffer.
    unsafe fn readable(
        &self,
        driver: &dyn KernelDriver,
        region: &Region,
        blocks: &Range<usize>,
        is_staged: bool,
    ) -> Result<HandleOffset> {
        let (offset, size) = region.offset_and_size(blocks);
        let (MemoryHandle::Buffer(buffer, _), true) = (region.holder, is_staged) else {
            return Ok((region.holder, offset));
        };
        // SAFETY: the caller vouches for the region. The queue is in order, so the staging buffer's last use comes first.
        unsafe { run(driver, &clEnqueueCopyBuffer, &[self.queue, buffer, self.staging, offset, 0, size]) }?;
        Ok((MemoryHandle::Buffer(self.staging, 0), 0))
    }

    /// Starts a read into a slot, `at` bytes from its start.
    unsafe fn read(
        &mut self,
        driver: &dyn KernelDriver,
        from: HandleOffset,
        size: u64,
        slot: usize,
        at: usize,
    ) -> Result {
        assert!(slot < 2 && at + size as usize <= SLOT_BYTES);
        let (to, mut event) = (self.slot(slot) + at as u64, 0u64);
        let out = word(&raw mut event);
        // SAFETY: the caller vouches for the source, and the slot has room. The earlier event is its own.
        unsafe {
            match from {
                (MemoryHandle::Buffer(buffer, _), offset) => {
                    run(driver, &clEnqueueReadBuffer, &[self.queue, buffer, 0, offset, size, to, 0, 0, out])
                }
                (MemoryHandle::Svm(base), offset) => {
                    run(driver, &clEnqueueSVMMemcpy, &[self.queue, 0, to, base + offset, size, 0, 0, out])
                }
            }?;
            match std::mem::replace(&mut self.last_reads[slot], event) {
                0 => Ok(()),
                earlier => run(driver, &clReleaseEvent, &[earlier]),
            }
        }
    }

    /// Sets an argument of the kernel, each of which is a handle or a `ulong`.
    unsafe fn set(&self, driver: &dyn KernelDriver, index: u64, value: u64) -> Result {
        // SAFETY: the value has eight bytes, and the caller vouches for it if it is a handle.
        unsafe { run(driver, &clSetKernelArg, &[self.kernel, index, 8, word(&value)]) }
    }
}

/// A range in pieces of at most `step`.
fn chunks(range: Range<usize>, step: usize) -> impl Iterator<Item = Range<usize>> {
    range.clone().step_by(step).map(move |start| start..range.end.min(start + step))
}
