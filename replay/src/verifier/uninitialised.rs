//! Decides whether uninitialised memory explains a read that differs, in a `host` trace.
//!
//! The trace does not hold what the app's new objects held, so replay fills them with one byte. Bytes that no kernel was
//! meant to write keep that byte, but so do stores that the driver dropped. So where a launch could have written such
//! bytes, they are skipped only on evidence that it wrote none in the recording either.

use super::values::{ComparedBytes, ComparedTransfer, unpack_rows};
use crate::executor::PlayResult;
use crate::job::OtherRun;
use crate::pass::{Pass, samples};
use crate::{Event, Finding, Suspect};
use clreplay_compare::Difference;
use clreplay_format::{Layout, ObjectId, Ranges};
use clreplay_model::reasons::{Adaptation, Failure, Unverified};
use std::collections::BTreeSet;
use std::{iter::Copied, ops::Range, slice::Iter};

/// Where a 64-bit process has its heap and its libraries: the upper half of 47 bits.
const HOST_ADDRESSES: Range<u64> = 1 << 46..1 << 47;

/// The bytes of the same read in another worker, if that gets as far.
pub(super) fn in_other_run(pass: &Pass, read: &ComparedTransfer, run: OtherRun) -> Option<Vec<u8>> {
    let (bytes, layout) = (pass.sink.read_back(read.call.index, run)?, &read.access.layout);
    let bytes = samples::part_read(read.call, read.access.owner, layout.span().start, &bytes);
    (bytes.len() as u64 == layout.size()).then(|| unpack_rows(bytes, layout).into_owned())
}

/// A launch that follows stored pointers writes memory which none of its arguments names.
fn may_be_written_through_pointers(pass: &Pass, owner: ObjectId) -> bool {
    pass.is_allocation(owner) && pass.heartbeat.counts().launches > 0
}

/// The bytes of a read that nothing has written, by their place in the owner.
pub(super) fn unwritten_bytes(pass: &Pass, read: &ComparedTransfer) -> Ranges {
    let (owner, span, fill) = (read.access.owner, read.access.layout.span(), pass.job.fill);
    let unconfirmed = pass.unconfirmed(owner, span.clone());
    let Some(memory) = pass.state().memory(owner).filter(|_| !pass.is_full) else { return unconfirmed };
    let may_be_reached = may_be_written_through_pointers(pass, owner);
    // Only whole words count: a single byte can equal the fill by chance.
    let filled_words = unconfirmed.iter().flat_map(|part| {
        let first = part.start.next_multiple_of(4).min(part.end);
        let words = read.bytes.actual[read.bytes.indexes(&(first..part.end))].as_chunks().0.iter();
        words.zip((first..).step_by(4)).filter(move |(word, _)| **word == [fill; 4]).map(|(_, at)| at..at + 4)
    });
    memory.untouched.within(span).filter(|_| !may_be_reached).chain(filled_words).collect()
}

/// If the read changes when new memory holds zeros, gives the differences that uninitialised memory does not explain.
/// It adds to `unwritten` the bytes that follow the fill.
pub(super) fn compare_with_zeros(
    pass: &mut Pass,
    read: &ComparedTransfer,
    unwritten: &mut Ranges,
) -> Option<Vec<Difference>> {
    let ComparedBytes { owner, start, actual, .. } = read.bytes;
    let other = in_other_run(pass, read, OtherRun::ZeroFilled).filter(|other| other != actual)?;
    // Where a transfer has written the bytes, it is a fault if the fill shows through.
    let mut may_vary = pass.unconfirmed(owner, read.access.layout.span());
    may_vary.extend(pass.lineage.computed(read.access));
    if may_be_written_through_pointers(pass, owner) {
        may_vary.insert(read.access.layout.span());
    }
    let (mut zeroed, fill) = (actual.to_vec(), pass.job.fill);
    for part in may_vary.iter().map(|part| read.bytes.indexes(&part)) {
        zeroed[part.clone()].copy_from_slice(&other[part]);
    }
    let pairs = || (start..).zip(actual.iter().copied().zip(zeroed.iter().copied()));
    let follow_fill = pairs().filter(|(_, pair)| *pair == (fill, 0)).map(|(at, _)| at..at + 1);
    let changed = pairs().filter(|(_, pair)| *pair != (fill, 0) && pair.0 != pair.1);
    let computed: Ranges = changed.map(|(at, _)| at / 4 * 4..at / 4 * 4 + 4).collect();
    // A small sum leaves the upper bytes of its word as they were.
    *unwritten = without(&unwritten.iter().chain(follow_fill).collect(), &computed);
    if read.with_actual(&zeroed).differences(pass, unwritten).is_empty() {
        if !computed.is_empty() {
            pass.note(Event::Adapted, Adaptation::ZerosAssumed);
        }
        return Some(Vec::new());
    }
    let left = read.differences(pass, &computed.iter().chain(unwritten.iter()).collect());
    if left.is_empty() {
        pass.note(Event::Lacking, Unverified::UninitialisedInputs);
    }
    Some(left)
}

/// Whether the unwritten bytes of a read that agrees elsewhere may be skipped. If not, it says why.
pub(super) fn may_skip(pass: &mut Pass, read: &ComparedTransfer, unwritten: &Ranges) -> PlayResult<bool> {
    let Some(owner) = pass.state().memory(read.access.owner) else { return Ok(true) };
    // These are the bytes that some launch could have written.
    let (layout, span) = (&read.access.layout, read.access.layout.span());
    let unstored = without(&layout.rows().flat_map(|row| unwritten.within(row)).collect(), &owner.untouched);
    let has_other_bits_in = |parts: &Ranges| read.has_other_bits(pass, &parts.gaps(span.clone()).collect());
    if !has_other_bits_in(&unstored) {
        return Ok(true);
    }
    let possible = possible_results(&read.bytes, layout, unwritten, &unstored);
    // The same driver makes the same stores from the same programs, unless it varies.
    let is_as_recorded = pass.player.runs_as_recorded();
    if is_as_recorded && !has_other_bits_in(&possible) {
        return Ok(true);
    }
    // This may take many reruns, so it is asked last.
    let may_be_results = |pass: &mut Pass| !differences_in(pass, read, &possible).is_empty();
    if let Some(dropped) = dropped_stores(pass, read, &unstored)
        && (!is_as_recorded || may_be_results(pass))
        && report_dropped_stores(pass, read, unwritten, dropped)?
    {
        return Ok(false);
    }
    let is_in_doubt = !is_as_recorded && may_be_results(pass);
    if is_in_doubt {
        pass.note(Event::Lacking, Unverified::StoresMayBeDropped(possible.size(), read.access.owner));
    }
    Ok(!is_in_doubt)
}

/// Bytes that only unoptimised programs write.
struct DroppedStores {
    /// The whole read, with those programs.
    unoptimised: Vec<u8>,
    stored: Ranges,
    /// How this run differs from the recording there.
    differences: Vec<Difference>,
}

fn dropped_stores(pass: &mut Pass, read: &ComparedTransfer, unstored: &Ranges) -> Option<DroppedStores> {
    let unoptimised = in_other_run(pass, read, OtherRun::Unoptimised)?;
    // A stored byte can equal the fill by chance. It is then the recorded one too.
    let is_stored = |at: usize| unoptimised[at] != read.bytes.actual[at] || unoptimised[at] == read.bytes.expected[at];
    let places = unstored.iter().flat_map(|part| read.bytes.indexes(&part).zip(part));
    let stored: Ranges = places.filter(|(index, _)| is_stored(*index)).map(|(_, at)| at..at + 1).collect();
    let differences = differences_in(pass, read, &stored);
    (!differences.is_empty()).then_some(DroppedStores { unoptimised, stored, differences })
}

/// Reports them, and tells whether they cast doubt on the read.
fn report_dropped_stores(
    pass: &mut Pass,
    read: &ComparedTransfer,
    unwritten: &Ranges,
    DroppedStores { unoptimised, stored, differences }: DroppedStores,
) -> PlayResult<bool> {
    if !read.with_actual(&unoptimised).differences(pass, &without(unwritten, &stored)).is_empty() {
        // Those stores are not the recorded ones, so they cast no doubt on the recorded driver's run of the same programs.
        if pass.player.runs_as_recorded() {
            return Ok(false);
        }
        pass.note(Event::Lacking, Unverified::StoresDependOnOptimiser);
        return Ok(true);
    }
    let writes =
        pass.state().memory(read.access.object).map(|object| pass.lineage.parts(read.access.owner, stored, object));
    let mut finding = Finding::differs(read.call, differences).with_reason(Failure::StoresDropped);
    // A sample only found them missing.
    finding.kernel = None;
    for writer in writes.iter().flatten().map(|write| write.by).collect::<BTreeSet<_>>().range(..pass.current) {
        finding.suspects.extend(pass.trace.call(*writer)?.as_ref().map(Suspect::from));
    }
    pass.report(finding);
    Ok(true)
}

/// How these parts of a read differ from the recording. Padding does not count.
fn differences_in(pass: &mut Pass, read: &ComparedTransfer, parts: &Ranges) -> Vec<Difference> {
    if parts.is_empty() { Vec::new() } else { read.differences(pass, &parts.gaps(read.access.layout.span()).collect()) }
}

/// The parts of `unstored` whose recorded bytes are not what an allocator leaves, and so may be results.
///
/// An allocator leaves one repeated byte, or what the host's heap held before, which shows by the addresses in it.
/// But results may lie at the edge of old heap contents. They show by being as near to the written value beside
/// them as written values are to each other.
fn possible_results(bytes: &ComparedBytes, layout: &Layout, unwritten: &Ranges, unstored: &Ranges) -> Ranges {
    let (written, span) = (without(&layout.rows().collect(), unwritten), layout.span());
    // Nothing shows that the launch stored anything, so even a repeated byte may be its result.
    if written.is_empty() && span.start == 0 {
        return unstored.clone();
    }
    let words = |part: &Range<u64>| recorded_values(bytes, part).map(u32::from_le_bytes);
    let has_host_address = |part: &Range<u64>| {
        recorded_values(bytes, part).map(u64::from_le_bytes).any(|it| HOST_ADDRESSES.contains(&it) && it % 8 == 0)
    };
    let largest_change = |part: Range<u64>| words(&part).zip(words(&part).skip(1)).map(|(a, b)| a.abs_diff(b)).max();
    let usual_change = written.iter().filter_map(largest_change).max().unwrap_or(u32::MAX);
    let continues_at = |edge: u64| {
        let pair = edge.saturating_sub(4).max(span.start)..edge.saturating_add(4).min(span.end);
        written.overlaps(pair.clone()) && largest_change(pair).is_none_or(|change| change <= usual_change)
    };
    let addresses_are_results = written.iter().any(|part| has_host_address(&part));
    let is_old_heap = |part: &Range<u64>| {
        !addresses_are_results && has_host_address(part) && !continues_at(part.start) && !continues_at(part.end)
    };
    // A short part can hold one repeated byte by chance, so all parts must have the byte of the longest.
    let longest = unstored.iter().max_by_key(|part| part.end - part.start);
    let repeated = longest.map(|part| bytes.expected[bytes.indexes(&part).start]);
    let is_cleared = |part: &Range<u64>| bytes.expected[bytes.indexes(part)].iter().all(|it| Some(*it) == repeated);
    unstored.iter().filter(|part| !is_cleared(part) && !is_old_heap(part)).collect()
}

/// The recorded values of `N` bytes that lie wholly in a part of the owner, at a multiple of their size.
fn recorded_values<'a, const N: usize>(bytes: &ComparedBytes<'a>, part: &Range<u64>) -> Copied<Iter<'a, [u8; N]>> {
    let aligned = part.start.next_multiple_of(N as u64).min(part.end)..part.end;
    bytes.expected[bytes.indexes(&aligned)].as_chunks().0.iter().copied()
}

fn without(ranges: &Ranges, removed: &Ranges) -> Ranges {
    ranges.iter().flat_map(|part| removed.gaps(part)).collect()
}
