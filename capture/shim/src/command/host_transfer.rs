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
    /// For a read into shared USM: a copy of its source, in case the device has that memory when the read is complete.
    pub fallback: Option<SavedCopy>,
}

pub struct SavedCopy {
    pub read: Arc<AsyncRead>,
    /// Where the bytes lie in what was read from, and where in that the read begins.
    pub layout: Layout,
    pub start: u64,
}

/// The host cannot read the bytes without taking them from the device.
pub struct OnDevice;

impl SavedCopy {
    fn send(&self) -> Option<SentData> {
        Some(block_sender::send(&self.layout.gather(self.read.bytes().ok()?, self.start)?))
    }
}

impl HostTransfer {
    pub fn new(host: HostRegion, is_upload: bool) -> Self {
        Self { host, is_upload, saved: None, fallback: None }
    }

    /// Records its bytes, from wherever they are. The shim's reads must have ended.
    pub fn record(&self, command: &CommandMemory) {
        let in_place = || block_sender::send_host(&self.host).or_else(|| self.fallback.as_ref()?.send());
        self.note(self.saved.as_ref().map_or_else(in_place, SavedCopy::send), command);
    }

    /// Records the app's bytes as they are now, and gives them. It is an error if they are shared USM that the device
    /// has, so that they must be read from there.
    pub fn record_in_place(&mut self, command: &CommandMemory) -> Result<Option<Bytes>, OnDevice> {
        let sent = block_sender::send_host(&self.host);
        if sent.is_none() && self.host.is_shared_usm() {
            self.saved = self.fallback.take();
            return Err(OnDevice);
        }
        Ok(self.note(sent, command))
    }

    fn note(&self, sent: Option<SentData>, command: &CommandMemory) -> Option<Bytes> {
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
