//! A trace that is open for reading.

use super::blocks::{Cache, Entry, Shelf, block_hash};
use super::calls::Calls;
use super::error::{Damage, Flaw, OpenError};
use super::frame::{self, FORMAT_VERSION, Frame, PREAMBLE, Source, kind};
use super::index::Index;
use super::summary::{Sizes, Summary};
use super::unpack;
use crate::{Blob, BlockId, Call, CallIndex};
use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

/// A trace of up to this size is checked whole on opening. A larger one with an index is checked as it is read.
const VERIFIED_ON_OPENING: u64 = 4 << 20;

const BLOCK: u64 = Blob::BLOCK_SIZE as u64;

/// A trace that is open for reading. Whatever it gives has passed its checksum.
pub struct Trace {
    pub(super) source: Source,
    pub(super) index: Index,
    pub(super) record_frames: Vec<Frame>,
    block_frames: Vec<Frame>,
    cache: Cache,
    /// The earliest damage found so far.
    damage: Mutex<Option<Damage>>,
}

impl Trace {
    /// Opens a trace, a gzip file of one, or a zip file that holds one.
    pub fn open(path: &Path) -> Result<Self, OpenError> {
        Self::from_file(unpack::plain(File::open(path)?)?)
    }

    /// Opens a plain trace. The file's position is neither used nor changed.
    pub fn from_file(file: File) -> Result<Self, OpenError> {
        let source = Source { size: file.metadata()?.len(), file };
        let version = match source.window(0, source.size.min(PREAMBLE)) {
            Ok(start) => frame::version(&start)?,
            Err(Flaw::Unreadable(kind)) => return Err(OpenError::Io(kind.into())),
            Err(_) => return Err(OpenError::Empty(0)),
        };
        // A later version's records are all read now, to learn whether any of them is both unknown and required.
        let loaded = if version > FORMAT_VERSION { None } else { Index::load(&source) };
        let index = loaded.filter(|index| source.size > VERIFIED_ON_OPENING || source.verify(&index.frames).is_ok());
        let mut index = index.unwrap_or_else(|| Index::rebuild(&source, VERIFIED_ON_OPENING));
        if version > FORMAT_VERSION && index.damage.is_some_and(|damage| damage.flaw == Flaw::Unknown) {
            return Err(OpenError::Newer(version));
        }
        index.summary.format_version = version;
        let (record_frames, block_frames, cache, damage) = Default::default();
        let mut trace = Self { source, index, record_frames, block_frames, cache, damage };
        trace.adopt_index();
        Ok(trace)
    }

    fn adopt_index(&mut self) {
        let frames = &self.index.frames;
        let of_kind = |kind| frames.iter().filter(|frame| frame.header.kind == kind).copied().collect();
        (self.record_frames, self.block_frames) = (of_kind(kind::RECORDS), of_kind(kind::BLOCKS));
        self.index.summary.sizes = Sizes::of(self.source.size, frames);
        if let Some(damage) = self.index.damage {
            self.remember(damage);
        }
    }

    /// Checks every frame, and cuts the trace, with its summary, at the first damage.
    pub fn verify(&mut self) {
        if self.source.verify(&self.index.frames).is_err() {
            let version = self.index.summary.format_version;
            self.index = Index::rebuild(&self.source, u64::MAX);
            self.index.summary.format_version = version;
            self.adopt_index();
        }
    }

    /// The plain trace, which is an unnamed temporary file if the trace came packed.
    pub fn file(&self) -> &File {
        &self.source.file
    }

    /// What is known without reading the calls.
    pub fn summary(&self) -> &Summary {
        &self.index.summary
    }

    /// A hash of the summary and of every frame's size and checksum. It tells traces apart without reading them.
    pub fn content_hash(&self) -> u128 {
        let (mut bytes, headers) = (Vec::new(), Vec::from_iter(self.index.frames.iter().map(|frame| frame.header)));
        super::codec::put(&mut bytes, &(headers, self.summary()));
        block_hash(&bytes)
    }

    /// The earliest damage found so far, on opening or since. A cut and a missing end count.
    pub fn damage(&self) -> Option<Damage> {
        *self.damage.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether the recorder closed the file and dropped nothing, and no record is known to be lost since.
    pub fn is_complete(&self) -> bool {
        self.summary().end.is_some_and(|end| end.complete) && !self.damage().is_some_and(|at| at.loses_records())
    }

    /// The calls from this one on, each with all the records that name it.
    ///
    /// They end quietly at damage that the summary already allows for, and with one error at any other. Calls just
    /// before either may lack their return or facts, so ask for [`Self::damage`] before drawing conclusions.
    pub fn calls(&self, from: CallIndex) -> Calls<'_> {
        Calls::new(self, from)
    }

    /// One call, if the trace has it. To read many, use [`Self::calls`].
    pub fn call(&self, index: CallIndex) -> Result<Option<Call>, Damage> {
        self.calls(index).next().transpose()
    }

    /// All of a blob's bytes. Memory objects can be huge: prefer [`Self::read_into`] for them.
    pub fn read(&self, blob: &Blob) -> Result<Vec<u8>, Damage> {
        self.read_part(blob, 0..blob.len())
    }

    /// Some of a blob's bytes. It is an error, and not the end of the process, if there is no memory for them.
    pub fn read_part(&self, blob: &Blob, part: Range<u64>) -> Result<Vec<u8>, Damage> {
        let mut bytes = self.room(part.end.saturating_sub(part.start))?;
        self.append(blob, part, &mut bytes).map(|()| bytes)
    }

    /// The bytes of several blobs, one after another, as a program's strings make its source.
    pub fn read_joined(&self, blobs: &[Blob]) -> Result<Vec<u8>, Damage> {
        let mut bytes = self.room(blobs.iter().map(Blob::len).fold(0, u64::saturating_add))?;
        blobs.iter().try_for_each(|blob| self.append(blob, 0..blob.len(), &mut bytes)).map(|()| bytes)
    }

    fn room(&self, size: u64) -> Result<Vec<u8>, Damage> {
        let mut bytes = Vec::new();
        let no_room = |_| self.damage_at(self.index.end(), Flaw::Unreadable(std::io::ErrorKind::OutOfMemory));
        bytes.try_reserve_exact(usize::try_from(size).unwrap_or(usize::MAX)).map_err(no_room)?;
        Ok(bytes)
    }

    fn append(&self, blob: &Blob, part: Range<u64>, out: &mut Vec<u8>) -> Result<(), Damage> {
        let size = part.end.saturating_sub(part.start) as usize;
        if let Blob::Inline(bytes) = blob {
            out.extend_from_slice(&bytes[self.span(blob, part.start, size)?]);
        }
        let appended = self.pieces(blob, part.start, size, |shelf, entry, within, _| {
            out.extend_from_slice(&shelf.bytes(&self.source, entry)?[within]);
            Ok(true)
        });
        appended.map(drop)
    }

    /// Fills `out` with a blob's bytes from `offset` on. It is an error if the blob has too few.
    pub fn read_into(&self, blob: &Blob, offset: u64, out: &mut [u8]) -> Result<(), Damage> {
        if let Blob::Inline(bytes) = blob {
            out.copy_from_slice(&bytes[self.span(blob, offset, out.len())?]);
            return Ok(());
        }
        let filled = self.pieces(blob, offset, out.len(), |shelf, entry, within, at| {
            out[at..][..within.len()].copy_from_slice(&shelf.bytes(&self.source, entry)?[within]);
            Ok(true)
        });
        filled.map(drop)
    }

    /// Whether a blob holds these bytes at `offset`. Whole blocks are told by their hashes, without being unpacked.
    pub fn matches(&self, blob: &Blob, offset: u64, bytes: &[u8]) -> Result<bool, Damage> {
        if let Blob::Inline(held) = blob {
            return Ok(held[self.span(blob, offset, bytes.len())?] == *bytes);
        }
        self.pieces(blob, offset, bytes.len(), |shelf, entry, within, at| {
            let theirs = &bytes[at..][..within.len()];
            if within.len() == entry.place.len() {
                Ok(block_hash(theirs) == entry.hash)
            } else {
                Ok(shelf.bytes(&self.source, entry)?[within] == *theirs)
            }
        })
    }

    /// The [`block_hash`] of a stored block.
    pub fn hash_of(&self, block: BlockId) -> Result<u128, Damage> {
        self.with_block(block, &mut None, |_, entry| Ok(entry.hash))
    }

    fn span(&self, blob: &Blob, offset: u64, size: usize) -> Result<Range<usize>, Damage> {
        let end = offset.checked_add(size as u64).filter(|&end| end <= blob.len());
        let short = Flaw::Malformed("a record holds fewer bytes than its call needs");
        end.map(|end| offset as usize..end as usize).ok_or_else(|| self.damage_at(self.index.end(), short))
    }

    /// Visits each block that holds some of `size` bytes at `offset`, with where those lie in the block and in the
    /// span, for as long as `visit` says to go on. Tells whether it always did.
    pub(super) fn pieces(
        &self,
        blob: &Blob,
        offset: u64,
        size: usize,
        mut visit: impl FnMut(&Shelf, &Entry, Range<usize>, usize) -> Result<bool, Flaw>,
    ) -> Result<bool, Damage> {
        self.span(blob, offset, size)?;
        let Blob::Blocks { len, runs } = blob else { return Ok(true) };
        let (mut done, mut run_start, mut shelf) = (0, 0u64, None);
        for run in runs {
            let run_end = run_start.saturating_add(run.count);
            while done < size && (offset + done as u64) / BLOCK < run_end {
                let (number, start) = ((offset + done as u64) / BLOCK, ((offset + done as u64) % BLOCK) as usize);
                let block = BlockId(run.first.0.saturating_add(if run.repeats { 0 } else { number - run_start }));
                let within = start..Blob::BLOCK_SIZE.min(start + (size - done));
                let at = done;
                done += within.len();
                let go_on = self.with_block(block, &mut shelf, |shelf, entry| {
                    if entry.place.len() as u64 != BLOCK.min(len - number * BLOCK) {
                        return Err(Flaw::Malformed("a block does not have the size that a record needs"));
                    }
                    visit(shelf, entry, within, at)
                })?;
                if !go_on {
                    return Ok(false);
                }
            }
            if done == size {
                break;
            }
            run_start = run_end;
        }
        if done == size { Ok(true) } else { Err(self.missing_block()) }
    }

    /// Finds a block, on the `last` shelf if it is there.
    fn with_block<T>(
        &self,
        block: BlockId,
        last: &mut Option<Arc<Shelf>>,
        visit: impl FnOnce(&Shelf, &Entry) -> Result<T, Flaw>,
    ) -> Result<T, Damage> {
        let shelf = match last.take().filter(|shelf| shelf.entry(block).is_some()) {
            Some(shelf) => shelf,
            None => {
                let at = self.block_frames.partition_point(|frame| frame.header.end() <= block.0);
                let frame = *self.block_frames.get(at).ok_or_else(|| self.missing_block())?;
                self.cache.shelf(&self.source, frame).map_err(|flaw| self.found(frame.offset, flaw))?
            }
        };
        let shelf = last.insert(shelf);
        let entry = shelf.entry(block).ok_or_else(|| self.missing_block())?;
        visit(shelf, entry).map_err(|flaw| self.found(shelf.frame.offset, flaw))
    }

    fn missing_block(&self) -> Damage {
        self.found(self.index.end(), Flaw::Malformed("a record names contents that the trace does not hold"))
    }

    fn damage_at(&self, offset: u64, flaw: Flaw) -> Damage {
        let next = self.record_frames.get(self.record_frames.partition_point(|frame| frame.offset < offset));
        Damage { offset, call: CallIndex(next.map_or(self.summary().calls, |frame| frame.header.first)), flaw }
    }

    /// Notes a flaw in the frame at this offset.
    pub(super) fn found(&self, offset: u64, flaw: Flaw) -> Damage {
        self.remember(self.damage_at(offset, flaw))
    }

    pub(super) fn remember(&self, damage: Damage) -> Damage {
        let mut earliest = self.damage.lock().unwrap_or_else(PoisonError::into_inner);
        if earliest.is_none_or(|earliest| damage.offset < earliest.offset || !earliest.loses_records()) {
            *earliest = Some(damage);
        }
        damage
    }
}
