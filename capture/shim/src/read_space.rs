//! Host memory that is used again for each small read from a device.
//!
//! A GPU's driver writes straight into pinned memory. For any other, NVIDIA's takes twice as long, on a thread of its own.

use crate::app_queue::AppQueue;
use crate::driver::word;
use crate::typed_handles::{OwnedEvent, OwnedObject, SharedEvent};
use clreplay_format::functions::*;
use opencl_sys as cl;

/// The bytes of one space.
pub const SIZE: u64 = 1 << 20;

/// Pinning memory takes about as long as it saves in this many uses.
const USES_BEFORE_PINNING: u32 = 64;

/// The space of one context and device. It must be dropped outside the shim's locks, since that calls the driver.
#[derive(Default)]
pub struct ReadSpace {
    /// On a CPU device. It grows as far as it is used.
    plain: Vec<u8>,
    pinned: Option<PinnedBuffer>,
    uses: u32,
    /// The last read into it, until that is known to have ended.
    pub unfinished: Option<SharedEvent>,
}

/// A buffer of [`SIZE`] bytes that stays mapped.
struct PinnedBuffer {
    /// The buffer and its queue, until it is unmapped.
    objects: Option<(OwnedObject, OwnedObject)>,
    address: u64,
}

impl PinnedBuffer {
    fn new(app_queue: &AppQueue) -> Option<Self> {
        let context = app_queue.handle.parent(cl::CL_QUEUE_CONTEXT)?;
        // SAFETY: these are each function's arguments, and the map blocks.
        unsafe {
            let queue = OwnedObject::new(context, &clCreateCommandQueue, &[app_queue.device.word()])?;
            let buffer = OwnedObject::new(context, &clCreateBuffer, &[cl::CL_MEM_ALLOC_HOST_PTR, SIZE])?;
            let map = [queue.word(), buffer.word(), 1, cl::CL_MAP_READ | cl::CL_MAP_WRITE, 0, SIZE];
            let address = context.driver().inject(&clEnqueueMapBuffer, &map).filter(|address| *address != 0)?;
            Some(Self { objects: Some((buffer, queue)), address })
        }
    }

    /// Gives the buffer, the event of its unmap and the queue. Each may hold references to those after it.
    fn unmap(&mut self) -> Option<(OwnedObject, Option<SharedEvent>, OwnedObject)> {
        let (buffer, queue) = self.objects.take()?;
        let (driver, mut event) = (queue.0.driver(), 0);
        // SAFETY: these are its own objects, and nothing uses the map any more. The call gives the shim the event.
        unsafe {
            driver.inject(
                &clEnqueueUnmapMemObject,
                &[queue.word(), buffer.word(), self.address, 0, 0, word(&raw mut event)],
            );
            driver.inject(&clFinish, &[queue.word()]);
            Some((buffer, (event != 0).then(|| OwnedEvent::adopt(driver, event)), queue))
        }
    }
}

impl Drop for PinnedBuffer {
    fn drop(&mut self) {
        self.unmap();
    }
}

impl ReadSpace {
    /// The address of `len` bytes, at most [`SIZE`], that stay there until this is called again. `None` if the space
    /// cannot be used now.
    pub fn reserve(&mut self, queue: &AppQueue, len: u64) -> Option<u64> {
        if self.is_being_written() {
            return None;
        }
        if queue.is_on_cpu() {
            let more = (len as usize).saturating_sub(self.plain.len());
            self.plain.try_reserve(more).ok()?;
            self.plain.resize(self.plain.len() + more, 0);
            return Some(word(self.plain.as_mut_ptr()));
        }
        self.uses = self.uses.saturating_add(1);
        if self.uses == USES_BEFORE_PINNING {
            self.pinned = PinnedBuffer::new(queue);
        }
        self.pinned.as_ref().map(|pinned| pinned.address)
    }

    /// Drops it, and returns only once its context's reference count no longer includes its objects.
    pub fn release_at_once(mut self) {
        let is_idle = !self.is_being_written();
        let Some((buffer, event, queue)) = self.pinned.as_mut().filter(|_| is_idle).and_then(PinnedBuffer::unmap)
        else {
            return;
        };
        buffer.0.wait_for_driver_to_release();
        drop(buffer);
        event.inspect(|event| event.handle().wait_for_driver_to_release());
        queue.0.wait_for_driver_to_release();
    }

    fn is_being_written(&mut self) -> bool {
        self.unfinished.take_if(|read| read.final_status().is_some());
        self.unfinished.is_some()
    }
}

impl Drop for ReadSpace {
    fn drop(&mut self) {
        if self.is_being_written() {
            std::mem::forget((std::mem::take(&mut self.plain), self.pinned.take()));
        }
    }
}
