//! Pairs each wait for a semaphore with its signal.

use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, VecDeque};

/// A signal that a wait has taken.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Signal {
    pub semaphore: u64,
    /// The id of its command, which may have ended.
    pub command: u64,
}

#[derive(Default)]
pub struct Semaphores {
    /// For each internal semaphore, the commands that signal it and that no wait has taken, the oldest first.
    internal: FxHashMap<u64, VecDeque<u64>>,
    /// The waits that are blocked, each with the semaphores that it still needs.
    blocked: BTreeMap<u64, Vec<u64>>,
    /// Those of them that need an external one, and so may end at any time.
    external_waits: Vec<u64>,
}

impl Semaphores {
    /// Notes a new semaphore, which may have the address of a released one.
    pub fn add(&mut self, semaphore: u64, is_internal: bool) {
        self.internal.remove(&semaphore);
        self.internal.extend(is_internal.then(|| (semaphore, VecDeque::new())));
    }

    /// Gives a new wait the signals that there are. It [is blocked](Self::blocks) unless those are all that it needs.
    pub fn begin_wait(&mut self, wait: u64, semaphores: &[u64]) -> Vec<Signal> {
        let mut taken = Vec::new();
        for &semaphore in semaphores {
            match self.internal.get_mut(&semaphore).and_then(VecDeque::pop_front) {
                Some(command) => taken.push(Signal { semaphore, command }),
                None => self.blocked.entry(wait).or_default().push(semaphore),
            }
        }
        self.external_waits.extend(semaphores.iter().any(|it| !self.internal.contains_key(it)).then_some(wait));
        taken
    }

    /// Gives back the signals of a wait that the driver refused.
    pub fn undo_wait(&mut self, taken: &[Signal]) {
        for Signal { semaphore, command } in taken.iter().rev() {
            self.internal.entry(*semaphore).and_modify(|signals| signals.push_front(*command));
        }
    }

    /// Forgets a wait, and says whether it was still blocked.
    pub fn end_wait(&mut self, wait: u64) -> bool {
        self.external_waits.retain(|other| *other != wait);
        self.blocked.remove(&wait).is_some()
    }

    /// Gives a signal to a wait that needs it, if there is one: the first that `is_held_back` by nothing else.
    pub fn signal(&mut self, signal: Signal, is_held_back: impl Fn(u64) -> bool) -> Option<u64> {
        let untaken = self.internal.get_mut(&signal.semaphore)?;
        let waiting = self.blocked.iter_mut().filter(|(_, needed)| needed.contains(&signal.semaphore));
        let Some((&wait, needed)) = waiting.min_by_key(|(wait, _)| is_held_back(**wait)) else {
            untaken.push_back(signal.command);
            return None;
        };
        needed.retain(|semaphore| *semaphore != signal.semaphore);
        if needed.is_empty() {
            self.blocked.remove(&wait);
        }
        Some(wait)
    }

    pub fn blocks(&self, wait: u64) -> bool {
        self.blocked.contains_key(&wait)
    }

    pub fn blocks_any(&self) -> bool {
        !self.blocked.is_empty()
    }

    /// The waits for external semaphores that have not been seen to end.
    pub fn external_waits(&self) -> &[u64] {
        &self.external_waits
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const INTERNAL: u64 = 0x100;
    const EXTERNAL: u64 = 0x200;

    fn semaphores() -> Semaphores {
        let mut semaphores = Semaphores::default();
        semaphores.add(INTERNAL, true);
        semaphores.add(EXTERNAL, false);
        semaphores
    }

    #[test]
    fn a_signal_goes_to_a_wait_that_nothing_else_holds_back() {
        let mut semaphores = semaphores();
        assert_eq!([1, 2].map(|wait| semaphores.begin_wait(wait, &[INTERNAL]).len()), [0, 0]);
        assert_eq!(semaphores.signal(Signal { semaphore: INTERNAL, command: 3 }, |wait| wait == 1), Some(2));
        assert_eq!([1, 2].map(|wait| semaphores.blocks(wait)), [true, false]);
    }

    #[test]
    fn no_signal_of_the_apps_unblocks_a_wait_for_an_external_semaphore() {
        let mut semaphores = semaphores();
        semaphores.signal(Signal { semaphore: EXTERNAL, command: 1 }, |_| false);
        semaphores.begin_wait(2, &[EXTERNAL, INTERNAL]);
        for semaphore in [EXTERNAL, INTERNAL] {
            semaphores.signal(Signal { semaphore, command: 3 }, |_| false);
        }
        assert!(semaphores.blocks(2) && semaphores.external_waits() == [2]);
        assert!(semaphores.end_wait(2) && semaphores.external_waits().is_empty());
    }
}
