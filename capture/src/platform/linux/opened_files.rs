//! Notices that files in the shim's folder were opened, which is all that some processes can do to make themselves known.

use super::shim_files::PLATFORMS_32;
use clreplay_sandbox::{LAYER, SHIM, ShimFolder, UNREACHABLE};
use std::ffi::CString;
use std::fs::File;
use std::io::Read;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::ffi::OsStrExt;

/// What the opening of a file means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Opened {
    /// A 32-bit program has started.
    By32BitProgram,
    /// A 32-bit program has called OpenCL.
    By32BitLoader,
    /// A shim could not reach the recorder.
    ByUnconnectedShim,
}

pub struct OpenedFiles {
    events: File,
    watches: [(i32, Opened); 3],
}

impl OpenedFiles {
    pub fn watch(ShimFolder(folder): &ShimFolder) -> Option<Self> {
        // SAFETY: the call takes no pointer, and a descriptor that it gives is new.
        let events = unsafe {
            let descriptor = libc::inotify_init1(libc::IN_CLOEXEC | libc::IN_NONBLOCK);
            (descriptor >= 0).then(|| File::from_raw_fd(descriptor))?
        };
        let files = [
            (folder.join(PLATFORMS_32[0]).join(SHIM), Opened::By32BitProgram),
            (folder.join(PLATFORMS_32[0]).join(LAYER), Opened::By32BitLoader),
            (folder.join(UNREACHABLE), Opened::ByUnconnectedShim),
        ];
        let watches = files.map(|(path, meaning)| {
            let path = CString::new(path.as_os_str().as_bytes()).unwrap_or_default();
            // SAFETY: the path is a C string.
            (unsafe { libc::inotify_add_watch(events.as_raw_fd(), path.as_ptr(), libc::IN_OPEN) }, meaning)
        });
        Some(Self { events, watches })
    }

    /// What has been opened since the last call.
    pub fn take(&mut self) -> Vec<Opened> {
        // An event about a watched file has no name after it, and begins with its watch.
        let (mut event, mut opened) = ([0; size_of::<libc::inotify_event>()], Vec::new());
        while self.events.read_exact(&mut event).is_ok() {
            let [watch, mask] = [0, 1].map(|field| i32::from_ne_bytes(event.as_chunks().0[field]));
            let found = self.watches.iter().find(|it| it.0 == watch && mask as u32 & libc::IN_OPEN != 0);
            opened.extend(found.map(|it| it.1));
        }
        opened
    }
}
