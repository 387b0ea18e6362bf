//! Writes a trace.

use super::blocks::{Gatherer, block_hash};
use super::derive::Postponed;
use super::frame::{FORMAT_VERSION, HEADER};
use super::index;
use super::records::Encoder;
use super::sink::Sink;
use super::summary::{Sizes, Summary, Tally};
use crate::{Blob, BlockId, CallIndex, End, Enter, Record, Return};
use rustc_hash::FxHashMap;
use std::fs::File;
use std::io;

/// The bytes at which a frame of records is closed.
const RECORDS_FULL: usize = 256 << 10;

/// The bytes of new blocks after which it is closed too, since blocks are of no use until a record names them.
const BLOCKS_UNNAMED: usize = 4 << 20;

/// Writes a trace. Whatever has reached the file at any moment is a readable trace.
///
/// An error of the kind `InvalidInput` means that one record was refused and left out. After any other, nothing more
/// is written.
pub struct Writer {
    sink: Sink,
    records: Encoder,
    blocks: Gatherer,
    unnamed: usize,
    /// Each stored block by its hash, which is kept as bytes so that an entry needs no padding.
    known: FxHashMap<[u8; 16], BlockId>,
    tally: Tally,
    pub(super) postponed: Postponed,
}

impl Writer {
    /// Begins a trace in an empty file. The first record should be the origin.
    pub fn new(file: File) -> io::Result<Self> {
        let (records, blocks, known, tally, postponed) = Default::default();
        Ok(Self { sink: Sink::new(file)?, records, blocks, unnamed: 0, known, tally, postponed })
    }

    /// Appends any record but the end, which is for [`Self::finish`].
    pub fn record(&mut self, record: &Record) -> io::Result<()> {
        self.records.record(record)?;
        self.tally.record(record);
        self.close_if_full()
    }

    /// Appends an entry, and gives its number.
    pub fn enter(&mut self, enter: &Enter) -> io::Result<CallIndex> {
        let call = self.records.enter(enter)?;
        self.tally.enter(enter);
        self.close_if_full().map(|()| call)
    }

    /// Appends a return.
    #[inline]
    pub fn returned(&mut self, call: CallIndex, returned: &Return) -> io::Result<()> {
        self.records.returned(call, returned)?;
        self.tally.returned(returned);
        self.close_if_full()
    }

    /// Stores bytes, as far as they are new.
    pub fn blob(&mut self, bytes: &[u8]) -> io::Result<Blob> {
        if bytes.len() <= Blob::MAX_INLINE {
            return Ok(Blob::Inline(bytes.to_vec()));
        }
        let blocks: io::Result<Vec<_>> = bytes.chunks(Blob::BLOCK_SIZE).map(|block| self.block(block)).collect();
        Ok(Blob::from_blocks(bytes.len() as u64, blocks?))
    }

    /// Stores one block of a blob that is longer than [`Blob::MAX_INLINE`], if it is new.
    pub fn block(&mut self, block: &[u8]) -> io::Result<BlockId> {
        self.hashed_block(block_hash(block), block)
    }

    /// The same, for a block whose [`block_hash`] is at hand.
    pub(super) fn hashed_block(&mut self, hash: u128, block: &[u8]) -> io::Result<BlockId> {
        assert!((1..=Blob::BLOCK_SIZE).contains(&block.len()), "a block of {} bytes", block.len());
        if let Some(id) = self.known_block(hash) {
            return Ok(id);
        }
        let id = self.blocks.add(hash, block);
        self.known.insert(hash.to_le_bytes(), id);
        self.unnamed += block.len();
        if self.blocks.is_full() {
            self.blocks.close().map_or(Ok(()), |draft| self.sink.send(draft))?;
        }
        Ok(id)
    }

    /// The stored block that has this [`block_hash`].
    pub fn known_block(&self, hash: u128) -> Option<BlockId> {
        self.known.get(&hash.to_le_bytes()).copied()
    }

    /// The summary so far, but for its used devices and sizes.
    pub fn summary(&self) -> &Summary {
        &self.tally.summary
    }

    /// The file's size after a flush: exact just after one, and otherwise as if nothing on its way would compress.
    pub fn size(&self) -> u64 {
        let open = [self.records.size(), self.blocks.size()].into_iter().filter(|&size| size > 0);
        self.sink.size + self.sink.pending() + open.map(|size| HEADER + size as u64).sum::<u64>()
    }

    /// Puts everything so far in the file.
    pub fn flush(&mut self) -> io::Result<()> {
        self.close_frames()?;
        self.sink.drain()
    }

    /// Puts everything so far on the disk.
    pub fn sync(&mut self) -> io::Result<()> {
        self.flush()?;
        self.sink.sync()
    }

    /// Appends the end and the index.
    pub fn finish(mut self, end: End) -> io::Result<Summary> {
        self.write_postponed(None)?;
        self.record(&Record::End(end))?;
        self.flush()?;
        let (summary, offset) = (self.tally.finish(), self.sink.size);
        self.sink.send(index::draft(&self.sink.frames, &summary))?;
        self.sink.drain()?;
        self.sink.write(&index::trailer(offset))?;
        Ok(Summary { format_version: FORMAT_VERSION, sizes: Sizes::of(self.sink.size, &self.sink.frames), ..summary })
    }

    #[inline]
    fn close_if_full(&mut self) -> io::Result<()> {
        if self.records.size() >= RECORDS_FULL || self.unnamed >= BLOCKS_UNNAMED { self.close_frames() } else { Ok(()) }
    }

    /// Blocks go first, so that no record in the file names one that is not.
    fn close_frames(&mut self) -> io::Result<()> {
        self.unnamed = 0;
        [self.blocks.close(), self.records.close()].into_iter().flatten().try_for_each(|draft| self.sink.send(draft))
    }
}

impl Drop for Writer {
    /// A trace that was not finished keeps what it was given, and reads as cut short.
    fn drop(&mut self) {
        let _ = self.flush();
    }
}
