//! Reads an object's bytes for a snapshot.

use crate::app_memory::HostBox;
use crate::contents::{Contents, Stream};
use crate::driver::{Driver, Event, checked, word};
use crate::memory::{Exposure, Extent, Storage};
use crate::objects::Queue;
use crate::scan;
use clreplay_format::functions::*;
use clreplay_format::{Function, ImageShape, Layout, Status};
use opencl_sys as cl;
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

/// The most that is held in host memory at once when reading directly.
const PIECE: u64 = 8 << 20;
/// From this size on, mapping a CPU device's memory beats copying it.
const WORTH_MAPPING: u64 = 256 << 10;

/// Reads through one queue.
pub struct Reader {
    pub driver: &'static Driver,
    pub queue: Queue,
}

/// A copy on its way into the shim's memory.
pub struct Fetch {
    /// It completes when the bytes are there.
    pub event: Arc<Event>,
    pub queue: u64,
    ending: OnceLock<Status>,
    bytes: Vec<u8>,
}

impl Fetch {
    fn new(event: Event, queue: u64, bytes: Vec<u8>) -> Self {
        Self { event: Arc::new(event), queue, ending: OnceLock::new(), bytes }
    }

    pub fn has_ended_by(&self, deadline: Instant) -> bool {
        self.ending.get().is_some() || self.event.ending_by(deadline).map(|status| self.ending.set(status)).is_some()
    }

    /// The bytes, if the copy has been seen to succeed. This does not call the driver.
    pub fn bytes(&self) -> Result<&[u8], Status> {
        match self.ending.get() {
            Some(&Status::SUCCESS) => Ok(&self.bytes),
            ending => Err(ending.copied().unwrap_or(NO_ROOM)),
        }
    }

    fn wait(&self) -> Result<&[u8], Status> {
        let (driver, list) = (self.event.driver, [self.event.handle]);
        // SAFETY: the list holds one event.
        let waited = checked(unsafe { Driver::inject(driver.entry(&clWaitForEvents), &[&[1, word(&list)]]) });
        let cause = |refusal| self.event.ending().filter(|status| !status.is_success()).unwrap_or(refusal);
        self.ending.get_or_init(|| waited.map_or_else(cause, |()| Status::SUCCESS));
        self.bytes()
    }
}

impl Drop for Fetch {
    fn drop(&mut self) {
        if !self.has_ended_by(Instant::now()) {
            // The driver may yet write to it.
            std::mem::forget(std::mem::take(&mut self.bytes));
        }
    }
}

/// A buffer of the shim's. The driver keeps it until the commands that use it are done.
struct Staging(&'static Driver, u64);

impl Drop for Staging {
    fn drop(&mut self) {
        self.0.plain(&clReleaseMemObject, &[self.1]);
    }
}

impl Reader {
    /// Reads several extents that no command is writing. Small ones share one wait.
    pub fn read_all(&self, extents: &[&Extent]) -> Vec<Result<Contents, Status>> {
        let mut room = PIECE;
        let mut fits = |extent: &Extent| {
            let small =
                !self.is_in_place(extent) && !scan::suits(self.driver, &self.queue, extent) && extent.len() <= room;
            room -= if small { extent.len() } else { 0 };
            small
        };
        let begun: Vec<_> = extents.iter().map(|extent| fits(extent).then(|| self.fetch(extent, &[]))).collect();
        let finish = |(extent, begun): (&&Extent, Option<Result<Fetch, Status>>)| match begun {
            Some(fetch) => Ok(Contents::of(fetch?.wait()?)),
            None => self.read(extent),
        };
        // In an in-order queue the wait for the last is the only one that sleeps.
        let mut read: Vec<_> = extents.iter().zip(begun).rev().map(finish).collect();
        read.reverse();
        read
    }

    fn is_in_place(&self, extent: &Extent) -> bool {
        let owner = &extent.owner;
        let plain = matches!(owner.storage, Storage::Buffer) && !owner.hidden && !owner.is_exposed();
        let on_cpu = self.queue.device_type & cl::CL_DEVICE_TYPE_CPU != 0;
        owner.exposure == Exposure::Shared || plain && on_cpu && extent.len() >= WORTH_MAPPING
    }

    fn read(&self, extent: &Extent) -> Result<Contents, Status> {
        let in_place = match extent.owner.exposure {
            Exposure::Shared => at_address(extent.owner.handle + extent.range.start, extent.len()),
            _ if self.is_in_place(extent) => self.mapped(extent),
            _ if scan::suits(self.driver, &self.queue, extent) => self.scanned(extent),
            _ => None,
        };
        if let Some(contents) = in_place {
            return Ok(contents);
        }
        let (mut stream, mut start) = (Stream::new(), extent.range.start);
        while start < extent.range.end {
            let end = match extent.owner.storage {
                Storage::Image(shape) => end_of_piece(&shape, start),
                _ => start + PIECE,
            };
            let piece = Extent { owner: extent.owner.clone(), range: start..end.min(extent.range.end) };
            stream.push(self.fetch(&piece, &[])?.wait()?);
            start = piece.range.end;
        }
        Ok(stream.finish())
    }

    /// The scanner has a queue of its own, so it waits for what a read in this one would follow.
    fn scanned(&self, extent: &Extent) -> Option<Contents> {
        if self.queue.in_order {
            Fetch::new(self.marker().ok()?, self.queue.handle, Vec::new()).wait().ok()?;
        }
        scan::contents(self.driver, &self.queue, extent)
    }

    fn mapped(&self, extent: &Extent) -> Option<Contents> {
        let (queue, buffer) = (self.queue.handle, extent.owner.handle);
        let args = [queue, buffer, 1, cl::CL_MAP_READ, extent.range.start, extent.len()];
        let address = Some(self.driver.plain(&clEnqueueMapBuffer, &args)).filter(|address| *address != 0)?;
        let contents = at_address(address, extent.len());
        let event = self.enqueue(&clEnqueueUnmapMemObject, &[buffer, address], &[]).ok()?;
        Fetch::new(event, queue, Vec::new()).wait().ok().and(contents)
    }

    /// Enqueues a copy of an extent, behind these events. Part of an image is whole rows of a slice, or whole slices.
    pub fn fetch(&self, extent: &Extent, waits: &[u64]) -> Result<Fetch, Status> {
        let (owner, start, len) = (&extent.owner, extent.range.start, extent.len());
        let [origin, region] = match owner.storage {
            Storage::Image(shape) => pixels(&shape, &extent.range),
            _ => Default::default(),
        };
        // A driver reads a fourth element, the level, if the image has mipmaps.
        let origin = [origin[0], origin[1], origin[2], 0];
        let (origin, region) = (word(&origin), word(&region));
        if owner.hidden {
            return self.staged(len, |staging| match owner.storage {
                Storage::Image(_) => {
                    self.enqueue(&clEnqueueCopyImageToBuffer, &[owner.handle, staging, origin, region, 0], waits)
                }
                _ => self.enqueue(&clEnqueueCopyBuffer, &[owner.handle, staging, start, 0, len], waits),
            });
        }
        into_memory(self.queue.handle, len, |to| match owner.storage {
            Storage::Buffer => self.enqueue(&clEnqueueReadBuffer, &[owner.handle, 0, start, len, to], waits),
            Storage::Image(_) => self.enqueue(&clEnqueueReadImage, &[owner.handle, 0, origin, region, 0, 0, to], waits),
            // SAFETY: the source lies in the allocation, and a `Fetch` keeps the destination until the copy is done.
            Storage::Allocation(copy) => unsafe {
                self.driver.enqueue(copy, &[self.queue.handle, 0, to, owner.handle + start, len], waits)
            },
        })
    }

    /// Enqueues a copy of the app's own memory, as it will be once these events are complete.
    pub fn fetch_host(&self, span: Range<u64>, waits: &[u64]) -> Result<Fetch, Status> {
        let len = span.end - span.start;
        self.staged(len, |staging| self.enqueue(&clEnqueueWriteBuffer, &[staging, 0, 0, len, span.start], waits))
    }

    /// Enqueues a marker that follows all that is in the queue.
    pub fn marker(&self) -> Result<Event, Status> {
        if self.queue.has_1_2 {
            return self.enqueue(&clEnqueueMarkerWithWaitList, &[], &[]);
        }
        let (driver, mut handle) = (self.driver, 0);
        // SAFETY: the event outlives the call.
        checked(unsafe {
            Driver::inject(driver.entry(&clEnqueueMarker), &[&[self.queue.handle, word(&raw mut handle)]])
        })?;
        Ok(Event { driver, handle })
    }

    fn staged(&self, len: u64, fill: impl FnOnce(u64) -> Result<Event, Status>) -> Result<Fetch, Status> {
        let buffer = self.driver.plain(&clCreateBuffer, &[self.queue.context, cl::CL_MEM_READ_WRITE, len]);
        let staging = (buffer != 0).then(|| Staging(self.driver, buffer)).ok_or(NO_ROOM)?;
        let filled = fill(staging.1)?;
        into_memory(self.queue.handle, len, |to| {
            self.enqueue(&clEnqueueReadBuffer, &[staging.1, 0, 0, len, to], &[filled.handle])
        })
    }

    fn enqueue(&self, function: &Function, args: &[u64], waits: &[u64]) -> Result<Event, Status> {
        // SAFETY: host memory among the arguments is a `Fetch`'s, or the app's for a command that it has enqueued.
        unsafe { self.driver.enqueue(self.driver.entry(function), &[&[self.queue.handle], args].concat(), waits) }
    }
}

/// The shim itself ran out of memory, which is no fault of the app's command.
pub const NO_ROOM: Status = Status(cl::CL_OUT_OF_HOST_MEMORY);

fn into_memory(queue: u64, len: u64, enqueue: impl FnOnce(u64) -> Result<Event, Status>) -> Result<Fetch, Status> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(len as usize).map_err(|_| NO_ROOM)?;
    bytes.resize(len as usize, 0);
    Ok(Fetch::new(enqueue(word(bytes.as_mut_ptr()))?, queue, bytes))
}

fn at_address(address: u64, len: u64) -> Option<Contents> {
    Contents::of_host(&HostBox::new(address, Layout::linear(0, len)?)?)
}

/// The bytes in a packed row and in a packed slice.
fn pitches(shape: &ImageShape) -> (u64, u64) {
    let row = shape.extent[0] * shape.pixel_size().unwrap_or(1);
    (row, row * shape.extent[1])
}

fn end_of_piece(shape: &ImageShape, start: u64) -> u64 {
    match pitches(shape) {
        (_, slice) if slice <= PIECE => start + PIECE / slice * slice,
        (row, slice) => (start + (PIECE / row).max(1) * row).min((start / slice + 1) * slice),
    }
}

/// The origin and region of a piece of an image.
fn pixels(shape: &ImageShape, piece: &Range<u64>) -> [[u64; 3]; 2] {
    let ((row, slice), len) = (pitches(shape), piece.end - piece.start);
    [[0, piece.start % slice / row, piece.start / slice], [shape.extent[0], len.min(slice) / row, len.div_ceil(slice)]]
}
