//! Files in memory, and their mappings.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};

/// The files of a channel: the header's, then the rings'.
pub(crate) struct SharedFiles(pub(super) Vec<File>);

impl SharedFiles {
    /// A process gets only as many files as it has descriptors for.
    pub(super) fn after(&self, skipped: usize) -> io::Result<&[File]> {
        self.0.get(skipped..).filter(|files| !files.is_empty()).ok_or(io::Error::from_raw_os_error(libc::EMFILE))
    }

    pub fn map_header(&self, size: usize) -> io::Result<*mut u8> {
        map(&self.after(0)?[0], size)
    }
}

/// The size that `ulimit -f` allows a file, which holds for files in memory too.
pub(super) fn largest_file() -> usize {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: the pointer outlives the call.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &raw mut limit) };
    limit.rlim_cur as usize
}

/// Makes a file of zeros in memory. It has no name, takes no folder's space, and vanishes with its last user.
pub(super) fn memory_file(size: usize) -> io::Result<File> {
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

pub(super) fn page_size() -> usize {
    // SAFETY: the call takes no pointer.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

fn mapped(memory: *mut libc::c_void) -> io::Result<*mut u8> {
    if memory == libc::MAP_FAILED { Err(io::Error::last_os_error()) } else { Ok(memory.cast()) }
}

/// Maps the start of a file, and keeps it out of the app's core dumps.
pub(super) fn map(file: &File, size: usize) -> io::Result<*mut u8> {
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
pub(super) unsafe fn extend(page: *mut u8, size: usize) -> io::Result<*mut u8> {
    // SAFETY: the caller's promise.
    mapped(unsafe { libc::mremap(page.cast(), page_size(), size, libc::MREMAP_MAYMOVE) })
}

/// # Safety
/// The pages must be the caller's, and nothing may point into them.
pub(super) unsafe fn unmap(start: *mut u8, size: usize) {
    // SAFETY: the caller's promise.
    unsafe { libc::munmap(start.cast(), size) };
}
