//! A command queue of the app's, on which the shim enqueues commands of its own.

use crate::driver::{self, ClFunction, checked, word};
use crate::typed_handles::{AppHandle, OwnedEvent, SharedEvent, WaitList};
use clreplay_format::functions::*;
use clreplay_format::{Function, Kind, Status};
use opencl_sys as cl;

pub type Enqueued = Result<SharedEvent, Status>;

#[derive(Clone, Copy)]
pub struct AppQueue {
    pub handle: AppHandle,
    pub context: u64,
    pub device: AppHandle,
    pub in_order: bool,
    pub device_type: u64,
    /// Whether the shim made it for its own reads.
    pub is_private: bool,
    pub has_1_2: bool,
}

impl AppQueue {
    pub fn new(handle: AppHandle) -> Option<Self> {
        let (context, device) = (handle.number(cl::CL_QUEUE_CONTEXT)?, handle.parent(cl::CL_QUEUE_DEVICE)?);
        let in_order =
            handle.number(cl::CL_QUEUE_PROPERTIES).unwrap_or(0) & cl::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0;
        let device_type = device.number(cl::CL_DEVICE_TYPE).unwrap_or(0);
        Some(Self { handle, context, device, in_order, device_type, is_private: false, has_1_2: device.has_1_2() })
    }

    pub fn word(&self) -> u64 {
        self.handle.word()
    }

    pub fn is_on_cpu(&self) -> bool {
        self.device_type & cl::CL_DEVICE_TYPE_CPU != 0
    }

    /// Enqueues a command that takes a queue first, and a wait list and an event last.
    ///
    /// # Safety
    /// `args` must be its other arguments, and host memory among them must outlive the command.
    #[inline]
    pub unsafe fn enqueue(&self, function: &Function, args: &[u64], waits: &WaitList) -> Enqueued {
        // SAFETY: the caller's promise is the same.
        unsafe { self.enqueue_with(self.handle.driver().get(function), args, &waits.args()) }
    }

    /// As [`Self::enqueue`], with the wait list's length and address, if the function takes them.
    #[inline]
    pub unsafe fn enqueue_with(&self, function: Option<ClFunction>, args: &[u64], waits: &[u64]) -> Enqueued {
        let mut event = 0;
        // SAFETY: the caller's promise. The event outlives the call, which gives the shim a reference to it.
        unsafe {
            checked(driver::inject(function, [&[self.word()], args, waits, &[word(&raw mut event)]]))?;
            Ok(OwnedEvent::adopt(self.handle.driver(), event))
        }
    }

    /// Enqueues a marker that follows all that is in the queue.
    pub fn marker(&self) -> Enqueued {
        let (function, waits) =
            if self.has_1_2 { (&clEnqueueMarkerWithWaitList, &[0; 2][..]) } else { (&clEnqueueMarker, &[][..]) };
        // SAFETY: the newer function gets an empty wait list, and the older takes none.
        unsafe { self.enqueue_with(self.handle.driver().get(function), &[], waits) }
    }

    /// Runs `work` with a new in-order queue on the same device, or with this one if none can be made.
    pub fn with_private_queue(&self, work: impl FnOnce(&Self)) {
        let driver = self.handle.driver();
        // SAFETY: this queue keeps its context and device alive. The new one is released after its last use.
        unsafe {
            let made = driver.inject(&clCreateCommandQueue, &[self.context, self.device.word()]);
            let Some(handle) = made.and_then(|made| AppHandle::new(driver, Kind::Queue, made)) else {
                return work(self);
            };
            work(&Self { handle, in_order: true, is_private: true, ..*self });
            driver.inject(&clReleaseCommandQueue, &[handle.word()]);
        }
    }
}
