//! Reads and replaces the files that `bwrap --args` takes its options from, each followed by a zero byte.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::ffi::OsStrExt;

/// Reads the words at a descriptor, and leaves them there to be read again.
pub fn read(descriptor: i32) -> Option<Vec<OsString>> {
    // SAFETY: the descriptor is not closed here. One that is not open only makes the read fail.
    let mut file = ManuallyDrop::new((descriptor >= 0).then(|| unsafe { File::from_raw_fd(descriptor) })?);
    let (start, mut bytes) = (file.stream_position(), Vec::new());
    file.read_to_end(&mut bytes).ok()?;
    match start {
        Ok(start) => file.seek(SeekFrom::Start(start)).map(drop).ok()?,
        // A pipe can be read only once.
        Err(_) => put(descriptor, &bytes).ok()?,
    }
    let words = bytes.split_inclusive(|&byte| byte == 0).map(|word| word.strip_suffix(&[0]).unwrap_or(word));
    Some(words.map(|word| OsStr::from_bytes(word).into()).collect())
}

/// Puts these words at a descriptor, and closes the others, as `bwrap` would have.
pub fn replace(descriptor: i32, words: &[OsString], others: &[i32]) -> io::Result<()> {
    put(descriptor, &words.iter().flat_map(|word| [word.as_bytes(), &[0]].concat()).collect::<Vec<_>>())?;
    // SAFETY: the command gave these descriptors to `bwrap` alone.
    others.iter().filter(|other| **other != descriptor).for_each(|other| unsafe { _ = libc::close(*other) });
    Ok(())
}

fn put(descriptor: i32, bytes: &[u8]) -> io::Result<()> {
    let checked = |result: i32| if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) };
    // SAFETY: the name is a C string, and the descriptor is new.
    let mut file =
        unsafe { File::from_raw_fd(checked(libc::syscall(libc::SYS_memfd_create, c"arguments".as_ptr(), 0) as i32)?) };
    file.write_all(bytes)?;
    file.rewind()?;
    // SAFETY: the command gave the descriptor that is replaced to `bwrap` alone.
    checked(unsafe { libc::dup2(file.as_raw_fd(), descriptor) }).map(drop)
}
