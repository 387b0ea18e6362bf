//! Redirects the libc functions with which known apps look for their program caches.

use super::keeping_errno;
use super::libraries::SymbolScope;
use crate::connection::contain_panic;
use crate::empty_cache;
use std::ffi::{CStr, CString, c_char, c_void};
use std::fs::DirBuilder;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

/// Where to look instead of this path, if it lies in a cache.
unsafe fn redirect(path: *const c_char) -> Option<CString> {
    // SAFETY: the caller passes a C string, or null.
    let path = (empty_cache::is_used() && !path.is_null()).then(|| unsafe { CStr::from_ptr(path) })?;
    let make = |folder: &Path| DirBuilder::new().recursive(true).mode(0o700).create(folder);
    CString::new(keeping_errno(|| empty_cache::instead_of(path.to_bytes(), make))?.as_os_str().as_bytes()).ok()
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
