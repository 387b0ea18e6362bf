//! Makes the player's own copies between buffers, with a function that this device gets right.
//!
//! An object that the host may not access can only be reached by a copy, so a wrong copy cannot be noticed there. It is
//! tested on two new buffers instead, which are mapped.

use super::{Player, Result};
use crate::driver::{Handle, input};
use clreplay_format::ObjectId;
use clreplay_format::functions as f;
use clreplay_model::reasons::Unplayable;
use opencl_sys as cl;
use rustc_hash::FxHashMap;

/// A buffer, and an offset in it.
pub(super) type BufferAt<'h> = (&'h Handle, u64);

/// The functions that can copy a range of bytes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum CopyFunction {
    Plain,
    Rectangle,
}

/// What is known of the device's copies. A driver picks its code by the length, so each length is tested by itself.
#[derive(Default)]
pub(super) struct CopyTests {
    /// The lengths that were copied without a test, each with the context of the last such copy.
    untested: FxHashMap<u64, ObjectId>,
    /// For each tested length, the first function that copies it right.
    tested: FxHashMap<u64, Option<CopyFunction>>,
}

impl Player<'_> {
    /// The function for a copy of `len` bytes to or from `object`. It is tested first only in a run that reaches
    /// memory through maps, so a run that finds no difference pays nothing.
    pub(super) fn copy_function(&mut self, object: ObjectId, len: u64) -> Result<CopyFunction> {
        if !self.by_maps {
            self.copy_tests.untested.insert(len, self.context_of(object));
            return Ok(CopyFunction::Plain);
        }
        Ok(self.correct_copy_function(self.context_of(object), len)?.ok_or(Unplayable::WrongCopies(len))?)
    }

    /// Whether the device gets wrong any copy that the player has made without a test.
    pub(crate) fn has_wrong_copies(&mut self) -> bool {
        let mut untested = std::mem::take(&mut self.copy_tests.untested).into_iter();
        untested.any(|(len, id)| self.correct_copy_function(id, len).is_ok_and(|it| it != Some(CopyFunction::Plain)))
    }

    /// Enqueues a copy from the first buffer and offset to the second.
    pub(super) fn copy(&self, function: CopyFunction, queue: &Handle, ends: [BufferAt; 2], len: u64) -> Result<()> {
        let [(from, source), (to, target)] = ends.map(|(buffer, offset)| (buffer.word(), [offset, 0, 0]));
        let region = [len, 1, 1];
        let (function, place) = match function {
            CopyFunction::Plain => (&f::clEnqueueCopyBuffer, [source[0], target[0], len]),
            CopyFunction::Rectangle => (&f::clEnqueueCopyBufferRect, [input(&source), input(&target), input(&region)]),
        };
        // SAFETY: the handles are valid, the three arrays outlive the call, and the driver checks the range.
        Ok(unsafe { self.driver.run(function, [[queue.word(), from, to], place].as_flattened()) }?)
    }

    /// Maps a range of a buffer while `work` runs.
    pub(super) fn with_map<T>(
        &self,
        queue: &Handle,
        (buffer, offset): BufferAt,
        len: u64,
        flags: u64,
        work: impl FnOnce(&mut [u8]) -> T,
    ) -> Result<T> {
        let words = [queue.word(), buffer.word(), cl::CL_TRUE.into(), flags, offset, len, 0, 0, 0];
        // SAFETY: the handles are valid. The map blocks, gives `len` bytes, and is used only until its unmap.
        unsafe {
            let address = self.driver.create(&f::clEnqueueMapBuffer, &words)?;
            let result = work(std::slice::from_raw_parts_mut(address as *mut u8, len as usize));
            self.driver.run(&f::clEnqueueUnmapMemObject, &[queue.word(), buffer.word(), address])?;
            Ok(result)
        }
    }

    fn correct_copy_function(&mut self, context: ObjectId, len: u64) -> Result<Option<CopyFunction>> {
        if let Some(known) = self.copy_tests.tested.get(&len) {
            return Ok(*known);
        }
        let correct = match self.copies_correctly(CopyFunction::Plain, context, len)? {
            true => Some(CopyFunction::Plain),
            false => self.copies_correctly(CopyFunction::Rectangle, context, len)?.then_some(CopyFunction::Rectangle),
        };
        Ok(*self.copy_tests.tested.entry(len).or_insert(correct))
    }

    /// Makes one copy only, since a second wrong one could undo the first.
    fn copies_correctly(&self, function: CopyFunction, context: ObjectId, len: u64) -> Result<bool> {
        let ((context, queue), mut bytes) = (self.context_and_queue(context)?, vec![0; len as usize]);
        fastrand::Rng::with_seed(len).fill(&mut bytes);
        let [from, to] = [(&context.create_buffer(len)?, 0), (&context.create_buffer(len)?, 0)];
        self.with_map(queue, from, len, cl::CL_MAP_WRITE, |memory| memory.copy_from_slice(&bytes))?;
        // The target may have the memory of an earlier test, with the right bytes in it.
        let invert = |memory: &mut [u8]| memory.iter_mut().zip(&bytes).for_each(|(old, byte)| *old = !byte);
        self.with_map(queue, to, len, cl::CL_MAP_WRITE, invert)?;
        self.copy(function, queue, [from, to], len)?;
        self.with_map(queue, to, len, cl::CL_MAP_READ, |memory| *memory == *bytes)
    }
}
