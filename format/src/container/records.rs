//! Encodes and decodes the records in a frame's body. Each has a header, by which any reader can skip its payload.

use super::codec::{BYTES, NUMBER, OBJECT, ShortRecords};
use super::codec::{ONE_BYTE, put, put_name, put_number, put_signed, put_value};
use super::codec::{take, take_list, take_name, take_number, take_signed, take_value};
use super::error::Flaw;
use super::frame::{Header, PendingFrame, kind};
use super::limits;
use crate::{CallIndex, Enter, Fact, Function, FunctionId, MAX_PARAMS, ProcessId, Record, Return};
use crate::{Contents, Moment, ThreadId, Time, Value};
use crate::{ObjectId, functions::clSetKernelArg};
use std::io;
use std::ops::Range;

/// The kinds of record, as they stand in a tag.
const ORIGIN: u64 = 0;
const PROCESS: u64 = 1 << 3;
const DEVICE: u64 = 2 << 3;
const ENTER: u64 = 3 << 3;
const RETURN: u64 = 4 << 3;
const FACT: u64 = 5 << 3;
const LIMITATION: u64 = 6 << 3;
const PROCESS_END: u64 = 7 << 3;
const END: u64 = 8 << 3;
/// The snapshot before a sampled launch. As a fact, older readers would copy it into memory that launches have written,
/// and so hide their faults. They skip this record, and see a `host` trace.
const SAMPLE_INPUT: u64 = 9 << 3;

/// The bits of a tag below its kind.
const OPTIONAL: u64 = 1;
const NAMES_CALL: u64 = 2;
const TIMED: u64 = 4;
const FLAGS: u64 = OPTIONAL | NAMES_CALL | TIMED;

/// The frame of records that is being written.
#[derive(Default)]
pub struct RecordEncoder {
    body: Vec<u8>,
    first: u64,
    oldest: u64,
    calls: u64,
    clock: u64,
    /// Whether the origin says [`Contents::Host`].
    is_host: bool,
}

impl RecordEncoder {
    /// The bytes so far.
    #[inline]
    pub fn size(&self) -> usize {
        self.body.len()
    }

    /// Appends an entry.
    #[inline(always)]
    pub fn enter(&mut self, enter: &Enter) -> io::Result<CallIndex> {
        let Enter { function, process, thread, time, args, kernel } = enter;
        if Function::by_id(*function).is_none_or(|function| function.params.len() != args.len()) {
            return Err(invalid("a call does not have its function's arguments"));
        }
        self.append(ENTER, None, *time, |out| {
            for number in [function.0.into(), process.0.into(), thread.0.into(), args.len() as u64] {
                put_number(out, number);
            }
            args.iter().for_each(|value| put_value(out, value));
            put_name(out, kernel.as_ref());
        })?;
        self.calls += 1;
        Ok(CallIndex(self.calls - 1))
    }

    /// Appends what [`Self::enter`] and [`Self::returned`] would for a `clSetKernelArg` of a few bytes that succeeded.
    #[inline(always)]
    pub fn set_kernel_arg(
        &mut self,
        process: ProcessId,
        thread: ThreadId,
        kernel: ObjectId,
        index: u32,
        value: &[u8],
    ) -> io::Result<CallIndex> {
        if value.len() > 8 {
            return Err(invalid("an argument is too long for a short record"));
        }
        let (mut out, size) = (ShortRecords::after(&mut self.body), value.len() as u8);
        out.put([ENTER as u8, 0]);
        out.put_number(clSetKernelArg.id.0.into());
        out.put_number(process.0.into());
        out.put_number(thread.0.into());
        out.put([clSetKernelArg.params.len() as u8, OBJECT]);
        out.put_number(kernel.0);
        out.put([NUMBER]);
        out.put_number(index.into());
        out.put([NUMBER, size, BYTES, size]);
        match *value {
            [a, b, c, d] => out.put([a, b, c, d]),
            _ => value.iter().for_each(|byte| out.put([*byte])),
        }
        let no_kernel_name = 0;
        out.put([no_kernel_name]);
        out.set_size_at(1);
        // The return names the last call, and has no payload.
        out.put([(RETURN | NAMES_CALL) as u8, 0, 0]);
        let end = out.end();
        self.body.truncate(end);
        self.calls += 1;
        Ok(CallIndex(self.calls - 1))
    }

    /// Appends any record.
    pub fn record(&mut self, record: &Record) -> io::Result<()> {
        match record {
            Record::Origin(origin) => {
                self.is_host = origin.contents == Contents::Host;
                self.append(ORIGIN, None, None, |out| put(out, origin))
            }
            Record::Process(process) => self.append(PROCESS, None, None, |out| put(out, process)),
            Record::Device(device) => self.append(DEVICE, None, None, |out| put(out, device)),
            Record::Enter(enter) => self.enter(enter).map(drop),
            Record::Return(call, returned) => self.returned(*call, returned),
            Record::Fact(call, Fact::Snapshot(input)) if self.is_host && input.moment == Moment::Before => {
                self.append(SAMPLE_INPUT | OPTIONAL, Some(*call), None, |out| put(out, input))
            }
            Record::Fact(call, fact) => {
                // A reader that does not know this fact can do without it.
                let tag = if matches!(fact, Fact::Printed(_) | Fact::Reused(_) | Fact::DuringExit | Fact::Unwound(_)) {
                    FACT | OPTIONAL
                } else {
                    FACT
                };
                self.append(tag, Some(*call), None, |out| put(out, fact))
            }
            Record::Limitation(limitation) => self.append(LIMITATION, None, None, |out| put(out, limitation)),
            Record::ProcessEnd(process, end) => self.append(PROCESS_END, None, None, |out| put(out, &(process, end))),
            Record::End(end) => self.append(END, None, None, |out| put(out, end)),
        }
    }

    /// Appends a return.
    #[inline(always)]
    pub fn returned(&mut self, call: CallIndex, Return { status, time, result, outputs }: &Return) -> io::Result<()> {
        self.append(RETURN, Some(call), *time, |out| {
            if !(status.is_success() && matches!(result, Value::Null) && outputs.is_empty()) {
                put_signed(out, i64::from(status.0) as u64);
                put_value(out, result);
                put_number(out, outputs.len() as u64);
                for (at, value) in outputs {
                    out.push(*at);
                    put_value(out, value);
                }
            }
        })
    }

    /// Appends one record, or nothing if it fails.
    #[inline(always)]
    fn append(
        &mut self,
        tag: u64,
        call: Option<CallIndex>,
        time: Option<Time>,
        payload: impl FnOnce(&mut Vec<u8>),
    ) -> io::Result<()> {
        if call.is_some_and(|call| call.0 >= self.calls) {
            return Err(invalid("a record names a call that has not been entered"));
        }
        let (start, out) = (self.body.len(), &mut self.body);
        put_number(out, tag | call.map_or(0, |_| NAMES_CALL) | time.map_or(0, |_| TIMED));
        if let Some(call) = call {
            put_number(out, self.calls - 1 - call.0);
        }
        if let Some(time) = time {
            put_signed(out, time.0.wrapping_sub(self.clock));
        }
        // Nearly every size takes one byte, which is filled in afterwards.
        let size_at = out.len();
        out.push(0);
        payload(out);
        let size = out.len() - size_at - 1;
        if size > limits::RECORD {
            out.truncate(start);
            return Err(invalid("a record is past the limit on its size"));
        }
        if size < ONE_BYTE {
            out[size_at] = size as u8;
        } else {
            let mut bytes = Vec::new();
            put_number(&mut bytes, size as u64);
            out.splice(size_at..=size_at, bytes);
        }
        self.oldest = call.map_or(self.oldest, |call| call.0.min(self.oldest));
        self.clock = time.map_or(self.clock, |time| time.0);
        Ok(())
    }

    /// Takes the frame, unless it is empty, and begins the next.
    pub fn close(&mut self) -> Option<PendingFrame> {
        if self.body.is_empty() {
            return None;
        }
        let mut header = Header::new(kind::RECORDS, self.first, (self.calls - self.first) as usize);
        header.oldest = self.oldest;
        (self.first, self.oldest, self.clock) = (self.calls, self.calls, 0);
        let capacity = self.body.len().min(1 << 20) + 1024;
        let body = std::mem::replace(&mut self.body, Vec::with_capacity(capacity));
        Some(PendingFrame { header, directory: Vec::new(), body })
    }
}

fn invalid(why: &'static str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, why)
}

/// What is known of a record before its payload is decoded.
#[derive(Clone)]
pub struct RecordHeader {
    tag: u64,
    /// The call that it names, or else `before`.
    pub call: CallIndex,
    /// The count of entries that precede it.
    pub before: CallIndex,
    time: Time,
    /// Where its payload lies.
    pub payload: Range<u32>,
}

impl RecordHeader {
    /// Whether it is an entry, which is that of `call`.
    pub fn is_entry(&self) -> bool {
        self.tag & !FLAGS == ENTER
    }

    /// Whether it is a return with `CL_SUCCESS`, and with no result or output.
    #[inline]
    pub fn is_plain_return(&self) -> bool {
        self.tag & !(OPTIONAL | TIMED) == RETURN | NAMES_CALL && self.payload.is_empty()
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
        Ok(match (self.tag & !FLAGS, self.names_call()) {
            (ORIGIN, false) => Record::Origin(take(payload)?),
            (PROCESS, false) => Record::Process(take(payload)?),
            (DEVICE, false) => Record::Device(take(payload)?),
            (ENTER, false) => {
                let function = FunctionId(take_number(payload)?);
                let (process, thread) = (ProcessId(take_number(payload)?), ThreadId(take_number(payload)?));
                let params = Function::by_id(function).ok_or(Flaw::Unknown)?.params;
                let (args, kernel) = (take_list(payload, MAX_PARAMS, take_value)?, take_name(payload)?);
                if args.len() != params.len() {
                    return Err(Flaw::Malformed("a call does not have its function's arguments"));
                }
                Record::Enter(Enter { function, process, thread, time, args, kernel })
            }
            (RETURN, true) if payload.is_empty() => Record::Return(self.call, Return { time, ..Return::default() }),
            (RETURN, true) => {
                let (status, result) = (take(payload)?, take_value(payload)?);
                let outputs = take_list(payload, MAX_PARAMS, |bytes| Ok((take(bytes)?, take_value(bytes)?)))?;
                Record::Return(self.call, Return { status, time, result, outputs })
            }
            // A fact that cannot be decoded is taken for a variant that came later.
            (FACT, true) => match take(payload) {
                Err(Flaw::Malformed(_)) => return Err(Flaw::Unknown),
                fact => Record::Fact(self.call, fact?),
            },
            (SAMPLE_INPUT, true) => Record::Fact(self.call, Fact::Snapshot(take(payload)?)),
            (LIMITATION, false) => Record::Limitation(take(payload)?),
            (PROCESS_END, false) => Record::ProcessEnd(take(payload)?, take(payload)?),
            (END, false) => Record::End(take(payload)?),
            _ => return Err(Flaw::Unknown),
        })
    }
}

/// Visits the records in a frame's body, and checks them against its header.
pub fn walk(header: &Header, body: &[u8], mut visit: impl FnMut(RecordHeader) -> Result<(), Flaw>) -> Result<(), Flaw> {
    let (mut rest, mut calls, mut clock) = (body, header.first, 0u64);
    let mut records = 0;
    while !rest.is_empty() {
        records += 1;
        if records > limits::FRAME_RECORDS {
            return Err(Flaw::Limit("the records of a frame"));
        }
        let tag: u64 = take_number(&mut rest)?;
        let mut call = calls;
        if tag & NAMES_CALL != 0 {
            let named = calls.checked_sub(take_number::<u64>(&mut rest)?.saturating_add(1));
            let named = named.filter(|&named| named >= header.oldest);
            call = named.ok_or(Flaw::Malformed("a record names a call outside its frame's range"))?;
        }
        if tag & TIMED != 0 {
            clock = clock.wrapping_add(take_signed(&mut rest)?);
        }
        let size: u64 = take_number(&mut rest)?;
        if size > limits::RECORD as u64 {
            return Err(Flaw::Limit("the size of a record"));
        }
        let start = (body.len() - rest.len()) as u32;
        rest = rest.get(size as usize..).ok_or(Flaw::Malformed("a record runs past its frame"))?;
        let payload = start..start + size as u32;
        let record = RecordHeader { tag, call: CallIndex(call), before: CallIndex(calls), time: Time(clock), payload };
        if record.is_entry() {
            if tag & (OPTIONAL | NAMES_CALL) != 0 {
                return Err(Flaw::Malformed("a call's first record has invalid flags"));
            }
            calls += 1;
        }
        visit(record)?;
    }
    if calls == header.end() { Ok(()) } else { Err(Flaw::Malformed("a frame does not hold the calls that it states")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fast_path_for_an_argument_gives_the_same_records() {
        let (mut fast, mut general) = (RecordEncoder::default(), RecordEncoder::default());
        let numbers = [0, 250, 251, 0xFFFF, 0x1_0000, u32::MAX.into(), u64::MAX];
        for (number, size) in numbers.into_iter().zip([0, 1, 2, 4, 3, 7, 8]) {
            let (process, thread, kernel) = (ProcessId(number as u32), ThreadId(number as u32), ObjectId(number));
            let (index, value) = (number as u32, &[9, 8, 7, 6, 5, 4, 3, 2][..size]);
            let numbers = [index.into(), size as u64].map(Value::Number);
            let args = [&[Value::Object(kernel)], &numbers[..], &[Value::Bytes(value.into())]].concat();
            let enter = Enter { function: clSetKernelArg.id, process, thread, time: None, args, kernel: None };
            let call = general.enter(&enter).unwrap();
            general.returned(call, &Return::default()).unwrap();
            assert_eq!(fast.set_kernel_arg(process, thread, kernel, index, value).unwrap(), call);
        }
        assert_eq!((fast.body, fast.oldest), (general.body, general.oldest));
    }
}
