//! Follows the life of the app's process: its start under a recorder, and its exit.

use super::hooks::{self, Original};
use super::{cache_redirect, loaders, new_program, recorder};
use crate::connection::{self, CHANNEL, PANIC, contain_panic};
use crate::empty_cache;
use clreplay_channel::{Channel, LossCause, Request, ShimNote, caches};
use std::ffi::{CString, c_char, c_void};
use windows_sys::Win32::Foundation::HMODULE;
use windows_sys::Win32::System::LibraryLoader::{GetModuleHandleA, GetProcAddress};
use windows_sys::Win32::System::SystemServices::DLL_PROCESS_ATTACH;
use windows_sys::core::BOOL;

/// # Safety
/// Only Windows calls it. `imported` is null if the shim is loaded as a layer, into a process that is running.
#[unsafe(no_mangle)]
unsafe extern "system" fn DllMain(_: HMODULE, reason: u32, imported: *mut c_void) -> BOOL {
    if reason == DLL_PROCESS_ATTACH {
        contain_panic(connection::silence_panics);
        // SAFETY: the caller's promise.
        contain_panic(|| (!imported.is_null()).then(|| unsafe { start() }));
    }
    1
}

/// # Safety
/// The process must be starting.
unsafe fn start() {
    // SAFETY: the caller's promise, and `exit_process` has the signature of the function that it replaces.
    unsafe {
        // The app's headers become what they were before the shim was added to its imports.
        detours_sys2::DetourRestoreAfterWith();
        let Some(link) = recorder::link() else { return };
        let exit = (c"RtlExitUserProcess", &EXIT_PROCESS, exit_process as *const ());
        if !(loaders::start() && new_program::start() && hooks::attach_in(c"ntdll.dll", &[exit])) {
            recorder::send(&Request::Lost(recorder::program(), LossCause::Protected));
        }
        if link.config.empty_folder.is_some() {
            cache_redirect::start();
            set_cache_switches();
        }
    }
}

/// The apps' switches are set as each program starts, so that no wrapper script's setting comes after.
///
/// # Safety
/// The process must be starting.
unsafe fn set_cache_switches() {
    for (name, value) in caches::switches().filter(|(name, value)| std::env::var(name).as_deref() != Ok(value)) {
        let Ok(setting) = CString::new(format!("{name}={value}")) else { continue };
        // SAFETY: the app has no other thread yet. The names are C strings, and `_putenv` copies its own.
        unsafe {
            std::env::set_var(name, value);
            // A C runtime that has started has its own copy of the variables.
            for runtime in [c"msvcrt.dll", c"ucrtbase.dll"].map(|name| GetModuleHandleA(name.as_ptr().cast())) {
                let put = (!runtime.is_null()).then(|| GetProcAddress(runtime, c"_putenv".as_ptr().cast())).flatten();
                let as_putenv = std::mem::transmute::<
                    unsafe extern "system" fn() -> isize,
                    unsafe extern "C" fn(*const c_char) -> i32,
                >;
                put.map(|put| as_putenv(put)(setting.as_ptr()));
            }
        }
    }
}

/// The channel that the recorder names at the end of the shim's own file. The first use joins it.
#[inline]
pub fn join_recorder() -> Option<&'static Channel> {
    CHANNEL.get_or_init(attach).as_ref()
}

fn attach() -> Option<Channel> {
    let link = recorder::link()?;
    let channel = link.join()?;
    // A panic before now could not be reported, and may have left a loader without hooks.
    PANIC.get().inspect(|_| channel.report_loss());
    empty_cache::start(&link.config);
    Some(channel)
}

/// `ExitProcess` and a return from the last thread both end in this.
static EXIT_PROCESS: Original = Original::at(std::ptr::null_mut());

unsafe extern "system" fn exit_process(status: i32) {
    contain_panic(|| {
        connection::note(&ShimNote::Exit(status));
        empty_cache::clean_up();
    });
    // SAFETY: the original has this signature.
    unsafe { EXIT_PROCESS.get::<unsafe extern "system" fn(i32)>()(status) }
}
