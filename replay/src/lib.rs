//! Runs a trace on one device, inside a worker process.
//!
//! The parent finds [`Devices`], sets up a [`Runner`] for one, and runs a [`Job`] on it. Each job starts a worker, which
//! loads the driver, plays the trace and tells its parent of [`Event`]s. A driver that crashes or hangs takes only the
//! worker with it.

mod build_cache;
mod cache_folder;
pub mod compare;
mod compat;
mod devices;
mod driver;
mod error;
mod executor;
mod finding;
mod heartbeat;
mod installed;
mod interruption;
mod job;
mod load;
mod modes;
mod noise_worker;
mod observer;
mod pass;
mod platform;
mod player;
mod protocol;
mod recorded_failures;
mod remote;
mod settings;
mod sink;
pub mod suppress;
mod target;
mod test_app;
pub mod timing;
mod verifier;
mod worker;
mod worker_main;

pub use clreplay_format::{is_fault, signal_name};
pub use clreplay_model::{Note, SourceLine};
pub use compat::*;
pub use devices::Devices;
pub use error::Error;
pub use finding::{Finding, SeenIn, Suspect, Verdict};
pub use heartbeat::JobCounts;
pub use installed::{Drivers, InstalledDriver, Loader, Problem};
pub use interruption::interruption;
pub use job::{Event, Job, Mode, ObservedBytes, RerunTarget};
pub use platform::{CONFINEMENT, end_group, identity, loader_path, sandbox_gaps, signal_of, start_group, write_script};
pub use player::{MAX_BUILD_ATTEMPTS, add_macros_from_log};
pub use recorded_failures::{recorded_failure, recorded_failures};
pub use remote::{Host, HostChecks, HostMachine, HostNotice, build_identity, serve_host};
pub use settings::Settings;
pub use target::Target;
pub use test_app::run_test_app;
pub use worker::{ExtraWorkers, JobEnd, NoiseRunner, ReadBackRunner, Runner, with_cached_builds};
pub use worker_main::serve;
