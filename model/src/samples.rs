//! The launches that have snapshots in a sampled trace.
//!
//! Such a trace is a `host` trace with more in it. These functions find nothing in any other `host` trace, and mean
//! nothing in a `full` one.

use crate::Lineage;
use clreplay_compare::BufferType;
use clreplay_format::{Action, Call, Contents, Moment, ObjectId, Ranges, Snapshot, State, Trace};
use std::ops::Range;

/// Whether some of a trace's launches have snapshots, and the others lack them.
pub fn is_sampled(trace: &Trace) -> bool {
    trace.selection().is_sampled && trace.summary().origin.contents == Contents::Host
}

/// Whether a call enqueues a kernel or a command buffer.
pub fn runs_kernels(call: &Call) -> bool {
    call.is_launch() || call.function.action == Action::RunCommands
}

/// Whether the trace holds a launch's inputs, so that it can be run alone. Only a sample is seen to succeed, which tells
/// one whose inputs are all `Given`.
pub fn is_sample(call: &Call) -> bool {
    let has_succeeded = || call.completion().is_some() && call.failure().is_none();
    runs_kernels(call) && !call.is_overlapped() && (inputs(call).next().is_some() || has_succeeded())
}

/// What earlier commands had left in a sample's memory.
pub fn inputs(call: &Call) -> impl Iterator<Item = &Snapshot> {
    call.snapshots().filter(|snapshot| snapshot.moment == Moment::Before && !call.is_overlapped())
}

/// Whether the order of atomic functions had a part in an input. Other objects may then hold the same order, so a run that
/// got another one cannot go on with the recorded bytes in this object alone.
pub fn depends_on_order(input: &Snapshot, lineage: &Lineage, state: &State) -> bool {
    has_part(input, lineage, state, BufferType::depends_on_order)
}

/// Whether rounding may have had a part in a snapshot, in a run that has made integers from rounded values.
///
/// Counts and indexes must fit exactly: each other, and the floats that they were made from or select. A sample takes only
/// some of those objects, so a run that rounded otherwise cannot go on with the recorded bytes in any of them.
pub fn is_tied_to_integers(snapshot: &Snapshot, lineage: &Lineage, state: &State) -> bool {
    lineage.has_rounded_integers() && has_part(snapshot, lineage, state, BufferType::is_computed)
}

fn has_part(snapshot: &Snapshot, lineage: &Lineage, state: &State, is_wanted: fn(&BufferType) -> bool) -> bool {
    let (owner, range) = (snapshot.object, snapshot.range());
    let parts = state.memory(owner).map(|memory| lineage.parts(owner, range.into(), memory));
    parts.into_iter().flatten().any(|part| is_wanted(&part.subject))
}

/// The bytes of an input that the app has mapped for writing, and so can have changed with no command.
pub fn mapped_for_writing(input: &Snapshot, state: &State) -> Ranges {
    let Some(memory) = state.memory(input.object).filter(|_| state.is_mapped(input.object)) else {
        return Ranges::default();
    };
    let maps = state.mappings().filter(|map| map.access.owner == input.object && map.is_writable());
    let mapped: Ranges = maps.map(|map| memory.movable_range(map.access.layout.span())).collect();
    mapped.within(input.range()).collect()
}

/// Where the input that begins at this byte of an owner lies, if all the inputs are laid one after another.
pub fn place_of_input(call: &Call, owner: ObjectId, offset: u64) -> Option<Range<usize>> {
    let mut start = 0usize;
    for input in inputs(call) {
        let end = start.checked_add(input.data.len() as usize)?;
        if (input.object, input.offset) == (owner, offset) {
            return Some(start..end);
        }
        start = end;
    }
    None
}
