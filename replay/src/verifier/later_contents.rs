//! Finds whether bytes that a stray write changed on this device changed in the recording too.
//!
//! Capture does not check every object after every launch. So a launch that has no snapshot of an object may still
//! have written to it, and only the next call that shows those bytes can tell.

use super::values::ComparedBytes;
use crate::executor::PlayResult;
use crate::pass::Pass;
use clreplay_format::{Blob, Call, CallIndex, Moment, ObjectId, Ranges, State};
use std::ops::{ControlFlow, Range};

/// If the first damaged byte among `compared` is next shown by bytes that are not as expected either: their range, and
/// the call that shows them.
pub(super) fn changed_too(
    pass: &Pass,
    call: &Call,
    bytes: ComparedBytes,
    compared: &Ranges,
) -> PlayResult<Option<(Range<u64>, CallIndex)>> {
    let expected = |at: u64| bytes.expected[(at - bytes.start) as usize];
    let is_damaged = |at: &u64| expected(*at) != bytes.actual[(at - bytes.start) as usize];
    let Some(first) = compared.iter().flatten().find(is_damaged) else { return Ok(None) };
    // A call that has not run yet shows its inputs too.
    let has_run = pass.watched.last_command == Some(call.index);
    let later = pass.trace.calls(CallIndex(call.index.0 + u64::from(has_run)));
    let shown = later.map_while(Result::ok).find_map(|later| {
        shown_by(pass.state(), &later, bytes.owner, first).break_value().map(|shown| shown.zip(Some(later.index)))
    });
    let Some(((offset, data), shown_by)) = shown.flatten() else { return Ok(None) };
    let range = offset..offset.saturating_add(data.len());
    // Bytes that nothing has written differ between two runs anyway.
    let mut known: Ranges = compared.within(range.clone()).collect();
    pass.unconfirmed(bytes.owner, range.clone()).iter().for_each(|part| known.remove(part));
    for part in known.iter() {
        let mut recorded = vec![0; (part.end - part.start) as usize];
        pass.trace.read_into(&data, part.start - offset, &mut recorded)?;
        if part.zip(recorded).any(|(at, recorded)| is_damaged(&at) && recorded != expected(at)) {
            return Ok(Some((range, shown_by)));
        }
    }
    Ok(None)
}

/// Breaks if the call shows a byte as it found it, with the bytes round it and their offset; or with nothing if the
/// byte may have changed for another reason.
fn shown_by(state: &State, call: &Call, owner: ObjectId, byte: u64) -> ControlFlow<Option<(u64, Blob)>> {
    let mut snapshots = call.snapshots().filter(|it| it.object == owner && it.range().contains(&byte)).peekable();
    if snapshots.peek().is_some() {
        let before = snapshots.find(|it| it.moment == Moment::Before && !call.is_overlapped());
        return ControlFlow::Break(before.map(|it| (it.offset, it.data.clone())));
    }
    if !call.function.enqueues || call.returned_error() || call.is_launch() {
        return ControlFlow::Continue(());
    }
    let accesses = state.accesses(call);
    match accesses.iter().find(|it| it.owner == owner && it.layout.span().contains(&byte)) {
        Some(access) => {
            let read = call.download().filter(|data| access.layout.is_packed() && access.layout.size() == data.len());
            ControlFlow::Break(read.map(|data| (access.layout.span().start, data.clone())))
        }
        // It writes to an object that does not exist yet, which may be a view of the owner.
        None if accesses.is_empty() && call.upload().is_some() => ControlFlow::Break(None),
        None => ControlFlow::Continue(()),
    }
}
