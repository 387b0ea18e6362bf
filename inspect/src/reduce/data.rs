//! Shrinks what launches work on: their global work sizes and their buffers.

use super::reducer::{EarlyEnd, Reducer};
use crate::trim;
use clreplay_format::{Action, Blob, Call, Fact, Key, Kind, ObjectId, Value};

/// Data of this size costs a report nothing.
const SMALL: u64 = 256;

/// Halves each dimension of each launch, keeping whole work-groups, for as long as the failure stays.
pub(super) fn shrink_work_sizes(reducer: &mut Reducer) -> Result<(), EarlyEnd> {
    reducer.progress.stage = "work sizes";
    for at in (0..reducer.kept.calls.len()).rev() {
        let call = &reducer.kept.calls[at];
        for axis in (0..if call.is_launch() { call.get(Key::global_work_size).numbers().len() } else { 0 }).rev() {
            let mut divide = |by| reducer.try_change(|calls| divide_work_size(&mut calls[at], axis, by));
            // One work-group is often enough, so that is tried first.
            if !divide(u64::MAX)? {
                while divide(2)? {}
            }
        }
    }
    Ok(())
}

fn divide_work_size(launch: &mut Call, axis: usize, by: u64) {
    let mut global = launch.get(Key::global_work_size).numbers().to_vec();
    let group = launch.get(Key::local_work_size).numbers().get(axis).copied().unwrap_or(1).max(1);
    global[axis] = global[axis].min((global[axis] / group / by).max(1) * group);
    launch.put(Key::global_work_size, Value::Numbers(global));
}

pub(super) fn shrink_buffers(reducer: &mut Reducer) -> Result<(), EarlyEnd> {
    reducer.progress.stage = "data";
    let created: Vec<_> = reducer.kept.calls.iter().flat_map(Call::created).collect();
    for (_, owner) in created.into_iter().filter(|(kind, _)| matches!(kind, Kind::Mem | Kind::Allocation)) {
        // Only the checks can confirm that nothing reaches past the new end.
        while reducer.checks.is_some() && shorten(reducer, owner)? {}
        zero_end(reducer, owner)?;
    }
    Ok(())
}

/// Tries a buffer at a quarter of its size. Gives whether the failure stays.
fn shorten(reducer: &mut Reducer, owner: ObjectId) -> Result<bool, EarlyEnd> {
    let creates = |call: &Call| call.result() == Some(owner) && call.function.action == Action::MakeBuffer;
    let Some(at) = reducer.kept.calls.iter().position(creates) else { return Ok(false) };
    let size = reducer.kept.calls[at].get(Key::size).number();
    let Some(shorter) = Some((size / 4).next_multiple_of(SMALL)).filter(|it| *it < size) else { return Ok(false) };
    let mut candidate = with_tails(reducer, owner, shorter, |bytes, start| bytes.truncate(start))?;
    candidate[at].put(Key::size, Value::Number(shorter));
    reducer.try_change(|calls| *calls = candidate)
}

/// Zeroes as much of an owner's end as the failure allows, since zeros compress well.
fn zero_end(reducer: &mut Reducer, owner: ObjectId) -> Result<(), EarlyEnd> {
    let snapshots = reducer.kept.calls.iter().flat_map(Call::snapshots).filter(|snapshot| snapshot.object == owner);
    let end = snapshots.map(|snapshot| snapshot.range().end).max().unwrap_or(0);
    let lengths = std::iter::successors(Some(0), |keep: &u64| Some(keep.checked_mul(16)?.max(SMALL)));
    for keep in lengths.take_while(|keep| end > SMALL && *keep < end / 2) {
        let candidate = with_tails(reducer, owner, keep, |bytes, start| bytes[start..].fill(0))?;
        if candidate == reducer.kept.calls || reducer.try_change(|calls| *calls = candidate)? {
            break;
        }
    }
    Ok(())
}

/// The kept calls, with an owner's bytes changed from offset `from` on. `change` gets each snapshot's bytes, and where
/// among them to start.
fn with_tails(
    reducer: &Reducer,
    owner: ObjectId,
    from: u64,
    change: fn(&mut Vec<u8>, usize),
) -> Result<Vec<Call>, trim::Error> {
    let mut calls = reducer.kept.calls.clone();
    for (_, fact) in calls.iter_mut().flat_map(|call| &mut call.facts) {
        if let Fact::Snapshot(snapshot) = fact
            && snapshot.object == owner
        {
            let mut bytes = reducer.base.read(&snapshot.data)?;
            let start = bytes.len().min(from.saturating_sub(snapshot.offset) as usize);
            change(&mut bytes, start);
            snapshot.data = Blob::Inline(bytes);
        }
    }
    Ok(calls)
}
