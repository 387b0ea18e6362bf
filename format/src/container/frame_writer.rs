//! Compresses frames on several threads, and appends them to the file in order.

use super::blocks;
use super::frame::{self, Frame, HEADER, PendingFrame, kind};
use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::thread::{self, JoinHandle};
use zstd::bulk::Compressor;

const LEVEL: i32 = 1;

/// More threads than this are faster than a disk, and each holds two frames' worth of memory.
const MAX_THREADS: usize = 12;

type Packed = io::Result<(PendingFrame, Compressor<'static>)>;

/// The end of a file that is being written.
pub struct FrameWriter {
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

impl FrameWriter {
    /// Begins a trace in an empty file.
    pub fn new(file: File) -> io::Result<Self> {
        let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS) + 1;
        let (frames, packing, idle) = Default::default();
        let mut this = Self { file, size: 0, frames, packing, threads, idle, failure: None };
        this.write(&frame::preamble())?;
        Ok(this)
    }

    /// The most bytes that the frames being compressed can add.
    pub fn pending(&self) -> u64 {
        self.packing.iter().map(|(_, size)| size).sum()
    }

    /// Starts compressing a frame, and waits if too many are pending.
    pub fn send(&mut self, mut pending: PendingFrame) -> io::Result<()> {
        self.unless_failed(|this| {
            while this.packing.len() >= this.threads || this.packing.front().is_some_and(|(job, _)| job.is_finished()) {
                this.write_oldest()?;
            }
            let mut compressor = this.idle.pop().map_or_else(|| Compressor::new(LEVEL), Ok)?;
            let size = HEADER + (pending.directory.len() + pending.body.len()) as u64;
            let job = thread::Builder::new().name("compress".into()).spawn(move || {
                if pending.header.kind == kind::BLOCKS {
                    blocks::filter(&mut pending, &mut compressor);
                }
                pending.pack(&mut compressor).map(|()| (pending, compressor))
            })?;
            this.packing.push_back((job, size));
            Ok(())
        })
    }

    /// Waits until every frame is in the file.
    pub fn drain(&mut self) -> io::Result<()> {
        self.unless_failed(|this| (0..this.packing.len()).try_for_each(|_| this.write_oldest()))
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
        let (pending, compressor) = job.join().map_err(|_| io::Error::other("compression failed"))??;
        self.idle.push(compressor);
        self.frames.push(Frame { offset: self.size, header: pending.header });
        self.write(&[pending.header.to_bytes(self.size), pending.directory].concat())?;
        self.write(&pending.body)
    }

    fn unless_failed(&mut self, work: impl FnOnce(&mut Self) -> io::Result<()>) -> io::Result<()> {
        match self.failure {
            Some(kind) => Err(kind.into()),
            None => work(self).inspect_err(|error| self.failure = Some(error.kind())),
        }
    }
}
