//! The Windows calls behind the channel: events and a clock. Its modules hold memory and the pipe.

mod address;
mod memory;
mod pipe;

pub use address::Address;
pub(crate) use memory::{RingLayout, RingMappings, SharedFiles};
pub(crate) use pipe::Connection;
pub use pipe::{Listeners, Peer};

use address::owned;
use std::ops::Range;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};
use std::time::Duration;
use windows_sys::Win32::Foundation::{ERROR_ACCESS_DENIED, FILETIME, HANDLE, WAIT_TIMEOUT};
use windows_sys::Win32::System::Performance::{QueryPerformanceCounter, QueryPerformanceFrequency};
use windows_sys::Win32::System::Threading::{
    CreateEventW, GetCurrentProcess, GetProcessTimes, OpenProcess, PROCESS_QUERY_LIMITED_INFORMATION,
    PROCESS_SYNCHRONIZE, SetEvent, WaitForSingleObject,
};

/// The recorder's id, with its time of creation, since ids are used again.
#[repr(C)]
pub(crate) struct RecorderLife {
    pid: AtomicU32,
    created: AtomicU64,
}

impl RecorderLife {
    /// Holds it until this process ends.
    ///
    /// # Safety
    /// Nobody may have used it yet.
    pub unsafe fn hold(&'static self) {
        self.pid.store(std::process::id(), SeqCst);
        // SAFETY: the call takes nothing.
        self.created.store(creation_time(unsafe { GetCurrentProcess() }), SeqCst);
    }

    pub fn is_held(&self) -> bool {
        let access = PROCESS_SYNCHRONIZE | PROCESS_QUERY_LIMITED_INFORMATION;
        // SAFETY: neither call takes a pointer, and the handle is new.
        unsafe {
            match owned(OpenProcess(access, 0, self.pid.load(SeqCst))) {
                Ok(process) => {
                    WaitForSingleObject(process.as_raw_handle(), 0) == WAIT_TIMEOUT
                        && creation_time(process.as_raw_handle()) == self.created.load(SeqCst)
                }
                // The thread impersonates another user, or has dropped its rights.
                Err(error) => error.raw_os_error() == Some(ERROR_ACCESS_DENIED as i32),
            }
        }
    }
}

fn creation_time(process: HANDLE) -> u64 {
    let [mut created, mut exited, mut kernel, mut user] = [FILETIME::default(); 4];
    // SAFETY: the pointers outlive the call.
    unsafe { GetProcessTimes(process, &raw mut created, &raw mut exited, &raw mut kernel, &raw mut user) };
    u64::from(created.dwHighDateTime) << 32 | u64::from(created.dwLowDateTime)
}

/// Lets a thread sleep until one of any process has changed a word of the header.
///
/// `WaitOnAddress` does not cross processes, so each such word has a named event. One thread at a time waits for it.
pub(crate) struct Waits {
    address: Address,
    header: usize,
    events: Box<[OnceLock<Option<OwnedHandle>>]>,
}

/// The header keeps such words at least this far apart.
const SPACING: usize = 128;

impl Waits {
    pub fn new(files: &SharedFiles, header: Range<usize>) -> Self {
        let events = header.clone().step_by(SPACING).map(|_| OnceLock::new()).collect();
        Self { address: files.address, header: header.start, events }
    }

    fn event(&self, word: &AtomicU32) -> Option<HANDLE> {
        let index = (word.as_ptr().addr() - self.header) / SPACING;
        // SAFETY: the name is terminated, and the handle is new.
        let create = || unsafe { owned(CreateEventW(std::ptr::null(), 0, 0, self.address.object(index).as_ptr())) };
        self.events[index].get_or_init(|| create().ok()).as_ref().map(AsRawHandle::as_raw_handle)
    }

    /// Sleeps while `word` holds `value`, for at most `limit`. It may return early.
    pub fn wait(&self, word: &AtomicU32, value: u32, limit: Duration) {
        match self.event(word) {
            _ if word.load(SeqCst) != value => {}
            // SAFETY: the handle stays open.
            Some(event) => _ = unsafe { WaitForSingleObject(event, limit.as_micros().div_ceil(1000) as u32) },
            None => std::thread::sleep(limit.min(Duration::from_millis(1))),
        }
    }

    pub fn wake(&self, word: &AtomicU32) {
        // SAFETY: the handle stays open.
        self.event(word).map(|event| unsafe { SetEvent(event) });
    }
}

/// Microseconds on a clock that never goes back.
pub(crate) fn monotonic_time() -> u64 {
    let (mut ticks, mut per_second) = (0, 1);
    // SAFETY: the pointers outlive the calls.
    unsafe {
        QueryPerformanceCounter(&raw mut ticks);
        QueryPerformanceFrequency(&raw mut per_second);
    }
    (ticks / per_second * 1_000_000 + ticks % per_second * 1_000_000 / per_second) as u64
}
