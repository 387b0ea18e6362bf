//! Runs the real `clreplay` executable, and OpenCL programs under it, on real drivers.
//!
//! ```no_run
//! use clreplay_harness::{Driver, Lab, json, program};
//!
//! let lab = Lab::new();
//! lab.capture(program("chain")).args("3").succeeds();
//! lab.bisect().on(Driver::Rusticl).reports(json!({"verdict": "same"}));
//! lab.bisect().fault("corrupt kernel=wave nth=2 arg=1 index=7").reports(json!({"verdict": "differs", "kernel": "wave"}));
//! ```
//!
//! Everything here panics on failure, with the command and its output. `tests/layers/README.md` lists the faults.

mod browser;
mod compile;
mod compute;
mod driver;
mod expect;
mod lab;
mod outcome;
mod platform;
mod run;
mod sshd;
mod system;
mod viewer;
pub mod windows;

pub use browser::{Browser, chromium_flags, key};
pub use compile::{executable, layer, program, repository, sample};
pub use compute::{capture_kernel, kernel_source};
pub use driver::Driver;
pub use expect::{absent, assert_holds, field};
pub use lab::{Lab, TRACE};
pub use outcome::Outcome;
pub use run::{Run, Running};
pub use serde_json::{Value, json};
pub use sshd::Sshd;
pub use viewer::Viewer;
