//! What one pass over the calls leaves in memory, so that filters and the timeline need not read them again.
//!
//! It can be read while it grows. The state at a call is not here: that is a seek away, in the model's index.

mod builds;
mod chunk;
mod kernels;
mod tracks;

pub use builds::Builds;
pub use chunk::{CHUNK_CALLS, Roles};
pub use tracks::{Lane, Slice, Track, Tracks};

use crate::request::Cancellation;
use chunk::{Chunk, ChunkBuilder};
use clreplay_format::{Call, CallIndex, ObjectId, Status, Text, Trace};
use clreplay_inspect::describe::{self, DeviceTimes, KernelTable};
use clreplay_model::{Cursor, readable_kernel_name};
use rustc_hash::FxHashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{PoisonError, RwLock, RwLockReadGuard};
use std::time::Duration;

/// Later calls are listed, but not filtered or drawn. The index takes 10 to 30 bytes for each call.
const MAX_CALLS: u64 = 1 << 27;

/// A kernel's name as the page shows it.
pub fn kernel_label(recorded: &Text) -> String {
    readable_kernel_name(&recorded.lossy()).into_owned()
}

/// All of a call that a filter can ask for, but its objects and its text. Most calls are like many others.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct CallKind {
    pub function: &'static str,
    pub kernel: Option<Text>,
    pub process: u32,
    pub thread: u32,
    /// Its error, if it failed at once or later. `None` if it never returned.
    pub status: Option<i32>,
    pub has_error: bool,
}

impl CallKind {
    pub fn of(call: &Call) -> Self {
        Self {
            function: call.function.name,
            kernel: call.kernel.clone().filter(|_| call.is_launch()),
            process: call.process.0,
            thread: call.thread.0,
            status: call.failure().or(call.status()).map(|status| status.0),
            has_error: describe::has_error(call),
        }
    }

    pub fn status_name(&self) -> String {
        self.status.map_or("never returned".into(), |status| Status(status).to_string())
    }

    pub fn thread_name(&self) -> String {
        Track::Thread(self.process, self.thread).to_string()
    }
}

#[derive(Default)]
pub struct Index {
    pub kinds: Vec<CallKind>,
    chunks: Vec<Chunk>,
    pub kernels: KernelTable,
    pub kernel_objects: kernels::KernelObjects,
    pub tracks: Tracks,
    pub builds: Builds,
    pub is_done: bool,
}

impl Index {
    /// How many calls it holds so far.
    pub fn calls(&self) -> u64 {
        self.chunks.last().map_or(0, |last| ((self.chunks.len() - 1) * CHUNK_CALLS + last.kinds.len()) as u64)
    }

    /// The calls of the chunk that begins with this one, each as a place in [`Self::kinds`].
    pub fn kinds_from(&self, first: u64) -> Option<&[u32]> {
        self.chunks.get(first as usize / CHUNK_CALLS).map(|chunk| &chunk.kinds[..])
    }

    pub fn kind_of(&self, call: u32) -> &CallKind {
        &self.kinds[self.chunks[call as usize / CHUNK_CALLS].kinds[call as usize % CHUNK_CALLS] as usize]
    }

    /// The calls that use an object in any of these ways, in order.
    pub fn uses(&self, object: ObjectId, roles: Roles) -> impl DoubleEndedIterator<Item = CallIndex> {
        (0..self.chunks.len()).flat_map(move |at| self.uses_from((at * CHUNK_CALLS) as u64, object, roles))
    }

    /// The same, within the chunk that begins with the call `first`.
    pub fn uses_from(&self, first: u64, object: ObjectId, roles: Roles) -> impl DoubleEndedIterator<Item = CallIndex> {
        self.chunks[first as usize / CHUNK_CALLS].uses(object, roles).map(move |offset| CallIndex(first + offset))
    }
}

#[derive(Default)]
pub struct SharedIndex {
    index: RwLock<Index>,
    /// The lock is not fair, and the thread that builds the index would take it again at once. So it waits for these.
    waiting_readers: AtomicUsize,
}

impl SharedIndex {
    pub fn read(&self) -> RwLockReadGuard<'_, Index> {
        self.waiting_readers.fetch_add(1, Ordering::Relaxed);
        let index = self.index.read().unwrap_or_else(PoisonError::into_inner);
        self.waiting_readers.fetch_sub(1, Ordering::Relaxed);
        index
    }

    /// Waits until it holds this call, or all that it ever will.
    pub fn covering(&self, call: CallIndex, cancellation: &Cancellation) -> anyhow::Result<RwLockReadGuard<'_, Index>> {
        loop {
            if let Some(index) = Some(self.read()).filter(|index| index.is_done || index.calls() > call.0) {
                return Ok(index);
            }
            cancellation.check()?;
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// Reads the calls up to any damage, which the trace remembers.
    pub fn build(&self, trace: &Trace) {
        let (mut cursor, mut kinds) = (Cursor::recorded(trace), FxHashMap::default());
        let (device_times, mut is_done) = (DeviceTimes::for_timeline(trace), false);
        self.index.write().unwrap_or_else(PoisonError::into_inner).tracks.device_times = device_times;
        while !is_done {
            while self.waiting_readers.load(Ordering::Relaxed) > 0 {
                std::thread::yield_now();
            }
            let index = &mut *self.index.write().unwrap_or_else(PoisonError::into_inner);
            let mut chunk = ChunkBuilder::default();
            while !chunk.is_full()
                && let Some(Ok(call)) = cursor.next()
            {
                let kind = *kinds.entry(CallKind::of(&call)).or_insert_with_key(|kind| {
                    index.kinds.push(kind.clone());
                    index.kinds.len() as u32 - 1
                });
                chunk.add(kind, &call, cursor.state());
                index.kernels.add_with(&call, &index.tracks.device_times);
                index.kernel_objects.add(&call, cursor.state());
                index.tracks.add(&call, cursor.state(), trace.summary());
                index.builds.add(&call, cursor.state());
            }
            is_done = !chunk.is_full() || index.calls() + CHUNK_CALLS as u64 >= MAX_CALLS;
            index.chunks.push(chunk.finish());
            index.is_done = is_done;
        }
    }
}
