//! Borrows the title of the console that standard error leads to.
//!
//! An app under capture writes to that console whenever it likes. The title touches no cell and no cursor.

use std::io::{self, IsTerminal};
use std::sync::{Mutex, PoisonError};
use windows_sys::Win32::System::Console::{GetConsoleTitleW, SetConsoleTitleW};

/// The user's title, while it is replaced. It ends in a zero.
static SAVED: Mutex<Option<Vec<u16>>> = Mutex::new(None);

/// Whether standard error is a terminal with a title.
pub fn exists() -> bool {
    io::stderr().is_terminal()
}

/// Shows a text that has no control characters.
pub fn show(text: &str) {
    SAVED.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert_with(|| {
        let mut title = vec![0; 4096];
        // SAFETY: the buffer is longer than the call is told, so a zero stays at its end.
        unsafe { GetConsoleTitleW(title.as_mut_ptr(), title.len() as u32 - 1) };
        title
    });
    set(&Vec::from_iter(text.encode_utf16().chain([0])));
}

/// Puts the user's title back.
pub fn restore() {
    SAVED.lock().unwrap_or_else(PoisonError::into_inner).take().iter().for_each(|title| set(title));
}

fn set(title: &[u16]) {
    // SAFETY: each title here ends in a zero.
    unsafe { SetConsoleTitleW(title.as_ptr()) };
}
