//! Tells the user how a capture is going, while the app runs.

use crate::message::say;
use crate::output::{self, counted};
use crate::platform::window_title;
use clreplay_capture::{FastGrowth, Notice, Progress, Update};
use std::time::Duration;

/// A capture that is shorter than this shows no progress.
const QUIET_FOR: Duration = Duration::from_secs(2);

/// Prints updates. Dropping it leaves the terminal as it was.
pub struct UpdatePrinter {
    has_title: bool,
}

impl UpdatePrinter {
    pub fn new() -> Self {
        Self { has_title: window_title::exists() }
    }

    pub fn print(&self, update: Update) {
        // No more figures will come, though the app may run for long.
        if matches!(update, Update::Stopped(_) | Update::Notice(Notice::WriteFailed(_) | Notice::Full)) {
            window_title::restore();
        }
        match update {
            Update::Notice(notice) => print_notice(notice),
            Update::Progress(progress) if self.has_title && progress.elapsed >= QUIET_FOR => show_progress(progress),
            Update::FastGrowth(growth) => advise(growth),
            Update::Started(launch) => say(format_args!("recording from launch {launch}")),
            Update::Stopped(None) => say("recording has stopped, and the trace is closed; the app continues"),
            Update::Stopped(Some(status)) => say(format_args!(
                "the device has failed with {status}, so the trace keeps the launches up to here; the app continues"
            )),
            _ => {}
        }
    }
}

impl Drop for UpdatePrinter {
    fn drop(&mut self) {
        window_title::restore();
    }
}

/// The size comes first, since a tab or a status line shows only the start of a title.
fn show_progress(progress: Progress) {
    let (calls, launches) = (counted(progress.calls, "call"), counted(progress.launches, "launch"));
    window_title::show(&format!("{}, {launches}, {calls} - clreplay", output::size(progress.bytes)));
}

fn advise(growth: FastGrowth) {
    let options = match growth.has_launches {
        true => "--contents sampled, or keep a part of the run with --last N or --start WHEN",
        false => "--start WHEN, --stop WHEN or --max-size SIZE",
    };
    let rate = output::size(growth.bytes_per_second);
    say(format_args!("the trace is growing by {rate} a second; for a smaller one, capture with {options}"));
}

fn print_notice(notice: Notice) {
    match notice {
        Notice::WriteFailed(error) => say(format_args!("recording has stopped ({error}); the app continues")),
        Notice::Full => say("the trace has reached --max-size; the app continues, but is no longer recorded"),
        Notice::Outlived => {
            say("the app has ended, but a process that it started still calls OpenCL; Ctrl-C ends the capture")
        }
    }
}
