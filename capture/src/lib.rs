//! Records an app's OpenCL calls into a trace.
//!
//! The shim, inside the app, writes each call to shared memory. This crate starts the app with the shim in it, drains
//! that memory, turns addresses into ids and writes the file. It does no OpenCL.

mod compat;
mod disk_room;
mod environment;
mod lost_processes;
mod options;
mod plan;
mod platform;
mod progress;
mod recorder;
mod session;
mod trace_file;
mod update;
mod window;

#[allow(deprecated)]
pub use compat::*;
pub use environment::opencl_variables;
pub use options::{CaptureOptions, CaptureReport};
pub use plan::{CapturePlan, When};
pub use platform::system;
pub use progress::{FastGrowth, Progress};
pub use session::{Error, capture, capture_as_wrapper, capture_part};
pub use trace_file::Destination;
pub use update::{Notice, Update};
