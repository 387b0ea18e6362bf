//! The progress bar for long work.

use crate::message;
use clreplay_replay::Event;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// A bar on standard error that clears itself when dropped. It draws nothing unless that is a terminal.
pub fn bar(what: &'static str, steps: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix} [{bar:30}] {pos}/{len} {elapsed} {wide_msg}")
        .expect("the template is valid")
        .progress_chars("=> ");
    ProgressBar::new(steps).with_style(style).with_prefix(what).with_finish(ProgressFinish::AndClear)
}

/// Shows a run's progress on the bar, and passes on what the driver says, escaped.
pub fn watcher(bar: &ProgressBar) -> impl FnMut(&Event) {
    move |event| match event {
        Event::Progress(call) => bar.set_position(call.0),
        Event::Said(line) => bar.suspend(|| message::pass_on(line)),
        _ => {}
    }
}
