//! Tracks which commands are blocked by user events that the app has not set yet.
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
pub struct UserEventGraph {
    /// The user events that are not set, each with how many references the app blocks.
    unset: FxHashMap<u64, u32>,
    /// The commands that are blocked, each with what is still in its way.
    blocked: FxHashMap<u64, FxHashSet<Blocker>>,
    waiters: FxHashMap<Blocker, Vec<u64>>,
    /// Whether a command that counts as blocked may end nonetheless.
    pub in_doubt: bool,
    /// Whether the app has ever made a user event.
    pub were_used: bool,
}

impl UserEventGraph {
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

    pub fn blocks(&self, command: u64) -> bool {
        self.blocked.contains_key(&command)
    }

    /// Whether it is an unset user event, or a command behind one.
    pub fn is_active(&self, blocker: &Blocker) -> bool {
        match blocker {
            Blocker::Event(event) => self.unset.contains_key(event),
            Blocker::Command(command) => self.blocks(*command),
        }
    }

    /// Blocks a new command, if any of these is still active.
    pub fn enter(&mut self, command: u64, blockers: &[Blocker]) {
        let active: FxHashSet<_> = blockers.iter().copied().filter(|blocker| self.is_active(blocker)).collect();
        if !active.is_empty() {
            active.iter().for_each(|blocker| self.waiters.entry(*blocker).or_default().push(command));
            self.blocked.insert(command, active);
        }
    }

    /// Makes a blocked command wait for this too, if it is still active.
    pub fn add_blocker(&mut self, command: u64, blocker: Blocker) {
        if self.is_active(&blocker) && self.blocked.get_mut(&command).is_some_and(|left| left.insert(blocker)) {
            self.waiters.entry(blocker).or_default().push(command);
        }
    }

    /// How many events and commands are directly in a command's way.
    pub fn blocker_count(&self, command: u64) -> usize {
        self.blocked.get(&command).map_or(0, FxHashSet::len)
    }

    /// Sets a user event, and gives the commands that are now free to run.
    pub fn set(&mut self, event: u64) -> Vec<u64> {
        self.unset.remove(&event);
        let (mut removed, mut unblocked) = (vec![Blocker::Event(event)], Vec::new());
        while let Some(blocker) = removed.pop() {
            for command in self.waiters.remove(&blocker).unwrap_or_default() {
                if self.blocked.get_mut(&command).is_some_and(|left| left.remove(&blocker) && left.is_empty()) {
                    self.blocked.remove(&command);
                    removed.push(Blocker::Command(command));
                    unblocked.push(command);
                }
            }
        }
        self.in_doubt &= !self.blocked.is_empty();
        unblocked
    }

    /// The unset user events that a command waits for, directly or not.
    pub fn events_before(&self, command: u64) -> FxHashSet<Blocker> {
        let (mut frontier, mut found) = (vec![command], FxHashSet::default());
        while let Some(command) = frontier.pop() {
            for blocker in self.blocked.get(&command).into_iter().flatten() {
                if let (true, Blocker::Command(earlier)) = (found.insert(*blocker), blocker) {
                    frontier.push(*earlier);
                }
            }
        }
        found.retain(|blocker| matches!(blocker, Blocker::Event(_)));
        found
    }
}
