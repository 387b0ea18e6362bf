//! The frames that are on their way to the file, and the work of the threads that take them there.
//!
//! Each thread compresses one frame at a time. Whichever finds the oldest frame ready, and nobody writing, writes for
//! as long as the next one is ready too. So the file grows in order, and no write waits for a thread to wake.

use super::blocks;
use super::borrowed_blocks::BorrowedBlocks;
use super::compressor::{Compressor, Effort};
use super::frame::{Frame, HEADER, PREAMBLE, PendingFrame, kind};
use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, IoSlice, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

/// A frame, with the bytes that it counts for until it is written.
struct Job {
    number: usize,
    frame: PendingFrame,
    /// The blocks that its body still lacks.
    rest: Option<BorrowedBlocks>,
    effort: Effort,
    unpacked_size: u64,
}

#[derive(Default)]
pub struct QueueState {
    /// The frames that are in the file. Their count is the number of the next one to write.
    pub written: Vec<Frame>,
    /// The frames that no thread has taken yet.
    waiting: VecDeque<Job>,
    /// A place for each frame that is not in the file, oldest first. It is filled while the frame is ready to write.
    places: VecDeque<Option<Job>>,
    /// The threads that have no work.
    idle_threads: usize,
    /// The bodies of written frames of blocks, whose memory is used again.
    pub spare_bodies: Vec<Vec<u8>>,
    /// Once a frame is lost no other may follow it, so that the file stays a prefix of the trace.
    failure: Option<io::Error>,
    is_closed: bool,
}

impl QueueState {
    /// How many frames, with a new one, would have to wait for a thread.
    pub fn frames_without_thread(&self) -> usize {
        (self.waiting.len() + 1).saturating_sub(self.idle_threads)
    }

    /// Where the last written frame ends.
    pub fn end(&self) -> u64 {
        self.written.last().map_or(PREAMBLE, |frame| frame.offset + frame.header.size())
    }
}

type Locked<'a> = MutexGuard<'a, QueueState>;

pub struct FrameQueue {
    pub file: File,
    state: Mutex<QueueState>,
    has_work: Condvar,
    has_written: Condvar,
    /// The file's size, with each frame that is on its way as if it would not compress.
    size_bound: AtomicU64,
}

impl FrameQueue {
    /// The file must hold just its preamble.
    pub fn new(file: File) -> Self {
        let (state, has_work, has_written) = Default::default();
        Self { file, state, has_work, has_written, size_bound: PREAMBLE.into() }
    }

    #[inline]
    pub fn size_bound(&self) -> u64 {
        self.size_bound.load(Relaxed)
    }

    pub fn lock(&self) -> Locked<'_> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits until at most this many frames are on their way. After a failure, it always gives that.
    pub fn wait_until_at_most(&self, frames: usize) -> io::Result<Locked<'_>> {
        let must_wait = |state: &mut QueueState| state.places.len() > frames && state.failure.is_none();
        let state = self.has_written.wait_while(self.lock(), must_wait).unwrap_or_else(PoisonError::into_inner);
        match &state.failure {
            Some(error) => Err(copy_of(error)),
            None => Ok(state),
        }
    }

    pub fn add(&self, mut state: Locked, frame: PendingFrame, rest: Option<BorrowedBlocks>, effort: Effort) {
        let number = state.written.len() + state.places.len();
        let unpacked_size =
            HEADER + (frame.directory.len() + frame.body.len() + rest.as_ref().map_or(0, BorrowedBlocks::size)) as u64;
        self.size_bound.fetch_add(unpacked_size, Relaxed);
        state.places.push_back(None);
        state.waiting.push_back(Job { number, frame, rest, effort, unpacked_size });
        drop(state);
        self.has_work.notify_one();
    }

    /// Makes the threads end.
    pub fn close(&self) {
        self.lock().is_closed = true;
        self.has_work.notify_all();
    }

    /// The life of one thread.
    pub fn serve(&self) {
        let served = catch_unwind(AssertUnwindSafe(|| self.work_until_closed()));
        if let Err(error) = served.unwrap_or_else(|_| Err(io::Error::other("compression failed"))) {
            self.lock().failure.get_or_insert(error);
            self.has_written.notify_all();
        }
    }

    /// After an error the frame's place stays empty, which stops the writing there.
    fn work_until_closed(&self) -> io::Result<()> {
        let (mut compressor, mut scratch) = (Compressor::new()?, Vec::new());
        let mut state = self.lock();
        while let Some(mut job) = self.next_job(state) {
            job.rest.take().into_iter().for_each(|rest| rest.append_to(&mut job.frame.body));
            if job.frame.header.kind == kind::BLOCKS {
                blocks::filter(&mut job.frame, &mut compressor, job.effort, &mut scratch);
                job.frame.pack(&mut compressor, job.effort, &mut scratch)?;
            } else {
                job.frame.pack(&mut compressor, job.effort, &mut Vec::new())?;
            }
            state = self.lock();
            let place = job.number - state.written.len();
            state.places[place] = Some(job);
            state = self.write_ready(state)?;
        }
        Ok(())
    }

    fn next_job(&self, mut state: Locked) -> Option<Job> {
        state.idle_threads += 1;
        let must_wait = |state: &mut QueueState| state.waiting.is_empty() && !state.is_closed;
        state = self.has_work.wait_while(state, must_wait).unwrap_or_else(PoisonError::into_inner);
        state.idle_threads -= 1;
        state.waiting.pop_front()
    }

    /// The oldest place is empty while its frame is being written, so only one thread writes at a time.
    fn write_ready<'a>(&'a self, mut state: Locked<'a>) -> io::Result<Locked<'a>> {
        while let Some(Job { frame, unpacked_size, .. }) = state.places.front_mut().and_then(Option::take) {
            let (PendingFrame { header, directory, body }, offset) = (frame, state.end());
            drop(state);
            write_together(&self.file, [&header.to_bytes(offset), &directory, &body])?;
            self.size_bound.fetch_add(header.size().wrapping_sub(unpacked_size), Relaxed);
            state = self.lock();
            state.places.pop_front();
            state.written.push(Frame { offset, header });
            state.spare_bodies.extend((header.kind == kind::BLOCKS).then_some(body));
            self.has_written.notify_one();
        }
        Ok(state)
    }
}

/// Writes the parts with one system call, unless that takes only some of their bytes.
fn write_together(mut file: &File, parts: [&[u8]; 3]) -> io::Result<()> {
    let mut written = match file.write_vectored(&parts.map(IoSlice::new)) {
        Err(error) if error.kind() == io::ErrorKind::Interrupted => 0,
        outcome => outcome?,
    };
    for part in parts {
        let done = written.min(part.len());
        written -= done;
        file.write_all(&part[done..])?;
    }
    Ok(())
}

fn copy_of(error: &io::Error) -> io::Error {
    error.raw_os_error().map_or_else(|| io::Error::new(error.kind(), error.to_string()), io::Error::from_raw_os_error)
}
