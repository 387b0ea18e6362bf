//! Gets a command's bytes into the trace: its transfers to and from the app, and device memory before and after it.
//!
//! In a `full` capture the shim waits for each command and reads memory at once. It cannot wait for a command that may
//! be waiting for the app, and in a `host` capture it never does. Such a command becomes pending: reads are enqueued
//! before and after it where snapshots are needed, and it is completed before the app can learn that it is done.
//!
//! From the top down: `in_flight`, `last_launch`, `reference_counts`, `command_references`, `usm_migration`, `save_host_bytes`,
//! `destructors`, `wait_limits`, `completion`, `pending`, `tracked_command`, `stray_writes`, `host_transfer`, `snapshots`,
//! `transfer_plan`, `user_events`, `semaphores`, `semaphore_signals`, `write_sources`, `released_queues`, `device_times`.

mod command_references;
pub mod completion;
pub mod destructors;
pub mod device_times;
mod host_transfer;
pub mod in_flight;
pub mod last_launch;
pub mod pending;
pub mod reference_counts;
pub mod released_queues;
mod save_host_bytes;
mod semaphore_signals;
pub mod semaphores;
pub mod snapshots;
pub mod stray_writes;
pub mod tracked_command;
pub mod transfer_plan;
mod user_events;
pub mod usm_migration;
pub mod wait_limits;
pub mod write_sources;
