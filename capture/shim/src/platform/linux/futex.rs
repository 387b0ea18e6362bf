//! Lets a thread sleep until another of the process changes a word. It is no point of cancellation.

use super::keeping_errno;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

/// Sleeps for at most `limit`, if the word still has this value.
pub fn wait(word: &AtomicU32, value: u32, limit: Duration) {
    let limit = libc::timespec { tv_sec: limit.as_secs() as _, tv_nsec: limit.subsec_nanos().into() };
    let operation = libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: the pointers outlive the call.
    keeping_errno(|| unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), operation, value, &raw const limit) });
}

/// Wakes the thread that waits for the word.
pub fn wake(word: &AtomicU32) {
    let operation = libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: the pointer outlives the call.
    keeping_errno(|| unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), operation, 1) });
}
