//! What this crate does in its own way on Windows.

use std::path::Path;
use std::process::Command;

/// Whether the system itself resets a GPU that is busy for too long: Timeout Detection and Recovery.
pub(crate) const HAS_TDR: bool = true;

/// The command under which a worker outlives Ctrl-C. Here every worker does.
pub(crate) const IGNORING_INTERRUPTS: &[&str] = &[];

/// Where [`build_command`] leaves the program, within its folder.
pub(crate) const EXPORTED_PROGRAM: &str = r"build\reproducer.exe";

/// The command that builds the exported program in this folder.
pub(crate) fn build_command(folder: &Path) -> Command {
    let mut cmake = Command::new("cmake");
    cmake.args(["-DONLY_BUILD=ON", "-P"]).arg(folder.join("run.cmake"));
    cmake
}
