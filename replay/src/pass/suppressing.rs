//! Follows which entry of the user's suppressions applies to each part of an object.

use super::Pass;
use crate::executor::PlayResult;
use crate::suppress::{CallOrArgument, Suppression};
use clreplay_format::{Access, Call, CallIndex, Moment, ObjectId, Ranges};
use clreplay_model::Reason;
use rangemap::RangeMap;
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::ops::Range;

/// An entry, with the reason to give if it suppresses a difference.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct AppliedEntry {
    pub entry: Suppression,
    pub reason: Reason,
}

/// Bytes that the current step reads or writes.
#[derive(Clone)]
struct AccessedRange {
    owner: ObjectId,
    range: Range<u64>,
    writes: bool,
    applied: Option<AppliedEntry>,
}

#[derive(Default)]
pub(crate) struct AppliedEntries {
    /// What the current step accesses, if an entry may match it. Of two that share bytes, the first counts.
    current: Vec<AccessedRange>,
    /// What earlier commands wrote under an entry, which holds for the bytes until they are written again.
    written: FxHashMap<ObjectId, RangeMap<u64, (CallIndex, AppliedEntry)>>,
    /// The reasons for what has been suppressed in the current step.
    used_in_step: BTreeSet<Reason>,
    /// The same for all steps so far.
    used: BTreeSet<Reason>,
}

impl AppliedEntries {
    pub fn forget(&mut self, owner: ObjectId) {
        self.written.remove(&owner);
    }

    /// The entry under which call `by` wrote these bytes.
    fn of_write(&self, owner: ObjectId, by: CallIndex, range: &Range<u64>) -> Option<&AppliedEntry> {
        self.written.get(&owner)?.overlapping(range).find_map(|(_, it)| (it.0 == by).then_some(&it.1))
    }

    /// The entry that applies in the current step to these bytes, which call `by` wrote.
    pub fn of(&self, owner: ObjectId, by: CallIndex, range: &Range<u64>) -> Option<&AppliedEntry> {
        let own = self.current.iter().find(|it| it.owner == owner && it.range.contains(&range.start));
        let candidates = own.and_then(|it| it.applied.as_ref()).into_iter().chain(self.of_write(owner, by, range));
        candidates.min_by_key(|it| !it.entry.ignore)
    }

    /// Notes that an entry has suppressed a difference.
    pub fn mark_used(&mut self, applied: &AppliedEntry) {
        self.used_in_step.insert(applied.reason.clone());
        self.used.insert(applied.reason.clone());
    }

    /// Whether it has done so for this argument of this kernel before.
    pub fn was_used(&self, applied: &AppliedEntry) -> bool {
        self.used.contains(&applied.reason)
    }

    /// Ends a step, and gives the reasons for what was suppressed in it.
    pub fn end_step(&mut self) -> BTreeSet<Reason> {
        self.current.clear();
        std::mem::take(&mut self.used_in_step)
    }
}

/// Finds the entry for each range that a command accesses. `keeps_writes` is false if the recorded outputs will be
/// restored, so that no later command sees this one's.
pub(super) fn find_entries(pass: &mut Pass, call: &Call, accesses: &[Access], keeps_writes: bool) {
    let inherited = entry_of_source(pass, call, accesses);
    if inherited.is_none() && !pass.suppressions.may_match(call.into()) && pass.applied.current.is_empty() {
        return;
    }
    for access in accesses {
        let (writes, name) = (pass.may_write(call, access), pass.argument_name(call, access.arg));
        let place = CallOrArgument { arg: access.arg.map(|arg| (arg, name.as_deref())), ..call.into() };
        // A tolerance is for a launch's results. Its inputs must stay as they are.
        let entry = pass.suppressions.find(place).filter(|it| it.ignore || writes || !call.is_launch());
        let applied = entry.map(|entry| AppliedEntry { entry, reason: entry.of_values(place).into() });
        let applied = applied.or_else(|| inherited.clone().filter(|_| writes));
        let (owner, range) = (access.owner, access.layout.span());
        if let Some(applied) = applied.clone().filter(|_| writes && keeps_writes && !range.is_empty()) {
            pass.applied.written.entry(owner).or_default().insert(range.clone(), (call.index, applied));
        }
        // Shared bytes belong to the last access that writes them.
        let current = &mut pass.applied.current;
        current.insert(if writes { 0 } else { current.len() }, AccessedRange { owner, range, writes, applied });
    }
}

/// The entry under which all that a copy reads was written.
fn entry_of_source(pass: &Pass, call: &Call, accesses: &[Access]) -> Option<AppliedEntry> {
    let ([from, _], false) = (accesses, pass.applied.written.is_empty() || call.is_launch()) else { return None };
    let parts = pass.lineage.parts(from.owner, from.layout.span().into(), pass.state().memory(from.object)?);
    let mut each = parts.iter().map(|part| pass.applied.of_write(from.owner, part.by, &part.range));
    let first = each.next()??;
    each.all(|other| other == Some(first)).then(|| first.clone())
}

/// Puts the recorded bytes in place of ignored outputs, so that later commands are not blamed for them.
pub(crate) fn restore_ignored(pass: &mut Pass, call: &Call) -> PlayResult {
    for AccessedRange { owner, range, writes, applied } in pass.applied.current.clone() {
        let is_due = writes && !pass.is_over && !call.is_overlapped();
        let Some(applied) = applied.filter(|it| is_due && it.entry.ignore) else { continue };
        for snapshot in call.snapshots().filter(|it| it.moment == Moment::After && it.object == owner) {
            let Some(part) = Ranges::from(range.clone()).within(snapshot.range()).next() else { continue };
            let bytes = pass.read(owner, part.clone())?;
            if !pass.trace.matches(&snapshot.data, part.start - snapshot.offset, &bytes)? {
                pass.applied.mark_used(&applied);
                pass.restore_parts(snapshot, &part.into())?;
            }
        }
    }
    Ok(())
}
