//! Tells which blocks of a GPU's memory changed, without reading the others.
//!
//! A kernel gives each block a keyed fingerprint. A [`Scanner`] remembers what its user called each fingerprint's
//! bytes, and reads back only the blocks whose fingerprints are new. The shim and `bisect` both use it.

mod device;
mod key;
mod names;
mod scanner;

pub use device::{Driver, Holder, Region};
pub use scanner::{Scanner, pays};

const BLOCK: usize = clreplay_format::Blob::BLOCK_SIZE;
