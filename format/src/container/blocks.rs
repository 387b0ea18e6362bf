//! Frames of blocks, which hold the contents of memory.

use super::compression_filter::Filter;
use super::compressor::{Compressor, Effort};
use super::error::Flaw;
use super::frame::{Frame, Header, MappedFile, PendingFrame, kind};
use super::limits;
use crate::{Blob, BlockId, Run};
use lru::LruCache;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

/// The bytes of a directory's entry: a hash, a size and a filter.
const ENTRY_SIZE: usize = 20;

/// The bytes at which a frame of blocks is closed. Such a frame and its filtered copy fit in one core's cache.
const FULL: usize = 512 << 10;

/// Room for the fullest body, even where compression makes it longer, so that memory that is used again never moves.
const BODY_CAPACITY: usize = FULL + Blob::BLOCK_SIZE + FULL / 128;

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
            return Err(Flaw::Limit("the size of an upload, download or snapshot"));
        }
        let is_stored = |run: &Run| run.first.0.saturating_add(if run.repeats { 1 } else { run.count }) <= stored;
        let count = runs.iter().fold(0u64, |count, run| count.saturating_add(run.count));
        let is_valid = count == len.div_ceil(Self::BLOCK_SIZE as u64) && runs.iter().all(is_stored);
        if is_valid { Ok(()) } else { Err(Flaw::Malformed("a record names contents that the trace does not hold")) }
    }
}

/// The frame of blocks that is being written.
#[derive(Default)]
pub struct BlockEncoder {
    directory: Vec<u8>,
    body: Vec<u8>,
    /// The size of the body once all of the directory's blocks are in it.
    body_size: usize,
    stored: u64,
}

impl BlockEncoder {
    /// The bytes so far.
    pub fn size(&self) -> usize {
        self.directory.len() + self.body_size
    }

    /// Whether it should be closed.
    pub fn is_full(&self) -> bool {
        self.body_size >= FULL || self.directory.len() >= limits::FRAME_BLOCKS * ENTRY_SIZE
    }

    /// Lists a block, whose bytes must follow. The first of a frame goes into the memory that `spare_body` gives.
    pub fn add_entry(&mut self, hash: u128, size: usize, spare_body: impl FnOnce() -> Vec<u8>) -> BlockId {
        if self.directory.is_empty() {
            self.body = spare_body();
            self.body.clear();
            self.body.reserve_exact(BODY_CAPACITY);
        }
        self.directory.extend(hash.to_le_bytes());
        self.directory.extend((size as u16).to_le_bytes());
        self.directory.extend(Filter::NONE.0);
        self.body_size += size;
        self.stored += 1;
        BlockId(self.stored - 1)
    }

    /// Appends the bytes of the next listed block.
    pub fn add_bytes(&mut self, block: &[u8]) {
        self.body.extend_from_slice(block);
    }

    /// Takes the frame, unless it is empty, and begins the next.
    pub fn close(&mut self) -> Option<PendingFrame> {
        let count = self.directory.len() / ENTRY_SIZE;
        let header = Header::new(kind::BLOCKS, self.stored - count as u64, count);
        let (directory, body) = (std::mem::take(&mut self.directory), std::mem::take(&mut self.body));
        self.body_size = 0;
        (count > 0).then_some(PendingFrame { header, directory, body })
    }
}

/// Filters the blocks of a frame, and notes how in the directory. The body may trade its memory with `scratch`.
pub fn filter(pending: &mut PendingFrame, compressor: &mut Compressor, effort: Effort, scratch: &mut Vec<u8>) {
    scratch.reserve_exact(BODY_CAPACITY.saturating_sub(scratch.len()));
    let mut entries = entries(&pending.directory);
    for group in entries.chunk_by_mut(BlockEntry::continues_with).flat_map(|span| span.chunks_mut(BLOCKS_PER_CHOICE)) {
        let filter = Filter::choose(&pending.body[place(group)], compressor, effort);
        group.iter_mut().for_each(|entry| entry.filter = filter);
    }
    if entries.iter().all(|entry| entry.filter == Filter::NONE) {
        return;
    }
    scratch.resize(pending.body.len(), 0);
    apply_filters(&entries, &pending.body, scratch);
    std::mem::swap(&mut pending.body, scratch);
    for (entry, bytes) in entries.iter().zip(pending.directory.chunks_exact_mut(ENTRY_SIZE)) {
        bytes[ENTRY_SIZE - 2..].copy_from_slice(&entry.filter.0);
    }
}

/// Fills `filtered`, which is as long as `body`, as the entries say.
pub fn apply_filters(entries: &[BlockEntry], body: &[u8], filtered: &mut [u8]) {
    for span in entries.chunk_by(BlockEntry::continues_with) {
        span[0].filter.apply(&body[place(span)], &mut filtered[place(span)]);
    }
}

/// What a directory says of one block.
pub struct BlockEntry {
    pub hash: u128,
    /// Where it lies in the body.
    pub place: Range<usize>,
    filter: Filter,
}

impl BlockEntry {
    /// Whether the next block is filtered with it as one span. A short block ends its blob, and so its span.
    fn continues_with(&self, next: &Self) -> bool {
        self.filter == next.filter && self.place.len() == Blob::BLOCK_SIZE
    }
}

/// Where some consecutive blocks lie in the body.
fn place(span: &[BlockEntry]) -> Range<usize> {
    span[0].place.start..span[span.len() - 1].place.end
}

pub fn entries(directory: &[u8]) -> Vec<BlockEntry> {
    let mut end = 0;
    let entry = |&[hash @ .., low, high, width, lag]: &[u8; ENTRY_SIZE]| {
        let start = end;
        end += usize::from(u16::from_le_bytes([low, high]));
        BlockEntry { hash: u128::from_le_bytes(hash), place: start..end, filter: Filter([width, lag]) }
    };
    directory.as_chunks().0.iter().take(limits::FRAME_BLOCKS).map(entry).collect()
}

/// A frame of blocks that is being read. Its body is unpacked only if someone needs more than the hashes.
pub struct BlockFrame {
    pub frame: Frame,
    entries: Vec<BlockEntry>,
    body: OnceLock<Result<Vec<u8>, Flaw>>,
}

impl BlockFrame {
    fn open(mapped: &MappedFile, frame: Frame) -> Result<Self, Flaw> {
        let mut entries = entries(&mapped.directory(&frame)?);
        entries.truncate(frame.header.count as usize);
        let is_valid = entries.len() == frame.header.count as usize
            && entries.last().map(|last| last.place.end) == Some(frame.header.body_size as usize)
            && entries.iter().all(|entry| (1..=Blob::BLOCK_SIZE).contains(&entry.place.len()));
        let blocks = is_valid.then_some(Self { frame, entries, body: OnceLock::new() });
        blocks.ok_or(Flaw::Malformed("a frame's directory does not match its blocks"))
    }

    /// The entry of a block, if it is in this frame.
    pub fn entry(&self, block: BlockId) -> Option<&BlockEntry> {
        self.entries.get(usize::try_from(block.0.checked_sub(self.frame.header.first)?).ok()?)
    }

    /// The bytes of one of its blocks.
    pub fn bytes(&self, mapped: &MappedFile, entry: &BlockEntry) -> Result<&[u8], Flaw> {
        let body = self.body.get_or_init(|| self.unpack(mapped)).as_ref().map_err(|flaw| *flaw)?;
        Ok(&body[entry.place.clone()])
    }

    fn unpack(&self, mapped: &MappedFile) -> Result<Vec<u8>, Flaw> {
        let mut body = mapped.body(&self.frame)?;
        for span in self.entries.chunk_by(BlockEntry::continues_with) {
            span[0].filter.undo(&mut body[place(span)])?;
        }
        let intact = self.entries.iter().all(|entry| block_hash(&body[entry.place.clone()]) == entry.hash);
        if intact { Ok(body) } else { Err(Flaw::Malformed("a block does not have its stated hash")) }
    }
}

/// The frames of blocks that were used last, by their offsets, and the total of their unpacked sizes.
pub struct BlockCache(Mutex<(LruCache<u64, Arc<BlockFrame>>, u64)>);

impl BlockCache {
    const MAX_BYTES: u64 = 48 << 20;
    const MAX_FRAMES: usize = 256;

    pub fn new() -> Self {
        Self(Mutex::new((LruCache::unbounded(), 0)))
    }

    /// The blocks of a frame, whose directory is read unless it is cached.
    pub fn get(&self, mapped: &MappedFile, frame: Frame) -> Result<Arc<BlockFrame>, Flaw> {
        let (frames, bytes) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let size = u64::from(frame.header.body_size);
        let open = || BlockFrame::open(mapped, frame).inspect(|_| *bytes += size).map(Arc::new);
        let blocks = frames.try_get_or_insert(frame.offset, open)?.clone();
        while *bytes > Self::MAX_BYTES || frames.len() > Self::MAX_FRAMES {
            *bytes -= frames.pop_lru().map_or(*bytes, |(_, oldest)| oldest.frame.header.body_size.into());
        }
        Ok(blocks)
    }
}
