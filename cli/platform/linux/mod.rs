//! The Linux calls behind the command line.

pub mod capture_advice;
pub mod window_title;

use clreplay_format::Ending;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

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
