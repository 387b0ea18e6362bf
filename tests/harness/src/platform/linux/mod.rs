//! On Linux, Windows programs are cross-compiled, and run under Wine.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use crate::Running;

/// A command that runs this Windows program, with the driver in `tools`.
pub fn windows_command(tools: &Path, program: &Path) -> Command {
    let mut command = Command::new("wine");
    let settings = fs::read_to_string(tools.join("env")).expect("the tools are installed");
    let settings = settings.lines().filter_map(|line| line.strip_prefix("export ")?.split_once('='));
    command.envs(settings.map(|(name, value)| (name, value.trim_matches('\''))));
    command.arg(program);
    command
}

/// Wine's drive Z is the root folder.
pub fn windows_path(absolute: &Path) -> String {
    format!("Z:{}", absolute.display()).replace('/', "\\")
}

/// Where cargo puts what it builds for Windows, given where it puts the tests.
pub fn windows_profile_folder(own: &Path) -> PathBuf {
    own.with_file_name("x86_64-pc-windows-gnu").join(own.file_name().expect("a profile has a name"))
}

pub fn let_all_read(file: &File) {
    file.set_permissions(Permissions::from_mode(0o644)).expect("the file is ours");
}

pub fn is_root() -> bool {
    // SAFETY: it takes no argument and cannot fail.
    unsafe { libc::geteuid() == 0 }
}

pub fn start_own_group(command: &mut Command) {
    command.process_group(0);
}

pub fn interrupt_group(leader: &Running) {
    leader.signal_group(libc::SIGINT);
}

pub fn kill_group(leader: &Running) {
    leader.signal_group(libc::SIGKILL);
}

pub fn exit_code(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0))
}

impl Running {
    /// Sends a signal to the whole process group, as a terminal does on Ctrl-C.
    pub fn signal_group(&self, signal: i32) {
        // SAFETY: `killpg` takes no pointers. The leader has not been waited for, so the id is still this group's.
        unsafe { libc::killpg(self.id().cast_signed(), signal) };
    }
}
