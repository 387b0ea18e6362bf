//! Holds the advice that differs between Linux and Windows.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
pub(crate) use linux::{OCLGRIND_ADVICE, own_advice};

#[cfg(windows)]
mod windows;
#[cfg(windows)]
pub(crate) use windows::{OCLGRIND_ADVICE, own_advice};
