//! Logs on the device one fingerprint of all that a buffer holds, behind a launch and with no wait.

use crate::gpu::{KernelDriver, create, run, word};
use clreplay_format::functions::*;
use clreplay_format::{Function, Status};
use opencl_sys as cl;
use std::ops::Range;

type Result<T = ()> = std::result::Result<T, Status>;

const SOURCE: &str = include_str!("launch_log.cl");

const FACTORS: [u64; 2] = [0x9E37_79B9_7F4A_7C15, 0xD6E8_FEB8_6659_FD93];

/// How many fingerprints the log holds between two reads.
const SLOTS: usize = 1 << 16;
const GROUP: u64 = 64;
/// Each work-item takes at least this many words.
const WORDS_PER_ITEM: u64 = 64;

/// The fingerprint of the whole 32-bit words in some bytes. Traces hold it, so it never changes.
///
/// Each word is mixed with its index, one to one, so a change in one word always shows. It has no key, and is meant for
/// faults, not for an adversary.
pub fn whole_fingerprint(bytes: &[u8]) -> u64 {
    let (mut low, mut high) = (0u32, 0u32);
    for (at, word) in (0u64..).zip(bytes.as_chunks().0) {
        let mixed = (at << 32 | u64::from(u32::from_le_bytes(*word))).wrapping_mul(FACTORS[0]);
        let mixed = (mixed ^ mixed >> 32).wrapping_mul(FACTORS[1]);
        let mixed = mixed ^ mixed >> 32;
        (low, high) = (low.wrapping_add(mixed as u32), high.wrapping_add((mixed >> 32) as u32));
    }
    u64::from(high) << 32 | u64::from(low)
}

/// The kernel and the log of one device in one context.
///
/// Each `unsafe` method needs the driver that `open` was given, and an in-order queue of that device and context.
#[derive(Default)]
pub struct LaunchLog {
    /// Each object, with the function that releases it.
    owned: Vec<(&'static Function, u64)>,
    kernel: u64,
    log: u64,
    /// What each slot held when it was last read. The kernel only adds to a slot, so none needs to be cleared.
    totals: Vec<[u32; 2]>,
    /// How many slots have been used since then.
    used: usize,
}

impl LaunchLog {
    /// Builds the kernel, and tests it against the host. `None` if either fails.
    ///
    /// # Safety
    /// The handles must be valid, and the queue idle.
    pub unsafe fn open(driver: &dyn KernelDriver, context: u64, device: u64, queue: u64) -> Option<Self> {
        let mut this = Self { totals: vec![[0; 2]; SLOTS], ..Self::default() };
        // SAFETY: the caller's promise.
        if unsafe { this.prepare(driver, context, device, queue) } == Ok(true) {
            return Some(this);
        }
        this.close(driver);
        None
    }

    unsafe fn prepare(&mut self, driver: &dyn KernelDriver, context: u64, device: u64, queue: u64) -> Result<bool> {
        let (source, length) = (SOURCE.as_ptr(), SOURCE.len());
        let options = format!("-w -DFIRST_FACTOR={}ul -DSECOND_FACTOR={}ul\0", FACTORS[0], FACTORS[1]);
        let sample: Vec<u8> = (0..3 * 4 * GROUP * WORDS_PER_ITEM).map(|at| (at * at / 7) as u8).collect();
        let zeros = word(&self.totals[..]);
        // SAFETY: the caller vouches for the handles. Each pointer outlives its call, and has the size that is passed.
        unsafe {
            let mut own = |function, release, words: &[u64]| {
                create(driver, function, words).inspect(|made| self.owned.push((release, *made)))
            };
            let program =
                own(&clCreateProgramWithSource, &clReleaseProgram, &[context, 1, word(&source), word(&length)])?;
            run(driver, &clBuildProgram, &[program, 1, word(&device), word(options.as_ptr())])?;
            let name = word(c"clreplay_log_fingerprint".as_ptr());
            self.kernel = own(&clCreateKernel, &clReleaseKernel, &[program, name])?;
            let mut buffer = |size: usize, host| {
                own(&clCreateBuffer, &clReleaseMemObject, &[context, cl::CL_MEM_COPY_HOST_PTR, size as u64, host])
            };
            self.log = buffer(8 * SLOTS, zeros)?;
            let tested = buffer(sample.len(), word(&sample[..]))?;
            self.add(driver, queue, tested, 4..sample.len() as u64)?;
            Ok(self.read(driver, queue)? == [whole_fingerprint(&sample[4..])])
        }
    }

    /// Releases its objects.
    pub fn close(self, driver: &dyn KernelDriver) {
        // SAFETY: these are its own objects, each released once.
        self.owned.iter().rev().for_each(|(release, object)| _ = unsafe { run(driver, release, &[*object]) });
    }

    /// How many more fingerprints it can take before it is read.
    pub fn room(&self) -> usize {
        SLOTS - self.used
    }

    /// Enqueues the kernel for some bytes of a buffer, which begin at a multiple of 4.
    ///
    /// # Safety
    /// The buffer must be valid and have those bytes.
    pub unsafe fn add(&mut self, driver: &dyn KernelDriver, queue: u64, buffer: u64, bytes: Range<u64>) -> Result {
        assert!(self.room() > 0);
        let count = (bytes.end - bytes.start) / 4;
        let (items, group) = (count.div_ceil(GROUP * WORDS_PER_ITEM).max(1) * GROUP, GROUP);
        // SAFETY: the caller vouches for the buffer, and each argument is a handle or a `ulong`.
        unsafe {
            for (index, value) in (0..).zip([buffer, bytes.start / 4, count, self.log, self.used as u64]) {
                run(driver, &clSetKernelArg, &[self.kernel, index, 8, word(&value)])?;
            }
            run(driver, &clEnqueueNDRangeKernel, &[queue, self.kernel, 1, 0, word(&items), word(&group)])?;
        }
        self.used += 1;
        Ok(())
    }

    /// The fingerprints since the last read, in order. It blocks until they are there.
    ///
    /// # Safety
    /// The queue must be the one that they were enqueued on.
    pub unsafe fn read(&mut self, driver: &dyn KernelDriver, queue: u64) -> Result<Vec<u64>> {
        let mut totals = vec![[0u32; 2]; std::mem::take(&mut self.used)];
        let (size, to) = (8 * totals.len() as u64, word(totals.as_mut_ptr()));
        if size > 0 {
            // SAFETY: the read blocks, and has room for so many slots.
            unsafe { run(driver, &clEnqueueReadBuffer, &[queue, self.log, cl::CL_TRUE.into(), 0, size, to]) }?;
        }
        let added = |([low, high], last): ([u32; 2], &mut [u32; 2])| {
            let [last_low, last_high] = std::mem::replace(last, [low, high]);
            u64::from(high.wrapping_sub(last_high)) << 32 | u64::from(low.wrapping_sub(last_low))
        };
        Ok(totals.into_iter().zip(&mut self.totals).map(added).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_bit_or_two_swapped_words_change_the_fingerprint() {
        let bytes: Vec<u8> = (0..64).collect();
        for bit in 0..8 * bytes.len() {
            let mut changed = bytes.clone();
            changed[bit / 8] ^= 1 << (bit % 8);
            assert_ne!(whole_fingerprint(&changed), whole_fingerprint(&bytes));
        }
        assert_ne!(whole_fingerprint(&[&bytes[4..8], &bytes[..4]].concat()), whole_fingerprint(&bytes[..8]));
    }
}
