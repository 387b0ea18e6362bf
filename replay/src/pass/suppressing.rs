//! Applies the user's suppressions to the memory of the current step.

use super::Pass;
use super::applied::{AccessedRange, AppliedEntry};
use crate::player::PlayError;
use crate::suppress::CallOrArgument;
use clreplay_format::{Access, Call, Moment, Ranges};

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
pub(crate) fn restore_ignored(pass: &mut Pass, call: &Call) -> Result<(), PlayError> {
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
