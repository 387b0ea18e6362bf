//! What the user hears while the app runs.

use std::io;

/// Something that the user should hear of while the app runs.
#[derive(Debug)]
pub enum Notice<'a> {
    /// Writing failed, so the app goes on unrecorded.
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
}

impl<'a> Update<'a> {
    /// Passes it on if it is a [`Notice`].
    pub(crate) fn if_notice(self, notify: impl Fn(Notice<'a>)) {
        #[allow(irrefutable_let_patterns)]
        if let Self::Notice(notice) = self {
            notify(notice);
        }
    }
}
