//! Has a process end at once when it crashes, with the exception's code and without a dialog.

use super::printed::c_runtimes;
use windows_sys::Win32::System::Console::SetConsoleCtrlHandler;
use windows_sys::Win32::System::Diagnostics::Debug::{
    EXCEPTION_EXECUTE_HANDLER, EXCEPTION_POINTERS, SEM_FAILCRITICALERRORS, SEM_NOGPFAULTERRORBOX,
    SEM_NOOPENFILEERRORBOX, SetErrorMode, SetUnhandledExceptionFilter,
};
use windows_sys::Win32::System::ErrorReporting::{WER_FAULT_REPORTING_NO_UI, WerSetFlags};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, TerminateProcess};

/// For the C runtime's `_set_error_mode`.
const OUT_TO_STDERR: i32 = 1;

/// Readies a new process for running a driver.
pub(crate) fn prepare_worker() {
    silence_errors();
    // SAFETY: both handlers live as long as the process, and the other call takes no pointer.
    unsafe {
        WerSetFlags(WER_FAULT_REPORTING_NO_UI);
        SetUnhandledExceptionFilter(Some(end_with_code));
        SetConsoleCtrlHandler(Some(leave_to_parent), 1);
    }
    for runtime in c_runtimes() {
        // SAFETY: this is the function's signature. It has `assert` and `abort` print, and not open a message box.
        _ = unsafe { runtime.get::<unsafe extern "C" fn(i32) -> i32>("_set_error_mode").map(|set| set(OUT_TO_STDERR)) };
    }
}

/// Turns off the dialogs for a missing DLL and for a crash, in this process and in those that it starts.
pub(super) fn silence_errors() {
    // SAFETY: the call takes no pointer.
    unsafe { SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX | SEM_NOOPENFILEERRORBOX) };
}

/// It comes before Windows Error Reporting and a just-in-time debugger, which would keep the process for a while.
unsafe extern "system" fn end_with_code(exception: *const EXCEPTION_POINTERS) -> i32 {
    // SAFETY: Windows passes a valid record.
    unsafe { TerminateProcess(GetCurrentProcess(), (*(*exception).ExceptionRecord).ExceptionCode as u32) };
    EXCEPTION_EXECUTE_HANDLER
}

/// Ctrl-C reaches only a worker that a debugging session runs in. There it interrupts the kernel, through a handler
/// that Oclgrind adds later, and must not end the session.
unsafe extern "system" fn leave_to_parent(_event: u32) -> i32 {
    1
}
