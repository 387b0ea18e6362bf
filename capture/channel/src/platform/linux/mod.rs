//! The Linux calls behind the channel: a robust mutex, futexes and a clock. Its modules hold memory and sockets.

mod memory;
mod rings;
mod socket;

pub(crate) use memory::SharedFiles;
pub(crate) use rings::{RingLayout, RingMappings};
pub(crate) use socket::Connection;
pub use socket::{Address, Listeners, Peer};

use std::cell::UnsafeCell;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

/// A mutex in shared memory that the kernel marks when its holder dies, which any namespace and any user can see.
#[repr(transparent)]
pub(crate) struct RecorderLife(UnsafeCell<libc::pthread_mutex_t>);

// SAFETY: libc's mutexes are made to be shared.
unsafe impl Sync for RecorderLife {}

impl RecorderLife {
    /// Holds it until this thread ends.
    ///
    /// # Safety
    /// Nobody may have used it yet.
    pub unsafe fn hold(&'static self) {
        // SAFETY: the attributes are initialised before use, and the mutex is never unmapped.
        unsafe {
            let mut attributes = std::mem::zeroed();
            libc::pthread_mutexattr_init(&raw mut attributes);
            libc::pthread_mutexattr_setpshared(&raw mut attributes, libc::PTHREAD_PROCESS_SHARED);
            libc::pthread_mutexattr_setrobust(&raw mut attributes, libc::PTHREAD_MUTEX_ROBUST);
            libc::pthread_mutex_init(self.0.get(), &raw const attributes);
            libc::pthread_mutex_lock(self.0.get());
        }
    }

    pub fn is_held(&self) -> bool {
        // SAFETY: it is a mutex, and is unlocked only if this thread got it.
        unsafe {
            let status = libc::pthread_mutex_trylock(self.0.get());
            if matches!(status, 0 | libc::EOWNERDEAD) {
                libc::pthread_mutex_unlock(self.0.get());
            }
            status == libc::EBUSY
        }
    }
}

/// Lets a thread sleep until one of any process has changed a word of the header.
pub(crate) struct Waits;

impl Waits {
    pub fn new(_: &SharedFiles, _header: std::ops::Range<usize>) -> Self {
        Self
    }

    /// Sleeps while `word` holds `value`, for at most `limit`. Unlike libc's waits, it is no point of cancellation.
    pub fn wait(&self, word: &AtomicU32, value: u32, limit: Duration) {
        let limit = libc::timespec { tv_sec: limit.as_secs() as _, tv_nsec: limit.subsec_nanos().into() };
        // SAFETY: both pointers outlive the call.
        unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAIT, value, &raw const limit) };
    }

    pub fn wake(&self, word: &AtomicU32) {
        // SAFETY: the pointer outlives the call.
        unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAKE, i32::MAX) };
    }
}

/// Microseconds on a clock that never goes back.
pub(crate) fn monotonic_time() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer outlives the call.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &raw mut time) };
    time.tv_sec as u64 * 1_000_000 + time.tv_nsec as u64 / 1000
}
