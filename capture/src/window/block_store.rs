//! Holds the blocks of the segments that may yet be written, uncompressed, since most never are.

use super::spill_file::SpillFile;
use clreplay_channel::{Digest, Segment};
use clreplay_format::{Blob, BlockId};
use rustc_hash::FxHashMap;
use std::io::{self, Read};
use std::path::Path;

/// More than this goes to the disk.
const IN_MEMORY: usize = 32 << 20;

struct StoredBlock {
    digest: Digest,
    offset: u64,
    len: usize,
    last_used: Segment,
}

/// A block's id is its position in the store, and is given to another once it has been dropped.
pub struct BlockStore {
    file: SpillFile,
    blocks: Vec<Option<StoredBlock>>,
    ids: FxHashMap<Digest, BlockId>,
    free_ids: Vec<BlockId>,
    /// The places in the file that are free, by their sizes, which are powers of two.
    free_places: FxHashMap<usize, Vec<u64>>,
    end: u64,
    /// The segment for which blocks are being stored and named.
    pub segment: Segment,
}

impl BlockStore {
    pub fn new(folder: &Path) -> Self {
        let (blocks, ids, free_ids, free_places, end, segment) = Default::default();
        Self { file: SpillFile::new(IN_MEMORY, folder), blocks, ids, free_ids, free_places, end, segment }
    }

    pub fn size(&self) -> u64 {
        self.end
    }

    /// The block with this digest, which is then kept for as long as the current segment is.
    pub fn find(&mut self, digest: Digest) -> Option<BlockId> {
        let id = *self.ids.get(&digest)?;
        self.blocks[id.0 as usize].as_mut()?.last_used = self.segment;
        Some(id)
    }

    pub fn add(&mut self, digest: Digest, bytes: &[u8]) -> io::Result<BlockId> {
        if let Some(id) = self.find(digest) {
            return Ok(id);
        }
        let room = bytes.len().next_power_of_two();
        let free = self.free_places.get_mut(&room).and_then(Vec::pop);
        let offset = free.unwrap_or_else(|| (self.end, self.end += room as u64).0);
        self.file.write_at(offset, bytes)?;
        let id = self.free_ids.pop().unwrap_or_else(|| (BlockId(self.blocks.len() as u64), self.blocks.push(None)).0);
        self.blocks[id.0 as usize] = Some(StoredBlock { digest, offset, len: bytes.len(), last_used: self.segment });
        self.ids.insert(digest, id);
        Ok(id)
    }

    /// Drops the blocks that no segment from this one on has used.
    pub fn drop_before(&mut self, segment: Segment) {
        for (slot, id) in self.blocks.iter_mut().zip(0..) {
            if let Some(block) = slot.take_if(|block| block.last_used < segment) {
                self.ids.remove(&block.digest);
                self.free_places.entry(block.len.next_power_of_two()).or_default().push(block.offset);
                self.free_ids.push(BlockId(id));
            }
        }
    }

    fn get(&self, id: BlockId) -> io::Result<&StoredBlock> {
        let block = self.blocks.get(id.0 as usize).and_then(Option::as_ref);
        block.ok_or_else(|| io::Error::other("a block of the window was dropped too early"))
    }

    pub fn digest(&self, id: BlockId) -> io::Result<Digest> {
        Ok(self.get(id)?.digest)
    }

    pub fn read(&mut self, id: BlockId) -> io::Result<Vec<u8>> {
        let &StoredBlock { offset, len, .. } = self.get(id)?;
        let mut bytes = vec![0; len];
        self.file.reader_at(offset)?.read_exact(&mut bytes).map(|()| bytes)
    }

    /// Passes on some of a blob's bytes, in pieces of a block's size.
    pub fn read_part(
        &mut self,
        blob: &Blob,
        part: std::ops::Range<u64>,
        mut take: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        const BLOCK: usize = Blob::BLOCK_SIZE;
        let (start, end) = (part.start as usize, part.end as usize);
        if let Blob::Inline(bytes) = blob {
            return take(&bytes[start..end]);
        }
        let mut piece = Vec::new();
        for (number, id) in blob.blocks().enumerate().take(end.div_ceil(BLOCK)).skip(start / BLOCK) {
            let (bytes, first) = (self.read(id)?, number * BLOCK);
            piece.extend(&bytes[start.saturating_sub(first)..bytes.len().min(end - first)]);
            if piece.len() >= BLOCK {
                take(piece.drain(..BLOCK).as_slice())?;
            }
        }
        if piece.is_empty() { Ok(()) } else { take(&piece) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use clreplay_format::block_hash;

    fn add(store: &mut BlockStore, bytes: &[u8]) -> BlockId {
        store.add(block_hash(bytes), bytes).unwrap()
    }

    #[test]
    fn the_room_of_dropped_blocks_is_used_again() {
        let mut store = BlockStore::new(&std::env::temp_dir());
        let kept = add(&mut store, &[0; 1000]);
        for number in 1..100u8 {
            store.segment = Segment(number.into());
            store.drop_before(Segment(u64::from(number) - 1));
            assert_eq!(store.find(block_hash(&[0; 1000])), Some(kept));
            let id = add(&mut store, &[number; 600]);
            assert_eq!(store.read(id).unwrap(), [number; 600]);
        }
        assert_eq!((store.size(), store.find(block_hash(&[97; 600]))), (3 * 1024, None));
        assert_eq!(store.read(kept).unwrap(), [0; 1000]);
    }

    #[test]
    fn any_part_of_a_blob_comes_in_whole_blocks() {
        let (mut store, mut random) = (BlockStore::new(&std::env::temp_dir()), fastrand::Rng::with_seed(1));
        let mut bytes = vec![0; 3 * Blob::BLOCK_SIZE + 77];
        random.fill(&mut bytes);
        let ids: Vec<_> = bytes.chunks(Blob::BLOCK_SIZE).map(|block| add(&mut store, block)).collect();
        let blob = Blob::from_blocks(bytes.len() as u64, ids);
        for _ in 0..20 {
            let (start, mut pieces) = (random.usize(..bytes.len()), Vec::new());
            let end = random.usize(start + 1..=bytes.len());
            let take = |piece: &[u8]| {
                pieces.push(piece.to_vec());
                Ok(())
            };
            store.read_part(&blob, start as u64..end as u64, take).unwrap();
            assert!(pieces.iter().eq(bytes[start..end].chunks(Blob::BLOCK_SIZE)));
        }
    }
}
