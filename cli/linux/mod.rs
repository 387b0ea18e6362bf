//! The Linux calls behind the command line.

pub mod window_title;
