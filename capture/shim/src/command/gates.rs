//! Which commands user events hold back.
//!
//! A command knows only what is directly in its way, so thousands behind one another cost no more each than one.

use rustc_hash::{FxHashMap, FxHashSet};

/// What a command waits for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Blocker {
    /// The event with this handle.
    Event(u64),
    /// The command with this id.
    Command(u64),
}

#[derive(Default)]
pub struct Gates {
    /// The user events that are not set, each with how many references the app holds.
    unset: FxHashMap<u64, u32>,
    /// The commands that are held, each with what is still in its way.
    held: FxHashMap<u64, FxHashSet<Blocker>>,
    waiters: FxHashMap<Blocker, Vec<u64>>,
    /// Whether a command that counts as held may end nonetheless.
    pub in_doubt: bool,
    /// Whether the app has ever made a user event.
    pub were_used: bool,
}

impl Gates {
    pub fn add(&mut self, event: u64) {
        self.unset.insert(event, 1);
        self.were_used = true;
    }

    pub fn retain(&mut self, event: u64) {
        self.unset.entry(event).and_modify(|references| *references += 1);
    }

    /// An event that nothing waits for ends with its last reference, and another may get its address.
    pub fn release(&mut self, event: u64) {
        let Some(references) = self.unset.get_mut(&event) else { return };
        *references = references.saturating_sub(1);
        if *references == 0 && !self.waiters.contains_key(&Blocker::Event(event)) {
            self.unset.remove(&event);
        }
    }

    pub fn any_unset(&self) -> bool {
        !self.unset.is_empty()
    }

    pub fn holds(&self, command: u64) -> bool {
        self.held.contains_key(&command)
    }

    /// Whether it is an unset user event, or a command behind one.
    pub fn stands(&self, blocker: &Blocker) -> bool {
        match blocker {
            Blocker::Event(event) => self.unset.contains_key(event),
            Blocker::Command(command) => self.holds(*command),
        }
    }

    /// Holds a new command, if any of these still stands.
    pub fn enter(&mut self, command: u64, blockers: &[Blocker]) {
        let standing: FxHashSet<_> = blockers.iter().copied().filter(|blocker| self.stands(blocker)).collect();
        if !standing.is_empty() {
            standing.iter().for_each(|blocker| self.waiters.entry(*blocker).or_default().push(command));
            self.held.insert(command, standing);
        }
    }

    /// Sets a user event, and gives the commands that are now free to run.
    pub fn open(&mut self, event: u64) -> Vec<u64> {
        self.unset.remove(&event);
        let (mut fallen, mut freed) = (vec![Blocker::Event(event)], Vec::new());
        while let Some(blocker) = fallen.pop() {
            for command in self.waiters.remove(&blocker).unwrap_or_default() {
                if self.held.get_mut(&command).is_some_and(|left| left.remove(&blocker) && left.is_empty()) {
                    self.held.remove(&command);
                    fallen.push(Blocker::Command(command));
                    freed.push(command);
                }
            }
        }
        self.in_doubt &= !self.held.is_empty();
        freed
    }

    /// The unset user events that a command waits for, directly or not.
    pub fn events_before(&self, command: u64) -> FxHashSet<Blocker> {
        let (mut frontier, mut found) = (vec![command], FxHashSet::default());
        while let Some(command) = frontier.pop() {
            for blocker in self.held.get(&command).into_iter().flatten() {
                if let (true, Blocker::Command(earlier)) = (found.insert(*blocker), blocker) {
                    frontier.push(*earlier);
                }
            }
        }
        found.retain(|blocker| matches!(blocker, Blocker::Event(_)));
        found
    }
}
