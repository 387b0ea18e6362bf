//! Cuts a trace down to some of its calls, with what they need to stand alone.

mod given;
mod kept;
mod objects;
mod others;
mod overlaps;
mod write;

use clreplay_format::{Action, Call, CallIndex, Damage, Disposition, Fact, Limitation, ObjectId, Trace};
use clreplay_model::{SeekIndex, WriterKind, changes};
use kept::Kept;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;

/// Why calls cannot be cut out of a trace.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The trace is shorter.
    #[error("{}", crate::NoSuchCall(*.0, *.1))]
    NoSuchCall(CallIndex, u64),
    /// None of the calls ran.
    #[error("call {0} never ran: it waits for a user event that the app failed or never set")]
    NeverRan(CallIndex),
    /// It is a `host` trace, and the call needs memory that only a `full` one holds.
    #[error("the trace does not hold the memory round call {0}; capture again without `--contents host`")]
    NoContents(CallIndex),
    /// The trace cannot be read as far as is needed.
    #[error(transparent)]
    Damage(#[from] Damage),
}

/// Calls that stand alone, ready to be [written](Self::write).
#[derive(Clone, Debug, Default)]
pub struct Trimmed {
    /// The calls, in run order. Each bears the number of the call that it comes from. Their blobs are the source
    /// trace's, or [inline](clreplay_format::Blob::Inline) ones of any length.
    pub(crate) calls: Vec<Call>,
    /// Where among them the chosen calls stand, which are their numbers in the written trace.
    pub chosen: Vec<usize>,
    /// What they lack, with the source trace's numbers.
    limitations: Vec<Limitation>,
}

/// The `chosen` calls, closed over the objects, programs and memory that they need.
///
/// Of several calls, those that only ask about, retain, release or wait for objects that nothing else needs are left
/// out. What the calls between the chosen ones wrote is given to the next chosen one that reaches it.
pub fn trim(trace: &Trace, chosen: &BTreeSet<CallIndex>) -> Result<Trimmed, Error> {
    extract(trace, chosen, false)
}

/// As [`trim`], and with the other memory objects that were used last before the first chosen launch, so that a stray
/// write into one of them shows on replay. They have no contents.
pub fn trim_for_stray_writes(trace: &Trace, chosen: &BTreeSet<CallIndex>) -> Result<Trimmed, Error> {
    extract(trace, chosen, true)
}

fn extract(trace: &Trace, chosen: &BTreeSet<CallIndex>, with_others: bool) -> Result<Trimmed, Error> {
    let count = trace.summary().calls;
    if let Some(missing) = chosen.range(CallIndex(count)..).next() {
        return Err(trace
            .damage()
            .filter(Damage::loses_records)
            .map_or(Error::NoSuchCall(*missing, count), Error::Damage));
    }
    let (Some(&first), mut index) = (chosen.first(), SeekIndex::open(trace)) else { return Ok(Trimmed::default()) };
    let mut cut = Cut { trace, chosen, with_others, watched: FxHashSet::default(), copies: FxHashMap::default() };
    let trimmed = cut.run(&mut index, first)?;
    if trimmed.calls.is_empty() {
        return if chosen.len() == 1 {
            Err(Error::NeverRan(first))
        } else {
            extract(trace, &[first].into(), with_others)
        };
    }
    // Only a launch's snapshots show which bytes it wrote, and reading them is costly. So that is left to a second
    // pass, for the objects that a launch may have left partly unwritten and for those that were copied into them.
    let mut pending: Vec<_> = (trimmed.calls.iter().flat_map(Call::facts))
        .filter_map(|fact| match fact {
            Fact::Unwritten(masks) if masks.untouched != masks.unconfirmed => Some(masks.object),
            _ => None,
        })
        .collect();
    if pending.is_empty() {
        return Ok(trimmed);
    }
    let (writers, mut start) = (index.writers(first, |_| true)?, first);
    while let Some(owner) = pending.pop() {
        if !cut.watched.insert(owner) {
            continue;
        }
        pending.extend(cut.copies.get(&owner).into_iter().flatten());
        for writer in writers.get(&owner).into_iter().flatten() {
            match writer.kind {
                WriterKind::Copy(source) => pending.push(source),
                WriterKind::Launch | WriterKind::CommandBuffer => start = start.min(writer.call),
                _ => {}
            }
        }
    }
    cut.run(&mut index, start)
}

/// One trim's settings, with what its first pass learns for its second.
struct Cut<'a> {
    trace: &'a Trace,
    chosen: &'a BTreeSet<CallIndex>,
    with_others: bool,
    /// The owners in which to find the bytes that launches wrote.
    watched: FxHashSet<ObjectId>,
    /// For each owner, those that were copied into it during a pass.
    copies: FxHashMap<ObjectId, FxHashSet<ObjectId>>,
}

impl Cut<'_> {
    /// Goes from `start` to the last chosen call.
    fn run(&mut self, index: &mut SeekIndex, start: CallIndex) -> Result<Trimmed, Error> {
        let mut cursor = index.seek(start)?;
        let mut kept = Kept::new(self.trace, cursor.checkpoint(), self.with_others);
        let (mut left, is_alone) = (self.chosen.clone(), self.chosen.len() == 1);
        while (!left.is_empty() || cursor.is_within_step())
            && let Some(call) = cursor.next().transpose()?
        {
            let is_chosen = *cursor.disposition() != Disposition::Restore && self.chosen.contains(&call.index);
            if is_chosen {
                left.remove(&call.index);
            }
            match (is_chosen, cursor.runs()) {
                (true, true) => kept.choose(&call, cursor.checkpoint(), is_alone)?,
                (false, true) => kept.pass_over(&call, cursor.checkpoint()),
                // A replay can do without it, but it is all that was asked for.
                (true, false) if is_alone && matches!(cursor.disposition(), Disposition::Replaced(_)) => {
                    kept.choose(&call, cursor.checkpoint(), is_alone)?;
                }
                _ => continue,
            }
            if let (Action::Transfer(_), [from, to]) = (call.function.action, &cursor.state().accesses(&call)[..]) {
                self.copies.entry(to.owner).or_default().insert(from.owner);
            }
            cursor.apply();
            changes::confirm(self.trace, &call, cursor.state_mut(), &mut kept.types, |id| self.watched.contains(&id))?;
        }
        let mut trimmed = kept.finish();
        trimmed.limitations.extend(limitations(self.trace, &trimmed));
        Ok(trimmed)
    }
}

/// Work that went unrecorded before a lone command is in that command's snapshots. Between commands, it is not.
fn limitations(trace: &Trace, trimmed: &Trimmed) -> Vec<Limitation> {
    let numbers: BTreeSet<_> = trimmed.calls.iter().map(|call| call.index).collect();
    let has_gaps = trimmed.calls.iter().filter(|call| call.function.enqueues).count() > 1;
    let applies = |limitation: &&Limitation| {
        limitation.call.is_none_or(|call| {
            numbers.contains(&call) || (limitation.shapes_results && has_gaps && numbers.last() > Some(&call))
        })
    };
    trace.summary().limitations.iter().filter(applies).cloned().collect()
}
