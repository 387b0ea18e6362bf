//! The list of a trace's frames, with its summary: loaded from the end of the file, or rebuilt from the frames.

use super::error::{Damage, Flaw};
use super::frame::{Frame, Header, MappedFile, PREAMBLE, PendingFrame, kind};
use super::summary::{Summary, SummaryBuilder};
use super::{codec, limits, records};
use crate::{CallIndex, Record};

/// The last bytes of a closed file, which follow the index frame's offset.
const CLOSING: &[u8; 8] = b"CLTRINDX";
const TRAILER: u64 = 16;

/// The frames that can be read, and what they hold.
#[derive(Default)]
pub struct Index {
    pub frames: Vec<Frame>,
    /// Those of each kind.
    pub record_frames: Vec<Frame>,
    pub block_frames: Vec<Frame>,
    pub summary: Summary,
    /// Why the frames end where they do, unless the file was closed there.
    pub damage: Option<Damage>,
}

/// The index frame for a file. Where it would be past the limit it is left empty, and readers rebuild it.
pub fn to_frame(frames: &[Frame], summary: &Summary) -> PendingFrame {
    let mut body = Vec::new();
    codec::put(&mut body, &(frames.iter().map(|frame| frame.header).collect::<Vec<_>>(), summary));
    if body.len() > limits::FRAME {
        body.clear();
    }
    PendingFrame { header: Header::new(kind::INDEX, 0, 0), directory: Vec::new(), body }
}

/// The bytes that follow an index frame at this offset.
pub fn trailer(offset: u64) -> Vec<u8> {
    [offset.to_le_bytes(), *CLOSING].concat()
}

/// The index frame of a file that was closed, and is intact from that frame on.
fn find(mapped: &MappedFile) -> Option<Frame> {
    let end = mapped.size.checked_sub(TRAILER)?;
    let bytes = mapped.window(end, TRAILER).ok()?;
    let frame = mapped.frame(u64::from_le_bytes(*bytes.strip_suffix(CLOSING)?.first_chunk()?)).ok()?;
    let closes = frame.header.kind == kind::INDEX && frame.offset + frame.header.size() == end;
    (closes && mapped.verify(&[frame]).is_ok()).then_some(frame)
}

impl Index {
    /// The index that the file holds, if it is intact and accounts for every byte.
    pub fn load(mapped: &MappedFile, version: u16) -> Option<Self> {
        let frame = find(mapped)?;
        let (headers, summary): (Vec<Header>, Summary) = codec::take(&mut &*mapped.body(&frame).ok()?).ok()?;
        let mut index = Self::default();
        for header in headers {
            index.check_next(&header).ok()?;
            index.push(header);
        }
        let whole = index.end() == frame.offset && index.calls() == summary.calls && summary.end.is_some();
        whole.then(|| Self { summary: summary.of_file(version, mapped.size, &index.frames), ..index })
    }

    /// Reads the frames up to the first damage. Blocks are checked only where they begin before `verify_until`.
    pub fn rebuild(mapped: &MappedFile, version: u16, verify_until: u64) -> Self {
        let (mut index, mut builder, mut described) = (Self::default(), SummaryBuilder::default(), 0);
        let flaw = loop {
            if builder.summary.end.is_some() {
                break find(mapped).is_none_or(|frame| frame.offset != index.end()).then_some(Flaw::Index);
            }
            let scanned = mapped.frame(index.end()).and_then(|frame| {
                index.check_next(&frame.header)?;
                if frame.header.kind == kind::RECORDS {
                    summarise(&frame.header, &mapped.body(&frame)?, &mut builder, &mut described)?;
                } else if frame.offset < verify_until {
                    mapped.verify(&[frame])?;
                }
                Ok(frame.header)
            });
            match scanned {
                Ok(header) => index.push(header),
                Err(flaw) => break Some(flaw),
            }
        };
        index.damage = flaw.map(|flaw| Damage { offset: index.end(), call: CallIndex(index.calls()), flaw });
        Self { summary: builder.finish().of_file(version, mapped.size, &index.frames), ..index }
    }

    /// Where the last frame ends.
    pub fn end(&self) -> u64 {
        self.frames.last().map_or(PREAMBLE, |frame| frame.offset + frame.header.size())
    }

    fn calls(&self) -> u64 {
        self.record_frames.last().map_or(0, |frame| frame.header.end())
    }

    pub fn blocks(&self) -> u64 {
        self.block_frames.last().map_or(0, |frame| frame.header.end())
    }

    /// Checks that this frame can come next.
    fn check_next(&self, header: &Header) -> Result<(), Flaw> {
        header.check_limits()?;
        match header.kind {
            kind::RECORDS if header.first == self.calls() => Ok(()),
            kind::BLOCKS if header.first == self.blocks() && header.count > 0 => Ok(()),
            kind::RECORDS | kind::BLOCKS | kind::INDEX => Err(Flaw::Malformed("a frame is out of order")),
            other if other & kind::OPTIONAL != 0 => Ok(()),
            _ => Err(Flaw::Unknown),
        }
    }

    fn push(&mut self, header: Header) {
        let frame = Frame { offset: self.end(), header };
        self.frames.push(frame);
        self.record_frames.extend((header.kind == kind::RECORDS).then_some(frame));
        self.block_frames.extend((header.kind == kind::BLOCKS).then_some(frame));
    }
}

/// Adds all of a frame's records or, since a frame is kept or lost whole, none. `described` counts the bytes
/// that [`limits::DESCRIPTIONS`] limits.
fn summarise(header: &Header, body: &[u8], builder: &mut SummaryBuilder, described: &mut usize) -> Result<(), Flaw> {
    records::walk(header, body, |record| {
        let strings = match record.open(body)? {
            Some(Record::Origin(origin)) => {
                origin.command.len() + 2 * origin.environment.len() + origin.derivation.len()
            }
            Some(Record::Process(process)) => process.command.len() + 4,
            Some(Record::Device(device)) => device.platform.0.len() + device.info.0.len() + 2,
            Some(Record::Limitation(_)) => 2,
            _ => return Ok(()),
        };
        *described += record.payload.len() + 32 * strings;
        let too_many = Flaw::Limit("descriptions of processes, devices and limitations");
        if *described > limits::DESCRIPTIONS { Err(too_many) } else { Ok(()) }
    })?;
    records::walk(header, body, |record| {
        record.open(body)?.inspect(|record| builder.record(record));
        Ok(())
    })
}
