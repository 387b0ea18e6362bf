//! Looks up loaded libraries and their symbols, bypassing the shim's own `dlsym`.

use libc::{RTLD_LAZY, RTLD_NOLOAD, dl_phdr_info};
use std::ffi::{CStr, CString, OsStr, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

pub type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

/// Libc's `dlsym`. Sanitisers and allocators need it before anything is initialised, so this takes no lock or memory.
pub fn libc_dlsym() -> Dlsym {
    static FOUND: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
    const OLDEST: &CStr = if cfg!(target_arch = "x86_64") { c"GLIBC_2.2.5" } else { c"GLIBC_2.17" };
    // SAFETY: both names are C strings, and every glibc has that version of that function.
    unsafe {
        if FOUND.load(Relaxed).is_null() {
            FOUND.store(libc::dlvsym(libc::RTLD_NEXT, c"dlsym".as_ptr(), OLDEST.as_ptr()), Relaxed);
        }
        std::mem::transmute::<*mut c_void, Dlsym>(FOUND.load(Relaxed))
    }
}

/// Where to look for a symbol.
pub struct SymbolScope(*mut c_void);

impl SymbolScope {
    pub const GLOBAL: Self = Self(libc::RTLD_DEFAULT);
    pub const AFTER_SHIM: Self = Self(libc::RTLD_NEXT);

    /// # Safety
    /// The handle must be one that `dlsym` takes, for as long as this is used.
    pub unsafe fn new(handle: *mut c_void) -> Self {
        Self(handle)
    }

    /// A library that is loaded already. It is never closed, since the shim will keep pointers into it.
    pub fn pin(path: &CStr) -> Option<Self> {
        // SAFETY: the path is a C string, and nothing new is loaded.
        Some(Self(unsafe { libc::dlopen(path.as_ptr(), RTLD_LAZY | RTLD_NOLOAD) })).filter(|it| !it.0.is_null())
    }

    /// Runs `work` while a library that is loaded already stays so. If another thread is still loading it, this waits.
    pub fn hold<T>(path: &CStr, work: impl FnOnce(&Self) -> Option<T>) -> Option<T> {
        let library = Self::pin(path)?;
        let result = work(&library);
        // SAFETY: this gives back the reference just taken.
        unsafe { libc::dlclose(library.0) };
        result
    }

    pub fn is_library(&self) -> bool {
        self.0 != libc::RTLD_DEFAULT && self.0 != libc::RTLD_NEXT
    }

    pub fn symbol(&self, name: &CStr) -> *mut c_void {
        // SAFETY: the handle is a library's or a special one. The result is used so that the call is no tail call.
        std::hint::black_box(unsafe { libc_dlsym()(self.0, name.as_ptr()) })
    }
}

/// Defines a function that passes its call on to the `dlsym` that `$choose` returns for the same arguments.
/// Libc's `dlsym` looks at its return address, so it must be jumped to rather than called.
macro_rules! dlsym_through {
    ($(#[$attribute:meta])* $name:ident, $choose:ident) => {
        $(#[$attribute])*
        #[unsafe(naked)]
        unsafe extern "C" fn $name(library: *mut c_void, name: *const c_char) -> *mut c_void {
            #[cfg(target_arch = "x86_64")]
            std::arch::naked_asm!(
                "push rdi", "push rsi", "push rsi", "call {}", "pop rsi", "pop rsi", "pop rdi", "jmp rax", sym $choose
            );
            #[cfg(target_arch = "aarch64")]
            std::arch::naked_asm!(
                "stp x0, x1, [sp, #-32]!", "str x30, [sp, #16]", "bl {}", "mov x16, x0",
                "ldr x30, [sp, #16]", "ldp x0, x1, [sp], #32", "br x16", sym $choose
            );
        }
    };
}
pub(super) use dlsym_through;

/// The path and the description of each loaded library. The latter's pointers last only as long as the library.
pub fn loaded() -> Vec<(CString, dl_phdr_info)> {
    unsafe extern "C" fn add(info: *mut dl_phdr_info, _: usize, found: *mut c_void) -> i32 {
        // SAFETY: libc passes a valid description, and the vector given below.
        unsafe { (*found.cast::<Vec<(CString, _)>>()).push((CStr::from_ptr((*info).dlpi_name).into(), *info)) };
        0
    }
    let mut found = Vec::new();
    // SAFETY: the vector outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut found).cast()) };
    found
}

/// Whether the name of the file at this path begins like this.
pub fn is_named(path: &CStr, start: &str) -> bool {
    path.to_bytes().rsplit(|&byte| byte == b'/').next().is_some_and(|name| name.starts_with(start.as_bytes()))
}

/// The path of the library that holds an address.
pub fn path_of(address: *const c_void) -> Option<CString> {
    // SAFETY: zeros are valid for the structure, and the name is copied at once.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address, &raw mut info) != 0 && !info.dli_fname.is_null())
            .then(|| CStr::from_ptr(info.dli_fname).into())
    }
}

/// The path by which the shim was loaded.
pub fn own_path() -> Option<CString> {
    path_of(own_path as *const c_void)
}

pub fn own_file() -> Option<PathBuf> {
    own_path().map(|path| OsStr::from_bytes(path.to_bytes()).into())
}
