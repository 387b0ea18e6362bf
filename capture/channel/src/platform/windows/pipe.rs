//! The named pipe over which a process makes requests of the recorder.

use super::address::{Address, owned, terminated};
use super::memory::SharedFiles;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::ptr::null_mut;
use std::time::{Duration, Instant};
use windows_sys::Win32::Foundation::{ERROR_PIPE_BUSY, ERROR_PIPE_CONNECTED, HANDLE};
use windows_sys::Win32::Storage::FileSystem::{FILE_FLAG_FIRST_PIPE_INSTANCE, PIPE_ACCESS_DUPLEX, SECURITY_ANONYMOUS};
use windows_sys::Win32::System::Pipes::{
    ConnectNamedPipe, CreateNamedPipeW, GetNamedPipeClientProcessId, GetNamedPipeServerProcessId,
    PIPE_REJECT_REMOTE_CLIENTS, PIPE_UNLIMITED_INSTANCES, PeekNamedPipe, WaitNamedPipeW,
};
use windows_sys::core::BOOL;

/// It holds the longest request, so that sending one never waits.
const BUFFER_BYTES: u32 = 128 << 10;

/// The process at the other end of the pipe.
#[derive(Clone, Copy, Debug)]
pub struct Peer {
    /// Its process id.
    pub pid: u32,
}

impl Peer {
    /// Whether it runs as this process's user, or as an administrator. No other can write to the pipe.
    pub fn is_same_user_or_root(&self) -> bool {
        true
    }
}

/// The recorder's pipe.
pub struct Listeners {
    address: Address,
    /// The instance for the next client. There always is one, so the name never lapses.
    next: File,
}

fn new_instance(address: Address, flags: u32) -> io::Result<File> {
    let (name, flags, mode) = (terminated(&address.pipe()), PIPE_ACCESS_DUPLEX | flags, PIPE_REJECT_REMOTE_CLIENTS);
    // SAFETY: the name is terminated, and the handle is new.
    unsafe {
        owned(CreateNamedPipeW(name.as_ptr(), flags, mode, PIPE_UNLIMITED_INSTANCES, 64, BUFFER_BYTES, 0, null_mut()))
    }
    .map(File::from)
}

fn checked(result: BOOL) -> io::Result<()> {
    if result == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

impl Listeners {
    pub(crate) fn new(address: Address) -> io::Result<Self> {
        Ok(Self { address, next: new_instance(address, FILE_FLAG_FIRST_PIPE_INSTANCE)? })
    }

    /// Waits for a connection whose reads have this timeout. None comes through a socket's file.
    pub(crate) fn accept(&mut self, timeout: Duration) -> io::Result<(Connection, bool)> {
        // SAFETY: the handle is open, and the call does not return before it is done.
        let connected = checked(unsafe { ConnectNamedPipe(self.next.as_raw_handle(), null_mut()) });
        let pipe = std::mem::replace(&mut self.next, new_instance(self.address, 0)?);
        match connected {
            Err(error) if error.raw_os_error() != Some(ERROR_PIPE_CONNECTED as i32) => Err(error),
            _ => Ok((Connection { pipe, address: self.address, timeout }, false)),
        }
    }
}

/// Either end of one request.
pub(crate) struct Connection {
    pipe: File,
    address: Address,
    timeout: Duration,
}

impl Connection {
    /// Anyone can take the name once the recorder has gone, so the server's process is checked.
    pub fn open(address: Address, _: Option<&Path>) -> io::Result<Self> {
        loop {
            match File::options().read(true).write(true).security_qos_flags(SECURITY_ANONYMOUS).open(address.pipe()) {
                Err(error) if error.raw_os_error() == Some(ERROR_PIPE_BUSY as i32) => {
                    // SAFETY: the name is terminated.
                    unsafe { WaitNamedPipeW(terminated(&address.pipe()).as_ptr(), 100) };
                }
                opened => {
                    let connection = Self { pipe: opened?, address, timeout: Duration::MAX };
                    let is_recorder = connection.process_id(GetNamedPipeServerProcessId)? == address.pid;
                    return if is_recorder { Ok(connection) } else { Err(ErrorKind::PermissionDenied.into()) };
                }
            }
        }
    }

    fn process_id(&self, ask: unsafe extern "system" fn(HANDLE, *mut u32) -> BOOL) -> io::Result<u32> {
        let mut pid = 0;
        // SAFETY: the handle is open, and the pointer outlives the call.
        checked(unsafe { ask(self.pipe.as_raw_handle(), &raw mut pid) }).map(|()| pid)
    }

    pub fn peer(&self) -> io::Result<Peer> {
        self.process_id(GetNamedPipeClientProcessId).map(|pid| Peer { pid })
    }

    /// A pipe's reads have no timeout, so it waits until the bytes are there.
    pub fn read_exact(&self, bytes: &mut [u8]) -> io::Result<()> {
        let (pipe, began, mut available) = (self.pipe.as_raw_handle(), Instant::now(), 0);
        loop {
            // SAFETY: the handle is open, and the pointer outlives the call.
            checked(unsafe { PeekNamedPipe(pipe, null_mut(), 0, null_mut(), &raw mut available, null_mut()) })?;
            if available as usize >= bytes.len() {
                return (&self.pipe).read_exact(bytes);
            } else if began.elapsed() > self.timeout {
                return Err(ErrorKind::TimedOut.into());
            }
            std::thread::sleep(Duration::from_micros(200));
        }
    }

    pub fn send(&self, bytes: &[u8], _: Option<&SharedFiles>) -> io::Result<()> {
        (&self.pipe).write_all(bytes)
    }

    /// Receives the recorder's answer.
    pub fn receive(&self) -> io::Result<(u64, SharedFiles)> {
        let mut word = [0; 8];
        // The recorder hangs up on a process that it does not admit.
        (&self.pipe).read_exact(&mut word).map_err(|_| ErrorKind::PermissionDenied)?;
        Ok((u64::from_ne_bytes(word), SharedFiles { address: self.address, _created: Vec::new() }))
    }
}
