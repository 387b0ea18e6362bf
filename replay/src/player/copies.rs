//! Makes clreplay's own copies between buffers, by a function that this device gets right.
//!
//! An object that the host may not touch can only be reached by a copy, so a wrong copy cannot be noticed there. It is
//! noticed on two new buffers instead, which are mapped.

use super::{Player, Stop};
use crate::driver::{Word, input};
use clreplay_format::functions as f;
use clreplay_format::{Kind, ObjectId, Status};
use opencl_sys as cl;
use rustc_hash::FxHashMap;

/// A buffer, and an offset in it.
pub(super) type End = (Word, u64);

/// The functions that can copy a range of bytes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum CopyFunction {
    Plain,
    Rectangle,
}

/// What is known of the device's copies. A driver picks its code by the length, so each length is tested by itself.
#[derive(Default)]
pub(super) struct Copies {
    /// The lengths that were copied without a test, each with the context of the last such copy.
    untested: FxHashMap<u64, ObjectId>,
    /// For each tested length, the first function that copies it right.
    tested: FxHashMap<u64, Option<CopyFunction>>,
}

impl Player<'_> {
    /// The function for a copy of `len` bytes to or from `object`. It is tested first only in a run that reaches
    /// memory through maps, so a run that finds no difference pays nothing.
    pub(super) fn copy_function(&mut self, object: ObjectId, len: u64) -> Result<CopyFunction, Stop> {
        if !self.by_maps {
            self.copies.untested.insert(len, self.context_of(object));
            return Ok(CopyFunction::Plain);
        }
        let reason = || format!("clreplay needs a copy of {len} bytes here, and this device's copies change the bytes");
        self.right_copy(self.context_of(object), len)?.ok_or_else(|| Stop::Impossible(reason()))
    }

    /// Whether the device gets wrong any copy that clreplay has made without a test.
    pub(crate) fn has_wrong_copies(&mut self) -> bool {
        let mut untested = std::mem::take(&mut self.copies.untested).into_iter();
        untested.any(|(len, context)| self.right_copy(context, len).is_ok_and(|it| it != Some(CopyFunction::Plain)))
    }

    /// Enqueues a copy.
    ///
    /// # Safety
    /// The queue and both buffers are live.
    pub(super) unsafe fn copy(
        &self,
        function: CopyFunction,
        queue: Word,
        [from, to]: [End; 2],
        len: u64,
    ) -> Result<(), Status> {
        let (source, target, region) = ([from.1, 0, 0], [to.1, 0, 0], [len, 1, 1]);
        // SAFETY: the caller vouches for the handles, and the three arrays outlive the call.
        unsafe {
            match function {
                CopyFunction::Plain => {
                    self.driver.run(&f::clEnqueueCopyBuffer, &[queue, from.0, to.0, from.1, to.1, len])
                }
                CopyFunction::Rectangle => self.driver.run(
                    &f::clEnqueueCopyBufferRect,
                    &[queue, from.0, to.0, input(&source), input(&target), input(&region)],
                ),
            }
        }
    }

    fn right_copy(&mut self, context: ObjectId, len: u64) -> Result<Option<CopyFunction>, Stop> {
        if let Some(known) = self.copies.tested.get(&len) {
            return Ok(*known);
        }
        let (context, queue) = self.service_in(context)?;
        let mut right = None;
        for function in [CopyFunction::Plain, CopyFunction::Rectangle] {
            if right.is_none() && self.copies_right(function, context, queue, len)? {
                right = Some(function);
            }
        }
        self.copies.tested.insert(len, right);
        Ok(right)
    }

    /// Makes one copy only, since a second wrong one could undo the first.
    fn copies_right(&self, function: CopyFunction, context: Word, queue: Word, len: u64) -> Result<bool, Status> {
        let mut bytes = vec![0; len as usize];
        fastrand::Rng::with_seed(len).fill(&mut bytes);
        // SAFETY: the context and the queue are live, and so are both buffers until the end. Each map is blocking, and
        // is used only until its unmap.
        unsafe {
            let make = || self.driver.make(&f::clCreateBuffer, &[context, cl::CL_MEM_READ_WRITE, len, 0]);
            let mapped = |buffer, flags, work: &dyn Fn(&mut [u8]) -> bool| {
                let words = [queue, buffer, cl::CL_TRUE.into(), flags, 0, len, 0, 0, 0];
                let address = self.driver.make(&f::clEnqueueMapBuffer, &words)?;
                let answer = work(std::slice::from_raw_parts_mut(address as *mut u8, len as usize));
                self.driver.run(&f::clEnqueueUnmapMemObject, &[queue, buffer, address]).map(|()| answer)
            };
            let buffers = [make(), make()];
            let test = || {
                let (from, to) = (buffers[0]?, buffers[1]?);
                mapped(from, cl::CL_MAP_WRITE, &|memory| {
                    memory.copy_from_slice(&bytes);
                    true
                })?;
                // The target may have the memory of an earlier test, with the right bytes in it.
                mapped(to, cl::CL_MAP_WRITE, &|memory| {
                    memory.iter_mut().zip(&bytes).for_each(|(held, byte)| *held = !byte);
                    true
                })?;
                self.copy(function, queue, [(from, 0), (to, 0)], len)?;
                mapped(to, cl::CL_MAP_READ, &|memory| *memory == *bytes)
            };
            let is_right = test();
            buffers.into_iter().flatten().for_each(|buffer| self.release(Kind::Mem, buffer));
            is_right
        }
    }
}
