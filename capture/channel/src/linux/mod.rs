//! The Linux calls behind the channel: shared memory, futexes and a clock.

pub(crate) mod socket;

use std::cell::UnsafeCell;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::atomic::{AtomicI64, AtomicU32, Ordering::Relaxed};
use std::time::Duration;

/// The size that `ulimit -f` allows a file, which holds for files in memory too.
pub(crate) fn largest_file() -> usize {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: the pointer outlives the call.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &raw mut limit) };
    limit.rlim_cur as usize
}

/// Makes a file of zeros in memory. It has no name, takes no folder's space, and vanishes with its last user.
pub(crate) fn memory_file(size: usize) -> io::Result<File> {
    if size > largest_file() {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    // SAFETY: the name is a C string, and the descriptor is new.
    let file = unsafe {
        let descriptor = libc::memfd_create(c"clreplay-channel".as_ptr(), libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING);
        if descriptor < 0 {
            return Err(io::Error::last_os_error());
        }
        File::from_raw_fd(descriptor)
    };
    file.set_len(size as u64)?;
    // SAFETY: the call takes no pointer. A file that shrank would kill its other users with SIGBUS.
    unsafe { libc::fcntl(file.as_raw_fd(), libc::F_ADD_SEALS, libc::F_SEAL_SHRINK) };
    Ok(file)
}

pub(crate) fn page_size() -> usize {
    // SAFETY: the call takes no pointer.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

fn mapped(memory: *mut libc::c_void) -> io::Result<*mut u8> {
    if memory == libc::MAP_FAILED { Err(io::Error::last_os_error()) } else { Ok(memory.cast()) }
}

/// Maps the start of a file, and keeps it out of the app's core dumps.
pub(crate) fn map(file: &File, size: usize) -> io::Result<*mut u8> {
    let access = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: the kernel picks a free address, and the advice changes no contents.
    unsafe {
        let memory = mapped(libc::mmap(std::ptr::null_mut(), size, access, libc::MAP_SHARED, file.as_raw_fd(), 0))?;
        libc::madvise(memory.cast(), size, libc::MADV_DONTDUMP);
        Ok(memory)
    }
}

/// Maps more of the file from which this page comes. The page may move, unless that fails.
///
/// # Safety
/// The page must be mapped, and nothing may point into it.
pub(crate) unsafe fn extend(page: *mut u8, size: usize) -> io::Result<*mut u8> {
    // SAFETY: the caller's promise.
    mapped(unsafe { libc::mremap(page.cast(), page_size(), size, libc::MREMAP_MAYMOVE) })
}

/// # Safety
/// The pages must be the caller's, and nothing may point into them.
pub(crate) unsafe fn unmap(start: *mut u8, size: usize) {
    // SAFETY: the caller's promise.
    unsafe { libc::munmap(start.cast(), size) };
}

/// A mutex in shared memory that the kernel marks when its holder dies, which any namespace and any user can see.
#[repr(transparent)]
pub(crate) struct RobustMutex(UnsafeCell<libc::pthread_mutex_t>);

// SAFETY: libc's mutexes are made to be shared.
unsafe impl Sync for RobustMutex {}

impl RobustMutex {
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

/// Sleeps while `word` holds `value`, for at most `limit`. Unlike libc's waits, it is no point of cancellation.
pub(crate) fn wait(word: &AtomicU32, value: u32, limit: Duration) {
    let limit = libc::timespec { tv_sec: limit.as_secs() as _, tv_nsec: limit.subsec_nanos().into() };
    // SAFETY: both pointers outlive the call.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAIT, value, &raw const limit) };
}

pub(crate) fn wake(word: &AtomicU32) {
    // SAFETY: the pointer outlives the call.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAKE, i32::MAX) };
}

/// How far the recorder's clock is ahead of this process's, which may have a time namespace of its own.
static CLOCK_OFFSET: AtomicI64 = AtomicI64::new(0);

/// Microseconds on a clock that all processes share.
pub fn now() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer outlives the call.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &raw mut time) };
    (time.tv_sec as u64 * 1_000_000 + time.tv_nsec as u64 / 1000).wrapping_add_signed(CLOCK_OFFSET.load(Relaxed))
}

/// Sets [`now`] by a time that the recorder has read since `asked`, unless the clocks agree.
pub(crate) fn follow_clock(asked: u64, recorder_time: u64) {
    let answered = now();
    if !(asked..=answered).contains(&recorder_time) {
        CLOCK_OFFSET.fetch_add(recorder_time.wrapping_sub(answered) as i64, Relaxed);
    }
}
