//! Catches a command that writes to an object which it does not name.
//!
//! Only the objects used last are watched, within the [`StrayWriteBudget`]. Damage to another shows when it is next
//! used, and a second pass then watches that one.
//!
//! Once the [credit](clreplay_format::StrayWriteCredit) is used up, a watched object is compared only after several commands. None of its
//! damage is lost by that, since it is also compared before its copy is dropped. But damage that is found after
//! several commands is blamed on none of them: the second pass finds which.

use super::later_contents;
use super::values::{ComparedBytes, Differences, RerunMethod, compare_parts};
use crate::executor::PlayResult;
use crate::pass::watched::WatchedCopy;
use crate::pass::{Pass, has_snapshots_when_full};
use crate::player::PlayError;
use crate::{Event, Finding, Suspect};
use clreplay_compare::Tolerance;
use clreplay_format::{Access, Action, Call, CallIndex, Kind, ObjectId, Place, Ranges};
use clreplay_format::{State, StrayWriteBudget, Transfer};
use clreplay_model::reasons::{Failure, Unverified};
use std::ops::Range;

/// The most commands between two comparisons. All of them can be listed as suspects.
const MAX_UNCHECKED: usize = 64;

/// Watches an owner, in place of those that were used longest ago.
pub(super) fn watch(pass: &mut Pass, owner: ObjectId) {
    let size = pass.state().memory(owner).filter(|memory| memory.owner == owner).map_or(0, |memory| memory.size());
    let is_chosen = pass.job.watch.map_or(size <= StrayWriteBudget::MAX_BYTES, |only| only == owner);
    if is_chosen && size > 0 && !pass.is_allocation(owner) {
        pass.watched.note_use(owner, size);
    }
}

/// A call has made an object, which pays for its first copy.
pub(super) fn created(pass: &mut Pass, id: ObjectId) {
    let size = pass.state().memory(id).filter(|memory| memory.owner == id).map_or(0, |memory| memory.size());
    pass.watched.for_copies.add([size.min(StrayWriteBudget::MAX_BYTES); 2]);
    watch(pass, id);
}

/// Compares an owner for the last time, if the call is about to destroy it.
pub(super) fn before_release(pass: &mut Pass, call: &Call) {
    let Some(released) = call.handle(Kind::Mem).filter(|_| call.function.action == Action::Release) else { return };
    let (state, Some(owner)) = (pass.state(), pass.state().memory(released).map(|it| it.owner)) else { return };
    let references = |id| state.object(id).map_or(0, |object| object.references) + state.holders(id);
    if references(released) == 1 && references(owner) == 1 {
        compare_deferred(pass, call, owner);
    }
}

/// Compares what is still unchecked after `call`. A finding there may have ended the pass, but damage from before it
/// comes first.
pub(super) fn catch_up(pass: &mut Pass, call: &Call) {
    for owner in pass.watched.owners() {
        let is_earlier = |copy: &WatchedCopy| copy.unchecked.iter().any(|command| *command != call.index);
        if pass.watched.copies.peek(&owner).is_some_and(is_earlier) || !pass.is_over {
            let was_over = std::mem::take(&mut pass.is_over);
            compare_deferred(pass, call, owner);
            pass.is_over |= was_over;
        }
    }
}

/// Brings the copies up to date for a command that is about to run, whose inputs are in place.
pub(super) fn before(pass: &mut Pass, call: &Call, accesses: &[Access]) {
    pass.watched.beyond_budget().into_iter().for_each(|owner| stop_watching(pass, call, owner));
    let migrates = call.function.action == Action::Migrate;
    for Access { owner, layout, writes, .. } in accesses {
        if matches!(call.function.action, Action::Transfer(Transfer { to: Place::Mapped, .. })) {
            stop_watching(pass, call, *owner);
        } else if *writes && call.snapshots().next().is_none() {
            // No snapshot has been compared with the bytes that it will replace.
            compare_early(pass, call, *owner, layout.span());
        }
    }
    let named = accesses.iter().filter(|it| it.writes || !migrates).map(|it| (it.owner, it.layout.span()));
    let named: Vec<_> = named.chain(call.snapshots().map(|snapshot| (snapshot.object, snapshot.range()))).collect();
    let sizes = named.iter().map(|(_, range)| range.end - range.start);
    pass.watched.for_comparisons.earn(sizes.clone());
    pass.watched.for_copies.add(sizes);
    if !pass.is_over && (migrates || has_snapshots_when_full(call, accesses)) {
        for owner in pass.watched.owners() {
            let own = named.iter().filter(|it| it.0 == owner).map(|it| it.1.clone()).collect();
            let updated = update_copy(pass, call, owner, &own);
            note_failure(pass, owner, updated);
        }
    }
    named.into_iter().for_each(|(owner, range)| pass.watched.outdate(owner, range));
    pass.watched.last_command = Some(call.index);
}

/// Compares the owners that the credit allows after a command, and repairs them. Then watches those that it used.
pub(super) fn after(pass: &mut Pass, call: &Call, accesses: &[Access]) -> PlayResult {
    let mut found = Vec::new();
    for owner in pass.watched.owners() {
        let Some(copy) = pass.watched.copies.peek(&owner).filter(|it| it.unchecked.last() == Some(&call.index)) else {
            continue;
        };
        let (size, count) = (copy.size, copy.unchecked.len());
        if pass.job.watch.is_some() || pass.watched.for_comparisons.spend([size]) || count >= MAX_UNCHECKED {
            let (differences, unchecked) = compare_all(pass, call, owner)?;
            if count == 1 { found.extend(differences) } else { report_among(pass, call, differences, &unchecked)? }
        }
    }
    if let Some(&(owner, _)) = found.first() {
        let migrates = call.function.action == Action::Migrate;
        let reason = if migrates { Failure::MigrationChangedBytes(owner) } else { Failure::StrayWrite(owner) };
        let finding = Finding::differs(call, found.into_iter().map(|(_, difference)| difference).collect());
        pass.report(Finding { damaged: Some(owner), ..finding }.with_reason(reason));
    }
    let mut used: Vec<_> = accesses.iter().map(|it| it.owner).chain(call.snapshots().map(|it| it.object)).collect();
    used.sort();
    used.into_iter().for_each(|owner| watch(pass, owner));
    Ok(())
}

/// Copies the outdated bytes of an owner, apart from the command's `own`, and counts the command as unchecked.
fn update_copy(pass: &mut Pass, call: &Call, owner: ObjectId, own: &Ranges) -> PlayResult {
    // The bytes of a mapped object are the app's.
    let is_idle = |copy: &&mut WatchedCopy| own.size() < copy.size && !pass.player.state().is_mapped(owner);
    let Some(copy) = pass.watched.copies.peek_mut(&owner).filter(is_idle) else { return Ok(()) };
    if copy.bytes.is_empty() {
        // A copy costs this read, and the comparison before it is dropped.
        if pass.job.watch.is_none() && !pass.watched.for_copies.spend([copy.size; 2]) {
            return Ok(());
        }
        pass.player.read_raw(owner, 0..copy.size, &mut copy.bytes)?;
    }
    let (mut outdated, mut bytes) = (std::mem::take(&mut copy.outdated), Vec::new());
    own.iter().for_each(|range| outdated.remove(range));
    for range in outdated.iter() {
        let read = movable(pass.player.state(), owner, &range);
        pass.player.read_raw(owner, read.clone(), &mut bytes)?;
        copy.bytes[indexes(&range, 0)].copy_from_slice(&bytes[indexes(&range, read.start)]);
    }
    copy.unchecked.push(call.index);
    Ok(())
}

fn movable(state: &State, owner: ObjectId, range: &Range<u64>) -> Range<u64> {
    state.memory(owner).map_or(range.clone(), |memory| memory.movable_range(range.clone()))
}

/// Where a range of an owner lies in bytes of it that begin at `start`.
fn indexes(range: &Range<u64>, start: u64) -> Range<usize> {
    (range.start - start) as usize..(range.end - start) as usize
}

/// The app's calls can be verified without an owner that cannot be read.
fn note_failure(pass: &mut Pass, owner: ObjectId, result: PlayResult) {
    if let Err(error) = result {
        pass.watched.forget(owner);
        if let (PlayError::OwnTransfer(owner, status), false) = (error, pass.is_over) {
            pass.note(Event::Skipped, Unverified::OwnTransferFailed(owner, status));
        }
    }
}

fn stop_watching(pass: &mut Pass, call: &Call, owner: ObjectId) {
    compare_deferred(pass, call, owner);
    pass.watched.forget(owner);
}

/// Makes up for the comparisons of an owner that were left out, if any were.
fn compare_deferred(pass: &mut Pass, call: &Call, owner: ObjectId) {
    if pass.watched.copies.peek(&owner).is_some_and(|copy| !copy.unchecked.is_empty()) {
        let compared = compare_all(pass, call, owner);
        let reported = compared.and_then(|(found, unchecked)| report_among(pass, call, found, &unchecked));
        note_failure(pass, owner, reported);
    }
}

/// The same for only some of its bytes.
fn compare_early(pass: &mut Pass, call: &Call, owner: ObjectId, range: Range<u64>) {
    let unchecked = pass.watched.copies.peek(&owner).map(|copy| copy.unchecked.clone()).unwrap_or_default();
    if !unchecked.is_empty() {
        let reported = compare(pass, call, owner, range).and_then(|found| report_among(pass, call, found, &unchecked));
        note_failure(pass, owner, reported);
    }
}

/// Gives the damage in an owner, and the commands that can have done it.
fn compare_all(pass: &mut Pass, call: &Call, owner: ObjectId) -> PlayResult<(Differences, Vec<CallIndex>)> {
    let Some(copy) = pass.watched.copies.peek_mut(&owner) else { return Ok(Default::default()) };
    let (size, unchecked) = (copy.size, std::mem::take(&mut copy.unchecked));
    Ok((compare(pass, call, owner, 0..size)?, unchecked))
}

/// Gives the damage in some bytes of an owner, and repairs it.
fn compare(pass: &mut Pass, call: &Call, owner: ObjectId, range: Range<u64>) -> PlayResult<Differences> {
    let Some(copy) = pass.watched.copies.peek_mut(&owner) else { return Ok(Vec::new()) };
    let range = range.start..range.end.min(copy.size);
    let mut current = Ranges::from(range.clone());
    copy.outdated.within(range.clone()).for_each(|part| current.remove(part));
    if current.is_empty() {
        return Ok(Vec::new());
    }
    let (read, mut actual) = (movable(pass.player.state(), owner, &range), Vec::new());
    pass.player.read_raw(owner, read.clone(), &mut actual)?;
    if current.iter().all(|part| copy.bytes[indexes(&part, 0)] == actual[indexes(&part, read.start)]) {
        return Ok(Vec::new());
    }
    let expected = copy.bytes[indexes(&read, 0)].to_vec();
    let bytes =
        ComparedBytes { owner, start: read.start, expected: &expected, actual: &actual, tolerance: Tolerance::EXACT };
    // A second pass looks for the cause of a difference that is certain.
    if pass.job.watch.is_none() {
        leave_recorded_damage(pass, call, bytes, &mut current)?;
    }
    let Some(object) = pass.state().memory(owner) else { return Ok(Vec::new()) };
    let parts = bytes.parts(pass, current.clone(), &Ranges::default(), object);
    let differences = compare_parts(pass, call, parts, RerunMethod::Impossible(""));
    if !differences.is_empty() {
        for part in current.iter().map(|part| indexes(&part, read.start)) {
            actual[part.clone()].copy_from_slice(&expected[part]);
        }
        pass.player.write_raw(owner, read.start, &actual)?;
    }
    Ok(differences)
}

/// Takes out of `compared` the bytes that a stray write changed in the recording too, where capture did not check for
/// it. They stay as they are, and are verified at the call that shows them.
fn leave_recorded_damage(pass: &mut Pass, call: &Call, bytes: ComparedBytes, compared: &mut Ranges) -> PlayResult {
    let known = pass.watched.copies.peek(&bytes.owner).and_then(|copy| copy.damaged_in_recording.clone());
    let mut shown = known.filter(|(_, shown_by)| call.index < *shown_by);
    loop {
        if let Some((range, _)) = &shown {
            compared.remove(range.clone());
            pass.watched.outdate(bytes.owner, range.clone());
        }
        let Some((range, shown_by)) = later_contents::changed_too(pass, call, bytes, compared)? else { return Ok(()) };
        pass.note(Event::Skipped, Unverified::StrayWriteInBoth(bytes.owner, shown_by));
        shown = Some((range, shown_by));
        pass.watched.copies.peek_mut(&bytes.owner).into_iter().for_each(|it| it.damaged_in_recording = shown.clone());
    }
}

/// Reports damage that any of these commands can have done, for the parent to find which.
fn report_among(pass: &mut Pass, call: &Call, found: Differences, commands: &[CallIndex]) -> PlayResult {
    let Some((&(owner, _), first)) = found.first().zip(commands.iter().min()) else { return Ok(()) };
    let mut suspects = Vec::new();
    for command in commands {
        suspects.extend(pass.trace.call(*command)?.as_ref().map(Suspect::from));
    }
    let finding = Finding::differs(call, found.into_iter().map(|(_, difference)| difference).collect());
    let finding = Finding { kernel: None, damaged: Some(owner), suspects, ..finding };
    let verified = CallIndex(first.0.saturating_sub(1));
    let finding = finding.with_reason(Failure::StrayWriteAmong(owner));
    pass.report_as(finding, |finding| Event::WrongInput(finding, owner, verified));
    Ok(())
}
