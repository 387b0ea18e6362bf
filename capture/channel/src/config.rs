//! The shim's configuration: what it must know before it has the channel.
//!
//! It is appended to the shim's own file, since variables would not survive every wrapper script.

use crate::Address;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

/// The end of the shim's file.
#[derive(Debug, Serialize, Deserialize)]
pub struct ShimConfig {
    /// Where the channel is.
    pub channel: Address,
    /// `OPENCL_LAYERS`, as the recorder set it.
    pub layers: Vec<u8>,
    /// The folder to make for redirected caches; `None` if apps keep their caches.
    pub empty_folder: Option<Vec<u8>>,
}

impl ShimConfig {
    /// Appends it to a file, followed by its length.
    pub fn append(&self, mut file: &File) -> io::Result<()> {
        let bytes = bincode::serde::encode_to_vec(self, bincode::config::legacy()).map_err(io::Error::other)?;
        file.write_all(&[&bytes[..], &(bytes.len() as u32).to_le_bytes()].concat())
    }

    /// Reads it from the end of a file.
    pub fn read(mut file: &File) -> Option<Self> {
        let (mut length, mut bytes) = ([0; 4], Vec::new());
        file.seek(SeekFrom::End(-4)).and_then(|_| file.read_exact(&mut length)).ok()?;
        let start = SeekFrom::End(-4 - i64::from(u32::from_le_bytes(length)));
        file.seek(start).and_then(|_| file.read_to_end(&mut bytes)).ok()?;
        bincode::serde::decode_from_slice(&bytes, bincode::config::legacy()).ok().map(|decoded| decoded.0)
    }
}
