//! Makes the command that starts the app, as the command prompt would have.

use super::command_line;
use std::ffi::{OsStr, OsString};
use std::os::windows::ffi::OsStringExt;
use std::os::windows::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use windows_sys::Win32::Globalization::lstrlenW;
use windows_sys::Win32::System::Environment::GetCommandLineW;

/// The extensions of the files that Windows can start without asking the shell.
const EXTENSIONS: [&str; 4] = [".com", ".exe", ".bat", ".cmd"];

pub fn prepare(program: &OsStr, arguments: &[OsString]) -> Command {
    let mut command = Command::new(find(program.as_ref()).unwrap_or_else(|| program.into()));
    match as_typed(arguments) {
        Some(text) => command.raw_arg(text),
        None => command.args(arguments),
    };
    command
}

/// The file that runs under this name: in the working directory, or else on the `PATH`.
fn find(program: &Path) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").filter(|_| program.components().count() == 1).unwrap_or_default();
    let extensions = program.extension().map(|_| "").into_iter().chain(EXTENSIONS);
    let with_extension = |file: PathBuf| {
        let named = |extension: &str| PathBuf::from(OsString::from_iter([file.as_os_str(), extension.as_ref()]));
        extensions.clone().map(named).find(|file| file.is_file())
    };
    let folders = std::iter::once(PathBuf::new()).chain(std::env::split_paths(&path));
    std::path::absolute(folders.map(|folder| folder.join(program)).find_map(with_extension)?).ok()
}

/// The end of this process's own command line, if it stands for these arguments. Each program splits its line by its own
/// rules, so quoting the words anew could change their meaning, as it would for `cmd /c`.
fn as_typed(arguments: &[OsString]) -> Option<OsString> {
    // SAFETY: the line is terminated, and lasts as long as the process.
    let line = unsafe { std::slice::from_raw_parts(GetCommandLineW(), lstrlenW(GetCommandLineW()) as usize) };
    let words = command_line::split(line);
    let last = &words[words.len().checked_sub(arguments.len())?..];
    last.iter().map(|it| &it.1).eq(arguments).then_some(OsString::from_wide(&line[last.first()?.0..]))
}
