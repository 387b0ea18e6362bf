//! Holds the entries of the last two segments, and writes them as a trace when asked.

use super::block_store::BlockStore;
use super::earlier_calls::EarlierCalls;
use super::entry::{Entry, SegmentStart};
use super::spill_file::SpillFile;
use super::trace_output::TraceOutput;
use super::window_trace::WindowTrace;
use bincode::config::standard;
use clreplay_channel::Segment;
use clreplay_format::{Selection, Writer};
use std::collections::VecDeque;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};

/// Entries go to their segment's file once they take this many bytes of memory.
const IN_MEMORY: u64 = 1 << 20;

struct HeldSegment {
    segment: Segment,
    file: SpillFile,
    in_file: u64,
    /// The entries after those in the file, and about how many bytes they hold.
    latest: Vec<Entry>,
    latest_size: u64,
}

impl HeldSegment {
    #[inline]
    fn push(&mut self, entry: Entry) -> io::Result<()> {
        self.latest_size += entry.size();
        self.latest.push(entry);
        if self.latest_size < IN_MEMORY { Ok(()) } else { self.spill() }
    }

    fn spill(&mut self) -> io::Result<()> {
        let mut bytes = Vec::new();
        for entry in self.latest.drain(..) {
            bincode::serde::encode_into_std_write(entry, &mut bytes, standard()).map_err(io::Error::other)?;
            self.in_file += 1;
        }
        self.latest_size = 0;
        self.file.write_at(self.file.len(), &bytes)
    }

    fn for_each_in_file(&mut self, mut take: impl FnMut(Entry) -> io::Result<()>) -> io::Result<()> {
        if self.in_file == 0 {
            return Ok(());
        }
        let mut bytes = BufReader::new(self.file.reader_at(0)?);
        (0..self.in_file).try_for_each(|_| {
            take(bincode::serde::decode_from_std_read(&mut bytes, standard()).map_err(io::Error::other)?)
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
        self.store.size() + self.held.iter().map(|held| held.file.len() + held.latest_size).sum::<u64>()
    }

    pub fn push(&mut self, entry: Entry) -> io::Result<()> {
        if let Entry::Begin(SegmentStart { segment, .. }) = entry
            && segment.first_launch().is_some()
            && self.held.back().is_none_or(|latest| latest.segment < segment)
        {
            self.begin(segment)?;
        }
        match self.held.back_mut() {
            Some(latest) => latest.push(entry)?,
            None => self.earlier.take(entry, &mut |_| ()),
        }
        Ok(())
    }

    fn begin(&mut self, segment: Segment) -> io::Result<()> {
        let mut latest = Vec::new();
        if let Some(mut dropped) = (self.held.len() == 2).then(|| self.held.pop_front()).flatten() {
            dropped.for_each_in_file(|entry| {
                self.earlier.take(entry, &mut |_| ());
                Ok(())
            })?;
            latest = dropped.latest;
            latest.drain(..).for_each(|entry| self.earlier.take(entry, &mut |_| ()));
        }
        self.store.segment = segment;
        let file = SpillFile::new(IN_MEMORY as usize, &self.folder);
        self.held.push_back(HeldSegment { segment, file, in_file: 0, latest, latest_size: 0 });
        Ok(())
    }

    /// Writes all that it holds. The result takes later entries, until another segment begins.
    pub fn write(&mut self, writer: &mut Writer, selection: Selection) -> io::Result<WindowTrace> {
        let mut trace = WindowTrace::new(self.earlier.clone(), self.oldest(), selection);
        let out = &mut TraceOutput { writer, store: Some(&mut self.store) };
        for held in &mut self.held {
            held.for_each_in_file(|entry| trace.take(entry, out))?;
            held.latest.iter().try_for_each(|entry| trace.take(entry.clone(), out))?;
        }
        Ok(trace)
    }
}
