//! What this crate does in its own way on Linux.

use std::path::Path;
use std::process::Command;

/// Whether the system itself resets a GPU that is busy for too long. Here that is up to each driver.
pub(crate) const HAS_TDR: bool = false;

/// The command under which a worker outlives Ctrl-C.
pub(crate) const IGNORING_INTERRUPTS: &[&str] = &["sh", "-c", r#"trap "" INT; exec "$@""#, "sh"];

/// Where [`build_command`] leaves the program, within its folder.
pub(crate) const EXPORTED_PROGRAM: &str = "reproducer";

/// The command that builds the exported program in this folder.
pub(crate) fn build_command(folder: &Path) -> Command {
    let mut make = Command::new("make");
    make.arg("-C").arg(folder).env_remove("MAKEFLAGS");
    make
}
