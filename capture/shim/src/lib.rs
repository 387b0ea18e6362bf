//! The part of clreplay that runs inside the captured app.
//!
//! It replaces any loader's functions: on Linux by being preloaded, on Windows by hooking them. It is also a loader layer,
//! for where that is undone. A call is recorded where it first meets the shim, and passes through wherever it meets it again.
//!
//! Each file uses only those listed after it:
//!
//! 1. Entry points: `layer`, the platform's `preload` or `loaders`, `stubs`.
//! 2. The path of a call: `hook`, `process_exit`, the platform's `process`, `callback`, `hidden_profiling`,
//!    `call_encoding`, `object_tracking`, `driver_info`.
//! 3. A command's bytes: `window`, `sampling`, `command`, `new_memory`, `mipmaps`, `device_address`, `host_pointer`, `printf`,
//!    `small_reads`, `short_wait`, `snapshot_reader`, `fingerprints`, `block_sender`, `sent_blocks`.
//! 4. What the app has: `app_call`, `objects`, `kernel_args`, `pointee_ranges`, `read_space`, `device_memory`.
//! 5. Redirected system functions: the platform's `cache_redirect`, `driver_output` and `new_program`, `empty_cache`.
//! 6. The driver, the recorder and the system: `app_queue`, `typed_handles`, `driver`, `app_memory`, `shared_usm`,
//!    `spare_memory`, `callback_thread`, `recording`, `sample`, `connection`, `polling`, the rest of `platform`.
//!
//! No panic may reach the app, so every function that the app, a driver or libc calls does its own work inside
//! [`connection::contain_panic`]. The call that it passes on stays outside, since that may unwind for reasons of its own.

mod app_call;
mod app_memory;
mod app_queue;
mod block_sender;
mod call_encoding;
mod callback;
mod callback_thread;
mod command;
mod connection;
mod device_address;
mod device_memory;
mod driver;
mod driver_info;
mod empty_cache;
mod fingerprints;
mod helper_threads;
mod hidden_profiling;
mod hook;
mod host_pointer;
mod imported_memory;
mod kernel_args;
mod layer;
mod mipmaps;
mod new_memory;
mod object_tracking;
mod objects;
mod platform;
mod pointee_ranges;
mod polling;
mod printed_output;
mod printf;
mod process_exit;
mod read_space;
mod recording;
mod sample;
mod sampling;
mod sent_blocks;
mod shared_usm;
mod short_wait;
mod small_reads;
mod snapshot_reader;
mod spare_memory;
mod stubs;
mod typed_handles;
mod window;
