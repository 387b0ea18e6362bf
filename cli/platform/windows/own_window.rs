//! Deals with a console window that Windows has opened for this process alone, and closes when that ends.

use std::io::{self, IsTerminal};
use windows_sys::Win32::System::Console::{
    FlushConsoleInputBuffer, GetConsoleProcessList, GetStdHandle, INPUT_RECORD, KEY_EVENT, ReadConsoleInputW,
    STD_INPUT_HANDLE,
};

/// Whether there is one. A shell or a script would be on the console too, or would have redirected a stream.
pub fn exists() -> bool {
    let mut processes = [0; 2];
    // SAFETY: the list is as long as the call is told.
    let count = unsafe { GetConsoleProcessList(processes.as_mut_ptr(), processes.len() as u32) };
    count == 1 && io::stdin().is_terminal() && io::stdout().is_terminal()
}

/// Waits for a key that gives a character. Ctrl, Alt and the Windows key do not, so they can be used to copy the text.
pub fn wait_for_key() {
    let mut input = INPUT_RECORD::default();
    // SAFETY: there is room for one record, and its type says which part of its union is filled.
    unsafe {
        let console = GetStdHandle(STD_INPUT_HANDLE);
        FlushConsoleInputBuffer(console);
        while ReadConsoleInputW(console, &mut input, 1, &mut 0) != 0 {
            let key = (u32::from(input.EventType) == KEY_EVENT).then_some(input.Event.KeyEvent);
            if key.is_some_and(|key| key.bKeyDown != 0 && key.uChar.UnicodeChar != 0) {
                break;
            }
        }
    }
}
