//! Decides whether a file may grow without filling its disk.
//!
//! Other programs write to the disk too. Where they could fill it between two looks, the file's next bytes are
//! allocated before they are written, with enough beyond them to close a trace.

use crate::platform::disk;
use std::fs::File;
use std::io::{self, ErrorKind};

/// A tenth of the space that was free at the start is left to the app and to others, but no more than this.
const MAX_MARGIN: u64 = 256 << 20;
/// With less free space than this, bytes are allocated ahead. With more, that would only slow the writing.
const ALLOCATE_BELOW: u64 = 4 << 30;
/// The least and the most that a file may grow between two looks at the disk.
const STEP: (u64, u64) = (256 << 10, 16 << 20);

/// The room for one file that is only appended to. It must be dropped after the last write.
pub(crate) struct DiskRoom {
    file: File,
    margin: u64,
    /// The size that the file may reach before the next look.
    granted: u64,
    /// How far its blocks have been allocated ahead.
    allocated: u64,
}

impl DiskRoom {
    pub fn new(file: &File) -> io::Result<Self> {
        let margin = (disk::free_bytes(file).unwrap_or(0) / 10).min(MAX_MARGIN);
        Ok(Self { file: file.try_clone()?, margin, granted: 0, allocated: 0 })
    }

    /// Whether the file may reach this size. It looks at the disk only once in each step of growth.
    #[inline]
    pub fn allows(&mut self, size: u64) -> bool {
        size <= self.granted || self.look(size)
    }

    /// Has the next question look at the disk, since others may have written to it.
    pub fn expire(&mut self) {
        self.granted = 0;
    }

    /// Takes what it needs to close a trace of this size, from the margin if need be, and if the disk still has it.
    pub fn keep_for_end(&mut self, size: u64) {
        let _ = self.allocate(with_end(size));
    }

    fn look(&mut self, size: u64) -> bool {
        let wanted = size + (size / 16).clamp(STEP.0, STEP.1);
        let has_room = disk::free_bytes(&self.file).is_none_or(|free| self.take(with_end(wanted), free));
        if has_room {
            self.granted = wanted;
        }
        has_room
    }

    fn take(&mut self, size: u64, free: u64) -> bool {
        let more = size.saturating_sub(self.held());
        if free < self.margin + more {
            return false;
        }
        // A file system that cannot allocate ahead has only the margin to protect it.
        let is_full = |error: io::Error| matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded);
        free >= ALLOCATE_BELOW || !self.allocate(size).is_err_and(is_full)
    }

    fn allocate(&mut self, size: u64) -> io::Result<()> {
        let held = self.held();
        if size > held {
            disk::allocate(&self.file, held..size)?;
            self.allocated = size;
        }
        Ok(())
    }

    /// The bytes of the disk that are the file's already.
    fn held(&self) -> u64 {
        self.length().unwrap_or(0).max(self.allocated)
    }

    fn length(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }
}

impl Drop for DiskRoom {
    /// Frees what was allocated and never written.
    fn drop(&mut self) {
        if self.allocated > 0 {
            let _ = self.length().and_then(|length| self.file.set_len(length));
        }
    }
}

/// A trace's size once it has its last records and its index, which has an entry for each frame.
fn with_end(size: u64) -> u64 {
    size + (128 << 10) + (size / 64).min(STEP.1)
}
