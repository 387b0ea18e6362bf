//! Leaves to the app the standard handles that this process was started with.

use std::fs::File;
use std::os::windows::io::IntoRawHandle;
use std::path::Path;
use windows_sys::Win32::Foundation::CloseHandle;
use windows_sys::Win32::Storage::FileSystem::{FILE_TYPE_PIPE, GetFileType};
use windows_sys::Win32::System::Console::{
    GetStdHandle, STD_ERROR_HANDLE, STD_INPUT_HANDLE, STD_OUTPUT_HANDLE, SetStdHandle,
};

/// Lets go of the pipes that the app has inherited, so that whoever is at the other end sees the app close them.
/// Standard error stays. No trace's path leads to a standard handle.
pub fn release_descriptors(_trace: &Path) {
    let all = [STD_INPUT_HANDLE, STD_OUTPUT_HANDLE, STD_ERROR_HANDLE];
    for standard in [STD_INPUT_HANDLE, STD_OUTPUT_HANDLE] {
        let Ok(null) = File::options().read(true).write(true).open("NUL") else { return };
        // SAFETY: Rust asks for a standard handle at each use, so it keeps none that is closed here.
        unsafe {
            let pipe = GetStdHandle(standard);
            let is_replaced =
                GetFileType(pipe) == FILE_TYPE_PIPE && SetStdHandle(standard, null.into_raw_handle()) != 0;
            if is_replaced && all.iter().all(|other| GetStdHandle(*other) != pipe) {
                CloseHandle(pipe);
            }
        }
    }
}
