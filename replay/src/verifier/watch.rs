//! Catches a command that writes to an object which it does not name.
//!
//! Looking at every object after every command would take time in their product. So the ones used last are watched,
//! within a budget. Damage to another shows when it is next used, and a second pass then watches that one.

use super::Pass;
use super::values::{Repeat, Rules, Versions};
use crate::compare::Tolerance;
use crate::player::PlayError;
use crate::{Event, Finding, Verdict};
use clreplay_format::{Access, Action, Call, ObjectId, Ranges};
use clreplay_model::Reason;
use std::collections::VecDeque;

const MOST_OBJECTS: usize = 16;
const MOST_BYTES: u64 = 4 << 20;

pub(super) struct Watch {
    /// Owners with their bytes, the one used last first.
    copies: VecDeque<(ObjectId, Vec<u8>)>,
    /// The only owner to watch, whatever its size.
    only: Option<ObjectId>,
}

impl Watch {
    pub(super) fn new(only: Option<ObjectId>) -> Self {
        Self { copies: VecDeque::new(), only }
    }

    pub(super) fn forget(&mut self, owner: ObjectId) {
        self.copies.retain(|copy| copy.0 != owner);
    }
}

impl Pass<'_> {
    /// After a command that `can_stray`, or a migration, checks the watched objects. Then watches those that the
    /// command used.
    pub(super) fn check_bystanders(
        &mut self,
        call: &Call,
        accesses: &[Access],
        can_stray: bool,
    ) -> Result<(), PlayError> {
        let migrates = call.function.action == Action::Migrate;
        let named = accesses.iter().filter(|access| access.writes || !migrates);
        let named = named.map(|access| (access.owner, access.layout.span()));
        let named: Vec<_> = named.chain(call.snapshots().map(|snapshot| (snapshot.object, snapshot.range()))).collect();
        let (mut differences, mut actual) = (Vec::new(), Vec::new());
        for at in 0..if can_stray || migrates { self.watch.copies.len() } else { 0 } {
            let (owner, len) = (self.watch.copies[at].0, self.watch.copies[at].1.len() as u64);
            let mut parts = Ranges::from(0..len);
            named.iter().filter(|it| it.0 == owner).for_each(|it| parts.remove(it.1.clone()));
            if parts.is_empty() {
                continue;
            }
            self.player.read_raw(owner, 0..len, &mut actual)?;
            let (expected, Some(object)) = (&self.watch.copies[at].1, self.player.state.memory(owner)) else {
                continue;
            };
            if *expected == actual {
                continue;
            }
            let expected = &expected.clone();
            let rules = Rules { object, arg: None, tolerance: &|_| Tolerance::EXACT, ignored: &Ranges::default() };
            let found = self.parts(Versions { owner, start: 0, expected, actual: &actual }, parts.clone(), &rules);
            let found = self.compare_parts(call, found, Repeat::Never(""));
            if !found.is_empty() {
                parts
                    .iter()
                    .map(|part| part.start as usize..part.end as usize)
                    .for_each(|part| actual[part.clone()].copy_from_slice(&expected[part]));
                self.player.write_raw(owner, 0, &actual)?;
                differences.extend(found);
            }
        }
        if let Some(&(owner, _)) = differences.first() {
            let differences = differences.into_iter().map(|(_, difference)| difference).collect();
            let finding = Finding {
                differences,
                varies: Some(false),
                damaged: Some(owner),
                ..Finding::new(Verdict::Differs, call)
            };
            let reason = match migrates {
                true => format!("it changed the contents of mem{owner}"),
                false => format!("it wrote to mem{owner}, outside the memory that it was given"),
            };
            self.report(finding.with_reason(Reason::todo(reason)), Event::Finding);
        }
        let mut used: Vec<_> = named.into_iter().map(|(owner, _)| owner).collect();
        used.sort();
        used.dedup();
        used.into_iter().try_for_each(|owner| self.start_watching(owner))
    }

    pub(super) fn start_watching(&mut self, owner: ObjectId) -> Result<(), PlayError> {
        self.watch.forget(owner);
        let Some(size) =
            self.player.state.memory(owner).filter(|memory| memory.owner == owner).map(|memory| memory.size())
        else {
            return Ok(());
        };
        // Pointers can lead a launch to any allocation, and the bytes of a mapped object are the app's.
        let is_chosen = self.watch.only.map_or(size <= MOST_BYTES, |only| only == owner) && !self.is_allocation(owner);
        if !is_chosen || size == 0 || self.player.state.is_mapped(owner) {
            return Ok(());
        }
        let mut bytes = Vec::new();
        self.player.read_raw(owner, 0..size, &mut bytes)?;
        let copies = &mut self.watch.copies;
        copies.truncate(MOST_OBJECTS - 1);
        while !copies.is_empty() && copies.iter().map(|copy| copy.1.len() as u64).sum::<u64>() + size > MOST_BYTES {
            copies.pop_back();
        }
        copies.push_front((owner, bytes));
        Ok(())
    }
}
