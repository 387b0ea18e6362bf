//! Reads and writes an object's bytes between the trace's calls, on a queue of the player's own.

use super::buffer_copy::{BufferAt, CopyFunction};
use super::objects::Attachment;
use super::{Player, Result};
use crate::driver::{Handle, Word, input, output};
use clreplay_format::functions as f;
use clreplay_format::{Blob, Memory, MipLevel, ObjectId, Ranges, Storage};
use clreplay_model::reasons::Unplayable;
use opencl_sys as cl;
use std::borrow::Cow;
use std::ops::Range;

const BLOCK: u64 = Blob::BLOCK_SIZE as u64;

/// How much is moved at a time, so that memory use does not follow the size of objects.
const CHUNK: u64 = 128 * BLOCK;

const BLOCKING: Word = cl::CL_TRUE as Word;

/// The host's side of a transfer, which gives its direction and length.
enum HostBytes<'b> {
    Destination(&'b mut [u8]),
    Source(&'b [u8]),
}

impl HostBytes<'_> {
    /// Whether the device's bytes are read, with the address and length of the host's.
    fn parts(&mut self) -> (bool, Word, u64) {
        match self {
            Self::Destination(bytes) => (true, output(*bytes), bytes.len() as u64),
            Self::Source(bytes) => (false, input(*bytes), bytes.len() as u64),
        }
    }

    fn part(&mut self, range: Range<u64>) -> HostBytes<'_> {
        let range = range.start as usize..range.end as usize;
        match self {
            Self::Destination(bytes) => HostBytes::Destination(&mut bytes[range]),
            Self::Source(bytes) => HostBytes::Source(&bytes[range]),
        }
    }

    fn copy_with(&mut self, mapped: &mut [u8]) {
        match self {
            Self::Destination(bytes) => bytes.copy_from_slice(mapped),
            Self::Source(bytes) => mapped.copy_from_slice(bytes),
        }
    }
}

/// The runs of a chunk's blocks that overlap any of the parts.
fn overlapping_blocks(parts: &Ranges, chunk: Range<u64>) -> Vec<Range<u64>> {
    let blocks = chunk.clone().step_by(Blob::BLOCK_SIZE).map(|start| start..chunk.end.min(start + BLOCK));
    blocks.filter(|block| parts.overlaps(block.clone())).collect::<Ranges>().iter().collect()
}

impl Player<'_> {
    /// The chunks in which a range of an owner is read or written. An image is one chunk.
    pub(crate) fn chunks(&self, owner: ObjectId, range: Range<u64>) -> impl Iterator<Item = Range<u64>> + use<> {
        let step = if self.state.memory(owner).and_then(Memory::image).is_some() { u64::MAX } else { CHUNK };
        range.clone().step_by(step as usize).map(move |start| start..start.saturating_add(step).min(range.end))
    }

    /// Whether an owner holds these bytes at this offset.
    pub(crate) fn memory_equals(&mut self, owner: ObjectId, offset: u64, data: &Blob) -> Result<bool> {
        let range = offset..offset.saturating_add(data.len());
        self.checked_owner(owner, &range)?;
        self.finish_all()?;
        if let Some(is_equal) = self.equals_by_fingerprints(owner, offset, data) {
            return Ok(is_equal);
        }
        let (mut is_equal, mut bytes) = (true, std::mem::take(&mut self.chunk_buffer));
        for chunk in self.chunks(owner, range) {
            self.read(owner, chunk.clone(), &mut bytes)?;
            is_equal = self.trace.matches(data, chunk.start - offset, &bytes)?;
            if !is_equal {
                break;
            }
        }
        self.chunk_buffer = bytes;
        Ok(is_equal)
    }

    /// Makes `parts` of an owner as they are in `data`, which starts at `offset`.
    pub(crate) fn restore(&mut self, owner: ObjectId, offset: u64, data: &Blob, parts: &Ranges) -> Result<()> {
        let range = offset..offset.saturating_add(data.len());
        let is_image = self.checked_owner(owner, &range)?.image().is_some();
        if parts.is_empty() {
            return Ok(());
        }
        self.finish_all()?;
        let stale = self.stale_parts(owner, offset, data, parts);
        let (parts, mut bytes) = (stale.as_ref().unwrap_or(parts), std::mem::take(&mut self.chunk_buffer));
        let chunks = self.chunks(owner, range).filter(|chunk| parts.overlaps(chunk.clone()));
        for chunk in chunks.flat_map(|chunk| if is_image { vec![chunk] } else { overlapping_blocks(parts, chunk) }) {
            match parts.within(chunk.clone()).next() {
                Some(part) if part == chunk => bytes.resize((chunk.end - chunk.start) as usize, 0),
                _ => self.read(owner, chunk.clone(), &mut bytes)?,
            }
            for part in parts.within(chunk.clone()) {
                let target = &mut bytes[(part.start - chunk.start) as usize..(part.end - chunk.start) as usize];
                self.trace.read_into(data, part.start - offset, target)?;
            }
            if stale.is_some() {
                self.remember_blocks(owner, data, chunk.start - offset, &bytes);
            }
            self.write(owner, chunk.start, &mut bytes)?;
        }
        self.chunk_buffer = bytes;
        Ok(())
    }

    /// Reads bytes of an owner into `bytes`, with pointers as the app would have seen them.
    pub(crate) fn read(&mut self, owner: ObjectId, range: Range<u64>, bytes: &mut Vec<u8>) -> Result<()> {
        self.read_raw(owner, range.clone(), bytes)?;
        if self.may_hold_pointers(owner) {
            self.relocations.to_recorded.apply(bytes, range.start);
        }
        Ok(())
    }

    /// Reads bytes as the device has them. Only such a copy can be compared with a later one, since each allocation
    /// changes which words are taken for pointers.
    pub(crate) fn read_raw(&mut self, owner: ObjectId, range: Range<u64>, bytes: &mut Vec<u8>) -> Result<()> {
        self.checked_owner(owner, &range)?;
        bytes.resize((range.end - range.start) as usize, 0);
        self.move_bytes(owner, range.start, HostBytes::Destination(bytes))
    }

    /// Writes recorded bytes into an owner. The pointers among them are rewritten in place.
    pub(crate) fn write(&mut self, owner: ObjectId, offset: u64, bytes: &mut [u8]) -> Result<()> {
        if self.may_hold_pointers(owner) {
            self.relocations.to_replay.apply(bytes, offset);
        }
        self.write_raw(owner, offset, bytes)
    }

    /// Writes back what [`Self::read_raw`] read.
    pub(crate) fn write_raw(&mut self, owner: ObjectId, offset: u64, bytes: &[u8]) -> Result<()> {
        self.move_bytes(owner, offset, HostBytes::Source(bytes))
    }

    /// Bytes read from an owner at `offset`, made equal to `expected` where both point to the same freed memory.
    pub(crate) fn fix_stale_pointers<'b>(
        &self,
        owner: ObjectId,
        offset: u64,
        expected: &[u8],
        actual: &'b [u8],
    ) -> Cow<'b, [u8]> {
        let mut actual = Cow::Borrowed(actual);
        if self.may_hold_pointers(owner) {
            self.relocations.fix_stale(expected, &mut actual, offset);
        }
        actual
    }

    pub(super) fn may_hold_pointers(&self, object: ObjectId) -> bool {
        self.state.memory(object).is_some_and(|memory| memory.image().is_none())
    }

    /// Whether reads or writes corrupt this range of an owner, where maps do not. If so, its bytes are lost.
    pub(crate) fn needs_maps(&mut self, owner: ObjectId, range: Range<u64>) -> Result<bool> {
        for chunk in self.chunks(owner, range) {
            let (mut original, mut back) = (Vec::new(), Vec::new());
            self.read_raw(owner, chunk.clone(), &mut original)?;
            let mut probe = original.clone();
            // A write and a read that are wrong in the same way can undo each other, so each is tried against a map.
            let mut comes_back = |writes_by_map, reads_by_map| {
                probe.iter_mut().for_each(|byte| *byte = !*byte);
                let usual = std::mem::replace(&mut self.by_maps, writes_by_map);
                let written = self.write_raw(owner, chunk.start, &probe);
                self.by_maps = reads_by_map;
                let read = self.read_raw(owner, chunk.clone(), &mut back);
                self.by_maps = usual;
                written.and(read).is_ok() && back == probe
            };
            if comes_back(true, true) && !(comes_back(false, true) && comes_back(true, false)) {
                return Ok(true);
            }
            self.write_raw(owner, chunk.start, &original)?;
        }
        Ok(false)
    }

    /// The owner, if it exists on this device and this range of it can be moved.
    fn checked_owner(&self, owner: ObjectId, range: &Range<u64>) -> Result<&Memory, Unplayable> {
        self.handle(None, owner)?;
        self.state.owner_of_range(owner, range).ok_or(Unplayable::SnapshotSizeMismatch)
    }

    fn move_bytes(&mut self, owner: ObjectId, offset: u64, mut host: HostBytes) -> Result<()> {
        let range = offset..offset.saturating_add(host.parts().2);
        let levels = self.checked_owner(owner, &range)?.levels();
        self.own_transfer(owner, |this| match levels {
            None => this.move_at_once(owner, offset, None, host),
            Some(levels) => levels.overlapping(range).try_for_each(|level| {
                let part = host.part(level.range.start - offset..level.range.end - offset);
                this.move_at_once(owner, level.range.start, Some(level), part)
            }),
        })
    }

    /// Moves bytes of a buffer or an allocation, or one level of an image.
    fn move_at_once(
        &mut self,
        owner: ObjectId,
        offset: u64,
        level: Option<MipLevel>,
        mut host: HostBytes,
    ) -> Result<()> {
        let (is_read, address, len) = host.parts();
        let &Memory { storage, flags, .. } = self.checked_owner(owner, &(offset..offset.saturating_add(len)))?;
        if len == 0 {
            return Ok(());
        }
        match &mut host {
            HostBytes::Destination(bytes) if self.is_widened(owner) => return self.read_wider(owner, offset, bytes),
            HostBytes::Source(bytes) if self.is_widened(owner) => return self.write_wider(owner, offset, bytes),
            _ => {}
        }
        let forbidding =
            cl::CL_MEM_HOST_NO_ACCESS | if is_read { cl::CL_MEM_HOST_WRITE_ONLY } else { cl::CL_MEM_HOST_READ_ONLY };
        let is_staged = flags & forbidding != 0 || self.by_maps;
        let is_copied = is_staged && storage == Storage::Buffer;
        let copy_function = if is_copied { self.copy_function(owner, len)? } else { CopyFunction::Plain };
        let ((context, queue), object) = (self.context_and_queue(owner)?, self.handle(None, owner)?);
        let (origin, shape) = level.map(|level| (level.origin, level.shape)).unwrap_or_default();
        let (zeros, region) = ([0u64; 4], shape.extent);
        let move_pixels = if is_read { &f::clEnqueueReadImage } else { &f::clEnqueueWriteImage };
        let (image, origin, region) = (object.word(), input(&origin), input(&region));
        // SAFETY: the handles are valid, and the range lies in the object. For an image it is a whole level, with
        // its rows packed. The host has as many bytes, and each transfer of them blocks.
        unsafe {
            let run = |function, words: &[Word]| {
                Result::<()>::Ok(self.driver.run(function, &[&[queue.word()], words].concat())?)
            };
            match storage {
                Storage::Allocation(_) => {
                    let (pointer, map_flags) =
                        (object.word() + offset, if is_read { cl::CL_MAP_READ } else { cl::CL_MAP_WRITE });
                    let is_usm = matches!(self.attachment(owner), Attachment::Allocation { is_usm: true, .. });
                    if self.by_maps && !is_usm {
                        run(&f::clEnqueueSVMMap, &[BLOCKING, map_flags, pointer, len])?;
                        host.copy_with(std::slice::from_raw_parts_mut(pointer as *mut u8, len as usize));
                        run(&f::clEnqueueSVMUnmap, &[pointer])?;
                    } else {
                        let (to, from) = if is_read { (address, pointer) } else { (pointer, address) };
                        let memcpy = if is_usm { &f::clEnqueueMemcpyINTEL } else { &f::clEnqueueSVMMemcpy };
                        run(memcpy, &[BLOCKING, to, from, len])?;
                    }
                }
                // NVIDIA refuses to copy between a buffer and a 1D array, so an image is staged in another image.
                Storage::Image(_) if is_staged && !self.by_maps => {
                    let staging = context.create_image(flags, shape)?;
                    let (staging, start) = (staging.word(), input(&zeros));
                    let with_host = || run(move_pixels, &[staging, BLOCKING, start, region, 0, 0, address]);
                    if is_read {
                        run(&f::clEnqueueCopyImage, &[image, staging, origin, start, region])?;
                        with_host()?;
                    } else {
                        with_host()?;
                        run(&f::clEnqueueCopyImage, &[staging, image, start, origin, region])?;
                    }
                }
                _ if is_staged => {
                    let staging = &context.create_buffer(len)?;
                    let (word, is_image) = (staging.word(), matches!(storage, Storage::Image(_)));
                    let copy = || match (is_image, is_read) {
                        (true, true) => run(&f::clEnqueueCopyImageToBuffer, &[image, word, origin, region]),
                        (true, false) => run(&f::clEnqueueCopyBufferToImage, &[word, image, 0, origin, region]),
                        (_, true) => self.copy(copy_function, queue, [(object, offset), (staging, 0)], len),
                        (_, false) => self.copy(copy_function, queue, [(staging, 0), (object, offset)], len),
                    };
                    let with_host = || self.move_buffer_bytes(queue, (staging, 0), host);
                    if is_read { copy().and_then(|()| with_host()) } else { with_host().and_then(|()| copy()) }?;
                }
                Storage::Image(_) => run(move_pixels, &[image, BLOCKING, origin, region, 0, 0, address])?,
                Storage::Buffer | Storage::Pipe => self.move_buffer_bytes(queue, (object, offset), host)?,
            }
        }
        // A blocking write only promises that the host's bytes were taken.
        Ok(if is_read { Ok(()) } else { queue.sync(&f::clFinish) }?)
    }

    fn move_buffer_bytes(&self, queue: &Handle, place: BufferAt, mut host: HostBytes) -> Result<()> {
        let (is_read, address, len) = host.parts();
        if self.by_maps {
            let flags = if is_read { cl::CL_MAP_READ } else { cl::CL_MAP_WRITE };
            return self.with_map(queue, place, len, flags, |mapped| host.copy_with(mapped));
        }
        let function = if is_read { &f::clEnqueueReadBuffer } else { &f::clEnqueueWriteBuffer };
        // SAFETY: the handles are valid, the host has `len` bytes, and the transfer blocks.
        Ok(unsafe { self.driver.run(function, &[queue.word(), place.0.word(), BLOCKING, place.1, len, address]) }?)
    }
}
