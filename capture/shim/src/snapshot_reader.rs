//! Reads an object's bytes for a snapshot.
//!
//! Every extent here is one that the current command names, or whose release waits for its readers, so its owner is live.

use crate::app_memory::HostRegion;
use crate::app_queue::{AppQueue, Enqueued};
use crate::block_sender::{self, BlockSender};
use crate::device_memory::{DirectAccess, Extent, LastRead, OwnerKind, SentData, View};
use crate::driver::word;
use crate::fingerprints;
use crate::typed_handles::{SharedEvent, WaitList};
use clreplay_format::functions::*;
use clreplay_format::{ImageShape, KERNEL_ACCESS, Layout, MipLevel, MipLevels, Status};
use opencl_sys as cl;
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

/// The most that is held in host memory at once when reading directly.
const PIECE: u64 = 8 << 20;
/// From this size on, mapping a CPU device's memory beats copying it.
const WORTH_MAPPING: u64 = 256 << 10;
/// The shim itself ran out of memory, which is no fault of the app's command.
pub const NO_ROOM: Status = Status(cl::CL_OUT_OF_HOST_MEMORY);

/// A non-blocking read into the shim's memory.
pub struct AsyncRead {
    pub event: SharedEvent,
    pub queue: AppQueue,
    pub uses: ReadUses,
    status: OnceLock<Status>,
    bytes: Vec<u8>,
}

/// The objects for which a read makes the driver take references, besides its queue.
#[derive(Default)]
pub struct ReadUses {
    /// The handle of the object that it reads, or 0.
    pub mem: u64,
    pub awaited: Vec<u64>,
    /// Whether it goes through a buffer of its own, which takes a second command.
    pub is_staged: bool,
}

/// Notes the shim's command that now comes last on an extent's owner.
pub fn note_last_read(queue: &AppQueue, extent: &Extent, event: &SharedEvent) {
    extent.owner.state().last_read = Some(LastRead { queue: *queue, event: Arc::downgrade(event) });
}

impl AsyncRead {
    /// Enqueues a read of an extent. Part of a level must be whole rows of a slice, or whole slices.
    pub fn new(queue: &AppQueue, extent: &Extent, waits: &WaitList) -> Result<Arc<Self>, Status> {
        let (read, handle) = match &extent.through {
            Some(view) => (Self::of_view(queue, extent, view, waits)?, view.handle),
            None => (Self::of_extent(queue, extent, waits)?, extent.owner.handle),
        };
        note_last_read(queue, extent, &read.event);
        Ok(read.using(handle, waits, extent.owner.forbids_host_reads()))
    }

    fn using(mut self: Arc<Self>, mem: u64, waits: &WaitList, is_staged: bool) -> Arc<Self> {
        if let Some(read) = Arc::get_mut(&mut self) {
            read.uses = ReadUses { mem, awaited: waits.words().to_vec(), is_staged };
        }
        self
    }

    fn of_extent(queue: &AppQueue, extent: &Extent, waits: &WaitList) -> Result<Arc<Self>, Status> {
        let (handle, start, len) = (extent.owner.handle, extent.range.start, extent.len());
        // SAFETY: the owner is live and of the kind that each function takes, and each destination has `len` bytes.
        unsafe {
            match extent.owner.kind {
                OwnerKind::Image(levels) => Self::of_image(queue, extent, &levels, waits),
                OwnerKind::Buffer if extent.owner.forbids_host_reads() => Self::staged(queue, len, |staging| {
                    queue.enqueue(&clEnqueueCopyBuffer, &[handle, staging, start, 0, len], waits)
                }),
                OwnerKind::Buffer => Self::with_room(queue, len, |to| {
                    queue.enqueue(&clEnqueueReadBuffer, &[handle, 0, start, len, to], waits)
                }),
                OwnerKind::Svm => Self::with_room(queue, len, |to| {
                    queue.enqueue(&clEnqueueSVMMemcpy, &[0, to, handle + start, len], waits)
                }),
                OwnerKind::Usm(copy) => Self::with_room(queue, len, |to| {
                    queue.enqueue_with(copy, &[0, to, handle + start, len], &waits.args())
                }),
            }
        }
    }

    fn of_view(queue: &AppQueue, extent: &Extent, view: &View, waits: &WaitList) -> Result<Arc<Self>, Status> {
        let (start, len) = (extent.range.start - view.range.start, extent.len());
        // SAFETY: the command names the view, which holds the extent. An image is read only into room for all of it.
        Self::with_room(queue, len, |to| unsafe {
            match &view.region {
                None => queue.enqueue(&clEnqueueReadBuffer, &[view.handle, 0, start, len, to], waits),
                Some(region) if extent.range == view.range => queue.enqueue(
                    &clEnqueueReadImage,
                    &[view.handle, 0, word(&[0u64; 3]), word(region), 0, 0, to],
                    waits,
                ),
                Some(_) => Err(Status(cl::CL_INVALID_VALUE)),
            }
        })
    }

    /// Each level takes a command, which waits for the one before. So the last one's event stands for all.
    fn of_image(queue: &AppQueue, extent: &Extent, levels: &MipLevels, waits: &WaitList) -> Result<Arc<Self>, Status> {
        let owner = &extent.owner;
        let enqueue = |level: &MipLevel, to: u64, waits: &WaitList| {
            let part = extent.range.start.max(level.range.start)..extent.range.end.min(level.range.end);
            let ((origin, region), to) = (pixels(level, &part), to + (part.start - extent.range.start));
            // SAFETY: each image is live, and `to` has room for the region.
            unsafe {
                let read = |image, origin: &[u64; 4], waits: &WaitList| {
                    queue.enqueue(&clEnqueueReadImage, &[image, 0, word(origin), word(&region), 0, 0, to], waits)
                };
                if !owner.forbids_host_reads() {
                    return read(owner.handle, &origin, waits);
                }
                // NVIDIA refuses to copy between a buffer and a 1D array, so an image is staged in another image.
                let (staging, start) =
                    (new_image(queue, owner.flags, ImageShape { extent: region, ..level.shape })?, [0; 4]);
                let ends = [owner.handle, staging, word(&origin), word(&start), word(&region)];
                let copied = queue.enqueue(&clEnqueueCopyImage, &ends, waits);
                let enqueued = copied.and_then(|copied| read(staging, &start, &WaitList::of(&copied)));
                queue.handle.driver().inject(&clReleaseMemObject, &[staging]);
                enqueued
            }
        };
        let mut levels = levels.overlapping(extent.range.clone());
        let first = levels.next().ok_or(NO_ROOM)?;
        // If a later command is refused, dropping this keeps the bytes for those that were not.
        let mut read = Self::with_room(queue, extent.len(), |to| enqueue(&first, to, waits))?;
        let Self { event, bytes, .. } = Arc::get_mut(&mut read).ok_or(NO_ROOM)?;
        for level in levels {
            *event = enqueue(&level, word(bytes.as_mut_ptr()), &WaitList::of(event))?;
        }
        Ok(read)
    }

    /// Enqueues a copy of the app's own memory, as it will be once these events are complete.
    ///
    /// # Safety
    /// The memory must stay mapped until the copy is done.
    pub unsafe fn of_host(queue: &AppQueue, span: Range<u64>, waits: &WaitList) -> Result<Arc<Self>, Status> {
        let len = span.end - span.start;
        // SAFETY: the caller's promise, and the staging buffer has `len` bytes.
        let write = |to| unsafe { queue.enqueue(&clEnqueueWriteBuffer, &[to, 0, 0, len, span.start], waits) };
        Ok(Self::staged(queue, len, write)?.using(0, waits, true))
    }

    /// Reads a new buffer, once `fill` has written to it.
    fn staged(queue: &AppQueue, len: u64, fill: impl FnOnce(u64) -> Enqueued) -> Result<Arc<Self>, Status> {
        let driver = queue.handle.driver();
        // SAFETY: the queue keeps its context alive. The driver keeps the buffer until the commands that use it are done.
        unsafe {
            let made = driver.inject(&clCreateBuffer, &[queue.context, cl::CL_MEM_READ_WRITE, len]);
            let staging = made.filter(|made| *made != 0).ok_or(NO_ROOM)?;
            let read =
                |to, filled| queue.enqueue(&clEnqueueReadBuffer, &[staging, 0, 0, len, to], &WaitList::of(&filled));
            let enqueued = fill(staging).and_then(|filled| Self::with_room(queue, len, |to| read(to, filled)));
            driver.inject(&clReleaseMemObject, &[staging]);
            enqueued
        }
    }

    /// Gives `enqueue` the address of `len` bytes, which last until its command is done.
    fn with_room(queue: &AppQueue, len: u64, enqueue: impl FnOnce(u64) -> Enqueued) -> Result<Arc<Self>, Status> {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(len as usize).map_err(|_| NO_ROOM)?;
        bytes.resize(len as usize, 0);
        let event = enqueue(word(bytes.as_mut_ptr()))?;
        Ok(Arc::new(Self { event, queue: *queue, uses: ReadUses::default(), status: OnceLock::new(), bytes }))
    }

    /// The driver has reported its end to a callback, in which its event must not be asked.
    pub fn note_end(&self, status: Status) {
        _ = self.status.set(status);
    }

    pub fn has_ended_by(&self, deadline: Instant) -> bool {
        self.status.get().is_some() || self.event.poll_until(deadline).map(|status| self.status.set(status)).is_some()
    }

    /// The error with which the read has been seen to end.
    pub fn failure(&self) -> Option<Status> {
        self.status.get().copied().filter(|status| !status.is_success())
    }

    /// The bytes, if the read has been seen to succeed. This does not call the driver.
    pub fn bytes(&self) -> Result<&[u8], Status> {
        let status = self.status.get().copied().unwrap_or(NO_ROOM);
        if status.is_success() { Ok(&self.bytes) } else { Err(status) }
    }

    fn wait(&self) -> Result<&[u8], Status> {
        _ = self.status.set(self.event.wait().err().unwrap_or(Status::SUCCESS));
        self.bytes()
    }
}

impl Drop for AsyncRead {
    fn drop(&mut self) {
        if self.status.get().is_none() && self.event.final_status().is_none() {
            // The driver may yet write to it.
            std::mem::forget(std::mem::take(&mut self.bytes));
        }
    }
}

/// An image that the host may read, which the caller releases. Which formats exist depends on the kernels' access.
fn new_image(queue: &AppQueue, flags: u64, shape: ImageShape) -> Result<u64, Status> {
    let access = flags & KERNEL_ACCESS;
    let (format, desc) = ([shape.channel_order, shape.channel_type], [shape.packed().desc(), [0; 7]]);
    // SAFETY: the queue keeps its context alive, and both structures are whole.
    let made =
        unsafe { queue.handle.driver().inject(&clCreateImage, &[queue.context, access, word(&format), word(&desc)]) };
    made.filter(|made| *made != 0).ok_or(NO_ROOM)
}

/// Reads several extents that no command is writing. Small ones share one wait.
pub fn all(queue: &AppQueue, extents: &[Extent]) -> Vec<Result<Arc<SentData>, Status>> {
    let mut room = PIECE;
    let begin = |extent: &Extent| {
        let is_plain = extent.owner.access != DirectAccess::Shared && !is_worth_mapping(queue, extent);
        room = room.checked_sub(extent.len()).filter(|_| is_plain && !fingerprints::suit(queue, extent))?;
        Some(AsyncRead::new(queue, extent, &WaitList::default()))
    };
    let begun: Vec<_> = extents.iter().map(begin).collect();
    let finish = |(extent, begun): (&Extent, Option<Result<Arc<AsyncRead>, Status>>)| match begun {
        Some(read) => Ok(block_sender::send(read?.wait()?)),
        None => without_copy(queue, extent).map_or_else(|| in_pieces(queue, extent), Ok),
    };
    // In an in-order queue the wait for the last is the only one that sleeps.
    let mut read: Vec<_> = extents.iter().zip(begun).rev().map(finish).map(|read| read.map(Arc::new)).collect();
    read.reverse();
    read
}

pub fn is_worth_mapping(queue: &AppQueue, extent: &Extent) -> bool {
    let owner = &extent.owner;
    let is_plain = matches!(owner.kind, OwnerKind::Buffer) && !owner.forbids_host_reads() && !owner.is_host_writable();
    is_plain && extent.through.is_none() && queue.is_on_cpu() && extent.len() >= WORTH_MAPPING
}

fn without_copy(queue: &AppQueue, extent: &Extent) -> Option<SentData> {
    match extent.shared() {
        Some(host) => block_sender::send_host(&host),
        None if is_worth_mapping(queue, extent) => mapped(queue, extent),
        None => fingerprints::suit(queue, extent).then(|| fingerprints::read(queue, extent))?,
    }
}

fn mapped(queue: &AppQueue, extent: &Extent) -> Option<SentData> {
    let (buffer, layout) = (extent.owner.handle, Layout::linear(0, extent.len())?);
    let args = [queue.word(), buffer, 1, cl::CL_MAP_READ, extent.range.start, extent.len()];
    // SAFETY: the buffer is live, and the map blocks. Its bytes are read before the unmap.
    unsafe {
        let address = queue.handle.driver().inject(&clEnqueueMapBuffer, &args)?;
        let contents = block_sender::send_host(&HostRegion::new(address, layout)?);
        let unmap = queue.enqueue(&clEnqueueUnmapMemObject, &[buffer, address], &WaitList::default());
        unmap.inspect(|event| note_last_read(queue, extent, event)).and_then(|event| event.wait()).ok().and(contents)
    }
}

fn in_pieces(queue: &AppQueue, extent: &Extent) -> Result<SentData, Status> {
    let (mut sender, mut start) = (BlockSender::of_own_copy(), extent.range.start);
    while start < extent.range.end {
        let end = match (extent.owner.kind, &extent.through) {
            (OwnerKind::Image(levels), _) => end_of_piece(&levels, start),
            (_, Some(view)) if view.region.is_some() => extent.range.end,
            _ => start + PIECE,
        };
        let piece = Extent { range: start..end.min(extent.range.end), ..extent.clone() };
        sender.push(AsyncRead::new(queue, &piece, &WaitList::default())?.wait()?);
        start = piece.range.end;
    }
    Ok(sender.finish())
}

/// The bytes in a packed row and in a packed slice.
fn pitches(shape: &ImageShape) -> (u64, u64) {
    let row = shape.extent[0] * shape.pixel_size().unwrap_or(1);
    (row, row * shape.extent[1])
}

/// A piece stays within one level.
fn end_of_piece(levels: &MipLevels, start: u64) -> u64 {
    let Some(level) = levels.overlapping(start..u64::MAX).next() else { return u64::MAX };
    let start = start - level.range.start;
    let end = match pitches(&level.shape) {
        (_, slice) if slice <= PIECE => start + PIECE / slice * slice,
        (row, slice) => (start + (PIECE / row).max(1) * row).min((start / slice + 1) * slice),
    };
    (level.range.start + end).min(level.range.end)
}

/// The origin and region of a piece of one level.
fn pixels(level: &MipLevel, piece: &Range<u64>) -> ([u64; 4], [u64; 3]) {
    let ((row, slice), len, start) = (pitches(&level.shape), piece.end - piece.start, piece.start - level.range.start);
    let mut origin = level.origin;
    origin[1] += start % slice / row;
    origin[2] += start / slice;
    (origin, [level.shape.extent[0], len.min(slice) / row, len.div_ceil(slice)])
}
