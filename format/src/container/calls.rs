//! Puts whole calls together from records that may lie frames apart.

use super::error::{Damage, Flaw};
use super::limits;
use super::records::{self, Envelope};
use super::trace::Trace;
use crate::{Blob, Call, CallIndex, Fact, Record};
use std::collections::BTreeMap;

/// Records that were read ahead of the frame in which their calls are entered.
#[derive(Default)]
struct Stash {
    /// Each with the position of the frame that it came from.
    envelopes: Vec<(usize, Envelope)>,
    payloads: Vec<u8>,
}

impl Stash {
    fn memory(&self) -> usize {
        size_of_val(self.envelopes.as_slice()) + self.payloads.len()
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
    stashes: BTreeMap<usize, Stash>,
    stashed: usize,
    /// The first frame found to be damaged, at which the calls end.
    stop: Option<(usize, Damage)>,
    /// The current frame's records that remain, by call and then in record order, with the bytes that they lie in.
    envelopes: std::iter::Peekable<std::vec::IntoIter<Envelope>>,
    bytes: Vec<u8>,
}

impl<'a> Calls<'a> {
    pub(super) fn new(trace: &'a Trace, from: CallIndex) -> Self {
        let frames = &trace.record_frames;
        let next_frame = frames.partition_point(|frame| frame.header.end() <= from.0);
        let is_late = |at: &usize| frames[*at].header.oldest < frames[*at].header.first;
        let mut late_frames: Vec<_> = (next_frame + 1..frames.len()).filter(is_late).collect();
        late_frames.sort_unstable_by_key(|&at| std::cmp::Reverse((frames[at].header.oldest, at)));
        let (stashes, bytes, envelopes) = (BTreeMap::new(), Vec::new(), Vec::new().into_iter().peekable());
        Self { trace, from, next_frame, late_frames, stashes, stashed: 0, stop: None, envelopes, bytes }
    }

    fn read_ahead(&mut self, position: usize) -> Result<(), Flaw> {
        let frames = &self.trace.record_frames;
        let (header, body) = (frames[position].header, self.trace.source.body(&frames[position])?);
        records::walk(&header, &body, |mut envelope| {
            if !(self.from.0..header.first).contains(&envelope.call.0) {
                return Ok(());
            }
            let home = frames.partition_point(|frame| frame.header.end() <= envelope.call.0);
            let stash = self.stashes.entry(home).or_default();
            let (memory, start) = (stash.memory(), stash.payloads.len() as u32);
            stash.payloads.extend_from_slice(envelope.payload(&body));
            envelope.payload = start..stash.payloads.len() as u32;
            stash.envelopes.push((position, envelope));
            self.stashed += stash.memory() - memory;
            if self.stashed > limits::READ_AHEAD { Err(Flaw::Limit("records far from their calls")) } else { Ok(()) }
        })
    }

    fn load(&mut self, position: usize) -> Result<(), Flaw> {
        let frames = &self.trace.record_frames;
        let header = frames[position].header;
        let mut bytes = self.trace.source.body(&frames[position])?;
        let mut envelopes = Vec::new();
        let first = self.from.0.max(header.first);
        records::walk(&header, &bytes, |envelope| {
            if !envelope.is_entry() && !envelope.names_call() {
                return envelope.open(&bytes).map(drop);
            }
            if envelope.call.0 >= first {
                envelopes.push(envelope);
            }
            Ok(())
        })?;

        while let Some(late) = self.late_frames.pop_if(|late| frames[*late].header.oldest < header.end()) {
            if self.stop.is_none_or(|(stop, _)| late < stop)
                && let Err(flaw) = self.read_ahead(late)
            {
                self.stop = Some((late, self.trace.found(frames[late].offset, flaw)));
            }
        }
        if let Some(mut stash) = self.stashes.remove(&position) {
            self.stashed -= stash.memory();
            stash.envelopes.retain(|(from, _)| self.stop.is_none_or(|(stop, _)| *from < stop));
            stash.envelopes.sort_by_key(|(from, _)| *from);
            let shift = bytes.len() as u32;
            bytes.append(&mut stash.payloads);
            envelopes.extend(stash.envelopes.into_iter().map(|(_, mut envelope)| {
                envelope.payload = envelope.payload.start + shift..envelope.payload.end + shift;
                envelope
            }));
        }
        envelopes.sort_by_key(|envelope| envelope.call);
        (self.envelopes, self.bytes) = (envelopes.into_iter().peekable(), bytes);
        Ok(())
    }

    fn assemble(&mut self, entry: &Envelope) -> Result<Call, Flaw> {
        let Some(Record::Enter(enter)) = entry.open(&self.bytes)? else { return Err(Flaw::Unknown) };
        let mut call = Call::entered(entry.call, enter).ok_or(Flaw::Unknown)?;
        let mut size = entry.payload.len();
        while let Some(envelope) = self.envelopes.next_if(|envelope| envelope.call == entry.call) {
            size += envelope.payload.len();
            if size > limits::CALL || call.facts.len() >= limits::CALL_FACTS {
                return Err(Flaw::Limit("the records of one call"));
            }
            match envelope.open(&self.bytes)? {
                Some(Record::Return(_, returned)) => call.add_return(returned, envelope.before),
                Some(Record::Fact(_, fact)) => call.facts.push((envelope.before, fact)),
                _ => {}
            }
        }
        let mut program = 0u64;
        try_blobs(&mut call, |blob, is_program| {
            program = program.saturating_add(if is_program { blob.len() } else { 0 });
            if program > limits::PROGRAM {
                return Err(Flaw::Limit("the size of a program"));
            }
            blob.check(self.trace.index.blocks)
        })?;
        Ok(call)
    }

    /// Yields nothing after this damage.
    fn end_with(&mut self, damage: Damage) -> Option<Result<Call, Damage>> {
        (self.next_frame, self.envelopes) = (usize::MAX, Vec::new().into_iter().peekable());
        Some(Err(self.trace.remember(damage)))
    }
}

impl Iterator for Calls<'_> {
    type Item = Result<Call, Damage>;

    fn next(&mut self) -> Option<Self::Item> {
        let frames = &self.trace.record_frames;
        loop {
            if let Some(entry) = self.envelopes.next() {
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
                return self.end_with(self.trace.found(frame.offset, flaw));
            }
            self.next_frame += 1;
        }
    }
}

/// Visits every blob of a call, and tells whether it is a source or binary rather than memory.
pub fn try_blobs<E>(call: &mut Call, mut visit: impl FnMut(&mut Blob, bool) -> Result<(), E>) -> Result<(), E> {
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
