//! Holds the entries of the last two segments, and writes them as a trace when asked.

use super::block_store::BlockStore;
use super::earlier_calls::EarlierCalls;
use super::entry::{Entry, SegmentStart};
use super::spill_file::SpillFile;
use super::trace_output::TraceOutput;
use super::window_trace::WindowTrace;
use clreplay_channel::Segment;
use clreplay_format::{Selection, Writer};
use std::collections::VecDeque;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

/// More of a segment's entries than this go to the disk.
const IN_MEMORY: usize = 4 << 20;
/// Entries are put in their file in pieces of this size.
const PIECE: usize = 64 << 10;

struct HeldSegment {
    segment: Segment,
    file: SpillFile,
    /// The entries after those in the file.
    latest: Vec<u8>,
    count: u64,
}

impl HeldSegment {
    fn push(&mut self, entry: &Entry) -> io::Result<()> {
        bincode::serde::encode_into_std_write(entry, &mut self.latest, bincode::config::standard())
            .map_err(io::Error::other)?;
        self.count += 1;
        if self.latest.len() >= PIECE {
            self.file.write_at(self.file.len(), &self.latest)?;
            self.latest.clear();
        }
        Ok(())
    }

    fn for_each(&mut self, mut take: impl FnMut(Entry) -> io::Result<()>) -> io::Result<()> {
        let mut bytes = BufReader::new(self.file.reader_at(0)?.chain(&self.latest[..]));
        (0..self.count).try_for_each(|_| {
            take(
                bincode::serde::decode_from_std_read(&mut bytes, bincode::config::standard())
                    .map_err(io::Error::other)?,
            )
        })
    }
}

pub struct LastSegments {
    /// The calls before those segments.
    earlier: EarlierCalls,
    held: VecDeque<HeldSegment>,
    pub store: BlockStore,
    folder: PathBuf,
}

impl LastSegments {
    /// What does not fit in memory goes to unnamed files in this folder.
    pub fn new(folder: &Path) -> Self {
        Self {
            earlier: EarlierCalls::default(),
            held: VecDeque::new(),
            store: BlockStore::new(folder),
            folder: folder.into(),
        }
    }

    /// The segment with which a trace would begin.
    pub fn oldest(&self) -> Segment {
        self.held.front().map_or(Segment::BEFORE, |held| held.segment)
    }

    /// The bytes that it holds, which a trace of them would not exceed by much.
    pub fn size(&self) -> u64 {
        self.store.size() + self.held.iter().map(|held| held.file.len() + held.latest.len() as u64).sum::<u64>()
    }

    pub fn push(&mut self, entry: &Entry) -> io::Result<()> {
        if let Entry::Begin(SegmentStart { segment, .. }) = *entry
            && segment.first_launch().is_some()
            && self.held.back().is_none_or(|latest| latest.segment < segment)
        {
            self.begin(segment)?;
        }
        match self.held.back_mut() {
            Some(latest) => latest.push(entry)?,
            None => self.earlier.take(entry.clone(), &mut drop),
        }
        Ok(())
    }

    fn begin(&mut self, segment: Segment) -> io::Result<()> {
        if let Some(mut dropped) = (self.held.len() == 2).then(|| self.held.pop_front()).flatten() {
            dropped.for_each(|entry| {
                self.earlier.take(entry, &mut drop);
                Ok(())
            })?;
        }
        self.store.segment = segment;
        self.held.push_back(HeldSegment {
            segment,
            file: SpillFile::new(IN_MEMORY, &self.folder),
            latest: Vec::new(),
            count: 0,
        });
        Ok(())
    }

    /// Writes all that it holds. The result takes later entries, until another segment begins.
    pub fn write(&mut self, writer: &mut Writer, selection: Selection) -> io::Result<WindowTrace> {
        let mut trace = WindowTrace::new(self.earlier.clone(), self.oldest(), selection);
        let out = &mut TraceOutput { writer, store: Some(&mut self.store) };
        self.held.iter_mut().try_for_each(|held| held.for_each(|entry| trace.take(entry, out)))?;
        Ok(trace)
    }
}
