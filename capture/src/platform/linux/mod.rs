//! The Linux calls behind the recorder. Its modules hold the shim's files, the app's processes, and signals.

mod app_command;
mod app_processes;
pub mod descendants;
pub mod disk;
mod empty_library;
pub mod inherited;
mod loss_evidence;
mod opened_files;
mod process_watch;
mod shim_files;
mod signal_witness;
mod signals;
pub mod terminal;

pub use app_processes::AppProcesses;
pub use loss_evidence::{LossEvidence, describe_loss};
pub use process_watch::ProcessWatch;

use clreplay_format::{Ending, Text};
use std::ffi::{CStr, OsStr};
use std::fs;

/// What stands between the entries of a variable such as `OPENCL_LAYERS`.
pub const LIST_SEPARATOR: &str = ":";

/// Whether a variable's name begins like this.
pub fn variable_starts_with(name: &OsStr, start: &str) -> bool {
    name.as_encoded_bytes().starts_with(start.as_bytes())
}

/// The distribution, kernel and processor architecture.
pub fn system() -> Text {
    let release = fs::read_to_string("/etc/os-release").unwrap_or_default();
    let distribution =
        release.lines().find_map(|line| line.strip_prefix("PRETTY_NAME=")).unwrap_or("Linux").trim_matches('"');
    // SAFETY: zeros are valid for the structure, and its fields are C strings afterwards.
    let kernel = unsafe {
        let mut names: libc::utsname = std::mem::zeroed();
        libc::uname(&raw mut names);
        CStr::from_ptr(names.release.as_ptr()).to_string_lossy().into_owned()
    };
    format!("{distribution}, Linux {kernel}, {}", std::env::consts::ARCH).into()
}

fn ending(wait_status: i32) -> Ending {
    if libc::WIFSIGNALED(wait_status) {
        Ending::Signal(libc::WTERMSIG(wait_status))
    } else {
        Ending::Exit(libc::WEXITSTATUS(wait_status))
    }
}
