//! Gives the command line one interface to Linux and to Windows.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
use linux as system;

#[cfg(windows)]
mod windows;
#[cfg(windows)]
use windows as system;

pub use system::{
    HAS_GDB_AND_CVISE, capture_advice, catch_interruptions, is_device, own_window, shell, status_of_app, window_title,
};
