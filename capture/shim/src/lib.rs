//! The part of clreplay that runs inside the captured app.
//!
//! It is preloaded, so that it stands in for any loader, and it is a loader layer, for where preloading is undone. A
//! call is recorded where it first meets the shim, and passes through wherever it meets it again.

mod app_memory;
mod call;
mod callback;
mod command;
mod contents;
mod describe;
mod driver;
mod encode;
mod herald;
mod hook;
mod layer;
mod link;
mod linux;
mod making;
mod memory;
mod objects;
mod printing;
mod read;
mod route;
mod scan;
mod track;
