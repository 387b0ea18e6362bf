//! Runs the unit tests of those files of the shim that use no other. The shim itself cannot be linked into a test.

#![allow(dead_code)]

#[path = "../capture/shim/src/kernel_args.rs"]
mod kernel_args;
#[path = "../capture/shim/src/pointee_ranges.rs"]
mod pointee_ranges;
#[path = "../capture/shim/src/sampling/queues.rs"]
mod queues;
#[path = "../capture/shim/src/sampling/schedule.rs"]
mod schedule;
#[path = "../capture/shim/src/command/semaphore_signals.rs"]
mod semaphore_signals;
