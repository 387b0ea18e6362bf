//! The viewer: a server on loopback that answers questions about one trace, and the page that asks them.
//!
//! `routes.rs` lists the questions. None of them loads a driver: whatever needs a device is a job, in a process of its own.

mod cache;
mod calls;
mod checked;
mod commands;
mod edits;
mod index;
mod jobs;
mod memory;
mod overview;
mod page;
mod platform;
mod request;
mod routes;
mod server;
mod sources;
mod timeline;
mod viewer;

pub use jobs::PROGRESS_MARK;
pub use server::Server;
pub use viewer::ViewedTrace;
