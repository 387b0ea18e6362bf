//! Hands frames to the threads that compress and write them.

use super::borrowed_blocks::BorrowedBlocks;
use super::compressor::Effort;
use super::frame::{self, Frame, PendingFrame, kind};
use super::frame_queue::FrameQueue;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

/// More threads than this are faster than a file, even one in memory, and each holds two frames' worth of memory.
const MAX_THREADS: usize = 12;

/// The bytes of blocks that always get the normal effort. They take a fraction of a second, and a trace of this size
/// may well be sent.
const NEVER_QUICK: u64 = 64 << 20;

/// The bytes of blocks that get the quick effort once the threads are behind. Bytes come in bursts, and the start of a
/// burst finds the threads idle however slow they are.
const QUICK_AFTER_WAIT: u64 = 32 << 20;

/// Chooses the effort for frames of blocks, by whether the threads keep up.
#[derive(Default)]
struct EffortChoice {
    may_be_quick: bool,
    /// The bytes of blocks so far, and the count up to which they get the quick effort.
    bytes: u64,
    quick_until: u64,
}

impl EffortChoice {
    fn next(&mut self, bytes: u64, is_behind: bool) -> Effort {
        self.bytes += bytes;
        if is_behind && self.may_be_quick && self.bytes > NEVER_QUICK {
            self.quick_until = self.bytes + QUICK_AFTER_WAIT;
        }
        if self.bytes <= self.quick_until { Effort::Quick } else { Effort::Normal }
    }
}

/// The end of a file that is being written.
pub struct FrameWriter {
    queue: Arc<FrameQueue>,
    /// They are started as they are needed.
    threads: Vec<JoinHandle<()>>,
    max_threads: usize,
    effort: EffortChoice,
    /// Why a frame never reached the queue. No other may follow it.
    failure: Option<ErrorKind>,
}

impl FrameWriter {
    /// Begins a trace in an empty file.
    pub fn new(mut file: File) -> io::Result<Self> {
        file.write_all(&frame::preamble())?;
        let max_threads = thread::available_parallelism().map_or(1, usize::from).clamp(2, MAX_THREADS);
        let (threads, effort, failure) = Default::default();
        Ok(Self { queue: Arc::new(FrameQueue::new(file)), threads, max_threads, effort, failure })
    }

    /// Lets blocks be compressed less while the threads do not keep up.
    pub fn allow_quick_compression(&mut self) {
        self.effort.may_be_quick = true;
    }

    /// The file's size, with each frame that is on its way as if it would not compress.
    #[inline]
    pub fn size(&self) -> u64 {
        self.queue.size_bound()
    }

    /// Looks at the frames that are in the file.
    pub fn with_frames<T>(&self, look: impl FnOnce(&[Frame]) -> T) -> T {
        look(&self.queue.lock().written)
    }

    /// Memory for the body of a frame of blocks. It is that of an earlier one if possible, which saves page faults.
    pub fn spare_body(&self) -> Vec<u8> {
        self.queue.lock().spare_bodies.pop().unwrap_or_default()
    }

    /// Starts compressing a frame, and waits if too many are on their way.
    pub fn send(&mut self, frame: PendingFrame) -> io::Result<()> {
        self.send_with(frame, None)
    }

    /// The same for a frame whose body lacks its last blocks.
    pub fn send_with(&mut self, mut frame: PendingFrame, mut rest: Option<BorrowedBlocks>) -> io::Result<()> {
        self.check()?;
        // Beyond one frame for each thread, some wait to be compressed or written, so that neither has to pause.
        let mut state = self.queue.wait_until_at_most(self.max_threads * 3 / 2)?;
        let without_thread = state.frames_without_thread();
        if without_thread > 0 && self.threads.len() < self.max_threads {
            let queue = self.queue.clone();
            match thread::Builder::new().name("compress".into()).spawn(move || queue.serve()) {
                Ok(thread) => self.threads.push(thread),
                Err(_) if !self.threads.is_empty() => self.max_threads = self.threads.len(),
                Err(error) => {
                    self.failure = Some(error.kind());
                    return Err(error);
                }
            }
        }
        // Blocks are lent only to a thread that is free, since their owner waits for them.
        if let Some(rest) = rest.take_if(|_| without_thread > 0) {
            drop(state);
            rest.append_to(&mut frame.body);
            state = self.queue.lock();
        }
        let size = (frame.body.len() + rest.as_ref().map_or(0, BorrowedBlocks::size)) as u64;
        let (is_blocks, is_behind) = (frame.header.kind == kind::BLOCKS, without_thread > self.max_threads.div_ceil(4));
        let effort = if is_blocks { self.effort.next(size, is_behind) } else { Effort::Normal };
        self.queue.add(state, frame, rest, effort);
        Ok(())
    }

    /// Waits until every frame is in the file.
    pub fn drain(&self) -> io::Result<()> {
        self.check()?;
        self.queue.wait_until_at_most(0).map(drop)
    }

    /// Waits until what is in the file is on the disk. A pipe or a device has nothing to wait for.
    pub fn sync(&self) -> io::Result<()> {
        let file = &self.queue.file;
        file.sync_data().or_else(|error| if file.metadata()?.is_file() { Err(error) } else { Ok(()) })
    }

    /// Appends the file's last bytes after every frame, and gives its size.
    pub fn end_with(&self, bytes: &[u8]) -> io::Result<u64> {
        self.drain()?;
        (&self.queue.file).write_all(bytes).map(|()| self.size() + bytes.len() as u64)
    }

    fn check(&self) -> io::Result<()> {
        self.failure.map_or(Ok(()), |kind| Err(kind.into()))
    }
}

impl Drop for FrameWriter {
    fn drop(&mut self) {
        self.queue.close();
        self.threads.drain(..).for_each(|thread| _ = thread.join());
    }
}

#[test]
fn the_effort_is_quick_only_late_in_a_trace_and_shortly_after_the_threads_were_behind() {
    let quick_frames = |may_be_quick, waits: &[u64]| {
        let mut choice = EffortChoice { may_be_quick, ..Default::default() };
        (1..300).filter(|frame| choice.next(1 << 20, waits.contains(frame)) == Effort::Quick).collect::<Vec<_>>()
    };
    assert_eq!(quick_frames(true, &[3, 64, 100, 110, 200]), Vec::from_iter((100..=142).chain(200..=232)));
    assert_eq!(quick_frames(false, &[100]), []);
}
