//! The launches that have snapshots in a sampled trace.
//!
//! Such a trace is a `host` trace with more in it. These functions find nothing in any other `host` trace, and mean
//! nothing in a `full` one.

use clreplay_format::{Action, Call, Contents, Moment, ObjectId, Snapshot, Trace};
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
