//! Asks a file's disk for its free space, and sets some of it aside.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;

/// The bytes that an ordinary user may still write. `None` for a pipe, a device, or a file system that does not say.
pub fn free_bytes(file: &File) -> Option<u64> {
    file.metadata().ok().filter(|metadata| metadata.is_file())?;
    // SAFETY: zeros are valid for the structure, which outlives the call.
    let disk = unsafe {
        let mut disk: libc::statvfs = std::mem::zeroed();
        (libc::fstatvfs(file.as_raw_fd(), &raw mut disk) == 0).then_some(disk)?
    };
    (disk.f_blocks > 0).then(|| disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// Gives the file the disk's blocks for these bytes, without changing its length. Truncating it frees them.
pub fn allocate(file: &File, bytes: Range<u64>) -> io::Result<()> {
    let (offset, length) = (bytes.start as libc::off_t, (bytes.end - bytes.start) as libc::off_t);
    // SAFETY: the call takes no pointer.
    match unsafe { libc::fallocate(file.as_raw_fd(), libc::FALLOC_FL_KEEP_SIZE, offset, length) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
