//! Assembles whole calls from records that may lie frames apart.

use super::call_pattern::EncodedCall;
use super::error::{Damage, Flaw};
use super::limits;
use super::records::{self, RecordHeader};
use super::trace::Trace;
use crate::{Blob, Call, CallIndex, Fact, Record};
use std::collections::BTreeMap;

/// Records that were read ahead of the frame in which their calls are entered.
#[derive(Default)]
struct ReadAhead {
    /// Each with the position of the frame that it came from.
    records: Vec<(usize, RecordHeader)>,
    payloads: Vec<u8>,
}

impl ReadAhead {
    fn memory(&self) -> usize {
        size_of_val(self.records.as_slice()) + self.payloads.len()
    }
}

/// The calls of a trace, in order.
///
/// Before it yields a frame's calls, it takes from each later frame that names one of them every record that names a
/// call of an earlier frame. So no frame is read more than twice, and memory follows the records that cross frames.
pub struct Calls<'a> {
    trace: &'a Trace,
    from: CallIndex,
    /// Positions are among the frames of records. This is that of the next frame to yield from.
    next_frame: usize,
    /// The frames that name calls of earlier ones and have not been read ahead; the last names the oldest.
    late_frames: Vec<usize>,
    /// By the position of the frame in which their calls are entered.
    read_ahead: BTreeMap<usize, ReadAhead>,
    read_ahead_size: usize,
    /// The first frame found to be damaged, at which the calls end.
    stop: Option<(usize, Damage)>,
    /// The current frame's records, by call and then in record order, with the bytes that they lie in.
    records: Vec<RecordHeader>,
    bytes: Vec<u8>,
    /// How many of those records have been taken.
    taken: usize,
}

impl Trace {
    /// The calls from this one on, each with all the records that name it.
    ///
    /// They end quietly at damage that the summary already allows for, and with one error at any other. Calls just
    /// before either may lack their return or facts, so ask for [`Self::damage`] before drawing conclusions.
    pub fn calls(&self, from: CallIndex) -> Calls<'_> {
        let frames = &self.index.record_frames;
        let next_frame = frames.partition_point(|frame| frame.header.end() <= from.0);
        let is_late = |at: &usize| frames[*at].header.oldest < frames[*at].header.first;
        let mut late_frames: Vec<_> = (next_frame + 1..frames.len()).filter(is_late).collect();
        late_frames.sort_unstable_by_key(|&at| std::cmp::Reverse((frames[at].header.oldest, at)));
        let (read_ahead, read_ahead_size, stop, records, bytes, taken) = Default::default();
        Calls { trace: self, from, next_frame, late_frames, read_ahead, read_ahead_size, stop, records, bytes, taken }
    }

    /// One call, if the trace has it. To read many, use [`Self::calls`].
    pub fn call(&self, index: CallIndex) -> Result<Option<Call>, Damage> {
        self.calls(index).next().transpose()
    }
}

impl Calls<'_> {
    /// The next call, if it is a plain one and its frame has been read. That costs far less than decoding it.
    #[inline]
    pub fn peek_encoded(&self) -> Option<EncodedCall<'_>> {
        let [entry, returned, rest @ ..] = &self.records[self.taken..] else { return None };
        let is_plain = returned.is_plain_return() && returned.call == entry.call;
        let has_no_more = rest.first().is_none_or(|next| next.call != entry.call);
        (is_plain && has_no_more).then(|| EncodedCall { index: entry.call, entry: entry.payload(&self.bytes) })
    }

    /// Passes over the call that [`Self::peek_encoded`] has just given.
    #[inline]
    pub fn skip_encoded(&mut self) {
        self.taken = self.records.len().min(self.taken + 2);
    }

    fn take_record(&mut self, is_wanted: impl Fn(&RecordHeader) -> bool) -> Option<RecordHeader> {
        self.records.get(self.taken).filter(|record| is_wanted(record)).inspect(|_| self.taken += 1).cloned()
    }

    fn read_late_frame(&mut self, position: usize) -> Result<(), Flaw> {
        let frames = &self.trace.index.record_frames;
        let (header, body) = (frames[position].header, self.trace.mapped.body(&frames[position])?);
        records::walk(&header, &body, |mut record| {
            if !(self.from.0..header.first).contains(&record.call.0) {
                return Ok(());
            }
            let entered_in = frames.partition_point(|frame| frame.header.end() <= record.call.0);
            let ahead = self.read_ahead.entry(entered_in).or_default();
            let (memory, start) = (ahead.memory(), ahead.payloads.len() as u32);
            ahead.payloads.extend_from_slice(record.payload(&body));
            record.payload = start..ahead.payloads.len() as u32;
            ahead.records.push((position, record));
            self.read_ahead_size += ahead.memory() - memory;
            if self.read_ahead_size > limits::READ_AHEAD {
                Err(Flaw::Limit("records far from their calls"))
            } else {
                Ok(())
            }
        })
    }

    /// Makes a frame the current one, with the records of later frames that name its calls.
    fn load(&mut self, position: usize) -> Result<(), Flaw> {
        let frames = &self.trace.index.record_frames;
        let header = frames[position].header;
        let mut bytes = self.trace.mapped.body(&frames[position])?;
        // The list takes megabytes, which are quicker to keep than to map again.
        let mut records = std::mem::take(&mut self.records);
        records.clear();
        self.taken = 0;
        let first = self.from.0.max(header.first);
        records::walk(&header, &bytes, |record| {
            if !record.is_entry() && !record.names_call() {
                return record.open(&bytes).map(drop);
            }
            if record.call.0 >= first {
                records.push(record);
            }
            Ok(())
        })?;

        while let Some(late) = self.late_frames.pop_if(|late| frames[*late].header.oldest < header.end()) {
            if self.stop.is_none_or(|(stop, _)| late < stop)
                && let Err(flaw) = self.read_late_frame(late)
            {
                self.stop = Some((late, self.trace.record_flaw(frames[late].offset, flaw)));
            }
        }
        if let Some(mut ahead) = self.read_ahead.remove(&position) {
            self.read_ahead_size -= ahead.memory();
            ahead.records.retain(|(from, _)| self.stop.is_none_or(|(stop, _)| *from < stop));
            ahead.records.sort_by_key(|(from, _)| *from);
            let shift = bytes.len() as u32;
            bytes.append(&mut ahead.payloads);
            records.extend(ahead.records.into_iter().map(|(_, mut record)| {
                record.payload = record.payload.start + shift..record.payload.end + shift;
                record
            }));
        }
        records.sort_by_key(|record| record.call);
        (self.records, self.bytes) = (records, bytes);
        Ok(())
    }

    fn assemble(&mut self, entry: &RecordHeader) -> Result<Call, Flaw> {
        let Some(Record::Enter(enter)) = entry.open(&self.bytes)? else { return Err(Flaw::Unknown) };
        let mut call = Call::entered(entry.call, enter).ok_or(Flaw::Unknown)?;
        let mut size = entry.payload.len();
        while let Some(record) = self.take_record(|record| record.call == entry.call) {
            size += record.payload.len();
            if size > limits::CALL || call.facts.len() >= limits::CALL_FACTS {
                return Err(Flaw::Limit("the records of one call"));
            }
            match record.open(&self.bytes)? {
                Some(Record::Return(_, returned)) => call.add_return(returned, record.before),
                Some(Record::Fact(_, fact)) => call.facts.push((record.before, fact)),
                _ => {}
            }
        }
        let mut program = 0u64;
        try_for_each_blob(&mut call, |blob, is_program| {
            program = program.saturating_add(if is_program { blob.len() } else { 0 });
            if program > limits::PROGRAM {
                return Err(Flaw::Limit("the size of a program"));
            }
            blob.check(self.trace.index.blocks())
        })?;
        Ok(call)
    }

    /// Yields nothing after this damage.
    fn end_with(&mut self, damage: Damage) -> Option<Result<Call, Damage>> {
        (self.next_frame, self.taken) = (usize::MAX, self.records.len());
        Some(Err(self.trace.record_damage(damage)))
    }
}

impl Iterator for Calls<'_> {
    type Item = Result<Call, Damage>;

    fn next(&mut self) -> Option<Self::Item> {
        let frames = &self.trace.index.record_frames;
        loop {
            if let Some(entry) = self.take_record(|_| true) {
                let offset = frames[self.next_frame - 1].offset;
                return match self.assemble(&entry) {
                    Ok(call) => Some(Ok(call)),
                    Err(flaw) => self.end_with(Damage { offset, call: entry.call, flaw }),
                };
            }
            let frame = frames.get(self.next_frame)?;
            if let Some((_, damage)) = self.stop.filter(|(stop, _)| *stop == self.next_frame) {
                return self.end_with(damage);
            }
            if let Err(flaw) = self.load(self.next_frame) {
                return self.end_with(self.trace.record_flaw(frame.offset, flaw));
            }
            self.next_frame += 1;
        }
    }
}

/// Visits every blob of a call, and tells whether it is a source or binary rather than memory.
pub fn try_for_each_blob<E>(call: &mut Call, mut visit: impl FnMut(&mut Blob, bool) -> Result<(), E>) -> Result<(), E> {
    for value in call.args.iter_mut().chain(call.outcome.as_mut().map(|outcome| &mut outcome.result)) {
        if let crate::Value::Blobs(blobs) = value {
            blobs.iter_mut().flatten().try_for_each(|blob| visit(blob, true))?;
        }
    }
    call.facts.iter_mut().try_for_each(|(_, fact)| match fact {
        Fact::Upload(blob) | Fact::Download(blob) => visit(blob, false),
        Fact::Snapshot(snapshot) => visit(&mut snapshot.data, false),
        Fact::Includes(includes) => includes.files.iter_mut().try_for_each(|(_, blob)| visit(blob, true)),
        _ => Ok(()),
    })
}
