//! Makes copies of a kernel that watch or check its accesses to memory, on any device.
//!
//! docs/kernel-checks.md says what they find.

mod accesses;
mod barriers;
mod checked_kernel;
mod findings;
mod hazards;
mod hooks;
mod log;
mod origins;
mod races;
mod sites;
mod store_watch;
mod uniformity;
mod unset_values;

pub use accesses::AccessKind;
pub use barriers::Divergence;
pub use checked_kernel::{CheckedKernel, CheckedLaunch};
pub use findings::{CheckFindings, CheckLog, LocalRace, MemoryObject, Misaligned, Missed, OutOfBounds, SeenAccess};
pub use hazards::{AccessPair, Hazards};
pub use hooks::SitePlace;
pub use log::Handling;
pub use store_watch::{StoreWatch, Watched};
pub use unset_values::{FilledKernel, UnsetValue};
