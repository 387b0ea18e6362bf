//! The Linux calls behind the shim. Its modules hold the rest of what is tied to Linux.

mod cache_redirect;
pub mod driver_output;
pub mod futex;
mod import_patching;
mod libraries;
pub mod memory_copy;
mod new_program;
mod older_glibc;
mod preload;
mod process;
mod process_calls;
pub mod recorder;

pub use preload::{loader_path, other_layers_function};
pub use process::{join_recorder, restore_layer_list};

use clreplay_channel::Sender;
use std::cell::Cell;
use std::ffi::c_void;
use std::ops::Range;
use std::sync::OnceLock;
use std::thread::JoinHandle;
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

/// Whether the page of this address can be read. It must not be the first.
pub fn is_readable(address: u64) -> bool {
    keeping_errno(|| {
        // SAFETY: the kernel reads a signal set from the address, then refuses the unknown operation.
        unsafe { libc::syscall(libc::SYS_rt_sigprocmask, -1, address & !7, 0usize, 8usize) };
        std::io::Error::last_os_error().raw_os_error() != Some(libc::EFAULT)
    })
}

/// Whether all of a range is mapped.
pub fn is_mapped(Range { start, end }: Range<u64>) -> bool {
    // SAFETY: the call takes no pointer.
    let start = start - start % unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u64;
    // SAFETY: with this flag the kernel only looks the range up.
    keeping_errno(|| unsafe { libc::syscall(libc::SYS_msync, start, end - start, libc::MS_ASYNC) } == 0)
}

/// Fills `out` from these ranges of the process's memory, and says whether it could. The kernel copies them, so memory
/// that another thread unmaps meanwhile causes no signal. It refuses memory that is mapped from a device.
pub fn copy_memory(ranges: &[Range<u64>], mut out: &mut [u8]) -> bool {
    let vector = |start: u64, len: u64| libc::iovec { iov_base: start as _, iov_len: len as usize };
    ranges.chunks(libc::UIO_MAXIOV as usize).all(|ranges| {
        let from: Vec<_> = ranges.iter().map(|range| vector(range.start, range.end - range.start)).collect();
        let Some(part) = out.split_off_mut(..from.iter().map(|it| it.iov_len).sum()) else { return false };
        let to = vector(part.as_mut_ptr() as u64, part.len() as u64);
        // SAFETY: the kernel writes only to `part`, and checks the addresses that it reads.
        let copy =
            || unsafe { libc::process_vm_readv(libc::getpid(), &raw const to, 1, from.as_ptr(), from.len() as _, 0) };
        keeping_errno(copy) == part.len() as isize
    })
}

/// Whether an address lies in the frame of a caller, on the thread's own stack. That takes no system call to know.
#[inline(never)]
pub fn is_on_stack(address: u64) -> bool {
    thread_local!(static STACK: Cell<Option<(u64, u64)>> = const { Cell::new(None) });
    let here = &raw const address as u64;
    let (bottom, top) = STACK.get().unwrap_or_else(|| {
        STACK.set(Some(keeping_errno(stack_bounds)));
        STACK.get().unwrap_or_default()
    });
    // On a coroutine's stack, or a signal's, `here` lies outside these bounds.
    bottom <= here && here <= address && address < top
}

#[cold]
fn stack_bounds() -> (u64, u64) {
    // SAFETY: zeros are valid for the structure, which is destroyed only if it was filled in.
    unsafe {
        let (mut attributes, mut bottom, mut size) = (std::mem::zeroed(), std::ptr::null_mut(), 0);
        if libc::pthread_getattr_np(libc::pthread_self(), &raw mut attributes) == 0 {
            libc::pthread_attr_getstack(&raw const attributes, &raw mut bottom, &raw mut size);
            libc::pthread_attr_destroy(&raw mut attributes);
        }
        // The main thread's bounds follow its limit, and other mappings may come to lie within an unlimited one.
        (bottom as u64 + size.saturating_sub(64 << 20) as u64, bottom as u64 + size as u64)
    }
}

/// The machine's memory, in bytes.
pub fn physical_memory() -> u64 {
    static BYTES: OnceLock<u64> = OnceLock::new();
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
pub fn spawn_without_signals(work: impl FnOnce() + Send + 'static) -> Option<JoinHandle<()>> {
    // SAFETY: zeros are a valid set, and the pointers outlive the calls.
    unsafe {
        let [mut all, mut before]: [libc::sigset_t; 2] = std::mem::zeroed();
        libc::sigfillset(&raw mut all);
        for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL] {
            libc::sigdelset(&raw mut all, fault);
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &raw const all, &raw mut before);
        let thread = std::thread::Builder::new().name("clreplay".into()).stack_size(8 << 20).spawn(work);
        libc::pthread_sigmask(libc::SIG_SETMASK, &raw const before, std::ptr::null_mut());
        thread.ok()
    }
}

/// Waits for a thread's end. Unlike libc's wait, it is no point of cancellation.
pub fn join(thread: JoinHandle<()>) {
    const CANCEL_DISABLE: i32 = 1;
    unsafe extern "C" {
        fn pthread_setcancelstate(state: i32, before: *mut i32) -> i32;
    }
    let mut before = 0;
    // SAFETY: the pointer outlives each call.
    unsafe {
        pthread_setcancelstate(CANCEL_DISABLE, &raw mut before);
        _ = thread.join();
        pthread_setcancelstate(before, &raw mut before);
    }
}

/// The cores on which a thread that this one starts may run. There are none under `ulimit -v`, since glibc reserves
/// 72 MB for each thread, which the app may need.
pub fn cores_for_threads() -> usize {
    // SAFETY: zeros are valid for both structures, which outlive the calls.
    unsafe {
        let (mut cores, mut address_space): (libc::cpu_set_t, libc::rlimit) = std::mem::zeroed();
        libc::sched_getaffinity(0, size_of_val(&cores), &raw mut cores);
        libc::getrlimit(libc::RLIMIT_AS, &raw mut address_space);
        if address_space.rlim_cur == libc::RLIM_INFINITY { libc::CPU_COUNT(&cores) as usize } else { 0 }
    }
}

/// Whether the process's exit has ended its other threads, in whatever they were doing. Here they run to the last.
pub fn are_other_threads_ended() -> bool {
    false
}

/// Does the work of a recorded call. An exception that leaves it runs the shim's destructors, which restore the mode.
#[inline(always)]
pub fn noticing_exceptions<Mode>(_outer_mode: Mode, work: impl Fn() -> u64) -> u64 {
    work()
}

/// Frees this thread's new sender when the thread ends, by calling the handler on it. All threads must pass the same one.
pub fn release_at_thread_exit(_: *mut Sender, handler: extern "C" fn(*mut c_void)) {
    static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
    let mut key = 0;
    // SAFETY: the shim is never unloaded, and the key's value is never followed.
    unsafe {
        let key = KEY.get_or_init(|| (libc::pthread_key_create(&raw mut key, Some(handler)) == 0).then_some(key));
        key.map(|key| libc::pthread_setspecific(key, std::ptr::dangling()));
    }
}
