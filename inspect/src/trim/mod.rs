//! Cuts a trace down to some of its calls, with all that they need to be replayed.

mod builder;
mod initial_contents;
mod overlaps;
mod samples;
mod stray_writes;
mod write;

use builder::TrimBuilder;
use clreplay_format::{Action, Call, CallIndex, Damage, Disposition, Fact, Limitation, ObjectId, Trace};
use clreplay_model::{SeekIndex, WriteKind, changes};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;

/// Why calls cannot be cut out of a trace.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The trace is shorter.
    #[error("{}", crate::NoSuchCall(*.0, *.1))]
    NoSuchCall(CallIndex, u64),
    /// None of the calls ran.
    #[error("call {0} never ran: it waits for a user event that the app failed or never set, or for a semaphore")]
    NeverRan(CallIndex),
    /// It is a `host` trace, and the call needs memory that only a `full` one holds.
    #[error("the trace does not hold the memory before and after call {0}; capture again without `--contents host`")]
    NoContents(CallIndex),
    /// The trace cannot be read as far as is needed.
    #[error(transparent)]
    Damage(#[from] Damage),
}

/// Calls that can be replayed by themselves, ready to be [written](Self::write).
#[derive(Clone, Debug, Default)]
pub struct Trimmed {
    /// The calls, in run order. Each has the number of the call that it comes from. Their blobs are the source
    /// trace's, or [inline](clreplay_format::Blob::Inline) ones of any length.
    pub(crate) calls: Vec<Call>,
    /// Where among them the chosen calls stand, which are their numbers in the written trace.
    pub chosen: Vec<usize>,
    /// What they lack, with the source trace's numbers.
    limitations: Vec<Limitation>,
    commands: samples::KeptCommands,
}

/// The `chosen` calls, with the objects, programs and memory that they need.
///
/// Of several calls, those that only ask about, retain, release or wait for objects that nothing else needs are left
/// out. What the calls between the chosen ones wrote is given to the next chosen one that reaches it.
pub fn trim(trace: &Trace, chosen: &BTreeSet<CallIndex>) -> Result<Trimmed, Error> {
    trim_calls(trace, chosen, false)
}

/// As [`trim`], and with the other memory objects that were used last before the first chosen launch, so that a stray
/// write into one of them shows on replay. They have no contents.
pub fn trim_for_stray_writes(trace: &Trace, chosen: &BTreeSet<CallIndex>) -> Result<Trimmed, Error> {
    trim_calls(trace, chosen, true)
}

fn trim_calls(trace: &Trace, chosen: &BTreeSet<CallIndex>, for_stray_writes: bool) -> Result<Trimmed, Error> {
    let count = trace.summary().calls;
    if let Some(missing) = chosen.range(CallIndex(count)..).next() {
        let damage = trace.damage().filter(Damage::loses_records);
        return Err(damage.map_or(Error::NoSuchCall(*missing, count), Error::Damage));
    }
    let (Some(&first), mut index) = (chosen.first(), SeekIndex::open(trace)) else { return Ok(Trimmed::default()) };
    let mut passes =
        TrimPasses { trace, chosen, for_stray_writes, watched: FxHashSet::default(), copies: FxHashMap::default() };
    let trimmed = passes.run(&mut index, first)?;
    if trimmed.calls.is_empty() {
        if chosen.len() == 1 {
            return Err(Error::NeverRan(first));
        }
        return trim_calls(trace, &[first].into(), for_stray_writes);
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
        if !passes.watched.insert(owner) {
            continue;
        }
        pending.extend(passes.copies.get(&owner).into_iter().flatten());
        for writer in writers.get(&owner).into_iter().flatten() {
            match writer.kind {
                WriteKind::Copy(source) => pending.push(source),
                WriteKind::Launch | WriteKind::CommandBuffer => start = start.min(writer.call),
                _ => {}
            }
        }
    }
    passes.run(&mut index, start)
}

/// One trim's settings, with what its first pass learns for its second.
struct TrimPasses<'a> {
    trace: &'a Trace,
    chosen: &'a BTreeSet<CallIndex>,
    for_stray_writes: bool,
    /// The owners in which to find the bytes that launches wrote.
    watched: FxHashSet<ObjectId>,
    /// For each owner, those that were copied into it during a pass.
    copies: FxHashMap<ObjectId, FxHashSet<ObjectId>>,
}

impl TrimPasses<'_> {
    /// Goes from `start` to the last chosen call.
    fn run(&mut self, index: &mut SeekIndex, start: CallIndex) -> Result<Trimmed, Error> {
        let mut cursor = index.seek(start)?;
        let mut builder = TrimBuilder::new(self.trace, cursor.checkpoint(), self.for_stray_writes);
        let (mut left, is_alone) = (self.chosen.len(), self.chosen.len() == 1);
        while left > 0
            && let Some(call) = cursor.next().transpose()?
        {
            let is_chosen = *cursor.disposition() != Disposition::Restore && self.chosen.contains(&call.index);
            left -= usize::from(is_chosen && cursor.ends_step());
            match (is_chosen, cursor.runs()) {
                (true, true) => builder.choose(&call, cursor.checkpoint(), is_alone)?,
                (false, true) => builder.leave_out(&call, cursor.checkpoint()),
                // A replay can do without it, but it is all that was asked for.
                (true, false) if is_alone && matches!(cursor.disposition(), Disposition::Replaced(_)) => {
                    builder.choose(&call, cursor.checkpoint(), is_alone)?;
                }
                _ => continue,
            }
            if let (Action::Transfer(_), [from, to]) = (call.function.action, &cursor.state().accesses(&call)[..]) {
                self.copies.entry(to.owner).or_default().insert(from.owner);
            }
            cursor.apply();
            changes::confirm(self.trace, &call, cursor.state_mut(), &mut builder.types, |id| {
                self.watched.contains(&id)
            })?;
        }
        let mut trimmed = builder.finish();
        trimmed.commands.check()?;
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
