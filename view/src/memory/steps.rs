//! Finds the previous or next command that changed an array.

use super::array::{Array, Place};
use super::contents::{Contents, Marks};
use crate::index::{CHUNK_CALLS, Roles};
use crate::request::{Answer, Cancellation, Request, json};
use crate::viewer::Viewer;
use clreplay_format::{Access, Call, CallIndex, Damage, Moment, Ranges, Snapshot, State, Trace};
use clreplay_model::{SeekIndex, changes};
use serde::Deserialize;
use std::collections::BTreeSet;

#[derive(Deserialize)]
struct Direction {
    back: bool,
}

/// Answers with the number of a call that changed these bytes or found them changed, or of which the trace cannot tell.
pub fn step(viewer: &Viewer, request: &Request) -> Answer {
    let (array, Direction { back }) = (super::array(viewer, request)?, request.parameters()?);
    let (place, stop): (Place, _) = (request.parameters()?, &request.cancellation);
    let open = |call: CallIndex| Array::open(viewer, &Place { at: Some(call.0), job: None, ..place.clone() }, stop);
    let (access, mut at) = (array.memory.access, array.call.index);
    loop {
        let index = viewer.index.covering(if back { at } else { CallIndex(u64::MAX) }, stop)?;
        let writers = || index.uses(access.owner, Roles::MAY_CHANGE).filter(|call| call.0 < viewer.calls());
        let nearest = if back { writers().rfind(|call| *call < at) } else { writers().find(|call| *call > at) };
        let Some(nearest) = nearest else { return json(()) };
        let chunk = index.uses_from(nearest.0 - nearest.0 % CHUNK_CALLS as u64, access.owner, Roles::MAY_CHANGE);
        let candidates = BTreeSet::from_iter(chunk.filter(|call| *call != at && (*call < at) == back));
        drop(index);
        at = if back { candidates.first() } else { candidates.last() }.copied().unwrap_or(nearest);

        let mut reaching = Vec::from_iter(reaching(viewer.trace, candidates, &access)?);
        if back {
            reaching.reverse();
        }
        for call in reaching.into_iter().filter(|call| call.0 < viewer.calls()) {
            let there = open(call)?;
            let [before, after] = &there.sides;
            // The app's own stores to shared memory show in the inputs of the next command.
            let is_given = there.call.snapshots().any(|it| it.object == access.owner && it.moment == Moment::Given);
            let earlier = call.0.checked_sub(1).filter(|_| is_given).map(|call| open(CallIndex(call))).transpose()?;
            let was_stored = earlier.map_or(Ok(false), |it| may_differ(&there, [&it.sides[1], before], stop))?;
            if was_stored || may_differ(&there, [before, after], stop)? {
                return json(call);
            }
        }
    }
}

/// Those of some nearby calls that may change these bytes, and not only others of their owner. One pass finds them.
fn reaching(trace: &Trace, mut calls: BTreeSet<CallIndex>, wanted: &Access) -> Result<BTreeSet<CallIndex>, Damage> {
    let (Some(&first), Some(&last)) = (calls.first(), calls.last()) else { return Ok(calls) };
    let mut cursor = SeekIndex::open(trace).seek(first)?;
    // A command that waits for a user event comes later in run order, and so stays among them.
    while let Some(step) = cursor.next().transpose()?.filter(|step| step.index <= last) {
        let call = cursor.recorded_call().filter(|call| call.function.enqueues && calls.contains(&step.index));
        if call.is_some_and(|call| misses(trace, call, cursor.state(), wanted)) {
            calls.remove(&step.index);
        }
    }
    Ok(calls)
}

/// Whether a command is known to have left these bytes alone.
fn misses(trace: &Trace, call: &Call, state: &State, wanted: &Access) -> bool {
    // Finding what has changed takes reading it. That is worth it only to rule out the rest of the owner.
    if state.memory(wanted.owner).is_none_or(|owner| owner.size() == wanted.layout.size()) {
        return false;
    }
    let (bytes, pairs) = (Ranges::from(wanted.layout.span()), || changes::pairs(call, wanted.owner));
    let is_unpaired = |it: &Snapshot| it.moment != Moment::Before && pairs().all(|(_, after)| after != it);
    if call.snapshots().any(|it| it.object == wanted.owner && bytes.overlaps(it.range()) && is_unpaired(it)) {
        return false;
    }
    if pairs().next().is_some() {
        let changed = changes::changed(trace, call, wanted.owner, 1, &bytes);
        return changed.is_ok_and(|changed| !changed.overlaps(wanted.layout.span()));
    }
    let writes = |it: &Access| it.owner == wanted.owner && it.writes && bytes.overlaps(it.layout.span());
    !state.accesses(call).iter().any(writes)
}

fn may_differ(array: &Array, sides: [&Contents; 2], stop: &Cancellation) -> anyhow::Result<bool> {
    for part in array.parts(0..array.count) {
        stop.check()?;
        let size = array.element.size() as u64;
        let [before, after] = sides.map(|side| side.read(part.start * size..part.end * size));
        let (before, after) = (before?, after?);
        let is_lacking = |marks: &Marks| *marks == Marks::MISSING;
        let was_unwritten = |at: usize| before.marks[at].contains(Marks::NEVER_WRITTEN);
        let is_written = |at: usize| after.marks.get(at).is_none_or(Marks::is_empty);
        let is_first_write = || (0..before.marks.len()).any(|at| was_unwritten(at) && is_written(at));
        if before.bytes != after.bytes || before.marks.iter().chain(&after.marks).any(is_lacking) || is_first_write() {
            return Ok(true);
        }
    }
    Ok(false)
}
