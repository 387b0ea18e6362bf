//! Sends known apps to an empty folder when they look for their program caches.
//!
//! Only a process that has called OpenCL is redirected, so a wrapper script sees the real cache.

use crate::connection;
use clreplay_channel::{ShimConfig, ShimNote, caches};
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// It is made when first needed, so that a capture of any other app leaves nothing behind however it ends.
static EMPTY_FOLDER: OnceLock<&Path> = OnceLock::new();
/// A bit for each cache that has been redirected.
static REDIRECTED: AtomicU64 = AtomicU64::new(0);

/// # Safety
/// The bytes must be those of an `OsStr`, or a part of them that begins and ends at a separator.
unsafe fn as_path(bytes: &[u8]) -> &Path {
    // SAFETY: the caller's promise.
    unsafe { OsStr::from_encoded_bytes_unchecked(bytes) }.as_ref()
}

pub fn start(config: &'static ShimConfig) {
    // SAFETY: the recorder took the bytes from a path.
    config.empty_folder.iter().for_each(|folder| _ = EMPTY_FOLDER.set(unsafe { as_path(folder) }));
}

pub fn is_used() -> bool {
    EMPTY_FOLDER.get().is_some()
}

/// The recorder removes the folder, unless it is gone.
pub fn clean_up() {
    if let Some(folder) = EMPTY_FOLDER.get().filter(|_| REDIRECTED.load(Relaxed) != 0 && !connection::recorder_lives())
    {
        let _ = std::fs::remove_dir_all(folder);
    }
}

/// Where to look instead of this path, if it lies in a cache. It must be an `OsStr`'s bytes, with `/` between its names.
pub fn instead_of(path: &[u8], make_folder: fn(&Path) -> io::Result<()>) -> Option<PathBuf> {
    let (empty, (cache, tail)) = (EMPTY_FOLDER.get()?, caches::redirected(path)?);
    // SAFETY: the tail begins after a separator.
    let (path, tail) = unsafe { (as_path(path), as_path(tail)) };
    if path.iter().any(|name| Some(name) == empty.file_name()) {
        return None;
    }
    // In a sandbox with nowhere to write, the app keeps its own cache.
    make_folder(&empty.join(tail.iter().next()?)).ok()?;
    if REDIRECTED.fetch_or(1 << cache, Relaxed) & 1 << cache == 0 {
        connection::note(&ShimNote::Redirected(cache));
    }
    Some(empty.iter().chain(tail).collect())
}
