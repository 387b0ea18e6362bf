//! The progress bar for long work.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// A bar on standard error that clears itself when dropped. It draws nothing unless that is a terminal.
pub fn bar(what: &'static str, steps: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix} [{bar:30}] {pos}/{len} {elapsed} {wide_msg}")
        .expect("the template is valid")
        .progress_chars("=> ");
    ProgressBar::new(steps).with_style(style).with_prefix(what).with_finish(ProgressFinish::AndClear)
}
