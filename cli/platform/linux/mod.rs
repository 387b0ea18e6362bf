//! The Linux calls behind the command line.

pub mod capture_advice;
pub mod own_window;
pub mod shell;
pub mod window_title;

use clreplay_format::Ending;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use std::path::Path;

/// Whether `debug --gdb` and `reduce --cvise` work here.
pub const HAS_GDB_AND_CVISE: bool = true;

/// Lets a signal end the workers' jobs, so that their scratch folders are cleared away.
pub fn catch_interruptions() -> std::io::Result<()> {
    let flag = clreplay_replay::interruption();
    [SIGINT, SIGTERM, SIGHUP].into_iter().try_for_each(|it| signal_hook::flag::register(it, flag.clone()).map(drop))
}

/// The exit status that a shell would give for the app itself.
pub fn status_of_app(ending: Ending) -> u32 {
    match ending {
        Ending::Exit(status) => status as u8 as u32,
        Ending::Signal(signal) => 128 + signal as u32,
    }
}

/// Whether a path leads to something other than a regular file, such as `/dev/stdout` or a pipe.
pub fn is_device(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| !found.is_file())
}
