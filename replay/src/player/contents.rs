//! Reads and writes an object's bytes behind the trace's back, on a queue of the player's own.

use super::copies::CopyFunction;
use super::objects::Extra;
use super::{Player, Stop};
use crate::driver::{Word, input, output};
use clreplay_format::functions as f;
use clreplay_format::{Blob, ImageShape, Kind, Memory, ObjectId, Ranges, Storage};
use opencl_sys as cl;
use std::borrow::Cow;
use std::ops::Range;

pub(super) const BLOCK: u64 = Blob::BLOCK_SIZE as u64;

/// How much is moved at a time, so that memory use does not follow the size of objects.
const PIECE: u64 = 128 * BLOCK;

const BLOCKING: Word = cl::CL_TRUE as Word;

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Out,
    In,
}

struct Owner {
    id: ObjectId,
    storage: Storage,
    flags: u64,
}

impl Owner {
    fn image(&self) -> Option<ImageShape> {
        if let Storage::Image(shape) = self.storage { Some(shape) } else { None }
    }
}

/// The runs of a piece's blocks that hold any of the parts.
fn blocks_that_meet(parts: &Ranges, piece: Range<u64>) -> Vec<Range<u64>> {
    let blocks = piece.clone().step_by(Blob::BLOCK_SIZE).map(|start| start..piece.end.min(start + BLOCK));
    blocks.filter(|block| parts.overlaps(block.clone())).collect::<Ranges>().iter().collect()
}

impl Player<'_> {
    /// The pieces in which a range of an owner is read or written. An image is one piece.
    pub(crate) fn pieces(&self, owner: ObjectId, range: Range<u64>) -> impl Iterator<Item = Range<u64>> + use<> {
        let step =
            if self.state.memory(owner).is_some_and(|memory| memory.image().is_some()) { u64::MAX } else { PIECE };
        range.clone().step_by(step as usize).map(move |start| start..start.saturating_add(step).min(range.end))
    }

    /// Whether an owner holds these bytes at this offset.
    pub(crate) fn holds(&mut self, owner: ObjectId, offset: u64, data: &Blob) -> Result<bool, Stop> {
        let range = offset..offset.saturating_add(data.len());
        self.reachable(owner, &range)?;
        self.settle()?;
        if let Some(holds) = self.holds_by_fingerprints(owner, offset, data) {
            return Ok(holds);
        }
        let (mut holds, mut bytes) = (true, std::mem::take(&mut self.spare));
        for piece in self.pieces(owner, range) {
            self.peek(owner, piece.clone(), &mut bytes)?;
            holds = self.trace.matches(data, piece.start - offset, &bytes)?;
            if !holds {
                break;
            }
        }
        self.spare = bytes;
        Ok(holds)
    }

    /// Makes `parts` of an owner as they are in `data`, which starts at `offset`.
    pub(crate) fn put(&mut self, owner: ObjectId, offset: u64, data: &Blob, parts: &Ranges) -> Result<(), Stop> {
        let range = offset..offset.saturating_add(data.len());
        let is_image = self.reachable(owner, &range)?.image().is_some();
        if parts.is_empty() {
            return Ok(());
        }
        self.settle()?;
        let stale = self.stale(owner, offset, data, parts);
        let (parts, mut bytes) = (stale.as_ref().unwrap_or(parts), std::mem::take(&mut self.spare));
        let pieces = self.pieces(owner, range).filter(|piece| parts.overlaps(piece.clone()));
        for piece in pieces.flat_map(|piece| if is_image { vec![piece] } else { blocks_that_meet(parts, piece) }) {
            match parts.within(piece.clone()).next() {
                Some(part) if part == piece => bytes.resize((piece.end - piece.start) as usize, 0),
                _ => self.peek(owner, piece.clone(), &mut bytes)?,
            }
            for part in parts.within(piece.clone()) {
                let target = &mut bytes[(part.start - piece.start) as usize..(part.end - piece.start) as usize];
                self.trace.read_into(data, part.start - offset, target)?;
            }
            if stale.is_some() {
                self.introduce(owner, data, piece.start - offset, &bytes);
            }
            self.poke(owner, piece.start, &mut bytes)?;
        }
        self.spare = bytes;
        Ok(())
    }

    /// Reads bytes of an owner into `bytes`, with pointers as the app would have seen them.
    pub(crate) fn peek(&mut self, owner: ObjectId, range: Range<u64>, bytes: &mut Vec<u8>) -> Result<(), Stop> {
        self.peek_untranslated(owner, range.clone(), bytes)?;
        if self.may_hold_pointers(owner) {
            self.relocations.to_recorded.apply(bytes, range.start);
        }
        Ok(())
    }

    /// Reads bytes as the device has them. Only such a copy can be compared with a later one, since each allocation
    /// changes which words are taken for pointers.
    pub(crate) fn peek_untranslated(
        &mut self,
        owner: ObjectId,
        range: Range<u64>,
        bytes: &mut Vec<u8>,
    ) -> Result<(), Stop> {
        let memory = self.reachable(owner, &range)?;
        bytes.resize((range.end - range.start) as usize, 0);
        self.carry(Way::Out, &memory, &range, output(&mut bytes[..]))
    }

    /// Writes recorded bytes into an owner. The pointers among them are rewritten in place.
    pub(crate) fn poke(&mut self, owner: ObjectId, offset: u64, bytes: &mut [u8]) -> Result<(), Stop> {
        if self.may_hold_pointers(owner) {
            self.relocations.to_here.apply(bytes, offset);
        }
        self.poke_untranslated(owner, offset, bytes)
    }

    /// Writes back what [`Self::peek_untranslated`] read.
    pub(crate) fn poke_untranslated(&mut self, owner: ObjectId, offset: u64, bytes: &[u8]) -> Result<(), Stop> {
        let range = offset..offset.saturating_add(bytes.len() as u64);
        let memory = self.reachable(owner, &range)?;
        self.carry(Way::In, &memory, &range, input(bytes))
    }

    /// Bytes read from an owner at `offset`, made as `expected` where both point to the same freed memory.
    pub(crate) fn mend_stale_pointers<'b>(
        &self,
        owner: ObjectId,
        offset: u64,
        expected: &[u8],
        actual: &'b [u8],
    ) -> Cow<'b, [u8]> {
        let mut actual = Cow::Borrowed(actual);
        if self.may_hold_pointers(owner) {
            self.relocations.mend_stale(expected, &mut actual, offset);
        }
        actual
    }

    fn may_hold_pointers(&self, owner: ObjectId) -> bool {
        self.state.memory(owner).is_some_and(|memory| memory.image().is_none())
    }

    /// Whether reads or writes change the bytes of this range of an owner, where maps do not. If so, the owner's bytes are lost.
    pub(crate) fn needs_maps(&mut self, owner: ObjectId, range: Range<u64>) -> Result<bool, Stop> {
        for piece in self.pieces(owner, range) {
            let (memory, len) = (self.reachable(owner, &piece)?, (piece.end - piece.start) as usize);
            let (mut held, mut back) = (vec![0u8; len], vec![0u8; len]);
            self.carry(Way::Out, &memory, &piece, output(&mut held[..]))?;
            let mut probe = held.clone();
            // A write and a read that are wrong in the same way can undo each other, so each is tried against a map.
            let mut comes_back = |writes_by_map, reads_by_map| {
                probe.iter_mut().for_each(|byte| *byte = !*byte);
                let usual = std::mem::replace(&mut self.by_maps, writes_by_map);
                let written = self.carry(Way::In, &memory, &piece, input(&probe[..]));
                self.by_maps = reads_by_map;
                let read = self.carry(Way::Out, &memory, &piece, output(&mut back[..]));
                self.by_maps = usual;
                written.and(read).is_ok() && back == probe
            };
            if comes_back(true, true) && !(comes_back(false, true) && comes_back(true, false)) {
                return Ok(true);
            }
            self.carry(Way::In, &memory, &piece, input(&held[..]))?;
        }
        Ok(false)
    }

    /// The owner, if it exists here and the range is one that can be moved.
    fn reachable(&self, owner: ObjectId, range: &Range<u64>) -> Result<Owner, Stop> {
        self.handle(None, owner)?;
        let fits = |memory: &&Memory| match memory.storage {
            Storage::Image(_) => *range == memory.range,
            _ => range.end <= memory.range.end,
        };
        let memory = self.state.memory(owner).filter(|memory| memory.owner == owner).filter(fits);
        let memory = memory.ok_or_else(|| Stop::Impossible("a snapshot does not fit its object".into()))?;
        Ok(Owner { id: owner, storage: memory.storage, flags: memory.flags })
    }

    pub(super) fn context_of(&self, object: ObjectId) -> ObjectId {
        self.state.object(object).map(|object| object.context).unwrap_or_default()
    }

    /// The context of an object, and the player's queue in it.
    pub(super) fn service(&mut self, object: ObjectId) -> Result<(Word, Word), Stop> {
        self.service_in(self.context_of(object))
    }

    /// A context, and the player's queue in it.
    pub(super) fn service_in(&mut self, id: ObjectId) -> Result<(Word, Word), Stop> {
        let context = self.handle(Some(Kind::Context), id)?;
        if let Extra::Served(queue) = self.extra(id) {
            return Ok((context, *queue));
        }
        // SAFETY: the context is live, and is for this device.
        let queue = unsafe { self.driver.make(&f::clCreateCommandQueue, &[context, self.driver.device, 0]) }?;
        self.set_extra(Some(id), Extra::Served(queue));
        Ok((context, queue))
    }

    /// Moves a range that [`Self::reachable`] has passed, from or to as many bytes at `host`.
    fn carry(&mut self, way: Way, memory: &Owner, range: &Range<u64>, host: Word) -> Result<(), Stop> {
        let (offset, len) = (range.start, range.end - range.start);
        if len == 0 {
            return Ok(());
        }
        self.settle()?;
        let (context, queue) = self.service(memory.id)?;
        let object = self.handle(None, memory.id)?;
        let pick = |out, into| if way == Way::Out { out } else { into };
        let (origin, region) = ([0u64; 3], memory.image().map_or([0; 3], |shape| shape.extent));
        let (origin, region) = (input(&origin), input(&region));
        let hidden = cl::CL_MEM_HOST_NO_ACCESS
            | if way == Way::Out { cl::CL_MEM_HOST_WRITE_ONLY } else { cl::CL_MEM_HOST_READ_ONLY };
        let is_usm = matches!(self.extra(memory.id), Extra::Allocated(_, true));
        let is_staged = memory.flags & hidden != 0 || self.by_maps;
        let copy_function = match memory.storage {
            Storage::Buffer if is_staged => self.copy_function(memory.id, len)?,
            _ => CopyFunction::Plain,
        };
        // SAFETY: the handles are live, the range lies in the object, and `host` has room for it. Each transfer of the
        // host's bytes is blocking.
        unsafe {
            let run = |function, words: &[Word]| self.driver.run(function, &[&[queue], words].concat());
            let flags = if way == Way::Out { cl::CL_MAP_READ } else { cl::CL_MAP_WRITE };
            let ends = |device| if way == Way::Out { (host, device) } else { (device, host) };
            let copy_mapped = |mapped| {
                let (to, from) = ends(mapped);
                std::ptr::copy(from as *const u8, to as *mut u8, len as usize);
            };
            let buffer = |buffer, offset| {
                if !self.by_maps {
                    let function = pick(&f::clEnqueueReadBuffer, &f::clEnqueueWriteBuffer);
                    return run(function, &[buffer, BLOCKING, offset, len, host]);
                }
                let words = [queue, buffer, BLOCKING, flags, offset, len, 0, 0, 0];
                let mapped = self.driver.make(&f::clEnqueueMapBuffer, &words)?;
                copy_mapped(mapped);
                run(&f::clEnqueueUnmapMemObject, &[buffer, mapped])
            };
            Ok(match memory.storage {
                Storage::Allocation(_) if self.by_maps && !is_usm => {
                    run(&f::clEnqueueSVMMap, &[BLOCKING, flags, object + offset, len])?;
                    copy_mapped(object + offset);
                    run(&f::clEnqueueSVMUnmap, &[object + offset])
                }
                Storage::Allocation(_) => {
                    let (to, from) = ends(object + offset);
                    run(
                        if is_usm { &f::clEnqueueMemcpyINTEL } else { &f::clEnqueueSVMMemcpy },
                        &[BLOCKING, to, from, len],
                    )
                }
                _ if is_staged => {
                    let stage = self.driver.make(&f::clCreateBuffer, &[context, cl::CL_MEM_READ_WRITE, len, 0])?;
                    let copy = || match (way, memory.image()) {
                        (Way::Out, None) => self.copy(copy_function, queue, [(object, offset), (stage, 0)], len),
                        (Way::In, None) => self.copy(copy_function, queue, [(stage, 0), (object, offset)], len),
                        (Way::Out, Some(_)) => run(&f::clEnqueueCopyImageToBuffer, &[object, stage, origin, region, 0]),
                        (Way::In, Some(_)) => run(&f::clEnqueueCopyBufferToImage, &[stage, object, 0, origin, region]),
                    };
                    let moved = match way {
                        Way::Out => copy().and_then(|()| buffer(stage, 0)),
                        Way::In => buffer(stage, 0).and_then(|()| copy()),
                    };
                    self.release(Kind::Mem, stage);
                    moved
                }
                Storage::Image(_) => run(
                    pick(&f::clEnqueueReadImage, &f::clEnqueueWriteImage),
                    &[object, BLOCKING, origin, region, 0, 0, host],
                ),
                Storage::Buffer | Storage::Pipe => buffer(object, offset),
            }
            // A blocking write only promises that the host's bytes were taken.
            .and_then(|()| if way == Way::In { run(&f::clFinish, &[]) } else { Ok(()) })?)
        }
    }
}
