//! The OpenCL objects that fingerprint and fetch blocks.

use crate::BLOCK;
use crate::key::{Fingerprint, Key};
use clreplay_format::functions::*;
use clreplay_format::{Function, Status};
use opencl_sys as cl;
use std::ops::Range;

const SOURCE: &str = include_str!("fingerprint.cl");

/// The work-items that share a block.
const GROUP: u64 = 64;

/// The blocks that one tray holds. While the host works on one tray, the device fills the other.
pub(crate) const TRAY_BLOCKS: usize = 128;
const TRAY: usize = TRAY_BLOCKS * BLOCK;

/// The most blocks whose fingerprints are fetched at once.
const BATCH: usize = TRAY / size_of::<Fingerprint>();

/// A way to call OpenCL that the app does not see.
pub trait Driver {
    /// Makes a call, and gives the word that it returned. Arguments that are left off are zero.
    ///
    /// # Safety
    /// The words must be what the function's parameters take.
    unsafe fn call(&self, function: &'static Function, words: &[u64]) -> Result<u64, Status>;
}

/// What holds some bytes.
#[derive(Clone, Copy)]
pub enum Holder {
    /// The buffer with this handle and these `CL_MEM_` flags.
    Buffer(u64, u64),
    /// The SVM allocation at this address.
    Svm(u64),
}

/// Consecutive bytes on a device.
#[derive(Clone)]
pub struct Region {
    /// What holds them.
    pub holder: Holder,
    /// Where they lie in it.
    pub range: Range<u64>,
}

impl Region {
    fn has_flag(&self, flags: u64) -> bool {
        matches!(self.holder, Holder::Buffer(_, has) if has & flags != 0)
    }

    /// The offset and the size of some of its blocks, of which the last may be short.
    fn place(&self, blocks: &Range<usize>) -> (u64, u64) {
        let [start, end] = [blocks.start, blocks.end].map(|block| self.range.start + (block * BLOCK) as u64);
        (start, end.min(self.range.end) - start)
    }
}

fn word<T: ?Sized>(pointer: *const T) -> u64 {
    pointer.cast::<u8>().expose_provenance() as u64
}

fn checked(status: i32) -> Result<(), Status> {
    if status == cl::CL_SUCCESS { Ok(()) } else { Err(Status(status)) }
}

/// Calls a function that returns a status.
unsafe fn run(driver: &dyn Driver, function: &'static Function, words: &[u64]) -> Result<(), Status> {
    // SAFETY: the caller vouches for the words.
    checked(unsafe { driver.call(function, words) }? as i32)
}

/// Calls a function whose last parameter, which is left off, receives the status.
unsafe fn make(driver: &dyn Driver, function: &'static Function, words: &[u64]) -> Result<u64, Status> {
    let mut status = cl::CL_SUCCESS;
    // SAFETY: the caller vouches for the words, and the status outlives the call.
    let made = unsafe { driver.call(function, &[words, &[word(&raw mut status)]].concat()) }?;
    checked(status).and(if made == 0 { Err(Status(cl::CL_OUT_OF_RESOURCES)) } else { Ok(made) })
}

/// Its queue is its own, in order and without profiling, so no event of the app's times its work.
#[derive(Default)]
pub(crate) struct Device {
    /// Each object, with the function that releases it.
    owned: Vec<(&'static Function, u64)>,
    queue: u64,
    kernel: u64,
    /// Where bytes pass through that kernels, or the host, may not read where they are.
    stage: u64,
    results: u64,
    pinned: u64,
    /// The address at which `pinned` is mapped: two trays.
    trays: u64,
    /// The event of the last read into each tray, until it is waited for.
    arriving: [u64; 2],
    /// Added to the results of each batch, so that those of a launch that did nothing match no block.
    salt: u64,
}

impl Device {
    /// Makes the objects, and tests the kernel. Whether or not that succeeds, [`Self::close`] must follow.
    pub unsafe fn open(&mut self, driver: &dyn Driver, context: u64, device: u64, key: &Key) -> Result<(), Status> {
        let (source, length) = (SOURCE.as_ptr(), SOURCE.len());
        let options = format!("-w -DBLOCK={BLOCK} -DGROUP={GROUP}\0");
        let sample: Vec<u8> =
            Key::random().words().iter().cycle().take(TRAY / 4).flat_map(|it| it.to_le_bytes()).collect();
        // SAFETY: the caller vouches for the two handles. Each pointer outlives its call, and has the size that is told.
        unsafe {
            let mut own = |function, release, words: &[u64]| {
                make(driver, function, words).inspect(|made| self.owned.push((release, *made)))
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
            self.stage = buffer(cl::CL_MEM_COPY_HOST_PTR, TRAY, word(&sample[..]))?;
            self.results = buffer(cl::CL_MEM_READ_WRITE, TRAY, 0)?;
            self.pinned = buffer(cl::CL_MEM_ALLOC_HOST_PTR, 2 * TRAY, 0)?;
            let (blocking, both_ways) = (cl::CL_TRUE.into(), cl::CL_MAP_READ | cl::CL_MAP_WRITE);
            let map = [self.queue, self.pinned, blocking, both_ways, 0, 2 * TRAY as u64, 0, 0, 0];
            self.trays = make(driver, &clEnqueueMapBuffer, &map)?;
            self.set(driver, 2, key_buffer)?;
            self.set(driver, 3, self.results)?;
            // The kernel has one path for aligned blocks, and one for the rest.
            for start in [0, 3] {
                let (range, mut found) = (start..start + 3 * BLOCK as u64, Vec::new());
                self.fingerprint(driver, &Region { holder: Holder::Buffer(self.stage, 0), range }, |print| {
                    found.push(print)
                })?;
                let blocks = &sample[start as usize..].as_chunks().0[..3];
                if !blocks.iter().map(|block| key.fingerprint(block)).eq(found) {
                    return Err(Status(cl::CL_INVALID_KERNEL));
                }
            }
        }
        Ok(())
    }

    pub fn close(mut self, driver: &dyn Driver) {
        // SAFETY: these are its own objects, each released once, and nothing uses the trays after this.
        unsafe {
            (0..2).for_each(|tray| _ = self.wait(driver, tray));
            if self.trays != 0 {
                _ = run(driver, &clEnqueueUnmapMemObject, &[self.queue, self.pinned, self.trays]);
                _ = run(driver, &clFinish, &[self.queue]);
            }
            self.owned.iter().rev().for_each(|(release, object)| _ = run(driver, release, &[*object]));
        }
    }

    /// Gives the fingerprint of each whole block of a region, in order.
    pub unsafe fn fingerprint(
        &mut self,
        driver: &dyn Driver,
        region: &Region,
        mut take: impl FnMut(Fingerprint),
    ) -> Result<(), Status> {
        let is_staged = region.has_flag(cl::CL_MEM_WRITE_ONLY);
        for batch in cut(0..((region.range.end - region.range.start) / BLOCK as u64) as usize, BATCH) {
            self.salt += 1;
            // SAFETY: the caller vouches for the region. The stage holds a tray's blocks, and the results and a tray
            // each hold a batch's fingerprints. Mapped memory is aligned for any type, and the read has ended.
            let salted = unsafe {
                self.set(driver, 5, self.salt)?;
                for blocks in cut(batch.clone(), if is_staged { TRAY_BLOCKS } else { BATCH }) {
                    let (holder, offset) = self.reach(driver, region, &blocks, is_staged)?;
                    match holder {
                        Holder::Buffer(buffer, _) => self.set(driver, 0, buffer)?,
                        Holder::Svm(address) => run(driver, &clSetKernelArgSVMPointer, &[self.kernel, 0, address])?,
                    }
                    self.set(driver, 1, offset)?;
                    self.set(driver, 4, (blocks.start - batch.start) as u64)?;
                    let (items, group) = (blocks.len() as u64 * GROUP, GROUP);
                    run(driver, &clEnqueueNDRangeKernel, &[self.queue, self.kernel, 1, 0, word(&items), word(&group)])?;
                }
                let size = (batch.len() * size_of::<Fingerprint>()) as u64;
                self.read(driver, Holder::Buffer(self.results, 0), (0, size), (0, 0))?;
                std::slice::from_raw_parts(self.wait(driver, 0)?.as_ptr().cast::<Fingerprint>(), batch.len())
            };
            salted.iter().for_each(|print| take(Fingerprint(print.0.map(|lane| lane.wrapping_sub(self.salt)))));
        }
        Ok(())
    }

    /// Starts to bring runs of blocks, no more than a tray holds, into that tray, one after another.
    pub unsafe fn fetch(
        &mut self,
        driver: &dyn Driver,
        region: &Region,
        runs: &[Range<usize>],
        tray: usize,
    ) -> Result<(), Status> {
        let (is_staged, mut at) = (region.has_flag(cl::CL_MEM_HOST_NO_ACCESS | cl::CL_MEM_HOST_WRITE_ONLY), 0);
        // SAFETY: the caller vouches for the region and the runs.
        unsafe {
            for blocks in runs {
                let (holder, offset) = self.reach(driver, region, blocks, is_staged)?;
                self.read(driver, holder, (offset, region.place(blocks).1), (tray, at))?;
                at += blocks.len() * BLOCK;
            }
            run(driver, &clFlush, &[self.queue])
        }
    }

    /// A tray's bytes, once they have arrived.
    pub fn wait(&mut self, driver: &dyn Driver, tray: usize) -> Result<&[u8], Status> {
        let event = std::mem::take(&mut self.arriving[tray]);
        if event == 0 {
            return Ok(&[]);
        }
        // SAFETY: the event is its own. It is of the last read into the tray, and the next needs `&mut self`.
        unsafe {
            let ended = run(driver, &clWaitForEvents, &[1, word(&event)]);
            _ = run(driver, &clReleaseEvent, &[event]);
            ended
                .map(|()| std::slice::from_raw_parts(std::ptr::with_exposed_provenance(self.tray(tray) as usize), TRAY))
        }
    }

    fn tray(&self, tray: usize) -> u64 {
        self.trays + (tray * TRAY) as u64
    }

    /// The holder and the offset at which to find some blocks: their own, or those of a copy on the stage.
    unsafe fn reach(
        &self,
        driver: &dyn Driver,
        region: &Region,
        blocks: &Range<usize>,
        is_staged: bool,
    ) -> Result<(Holder, u64), Status> {
        let (offset, size) = region.place(blocks);
        let (Holder::Buffer(buffer, _), true) = (region.holder, is_staged) else { return Ok((region.holder, offset)) };
        // SAFETY: the caller vouches for the region. The queue is in order, so the stage's last use comes first.
        unsafe { run(driver, &clEnqueueCopyBuffer, &[self.queue, buffer, self.stage, offset, 0, size]) }?;
        Ok((Holder::Buffer(self.stage, 0), 0))
    }

    unsafe fn read(
        &mut self,
        driver: &dyn Driver,
        from: Holder,
        (offset, size): (u64, u64),
        (tray, at): (usize, usize),
    ) -> Result<(), Status> {
        assert!(at + size as usize <= TRAY);
        let (to, mut event) = (self.tray(tray) + at as u64, 0u64);
        let out = word(&raw mut event);
        // SAFETY: the caller vouches for the source, and the tray has room. The earlier event is its own.
        unsafe {
            match from {
                Holder::Buffer(buffer, _) => {
                    run(driver, &clEnqueueReadBuffer, &[self.queue, buffer, 0, offset, size, to, 0, 0, out])
                }
                Holder::Svm(base) => {
                    run(driver, &clEnqueueSVMMemcpy, &[self.queue, 0, to, base + offset, size, 0, 0, out])
                }
            }?;
            match std::mem::replace(&mut self.arriving[tray], event) {
                0 => Ok(()),
                earlier => run(driver, &clReleaseEvent, &[earlier]),
            }
        }
    }

    /// Sets an argument of the kernel, each of which is a handle or a `ulong`.
    unsafe fn set(&self, driver: &dyn Driver, index: u64, value: u64) -> Result<(), Status> {
        // SAFETY: the value has eight bytes, and the caller vouches for it if it is a handle.
        unsafe { run(driver, &clSetKernelArg, &[self.kernel, index, 8, word(&value)]) }
    }
}

/// A range in pieces of at most `step`.
fn cut(range: Range<usize>, step: usize) -> impl Iterator<Item = Range<usize>> {
    range.clone().step_by(step).map(move |start| start..range.end.min(start + step))
}
