//! Reads small buffers for their snapshots, with as few waits as possible.
//!
//! Each wait for a driver costs about as much as a small launch. So these reads are enqueued straight behind their
//! command, and the shim waits once for it and for them. Each burst of commands also wakes a CPU driver's threads, so
//! unmaps are left until just before the next command where that is possible.

use crate::app_queue::AppQueue;
use crate::block_sender::BlockSender;
use crate::device_memory::{Extent, OwnerKind, SentData};
use crate::driver::word;
use crate::objects::objects;
use crate::read_space::{self, ReadSpace};
use crate::snapshot_reader::{self, note_last_read};
use crate::typed_handles::{OwnedEvent, SharedEvent, WaitList};
use clreplay_format::functions::{clEnqueueMapBuffer, clEnqueueReadBuffer, clEnqueueUnmapMemObject};
use clreplay_format::{Status, StrayWriteBudget};
use opencl_sys::CL_MAP_READ;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

/// Each read begins at a multiple of this in the space, which is what drivers copy fastest.
const ALIGNMENT: u64 = 256;

/// The most that is read in one go. It is enough for a check for stray writes.
const MAX_BYTES: u64 = StrayWriteBudget::MAX_BYTES;

/// Reads that have been enqueued. Each follows the one before.
pub struct SmallReads {
    queue: AppQueue,
    /// Present until it goes back to its context.
    space: Option<ReadSpace>,
    reads: Vec<SmallRead>,
}

struct SmallRead {
    /// That of the read or the map, and later that of the unmap.
    event: SharedEvent,
    address: u64,
    len: u64,
    /// The extent, while it is mapped. If it is read instead, its bytes are in the space.
    mapped: Option<Extent>,
    is_unmapped: bool,
}

/// Takes a context's spaces, to be released before the app could notice them: by its end, or by its reference count.
pub fn take_spaces(context: u64) -> Vec<ReadSpace> {
    let spaces = objects().contexts.get_mut(&context).map(|context| std::mem::take(&mut context.read_spaces));
    spaces.unwrap_or_default().into_values().flatten().collect()
}

/// As [`snapshot_reader::all`], but faster for small buffers.
pub fn all(queue: &AppQueue, extents: &[Extent]) -> Vec<Result<Arc<SentData>, Status>> {
    let (contents, reads) = leaving_maps(queue, extents);
    reads.into_iter().for_each(SmallReads::finish);
    contents
}

/// The same, but any maps stay open until the reads that it gives are unmapped or dropped.
pub fn leaving_maps(queue: &AppQueue, extents: &[Extent]) -> (Vec<Result<Arc<SentData>, Status>>, Option<SmallReads>) {
    let mut reads = SmallReads::enqueue(queue, extents, None);
    (reads.as_mut().map_or_else(|| snapshot_reader::all(queue, extents), SmallReads::send), reads)
}

impl SmallRead {
    /// # Safety
    /// The extent must be a live buffer's, and `address` must have room for it until the read has ended.
    unsafe fn copy(queue: &AppQueue, extent: &Extent, address: u64, waits: &WaitList) -> Option<Self> {
        let args = [extent.owner.handle, 0, extent.range.start, extent.len(), address];
        // SAFETY: the caller's promise.
        let event = unsafe { queue.enqueue(&clEnqueueReadBuffer, &args, waits) }.ok()?;
        Some(Self { event, address, len: extent.len(), mapped: None, is_unmapped: false })
    }

    /// # Safety
    /// The extent must be a live buffer's.
    unsafe fn map(queue: &AppQueue, extent: &Extent, waits: &WaitList) -> Option<Self> {
        let (driver, [count, list], mut event) = (queue.handle.driver(), waits.args(), 0);
        let (buffer, start, len) = (extent.owner.handle, extent.range.start, extent.len());
        let args = [queue.word(), buffer, 0, CL_MAP_READ, start, len, count, list, word(&raw mut event)];
        // SAFETY: the caller's promise. The event outlives the call, which gives the shim a reference to it.
        unsafe {
            let address = driver.inject(&clEnqueueMapBuffer, &args).filter(|address| *address != 0)?;
            let event = OwnedEvent::adopt(driver, event);
            extent.owner.readers.fetch_add(1, SeqCst);
            Some(Self { event, address, len, mapped: Some(extent.clone()), is_unmapped: false })
        }
    }

    /// Waits for it, and sends its bytes.
    fn send(&self) -> Result<Arc<SentData>, Status> {
        let mut sender = if self.mapped.is_some() { BlockSender::new() } else { BlockSender::of_own_copy() };
        self.event.wait()?;
        // SAFETY: the command has filled these bytes, and the map or the space is still held.
        sender.push(unsafe { std::slice::from_raw_parts(self.address as *const u8, self.len as usize) });
        Ok(Arc::new(sender.finish()))
    }

    /// Enqueues the end of its map, if it has one.
    fn unmap(&mut self, queue: &AppQueue) {
        let Some(extent) = self.mapped.take() else { return };
        let waits = if queue.in_order { WaitList::default() } else { WaitList::of(&self.event) };
        // SAFETY: the buffer is still live, and nothing reads the map after this.
        let event = unsafe { queue.enqueue(&clEnqueueUnmapMemObject, &[extent.owner.handle, self.address], &waits) };
        extent.owner.readers.fetch_sub(1, SeqCst);
        if let Ok(event) = event {
            note_last_read(queue, &extent, &event);
            (self.event, self.is_unmapped) = (event, true);
        }
    }
}

fn is_plain_buffer(extent: &Extent) -> bool {
    matches!(extent.owner.kind, OwnerKind::Buffer) && !extent.owner.forbids_host_reads() && extent.through.is_none()
}

impl SmallReads {
    /// Enqueues reads of live extents, after a command of this queue if one is given. `None` unless all are small.
    pub fn enqueue(queue: &AppQueue, extents: &[Extent], command: Option<&SharedEvent>) -> Option<Self> {
        let all_bytes = extents.iter().map(Extent::len).fold(0, u64::saturating_add);
        ((1..=MAX_BYTES).contains(&all_bytes) && extents.iter().all(is_plain_buffer)).then_some(())?;
        // A buffer that is mapped needs no room.
        let room = |extent: &Extent| match snapshot_reader::is_worth_mapping(queue, extent) {
            true => None,
            false => Some(extent.len().next_multiple_of(ALIGNMENT)),
        };
        let rooms = Vec::from_iter(extents.iter().map(room));
        let len = Some(rooms.iter().flatten().sum()).filter(|len| *len < read_space::SIZE)?;
        let slot = objects().live_context(queue.context)?.read_spaces.insert(queue.device.word(), None);
        let space = Some(slot.unwrap_or_else(|| Some(ReadSpace::default()))?);
        let mut this = Self { queue: *queue, space, reads: Vec::with_capacity(extents.len()) };
        let mut address = this.space.as_mut()?.reserve(queue, len)?;
        for (extent, room) in extents.iter().zip(rooms) {
            let previous = this.reads.last().map(|read| &read.event).or(command).filter(|_| !queue.in_order);
            let waits = previous.map(WaitList::of).unwrap_or_default();
            // SAFETY: the buffer is live. The space has room, and is neither used again nor freed before the read ends.
            let read = unsafe {
                match room {
                    None => SmallRead::map(queue, extent, &waits)?,
                    Some(_) => SmallRead::copy(queue, extent, address, &waits)?,
                }
            };
            note_last_read(queue, extent, &read.event);
            this.reads.push(read);
            address += room.unwrap_or(0);
        }
        Some(this)
    }

    /// The event of the read that ends last.
    pub fn last(&self) -> Option<&SharedEvent> {
        self.reads.last().map(|read| &read.event)
    }

    /// Waits for the reads, and sends their bytes. It must be done only once.
    pub fn send(&mut self) -> Vec<Result<Arc<SentData>, Status>> {
        // The others have ended once the last has, so the thread sleeps only once.
        self.reads.iter().skip(1).next_back().inspect(|last| _ = last.event.wait());
        let contents: Vec<_> = self.reads.iter().map(SmallRead::send).collect();
        self.give_space_back(contents.iter().all(Result::is_ok));
        contents
    }

    /// Enqueues the ends of its maps.
    pub fn unmap(&mut self) {
        self.reads.iter_mut().for_each(|read| read.unmap(&self.queue));
    }

    /// Ends its maps, and waits for that.
    pub fn finish(mut self) {
        self.unmap();
        self.reads.iter().rev().filter(|read| read.is_unmapped).for_each(|read| _ = read.event.wait());
    }

    fn give_space_back(&mut self, have_ended: bool) {
        let Some(mut space) = self.space.take() else { return };
        if let Some(last) = self.last().filter(|last| !have_ended && last.final_status().is_none()) {
            space.unfinished = Some(last.clone());
        }
        // Whatever this leaves in `space` is dropped after the lock is.
        let mut space = Some(space);
        if let Some(context) = objects().live_context(self.queue.context) {
            std::mem::swap(context.read_spaces.entry(self.queue.device.word()).or_default(), &mut space);
        }
        drop(space);
    }
}

impl Drop for SmallReads {
    fn drop(&mut self) {
        self.give_space_back(false);
        self.unmap();
    }
}
