//! The two-way connection between a worker and its parent.
//!
//! It is two pipes, since a read that waits on a handle holds up every write to it.

use super::checked;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::windows::io::FromRawHandle;
use std::ptr::{null, null_mut};
use windows_sys::Win32::System::Pipes::CreatePipe;

/// Whole buffers pass through, and the default is 4 KiB.
const PIPE_SIZE: u32 = 1 << 20;

pub(crate) struct Channel {
    incoming: File,
    outgoing: File,
}

/// The end to read from, and the end to write to.
fn pipe() -> io::Result<[File; 2]> {
    let (mut reader, mut writer) = (null_mut(), null_mut());
    // SAFETY: the call fills both handles if it succeeds, and nothing else owns them.
    unsafe {
        checked(CreatePipe(&mut reader, &mut writer, null(), PIPE_SIZE))?;
        Ok([reader, writer].map(|handle| File::from_raw_handle(handle)))
    }
}

impl Channel {
    /// The parent's end, and the files that make the worker's.
    pub fn pair() -> io::Result<(Self, Vec<File>)> {
        let ([incoming, its_outgoing], [its_incoming, outgoing]) = (pipe()?, pipe()?);
        Ok((Self { incoming, outgoing }, vec![its_incoming, its_outgoing]))
    }

    /// The worker's end, from the first of its files.
    pub fn of_worker(files: &mut impl Iterator<Item = File>) -> Option<Self> {
        Some(Self { incoming: files.next()?, outgoing: files.next()? })
    }

    pub fn try_clone(&self) -> io::Result<Self> {
        Ok(Self { incoming: self.incoming.try_clone()?, outgoing: self.outgoing.try_clone()? })
    }

    /// After the worker has ended, so has its job, and no process is left that could hold the channel open.
    pub fn stop_receiving(&self) -> io::Result<()> {
        Ok(())
    }
}

impl Read for Channel {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.incoming.read(bytes)
    }
}

impl Write for &Channel {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (&self.outgoing).write(&bytes[..bytes.len().min(PIPE_SIZE as usize)])
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
