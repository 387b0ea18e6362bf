//! Tells which blocks of a GPU's memory changed, without reading the others.
//!
//! A kernel gives each block a keyed hash, its fingerprint. A [`Scanner`] remembers the caller's id for the bytes behind
//! each fingerprint, and reads back only the blocks whose fingerprints are new. The shim and `bisect` both use it.
//!
//! A [`LaunchLog`] fingerprints whole buffers instead, for the launches of a sampled capture that have no snapshots.

mod compat;
mod gpu;
mod hash;
mod launch_log;
mod scanner;

pub use compat::*;
pub use gpu::{KernelDriver, MemoryHandle, Region};
pub use launch_log::{LaunchLog, whole_fingerprint};
pub use scanner::{ReadBlock, Scanner, is_worthwhile};

const BLOCK: usize = clreplay_format::Blob::BLOCK_SIZE;
