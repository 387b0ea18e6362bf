//! Waits a moment for a command of the shim's own, in the way that costs least on its device.
//!
//! OpenCL has no wait with a timeout, and the shim needs one: the command may be behind a kernel that waits for the app.

use crate::app_queue::AppQueue;
use crate::driver::{checked, word};
use crate::platform::futex;
use crate::typed_handles::OwnedEvent;
use clreplay_format::functions::clSetEventCallback;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant};

/// Up to this long, a GPU's driver is asked without a pause, as it would ask the device in a wait of its own.
const MAX_SPIN: Duration = Duration::from_micros(100);
/// After this long, a callback saves little against polling. It may also never come, if an earlier command failed.
const MAX_SLEEP: Duration = Duration::from_millis(5);

const RUNNING: u32 = 0;
const AWAITED: u32 = 1;
const ENDED: u32 = 2;

/// Returns once the command has ended, or soon if it has not. Its queue must have been flushed.
pub fn for_event(queue: &AppQueue, event: &OwnedEvent) {
    if !queue.is_on_cpu() {
        let deadline = Instant::now() + MAX_SPIN;
        while event.final_status().is_none() && Instant::now() < deadline {}
    } else if queue.has_1_2 && event.final_status().is_none() {
        // Polling would take a core from the device.
        sleep_until_callback(event);
    }
}

fn sleep_until_callback(event: &OwnedEvent) {
    let state = Arc::new(AtomicU32::new(RUNNING));
    let args =
        [event.word(), opencl_sys::CL_COMPLETE as u64, word(ended as *const ()), word(Arc::into_raw(state.clone()))];
    // SAFETY: the event is held, and the function takes an event callback's arguments.
    let is_set = checked(unsafe { event.handle().driver().inject(&clSetEventCallback, &args) }).is_ok();
    if is_set && state.compare_exchange(RUNNING, AWAITED, SeqCst, SeqCst).is_ok() {
        futex::wait(&state, AWAITED, MAX_SLEEP);
    }
}

unsafe extern "C" fn ended(_event: u64, _status: i32, state: *const AtomicU32) {
    // SAFETY: the driver passes the reference that it was given, once.
    let state = unsafe { Arc::from_raw(state) };
    if state.swap(ENDED, SeqCst) == AWAITED {
        futex::wake(&state);
    }
}
