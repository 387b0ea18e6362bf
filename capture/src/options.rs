//! What a capture is asked for, and what it reports back.

use crate::trace_file::Destination;
use clreplay_format::{Contents, Ending, Summary};
use std::ffi::OsString;
use std::path::PathBuf;

/// What to capture, and how.
#[derive(Clone, Debug)]
pub struct CaptureOptions {
    /// The app and its arguments; not empty.
    pub command: Vec<OsString>,
    /// Where the trace goes.
    pub destination: Destination,
    /// Which memory it holds.
    pub contents: Contents,
    /// Whether each launch is on disk before the driver sees it.
    pub sync: bool,
    /// Whether apps may use their program caches.
    pub keep_caches: bool,
    /// The size in bytes at which recording stops.
    pub max_size: Option<u64>,
}

/// How a capture went.
#[derive(Debug)]
pub struct CaptureReport {
    /// The trace.
    pub path: PathBuf,
    /// What it holds.
    pub summary: Summary,
    /// How the command ended.
    pub ending: Ending,
    /// The apps whose program caches were bypassed.
    pub detours: Vec<&'static str>,
    /// Whether the app asked for OpenCL platforms and never got one.
    pub found_no_platform: bool,
    /// Each `cl_device_type` that the app asked a platform for, and was told that it has no such device.
    pub missing_device_types: Vec<u64>,
}
