//! Which part of an app's run to record.

use std::num::NonZeroU64;
use std::time::Duration;

/// Which part of an app's run to record. The default is all of it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CapturePlan {
    /// Whether a capture of [`Contents::Host`](clreplay_format::Contents::Host) also takes snapshots round some launches.
    pub is_sampled: bool,
    /// Whether it records when each command ran, by the device's own clock.
    pub takes_device_times: bool,
    /// When the window begins.
    pub start: Option<When>,
    /// When it ends.
    pub stop: Option<When>,
    /// Keeps at least this many of the window's last launches, and at most twice as many.
    pub last: Option<NonZeroU64>,
}

impl CapturePlan {
    /// Whether the trace is to be a window of the run.
    pub fn has_window(&self) -> bool {
        self.start.is_some() || self.stop.is_some() || self.last.is_some()
    }
}

/// A moment in an app's run.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum When {
    /// Just before the launch with this number, counted from 0.
    Launch(u64),
    /// Just before the next launch of the kernel with this name.
    Kernel(String),
    /// This long after the app was started.
    Time(Duration),
    /// When the user presses Enter.
    Enter,
}
