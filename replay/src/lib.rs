//! Runs a trace on one device, inside a worker process.

pub mod compare;
