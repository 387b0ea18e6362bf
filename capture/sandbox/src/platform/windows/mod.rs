//! Makes the shim the first import of a process that has been created suspended.
//!
//! So it starts before the app's own DLLs, and sees the calls that they make as they load.

mod protection;

use clreplay_channel::{LossCause, Request};
use std::ffi::{CStr, c_char};
use std::os::windows::io::{AsRawHandle, BorrowedHandle};
use windows_sys::Win32::Foundation::HANDLE;
use windows_sys::Win32::System::Threading::{IsWow64Process, QueryFullProcessImageNameW};
use windows_sys::core::BOOL;

// Detours is C++. With this, neither the executable nor the shim needs MinGW's libstdc++-6.dll.
#[cfg_attr(target_env = "gnu", link(name = "libsupc++.a", modifiers = "+verbatim"))]
unsafe extern "C" {}

// The crate builds this function of Detours', and has no binding for it.
use detours_sys2 as _;
unsafe extern "system" {
    fn DetourUpdateProcessWithDll(process: HANDLE, libraries: *mut *const c_char, count: u32) -> BOOL;
}

/// The name of the shim's file.
pub const SHIM: &str = "clreplay-shim.dll";

/// Has a process that has not run yet load the shim at this path, which must be ASCII, as any import's name.
///
/// A process that could not load it would not start, so that one is left as it is. The error tells the recorder.
pub fn load_shim_into(process: BorrowedHandle, shim: &CStr) -> Result<(), Request> {
    if is_system_helper(process) {
        return Ok(());
    }
    let (mut is_32_bit, mut libraries) = (0, [shim.as_ptr()]);
    // SAFETY: the handle is open, and the pointers outlive the calls.
    let cause = unsafe {
        IsWow64Process(process.as_raw_handle(), &raw mut is_32_bit);
        if is_32_bit != 0 {
            LossCause::Is32Bit
        } else if protection::could_load_shim(process)
            && DetourUpdateProcessWithDll(process.as_raw_handle(), libraries.as_mut_ptr(), 1) != 0
        {
            return Ok(());
        } else {
            LossCause::Protected
        }
    };
    Err(Request::CannotLoadShim(program_path(process).unwrap_or_default(), cause))
}

/// Whether it is a console's host or a desktop, which the system starts for an app and which outlive that.
pub fn is_system_helper(process: BorrowedHandle) -> bool {
    let path = program_path(process).unwrap_or_default().to_ascii_lowercase();
    path.contains(r":\windows\") && matches!(file_name(&path), "conhost.exe" | "explorer.exe")
}

/// The path of a process's executable.
pub fn program_path(process: BorrowedHandle) -> Option<String> {
    // SAFETY: the handle is open, and the call writes no more than the room that it is given.
    path_from(|path, mut room| unsafe {
        if QueryFullProcessImageNameW(process.as_raw_handle(), 0, path, &raw mut room) == 0 { 0 } else { room }
    })
}

/// The path that a call writes, given room for any. The call must give the path's length, or 0 if it fails.
pub fn path_from(call: impl FnOnce(*mut u16, u32) -> u32) -> Option<String> {
    let mut path = vec![0; 1 << 15];
    let length = call(path.as_mut_ptr(), path.len() as u32);
    path.get(..length as usize).filter(|path| !path.is_empty()).map(String::from_utf16_lossy)
}

/// The last name in a path.
pub fn file_name(path: &str) -> &str {
    path.rsplit(['\\', '/']).next().unwrap_or(path)
}

/// Whether a library has the name of an OpenCL loader. A Python wheel's own copy has a hash after that name.
pub fn is_named_as_loader(path: &str) -> bool {
    let name = file_name(path).to_ascii_lowercase();
    name.strip_prefix("opencl").is_some_and(|rest| rest.starts_with(['.', '-']))
}
