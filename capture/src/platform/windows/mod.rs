//! The Windows calls behind the recorder. Its modules hold the shim's file, the app's processes, and Ctrl-C.

mod app_command;
mod app_processes;
mod command_line;
mod console_events;
pub mod descendants;
pub mod disk;
pub mod inherited;
mod loss_evidence;
mod process_watch;
mod shim_file;
pub mod terminal;

pub use app_processes::AppProcesses;
pub use loss_evidence::{LossEvidence, describe_loss};
pub use process_watch::ProcessWatch;

use clreplay_format::Text;
use std::ffi::{CStr, OsStr, c_char};
use std::io;
use std::os::windows::ffi::OsStrExt;
use windows_sys::Wdk::System::SystemServices::RtlGetVersion;
use windows_sys::Win32::System::LibraryLoader::{GetModuleHandleW, GetProcAddress};
use windows_sys::Win32::System::SystemInformation::OSVERSIONINFOW;
use windows_sys::core::{BOOL, s, w};

/// What stands between the entries of a variable such as `OPENCL_LAYERS`.
pub const LIST_SEPARATOR: &str = ";";

/// Whether a variable's name begins like this. Its letter case means nothing.
pub fn variable_starts_with(name: &OsStr, start: &str) -> bool {
    name.as_encoded_bytes().get(..start.len()).is_some_and(|name| name.eq_ignore_ascii_case(start.as_bytes()))
}

/// The version of Windows, that of Wine if it is one, and the processor architecture.
pub fn system() -> Text {
    let mut version = OSVERSIONINFOW { dwOSVersionInfoSize: size_of::<OSVERSIONINFOW>() as u32, ..Default::default() };
    // SAFETY: the structure has its size in it. Wine's function takes nothing, and gives a C string.
    let wine = unsafe {
        RtlGetVersion(&raw mut version);
        GetProcAddress(GetModuleHandleW(w!("ntdll.dll")), s!("wine_get_version"))
            .map(|version| format!(", Wine {}", CStr::from_ptr(version() as *const c_char).to_string_lossy()))
    };
    let OSVERSIONINFOW { dwMajorVersion: major, dwMinorVersion: minor, dwBuildNumber: build, .. } = version;
    format!("Windows {major}.{minor}.{build}{}, {}", wine.unwrap_or_default(), std::env::consts::ARCH).into()
}

fn checked(result: BOOL) -> io::Result<()> {
    if result == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

fn terminated(text: impl AsRef<OsStr>) -> Vec<u16> {
    text.as_ref().encode_wide().chain([0]).collect()
}
