//! Reads small buffers for their snapshots, with as few waits as possible.
//!
//! Each wait for a driver costs about as much as a small launch. So these reads are enqueued straight behind their
//! command, and the shim waits once for it and for them.

use crate::app_queue::AppQueue;
use crate::device_memory::{Extent, LastRead, OwnerKind, SentData};
use crate::objects::objects;
use crate::read_space::{self, ReadSpace};
use crate::typed_handles::{SharedEvent, WaitList};
use crate::{block_sender::BlockSender, snapshot_reader};
use clreplay_format::{Status, functions::clEnqueueReadBuffer};
use std::sync::Arc;

/// Each read begins at a multiple of this in the space, which is what drivers copy fastest.
const ALIGNMENT: u64 = 256;

/// Reads that have been enqueued. Each follows the one before.
pub struct SmallReads {
    queue: AppQueue,
    /// Present until it goes back to its context.
    space: Option<ReadSpace>,
    reads: Vec<SmallRead>,
}

struct SmallRead {
    event: SharedEvent,
    address: u64,
    len: u64,
}

/// Releases a context's spaces before the app could notice them: by its end, or by its reference count.
pub fn close(context: u64) {
    let spaces = objects().contexts.get_mut(&context).map(|context| std::mem::take(&mut context.read_spaces));
    drop(spaces);
}

/// As [`snapshot_reader::all`], but faster for small buffers.
pub fn all(queue: &AppQueue, extents: &[Extent]) -> Vec<Result<Arc<SentData>, Status>> {
    SmallReads::enqueue(queue, extents, None).map_or_else(|| snapshot_reader::all(queue, extents), SmallReads::finish)
}

fn is_plain_buffer(extent: &Extent) -> bool {
    matches!(extent.owner.kind, OwnerKind::Buffer) && !extent.owner.forbids_host_reads() && extent.through.is_none()
}

impl SmallReads {
    /// Enqueues reads of live extents, after a command of this queue if one is given. `None` unless all are small.
    pub fn enqueue(queue: &AppQueue, extents: &[Extent], command: Option<&SharedEvent>) -> Option<Self> {
        let room = |extent: &Extent| extent.len().min(read_space::SIZE).next_multiple_of(ALIGNMENT);
        let len = Some(extents.iter().map(room).sum()).filter(|len| (1..read_space::SIZE).contains(len))?;
        extents.iter().all(is_plain_buffer).then_some(())?;
        let slot = objects().live_context(queue.context)?.read_spaces.insert(queue.device.word(), None);
        let space = Some(slot.unwrap_or_else(|| Some(ReadSpace::default()))?);
        let mut this = Self { queue: *queue, space, reads: Vec::with_capacity(extents.len()) };
        let mut address = this.space.as_mut()?.reserve(queue, len)?;
        for extent in extents {
            let previous = this.reads.last().map(|read| &read.event).or(command).filter(|_| !queue.in_order);
            let args = [extent.owner.handle, 0, extent.range.start, extent.len(), address];
            // SAFETY: the buffer is live. The space has room, and is neither used again nor freed before the read ends.
            let event =
                unsafe { queue.enqueue(&clEnqueueReadBuffer, &args, &previous.map(WaitList::of).unwrap_or_default()) };
            let event = event.ok()?;
            extent.owner.state().last_read = Some(LastRead { queue: *queue, event: Arc::downgrade(&event) });
            this.reads.push(SmallRead { event, address, len: extent.len() });
            address += room(extent);
        }
        Some(this)
    }

    /// The event of the read that ends last.
    pub fn last(&self) -> Option<&SharedEvent> {
        self.reads.last().map(|read| &read.event)
    }

    /// Waits for the reads, and sends their bytes.
    pub fn finish(mut self) -> Vec<Result<Arc<SentData>, Status>> {
        let send = |read: &SmallRead| {
            read.event.wait()?;
            // SAFETY: the read has filled these bytes of the space, which is still held.
            let bytes = unsafe { std::slice::from_raw_parts(read.address as *const u8, read.len as usize) };
            let mut sender = BlockSender::of_own_copy();
            sender.push(bytes);
            Ok(Arc::new(sender.finish()))
        };
        let contents: Vec<_> = self.reads.iter().map(send).collect();
        if contents.iter().all(Result::is_ok) {
            self.reads.clear();
        }
        contents
    }
}

impl Drop for SmallReads {
    fn drop(&mut self) {
        if let (Some(space), Some(read)) = (&mut self.space, self.reads.pop()) {
            space.unfinished = Some(read.event).filter(|event| event.final_status().is_none());
        }
        // Whatever this leaves in `self.space` is dropped after the lock is.
        if let Some(context) = objects().live_context(self.queue.context) {
            std::mem::swap(context.read_spaces.entry(self.queue.device.word()).or_default(), &mut self.space);
        }
    }
}
