//! The Windows calls behind the command line.

pub mod capture_advice;
pub mod own_window;
pub mod shell;
pub mod window_title;

use clreplay_format::Ending;
use std::io;
use std::path::Path;
use std::sync::atomic::Ordering;
use windows_sys::Win32::System::Console::{CTRL_BREAK_EVENT, CTRL_C_EVENT, SetConsoleCtrlHandler};

/// Whether `debug --gdb` and `reduce --cvise` work here.
pub const HAS_GDB_AND_CVISE: bool = false;

/// Lets Ctrl-C, Ctrl-Break or the closing of the console end the workers' jobs, so that their scratch folders are
/// cleared away.
pub fn catch_interruptions() -> io::Result<()> {
    extern "system" fn interrupt(event: u32) -> i32 {
        clreplay_replay::interruption().store(true, Ordering::Relaxed);
        // After any other event the process ends when this returns, and within seconds if it does not.
        if ![CTRL_C_EVENT, CTRL_BREAK_EVENT].contains(&event) {
            std::thread::sleep(std::time::Duration::MAX);
        }
        1
    }
    // SAFETY: the handler lives as long as the process.
    if unsafe { SetConsoleCtrlHandler(Some(interrupt), 1) } == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// The app's whole exit code, or the code of its exception.
pub fn status_of_app(ending: Ending) -> u32 {
    let (Ending::Exit(code) | Ending::Signal(code)) = ending;
    code as u32
}

/// Whether a path leads to something other than a regular file, such as `NUL`, `CON` or a pipe.
pub fn is_device(path: &Path) -> bool {
    let is_in_device_namespace = |path: std::path::PathBuf| path.as_os_str().as_encoded_bytes().starts_with(br"\\.\");
    // That namespace leads to ordinary files too.
    let is_on_disk = || path.components().count() > 2 && path.is_file();
    std::path::absolute(path).is_ok_and(is_in_device_namespace) && !is_on_disk() || path.is_dir()
}
