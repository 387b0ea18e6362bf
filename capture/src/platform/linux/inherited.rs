//! Passes on to the app the signal settings and descriptors that this process was started with.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::OnceLock;

/// Rust's runtime ignores the first, and the recorder needs the second.
const CHANGED_SIGNALS: [i32; 2] = [libc::SIGPIPE, libc::SIGCHLD];

struct AtStart {
    ignored_signals: Vec<i32>,
    /// Rust's runtime opens `/dev/null` in their places.
    closed_descriptors: Vec<i32>,
}

static AT_START: OnceLock<AtStart> = OnceLock::new();

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_RUNTIME: extern "C" fn() = note_start;

extern "C" fn note_start() {
    AT_START.get_or_init(|| AtStart {
        ignored_signals: CHANGED_SIGNALS.into_iter().filter(is_ignored).collect(),
        closed_descriptors: (0..3).filter(|descriptor| descriptor_flags(*descriptor) < 0).collect(),
    });
}

pub(super) fn is_ignored(signal: &i32) -> bool {
    // SAFETY: zeros are valid for the structure, and the action is only read.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(*signal, std::ptr::null(), &raw mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

fn descriptor_flags(descriptor: i32) -> i32 {
    // SAFETY: the call takes no pointer.
    unsafe { libc::fcntl(descriptor, libc::F_GETFD) }
}

/// Has the command start as this process did. It then starts through `execvp`, which also runs a script without `#!`.
pub fn pass_on(command: &mut Command) {
    let Some(at_start) = AT_START.get() else { return };
    // SAFETY: the forked child makes only system calls.
    unsafe {
        command.pre_exec(|| {
            at_start.ignored_signals.iter().for_each(|signal| _ = libc::signal(*signal, libc::SIG_IGN));
            at_start.closed_descriptors.iter().for_each(|descriptor| _ = libc::close(*descriptor));
            Ok(())
        });
    }
}

/// Lets go of the descriptors that the app has inherited, so that whoever is at the other end of a pipe sees the app
/// close it. Standard error stays, as does any that the trace's path leads to.
pub fn release_descriptors(trace: &Path) {
    let Ok(null) = File::options().read(true).write(true).open("/dev/null") else { return };
    let identity = |path: &Path| fs::metadata(path).ok().map(|it| (it.dev(), it.ino()));
    for entry in fs::read_dir("/proc/self/fd").into_iter().flatten().flatten() {
        let Some(descriptor) = entry.file_name().to_str().and_then(|name| name.parse().ok()) else { continue };
        let is_inherited = descriptor_flags(descriptor) == 0;
        if is_inherited && descriptor != libc::STDERR_FILENO && identity(&entry.path()) != identity(trace) {
            // SAFETY: the number stays open, so it comes to mean no other file.
            unsafe { libc::dup2(null.as_raw_fd(), descriptor) };
        }
    }
}
