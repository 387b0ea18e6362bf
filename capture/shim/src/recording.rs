//! How much is recorded of one call.

use crate::connection;
use clreplay_channel::Segment;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// How much is recorded of a call, which is decided as it is entered.
#[derive(Clone, Copy, PartialEq)]
pub enum Recording {
    /// It is outside the window. Only what it does to objects matters, and none of its bytes.
    Objects,
    /// The bytes that it transfers between host and device. The shim adds no wait.
    Host,
    /// Also the memory before and after it.
    Full,
}

impl Recording {
    /// What the user asked for, within the window.
    #[inline]
    pub fn of_capture() -> Self {
        if connection::settings().full { Self::Full } else { Self::Host }
    }
}

/// The segment of the window in which this process is.
static SEGMENT: AtomicU64 = AtomicU64::new(Segment::BEFORE.0);

#[inline]
pub fn segment() -> Segment {
    Segment(SEGMENT.load(SeqCst))
}

pub fn set_segment(segment: Segment) {
    SEGMENT.store(segment.0, SeqCst);
}

/// Whether the capture has a window, and this process is in it.
#[inline]
pub fn is_inside_window() -> bool {
    segment().first_launch().is_some()
}
