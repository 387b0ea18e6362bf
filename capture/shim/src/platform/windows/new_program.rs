//! Loads the shim into each process that the app starts.

use super::hooks::{self, Original};
use super::recorder::{self, RecorderLink};
use super::variables::Variables;
use crate::connection::contain_panic;
use clreplay_channel::Request;
use clreplay_sandbox::load_shim_into;
use std::os::windows::io::BorrowedHandle;
use windows_sys::Win32::Foundation::{GetLastError, SetLastError};
use windows_sys::Win32::System::Threading::{CREATE_SUSPENDED, PROCESS_INFORMATION, ResumeThread};
use windows_sys::core::BOOL;

/// Every `CreateProcess` function ends in this one, as do `ShellExecute`, `system` and `WinExec`.
static CREATE_PROCESS: Original = Original::at(std::ptr::null_mut());

type Word = usize;
type CreateProcessInternal = unsafe extern "system-unwind" fn(
    Word,
    Word,
    Word,
    Word,
    Word,
    BOOL,
    u32,
    Word,
    Word,
    Word,
    *mut PROCESS_INFORMATION,
    Word,
) -> BOOL;

/// # Safety
/// The process must be starting.
pub(super) unsafe fn start() -> bool {
    let replacement = create_process as CreateProcessInternal as *const ();
    // SAFETY: the caller's promise, and the signatures agree.
    unsafe { hooks::attach_in(c"kernelbase.dll", &[(c"CreateProcessInternalW", &CREATE_PROCESS, replacement)]) }
}

unsafe extern "system-unwind" fn create_process(
    token: Word,
    program: Word,
    line: Word,
    process_security: Word,
    thread_security: Word,
    inherits: BOOL,
    flags: u32,
    variables: Word,
    directory: Word,
    startup: Word,
    created: *mut PROCESS_INFORMATION,
    new_token: Word,
) -> BOOL {
    // SAFETY: these are the caller's own arguments. After a success the structure holds open handles, or null.
    unsafe {
        // Once the recorder is gone the shim's file may go too, and a process that lacks an import does not start.
        let link = contain_panic(|| recorder::link().filter(|link| link.client.send(&Request::Ping).is_ok())).flatten();
        let bypasses_caches = link.is_some_and(|link| link.config.empty_folder.is_some());
        let changed =
            contain_panic(|| bypasses_caches.then(|| Variables::with_switches(variables as _, flags))?).flatten();
        let (variables, flags) = changed.as_ref().map_or((variables as _, flags), |it| it.as_arguments(flags));
        let result = CREATE_PROCESS.get::<CreateProcessInternal>()(
            token,
            program,
            line,
            process_security,
            thread_security,
            inherits,
            flags | CREATE_SUSPENDED,
            variables as Word,
            directory,
            startup,
            created,
            new_token,
        );
        if result != 0 && !(*created).hProcess.is_null() {
            let error = GetLastError();
            contain_panic(|| link.map(|link| follow(BorrowedHandle::borrow_raw((*created).hProcess), link)));
            if flags & CREATE_SUSPENDED == 0 {
                ResumeThread((*created).hThread);
            }
            SetLastError(error);
        }
        result
    }
}

fn follow(process: BorrowedHandle, link: &RecorderLink) {
    if let Err(request) = load_shim_into(process, &link.shim) {
        recorder::send(&request);
    }
}
