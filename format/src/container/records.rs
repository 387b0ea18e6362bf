//! The records in a frame's body: each is an envelope, which any reader can step over, round a payload.

use super::codec::{put, put_number, take, take_few, take_number};
use super::error::Flaw;
use super::frame::{Draft, Header, kind};
use super::limits;
use crate::{CallIndex, Enter, Function, MOST_PARAMS, Record, Return, Time, Value};
use std::io;
use std::ops::Range;

const ORIGIN: u64 = 0;
const PROCESS: u64 = 1;
const DEVICE: u64 = 2;
const ENTER: u64 = 3;
const RETURN: u64 = 4;
const FACT: u64 = 5;
const LIMITATION: u64 = 6;
const PROCESS_END: u64 = 7;
const END: u64 = 8;

/// The bits of a tag below its kind.
const OPTIONAL: u64 = 1;
const NAMES_CALL: u64 = 2;
const TIMED: u64 = 4;
const KIND_SHIFT: u32 = 3;

/// The frame of records that is being written.
#[derive(Default)]
pub struct Encoder {
    body: Vec<u8>,
    first: u64,
    oldest: u64,
    calls: u64,
    clock: u64,
}

impl Encoder {
    /// The bytes so far.
    pub fn size(&self) -> usize {
        self.body.len()
    }

    /// Appends an entry.
    pub fn enter(&mut self, enter: &Enter) -> io::Result<CallIndex> {
        let Enter { function, process, thread, time, args, kernel } = enter;
        if Function::by_id(*function).is_none_or(|function| function.params.len() != args.len()) {
            return Err(refusal("a call does not have its function's arguments"));
        }
        self.append(ENTER, None, *time, |out| put(out, &(function, process, thread, args, kernel)))?;
        self.calls += 1;
        Ok(CallIndex(self.calls - 1))
    }

    /// Appends any record.
    pub fn record(&mut self, record: &Record) -> io::Result<()> {
        match record {
            Record::Origin(origin) => self.append(ORIGIN, None, None, |out| put(out, origin)),
            Record::Process(process) => self.append(PROCESS, None, None, |out| put(out, process)),
            Record::Device(device) => self.append(DEVICE, None, None, |out| put(out, device)),
            Record::Enter(enter) => self.enter(enter).map(drop),
            Record::Return(call, returned) => self.returned(*call, returned),
            Record::Fact(call, fact) => self.append(FACT, Some(*call), None, |out| put(out, fact)),
            Record::Limitation(limitation) => self.append(LIMITATION, None, None, |out| put(out, limitation)),
            Record::ProcessEnd(process, end) => self.append(PROCESS_END, None, None, |out| put(out, &(process, end))),
            Record::End(end) => self.append(END, None, None, |out| put(out, end)),
        }
    }

    /// Appends a return.
    pub fn returned(&mut self, call: CallIndex, Return { status, time, result, outputs }: &Return) -> io::Result<()> {
        self.append(RETURN, Some(call), *time, |out| {
            if !(status.is_success() && matches!(result, Value::Null) && outputs.is_empty()) {
                put(out, &(status, result, outputs));
            }
        })
    }

    /// Appends one record, or nothing if it fails.
    #[inline]
    fn append(
        &mut self,
        kind: u64,
        call: Option<CallIndex>,
        time: Option<Time>,
        payload: impl FnOnce(&mut Vec<u8>),
    ) -> io::Result<()> {
        if call.is_some_and(|call| call.0 >= self.calls) {
            return Err(refusal("a record names a call that has not been entered"));
        }
        let (start, out) = (self.body.len(), &mut self.body);
        put_number(out, kind << KIND_SHIFT | call.map_or(0, |_| NAMES_CALL) | time.map_or(0, |_| TIMED));
        if let Some(call) = call {
            put_number(out, self.calls - 1 - call.0);
        }
        if let Some(time) = time {
            put(out, &(time.0.wrapping_sub(self.clock) as i64));
        }
        // Nearly every size takes one byte, which is filled in afterwards.
        let size_at = out.len();
        out.push(0);
        payload(out);
        let (end, size) = (out.len(), out.len() - size_at - 1);
        if size > limits::RECORD {
            out.truncate(start);
            return Err(refusal("a record is past the limit on its size"));
        }
        put_number(out, size as u64);
        if out.len() == end + 1 {
            out.swap_remove(size_at);
        } else {
            let size = out.split_off(end);
            out.splice(size_at..=size_at, size);
        }
        self.oldest = call.map_or(self.oldest, |call| call.0.min(self.oldest));
        self.clock = time.map_or(self.clock, |time| time.0);
        Ok(())
    }

    /// Takes the frame, unless it is empty, and begins the next.
    pub fn close(&mut self) -> Option<Draft> {
        if self.body.is_empty() {
            return None;
        }
        let mut header = Header::new(kind::RECORDS, self.first, (self.calls - self.first) as usize);
        header.oldest = self.oldest;
        (self.first, self.oldest, self.clock) = (self.calls, self.calls, 0);
        Some(Draft { header, directory: Vec::new(), body: std::mem::take(&mut self.body) })
    }
}

fn refusal(why: &'static str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, why)
}

/// What is known of a record before its payload is decoded.
#[derive(Clone)]
pub struct Envelope {
    tag: u64,
    /// The call that it names, or else `before`.
    pub call: CallIndex,
    /// The count of entries that precede it.
    pub before: CallIndex,
    time: Time,
    /// Where its payload lies.
    pub payload: Range<u32>,
}

impl Envelope {
    /// Whether it is an entry, which is that of `call`.
    pub fn is_entry(&self) -> bool {
        self.tag >> KIND_SHIFT == ENTER
    }

    /// Whether it says something of an earlier entry.
    pub fn names_call(&self) -> bool {
        self.tag & NAMES_CALL != 0
    }

    /// Its payload, given the bytes that hold it.
    pub fn payload<'a>(&self, bytes: &'a [u8]) -> &'a [u8] {
        &bytes[self.payload.start as usize..self.payload.end as usize]
    }

    /// The record, unless it is an optional one that this version does not know.
    pub fn open(&self, bytes: &[u8]) -> Result<Option<Record>, Flaw> {
        match self.decode(&mut self.payload(bytes)) {
            Err(Flaw::Unknown) if self.tag & OPTIONAL != 0 => Ok(None),
            record => record.map(Some),
        }
    }

    /// Bytes that follow the known fields are a later version's, and are ignored.
    fn decode(&self, payload: &mut &[u8]) -> Result<Record, Flaw> {
        let time = (self.tag & TIMED != 0).then_some(self.time);
        Ok(match (self.tag >> KIND_SHIFT, self.names_call()) {
            (ORIGIN, false) => Record::Origin(take(payload)?),
            (PROCESS, false) => Record::Process(take(payload)?),
            (DEVICE, false) => Record::Device(take(payload)?),
            (ENTER, false) => {
                let (function, process, thread) = take(payload)?;
                let params = Function::by_id(function).ok_or(Flaw::Unknown)?.params;
                let (args, kernel) = (take_few(payload, MOST_PARAMS)?, take(payload)?);
                if args.len() != params.len() {
                    return Err(Flaw::Malformed("a call does not have its function's arguments"));
                }
                args.iter().try_for_each(check_strings)?;
                Record::Enter(Enter { function, process, thread, time, args, kernel })
            }
            (RETURN, true) if payload.is_empty() => Record::Return(self.call, Return { time, ..Return::default() }),
            (RETURN, true) => {
                let (status, result) = take(payload)?;
                let outputs = take_few(payload, MOST_PARAMS)?;
                outputs.iter().map(|(_, value)| value).chain([&result]).try_for_each(check_strings)?;
                Record::Return(self.call, Return { status, time, result, outputs })
            }
            // A fact that cannot be decoded is taken for a variant that came later.
            (FACT, true) => Record::Fact(
                self.call,
                take(payload).map_err(|flaw| match flaw {
                    Flaw::Malformed(_) => Flaw::Unknown,
                    other => other,
                })?,
            ),
            (LIMITATION, false) => Record::Limitation(take(payload)?),
            (PROCESS_END, false) => Record::ProcessEnd(take(payload)?, take(payload)?),
            (END, false) => Record::End(take(payload)?),
            _ => return Err(Flaw::Unknown),
        })
    }
}

/// An absent string takes one byte in a file, and dozens in memory.
fn check_strings(value: &Value) -> Result<(), Flaw> {
    let count = match value {
        Value::Texts(texts) => texts.len(),
        Value::Blobs(blobs) => blobs.len(),
        _ => 0,
    };
    if count > limits::STRINGS { Err(Flaw::Limit("the strings of an argument")) } else { Ok(()) }
}

/// Visits the envelopes in a frame's body, and checks them against its header.
pub fn walk(header: &Header, body: &[u8], mut visit: impl FnMut(Envelope) -> Result<(), Flaw>) -> Result<(), Flaw> {
    let (mut rest, mut calls, mut clock) = (body, header.first, 0u64);
    let mut records = 0;
    while !rest.is_empty() {
        records += 1;
        if records > limits::FRAME_RECORDS {
            return Err(Flaw::Limit("the records of a frame"));
        }
        let tag = take_number(&mut rest)?;
        let mut call = calls;
        if tag & NAMES_CALL != 0 {
            let named = calls.checked_sub(take_number(&mut rest)?.saturating_add(1));
            let named = named.filter(|&named| named >= header.oldest);
            call = named.ok_or(Flaw::Malformed("a record names a call that its frame rules out"))?;
        }
        if tag & TIMED != 0 {
            clock = clock.wrapping_add_signed(take(&mut rest)?);
        }
        let size = take_number(&mut rest)?;
        if size > limits::RECORD as u64 {
            return Err(Flaw::Limit("the size of a record"));
        }
        let start = (body.len() - rest.len()) as u32;
        rest = rest.get(size as usize..).ok_or(Flaw::Malformed("a record runs past its frame"))?;
        let payload = start..start + size as u32;
        let envelope = Envelope { tag, call: CallIndex(call), before: CallIndex(calls), time: Time(clock), payload };
        if envelope.is_entry() {
            if tag & (OPTIONAL | NAMES_CALL) != 0 {
                return Err(Flaw::Malformed("an entry is optional, or names a call"));
            }
            calls += 1;
        }
        visit(envelope)?;
    }
    if calls == header.end() { Ok(()) } else { Err(Flaw::Malformed("a frame does not hold the calls that it states")) }
}
