//! Takes traces apart and puts them together with valid checksums, whatever they hold.
//!
//! It follows docs/format.md and shares no code with the product's reader, so it also tests that page.

pub const RECORDS: u16 = 1;
pub const BLOCKS: u16 = 2;
pub const INDEX: u16 = 3;

pub const OPTIONAL: u64 = 1;
pub const NAMES_CALL: u64 = 2;
pub const TIMED: u64 = 4;
pub const ENTER: u64 = 3 << 3;

/// The bytes of an unsigned number.
pub fn number(value: u64) -> Vec<u8> {
    let (mark, size) = match value {
        0..251 => return vec![value as u8],
        251..=0xFFFF => (251, 2),
        0x1_0000..=0xFFFF_FFFF => (252, 4),
        _ => (253, 8),
    };
    [&[mark], &value.to_le_bytes()[..size]].concat()
}

fn take_fixed(bytes: &mut &[u8], size: usize) -> Option<u64> {
    Some(bytes.split_off(..size)?.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte)))
}

fn take_number(bytes: &mut &[u8]) -> Option<u64> {
    match take_fixed(bytes, 1)? {
        mark @ 251..=253 => take_fixed(bytes, 2 << (mark - 251)),
        short => Some(short),
    }
}

#[derive(Clone, Default)]
pub struct Record {
    pub tag: u64,
    pub distance: u64,
    pub time: u64,
    pub payload: Vec<u8>,
}

impl Record {
    fn take(bytes: &mut &[u8]) -> Option<Self> {
        let tag = take_number(bytes)?;
        let mut field = |bit| if tag & bit == 0 { Some(0) } else { take_number(bytes) };
        let (distance, time) = (field(NAMES_CALL)?, field(TIMED)?);
        let size = take_number(bytes)? as usize;
        Some(Self { tag, distance, time, payload: bytes.split_off(..size)?.to_vec() })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let field = |bit, value| if self.tag & bit == 0 { Vec::new() } else { number(value) };
        let (distance, time) = (field(NAMES_CALL, self.distance), field(TIMED, self.time));
        [&number(self.tag)[..], &distance, &time, &number(self.payload.len() as u64), &self.payload].concat()
    }
}

#[derive(Clone, Default)]
pub struct Frame {
    pub kind: u16,
    pub directory: Vec<u8>,
    /// The body is these records, then those bytes. An index's bytes are only its summary.
    pub records: Vec<Record>,
    pub bytes: Vec<u8>,
    /// The blocks in it. Its calls are counted.
    pub blocks: u64,
    pub is_packed: bool,
    /// A false size for the body.
    pub claimed_size: Option<u64>,
}

impl Frame {
    fn take(bytes: &mut &[u8]) -> Option<Self> {
        let fields: Vec<_> = WIDTHS.iter().chain(&[4]).map(|&size| take_fixed(bytes, size)).collect::<Option<_>>()?;
        let (kind, directory) = (fields[0] as u16, bytes.split_off(..fields[2] as usize)?.to_vec());
        let stored = bytes.split_off(..fields[3] as usize)?;
        let body = if fields[1] == 1 { zstd::bulk::decompress(stored, 1 << 21).ok()? } else { stored.to_vec() };
        let (mut rest, mut records) = (&body[..], Vec::new());
        if kind == RECORDS {
            records.extend(std::iter::from_fn(|| Record::take(&mut rest)));
        } else if kind == INDEX {
            for _ in 0..take_number(&mut rest)?.checked_mul(WIDTHS.len() as u64)? {
                take_number(&mut rest)?;
            }
        }
        let blocks = if kind == BLOCKS { fields[7] } else { 0 };
        Some(Self { kind, directory, records, bytes: rest.to_vec(), blocks, ..Self::default() })
    }
}

/// The widths of a header's fields, but for its own checksum.
const WIDTHS: [usize; 10] = [2, 2, 4, 4, 4, 8, 8, 4, 4, 4];

/// The frames of a trace, as far as they can be made out. No checksum is looked at.
pub fn take_apart(trace: &[u8]) -> Vec<Frame> {
    let mut rest = trace.get(20..).unwrap_or_default();
    std::iter::from_fn(|| Frame::take(&mut rest)).collect()
}

/// A trace of these frames, which claims to be written by one version and to need another.
pub fn assemble(frames: &[Frame], written: u16, needed: u16) -> Vec<u8> {
    let sum = |bytes: &[u8]| crc32fast::hash(bytes);
    let mut trace = [&b"\x89CLTRACE\r\n\x1a\n"[..], &written.to_le_bytes(), &needed.to_le_bytes()].concat();
    trace.extend(sum(&trace).to_le_bytes());
    let (mut calls, mut blocks, mut listed) = (0u64, 0, Vec::new());
    for (at, frame) in frames.iter().enumerate() {
        let (first, mut oldest, mut body) = (calls, calls, Vec::new());
        for record in &frame.records {
            if record.tag & NAMES_CALL != 0 {
                oldest = oldest.min(calls.saturating_sub(record.distance).saturating_sub(1));
            }
            calls += u64::from(record.tag & !7 == ENTER);
            body.extend(record.to_bytes());
        }
        let [first, oldest, count] = match frame.kind {
            RECORDS => [first, oldest, calls - first],
            BLOCKS => [blocks, blocks, frame.blocks],
            _ => [0; 3],
        };
        blocks += frame.blocks;
        if frame.kind == INDEX {
            body.extend([&number(at as u64)[..], &listed].concat());
        }
        body.extend(&frame.bytes);
        let size = frame.claimed_size.unwrap_or(body.len() as u64);
        let stored = if frame.is_packed { zstd::bulk::compress(&body, 1).expect("zstd takes any bytes") } else { body };
        let sizes = [frame.directory.len() as u64, stored.len() as u64, size];
        let sums = [sum(&frame.directory).into(), sum(&stored).into()];
        let fields =
            [&[frame.kind.into(), frame.is_packed.into()][..], &sizes, &[first, oldest, count], &sums].concat();
        listed.extend(fields.iter().copied().flat_map(number));

        let fixed = fields.iter().zip(WIDTHS).flat_map(|(field, width)| field.to_le_bytes().into_iter().take(width));
        let (header, offset) = (fixed.collect::<Vec<_>>(), (trace.len() as u64).to_le_bytes());
        let header_sum = sum(&[&offset[..], &header].concat()).to_le_bytes();
        trace.extend([&header[..], &header_sum, &frame.directory, &stored].concat());
        if frame.kind == INDEX {
            trace.extend([offset, *b"CLTRINDX"].concat());
        }
    }
    trace
}
