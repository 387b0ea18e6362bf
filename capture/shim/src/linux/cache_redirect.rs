//! Sends known apps to an empty folder when they look for their program caches.
//!
//! Only a process that has called OpenCL is redirected, so a wrapper script sees the real cache.

use super::keeping_errno;
use super::libraries::SymbolScope;
use crate::connection::{self, contain_panic};
use clreplay_channel::{ShimNote, caches};
use std::ffi::{CStr, CString, OsStr, c_char, c_void};
use std::fs::DirBuilder;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering::Relaxed};

/// It is made when first needed, so that a capture of any other app leaves nothing behind however it ends.
static EMPTY_FOLDER: OnceLock<PathBuf> = OnceLock::new();
/// A bit for each cache that has been redirected.
static REDIRECTED: AtomicU64 = AtomicU64::new(0);

pub(super) fn set_empty_folder(path: &[u8]) {
    EMPTY_FOLDER.get_or_init(|| OsStr::from_bytes(path).into());
}

pub(super) fn remove_empty_folder() {
    if let Some(folder) = EMPTY_FOLDER.get().filter(|_| REDIRECTED.load(Relaxed) != 0) {
        let _ = std::fs::remove_dir_all(folder);
    }
}

/// Where to look instead of this path, if it lies in a cache.
unsafe fn redirect(path: *const c_char) -> Option<CString> {
    let empty = EMPTY_FOLDER.get().filter(|_| !path.is_null())?;
    // SAFETY: the caller passes a C string, or null.
    let path = unsafe { CStr::from_ptr(path) }.to_bytes();
    let (cache, tail) = caches::redirected(path).filter(|_| !path.starts_with(empty.as_os_str().as_bytes()))?;
    let folder = empty.join(OsStr::from_bytes(tail.split(|&byte| byte == b'/').next()?));
    keeping_errno(|| {
        // In a sandbox with nowhere to write, the app keeps its own cache.
        DirBuilder::new().recursive(true).mode(0o700).create(folder).ok()?;
        if REDIRECTED.fetch_or(1 << cache, Relaxed) & 1 << cache == 0 {
            connection::note(&ShimNote::Redirected(cache));
        }
        Some(())
    })?;
    CString::new(empty.join(OsStr::from_bytes(tail)).as_os_str().as_bytes()).ok()
}

/// Defines libc's functions of up to four words anew, given which of their arguments are paths.
macro_rules! redirecting {
    ($($paths:tt: $($name:ident)*;)*) => {$($(
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name(a: usize, b: usize, c: usize, d: usize) -> usize {
            static NEXT: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
            // SAFETY: these are the caller's own arguments.
            unsafe { forward(&NEXT, concat!(stringify!($name), "\0"), &$paths, [a, b, c, d]) }
        }
    )*)*};
}

redirecting! {
    [0]: open open64 __open_2 __open64_2 fopen fopen64 opendir access stat stat64 lstat lstat64 chdir mkdir readlink;
    [0]: unlink remove;
    [1]: __xstat __xstat64 __lxstat __lxstat64 symlink;
    [0, 1]: rename;
}

unsafe fn forward(next: &AtomicPtr<c_void>, name: &str, paths: &[usize], mut args: [usize; 4]) -> usize {
    if let (true, Ok(name)) = (next.load(Relaxed).is_null(), CStr::from_bytes_with_nul(name.as_bytes())) {
        next.store(SymbolScope::AFTER_SHIM.symbol(name), Relaxed);
    }
    let mut kept = [None, None];
    for (&at, kept) in paths.iter().zip(&mut kept) {
        // SAFETY: the function takes a path there.
        *kept = contain_panic(|| unsafe { redirect(args[at] as *const c_char) }).flatten();
        args[at] = kept.as_ref().map_or(args[at], |path| path.as_ptr() as usize);
    }
    type LibcFunction = unsafe extern "C-unwind" fn(usize, usize, usize, usize) -> usize;
    // SAFETY: the function takes at most four words, and the new paths outlive it. A caller found it, so libc has it.
    unsafe { std::mem::transmute::<*mut c_void, LibcFunction>(next.load(Relaxed))(args[0], args[1], args[2], args[3]) }
}
