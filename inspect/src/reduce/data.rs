//! Shrinks launches' ranges and the data that they are given.

use super::attempt;
use super::oracle::{Halt, Oracle};
use crate::trim::{self, Trimmed};
use clreplay_format::{Action, Blob, Call, Fact, Key, Kind, ObjectId, Value};

/// Data of this size costs a report nothing.
const SMALL: u64 = 256;

/// Halves each dimension of each launch, keeping whole work-groups, for as long as the failure stays.
pub(super) fn shrink_ranges(oracle: &mut Oracle, kept: &mut Trimmed) -> Result<(), Halt> {
    oracle.stage = "ranges";
    for at in (0..kept.calls.len()).rev() {
        let dimensions =
            if kept.calls[at].is_launch() { kept.calls[at].get(Key::global_work_size).numbers().len() } else { 0 };
        for axis in (0..dimensions).rev() {
            let divide = |by: u64| move |it: &mut Trimmed| divide_range(&mut it.calls[at], axis, by);
            if !attempt(oracle, kept, divide(u64::MAX))? {
                while attempt(oracle, kept, divide(2))? {}
            }
        }
    }
    Ok(())
}

fn divide_range(launch: &mut Call, axis: usize, by: u64) {
    let mut global = launch.get(Key::global_work_size).numbers().to_vec();
    let group = launch.get(Key::local_work_size).numbers().get(axis).copied().unwrap_or(1).max(1);
    global[axis] = global[axis].min((global[axis] / group / by).max(1) * group);
    launch.put(Key::global_work_size, Value::Numbers(global));
}

/// Makes buffers shorter where Oclgrind can vouch that nothing reaches past them, and zeroes what does not matter.
pub(super) fn shrink_buffers(oracle: &mut Oracle, kept: &mut Trimmed) -> Result<(), Halt> {
    oracle.stage = "data";
    let owners: Vec<_> = kept
        .calls
        .iter()
        .flat_map(Call::created)
        .filter(|(kind, _)| matches!(kind, Kind::Mem | Kind::Allocation))
        .collect();
    for (_, owner) in owners {
        let size = |kept: &Trimmed| {
            kept.calls
                .iter()
                .find(|call| call.result() == Some(owner))
                .filter(|call| call.function.action == Action::MakeBuffer)
                .map(|call| call.get(Key::size).number())
        };
        while let Some(shorter) = size(kept)
            .map(|size| (size / 4).next_multiple_of(SMALL))
            .filter(|shorter| Some(*shorter) < size(kept) && oracle.has_referee())
        {
            let mut candidate = rewritten(oracle, kept, owner, |bytes, offset| {
                bytes.truncate(shorter.saturating_sub(offset) as usize)
            })?;
            candidate
                .iter_mut()
                .filter(|call| call.result() == Some(owner))
                .for_each(|call| call.put(Key::size, Value::Number(shorter)));
            if !attempt(oracle, kept, |it| it.calls = candidate)? {
                break;
            }
        }
        let given = kept.calls.iter().flat_map(Call::snapshots).filter(|snapshot| snapshot.object == owner);
        let end = given.map(|snapshot| snapshot.range().end).max().unwrap_or(0);
        let longer = std::iter::successors(Some(0), |keep: &u64| Some(keep.checked_mul(16)?.max(SMALL)));
        for keep in longer.take_while(|keep| end > SMALL && *keep < end / 2) {
            let zero = |bytes: &mut Vec<u8>, offset| {
                bytes.iter_mut().skip(keep.saturating_sub(offset) as usize).for_each(|byte| *byte = 0)
            };
            let candidate = rewritten(oracle, kept, owner, zero)?;
            if candidate == kept.calls || attempt(oracle, kept, |it| it.calls = candidate)? {
                break;
            }
        }
    }
    Ok(())
}

/// The calls, with each of an owner's snapshots changed, given its bytes and offset.
fn rewritten(
    oracle: &Oracle,
    kept: &Trimmed,
    owner: ObjectId,
    change: impl Fn(&mut Vec<u8>, u64),
) -> Result<Vec<Call>, trim::Error> {
    let mut calls = kept.calls.clone();
    for (_, fact) in calls.iter_mut().flat_map(|call| &mut call.facts) {
        if let Fact::Snapshot(snapshot) = fact
            && snapshot.object == owner
        {
            let mut bytes = oracle.base.read(&snapshot.data)?;
            change(&mut bytes, snapshot.offset);
            snapshot.data = Blob::Inline(bytes);
        }
    }
    Ok(calls)
}
