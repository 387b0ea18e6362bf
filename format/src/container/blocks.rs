//! Frames of blocks, which hold the contents of memory.

use super::error::Flaw;
use super::filter::Filter;
use super::frame::{Draft, Frame, Header, Source, kind};
use super::limits;
use crate::{Blob, BlockId, Run};
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use zstd::bulk::Compressor;

/// The bytes of a directory's entry: a hash, a size and a filter.
const ENTRY: usize = 20;

/// The bytes at which a frame of blocks is closed.
const FULL: usize = 1 << 20;

/// The most blocks for which one filter is chosen.
const BLOCKS_PER_CHOICE: usize = 16;

/// The hash by which a block is known: XXH3's 128 bits.
pub fn block_hash(block: &[u8]) -> u128 {
    xxhash_rust::xxh3::xxh3_128(block)
}

impl Blob {
    /// The blob of `len` bytes that consists of these blocks.
    pub fn from_blocks(len: u64, blocks: impl IntoIterator<Item = BlockId>) -> Self {
        let mut runs: Vec<Run> = Vec::new();
        for block in blocks {
            match runs.last_mut() {
                Some(run) if run.first == block && (run.repeats || run.count == 1) => {
                    (run.count, run.repeats) = (run.count + 1, true);
                }
                Some(run) if !run.repeats && run.first.0.wrapping_add(run.count) == block.0 => run.count += 1,
                _ => runs.push(Run { first: block, count: 1, repeats: false }),
            }
        }
        Self::Blocks { len, runs }
    }

    /// Checks that its runs make up its length from the first `stored` blocks.
    pub(super) fn check(&self, stored: u64) -> Result<(), Flaw> {
        let Self::Blocks { len, runs } = self else { return Ok(()) };
        if *len > limits::MEMORY {
            return Err(Flaw::Limit("the size of a piece of memory"));
        }
        let is_stored = |run: &Run| run.first.0.saturating_add(if run.repeats { 1 } else { run.count }) <= stored;
        let count = runs.iter().fold(0u64, |count, run| count.saturating_add(run.count));
        let sound = count == len.div_ceil(Self::BLOCK_SIZE as u64) && runs.iter().all(is_stored);
        if sound { Ok(()) } else { Err(Flaw::Malformed("a record names contents that the trace does not hold")) }
    }
}

/// The frame of blocks that is being written.
#[derive(Default)]
pub struct Gatherer {
    directory: Vec<u8>,
    body: Vec<u8>,
    stored: u64,
}

impl Gatherer {
    /// The bytes so far.
    pub fn size(&self) -> usize {
        self.directory.len() + self.body.len()
    }

    /// Whether it should be closed.
    pub fn is_full(&self) -> bool {
        self.body.len() >= FULL || self.directory.len() >= limits::FRAME_BLOCKS * ENTRY
    }

    /// Appends a block.
    pub fn add(&mut self, hash: u128, block: &[u8]) -> BlockId {
        self.directory.extend(hash.to_le_bytes());
        self.directory.extend((block.len() as u16).to_le_bytes());
        self.directory.extend(Filter::NONE.0);
        if self.body.is_empty() {
            self.body.reserve(FULL + Blob::BLOCK_SIZE);
        }
        self.body.extend_from_slice(block);
        self.stored += 1;
        BlockId(self.stored - 1)
    }

    /// Takes the frame, unless it is empty, and begins the next.
    pub fn close(&mut self) -> Option<Draft> {
        let count = self.directory.len() / ENTRY;
        let header = Header::new(kind::BLOCKS, self.stored - count as u64, count);
        let (directory, body) = (std::mem::take(&mut self.directory), std::mem::take(&mut self.body));
        (count > 0).then_some(Draft { header, directory, body })
    }
}

/// Filters the blocks of a frame, and notes how in the directory.
pub fn filter(draft: &mut Draft, compressor: &mut Compressor) {
    let mut entries = entries(&draft.directory);
    for group in entries.chunk_by_mut(Entry::runs_into).flat_map(|span| span.chunks_mut(BLOCKS_PER_CHOICE)) {
        let filter = Filter::choose(&draft.body[place(group)], compressor);
        group.iter_mut().for_each(|entry| entry.filter = filter);
    }
    for span in entries.chunk_by(Entry::runs_into) {
        span[0].filter.apply(&mut draft.body[place(span)]);
    }
    for (entry, bytes) in entries.iter().zip(draft.directory.chunks_exact_mut(ENTRY)) {
        bytes[ENTRY - 2..].copy_from_slice(&entry.filter.0);
    }
}

/// What a directory says of one block.
pub struct Entry {
    pub hash: u128,
    /// Where it lies in the body.
    pub place: Range<usize>,
    filter: Filter,
}

impl Entry {
    /// Whether the next block is filtered with it as one span. A short block ends its blob, and so its span.
    fn runs_into(&self, next: &Self) -> bool {
        self.filter == next.filter && self.place.len() == Blob::BLOCK_SIZE
    }
}

/// Where some consecutive blocks lie in the body.
fn place(span: &[Entry]) -> Range<usize> {
    span[0].place.start..span[span.len() - 1].place.end
}

fn entries(directory: &[u8]) -> Vec<Entry> {
    let mut end = 0;
    let entry = |&[hash @ .., low, high, width, lag]: &[u8; ENTRY]| {
        let start = end;
        end += usize::from(u16::from_le_bytes([low, high]));
        Entry { hash: u128::from_le_bytes(hash), place: start..end, filter: Filter([width, lag]) }
    };
    directory.as_chunks().0.iter().take(limits::FRAME_BLOCKS).map(entry).collect()
}

/// A frame of blocks that is being read. Its body is unpacked only if someone needs more than the hashes.
pub struct Shelf {
    pub frame: Frame,
    entries: Vec<Entry>,
    body: OnceLock<Result<Vec<u8>, Flaw>>,
}

impl Shelf {
    fn open(source: &Source, frame: Frame) -> Result<Self, Flaw> {
        let mut entries = entries(&source.directory(&frame)?);
        entries.truncate(frame.header.count as usize);
        let sound = entries.len() == frame.header.count as usize
            && entries.last().map(|last| last.place.end) == Some(frame.header.body_size as usize)
            && entries.iter().all(|entry| (1..=Blob::BLOCK_SIZE).contains(&entry.place.len()));
        let shelf = sound.then_some(Self { frame, entries, body: OnceLock::new() });
        shelf.ok_or(Flaw::Malformed("a directory does not match its blocks"))
    }

    /// The entry of a block, if it is on this shelf.
    pub fn entry(&self, block: BlockId) -> Option<&Entry> {
        self.entries.get(usize::try_from(block.0.checked_sub(self.frame.header.first)?).ok()?)
    }

    /// The bytes of one of its blocks.
    pub fn bytes(&self, source: &Source, entry: &Entry) -> Result<&[u8], Flaw> {
        let body = self.body.get_or_init(|| self.unpack(source)).as_ref().map_err(|flaw| *flaw)?;
        Ok(&body[entry.place.clone()])
    }

    fn unpack(&self, source: &Source) -> Result<Vec<u8>, Flaw> {
        let mut body = source.body(&self.frame)?;
        for span in self.entries.chunk_by(Entry::runs_into) {
            span[0].filter.undo(&mut body[place(span)])?;
        }
        let intact = self.entries.iter().all(|entry| block_hash(&body[entry.place.clone()]) == entry.hash);
        if intact { Ok(body) } else { Err(Flaw::Malformed("a block does not have its stated hash")) }
    }
}

/// The frames of blocks that were used last, the latest first.
#[derive(Default)]
pub struct Cache(Mutex<VecDeque<Arc<Shelf>>>);

impl Cache {
    const BYTES: usize = 48 << 20;
    const SHELVES: usize = 256;

    /// The shelf for a frame.
    pub fn shelf(&self, source: &Source, frame: Frame) -> Result<Arc<Shelf>, Flaw> {
        let mut shelves = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let at = shelves.iter().position(|shelf| shelf.frame.offset == frame.offset);
        let shelf = match at.and_then(|at| shelves.remove(at)) {
            Some(shelf) => shelf,
            None => Arc::new(Shelf::open(source, frame)?),
        };
        shelves.push_front(Arc::clone(&shelf));
        if at.is_none() {
            let mut bytes = 0;
            shelves.truncate(Self::SHELVES);
            shelves.retain(|shelf| {
                bytes += shelf.frame.header.body_size as usize;
                bytes <= Self::BYTES
            });
        }
        Ok(shelf)
    }
}
