//! Follows the life of the app's process: its start under a recorder, and its exit.

use super::hooks::{self, Original};
use super::{cache_redirect, loaders, new_program, recorder};
use crate::connection::{self, contain_panic};
use crate::empty_cache;
use clreplay_channel::{LossCause, Request, ShimNote};
use clreplay_format::Ending;
use std::ffi::c_void;
use windows_sys::Win32::Foundation::{HANDLE, HMODULE};
use windows_sys::Win32::System::SystemServices::DLL_PROCESS_ATTACH;
use windows_sys::Win32::System::Threading::GetProcessId;
use windows_sys::core::BOOL;

/// # Safety
/// Only Windows calls it. `imported` is null if the shim is loaded as a layer, into a process that is running.
#[unsafe(no_mangle)]
unsafe extern "system" fn DllMain(_: HMODULE, reason: u32, imported: *mut c_void) -> BOOL {
    if reason == DLL_PROCESS_ATTACH {
        // SAFETY: the caller's promise.
        contain_panic(|| unsafe { start(!imported.is_null()) });
    }
    1
}

/// # Safety
/// The shim must be loading, and `is_process_starting` must be true only if no code of the app's has run.
unsafe fn start(is_process_starting: bool) {
    connection::silence_panics();
    // SAFETY: the caller's promise. A thread that is inside a function which ends the process does not come back.
    unsafe {
        // The app's headers become what they were before the shim was added to its imports.
        detours_sys2::DetourRestoreAfterWith();
        let Some(link) = recorder::link() else { return };
        let has_hooks = hooks::attach_in(c"ntdll.dll", &[(c"RtlExitUserProcess", &EXIT, exit as *const ())])
            && hooks::attach_in(c"kernelbase.dll", &[(c"TerminateProcess", &TERMINATE, terminate as *const ())]);
        if is_process_starting && !(has_hooks && loaders::start() && new_program::start()) {
            recorder::send(&Request::Lost(recorder::program(), LossCause::Protected));
        }
        if is_process_starting && link.config.empty_folder.is_some() {
            cache_redirect::start();
        }
    }
}

/// `ExitProcess` and a return from the last thread both end in this.
static EXIT: Original = Original::at(std::ptr::null_mut());
static TERMINATE: Original = Original::at(std::ptr::null_mut());

unsafe extern "system" fn exit(status: i32) {
    contain_panic(|| {
        connection::note(&ShimNote::Exit(status));
        empty_cache::clean_up();
    });
    // SAFETY: the original has this signature.
    unsafe { EXIT.get::<unsafe extern "system" fn(i32)>()(status) }
}

/// A process that ends itself must not be taken for one that the user ended. After an exception
/// nothing is done, since the code says it all, and the process may be in any state.
unsafe extern "system" fn terminate(process: HANDLE, code: u32) -> BOOL {
    // SAFETY: the handle is only looked up, and the original has this signature.
    unsafe {
        if let Ending::Exit(status) = Ending::of_windows_status(code) {
            let is_own = GetProcessId(process) == std::process::id();
            contain_panic(|| is_own.then(|| connection::note(&ShimNote::Exit(status))));
        }
        TERMINATE.get::<unsafe extern "system" fn(HANDLE, u32) -> BOOL>()(process, code)
    }
}
