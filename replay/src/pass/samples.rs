//! Moves the memory of a sampled trace's samples. Every kind of run restores it in the same way, so that each computes
//! from the same bytes as the run that is verified.
//!
//! The exception is memory that must fit other objects exactly, through the order of atomic functions. The sample may not
//! take all of those objects, so each run goes on with its own bytes there. Integers that come from rounding tie objects
//! too, but without the restoring a small fault could pass as rounding. So only a run that confirms a finding keeps those.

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

/// Whether an input holds other bytes than the recorded ones, with which the run must go on.
pub(crate) fn keeps_own_input(pass: &mut Pass, input: &Snapshot) -> PlayResult<bool> {
    let is_tied = samples::depends_on_order(input, &pass.lineage, pass.state()) || keeps_own_rounding(pass, input);
    if !is_tied {
        return Ok(false);
    }
    restore_unwritten(pass, input)?;
    Ok(!pass.matches(input)?)
}

pub(crate) fn keeps_own_rounding(pass: &Pass, snapshot: &Snapshot) -> bool {
    pass.player.keeps_own_rounding() && samples::is_tied_to_integers(snapshot, &pass.lineage, pass.state())
}

/// Gives the recorded bytes to the words of an input that still hold the fill of new memory. Nothing is tied to those.
fn restore_unwritten(pass: &mut Pass, input: &Snapshot) -> PlayResult {
    let unconfirmed = pass.unconfirmed(input.object, input.range());
    if unconfirmed.is_empty() {
        return Ok(());
    }
    let (mut own, recorded) = (pass.read(input.object, input.range())?, pass.trace.read(&input.data)?);
    for part in unconfirmed.iter() {
        let words = (part.start.next_multiple_of(4)..part.end.saturating_sub(3)).step_by(4);
        for word in words.map(|at| (at - input.offset) as usize).map(|at| at..at + 4) {
            if own[word.clone()] == [pass.job.fill; 4] {
                own[word.clone()].copy_from_slice(&recorded[word]);
            }
        }
    }
    pass.player.write(input.object, input.offset, &mut own)?;
    pass.confirm(input);
    Ok(())
}

/// Writes a sample's inputs, since the launches that left them were not verified alone. Those that the run keeps stay.
pub(crate) fn restore_inputs(pass: &mut Pass, call: &Call) -> PlayResult {
    for input in samples::inputs(call) {
        if keeps_own_input(pass, input)? {
            pass.unrestored_sample = Some(call.index);
        } else {
            pass.restore(input)?;
            pass.confirm(input);
        }
    }
    Ok(())
}

/// Writes a sample's outputs, apart from those that the run keeps.
pub(crate) fn restore_outputs(pass: &mut Pass, call: &Call) -> PlayResult {
    for output in call.snapshots().filter(|snapshot| snapshot.moment == Moment::After) {
        if !keeps_own_rounding(pass, output) {
            pass.restore(output)?;
        }
        pass.confirm(output);
    }
    Ok(())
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
