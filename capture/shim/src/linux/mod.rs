//! What the shim needs of Linux.

mod driver_output;
mod files;
mod imports;
mod process;
mod stand_in;

pub use driver_output::{copies_output_of, copy_driver_output};
pub use process::{join_recorder, mend_layer_list, pid, recorder_lives, watch_thread};
pub use stand_in::{displaced, loader_path};

use std::ffi::{CStr, c_void};
use std::time::Duration;

// Loading the system's libgcc_s ahead of the app would keep a driver from getting the newer one that it brings.
#[link(name = "gcc_eh", kind = "static", modifiers = "+whole-archive,-bundle")]
unsafe extern "C" {}

/// Runs work that may set `errno`, which the app must not see.
fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: the pointer is to this thread's own `errno`.
    let saved = unsafe { *libc::__errno_location() };
    let result = work();
    // SAFETY: as above.
    unsafe { *libc::__errno_location() = saved };
    result
}

/// Whether the page of this address can be read.
pub fn is_readable(address: u64) -> bool {
    let word = address & !7;
    word != 0
        && keeping_errno(|| {
            // SAFETY: the kernel reads a signal set from the address, then refuses the unknown operation.
            unsafe { libc::syscall(libc::SYS_rt_sigprocmask, -1, word, 0usize, 8usize) };
            std::io::Error::last_os_error().raw_os_error() != Some(libc::EFAULT)
        })
}

/// The machine's memory, in bytes.
pub fn physical_memory() -> u64 {
    static BYTES: std::sync::OnceLock<u64> = std::sync::OnceLock::new();
    // SAFETY: neither call takes a pointer.
    *BYTES.get_or_init(|| unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) * libc::sysconf(libc::_SC_PAGESIZE) } as u64)
}

/// Sleeps. Unlike libc's sleep, it is no point of cancellation.
pub fn sleep(time: Duration) {
    let time = libc::timespec { tv_sec: time.as_secs() as _, tv_nsec: time.subsec_nanos().into() };
    // SAFETY: the pointer outlives the call.
    keeping_errno(|| unsafe { libc::syscall(libc::SYS_nanosleep, &raw const time, 0usize) });
}

/// Starts a thread that leaves the app's signals to the app's threads. If it cannot, the work is dropped.
pub fn spawn_without_signals(work: impl FnOnce() + Send + 'static) {
    // SAFETY: zeros are a valid set, and the pointers outlive the calls.
    unsafe {
        let [mut all, mut before]: [libc::sigset_t; 2] = std::mem::zeroed();
        libc::sigfillset(&raw mut all);
        for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL] {
            libc::sigdelset(&raw mut all, fault);
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &raw const all, &raw mut before);
        drop(std::thread::Builder::new().name("clreplay".into()).stack_size(8 << 20).spawn(work));
        libc::pthread_sigmask(libc::SIG_SETMASK, &raw const before, std::ptr::null_mut());
    }
}

/// The path of the library that holds an address.
fn library_of(address: *const c_void) -> Option<&'static CStr> {
    // SAFETY: zeros are valid for the structure, and the name lasts as long as the library.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address, &raw mut info) != 0 && !info.dli_fname.is_null()).then(|| CStr::from_ptr(info.dli_fname))
    }
}

/// The path by which the shim was loaded: a descriptor of the recorder's, in `/proc`.
fn own_path() -> Option<&'static CStr> {
    library_of(own_path as *const c_void)
}
