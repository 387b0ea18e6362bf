//! The progress bar for long work.

use crate::message;
use clreplay_replay::Event;
use clreplay_view::PROGRESS_MARK;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle, TermLike};
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

/// Whether progress is written for `clreplay view`, which has started this process.
static IS_FOR_VIEWER: AtomicBool = AtomicBool::new(false);

/// From now on, each change of a bar is a line on standard error.
pub fn write_for_viewer() {
    IS_FOR_VIEWER.store(true, Ordering::Relaxed);
}

/// A bar on standard error that clears itself when dropped. It draws nothing unless that is a terminal.
pub fn bar(what: &'static str, steps: u64) -> ProgressBar {
    let (template, target) = match IS_FOR_VIEWER.load(Ordering::Relaxed) {
        true => ("{pos} {len} {msg}", ProgressDrawTarget::term_like_with_hz(Box::new(ViewerLines), 10)),
        false => ("{prefix} [{bar:30}] {pos}/{len} {elapsed} {wide_msg}", ProgressDrawTarget::stderr()),
    };
    let style = ProgressStyle::with_template(template).expect("the template is valid").progress_chars("=> ");
    let bar = ProgressBar::with_draw_target(Some(steps), target);
    bar.with_style(style).with_prefix(what).with_finish(ProgressFinish::AndClear)
}

/// A terminal that has no cursor, and takes each text as a line of progress.
#[derive(Debug)]
struct ViewerLines;

impl TermLike for ViewerLines {
    fn width(&self) -> u16 {
        200
    }

    fn write_str(&self, text: &str) -> io::Result<()> {
        match text.trim() {
            "" => Ok(()),
            text => io::stderr().write_all(format!("{PROGRESS_MARK}{text}\n").as_bytes()),
        }
    }

    fn write_line(&self, text: &str) -> io::Result<()> {
        self.write_str(text)
    }

    fn move_cursor_up(&self, _: usize) -> io::Result<()> {
        Ok(())
    }

    fn move_cursor_down(&self, _: usize) -> io::Result<()> {
        Ok(())
    }

    fn move_cursor_right(&self, _: usize) -> io::Result<()> {
        Ok(())
    }

    fn move_cursor_left(&self, _: usize) -> io::Result<()> {
        Ok(())
    }

    fn clear_line(&self) -> io::Result<()> {
        Ok(())
    }

    fn flush(&self) -> io::Result<()> {
        Ok(())
    }
}

/// Shows a run's progress on the bar, and passes on what the driver says, escaped.
pub fn watcher(bar: &ProgressBar) -> impl FnMut(&Event) {
    move |event| match event {
        Event::Progress(call) => bar.set_position(call.0),
        Event::Said(line) => bar.suspend(|| message::pass_on(line)),
        _ => {}
    }
}
