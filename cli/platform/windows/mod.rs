//! The Windows calls behind the command line.

pub mod capture_advice;
pub mod window_title;

use clreplay_format::Ending;
use std::io;
use std::sync::atomic::Ordering;
use windows_sys::Win32::System::Console::{CTRL_BREAK_EVENT, CTRL_C_EVENT, SetConsoleCtrlHandler};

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
