//! What a command leaves in imported memory, or behind a host pointer. The app gets those bytes with no read, so a run
//! with noise sends them at the command itself, one snapshot's after another's.

use super::Pass;
use crate::executor::PlayResult;
use clreplay_format::{Call, Moment, ObjectId, Snapshot};
use std::ops::Range;

/// The recorded ones.
pub(crate) fn of<'c>(pass: &Pass, call: &'c Call) -> Vec<&'c Snapshot> {
    let is_imported = |owner| pass.is_seen_in_place(owner) && !pass.is_allocation(owner);
    call.snapshots().filter(|snapshot| snapshot.moment == Moment::After && is_imported(snapshot.object)).collect()
}

/// What the device holds in their place.
pub(crate) fn read(pass: &mut Pass, call: &Call) -> PlayResult<Vec<u8>> {
    let mut bytes = Vec::new();
    for output in of(pass, call) {
        bytes.append(&mut pass.read(output.object, output.range())?);
    }
    Ok(bytes)
}

/// A range of one owner, among the bytes that [`read`] gave.
pub(crate) fn find<'b>(
    pass: &Pass,
    call: &Call,
    mut bytes: &'b [u8],
    owner: ObjectId,
    range: Range<u64>,
) -> Option<&'b [u8]> {
    for output in of(pass, call) {
        let (own, rest) = bytes.split_at_checked(output.data.len() as usize)?;
        if output.object == owner && output.range().contains(&range.start) {
            return own.get((range.start - output.offset) as usize..(range.end - output.offset) as usize);
        }
        bytes = rest;
    }
    None
}
