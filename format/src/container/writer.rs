//! Writes a trace.

use super::blocks::{BlockEncoder, block_hash};
use super::borrowed_blocks::Lender;
use super::device_times::{self, DeviceTime};
use super::frame::HEADER;
use super::frame_writer::FrameWriter;
use super::launch_fingerprints::{self, LaunchFingerprint};
use super::records::RecordEncoder;
use super::selection::Selection;
use super::summary::{Summary, SummaryBuilder};
use super::{FORMAT_VERSION, index};
use crate::{Blob, BlockId, CallIndex, End, Enter, ObjectId, ProcessId, Record, Return, ThreadId};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::fs::File;
use std::io;

/// The bytes at which a frame of records is closed.
const RECORDS_FULL: usize = 256 << 10;

/// The bytes of new blocks after which it is closed too, since blocks are of no use until a record names them.
const MAX_UNREFERENCED: usize = 4 << 20;

/// Writes a trace. Whatever has reached the file at any moment is a readable trace.
///
/// An error of the kind `InvalidInput` means that one record was refused and left out. After any other, nothing more
/// is written.
pub struct Writer {
    output: FrameWriter,
    records: RecordEncoder,
    blocks: BlockEncoder,
    unreferenced: usize,
    /// Each stored block by its hash, which is kept as bytes so that an entry needs no padding.
    known: FxHashMap<[u8; 16], BlockId>,
    builder: SummaryBuilder,
    fingerprints: Vec<LaunchFingerprint>,
    device_times: Vec<DeviceTime>,
    /// Copied returns and facts that came after later entries, by the old number of the first entry that followed them.
    pub(super) postponed: BTreeMap<CallIndex, Vec<Record>>,
    /// The old number of the call that was copied last.
    pub(super) last_copied: Option<CallIndex>,
}

impl Writer {
    /// Begins a trace in an empty file. The first record should be the origin.
    pub fn new(file: File) -> io::Result<Self> {
        let (records, blocks, unreferenced, known, builder, postponed, last_copied) = Default::default();
        let output = FrameWriter::new(file)?;
        Ok(Self {
            output,
            records,
            blocks,
            unreferenced,
            known,
            builder,
            fingerprints: Vec::new(),
            device_times: Vec::new(),
            postponed,
            last_copied,
        })
    }

    /// Lets a large trace be compressed less while the writer's threads do not keep up. The file's bytes then depend
    /// on timing, though its contents do not.
    pub fn allow_quick_compression(&mut self) {
        self.output.allow_quick_compression();
    }

    /// Appends any record but the end, which is for [`Self::finish`].
    pub fn record(&mut self, record: &Record) -> io::Result<()> {
        self.records.record(record)?;
        self.builder.record(record);
        self.close_if_full()
    }

    /// Says which part of the app's run the trace holds. It replaces what was said before.
    pub fn select(&mut self, selection: Selection) -> io::Result<()> {
        if selection == Selection::default() { Ok(()) } else { self.output.send(selection.to_frame()) }
    }

    /// Adds a fingerprint of what a launch left.
    pub fn launch_fingerprint(&mut self, fingerprint: LaunchFingerprint) -> io::Result<()> {
        self.fingerprints.push(fingerprint);
        if self.fingerprints.len() < launch_fingerprints::PER_FRAME { Ok(()) } else { self.close_fingerprints() }
    }

    fn close_fingerprints(&mut self) -> io::Result<()> {
        let fingerprints = std::mem::take(&mut self.fingerprints);
        if fingerprints.is_empty() { Ok(()) } else { self.output.send(launch_fingerprints::to_frame(&fingerprints)) }
    }

    /// Adds when a command ran on its device.
    pub fn device_time(&mut self, time: DeviceTime) -> io::Result<()> {
        self.device_times.push(time);
        if self.device_times.len() < device_times::PER_FRAME { Ok(()) } else { self.close_device_times() }
    }

    fn close_device_times(&mut self) -> io::Result<()> {
        let times = std::mem::take(&mut self.device_times);
        if times.is_empty() { Ok(()) } else { self.output.send(device_times::to_frame(&times)) }
    }

    /// Appends an entry, and gives its number.
    pub fn enter(&mut self, enter: &Enter) -> io::Result<CallIndex> {
        let call = self.records.enter(enter)?;
        self.builder.enter(enter);
        self.close_if_full().map(|()| call)
    }

    /// Appends a return.
    #[inline]
    pub fn returned(&mut self, call: CallIndex, returned: &Return) -> io::Result<()> {
        self.records.returned(call, returned)?;
        self.builder.returned(returned);
        self.close_if_full()
    }

    /// Appends the entry and the return of a `clSetKernelArg` that succeeded, faster than [`Self::enter`] and
    /// [`Self::returned`] do. Its value is no handle, and has at most eight bytes.
    #[inline]
    pub fn set_kernel_arg(
        &mut self,
        process: ProcessId,
        thread: ThreadId,
        kernel: ObjectId,
        index: u32,
        value: &[u8],
    ) -> io::Result<CallIndex> {
        let call = self.records.set_kernel_arg(process, thread, kernel, index, value)?;
        self.builder.call_on(process, kernel);
        self.close_if_full().map(|()| call)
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

    /// The same, for a block whose [`block_hash`] is known. Under any other hash, readers will refuse its frame.
    pub fn hashed_block(&mut self, hash: u128, block: &[u8]) -> io::Result<BlockId> {
        let (id, is_new) = self.list_block(hash, block);
        if is_new {
            self.blocks.add_bytes(block);
        }
        if self.blocks.is_full() {
            self.blocks.close().map_or(Ok(()), |pending| self.output.send(pending))?;
        }
        Ok(id)
    }

    /// The same for many blocks, which several threads copy.
    pub fn hashed_blocks(&mut self, blocks: &[(u128, &[u8])]) -> io::Result<()> {
        // SAFETY: it is dropped as this function ends.
        let lender = unsafe { Lender::new() };
        let mut uncopied = Vec::new();
        for &(hash, block) in blocks {
            let (_, is_new) = self.list_block(hash, block);
            uncopied.extend(is_new.then_some(block));
            if let Some(pending) = self.blocks.is_full().then(|| self.blocks.close()).flatten() {
                self.output.send_with(pending, Some(lender.lend(std::mem::take(&mut uncopied))))?;
            }
        }
        uncopied.into_iter().for_each(|block| self.blocks.add_bytes(block));
        Ok(())
    }

    /// A block's id, and whether it is new. Then it is in the open frame's directory, but not yet in its body.
    fn list_block(&mut self, hash: u128, block: &[u8]) -> (BlockId, bool) {
        assert!((1..=Blob::BLOCK_SIZE).contains(&block.len()), "a block of {} bytes", block.len());
        match self.known.entry(hash.to_le_bytes()) {
            Entry::Occupied(known) => (*known.get(), false),
            Entry::Vacant(place) => {
                self.unreferenced += block.len();
                (*place.insert(self.blocks.add_entry(hash, block.len(), || self.output.spare_body())), true)
            }
        }
    }

    /// The stored block that has this [`block_hash`].
    pub fn known_block(&self, hash: u128) -> Option<BlockId> {
        self.known.get(&hash.to_le_bytes()).copied()
    }

    /// The summary so far, but for its used devices and sizes.
    pub fn summary(&self) -> &Summary {
        &self.builder.summary
    }

    /// The file's size after a flush: exact just after one, and otherwise as if no pending frame would compress.
    pub fn size(&self) -> u64 {
        let times = size_of_val(&self.device_times[..]);
        let open = [self.records.size(), self.blocks.size(), times].into_iter().filter(|&size| size > 0);
        self.output.size() + open.map(|size| HEADER + size as u64).sum::<u64>()
    }

    /// Puts everything so far in the file.
    pub fn flush(&mut self) -> io::Result<()> {
        self.close_frames()?;
        self.output.drain()
    }

    /// Puts everything so far on the disk.
    pub fn sync(&mut self) -> io::Result<()> {
        self.flush()?;
        self.output.sync()
    }

    /// Appends the end and the index.
    pub fn finish(mut self, end: End) -> io::Result<Summary> {
        self.write_postponed(None)?;
        self.record(&Record::End(end))?;
        self.flush()?;
        let (summary, offset) = (self.builder.finish(), self.output.size());
        self.output.send(self.output.with_frames(|frames| index::to_frame(frames, &summary)))?;
        let size = self.output.end_with(&index::trailer(offset))?;
        Ok(self.output.with_frames(|frames| summary.of_file(FORMAT_VERSION, size, frames)))
    }

    /// Appends what came before the entry with this old number, or else everything.
    pub(super) fn write_postponed(&mut self, entry: Option<CallIndex>) -> io::Result<()> {
        while let Some(due) = self.postponed.first_entry()
            && entry.is_none_or(|entry| *due.key() <= entry)
        {
            due.remove().iter().try_for_each(|record| self.record(record))?;
        }
        Ok(())
    }

    #[inline]
    fn close_if_full(&mut self) -> io::Result<()> {
        let is_full = self.records.size() >= RECORDS_FULL || self.unreferenced >= MAX_UNREFERENCED;
        if is_full { self.close_frames() } else { Ok(()) }
    }

    /// Blocks go first, so that no record in the file names one that is not.
    fn close_frames(&mut self) -> io::Result<()> {
        self.close_fingerprints()?;
        self.close_device_times()?;
        self.unreferenced = 0;
        let frames = [self.blocks.close(), self.records.close()];
        frames.into_iter().flatten().try_for_each(|pending| self.output.send(pending))
    }
}

impl Drop for Writer {
    /// A trace that was not finished keeps what it was given, and reads as cut short.
    fn drop(&mut self) {
        let _ = self.flush();
    }
}
