//! Sends bulk bytes to the recorder block by block, leaving out the blocks that it already has.

use crate::app_memory::HostRegion;
use crate::device_memory::SentData;
use crate::pointee_ranges::PointeeRanges;
use crate::sent_blocks::{note_sent, was_sent};
use crate::{connection, objects::objects};
use clreplay_channel::{Bytes, Digest};
use clreplay_format::Blob;
use rustc_hash::FxHashSet;

/// The hash by which the recorder knows these bytes.
pub fn xxh3_128(bytes: &[u8]) -> Digest {
    twox_hash::XxHash3_128::oneshot(bytes)
}

pub fn send(bytes: &[u8]) -> SentData {
    let mut sender = BlockSender::new();
    sender.push(bytes);
    sender.finish()
}

/// Sends the app's bytes, rows packed.
pub fn send_host(host: &HostRegion) -> Option<SentData> {
    let mut sender = BlockSender::new();
    host.read(|row| sender.push(row))?;
    Some(sender.finish())
}

/// The allocations into which bytes seem to point. Nothing is sent.
pub fn pointees_in(bytes: &[u8]) -> FxHashSet<u64> {
    let mut sender = BlockSender::new();
    sender.find_pointers(bytes);
    sender.pointees
}

/// Takes bytes in pieces of any size.
#[derive(Default)]
pub struct BlockSender {
    len: u64,
    digests: Vec<Digest>,
    /// The start of the next block.
    partial: Vec<u8>,
    allocations: PointeeRanges,
    pointees: FxHashSet<u64>,
    /// Whether the bytes are the shim's own copy, which nothing can change.
    is_own_copy: bool,
}

impl BlockSender {
    pub fn new() -> Self {
        Self { allocations: objects().pointee_ranges(), ..Self::default() }
    }

    /// For bytes that the shim has read into its own memory.
    pub fn of_own_copy() -> Self {
        Self { is_own_copy: true, ..Self::new() }
    }

    /// A sender for another thread's share of the same blocks.
    pub fn split(&self) -> Self {
        Self { allocations: self.allocations.clone(), is_own_copy: self.is_own_copy, ..Self::default() }
    }

    /// Takes in the pointers that such a sender has found.
    pub fn merge(&mut self, share: Self) {
        self.pointees.extend(share.pointees);
    }

    pub fn push(&mut self, mut bytes: &[u8]) {
        self.len += bytes.len() as u64;
        let mut partial = std::mem::take(&mut self.partial);
        while !bytes.is_empty() {
            let mut block;
            (block, bytes) = bytes.split_at(bytes.len().min(Blob::BLOCK_SIZE - partial.len()));
            if block.len() < Blob::BLOCK_SIZE {
                partial.extend_from_slice(block);
                block = &partial;
            }
            if block.len() == Blob::BLOCK_SIZE {
                let (digest, _) = self.send_block(block);
                self.digests.push(digest);
                partial.clear();
            }
        }
        self.partial = partial;
    }

    pub fn finish(mut self) -> SentData {
        let (len, last, mut digests) = (self.len, std::mem::take(&mut self.partial), std::mem::take(&mut self.digests));
        if len <= Blob::MAX_INLINE as u64 {
            self.find_pointers(&last);
            return self.finish_as(Bytes::Inline(last));
        }
        digests.extend((!last.is_empty()).then(|| self.send_block(&last).0));
        self.finish_as(Bytes::Blocks(len, digests))
    }

    /// These bytes, of which all blocks that hold pointers went through this sender.
    pub fn finish_as(self, bytes: Bytes) -> SentData {
        SentData { bytes, pointees: self.pointees }
    }

    /// Makes sure that the recorder has a block. Gives its digest, and whether it seems to hold pointers.
    pub fn send_block(&mut self, block: &[u8]) -> (Digest, bool) {
        let (has_pointers, mut digest) = (self.find_pointers(block), xxh3_128(block));
        if !was_sent(digest) {
            // A racing kernel or thread may have changed the app's block since, so its copy is hashed afresh.
            let hash = |copy: &[u8]| if self.is_own_copy { digest } else { xxh3_128(copy) };
            digest = connection::with_sender(|sender| sender.hashed_block(block, hash)).flatten().unwrap_or(digest);
            note_sent(digest);
        }
        (digest, has_pointers)
    }

    /// Tells whether there were any.
    fn find_pointers(&mut self, bytes: &[u8]) -> bool {
        let mut any = false;
        self.allocations.find_pointers(bytes, |start| {
            self.pointees.insert(start);
            any = true;
        });
        any
    }
}
