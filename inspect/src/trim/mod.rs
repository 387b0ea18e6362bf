//! Cuts a trace down to some of its calls, with what they need to stand alone.

mod given;
mod kept;
mod objects;
mod others;
mod overlaps;
mod write;

use crate::changes;
use crate::contents::Known;
use clreplay_format::{
    Action, Call, CallIndex, Damage, Disposition, Fact, Kind, Limitation, ObjectId, RunOrder, State, Step, Trace,
    functions,
};
use kept::Kept;
use others::LastUses;
pub(crate) use others::UNCHECKED;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;

/// Leaves the ids below it to the programs that trimming itself makes.
const OWN_IDS: u64 = 1 << 24;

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

/// The source trace, just before one of its calls.
#[derive(Default)]
struct Source {
    state: State,
    known: Known,
    last_uses: LastUses,
    /// The calls that made the live objects.
    makers: FxHashMap<ObjectId, Call>,
    /// The command buffers that are ready to run.
    finalized: FxHashSet<ObjectId>,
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
    // Reading what launches changed is costly, so a first pass finds the objects for which it matters.
    let (trimmed, copied_from) = cut(trace, chosen, &FxHashSet::default(), with_others)?;
    let mut pending: Vec<_> = (trimmed.calls.iter().flat_map(Call::facts))
        .filter_map(|fact| match fact {
            Fact::Unwritten(masks) if masks.untouched != masks.unconfirmed => Some(masks.object),
            _ => None,
        })
        .collect();
    let mut watched = FxHashSet::default();
    while let Some(owner) = pending.pop() {
        if watched.insert(owner) {
            pending.extend(copied_from.get(&owner).into_iter().flatten());
        }
    }
    Ok(if watched.is_empty() { trimmed } else { cut(trace, chosen, &watched, with_others)?.0 })
}

/// For each owner, those that were copied into it.
type Copies = FxHashMap<ObjectId, FxHashSet<ObjectId>>;

fn cut(
    trace: &Trace,
    chosen: &BTreeSet<CallIndex>,
    watched: &FxHashSet<ObjectId>,
    with_others: bool,
) -> Result<(Trimmed, Copies), Error> {
    let summary = trace.summary();
    let mut order = RunOrder::new(trace.calls(CallIndex(0)), ObjectId(summary.highest_id.0.wrapping_add(OWN_IDS)));
    let (mut source, mut kept, mut copies) = (Source::default(), Kept::new(trace, with_others), Copies::default());
    let mut left = chosen.len();
    while left > 0 {
        let Some(step) = order.next(&source.state).transpose()? else { break };
        let is_chosen = step.fate != Disposition::Restore && chosen.contains(&step.call.index);
        left -= usize::from(is_chosen);
        for call in parts(&step, chosen.len() == 1 && is_chosen) {
            source.known.enter(call);
            if is_chosen {
                kept.choose(call, &source, chosen.len() == 1)?;
            } else {
                kept.pass_over(call, &source);
            }
            source.known.leave(call, &source.state, summary.origin.contents);
            // Others were still writing when its snapshots were taken.
            for access in if call.is_overlapped() { source.state.accesses(call) } else { Vec::new() } {
                if access.writes {
                    source.known.forget(access.owner, access.layout.span());
                }
            }
            if let (Action::Transfer(_), [from, to]) = (call.function.action, &source.state.accesses(call)[..]) {
                copies.entry(to.owner).or_default().insert(from.owner);
            }
            if with_others {
                source.last_uses.note(call, &source.state);
            }
            source.apply(call);
            changes::confirm(trace, call, &mut source.state, &mut kept.types, |owner| watched.contains(&owner))?;
        }
    }
    let mut trimmed = kept.finish();
    if let Some(first) = chosen.first().filter(|_| trimmed.calls.is_empty()) {
        let alone = || cut(trace, &BTreeSet::from([*first]), watched, with_others);
        return if chosen.len() == 1 { Err(Error::NeverRan(*first)) } else { alone() };
    }
    trimmed.limitations.extend(limitations(trace, &trimmed));
    Ok((trimmed, copies))
}

/// The calls that stand for a step. A command buffer stays one call, since its snapshots judge it as a whole.
fn parts(step: &Step, is_alone: bool) -> &[Call] {
    match &step.fate {
        Disposition::Replaced(calls)
            if step.call.function.action == Action::RunCommands || (is_alone && calls.is_empty()) =>
        {
            std::slice::from_ref(&step.call)
        }
        _ => step.calls(),
    }
}

impl Source {
    fn apply(&mut self, call: &Call) {
        self.makers
            .extend(call.makes().filter(|(kind, _)| objects::is_remade(*kind, call)).map(|(_, id)| (id, call.clone())));
        if *call.function == functions::clFinalizeCommandBufferKHR && call.succeeded() {
            self.finalized.extend(call.handle(Kind::CommandBuffer));
        }
        for id in self.state.apply(call) {
            self.makers.remove(&id);
            self.known.end(id);
            self.last_uses.end(id);
        }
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
