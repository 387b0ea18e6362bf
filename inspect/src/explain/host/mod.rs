//! The causes that lie in the app's host code, or in how it uses the device.

pub(super) mod fresh_build;
pub(super) mod host_layouts;
pub(super) mod live_memory;
pub(super) mod misuse;
pub(super) mod out_of_memory;
pub(super) mod relevance;
pub(super) mod stale_binary;
pub(super) mod struct_layout;
pub(super) mod watchdog;
