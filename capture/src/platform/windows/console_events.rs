//! Catches the console events that would end the recorder. The console sends them to the app as well.

use super::checked;
use std::io;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;
use windows_sys::Win32::System::Console::{
    CTRL_BREAK_EVENT, CTRL_C_EVENT, GetConsoleProcessList, SetConsoleCtrlHandler,
};
use windows_sys::core::BOOL;

/// The console's processes at the last Ctrl-C or Ctrl-Break.
static TOLD: Mutex<Option<Vec<u32>>> = Mutex::new(None);

/// A handler is not inherited. If Ctrl-C is ignored it stays so, for the app to inherit.
pub fn catch() -> io::Result<()> {
    // SAFETY: the handler lasts as long as the process.
    checked(unsafe { SetConsoleCtrlHandler(Some(handle), 1) })
}

/// If Ctrl-C has been pressed since the last time, the processes that the console has told of it.
pub fn take() -> Option<Vec<u32>> {
    TOLD.lock().unwrap_or_else(PoisonError::into_inner).take()
}

extern "system" fn handle(event: u32) -> BOOL {
    // The console is closing. Windows ends this process as the handler returns, or after some seconds, so the rest of
    // the recorder gets those to close the trace.
    if !matches!(event, CTRL_C_EVENT | CTRL_BREAK_EVENT) {
        std::thread::sleep(Duration::MAX);
    }
    let mut told = vec![0; 1 << 16];
    // SAFETY: the array has that many entries.
    let count = unsafe { GetConsoleProcessList(told.as_mut_ptr(), told.len() as u32) };
    told.truncate(count as usize);
    *TOLD.lock().unwrap_or_else(PoisonError::into_inner) = Some(told);
    1
}
