//! Takes the snapshots of device memory before and after one command.

use super::transfer_plan::CommandKind;
use crate::app_queue::AppQueue;
use crate::connection::{self, OwnedToken};
use crate::device_memory::{CachedRead, DirectAccess, Extent, SentData};
use crate::objects;
use crate::recording::Recording;
use crate::sample::Sample;
use crate::small_reads::{self, SmallReads};
use crate::snapshot_reader::{self, AsyncRead, NO_ROOM};
use crate::typed_handles::{SharedEvent, WaitList};
use crate::{block_sender, platform};
use clreplay_channel::ShimNote;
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
    pub recording: Recording,
    pub sample: Option<Sample>,
    pub writes: Vec<Extent>,
    /// The memory that gets its initial contents in a window from a snapshot before it.
    pub initial: Vec<Extent>,
    /// The memory of its snapshots.
    pub watched: Vec<Extent>,
    /// For each of those, whether another command may have written to it meanwhile.
    pub raced: Vec<AtomicBool>,
}

impl CommandMemory {
    pub fn send_snapshot(&self, extent: &Extent, moment: Moment, contents: &SentData) {
        extent.add_pointees(&contents.pointees);
        let (call, object, offset) = (self.call.0, extent.owner.token.0, extent.range.start);
        connection::with_sender(|sender| {
            // In a window the recorder may drop the blocks that a delta would leave in place.
            let has_window = connection::window().is_some();
            let bytes =
                if has_window { contents.bytes.clone() } else { sender.as_delta(object.0 ^ offset, &contents.bytes) };
            sender.note(&ShimNote::Snapshot { call, object, offset, moment, bytes });
        });
    }

    /// The flags in `raced` of the watched memory that another command writes.
    pub fn written_by(&self, other: &Self) -> impl Iterator<Item = &AtomicBool> {
        let is_written = |watched| other.writes.iter().any(|written| written.overlaps(watched));
        self.watched.iter().zip(&self.raced).filter(move |(watched, _)| is_written(watched)).map(|(_, raced)| raced)
    }
}

/// Whether no launch, copy or fill has begun since a read.
pub fn is_fresh(read: &CachedRead) -> bool {
    read.epoch == EPOCH.load(SeqCst)
}

/// The contents of idle extents, just before a command. One is read only if it could have changed since it was last read.
/// The reads that it gives must be dropped before the command is enqueued, for which the shim must then wait.
pub fn current(queue: &AppQueue, extents: &[Extent]) -> (Vec<Result<Arc<SentData>, Status>>, Option<SmallReads>) {
    let is_trusted = |extent: &Extent| !objects::has_unknown_calls() && !extent.owner.is_host_writable();
    let fresh = |extent: &Extent| extent.cached().filter(|it| is_fresh(it) && is_trusted(extent));
    let mut contents: Vec<_> =
        extents.iter().map(|it| fresh(it).map(|cached| cached.contents).ok_or(NO_ROOM)).collect();
    let stale = Vec::from_iter(extents.iter().zip(&contents).filter(|it| it.1.is_err()).map(|it| it.0.clone()));
    if stale.is_empty() {
        return (contents, None);
    }
    let (read, mut reads) = small_reads::leaving_maps(queue, &stale);
    contents.iter_mut().filter(|contents| contents.is_err()).zip(read).for_each(|(contents, read)| *contents = read);
    // Only there does the command follow the unmaps.
    reads.take_if(|_| !queue.in_order || queue.is_private).into_iter().for_each(SmallReads::finish);
    (contents, reads)
}

/// The snapshots of one command, in the order of the extents that it watches.
pub struct CommandSnapshots {
    pub memory: Arc<CommandMemory>,
    /// What each extent held when the shim last read it, unless a command has written to it since.
    earlier: Vec<Option<Arc<SentData>>>,
    before: Vec<Option<Arc<SentData>>>,
    after: Vec<Option<Arc<SentData>>>,
    /// The reads enqueued for those, each with the moment and the index that it is for.
    pub reads: Vec<(Moment, usize, Arc<AsyncRead>)>,
    /// The extents that the device had when the app got them back, each with its count of migrations then.
    left_on_device: Vec<(usize, u64)>,
    /// The first error of the shim's own commands.
    failure: Option<Status>,
    /// The epoch that the command began, if nothing else ran from then on.
    pub epoch: u64,
    pending_bytes: u64,
    /// Whether the app may have changed the memory before it was read.
    is_read_late: bool,
}

impl CommandSnapshots {
    pub fn new(memory: Arc<CommandMemory>) -> Self {
        let earlier = memory.watched.iter().map(|extent| extent.cached().map(|cached| cached.contents)).collect();
        let [before, after] = [(); 2].map(|()| Vec::from_iter(memory.watched.iter().map(|_| None)));
        let (reads, left_on_device, is_read_late) = Default::default();
        Self {
            memory,
            earlier,
            before,
            after,
            reads,
            left_on_device,
            is_read_late,
            failure: None,
            epoch: 0,
            pending_bytes: 0,
        }
    }

    fn checked<T>(&mut self, outcome: Result<T, Status>) -> Option<T> {
        outcome.inspect_err(|status| _ = self.failure.get_or_insert(*status)).ok()
    }

    /// Records what the command will find. Nothing that it waits for may be unfinished. Gives what [`current`] does.
    pub fn read_before(&mut self, queue: &AppQueue) -> Option<SmallReads> {
        let (contents, reads) =
            (self.memory.kind != CommandKind::External).then(|| current(queue, &self.memory.watched))?;
        contents.into_iter().zip(0..).for_each(|(read, at)| self.set_before(at, read));
        reads
    }

    /// Enqueues the reads for [`Self::read_after`] behind the command, if its memory is small.
    pub fn enqueue_small_reads(&self, queue: &AppQueue, command: &SharedEvent) -> Option<SmallReads> {
        let has_outputs = self.memory.kind != CommandKind::HostTransfer;
        has_outputs.then(|| SmallReads::enqueue(queue, &self.memory.watched, Some(command)))?
    }

    /// Reads what the command left, now that it is done.
    pub fn read_after(&mut self, queue: &AppQueue, enqueued: Option<&mut SmallReads>) {
        if self.memory.kind != CommandKind::HostTransfer {
            let reads = enqueued.map_or_else(|| snapshot_reader::all(queue, &self.memory.watched), SmallReads::send);
            self.after = reads.into_iter().map(|read| self.checked(read)).collect();
        }
    }

    /// Enqueues reads of what the command will find or leave, and gives their events.
    pub fn enqueue_reads(&mut self, moment: Moment, queue: &AppQueue, waits: &WaitList) -> Vec<SharedEvent> {
        let (memory, first) = (self.memory.clone(), self.reads.len());
        if memory.kind == if moment.is_input() { CommandKind::External } else { CommandKind::HostTransfer } {
            return Vec::new();
        }
        let bytes: u64 = memory.watched.iter().map(Extent::len).sum();
        // Commands behind a user event cannot be waited for, and the app must not run out of memory for their snapshots.
        let has_room = PENDING_BYTES.load(SeqCst) + bytes <= platform::physical_memory() / 4;
        if has_room {
            self.pending_bytes += bytes;
            PENDING_BYTES.fetch_add(bytes, SeqCst);
        }
        for (index, extent) in memory.watched.iter().enumerate() {
            let read = self.checked(if has_room { AsyncRead::new(queue, extent, waits) } else { Err(NO_ROOM) });
            self.reads.extend(read.map(|read| (moment, index, read)));
        }
        self.reads[first..].iter().map(|(.., read)| read.event.clone()).collect()
    }

    /// The app is about to be free to store into shared memory, ahead of the reads of it. Until those are done no
    /// later command runs, so the memory itself shows what this one left.
    pub fn read_shared_in_place(&mut self) {
        for (_, at, _) in self.reads.iter().filter(|(moment, _, read)| !moment.is_input() && read.bytes().is_err()) {
            let extent = &self.memory.watched[*at];
            let in_place = || block_sender::send_host(&extent.shared().or(extent.imported_from_host())?).map(Arc::new);
            self.after[*at] = self.after[*at].take().or_else(in_place);
            let owner = &self.memory.watched[*at].owner;
            self.left_on_device.extend(self.after[*at].is_none().then(|| (*at, owner.state().migrations)));
            // The shim has no address for other imported memory, so the read may get what the app writes next.
            self.is_read_late |= self.after[*at].is_none() && extent.owner.access == DirectAccess::Imported;
        }
    }

    fn set_before(&mut self, index: usize, read: Result<Arc<SentData>, Status>) {
        self.before[index] = self.checked(read);
        let (extent, Some(contents)) = (&self.memory.watched[index], &self.before[index]) else { return };
        // Of two commands enqueued together, the later finds what the earlier left only now.
        let earlier = || extent.cached().map(|cached| cached.contents).or_else(|| self.earlier[index].clone());
        let is_imported = extent.owner.access == DirectAccess::Imported;
        let is_given = is_imported || extent.owner.is_host_writable() && earlier().as_ref() != Some(contents);
        // The recorder drops initial contents that the trace does not need.
        if is_given || self.memory.initial.iter().any(|initial| initial.overlaps(extent)) {
            self.memory.send_snapshot(extent, Moment::Given, contents);
        }
        if !is_given && self.memory.kind == CommandKind::Compute && self.memory.recording == Recording::Full {
            self.memory.send_snapshot(extent, Moment::Before, contents);
        }
    }

    /// Whether it is a sample whose memory could not be read before it. An earlier launch may have caused that.
    pub fn is_lost_sample(&self) -> bool {
        self.memory.sample.is_some() && self.before.iter().any(Option::is_none)
    }

    /// Records what the command left, and gives the status that the trace should have for it.
    pub fn finish(&mut self, status: Status) -> Status {
        // The command waited for the reads before it, so it failed if they did. NVIDIA's driver may not say so.
        let failed_before = self.reads.iter().filter(|(moment, ..)| moment.is_input()).find_map(|it| it.2.failure());
        let status = failed_before.filter(|_| status.is_success()).unwrap_or(status);
        for (moment, index, read) in self.reads.clone() {
            let sent = || read.bytes().map(|bytes| Arc::new(block_sender::send(bytes)));
            if moment.is_input() {
                self.set_before(index, sent());
            } else if self.after[index].is_none() {
                self.after[index] = self.checked(sent());
            }
        }
        // A migration does not keep to the queue's order, so the app's later stores may have overtaken the read.
        let was_replaced = |(at, count): &&(usize, u64)| self.memory.watched[*at].owner.state().migrations != *count;
        self.left_on_device.iter().filter(was_replaced).for_each(|(at, _)| self.memory.raced[*at].store(true, SeqCst));
        let (memory, mut overlapped) = (&self.memory, self.is_read_late);
        let (snapshots, moment) = match memory.kind {
            CommandKind::HostTransfer => (&self.before, None),
            CommandKind::Compute => (&self.after, Some(Moment::After)),
            CommandKind::External => (&self.after, Some(Moment::Effect)),
        };
        memory.writes.iter().for_each(Extent::invalidate);
        for (index, (extent, taken)) in memory.watched.iter().zip(snapshots).enumerate() {
            let (Some(contents), true) = (taken, status.is_success()) else { continue };
            extent.owner.state().was_used |= memory.kind == CommandKind::Compute;
            moment.inspect(|moment| memory.send_snapshot(extent, *moment, contents));
            match memory.raced[index].load(SeqCst) {
                true => overlapped |= self.before[index] != *taken,
                false => extent.cache(contents.clone(), self.epoch),
            }
        }
        if overlapped {
            memory.call.fact(Fact::Overlapped);
        }
        match self.failure.filter(|_| status.is_success()) {
            Some(failure) if is_refusal(failure) => {
                connection::limitation(&format!("a snapshot is missing: reading device memory failed with {failure}"));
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
