//! On Windows, only the tests in `tests/windows` run.

use std::env;
use std::fs::File;
use std::os::windows::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use crate::Running;

const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;
const CTRL_BREAK_EVENT: u32 = 1;

#[link(name = "kernel32")]
unsafe extern "system" {
    safe fn GenerateConsoleCtrlEvent(event: u32, group: u32) -> i32;
}

/// A command that runs this Windows program, with the driver in `tools`.
pub fn windows_command(tools: &Path, program: &Path) -> Command {
    let mut path = tools.join("driver").into_os_string();
    path.extend([";".into(), env::var_os("PATH").unwrap_or_default()]);
    let mut command = Command::new(program);
    command.env("PATH", path);
    command
}

pub fn windows_path(absolute: &Path) -> String {
    absolute.display().to_string().trim_start_matches(r"\\?\").replace('/', "\\")
}

/// Where cargo puts what it builds for Windows, given where it puts the tests.
pub fn windows_profile_folder(own: &Path) -> PathBuf {
    own.to_owned()
}

/// A file has the permissions of its folder.
pub fn let_all_read(_: &File) {}

pub fn is_root() -> bool {
    false
}

pub fn start_own_group(command: &mut Command) {
    command.creation_flags(CREATE_NEW_PROCESS_GROUP);
}

/// Ctrl-C cannot be sent to one group, but Ctrl-Break can.
pub fn interrupt_group(leader: &Running) {
    assert!(GenerateConsoleCtrlEvent(CTRL_BREAK_EVENT, leader.id()) != 0, "the tests need a console");
}

pub fn kill_group(leader: &Running) {
    let _ = Command::new("taskkill").args(["/f", "/t", "/pid", &leader.id().to_string()]).output();
}

pub fn exit_code(status: ExitStatus) -> i32 {
    status.code().expect("every Windows process has one")
}
