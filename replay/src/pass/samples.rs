//! Moves the memory of a sampled trace's samples. Every kind of run restores it in the same way, so that each computes
//! from the same bytes as the run that is verified.

use super::Pass;
use crate::executor::PlayResult;
use clreplay_format::{Call, Moment, ObjectId, Snapshot};
use clreplay_model::samples;

pub(crate) fn is_sample(pass: &Pass, call: &Call) -> bool {
    samples::is_sampled(pass.trace) && samples::is_sample(call)
}

fn restore<'c>(pass: &mut Pass, mut snapshots: impl Iterator<Item = &'c Snapshot>) -> PlayResult {
    snapshots.try_for_each(|snapshot| pass.restore(snapshot).map(|()| pass.confirm(snapshot)))
}

/// Writes the inputs of any command that no earlier call accounts for.
pub(crate) fn restore_given(pass: &mut Pass, call: &Call) -> PlayResult {
    call.snapshots().filter(|snapshot| snapshot.moment == Moment::Given).try_for_each(|given| pass.restore(given))
}

pub(crate) fn restore_inputs(pass: &mut Pass, call: &Call) -> PlayResult {
    restore(pass, samples::inputs(call))
}

pub(crate) fn restore_outputs(pass: &mut Pass, call: &Call) -> PlayResult {
    restore(pass, call.snapshots().filter(|snapshot| snapshot.moment == Moment::After))
}

/// What the device holds in the place of a sample's inputs, one after another. Another run gives this as what the sample
/// reads back.
pub(crate) fn read_inputs(pass: &mut Pass, call: &Call) -> PlayResult<Vec<u8>> {
    let mut bytes = Vec::new();
    for input in samples::inputs(call) {
        bytes.append(&mut pass.read(input.object, input.range())?);
    }
    Ok(bytes)
}

/// Of all that a call read back in another run, the bytes that begin at this place.
pub(crate) fn part_read<'b>(call: &Call, owner: ObjectId, offset: u64, all: &'b [u8]) -> &'b [u8] {
    samples::place_of_input(call, owner, offset).map_or(all, |place| all.get(place).unwrap_or_default())
}
