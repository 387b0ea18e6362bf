//! Sends bulk bytes to the recorder block by block, leaving out the blocks that it already has.

use crate::app_memory::HostBox;
use crate::{link, objects};
use clreplay_channel::{Bytes, Digest};
use clreplay_format::Blob;
use rustc_hash::{FxBuildHasher, FxHashSet};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};
use xxhash_rust::xxh3::xxh3_128;

/// Beyond this many blocks (about 14 GiB) the shim forgets which it has sent.
const MOST_REMEMBERED: usize = 450_000;

/// Blocks that this process has sent.
pub type Sent = FxHashSet<Digest>;

pub fn sent() -> MutexGuard<'static, Sent> {
    static SENT: Mutex<Sent> = Mutex::new(Sent::with_hasher(FxBuildHasher));
    link::lock(&SENT)
}

/// Bytes that the recorder has.
#[derive(Clone, PartialEq)]
pub struct Contents {
    pub bytes: Bytes,
    /// The addresses of the allocations into which they seem to point.
    pub pointees: Vec<u64>,
}

impl Contents {
    pub fn of(bytes: &[u8]) -> Self {
        let mut stream = Stream::new();
        stream.push(bytes);
        stream.finish()
    }

    /// The allocations into which bytes seem to point. Nothing is sent.
    pub fn pointees_in(bytes: &[u8]) -> FxHashSet<u64> {
        let mut stream = Stream::new();
        stream.find_pointers(bytes);
        stream.pointees
    }

    /// The app's bytes, rows packed.
    pub fn of_host(host: &HostBox) -> Option<Self> {
        let mut stream = Stream::new();
        host.rows()?.for_each(|row| stream.push(row));
        Some(stream.finish())
    }
}

/// Takes bytes in pieces of any size.
pub struct Stream {
    len: u64,
    digests: Vec<Digest>,
    /// The start of the next block.
    partial: Vec<u8>,
    allocations: Arc<[Range<u64>]>,
    pointees: FxHashSet<u64>,
}

impl Stream {
    pub fn new() -> Self {
        let allocations = objects::state().allocation_ranges();
        Self { len: 0, digests: Vec::new(), partial: Vec::new(), allocations, pointees: FxHashSet::default() }
    }

    pub fn push(&mut self, mut bytes: &[u8]) {
        self.len += bytes.len() as u64;
        while !bytes.is_empty() {
            let (piece, rest) = bytes.split_at(bytes.len().min(Blob::BLOCK_SIZE - self.partial.len()));
            bytes = rest;
            if piece.len() == Blob::BLOCK_SIZE {
                self.block(piece);
                continue;
            }
            self.partial.extend_from_slice(piece);
            if self.partial.len() == Blob::BLOCK_SIZE {
                let mut block = std::mem::take(&mut self.partial);
                self.block(&block);
                block.clear();
                self.partial = block;
            }
        }
    }

    pub fn finish(mut self) -> Contents {
        let last = std::mem::take(&mut self.partial);
        let bytes = if self.len <= Blob::MAX_INLINE as u64 {
            self.find_pointers(&last);
            Bytes::Inline(last)
        } else {
            if !last.is_empty() {
                self.block(&last);
            }
            Bytes::Blocks(self.len, self.digests)
        };
        Contents { bytes, pointees: sorted(self.pointees) }
    }

    /// The contents that consist of these blocks, of which all that hold pointers went through [`Self::send`].
    pub fn finish_as(self, len: u64, digests: Vec<Digest>) -> Contents {
        Contents { bytes: Bytes::Blocks(len, digests), pointees: sorted(self.pointees) }
    }

    fn block(&mut self, block: &[u8]) {
        let (digest, _) = self.send(block);
        self.digests.push(digest);
    }

    /// Makes sure that the recorder has a block. Gives its digest, and whether it seems to hold pointers.
    pub fn send(&mut self, block: &[u8]) -> (Digest, bool) {
        let points = self.find_pointers(block);
        let mut digest = xxh3_128(block);
        if !sent().contains(&digest) {
            // A racing kernel or thread may have changed the block since, so the copy is hashed afresh.
            digest = link::with_sender(|sender| sender.block(block, xxh3_128)).flatten().unwrap_or(digest);
            let mut sent = sent();
            if sent.len() >= MOST_REMEMBERED {
                sent.clear();
            }
            sent.insert(digest);
        }
        (digest, points)
    }

    /// Tells whether there were any.
    fn find_pointers(&mut self, bytes: &[u8]) -> bool {
        let (Some(first), Some(last)) = (self.allocations.first(), self.allocations.last()) else { return false };
        let mut any = false;
        let words = bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes);
        for word in words.filter(|word| (first.start..last.end).contains(word)) {
            let around = &self.allocations[self.allocations.partition_point(|range| range.start <= word) - 1];
            if around.contains(&word) {
                self.pointees.insert(around.start);
                any = true;
            }
        }
        any
    }
}

fn sorted(pointees: FxHashSet<u64>) -> Vec<u64> {
    let mut pointees: Vec<_> = pointees.into_iter().collect();
    pointees.sort_unstable();
    pointees
}
