//! The list of a trace's frames, with its summary: loaded from the end of the file, or rebuilt from the frames.

use super::error::{Damage, Flaw};
use super::frame::{Draft, Frame, Header, PREAMBLE, Source, kind};
use super::summary::{Summary, Tally};
use super::{codec, limits, records};
use crate::{CallIndex, Record};

/// The last bytes of a closed file, which follow the index frame's offset.
const CLOSING: &[u8; 8] = b"CLTRINDX";
const TRAILER: u64 = 16;

/// The frames that can be read, and what they hold.
#[derive(Default)]
pub struct Index {
    pub frames: Vec<Frame>,
    pub summary: Summary,
    /// Why the frames end where they do, unless the file was closed there.
    pub damage: Option<Damage>,
    calls: u64,
    pub blocks: u64,
}

/// The index frame for a file. Where it would be past the limit it is left empty, and readers rebuild it.
pub fn draft(frames: &[Frame], summary: &Summary) -> Draft {
    let mut body = Vec::new();
    codec::put(&mut body, &(frames.iter().map(|frame| frame.header).collect::<Vec<_>>(), summary));
    if body.len() > limits::FRAME {
        body.clear();
    }
    Draft { header: Header::new(kind::INDEX, 0, 0), directory: Vec::new(), body }
}

/// The bytes that follow an index frame at this offset.
pub fn trailer(offset: u64) -> Vec<u8> {
    [offset.to_le_bytes(), *CLOSING].concat()
}

/// The index frame of a file that was closed, and is intact from that frame on.
fn find(source: &Source) -> Option<Frame> {
    let end = source.size.checked_sub(TRAILER)?;
    let bytes = source.window(end, TRAILER).ok()?;
    let frame = source.frame(u64::from_le_bytes(*bytes.strip_suffix(CLOSING)?.first_chunk()?)).ok()?;
    let closes = frame.header.kind == kind::INDEX && frame.offset + frame.header.size() == end;
    (closes && source.verify(&[frame]).is_ok()).then_some(frame)
}

impl Index {
    /// The index that the file holds, if it is intact and accounts for every byte.
    pub fn load(source: &Source) -> Option<Self> {
        let frame = find(source)?;
        let (headers, summary): (Vec<Header>, Summary) = codec::take(&mut &*source.body(&frame).ok()?).ok()?;
        let mut index = Self { summary, ..Self::default() };
        for header in headers {
            index.admit(&header).ok()?;
            index.push(header);
        }
        let whole = index.end() == frame.offset && index.calls == index.summary.calls && index.summary.end.is_some();
        whole.then_some(index)
    }

    /// Reads the frames up to the first damage. Blocks are checked only where they begin before `verify_until`.
    pub fn rebuild(source: &Source, verify_until: u64) -> Self {
        let (mut index, mut tally, mut described) = (Self::default(), Tally::default(), 0);
        let flaw = loop {
            if tally.summary.end.is_some() {
                break find(source).is_none_or(|frame| frame.offset != index.end()).then_some(Flaw::Index);
            }
            let scanned = source.frame(index.end()).and_then(|frame| {
                index.admit(&frame.header)?;
                if frame.header.kind == kind::RECORDS {
                    tally_frame(&frame.header, &source.body(&frame)?, &mut tally, &mut described)?;
                } else if frame.offset < verify_until {
                    source.verify(&[frame])?;
                }
                Ok(frame.header)
            });
            match scanned {
                Ok(header) => index.push(header),
                Err(flaw) => break Some(flaw),
            }
        };
        index.damage = flaw.map(|flaw| Damage { offset: index.end(), call: CallIndex(index.calls), flaw });
        index.summary = tally.finish();
        index
    }

    /// Where the last frame ends.
    pub fn end(&self) -> u64 {
        self.frames.last().map_or(PREAMBLE, |frame| frame.offset + frame.header.size())
    }

    /// Checks that this frame can come next.
    fn admit(&self, header: &Header) -> Result<(), Flaw> {
        header.check_limits()?;
        match header.kind {
            kind::RECORDS if header.first == self.calls => Ok(()),
            kind::BLOCKS if header.first == self.blocks && header.count > 0 => Ok(()),
            kind::RECORDS | kind::BLOCKS | kind::INDEX => Err(Flaw::Malformed("a frame is out of order")),
            other if other & kind::OPTIONAL != 0 => Ok(()),
            _ => Err(Flaw::Unknown),
        }
    }

    fn push(&mut self, header: Header) {
        match header.kind {
            kind::RECORDS => self.calls = header.end(),
            kind::BLOCKS => self.blocks = header.end(),
            _ => {}
        }
        self.frames.push(Frame { offset: self.end(), header });
    }
}

/// Takes in all of a frame's records or, since a frame is kept or lost whole, none.
fn tally_frame(header: &Header, body: &[u8], tally: &mut Tally, described: &mut usize) -> Result<(), Flaw> {
    records::walk(header, body, |envelope| {
        let strings = match envelope.open(body)? {
            Some(Record::Origin(origin)) => {
                origin.command.len() + 2 * origin.environment.len() + origin.derivation.len()
            }
            Some(Record::Process(process)) => process.command.len() + 4,
            Some(Record::Device(device)) => device.platform.0.len() + device.info.0.len() + 2,
            Some(Record::Limitation(_)) => 2,
            _ => return Ok(()),
        };
        *described += envelope.payload.len() + 32 * strings;
        let too_many = Flaw::Limit("descriptions of processes, devices and limitations");
        if *described > limits::DESCRIPTIONS { Err(too_many) } else { Ok(()) }
    })?;
    records::walk(header, body, |envelope| {
        envelope.open(body)?.inspect(|record| tally.record(record));
        Ok(())
    })
}
