//! Compresses frames on several threads, and appends them to the file in order.

use super::blocks;
use super::frame::{self, Draft, Frame, HEADER, kind};
use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::thread::{self, JoinHandle};
use zstd::bulk::Compressor;

const LEVEL: i32 = 1;

/// More threads than this outrun a disk, and each holds two frames' worth of memory.
const MOST_THREADS: usize = 12;

type Packed = io::Result<(Draft, Compressor<'static>)>;

/// The end of a file that is being written.
pub struct Sink {
    file: File,
    /// The bytes in the file.
    pub size: u64,
    pub frames: Vec<Frame>,
    /// The frames being compressed, oldest first, each with its uncompressed size.
    packing: VecDeque<(JoinHandle<Packed>, u64)>,
    threads: usize,
    idle: Vec<Compressor<'static>>,
    /// Once a frame is lost no other may follow it, so that the file stays a prefix of the trace.
    failure: Option<io::ErrorKind>,
}

impl Sink {
    /// Begins a trace in an empty file.
    pub fn new(file: File) -> io::Result<Self> {
        let threads = thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS) + 1;
        let (frames, packing, idle) = Default::default();
        let mut sink = Self { file, size: 0, frames, packing, threads, idle, failure: None };
        sink.write(&frame::preamble())?;
        Ok(sink)
    }

    /// The most bytes that frames on their way can add.
    pub fn pending(&self) -> u64 {
        self.packing.iter().map(|(_, size)| size).sum()
    }

    /// Sends a frame on its way, and waits if too many are.
    pub fn send(&mut self, mut draft: Draft) -> io::Result<()> {
        self.guarded(|sink| {
            while sink.packing.len() >= sink.threads || sink.packing.front().is_some_and(|(job, _)| job.is_finished()) {
                sink.write_oldest()?;
            }
            let mut compressor = sink.idle.pop().map_or_else(|| Compressor::new(LEVEL), Ok)?;
            let size = HEADER + (draft.directory.len() + draft.body.len()) as u64;
            let job = thread::Builder::new().name("compress".into()).spawn(move || {
                if draft.header.kind == kind::BLOCKS {
                    blocks::filter(&mut draft, &mut compressor);
                }
                draft.pack(&mut compressor).map(|()| (draft, compressor))
            })?;
            sink.packing.push_back((job, size));
            Ok(())
        })
    }

    /// Waits until every frame is in the file.
    pub fn drain(&mut self) -> io::Result<()> {
        self.guarded(|sink| (0..sink.packing.len()).try_for_each(|_| sink.write_oldest()))
    }

    /// Waits until what is in the file is on the disk. A pipe or a device has nothing to wait for.
    pub fn sync(&self) -> io::Result<()> {
        self.file.sync_data().or_else(|error| if self.file.metadata()?.is_file() { Err(error) } else { Ok(()) })
    }

    /// Appends bytes that are no frame.
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes)?;
        self.size += bytes.len() as u64;
        Ok(())
    }

    fn write_oldest(&mut self) -> io::Result<()> {
        let Some((job, _)) = self.packing.pop_front() else { return Ok(()) };
        let (draft, compressor) = job.join().map_err(|_| io::Error::other("compression failed"))??;
        self.idle.push(compressor);
        self.frames.push(Frame { offset: self.size, header: draft.header });
        self.write(&[draft.header.to_bytes(self.size), draft.directory].concat())?;
        self.write(&draft.body)
    }

    fn guarded(&mut self, work: impl FnOnce(&mut Self) -> io::Result<()>) -> io::Result<()> {
        match self.failure {
            Some(kind) => Err(kind.into()),
            None => work(self).inspect_err(|error| self.failure = Some(error.kind())),
        }
    }
}
