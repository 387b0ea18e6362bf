//! What is tied to Linux: its executables and its descriptors.

pub mod argument_file;
pub mod elf;
