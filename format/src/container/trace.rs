//! A trace that is open for reading.

use super::blocks::{BlockCache, BlockEntry, BlockFrame, block_hash};
use super::error::{Damage, Flaw, OpenError};
use super::frame::{self, MappedFile, PREAMBLE};
use super::index::Index;
use super::selection::Selection;
use super::summary::Summary;
use super::{FORMAT_VERSION, archive, codec};
use crate::{Blob, BlockId, CallIndex};
use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

/// A trace of up to this size is checked whole on opening. A larger one with an index is checked as it is read.
const VERIFIED_ON_OPENING: u64 = 4 << 20;

const BLOCK: u64 = Blob::BLOCK_SIZE as u64;

/// A trace that is open for reading. Whatever it gives has passed its checksum.
pub struct Trace {
    pub(super) mapped: MappedFile,
    pub(super) index: Index,
    selection: Selection,
    cache: BlockCache,
    /// The earliest damage found so far.
    damage: Mutex<Option<Damage>>,
}

impl Trace {
    /// Opens a trace, a gzip file of one, or a zip file that holds one.
    pub fn open(path: &Path) -> Result<Self, OpenError> {
        Self::from_file(archive::plain(File::open(path)?)?)
    }

    /// Opens a plain trace. The file's position is neither used nor changed.
    pub fn from_file(file: File) -> Result<Self, OpenError> {
        let mapped = MappedFile { size: file.metadata()?.len(), file };
        let version = match mapped.window(0, mapped.size.min(PREAMBLE)) {
            Ok(start) => frame::version(&start)?,
            Err(Flaw::Unreadable(kind)) => return Err(OpenError::Io(kind.into())),
            Err(_) => return Err(OpenError::Empty(0)),
        };
        // A later version's records are all read now, to learn whether any of them is both unknown and required.
        let loaded = if version > FORMAT_VERSION { None } else { Index::load(&mapped, version) };
        let index = loaded.filter(|index| mapped.size > VERIFIED_ON_OPENING || mapped.verify(&index.frames).is_ok());
        let index = index.unwrap_or_else(|| Index::rebuild(&mapped, version, VERIFIED_ON_OPENING));
        if version > FORMAT_VERSION && index.damage.is_some_and(|damage| damage.flaw == Flaw::Unknown) {
            return Err(OpenError::Newer(version));
        }
        let selection = Selection::read(&mapped, &index.frames);
        Ok(Self { damage: Mutex::new(index.damage), mapped, index, selection, cache: BlockCache::new() })
    }

    /// Checks every frame, and cuts the trace, with its summary, at the first damage.
    pub fn verify(&mut self) {
        if self.mapped.verify(&self.index.frames).is_err() {
            self.index = Index::rebuild(&self.mapped, self.summary().format_version, u64::MAX);
            self.index.damage.map(|damage| self.record_damage(damage));
        }
    }

    /// The plain trace, which is an unnamed temporary file if the trace came packed.
    pub fn file(&self) -> &File {
        &self.mapped.file
    }

    /// What is known without reading the calls.
    pub fn summary(&self) -> &Summary {
        &self.index.summary
    }

    /// Which part of the app's run it holds.
    pub fn selection(&self) -> Selection {
        self.selection
    }

    /// A hash of the summary and of every frame's size and checksum. It tells traces apart without reading them.
    pub fn content_hash(&self) -> u128 {
        let (mut bytes, headers) = (Vec::new(), Vec::from_iter(self.index.frames.iter().map(|frame| frame.header)));
        codec::put(&mut bytes, &(headers, self.summary()));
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

    /// All of a blob's bytes. Memory objects can be huge: prefer [`Self::read_into`] for them.
    pub fn read(&self, blob: &Blob) -> Result<Vec<u8>, Damage> {
        self.read_part(blob, 0..blob.len())
    }

    /// Some of a blob's bytes. It is an error, and not the end of the process, if there is no memory for them.
    pub fn read_part(&self, blob: &Blob, part: Range<u64>) -> Result<Vec<u8>, Damage> {
        let size = part.end.saturating_sub(part.start);
        let mut all = self.allocate(size)?;
        self.copy_out(blob, part.start, size as usize, |bytes, _| all.extend_from_slice(bytes)).map(|()| all)
    }

    /// The bytes of several blobs, one after another, as a program's strings make its source.
    pub fn read_joined(&self, blobs: &[Blob]) -> Result<Vec<u8>, Damage> {
        let mut all = self.allocate(blobs.iter().map(Blob::len).fold(0, u64::saturating_add))?;
        let append = |blob| self.copy_out(blob, 0, blob.len() as usize, |bytes, _| all.extend_from_slice(bytes));
        blobs.iter().try_for_each(append).map(|()| all)
    }

    fn allocate(&self, size: u64) -> Result<Vec<u8>, Damage> {
        let mut bytes = Vec::new();
        let no_memory = |_| self.damage_at(self.index.end(), Flaw::Unreadable(std::io::ErrorKind::OutOfMemory));
        bytes.try_reserve_exact(usize::try_from(size).unwrap_or(usize::MAX)).map_err(no_memory)?;
        Ok(bytes)
    }

    /// Fills `out` with a blob's bytes from `offset` on. It is an error if the blob has too few.
    pub fn read_into(&self, blob: &Blob, offset: u64, out: &mut [u8]) -> Result<(), Damage> {
        self.copy_out(blob, offset, out.len(), |bytes, at| out[at..][..bytes.len()].copy_from_slice(bytes))
    }

    /// Passes `size` bytes from `offset` on to `put`, a slice at a time, with how many came before it.
    fn copy_out(&self, blob: &Blob, offset: u64, size: usize, mut put: impl FnMut(&[u8], usize)) -> Result<(), Damage> {
        if let Blob::Inline(bytes) = blob {
            put(&bytes[self.span(blob, offset, size)?], 0);
        }
        let copied = self.for_each_block(blob, offset, size, |blocks, entry, within, at| {
            put(&blocks.bytes(&self.mapped, entry)?[within], at);
            Ok(true)
        });
        copied.map(drop)
    }

    /// Whether a blob holds these bytes at `offset`. Whole blocks are compared by their hashes, without being unpacked.
    pub fn matches(&self, blob: &Blob, offset: u64, bytes: &[u8]) -> Result<bool, Damage> {
        if let Blob::Inline(held) = blob {
            return Ok(held[self.span(blob, offset, bytes.len())?] == *bytes);
        }
        self.for_each_block(blob, offset, bytes.len(), |blocks, entry, within, at| {
            let theirs = &bytes[at..][..within.len()];
            if within.len() == entry.place.len() {
                Ok(block_hash(theirs) == entry.hash)
            } else {
                Ok(blocks.bytes(&self.mapped, entry)?[within] == *theirs)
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
    pub(super) fn for_each_block(
        &self,
        blob: &Blob,
        offset: u64,
        size: usize,
        mut visit: impl FnMut(&BlockFrame, &BlockEntry, Range<usize>, usize) -> Result<bool, Flaw>,
    ) -> Result<bool, Damage> {
        self.span(blob, offset, size)?;
        let Blob::Blocks { len, runs } = blob else { return Ok(true) };
        let (mut done, mut run_start, mut blocks) = (0, 0u64, None);
        for run in runs {
            let run_end = run_start.saturating_add(run.count);
            while done < size && (offset + done as u64) / BLOCK < run_end {
                let (number, start) = ((offset + done as u64) / BLOCK, ((offset + done as u64) % BLOCK) as usize);
                let block = BlockId(run.first.0.saturating_add(if run.repeats { 0 } else { number - run_start }));
                let within = start..Blob::BLOCK_SIZE.min(start + (size - done));
                let at = done;
                done += within.len();
                let continues = self.with_block(block, &mut blocks, |blocks, entry| {
                    if entry.place.len() as u64 != BLOCK.min(len - number * BLOCK) {
                        return Err(Flaw::Malformed("a block does not have the size that a record needs"));
                    }
                    visit(blocks, entry, within, at)
                })?;
                if !continues {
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

    /// Finds a block, in the `last` frame if it is there.
    pub(super) fn with_block<T>(
        &self,
        block: BlockId,
        last: &mut Option<Arc<BlockFrame>>,
        visit: impl FnOnce(&BlockFrame, &BlockEntry) -> Result<T, Flaw>,
    ) -> Result<T, Damage> {
        let blocks = match last.take().filter(|blocks| blocks.entry(block).is_some()) {
            Some(blocks) => blocks,
            None => {
                let at = self.index.block_frames.partition_point(|frame| frame.header.end() <= block.0);
                let frame = *self.index.block_frames.get(at).ok_or_else(|| self.missing_block())?;
                self.cache.get(&self.mapped, frame).map_err(|flaw| self.record_flaw(frame.offset, flaw))?
            }
        };
        let blocks = last.insert(blocks);
        let entry = blocks.entry(block).ok_or_else(|| self.missing_block())?;
        visit(blocks, entry).map_err(|flaw| self.record_flaw(blocks.frame.offset, flaw))
    }

    fn missing_block(&self) -> Damage {
        self.record_flaw(self.index.end(), Flaw::Malformed("a record names contents that the trace does not hold"))
    }

    fn damage_at(&self, offset: u64, flaw: Flaw) -> Damage {
        let next =
            self.index.record_frames.get(self.index.record_frames.partition_point(|frame| frame.offset < offset));
        Damage { offset, call: CallIndex(next.map_or(self.summary().calls, |frame| frame.header.first)), flaw }
    }

    /// Records a flaw in the frame at this offset.
    pub(super) fn record_flaw(&self, offset: u64, flaw: Flaw) -> Damage {
        self.record_damage(self.damage_at(offset, flaw))
    }

    /// Keeps the earliest damage, but prefers any that loses records to a damaged index.
    pub(super) fn record_damage(&self, damage: Damage) -> Damage {
        let mut earliest = self.damage.lock().unwrap_or_else(PoisonError::into_inner);
        if earliest.is_none_or(|earliest| damage.offset < earliest.offset || !earliest.loses_records()) {
            *earliest = Some(damage);
        }
        damage
    }
}
