//! The file's outer layer: a preamble, then checksummed frames.

use super::compressor::{Compressor, Effort};
use super::error::{Flaw, OpenError};
use super::{FORMAT_VERSION, codec, limits};
use memmap2::{Mmap, MmapOptions};
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io;

/// As in PNG, the odd bytes show whether the file was ever treated as text.
pub const MAGIC: &[u8; 12] = b"\x89CLTRACE\r\n\x1a\n";

/// The bytes before the first frame: the magic, two versions and a checksum.
pub const PREAMBLE: u64 = 20;

/// The bytes of a frame's header.
pub const HEADER: u64 = 48;

/// The kinds of frame.
pub mod kind {
    pub const RECORDS: u16 = 1;
    pub const BLOCKS: u16 = 2;
    pub const INDEX: u16 = 3;
    /// A reader that does not know a kind with this bit skips the frame.
    pub const OPTIONAL: u16 = 0x8000;
    pub const SELECTION: u16 = OPTIONAL | 4;
    pub const FINGERPRINTS: u16 = OPTIONAL | 5;
    pub const DEVICE_TIMES: u16 = OPTIONAL | 6;
}

/// Mapping a small frame takes longer than checking it, so those within this many bytes are mapped together.
const VERIFIED_AT_ONCE: u64 = 2 << 20;

const PLAIN: u16 = 0;
const ZSTD: u16 = 1;

/// The bytes with which this version begins a file.
pub fn preamble() -> Vec<u8> {
    let mut bytes = [&MAGIC[..], &FORMAT_VERSION.to_le_bytes(), &FORMAT_VERSION.to_le_bytes()].concat();
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

/// The version that wrote a file, given its first bytes.
pub fn version(start: &[u8]) -> Result<u16, OpenError> {
    if !start.iter().zip(MAGIC).all(|(found, wanted)| found == wanted) {
        let mangled = start.starts_with(b"\x89CLTRACE\n\x1a") || start.starts_with(b"\x89CLTRACE\r\n\x1a\r");
        let mangled = mangled || start.starts_with(b"\x89CLTRACE\r\r\n");
        return Err(if mangled { OpenError::Mangled } else { OpenError::NotATrace });
    }
    let preamble: [u8; PREAMBLE as usize] = *start.first_chunk().ok_or(OpenError::Empty(start.len() as u64))?;
    let [written, needed] = [12, 14].map(|at| u16::from_le_bytes([preamble[at], preamble[at + 1]]));
    let intact = preamble.ends_with(&crc32fast::hash(&preamble[..16]).to_le_bytes());
    // A later version may lay out what follows its number differently, so the checksum cannot overrule the number.
    match intact {
        true if needed <= FORMAT_VERSION => Ok(written),
        true => Err(OpenError::Newer(needed)),
        false if written > FORMAT_VERSION => Err(OpenError::NewerOrDamaged(written)),
        false => Err(OpenError::NotATrace),
    }
}

/// A frame's header. A plain directory follows it, and then the body.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub kind: u16,
    packing: u16,
    directory_size: u32,
    stored_size: u32,
    /// The body's size, unpacked.
    pub body_size: u32,
    /// The number of the first call or block that the frame holds, or would hold.
    pub first: u64,
    /// The lowest call that its records name, or `first` if that is lower.
    pub oldest: u64,
    /// How many calls are entered in it, or how many blocks it holds.
    pub count: u32,
    directory_sum: u32,
    body_sum: u32,
}

impl Header {
    /// A header that has yet to be given a body.
    pub fn new(kind: u16, first: u64, count: usize) -> Self {
        Self { kind, first, oldest: first, count: count as u32, ..Self::default() }
    }

    /// The frame's size in the file.
    pub fn size(&self) -> u64 {
        HEADER + u64::from(self.directory_size) + u64::from(self.stored_size)
    }

    /// The number after that of its last call or block.
    pub fn end(&self) -> u64 {
        self.first.saturating_add(self.count.into())
    }

    /// Its bytes. Their checksum starts from the offset, so that a frame is only valid in its place.
    pub fn to_bytes(self, offset: u64) -> Vec<u8> {
        let mut bytes = codec::to_fixed_width(&(offset, self));
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes.split_off(8)
    }

    fn parse(bytes: &[u8], offset: u64) -> Result<Self, Flaw> {
        let header: Self = codec::from_fixed_width(bytes)?;
        if header.to_bytes(offset) != bytes[..HEADER as usize] {
            return Err(Flaw::Checksum);
        }
        header.check_limits().map(|()| header)
    }

    /// Refuses sizes that no writer gives.
    pub fn check_limits(&self) -> Result<(), Flaw> {
        if [self.directory_size, self.stored_size, self.body_size].iter().any(|&size| size as usize > limits::FRAME) {
            Err(Flaw::Limit("the size of a frame"))
        } else if u64::from(self.body_size) > self.size() * limits::EXPANSION {
            Err(Flaw::Limit("the expansion of a frame"))
        } else if self.kind == kind::BLOCKS && self.count as usize > limits::FRAME_BLOCKS {
            Err(Flaw::Limit("the blocks of a frame"))
        } else if self.count > self.body_size || self.oldest > self.first {
            Err(Flaw::Malformed("a frame's header contradicts itself"))
        } else {
            Ok(())
        }
    }
}

/// A frame that has not been written yet.
pub struct PendingFrame {
    pub header: Header,
    pub directory: Vec<u8>,
    pub body: Vec<u8>,
}

impl PendingFrame {
    /// Compresses the body, unless that gains almost nothing, and completes the header. The body may trade its memory
    /// with `scratch`.
    pub fn pack(&mut self, compressor: &mut Compressor, effort: Effort, scratch: &mut Vec<u8>) -> io::Result<()> {
        let (header, size) = (&mut self.header, self.body.len());
        compressor.compress(&self.body, effort, scratch)?;
        if scratch.len() < size - size / 64 {
            header.packing = ZSTD;
            std::mem::swap(&mut self.body, scratch);
        }
        // Padding keeps a body that compresses very well within the limit on expansion.
        let least = (size as u64).div_ceil(limits::EXPANSION).saturating_sub(HEADER + self.body.len() as u64);
        self.directory.resize(self.directory.len().max(least as usize), 0);
        (header.directory_size, header.directory_sum) = (self.directory.len() as u32, crc32fast::hash(&self.directory));
        (header.stored_size, header.body_sum) = (self.body.len() as u32, crc32fast::hash(&self.body));
        header.body_size = size as u32;
        Ok(())
    }
}

/// A frame in a file.
#[derive(Clone, Copy, Debug)]
pub struct Frame {
    pub offset: u64,
    pub header: Header,
}

impl Frame {
    /// Its directory, checked, given the file's bytes from its offset on.
    fn directory<'a>(&self, bytes: &'a [u8]) -> Result<&'a [u8], Flaw> {
        if Header::parse(bytes, self.offset)? != self.header {
            return Err(Flaw::Malformed("a frame is not the one that the index lists"));
        }
        checked(&bytes[HEADER as usize..][..self.header.directory_size as usize], self.header.directory_sum)
    }

    /// The same for its body as stored.
    fn stored_body<'a>(&self, bytes: &'a [u8]) -> Result<&'a [u8], Flaw> {
        let start = HEADER as usize + self.directory(bytes)?.len();
        checked(&bytes[start..][..self.header.stored_size as usize], self.header.body_sum)
    }
}

fn checked(bytes: &[u8], sum: u32) -> Result<&[u8], Flaw> {
    if crc32fast::hash(bytes) == sum { Ok(bytes) } else { Err(Flaw::Checksum) }
}

/// A trace file that is mapped a frame at a time, so that neither resident memory nor address space follows its size.
pub struct MappedFile {
    pub file: File,
    pub size: u64,
}

impl MappedFile {
    /// Maps some of its bytes.
    pub fn window(&self, offset: u64, size: u64) -> Result<Mmap, Flaw> {
        // The size is read again, since a mapped page past the end of a file that has shrunk is a SIGBUS.
        if offset.saturating_add(size) > self.size.min(self.file.metadata()?.len()) {
            return Err(Flaw::Cut);
        }
        // SAFETY: traces are only appended to or replaced by renaming, so the mapped bytes do not change.
        Ok(unsafe { MmapOptions::new().offset(offset).len(size as usize).populate().map(&self.file) }?)
    }

    /// The frame that begins here, if all of it is in the file.
    pub fn frame(&self, offset: u64) -> Result<Frame, Flaw> {
        let header = Header::parse(&self.window(offset, HEADER)?, offset)?;
        if offset + header.size() > self.size { Err(Flaw::Cut) } else { Ok(Frame { offset, header }) }
    }

    /// Checks all the checksums of some frames that follow one another.
    pub fn verify(&self, mut frames: &[Frame]) -> Result<(), Flaw> {
        while let Some(&Frame { offset: start, .. }) = frames.first() {
            let batch;
            (batch, frames) = frames.split_at(frames.partition_point(|frame| frame.offset - start < VERIFIED_AT_ONCE));
            let bytes = self.window(start, batch.iter().map(|frame| frame.header.size()).sum())?;
            for frame in batch {
                frame.stored_body(&bytes[(frame.offset - start) as usize..])?;
            }
        }
        Ok(())
    }

    /// A frame's directory.
    pub fn directory(&self, frame: &Frame) -> Result<Vec<u8>, Flaw> {
        frame.directory(&self.window(frame.offset, HEADER + u64::from(frame.header.directory_size))?).map(Vec::from)
    }

    /// A frame's body, unpacked.
    pub fn body(&self, frame: &Frame) -> Result<Vec<u8>, Flaw> {
        let bytes = self.window(frame.offset, frame.header.size())?;
        let stored = frame.stored_body(&bytes)?;
        let size = frame.header.body_size as usize;
        let body = match frame.header.packing {
            PLAIN => Some(stored.to_vec()),
            ZSTD => zstd::bulk::decompress(stored, size).ok(),
            _ => return Err(Flaw::Unknown),
        };
        body.filter(|body| body.len() == size).ok_or(Flaw::Malformed("a frame does not unpack to its stated size"))
    }
}
