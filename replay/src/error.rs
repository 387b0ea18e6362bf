//! Why a trace could not be run at all.

use crate::platform::NO_DEVICE_ADVICE;
use std::io;

/// A failure of the tool, as opposed to a finding.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// No driver offers a device.
    #[error("no OpenCL device was found{0}\n{NO_DEVICE_ADVICE}")]
    NoDevice(String),
    /// `--device` matches nothing.
    #[error("no device matches `{0}`. Give an index, or part of a name, from these:{1}")]
    UnknownDevice(String, String),
    /// `--device` matches several devices.
    #[error("several devices match `{0}`. Give an index, or more of a name:{1}")]
    AmbiguousDevice(String, String),
    /// The worker says why it cannot go on.
    #[error("{0}")]
    Worker(String),
    /// The [`interruption`](crate::interruption) flag was set.
    #[error("interrupted")]
    Interrupted,
    /// The worker could not be started, or its messages could not be read.
    #[error("cannot run a worker process")]
    Io(#[from] io::Error),
}
