//! Runs workers on another machine. A command's logic and files stay here, and one `ssh` leads to a clreplay there, which
//! lists its devices, and starts and supervises its workers. docs/remote.md gives the rules.

mod connection;
mod executable;
mod host;
pub(crate) mod requests;
mod server;
mod ssh;
mod trace_cache;
mod trace_transfer;

pub(crate) use connection::Stream;
pub use executable::build_identity;
pub use host::{Host, HostMachine, HostNotice};
pub use server::{HostChecks, serve_host};
