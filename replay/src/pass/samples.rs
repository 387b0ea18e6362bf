//! Moves the memory of a sampled trace's samples. Every kind of run restores it in the same way, so that each computes
//! from the same bytes as the run that is verified.
//!
//! The exception is an input that this run's atomic functions have left in another order. The sample may not take all the
//! objects that hold that order, so each run goes on with its own bytes there.

use super::Pass;
use crate::executor::PlayResult;
use clreplay_format::{Call, Moment, ObjectId, Snapshot};
use clreplay_model::samples;

pub(crate) fn is_sample(pass: &Pass, call: &Call) -> bool {
    samples::is_sampled(pass.trace) && samples::is_sample(call)
}

/// Whether the call is a sample that starts from the recorded inputs.
pub(crate) fn is_restored(pass: &Pass, call: &Call) -> bool {
    is_sample(pass, call) && pass.unrestored_sample != Some(call.index)
}

fn restore<'c>(pass: &mut Pass, mut snapshots: impl Iterator<Item = &'c Snapshot>) -> PlayResult {
    snapshots.try_for_each(|snapshot| pass.restore(snapshot).map(|()| pass.confirm(snapshot)))
}

/// Writes the inputs of any command that no earlier call accounts for. Says whether the app had changed any through a map.
pub(crate) fn restore_given(pass: &mut Pass, call: &Call) -> PlayResult<bool> {
    call.snapshots().filter(|snapshot| snapshot.moment == Moment::Given).try_for_each(|given| pass.restore(given))?;
    let mut was_changed = false;
    for input in samples::inputs(call) {
        for part in samples::mapped_for_writing(input, pass.state()).iter() {
            let bytes = pass.read(input.object, part.clone())?;
            if !pass.trace.matches(&input.data, part.start - input.offset, &bytes)? {
                was_changed = true;
                pass.restore_parts(input, &part.into())?;
            }
        }
    }
    Ok(was_changed)
}

/// Writes a sample's inputs, since the launches that left them were not verified alone. Those in another order stay.
pub(crate) fn restore_inputs(pass: &mut Pass, call: &Call) -> PlayResult {
    for input in samples::inputs(call) {
        if samples::depends_on_order(input, &pass.lineage, pass.state()) && !pass.matches(input)? {
            pass.unrestored_sample = Some(call.index);
        } else {
            restore(pass, [input].into_iter())?;
        }
    }
    Ok(())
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
