//! Records the bytes that a command transfers between the app's memory and the device.
//!
//! A read's bytes exist only once it is complete, and a write's may come from a read that is not. The app may reuse or
//! unmap that memory for another command before either has run, so some bytes must be copied away in queue order.

use super::snapshots::CommandMemory;
use crate::app_memory::HostRegion;
use crate::block_sender;
use crate::connection;
use crate::device_memory::SentData;
use crate::snapshot_reader::AsyncRead;
use clreplay_channel::{Bytes, ShimNote};
use clreplay_format::Layout;
use std::sync::Arc;

/// Some of the app's bytes that the trace needs.
pub struct HostTransfer {
    pub host: HostRegion,
    pub is_upload: bool,
    /// A copy to take the bytes from, instead of the app's memory.
    pub saved: Option<SavedCopy>,
}

pub struct SavedCopy {
    pub read: Arc<AsyncRead>,
    /// Where the bytes lie in what was read from, and where in that the read begins.
    pub layout: Layout,
    pub start: u64,
}

impl SavedCopy {
    fn send(&self) -> Option<SentData> {
        Some(block_sender::send(&self.layout.gather(self.read.bytes().ok()?, self.start)?))
    }
}

impl HostTransfer {
    /// Gives the bytes that it recorded.
    pub fn record(&self, command: &CommandMemory) -> Option<Bytes> {
        let sent = self.saved.as_ref().map_or_else(|| block_sender::send_host(&self.host), SavedCopy::send);
        match &sent {
            Some(contents) if self.is_upload => {
                command.writes.iter().for_each(|extent| extent.add_pointees(&contents.pointees));
                connection::note(&ShimNote::Upload(command.call.0, contents.bytes.clone()));
            }
            Some(contents) => connection::note(&ShimNote::Download(command.call.0, contents.bytes.clone())),
            None if self.is_upload => {
                connection::limitation("the data that the app wrote to the device could not be recorded")
            }
            None => {}
        }
        sent.map(|contents| contents.bytes)
    }
}
