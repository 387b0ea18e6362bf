//! The Linux calls behind the recorder. Its modules hold the shim's files, the app's processes, and signals.

pub mod descendants;
pub mod disk;
mod empty_library;
pub mod inherited;
mod opened_files;
mod process_watch;
mod shim_files;
mod signal_witness;
mod signals;
pub mod terminal;

pub use opened_files::{Opened, OpenedFiles};
pub use process_watch::ProcessWatch;
pub use shim_files::ShimFiles;
pub use signals::Signals;

use clreplay_format::{Ending, Text};
use std::ffi::CStr;
use std::fs;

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

/// Makes orphans among this process's descendants its own children, so that it knows of them.
pub fn adopt_orphans() {
    // SAFETY: neither call takes a pointer. An ignored SIGCHLD would have children reaped unseen.
    unsafe {
        libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1);
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
    }
}

/// Collects the children that have ended, and says whether any are left.
pub fn reap(mut ended: impl FnMut(u32, Ending)) -> bool {
    loop {
        let mut status = 0;
        // SAFETY: the pointer outlives the call.
        match unsafe { libc::waitpid(-1, &raw mut status, libc::WNOHANG) } {
            pid @ 1.. => ended(pid as u32, ending(status)),
            result => return result == 0,
        }
    }
}
