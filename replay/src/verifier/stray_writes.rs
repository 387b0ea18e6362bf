//! Catches a command that writes to an object which it does not name.
//!
//! Only the objects used last are watched, within the [`StrayWriteBudget`]. Damage to another shows when it is next
//! used, and a second pass then watches that one.

use super::values::{ComparedBytes, RerunMethod, compare_parts};
use crate::Finding;
use crate::executor::PlayResult;
use crate::pass::{Pass, has_snapshots_when_full};
use clreplay_compare::Tolerance;
use clreplay_format::{Access, Action, Call, ObjectId, Ranges, StrayWriteBudget};
use clreplay_model::reasons::Failure;

/// Checks the watched objects after a launch, copy, fill or migration, and repairs them. Then watches those that the
/// command used.
pub(super) fn check(pass: &mut Pass, call: &Call, accesses: &[Access]) -> PlayResult {
    let migrates = call.function.action == Action::Migrate;
    let named = accesses.iter().filter(|it| it.writes || !migrates).map(|it| (it.owner, it.layout.span()));
    let named: Vec<_> = named.chain(call.snapshots().map(|snapshot| (snapshot.object, snapshot.range()))).collect();
    let can_stray = migrates || has_snapshots_when_full(call, accesses);
    let watched: Vec<_> =
        pass.watched.iter().filter(|_| can_stray).map(|(id, copy)| (*id, copy.len() as u64)).collect();
    let (mut found, mut actual) = (Vec::new(), Vec::new());
    for (owner, len) in watched {
        let mut others = Ranges::from(0..len);
        named.iter().filter(|it| it.0 == owner).for_each(|it| others.remove(it.1.clone()));
        if others.is_empty() {
            continue;
        }
        pass.player.read_raw(owner, 0..len, &mut actual)?;
        let expected = pass.watched.peek(&owner).filter(|expected| **expected != actual).cloned();
        let Some((expected, object)) = expected.as_ref().zip(pass.state().memory(owner)) else { continue };
        let bytes = ComparedBytes { owner, start: 0, expected, actual: &actual, tolerance: Tolerance::EXACT };
        let parts = bytes.parts(pass, others.clone(), &Ranges::default(), object);
        let differences = compare_parts(pass, call, parts, RerunMethod::Impossible(""));
        if !differences.is_empty() {
            for part in others.iter().map(|part| part.start as usize..part.end as usize) {
                actual[part.clone()].copy_from_slice(&expected[part]);
            }
            pass.player.write_raw(owner, 0, &actual)?;
            found.extend(differences);
        }
    }
    if let Some(&(owner, _)) = found.first() {
        let reason = if migrates { Failure::MigrationChangedBytes(owner) } else { Failure::StrayWrite(owner) };
        let finding = Finding::differs(call, found.into_iter().map(|(_, difference)| difference).collect());
        pass.report(Finding { damaged: Some(owner), ..finding }.with_reason(reason));
    }
    let mut used: Vec<_> = named.into_iter().map(|(owner, _)| owner).collect();
    used.sort();
    used.dedup();
    used.into_iter().try_for_each(|owner| watch(pass, owner))
}

/// Takes a new copy of an owner, in place of those that were used longest ago.
pub(super) fn watch(pass: &mut Pass, owner: ObjectId) -> PlayResult {
    pass.watched.pop(&owner);
    let size = pass.state().memory(owner).filter(|memory| memory.owner == owner).map_or(0, |memory| memory.size());
    let is_chosen = pass.job.watch.map_or(size <= StrayWriteBudget::MAX_BYTES, |only| only == owner);
    // The bytes of a mapped object are the app's.
    if is_chosen && size > 0 && !pass.is_allocation(owner) && !pass.state().is_mapped(owner) {
        let (mut bytes, mut budget) = (Vec::new(), StrayWriteBudget::default());
        pass.player.read_raw(owner, 0..size, &mut bytes)?;
        pass.watched.put(owner, bytes);
        let fitting = pass.watched.iter().take_while(|(_, copy)| budget.take(copy.len() as u64)).count();
        (fitting.max(1)..pass.watched.len()).for_each(|_| _ = pass.watched.pop_lru());
    }
    Ok(())
}
