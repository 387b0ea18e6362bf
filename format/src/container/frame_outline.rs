//! Describes a frame of blocks without its body, so that whoever has its blocks can make the same bytes again.

use super::blocks::{self, BlockEntry};
use super::compressor::{Compressor, Effort};
use super::error::Damage;
use super::frame::{Header, PendingFrame};
use super::trace::Trace;
use crate::{BlockId, Text};
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// The header and the directory of a frame of blocks.
#[derive(Debug, Serialize, Deserialize)]
pub struct FrameOutline {
    offset: u64,
    header: Header,
    directory: Text,
}

impl Trace {
    /// Those of its frames of blocks that can be read, in the order of the file.
    pub fn frame_outlines(&self) -> impl Iterator<Item = FrameOutline> {
        self.index.block_frames.iter().filter_map(|frame| {
            let directory = Text(self.mapped.directory(frame).ok()?);
            Some(FrameOutline { offset: frame.offset, header: frame.header, directory })
        })
    }

    /// The bytes of a stored block.
    pub fn read_block(&self, block: BlockId) -> Result<Vec<u8>, Damage> {
        self.with_block(block, &mut None, |blocks, entry| blocks.bytes(&self.mapped, entry).map(Vec::from))
    }
}

impl FrameOutline {
    /// Where the frame lies in its file.
    pub fn place(&self) -> Range<u64> {
        self.offset..self.offset.saturating_add(self.header.size())
    }

    /// Its blocks, each with its [`block_hash`](crate::block_hash).
    pub fn blocks(&self) -> impl Iterator<Item = (BlockId, u128)> {
        (self.header.first..self.header.end()).map(BlockId).zip(self.entries().into_iter().map(|entry| entry.hash))
    }

    /// The frame as it is stored, given its blocks one after another. There is none if they are other blocks, or if
    /// the frame's writer compressed otherwise than this version does.
    pub fn rebuild(&self, blocks: &[u8]) -> Option<Vec<u8>> {
        let entries = self.entries();
        if entries.last()?.place.end != blocks.len() {
            return None;
        }
        let (mut compressor, mut filtered) = (Compressor::new().ok()?, vec![0; blocks.len()]);
        blocks::apply_filters(&entries, blocks, &mut filtered);
        [Effort::Normal, Effort::Quick].into_iter().find_map(|effort| {
            let header = Header::new(self.header.kind, self.header.first, entries.len());
            let mut frame = PendingFrame { header, directory: self.directory.0.clone(), body: filtered.clone() };
            frame.pack(&mut compressor, effort, &mut Vec::new()).ok()?;
            (frame.header == self.header)
                .then(|| [frame.header.to_bytes(self.offset), frame.directory, frame.body].concat())
        })
    }

    /// The directory may end in padding.
    fn entries(&self) -> Vec<BlockEntry> {
        let mut entries = blocks::entries(&self.directory);
        entries.truncate(self.header.count as usize);
        entries
    }
}

#[cfg(test)]
mod tests {
    use crate::{End, Trace, Writer};

    #[test]
    fn a_frame_is_rebuilt_from_its_blocks_and_from_no_others() {
        let mut random = fastrand::Rng::with_seed(1);
        let noise = Vec::from_iter((0..600_000).map(|_| random.u8(..)));
        let wave = Vec::from_iter((0..300_000).flat_map(|at| (at as f32 / 900.0).sin().to_le_bytes()));
        let nearly_zeros = Vec::from_iter((0..1 << 20).map(|at| if at % 32768 == 0 { (at >> 15) as u8 } else { 0 }));
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut writer = Writer::new(file.reopen().unwrap()).unwrap();
        for bytes in [noise, wave, nearly_zeros] {
            writer.blob(&bytes).unwrap();
        }
        writer.finish(End { ending: None, complete: true, time: Default::default() }).unwrap();
        let (trace, stored) = (Trace::open(file.path()).unwrap(), std::fs::read(file.path()).unwrap());
        assert!(trace.frame_outlines().count() > 4);
        for outline in trace.frame_outlines() {
            let mut blocks = Vec::from_iter(outline.blocks().flat_map(|(block, _)| trace.read_block(block).unwrap()));
            let place = outline.place();
            assert!(outline.rebuild(&blocks).unwrap() == stored[place.start as usize..place.end as usize]);
            blocks[7] ^= 1;
            assert!(outline.rebuild(&blocks).is_none() && outline.rebuild(&blocks[1..]).is_none());
        }
    }
}
