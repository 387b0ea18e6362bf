//! Records an app's OpenCL calls into a trace.
//!
//! The shim, inside the app, writes each call to shared memory. This crate starts the app with the shim in it, drains
//! that memory, turns addresses into ids and writes the file. It does no OpenCL.

mod environment;
mod linux;
mod output;
mod recorder;
mod session;

pub use environment::steering;
pub use linux::system;
pub use output::Destination;
pub use session::{Error, Notice, Options, Report, capture};
