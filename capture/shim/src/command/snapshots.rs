//! Takes the snapshots of device memory before and after one command.

use super::plan::CommandKind;
use crate::connection::{self, OwnedToken};
use crate::handle::{OwnedEvent, WaitList};
use crate::memory::{Extent, SentBytes};
use crate::objects::objects;
use crate::queue::AppQueue;
use crate::read::{self, AsyncRead, NO_ROOM};
use crate::{contents, linux};
use clreplay_channel::Note;
use clreplay_format::{Fact, Moment, Status};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

/// Counts the launches, copies and fills that have begun, since any of them may write where it should not.
pub static EPOCH: AtomicU64 = AtomicU64::new(1);
/// Counts the commands, maps and user events that have made a write to device memory possible.
pub static POSSIBLE_WRITES: AtomicU64 = AtomicU64::new(0);
/// The host memory set aside for the snapshots of pending commands.
pub static PENDING_BYTES: AtomicU64 = AtomicU64::new(0);

/// The device memory that one command reaches.
pub struct CommandMemory {
    pub call: Arc<OwnedToken>,
    pub kind: CommandKind,
    pub writes: Vec<Extent>,
    /// The memory of its snapshots.
    pub watched: Vec<Extent>,
    /// For each of those, whether another command may have written to it meanwhile.
    pub raced: Vec<AtomicBool>,
}

impl CommandMemory {
    pub fn send_snapshot(&self, extent: &Extent, moment: Moment, contents: &SentBytes) {
        extent.add_pointees(&contents.pointees);
        let (call, object, offset) = (self.call.0, extent.owner.token.0, extent.range.start);
        connection::with_sender(|sender| {
            let bytes = sender.as_delta(object.0 ^ offset, &contents.bytes);
            sender.note(&Note::Snapshot { call, object, offset, moment, bytes });
        });
    }

    /// The flags in `raced` of the watched memory that another command writes.
    pub fn written_by(&self, other: &Self) -> impl Iterator<Item = &AtomicBool> {
        let is_written = |watched| other.writes.iter().any(|written| written.overlaps(watched));
        self.watched.iter().zip(&self.raced).filter(move |(watched, _)| is_written(watched)).map(|(_, raced)| raced)
    }
}

/// The contents of idle extents. One is read only if it could have changed since it was last read.
pub fn current(queue: &AppQueue, extents: &[Extent]) -> Vec<Result<Arc<SentBytes>, Status>> {
    let trusts_cache = !objects().has_unknown_calls;
    let fresh = |extent: &Extent| {
        extent
            .cached()
            .filter(|cached| trusts_cache && cached.epoch == EPOCH.load(SeqCst) && !extent.owner.is_host_writable())
    };
    let known: Vec<_> = extents.iter().map(fresh).collect();
    let stale: Vec<_> =
        extents.iter().zip(&known).filter(|(_, known)| known.is_none()).map(|(it, _)| it.clone()).collect();
    let mut read = read::all(queue, &stale).into_iter();
    known.into_iter().filter_map(|known| known.map(|cached| Ok(cached.contents)).or_else(|| read.next())).collect()
}

enum SnapshotState {
    Missing,
    Reading(Arc<AsyncRead>),
    Taken(Arc<SentBytes>),
}

/// The snapshots of one command, in the order of the extents that it watches.
pub struct CommandSnapshots {
    pub memory: Arc<CommandMemory>,
    /// What each extent held when the shim last read it, unless a command has written to it since.
    earlier: Vec<Option<Arc<SentBytes>>>,
    before: Vec<SnapshotState>,
    after: Vec<SnapshotState>,
    /// Every read that was enqueued for them. One that is no longer needed must still keep its memory until it is done.
    pub reads: Vec<Arc<AsyncRead>>,
    /// The first error of the shim's own commands.
    failure: Option<Status>,
    /// The epoch that the command began, if nothing else ran from then on.
    pub epoch: u64,
    pending_bytes: u64,
}

impl CommandSnapshots {
    pub fn new(memory: Arc<CommandMemory>) -> Self {
        let earlier = memory.watched.iter().map(|extent| extent.cached().map(|cached| cached.contents)).collect();
        let (before, after, reads, failure, epoch, pending_bytes) = Default::default();
        Self { memory, earlier, before, after, reads, failure, epoch, pending_bytes }
    }

    fn state(&mut self, outcome: Result<SnapshotState, Status>) -> SnapshotState {
        outcome.inspect_err(|status| _ = self.failure.get_or_insert(*status)).unwrap_or(SnapshotState::Missing)
    }

    fn taken(&mut self, read: Vec<Result<Arc<SentBytes>, Status>>) -> Vec<SnapshotState> {
        read.into_iter().map(|read| self.state(read.map(SnapshotState::Taken))).collect()
    }

    /// Records what the command will find. Nothing that it waits for may be unfinished.
    pub fn read_before(&mut self, queue: &AppQueue) {
        if self.memory.kind != CommandKind::External {
            self.before = self.taken(current(queue, &self.memory.watched));
            (0..self.before.len()).for_each(|index| self.send_before(index));
        }
    }

    /// Reads what the command left, now that it is done.
    pub fn read_after(&mut self, queue: &AppQueue) {
        if self.memory.kind != CommandKind::HostTransfer {
            self.after = self.taken(read::all(queue, &self.memory.watched));
        }
    }

    /// Enqueues reads of what the command will find or leave, and gives their events.
    pub fn enqueue_reads(&mut self, moment: Moment, queue: &AppQueue, waits: &WaitList) -> Vec<Arc<OwnedEvent>> {
        let (memory, first) = (self.memory.clone(), self.reads.len());
        if memory.kind == if moment.is_input() { CommandKind::External } else { CommandKind::HostTransfer } {
            return Vec::new();
        }
        let bytes: u64 = memory.watched.iter().map(Extent::len).sum();
        // Commands behind a user event cannot be waited for, and the app must not run out of memory for their snapshots.
        let has_room = PENDING_BYTES.load(SeqCst) + bytes <= linux::physical_memory() / 4;
        if has_room {
            self.pending_bytes += bytes;
            PENDING_BYTES.fetch_add(bytes, SeqCst);
        }
        for extent in &memory.watched {
            let read = if has_room { AsyncRead::new(queue, extent, waits) } else { Err(NO_ROOM) };
            self.reads.extend(read.clone());
            let state = self.state(read.map(SnapshotState::Reading));
            if moment.is_input() { &mut self.before } else { &mut self.after }.push(state);
        }
        self.reads[first..].iter().map(|read| read.event.clone()).collect()
    }

    /// The app is about to be free to store into shared memory, ahead of the reads of it. Until those are done no
    /// later command runs, so the memory itself shows what this one left.
    pub fn read_shared_in_place(&mut self) {
        for (state, extent) in self.after.iter_mut().zip(&self.memory.watched) {
            let is_unread = matches!(state, SnapshotState::Reading(read) if read.bytes().is_err());
            if let Some(contents) = extent.shared().filter(|_| is_unread).as_ref().and_then(contents::send_host) {
                *state = SnapshotState::Taken(Arc::new(contents));
            }
        }
    }

    fn send_before(&self, index: usize) {
        let (extent, SnapshotState::Taken(contents)) = (&self.memory.watched[index], &self.before[index]) else {
            return;
        };
        // Of two commands enqueued together, the later finds what the earlier left only now.
        let earlier = extent.cached().map(|cached| cached.contents).or_else(|| self.earlier[index].clone());
        if extent.owner.is_host_writable() && earlier.as_ref() != Some(contents) {
            self.memory.send_snapshot(extent, Moment::Given, contents);
        } else if self.memory.kind == CommandKind::Compute && connection::settings().full {
            self.memory.send_snapshot(extent, Moment::Before, contents);
        }
    }

    /// Takes in the reads of a command that has ended.
    fn collect(&mut self) {
        let taken = |read: &AsyncRead| read.bytes().map(|bytes| SnapshotState::Taken(Arc::new(contents::send(bytes))));
        for index in 0..self.before.len() {
            if let SnapshotState::Reading(read) = &self.before[index] {
                self.before[index] = self.state(taken(read));
                self.send_before(index);
            }
        }
        for index in 0..self.after.len() {
            if let SnapshotState::Reading(read) = &self.after[index] {
                self.after[index] = self.state(taken(read));
            }
        }
    }

    /// Records what the command left, and gives the status that the trace should have for it.
    pub fn finish(&mut self, status: Status) -> Status {
        self.collect();
        let (memory, mut overlapped) = (&self.memory, false);
        let (states, moment) = match memory.kind {
            CommandKind::HostTransfer => (&self.before, None),
            CommandKind::Compute => (&self.after, Some(Moment::After)),
            CommandKind::External => (&self.after, Some(Moment::Effect)),
        };
        memory.writes.iter().for_each(Extent::invalidate);
        for (index, (extent, state)) in memory.watched.iter().zip(states).enumerate() {
            let (SnapshotState::Taken(contents), true) = (state, status.is_success()) else { continue };
            moment.inspect(|moment| memory.send_snapshot(extent, *moment, contents));
            let unchanged = matches!(self.before.get(index), Some(SnapshotState::Taken(before)) if before == contents);
            match memory.raced[index].load(SeqCst) {
                true => overlapped |= !unchanged,
                false => extent.cache(contents.clone(), self.epoch),
            }
        }
        if overlapped {
            memory.call.fact(Fact::Overlapped);
        }
        match self.failure.filter(|_| status.is_success()) {
            Some(failure) if is_refusal(failure) => {
                connection::limitation(&format!(
                    "a snapshot of device memory is missing, because reading it failed with {failure}"
                ));
                status
            }
            failure => failure.unwrap_or(status),
        }
    }
}

impl Drop for CommandSnapshots {
    fn drop(&mut self) {
        PENDING_BYTES.fetch_sub(self.pending_bytes, SeqCst);
    }
}

/// Whether an error of the shim's own command means that the driver refused it, rather than that the device faulted.
fn is_refusal(status: Status) -> bool {
    use opencl_sys as cl;
    match status.0 {
        // After a fault, NVIDIA's driver no longer knows the queue.
        cl::CL_INVALID_COMMAND_QUEUE => false,
        cl::CL_INVALID_DEVICE_QUEUE..=cl::CL_INVALID_VALUE => true,
        cl::CL_MEM_OBJECT_ALLOCATION_FAILURE | cl::CL_IMAGE_FORMAT_NOT_SUPPORTED => true,
        _ => status == NO_ROOM,
    }
}
