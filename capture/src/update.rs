//! What the user hears while the app runs.

use crate::progress::{FastGrowth, Progress};
use clreplay_format::Status;
use std::io;

/// Something that the user should hear of while the app runs.
#[derive(Debug)]
pub enum Notice<'a> {
    /// Writing failed, or the disk is nearly full, so the app goes on unrecorded.
    WriteFailed(&'a io::Error),
    /// The trace has reached its largest size, so the app goes on unrecorded.
    Full,
    /// The command has ended, but a process that it started still calls OpenCL.
    Outlived,
}

/// A [`Notice`], or anything else that [`capture_part`](crate::capture_part) reports while the app runs.
#[derive(Debug)]
#[non_exhaustive]
pub enum Update<'a> {
    /// One that every caller gets.
    Notice(Notice<'a>),
    /// The figures so far, about twice a second.
    Progress(Progress),
    /// A trace with full contents grows fast. It comes at most once.
    FastGrowth(FastGrowth),
    /// The window that [`CapturePlan::start`](crate::CapturePlan::start) asks for has begun, at the launch with this number.
    Started(u64),
    /// The window has ended and the trace is closed, but the app goes on. It has the error of a device that was lost.
    Stopped(Option<Status>),
}

impl<'a> Update<'a> {
    /// Passes it on if it is a [`Notice`].
    pub(crate) fn if_notice(self, notify: impl Fn(Notice<'a>)) {
        if let Self::Notice(notice) = self {
            notify(notice);
        }
    }
}
