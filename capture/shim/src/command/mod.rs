//! Gets a command's bytes into the trace: what it takes from the app, gives to the app, finds and leaves on the device.
//!
//! In a `full` capture the shim waits for each command and reads memory at once. It cannot wait for a command that may
//! be waiting for the app, and in a `host` capture it never does. Such a command joins the backlog, with copies
//! enqueued round it where snapshots are needed, and is finished before the app can learn that it is done.

mod backlog;
mod bystanders;
mod crossing;
mod gates;
mod plan;
mod settling;
mod underway;
mod waiting;
mod watch;

pub use backlog::{Backlog, add_gate, backlog, count_event, mark};
pub use bystanders::note_use;
pub use plan::reach_of;
pub use settling::{before_free, catch_up, hide_reference, object_destroyed, open_gate, settle};
pub use underway::{Underway, begin};
