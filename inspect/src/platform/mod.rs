//! Gives the rest of this crate one interface to Linux and to Windows.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
pub(crate) use linux::{EXPORTED_PROGRAM, HAS_TDR, IGNORING_INTERRUPTS, build_command};

#[cfg(windows)]
mod windows;
#[cfg(windows)]
pub(crate) use windows::{EXPORTED_PROGRAM, HAS_TDR, IGNORING_INTERRUPTS, build_command};
