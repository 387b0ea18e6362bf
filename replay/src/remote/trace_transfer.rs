//! Gives a host the very bytes of a trace, and sends only those that it cannot make from its cache.
//!
//! The sender names the file by its BLAKE3 hash, and then gives what it is asked for. A block's own hash can be forged,
//! so it only suggests where the host may have that block: nothing is used unless the whole file has its hash.

use super::connection::Stream;
use super::host::{Host, HostNotice};
use super::trace_cache::{BlockReader, TraceCache};
use crate::platform::files;
use crate::{Error, protocol};
use blake3::{Hash, Hasher};
use clreplay_format::{BlockId, FrameOutline, Trace};
use lru::LruCache;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::num::NonZero;
use std::ops::Range;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

const CHUNK: usize = 256 << 10;

#[derive(Serialize, Deserialize)]
struct Offer {
    hash: String,
    size: u64,
    /// Whether clreplay made it for this command, as it does for each experiment.
    is_temporary: bool,
}

#[derive(Serialize, Deserialize)]
enum Need {
    Nothing,
    /// A line for each frame of blocks, and then `null`.
    Outlines,
    Parts(Vec<Part>),
}

#[derive(Serialize, Deserialize)]
enum Part {
    /// These bytes of the file.
    Bytes(Range<u64>),
    /// A line with its length, and its bytes. A block that cannot be read has none.
    Block(BlockId),
}

fn for_each_chunk(file: &File, range: Range<u64>, mut take: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
    let mut chunk = vec![0; CHUNK];
    range.clone().step_by(CHUNK).try_for_each(|offset| {
        if crate::interruption().load(std::sync::atomic::Ordering::Relaxed) {
            return Err(io::Error::other("interrupted"));
        }
        chunk.truncate(usize::try_from(range.end - offset).unwrap_or(usize::MAX));
        files::read_at(file, offset, &mut chunk).and_then(|()| take(&chunk))
    })
}

fn hash_of(file: &File, size: u64) -> io::Result<Hash> {
    let mut hasher = Hasher::new();
    for_each_chunk(file, 0..size, |chunk| hasher.write_all(chunk)).map(|()| hasher.finalize())
}

impl Offer {
    /// A command runs many jobs on one trace, and hashes it once. A new temporary file can have an old one's number and
    /// time, so its checksums count too.
    fn of(trace: &Trace) -> io::Result<Self> {
        type Hashes = LruCache<([u64; 5], u128), Hash>;
        static KNOWN: LazyLock<Mutex<Hashes>> =
            LazyLock::new(|| LruCache::new(NonZero::new(64).expect("not 0")).into());
        let (file, mut known) = (trace.file(), KNOWN.lock().unwrap_or_else(PoisonError::into_inner));
        let size = file.metadata()?.len();
        let hash = known.try_get_or_insert((files::version(file)?, trace.content_hash()), || hash_of(file, size))?;
        Ok(Self { hash: hash.to_string(), size, is_temporary: !files::has_name(file)? })
    }
}

impl Host {
    /// Opens a stream for a request that is about a trace, and sees that the host has the trace.
    pub(crate) fn open_with(&self, request: &impl Serialize, trace: &Trace) -> Result<Stream, Error> {
        let mut stream = self.open(request);
        self.exchanged(Offer::of(trace).and_then(|offer| protocol::send(&stream, &offer)))?;
        loop {
            self.exchanged(match self.answer(&mut stream)? {
                Need::Nothing => return Ok(stream),
                Need::Outlines => {
                    trace.frame_outlines().map(Some).chain([None]).try_for_each(|it| protocol::send(&stream, &it))
                }
                Need::Parts(parts) => self.send_parts(&stream, trace, parts),
            })?;
        }
    }

    fn send_parts(&self, mut stream: &Stream, trace: &Trace, parts: Vec<Part>) -> io::Result<()> {
        let size_of = |part: &Part| match part {
            Part::Bytes(range) => range.end.saturating_sub(range.start),
            Part::Block(_) => clreplay_format::Blob::BLOCK_SIZE as u64,
        };
        let (mut sent, all) = (0, parts.iter().map(size_of).fold(0, u64::saturating_add));
        let mut count = |bytes: u64| {
            sent += bytes;
            self.notify(HostNotice::Sending(sent, all));
        };
        parts.into_iter().try_for_each(|part| match part {
            Part::Bytes(range) => {
                for_each_chunk(trace.file(), range, |chunk| stream.write_all(chunk).map(|()| count(chunk.len() as u64)))
            }
            Part::Block(block) => {
                let bytes = trace.read_block(block).unwrap_or_default();
                protocol::send(stream, &bytes.len())?;
                stream.write_all(&bytes).map(|()| count(size_of(&part)))
            }
        })
    }
}

/// On the host: the trace that the stream offers, with its hash. One trace is received at a time, so that two jobs
/// which start together share one transfer.
pub(super) fn receive(stream: &mut Stream, cache: &Mutex<TraceCache>) -> io::Result<(Arc<Trace>, Hash)> {
    let Offer { hash, size, is_temporary } = protocol::receive(stream)?;
    let hash = Hash::from_hex(hash).map_err(io::Error::other)?;
    let is_sound = |file: &File| Ok(file.metadata()?.len() == size && hash_of(file, size)? == hash);
    let mut cache = cache.lock().unwrap_or_else(PoisonError::into_inner);
    let trace = cache.get_or_write(hash, is_temporary, is_sound, |file, blocks| {
        let mut receiver = Receiver { stream, file };
        let unbuilt = receiver.build(size, blocks)?;
        receiver.fetch(unbuilt)?;
        if !is_sound(file)? {
            receiver.fetch(Vec::from_iter(Some(0..size)))?;
            if !is_sound(file)? {
                return Err(io::Error::other("the trace changed while it was sent"));
            }
        }
        Ok(())
    })?;
    need(stream, Need::Nothing).map(|()| (trace, hash))
}

fn need(stream: &Stream, need: Need) -> io::Result<()> {
    protocol::send(stream, &Ok::<_, String>(need))
}

struct Receiver<'a> {
    stream: &'a mut Stream,
    file: &'a File,
}

impl Receiver<'_> {
    /// Writes the file. Gives the places of the frames that could not be rebuilt.
    fn build(&mut self, size: u64, cached: &mut BlockReader) -> io::Result<Vec<Range<u64>>> {
        need(self.stream, Need::Outlines)?;
        let (mut frames, mut parts, mut end) = (Vec::new(), Vec::new(), 0);
        while let Some(frame) = protocol::receive::<Option<FrameOutline>>(self.stream)? {
            if frame.blocks().any(|(_, hash)| cached.has(hash)) {
                parts.extend((end < frame.place().start).then(|| Part::Bytes(end..frame.place().start)));
                parts
                    .extend(frame.blocks().filter(|(_, hash)| !cached.has(*hash)).map(|(block, _)| Part::Block(block)));
                end = frame.place().end;
                frames.push(frame);
            }
        }
        parts.push(Part::Bytes(end..size));
        need(self.stream, Need::Parts(parts))?;

        let (mut unbuilt, mut end) = (Vec::new(), 0);
        for frame in frames {
            self.copy(end..frame.place().start)?;
            let mut blocks = Vec::new();
            for (_, hash) in frame.blocks() {
                if cached.has(hash) {
                    blocks.extend(cached.read(hash).unwrap_or_default());
                } else {
                    let len = protocol::receive(self.stream)?;
                    blocks.extend(protocol::receive_bytes(self.stream, len)?);
                }
            }
            match frame.rebuild(&blocks) {
                Some(bytes) => self.file.write_all(&bytes)?,
                None => unbuilt.push(frame.place()),
            }
            end = frame.place().end;
        }
        self.copy(end..size).map(|()| unbuilt)
    }

    fn fetch(&mut self, ranges: Vec<Range<u64>>) -> io::Result<()> {
        if !ranges.is_empty() {
            need(self.stream, Need::Parts(ranges.iter().cloned().map(Part::Bytes).collect()))?;
        }
        ranges.into_iter().try_for_each(|range| self.copy(range))
    }

    /// Writes the stream's next bytes to this place, and leaves the file's position at its end.
    fn copy(&mut self, range: Range<u64>) -> io::Result<()> {
        let len = range.end.saturating_sub(range.start);
        self.file.seek(SeekFrom::Start(range.start))?;
        let copied = io::copy(&mut Read::take(&mut *self.stream, len), &mut self.file)?;
        if copied == len { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }
}
