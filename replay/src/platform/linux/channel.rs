//! The two-way connection between a worker and its parent.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

pub(crate) struct Channel(UnixStream);

impl Channel {
    /// The parent's end, and the files that make the worker's.
    pub fn pair() -> io::Result<(Self, Vec<File>)> {
        let (near, far) = UnixStream::pair()?;
        Ok((Self(near), vec![OwnedFd::from(far).into()]))
    }

    /// The worker's end, from the first of its files.
    pub fn of_worker(files: &mut impl Iterator<Item = File>) -> Option<Self> {
        Some(Self(OwnedFd::from(files.next()?).into()))
    }

    pub fn try_clone(&self) -> io::Result<Self> {
        self.0.try_clone().map(Self)
    }

    /// After the worker has ended: what it sent can still be read, and then the channel ends, whoever else holds it.
    pub fn stop_receiving(&self) -> io::Result<()> {
        self.0.shutdown(Shutdown::Read)
    }
}

impl Read for Channel {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.0.read(bytes)
    }
}

impl Write for &Channel {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (&self.0).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
