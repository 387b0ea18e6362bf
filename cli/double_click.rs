//! What `clreplay` shows when it is started by a double click, or by a file that is dropped on it.

use crate::output::quoted;
use crate::platform::own_window;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;

const INTRODUCTION: &str = "\
clreplay records the OpenCL calls of an app, and replays them on any device. It is used from a terminal.
Open one in this folder: type cmd into Explorer's address bar. Then, to report a problem with an app:

  .\\clreplay capture -o bug.cltrace -- C:\\path\\to\\app.exe
  .\\clreplay report bug.cltrace -o bug.zip

Drop a trace on clreplay.exe to see what it holds. `.\\clreplay --help` lists every command.

The OpenCL devices of this machine:";

/// The files that were dropped, which may be none, if that is how this process was started. Explorer gives full paths,
/// so none is taken for a subcommand.
pub fn dropped_files() -> Option<Vec<OsString>> {
    let files: Vec<_> = std::env::args_os().skip(1).collect();
    (files.iter().all(|file| Path::new(file).is_absolute()) && own_window::exists()).then_some(files)
}

/// Shows what is of use, and keeps the window open. `run` runs a subcommand. Nothing in a dropped file is run.
pub fn show(files: &[OsString], run: impl Fn(&[OsString]) -> bool) -> io::Result<()> {
    let (mut out, own) = (io::stdout(), std::env::current_exe()?);
    if files.is_empty() {
        writeln!(out, "{INTRODUCTION}")?;
        run(&["devices".into()]);
    }
    let next = |commands: &[String]| {
        let lines: String = commands.iter().map(|words| format!("\n  .\\clreplay {words}")).collect();
        format!("in a terminal, in {}:{lines}\n", quoted(own.parent().unwrap_or(&own)))
    };
    for file in files {
        let name = quoted(file);
        if Path::new(file).extension().is_some_and(|extension| extension.eq_ignore_ascii_case("exe")) {
            writeln!(out, "To record this app, {}", next(&[format!("capture -o bug.cltrace -- {name}")]))?;
        } else if run(&["info".into(), file.clone()]) {
            let commands =
                next(&[format!("view {name}"), format!("bisect {name}"), format!("report {name} -o bug.zip")]);
            writeln!(out, "\nTo look at it, find the first call that goes wrong, or write a bug report, {commands}")?;
        }
    }
    writeln!(out, "\nPress a key to close this window.")?;
    own_window::wait_for_key();
    Ok(())
}
