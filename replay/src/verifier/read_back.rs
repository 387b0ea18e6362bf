//! Checks the bytes that cross between the app and the device.

mod fresh;

use super::Pass;
use super::values::{Repeat, Rules, Versions};
use crate::compare::Difference;
use crate::player::{PlayError, ReadBack};
use crate::serve::{second_opinion, tell, unoptimised_opinion};
use crate::{Event, Finding, Mode, ObservedBytes, Verdict};
use clreplay_format::{Access, Action, Call, Layout, Ranges};
use clreplay_model::Reason;
use fresh::Read;
use std::borrow::Cow;

/// Packed rows, laid out as they lie in their object, with zeros between them.
pub(super) fn spread<'a>(packed: &'a [u8], layout: &Layout) -> Cow<'a, [u8]> {
    if layout.is_packed() {
        return packed.into();
    }
    let span = layout.span();
    let mut bytes = vec![0; (span.end - span.start) as usize];
    for (at, row) in layout.packed_rows() {
        let len = (row.end - row.start) as usize;
        bytes[(row.start - span.start) as usize..][..len].copy_from_slice(&packed[at as usize..][..len]);
    }
    bytes.into()
}

impl Pass<'_> {
    /// A `host` trace does not hold what fresh memory held, so it is filled with a byte by which it can be recognised.
    pub(super) fn fill_fresh(&mut self, call: &Call) -> Result<(), PlayError> {
        let fresh = call.result().filter(|id| !self.is_full && self.player.exists(*id));
        let Some((id, memory)) = fresh.and_then(|id| Some((id, self.player.state.memory(id)?))) else { return Ok(()) };
        if memory.untouched.is_empty() {
            return Ok(());
        }
        for piece in self.player.chunks(id, memory.range.clone()) {
            self.player.write(id, piece.start, &mut vec![self.job.fill; (piece.end - piece.start) as usize])?;
        }
        Ok(())
    }

    pub(super) fn check_read_back(&mut self, call: &Call, read: &ReadBack) -> Result<(), PlayError> {
        let Some(recorded) = call.download() else { return Ok(()) };
        let (actual, access) = (self.player.bytes_of(read), &read.access);
        self.reads += 1;
        if matches!(self.job.mode, Mode::Observe | Mode::ReadBack) {
            let is_buffer = self.player.state.memory(access.owner).is_some_and(|memory| memory.image().is_none());
            let is_plain = is_buffer && access.layout.is_packed() && !self.player.state.is_mapped(access.owner);
            if self.reads <= self.exact_reads && is_plain {
                let span = access.layout.span();
                return self.player.restore(access.owner, span.start, recorded, &span.into());
            }
            if self.job.mode == Mode::Observe || call.index >= self.job.from {
                tell(Event::Memory(ObservedBytes { call: call.index, place: None, bytes: actual.into_owned() }));
            }
            return Ok(());
        }
        if recorded.len() != actual.len() as u64 {
            return Err(clreplay_model::reasons::Unplayable::DataSizeMismatch.into());
        }
        self.count_judged();
        let is_exact = self.player.trace.matches(recorded, 0, &actual)?;
        self.exact_reads += u64::from(is_exact && self.exact_reads + 1 == self.reads);
        if is_exact || !self.is_reporting() {
            return Ok(());
        }
        let expected = self.player.trace.read(recorded)?;
        let (expected, laid_out) = (spread(&expected, &access.layout), spread(&actual, &access.layout));
        let mut fresh = self.fresh_bytes(access, &laid_out);
        let mut differences = self.moved_differences(call, access, &expected, &laid_out, &fresh);
        let mut finding = Finding { varies: Some(false), ..Finding::new(Verdict::Differs, call) };
        if !differences.is_empty() && !self.isolates {
            let again = second_opinion(call.index, self.job.fill);
            finding.varies = Some(again.len() == actual.len() && again != *actual);
            let zeroed = if again == *actual && !self.is_full { second_opinion(call.index, 0) } else { Vec::new() };
            if zeroed.len() == actual.len() && zeroed != *actual {
                let zeroed = self.where_fresh(access, &spread(&zeroed, &access.layout), &laid_out);
                differences = self.excuse_fresh(call, access, [&expected, &laid_out, &zeroed], &mut fresh);
            }
        }
        let skipped = access.layout.pack(&fresh).size();
        let unoptimised = || {
            let bytes = unoptimised_opinion(call.index);
            (bytes.len() == actual.len()).then(|| spread(&bytes, &access.layout).into_owned())
        };
        let read = Read { call, access, expected: &expected, actual: &laid_out, fresh: &fresh };
        if skipped > 0 && (self.is_full || !differences.is_empty() || self.judge_fresh(&read, unoptimised)?) {
            self.say(Event::Skipped, format!("{skipped} bytes that nothing is known to have written are not compared"));
        }
        if !differences.is_empty() {
            self.report_drift(Finding { differences, ..finding }, access.owner);
        }
        Ok(())
    }

    /// The bytes of a read-back that nothing has written, by their place in the owner.
    fn fresh_bytes(&self, access: &Access, actual: &[u8]) -> Ranges {
        let span = access.layout.span();
        let unconfirmed = self.unconfirmed(access.owner, span.clone());
        let Some(memory) = self.player.state.memory(access.owner).filter(|_| !self.is_full) else { return unconfirmed };
        let mut fresh: Ranges = memory.untouched.within(span.clone()).collect();
        for part in unconfirmed.iter() {
            let (bytes, mut at) =
                (&actual[(part.start - span.start) as usize..(part.end - span.start) as usize], part.start);
            for run in bytes.chunk_by(|a, b| (*a == self.job.fill) == (*b == self.job.fill)) {
                let end = at + run.len() as u64;
                // Shorter runs come about by chance, and so do the ragged ends of longer ones.
                if run[0] == self.job.fill {
                    fresh.insert(at.next_multiple_of(4)..end / 4 * 4);
                }
                at = end;
            }
        }
        fresh
    }

    /// A read-back's bytes, taken from `zeroed` where they may rightly come from fresh memory. Elsewhere a transfer
    /// has written them, and it is a fault if fresh memory shows through.
    fn where_fresh(&self, access: &Access, zeroed: &[u8], actual: &[u8]) -> Vec<u8> {
        let span = access.layout.span();
        let mut parts = self.unconfirmed(access.owner, span.clone());
        parts.extend(self.lineage.computed(access));
        // Pointers can lead a launch to any allocation.
        if self.is_allocation(access.owner) && self.player.driver.heartbeat.counts().launches > 0 {
            parts.insert(span.clone());
        }
        let mut bytes = actual.to_vec();
        for part in parts.iter().map(|part| (part.start - span.start) as usize..(part.end - span.start) as usize) {
            bytes[part.clone()].copy_from_slice(&zeroed[part]);
        }
        bytes
    }

    /// Sorts out the bytes that came out otherwise with zeros in fresh memory, and gives the differences that are left.
    fn excuse_fresh(
        &mut self,
        call: &Call,
        access: &Access,
        [expected, actual, zeroed]: [&[u8]; 3],
        fresh: &mut Ranges,
    ) -> Vec<Difference> {
        let (start, mut computed) = (access.layout.span().start, Ranges::default());
        for (at, pair) in (start..).zip(actual.iter().copied().zip(zeroed.iter().copied())) {
            match pair {
                (filled, 0) if filled == self.job.fill => fresh.insert(at..at + 1),
                (filled, zeroed) if filled != zeroed => computed.insert(at / 4 * 4..at / 4 * 4 + 4),
                _ => {}
            }
        }
        // A small sum leaves the upper bytes of its word as they were.
        computed.iter().for_each(|word| fresh.remove(word));
        if self.moved_differences(call, access, expected, zeroed, fresh).is_empty() {
            if !computed.is_empty() {
                self.say(
                    Event::Adapted,
                    "its values come from memory that nothing wrote, and agree if that holds zeros",
                );
            }
            return Vec::new();
        }
        computed.extend(fresh.iter());
        let left = self.moved_differences(call, access, expected, actual, &computed);
        if left.is_empty() {
            self.say(Event::Lacking, "its values come from memory that nothing wrote, which only a `full` trace holds");
        }
        left
    }

    fn moved_differences(
        &mut self,
        call: &Call,
        access: &Access,
        expected: &[u8],
        actual: &[u8],
        ignored: &Ranges,
    ) -> Vec<Difference> {
        let actual = &self.player.fix_stale_pointers(access.owner, access.layout.span().start, expected, actual);
        let Some(object) = self.player.state.memory(access.object) else { return Vec::new() };
        let tolerance = self.tolerance_between(access.owner);
        let (rules, span) = (Rules { object, arg: None, tolerance: &|_| tolerance, ignored }, access.layout.span());
        let parts =
            self.parts(Versions { owner: access.owner, start: span.start, expected, actual }, span.into(), &rules);
        let repeat = if self.isolates {
            Repeat::Never(super::snapshots::OVERLAPPED)
        } else {
            Repeat::ReadBack(&access.layout, self.exact_reads)
        };
        self.compare_parts(call, parts, repeat).into_iter().map(|(_, difference)| difference).collect()
    }

    /// Checks that a write, an unmap or the making of an object put the app's bytes in place.
    pub(super) fn check_upload(&mut self, call: &Call, accesses: &[Access]) -> Result<(), PlayError> {
        let (Some(upload), [access]) = (call.upload(), accesses) else { return Ok(()) };
        let Some(owner) = self.player.state.memory(access.owner).filter(|_| upload.len() == access.layout.size())
        else {
            return Ok(());
        };
        let (span, whole) = (access.layout.span(), owner.image().map(|_| owner.range.clone()));
        if (call.function.action == Action::Unmap && self.player.state.is_mapped(access.owner)) || !access.writes {
            return Ok(());
        }
        if access.layout.is_packed()
            && whole.clone().is_none_or(|whole| whole == span)
            && self.player.memory_equals(access.owner, span.start, upload)?
        {
            return Ok(());
        }
        let (range, mut bytes) = (whole.unwrap_or(span.clone()), Vec::new());
        self.player.read(access.owner, range.clone(), &mut bytes)?;
        let mut right = bytes.clone();
        for (at, row) in access.layout.packed_rows() {
            self.player.trace.read_into(
                upload,
                at,
                &mut right[(row.start - range.start) as usize..(row.end - range.start) as usize],
            )?;
        }
        let inside = (span.start - range.start) as usize..(span.end - range.start) as usize;
        let differences =
            self.moved_differences(call, access, &right[inside.clone()], &bytes[inside], &Ranges::default());
        if !differences.is_empty() {
            let finding = Finding { differences, varies: Some(false), ..Finding::new(Verdict::Differs, call) };
            self.report(
                finding.with_reason(Reason::todo("the object does not hold what was written to it")),
                Event::Finding,
            );
            self.player.write(access.owner, range.start, &mut right)?;
        }
        Ok(())
    }
}
