//! Keeps the jobs that the page has started: all that needs a device, or that may have to be cancelled.
//!
//! Each is a subcommand in a process of its own. So it gives the same answer as on the command line, its workers have the
//! same sandbox, and nothing that happens to it can harm the server.

mod answers;
mod process;
mod request;
mod store;

pub use answers::{bundle, cancel, job, list, start};
pub use process::PROGRESS_MARK;
pub use store::{Jobs, Recordings};
