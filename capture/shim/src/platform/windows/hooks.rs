//! Replaces functions with Microsoft's Detours, which puts a jump at the start of each.
//!
//! That catches every way to a function: an import, a delay-load, `GetProcAddress`, and a pointer that was kept. It is
//! done only while a DLL loads, before any thread can be inside its functions, and under the lock of the system's loader.

use detours_sys2::{DetourAttach, DetourSetIgnoreTooSmall, DetourTransactionBegin, DetourTransactionCommit};
use std::ffi::{CStr, c_void};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use windows_sys::Win32::System::LibraryLoader::{GetModuleHandleA, GetProcAddress};

/// A function's address, and once it is hooked that of code which does what it did.
#[derive(Default)]
pub struct Original(AtomicPtr<c_void>);

impl Original {
    pub const fn at(address: *mut c_void) -> Self {
        Self(AtomicPtr::new(address))
    }

    /// # Safety
    /// The type must be a pointer to that function, which must have been found.
    pub unsafe fn get<F>(&self) -> F {
        // SAFETY: the caller's promise.
        unsafe { std::mem::transmute_copy(&self.0.load(Relaxed)) }
    }
}

/// Hooks all of these functions or none, and says which. One that is too short for a jump can only return a constant,
/// and stays as it is.
///
/// # Safety
/// Each replacement must have its function's signature, and no other thread may be inside the functions.
pub unsafe fn attach<'a>(hooks: impl IntoIterator<Item = (&'a Original, *const ())>) -> bool {
    // SAFETY: the caller's promise. The originals outlive the commit, which writes to them.
    unsafe {
        DetourSetIgnoreTooSmall(1);
        DetourTransactionBegin();
        for (original, replacement) in hooks {
            DetourAttach(original.0.as_ptr(), replacement.cast_mut().cast());
        }
        DetourTransactionCommit() == 0
    }
}

/// The same for functions of a system DLL that has started. Those that this version of Windows lacks are left out.
///
/// # Safety
/// As for [`attach`].
pub unsafe fn attach_in(library: &CStr, hooks: &[(&CStr, &Original, *const ())]) -> bool {
    // SAFETY: the names are C strings, and the caller's promise.
    unsafe {
        let library = GetModuleHandleA(library.as_ptr().cast());
        let find = |name: &CStr| GetProcAddress(library, name.as_ptr().cast());
        let found = hooks.iter().filter_map(|&(name, original, replacement)| {
            original.0.store(find(name)? as *mut c_void, Relaxed);
            Some((original, replacement))
        });
        attach(found.collect::<Vec<_>>())
    }
}
