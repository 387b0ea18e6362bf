//! Makes copies of a kernel that watch or check its accesses to memory, on any device.
//!
//! docs/kernel-checks.md says what they find.

mod accesses;
mod hooks;
mod origins;
mod store_watch;

pub use hooks::SitePlace;
pub use store_watch::{StoreWatch, Watched};
