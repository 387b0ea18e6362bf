//! Names a channel's kernel objects. They have the default access rights: the user's, administrators' and the system's.

use serde::{Deserialize, Serialize};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::windows::io::{FromRawHandle, OwnedHandle};
use windows_sys::Win32::Foundation::{HANDLE, INVALID_HANDLE_VALUE};

/// Where another process finds a channel.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Address {
    name: u64,
    /// The recorder's process id.
    pub(super) pid: u32,
}

impl Address {
    pub(crate) fn new() -> Self {
        Self { name: RandomState::new().hash_one(std::process::id()), pid: std::process::id() }
    }

    pub(super) fn pipe(self) -> String {
        format!(r"\\.\pipe\clreplay-{:016x}", self.name)
    }

    /// The terminated name of one of its sections or events.
    pub(super) fn object(self, part: impl std::fmt::Display) -> Vec<u16> {
        terminated(&format!(r"Local\clreplay-{:016x}-{part}", self.name))
    }
}

pub(super) fn terminated(name: &str) -> Vec<u16> {
    name.encode_utf16().chain([0]).collect()
}

/// The handle that a call has just given, or its error.
///
/// # Safety
/// Nothing else may own the handle.
pub(super) unsafe fn owned(handle: HANDLE) -> io::Result<OwnedHandle> {
    if handle.is_null() || handle == INVALID_HANDLE_VALUE {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the caller's promise.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}
