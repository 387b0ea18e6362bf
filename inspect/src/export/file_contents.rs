//! What a file of an export holds, in a form that can be read a chunk at a time.

use clreplay_format::{Blob, Damage, Ranges, Trace};
use std::ops::Range;

/// The values of a mask, as support.h has them.
const MASK_VALUES: [u8; 2] = [1, 2];

const BLOCK: u64 = Blob::BLOCK_SIZE as u64;

#[derive(PartialEq, Eq, Hash)]
pub(super) enum FileContents {
    /// Some bytes of a blob.
    Part(Blob, Range<u64>),
    /// A length, with the bytes that nothing wrote and those that nothing may have written.
    Mask(u64, [Ranges; 2]),
    /// Bytes that were computed for the program.
    Derived(Vec<u8>),
}

impl FileContents {
    pub fn whole(blob: &Blob) -> Self {
        Self::Part(blob.clone(), 0..blob.len())
    }

    pub fn len(&self) -> u64 {
        match self {
            Self::Part(_, range) => range.end - range.start,
            Self::Mask(len, _) => *len,
            Self::Derived(bytes) => bytes.len() as u64,
        }
    }

    /// All of it, in chunks of a block's size.
    pub fn chunks(&self) -> impl Iterator<Item = Range<u64>> + use<> {
        let len = self.len();
        (0..len).step_by(Blob::BLOCK_SIZE).map(move |start| start..len.min(start + BLOCK))
    }

    /// The chunks that are not known, without reading them, to equal those of other contents of this length.
    pub fn chunks_unlike(&self, other: &Self) -> Box<dyn Iterator<Item = Range<u64>>> {
        match (self, other) {
            (Self::Part(own @ Blob::Blocks { .. }, range), Self::Part(others @ Blob::Blocks { .. }, other_range))
                if range == other_range =>
            {
                let blocks = own.blocks().zip(others.blocks()).zip(0..).filter(|((own, other), _)| own != other);
                let unlike: Ranges = blocks.map(|(_, number)| number * BLOCK..(number + 1) * BLOCK).collect();
                let start = range.start;
                Box::new(self.chunks().filter(move |chunk| unlike.overlaps(start + chunk.start..start + chunk.end)))
            }
            _ => Box::new(self.chunks()),
        }
    }

    pub fn read(&self, trace: &Trace, chunk: Range<u64>) -> Result<Vec<u8>, Damage> {
        match self {
            Self::Part(blob, range) => trace.read_part(blob, range.start + chunk.start..range.start + chunk.end),
            Self::Derived(bytes) => Ok(bytes[chunk.start as usize..chunk.end as usize].to_vec()),
            Self::Mask(_, marked) => {
                let mut bytes = vec![0; (chunk.end - chunk.start) as usize];
                for (mark, parts) in MASK_VALUES.into_iter().zip(marked).rev() {
                    for part in parts.within(chunk.clone()) {
                        bytes[(part.start - chunk.start) as usize..(part.end - chunk.start) as usize].fill(mark);
                    }
                }
                Ok(bytes)
            }
        }
    }
}
