//! Tells bytes that no kernel was meant to write from stores that the driver dropped, in a `host` trace.
//!
//! Both keep the byte that fresh memory was filled with, and the trace does not hold what the app's fresh memory held.
//! So where a launch could have written such bytes, they are skipped only on evidence that it wrote none in the
//! recording either.

use crate::compare::Difference;
use crate::player::PlayError;
use crate::verifier::Pass;
use crate::{Event, Finding, Suspect, Verdict};
use clreplay_format::{Access, Call, Ranges};
use clreplay_model::Reason;
use std::ops::Range;

/// Where a 64-bit process has its heap and its libraries: the upper half of 47 bits.
const HOST_ADDRESSES: Range<u64> = 1 << 46..1 << 47;

/// A read-back, laid out as it lies in its owner.
pub(super) struct Read<'a> {
    pub call: &'a Call,
    pub access: &'a Access,
    pub expected: &'a [u8],
    pub actual: &'a [u8],
    /// The bytes that nothing wrote in this run.
    pub fresh: &'a Ranges,
}

impl Read<'_> {
    fn indexes(&self, part: &Range<u64>) -> Range<usize> {
        let start = self.access.layout.span().start;
        (part.start - start) as usize..(part.end - start) as usize
    }

    /// The recorded values of `N` bytes that lie wholly in a part of the owner, at a multiple of their size.
    fn recorded<const N: usize>(&self, part: &Range<u64>) -> &[[u8; N]] {
        let aligned = part.start.next_multiple_of(N as u64).min(part.end)..part.end;
        self.expected[self.indexes(&aligned)].as_chunks().0
    }

    fn words(&self, part: &Range<u64>) -> impl DoubleEndedIterator<Item = u32> {
        self.recorded(part).iter().copied().map(u32::from_le_bytes)
    }

    fn holds_host_address(&self, part: &Range<u64>) -> bool {
        let mut values = self.recorded(part).iter().copied().map(u64::from_le_bytes);
        values.any(|value| HOST_ADDRESSES.contains(&value) && value % 8 == 0)
    }

    fn written(&self) -> Ranges {
        without(self.access.layout.rows().collect(), self.fresh)
    }

    /// The parts of `unwritten` whose recorded bytes are not what an allocator leaves, and so may be results.
    ///
    /// An allocator leaves one repeated byte, or what the host's heap held before, which shows by the addresses in it.
    /// But results may lie at the edge of old heap contents. They show by being as near to the written value beside
    /// them as written values are to each other.
    fn possible_results(&self, unwritten: &Ranges) -> Ranges {
        let (written, span) = (self.written(), self.access.layout.span());
        // Nothing shows that the launch stored anything, so even a repeated byte may be its result.
        if written.is_empty() && span.start == 0 {
            return unwritten.clone();
        }
        let steps = |part| self.words(&part).zip(self.words(&part).skip(1)).map(|(a, b)| a.abs_diff(b)).max();
        let largest_step = written.iter().filter_map(steps).max().unwrap_or(u32::MAX);
        let continues_at = |edge: u64| {
            let pair = edge.saturating_sub(4).max(span.start)..edge.saturating_add(4).min(span.end);
            let mut words = self.words(&pair);
            written.overlaps(pair.clone())
                && words.next().zip(words.next()).is_none_or(|(a, b)| a.abs_diff(b) <= largest_step)
        };
        let addresses_are_results = written.iter().any(|part| self.holds_host_address(&part));
        let is_old_heap = |part: &Range<u64>| {
            !addresses_are_results
                && self.holds_host_address(part)
                && !continues_at(part.start)
                && !continues_at(part.end)
        };
        // A short part can hold one repeated byte by chance, so all parts must have the byte of the longest.
        let longest = unwritten.iter().max_by_key(|part| part.end - part.start);
        let repeated = longest.map(|part| self.expected[self.indexes(&part).start]);
        let is_cleared = |part: &Range<u64>| self.expected[self.indexes(part)].iter().all(|it| Some(*it) == repeated);
        unwritten.iter().filter(|part| !is_cleared(part) && !is_old_heap(part)).collect()
    }
}

fn without(mut ranges: Ranges, removed: &Ranges) -> Ranges {
    removed.iter().for_each(|part| ranges.remove(part));
    ranges
}

impl Pass<'_> {
    /// Judges the fresh bytes of a read-back that agrees elsewhere. Tells whether they may be skipped.
    ///
    /// `unoptimised` gives the same read-back from a run whose programs are built with `-cl-opt-disable`.
    pub(super) fn judge_fresh(
        &mut self,
        read: &Read,
        unoptimised: impl FnOnce() -> Option<Vec<u8>>,
    ) -> Result<bool, PlayError> {
        let Some(owner) = self.player.state.memory(read.access.owner) else { return Ok(true) };
        let rows = read.access.layout.rows();
        let unwritten = without(rows.flat_map(|row| read.fresh.within(row)).collect(), &owner.untouched);
        if self.differences_in(read, &unwritten).is_empty() {
            return Ok(true);
        }
        let doubtful = read.possible_results(&unwritten);
        let may_be_results = !self.differences_in(read, &doubtful).is_empty();
        // The same driver makes the same stores from the same programs, unless it varies.
        let is_as_recorded = self.player.runs_as_recorded();
        if is_as_recorded && !may_be_results {
            return Ok(true);
        }
        if let Some(unoptimised) = unoptimised()
            && self.report_dropped(read, &unwritten, &unoptimised)?
        {
            return Ok(false);
        }
        if may_be_results && !is_as_recorded {
            let (size, owner) = (doubtful.size(), read.access.owner);
            let reason = format!(
                "no launch wrote {size} bytes of mem{owner} on this device, but one may have in the recording; capture \
                 with --contents full, or use --reference, to tell whether the driver dropped stores"
            );
            self.say(Event::Lacking, reason);
            return Ok(false);
        }
        Ok(true)
    }

    /// Reports the bytes that only unoptimised programs write, and tells whether there are any.
    fn report_dropped(&mut self, read: &Read, unwritten: &Ranges, unoptimised: &[u8]) -> Result<bool, PlayError> {
        let mut stored = Ranges::default();
        for part in unwritten.iter() {
            // A stored byte can equal the fill by chance. It is then the recorded one too.
            let is_stored = |at: usize| unoptimised[at] != read.actual[at] || unoptimised[at] == read.expected[at];
            let places = part.clone().zip(read.indexes(&part));
            stored.extend(places.filter(|(_, index)| is_stored(*index)).map(|(at, _)| at..at + 1));
        }
        let differences = self.differences_in(read, &stored);
        if differences.is_empty() {
            return Ok(false);
        }
        let still_fresh = without(read.fresh.clone(), &stored);
        let dropped = "this device writes some of its values only if programs are built with -cl-opt-disable";
        if !self.moved_differences(read.call, read.access, read.expected, unoptimised, &still_fresh).is_empty() {
            self.say(Event::Lacking, format!("{dropped}, which does not give the recorded values either"));
            return Ok(true);
        }
        let suspects = self.last_writers(read.access, stored)?;
        let finding =
            Finding { differences, suspects, varies: Some(false), ..Finding::new(Verdict::Differs, read.call) };
        let reason = format!("stores were dropped: {dropped}, which gives the recorded values");
        self.report(finding.with_reason(Reason::todo(reason)), Event::Finding);
        Ok(true)
    }

    /// How these parts of a read-back differ from the recording. Padding does not count.
    fn differences_in(&mut self, read: &Read, parts: &Ranges) -> Vec<Difference> {
        if parts.is_empty() {
            return Vec::new();
        }
        let others = without(read.access.layout.span().into(), parts);
        self.moved_differences(read.call, read.access, read.expected, read.actual, &others)
    }

    /// The commands that were the last to be able to write these bytes.
    fn last_writers(&self, access: &Access, bytes: Ranges) -> Result<Vec<Suspect>, PlayError> {
        let Some(object) = self.player.state.memory(access.object) else { return Ok(Vec::new()) };
        let writes = self.lineage.parts(access.owner, bytes, object);
        let writers: std::collections::BTreeSet<_> = writes.iter().map(|write| write.by).collect();
        let mut suspects = Vec::new();
        for writer in writers.into_iter().filter(|writer| *writer < self.current) {
            suspects.extend(self.player.trace.call(writer)?.as_ref().map(Suspect::from));
        }
        Ok(suspects)
    }
}
