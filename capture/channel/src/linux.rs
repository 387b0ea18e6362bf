//! The Linux calls behind the channel: shared memory, futexes and a clock.

use std::io;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

/// Where another process finds a channel.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct Address(i32);

/// Makes zeroed shared memory that vanishes with its last user.
///
/// It is System V memory because that has no name to leave behind, needs no descriptor for the app to close, and
/// counts against neither a folder's space nor the limit on file sizes.
pub(crate) fn create(size: usize) -> io::Result<(Address, *mut u8)> {
    const SHM_NORESERVE: i32 = 0o10000;
    // SAFETY: the call takes no pointer.
    let id = unsafe { libc::shmget(libc::IPC_PRIVATE, size, libc::IPC_CREAT | SHM_NORESERVE | 0o600) };
    if id < 0 {
        return Err(io::Error::last_os_error());
    }
    let memory = attach(Address(id), size);
    // SAFETY: removal reads no buffer. Linux lets others attach to a removed segment while it has users.
    unsafe { libc::shmctl(id, libc::IPC_RMID, std::ptr::null_mut()) };
    Ok((Address(id), memory?))
}

/// Maps a segment for the life of the process, if it has this size, and keeps it out of the app's core dumps.
pub(crate) fn attach(Address(id): Address, size: usize) -> io::Result<*mut u8> {
    // SAFETY: zeros are valid for the structure. The kernel picks a free address, and the advice changes no contents.
    unsafe {
        let mut segment: libc::shmid_ds = std::mem::zeroed();
        let memory = libc::shmat(id, std::ptr::null(), 0);
        if memory as isize == -1 || libc::shmctl(id, libc::IPC_STAT, &raw mut segment) != 0 {
            return Err(io::Error::last_os_error());
        }
        libc::madvise(memory, segment.shm_segsz, libc::MADV_DONTDUMP);
        if segment.shm_segsz == size { Ok(memory.cast()) } else { Err(io::ErrorKind::InvalidData.into()) }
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

/// Microseconds on a clock that all processes share.
pub fn now() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer outlives the call.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &raw mut time) };
    time.tv_sec as u64 * 1_000_000 + time.tv_nsec as u64 / 1000
}
