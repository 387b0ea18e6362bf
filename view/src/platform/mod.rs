//! Holds what differs between Linux and Windows.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
pub use linux::private_folder;

#[cfg(windows)]
mod windows;
#[cfg(windows)]
pub use windows::private_folder;
