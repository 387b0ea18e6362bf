//! Lets a thread sleep until another of the process changes a word.

use std::sync::atomic::AtomicU32;
use std::time::Duration;
use windows_sys::Win32::System::Threading::{WaitOnAddress, WakeByAddressSingle};

/// Sleeps for at most `limit`, if the word still has this value.
pub fn wait(word: &AtomicU32, value: u32, limit: Duration) {
    let milliseconds = limit.as_micros().div_ceil(1000) as u32;
    // SAFETY: the pointers outlive the call.
    unsafe { WaitOnAddress(word.as_ptr().cast(), (&raw const value).cast(), size_of::<u32>(), milliseconds) };
}

/// Wakes the thread that waits for the word.
pub fn wake(word: &AtomicU32) {
    // SAFETY: the pointer outlives the call.
    unsafe { WakeByAddressSingle(word.as_ptr().cast()) };
}
