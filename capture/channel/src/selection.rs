//! What the shim and the recorder share about the part of the run that is recorded.

use crate::window::SharedWindow;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Zeros are valid, and mean that the whole run is recorded.
#[repr(C)]
pub struct SharedSelection {
    is_sampled: AtomicBool,
    takes_device_times: AtomicBool,
    /// The window.
    pub window: SharedWindow,
}

impl SharedSelection {
    /// Whether some launches of a capture that is not `full` get snapshots.
    #[inline]
    pub fn is_sampled(&self) -> bool {
        self.is_sampled.load(Relaxed)
    }

    /// Sets that, before the app starts.
    pub fn set_sampled(&self, is_sampled: bool) {
        self.is_sampled.store(is_sampled, Relaxed);
    }

    /// Whether the capture records when commands run on the device.
    #[inline]
    pub fn takes_device_times(&self) -> bool {
        self.takes_device_times.load(Relaxed)
    }

    /// Sets that, before the app starts.
    pub fn set_takes_device_times(&self, takes_device_times: bool) {
        self.takes_device_times.store(takes_device_times, Relaxed);
    }
}
