//! On Linux a program inherits the shim, unless a sandbox hides it. On Windows it is loaded into each new process.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
pub use linux::*;

#[cfg(windows)]
mod windows;
#[cfg(windows)]
pub use windows::*;
