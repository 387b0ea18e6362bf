//! The part of clreplay that runs inside the captured app.
//!
//! It is preloaded, so that it replaces any loader's functions, and it is a loader layer, for where preloading is undone.
//! A call is recorded where it first meets the shim, and passes through wherever it meets it again.
//!
//! Each file uses only those listed after it:
//!
//! 1. Entry points: `layer`, `linux::preload`, `stubs`.
//! 2. The path of a call: `hook`, `linux::process`, `callback`, `callback_thread`, `encode`, `track`, `describe`.
//! 3. A command's bytes: `command`, `new_memory`, `printf`, `read`, `fingerprints`, `contents`.
//! 4. What the app has: `call`, `objects`, `memory`.
//! 5. Redirected libc functions: `linux::cache_redirect`, `linux::driver_output`.
//! 6. The driver, the recorder and the system: `queue`, `handle`, `driver`, `connection`, `app_memory`, the rest of `linux`.
//!
//! No panic may reach the app, so every function that the app, a driver or libc calls does its own work inside
//! [`connection::contain_panic`]. The call that it passes on stays outside, since that may unwind for reasons of its own.

mod app_memory;
mod call;
mod callback;
mod callback_thread;
mod command;
mod connection;
mod contents;
mod describe;
mod driver;
mod encode;
mod fingerprints;
mod handle;
mod hook;
mod layer;
mod linux;
mod memory;
mod new_memory;
mod objects;
mod printf;
mod queue;
mod read;
mod stubs;
mod track;
