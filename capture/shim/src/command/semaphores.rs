//! Tracks which waits for semaphores may lack their signals, so that the shim never waits behind one.
//!
//! Such a wait is blocked by a user event that exists only in the shim. That is set when the app has enqueued the
//! signals, or else when the wait is seen to end: the only news of a signal that comes from another API.

use crate::app_call::AppCall;
use clreplay_channel::words_in;
use clreplay_format::{Attribute, Key, Kind, Property};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, VecDeque};

/// What a command does with semaphores, by their handles.
#[derive(Default)]
pub struct SemaphoreUse {
    pub waits_for: Vec<u64>,
    pub signals: Vec<u64>,
}

impl SemaphoreUse {
    pub fn of(call: &AppCall) -> Self {
        let listed = |attribute| {
            let handles = call.function.has(attribute).then(|| call.handles(Kind::Semaphore));
            handles.flatten().into_iter().flatten().map(|semaphore| semaphore.word()).collect()
        };
        Self { waits_for: listed(Attribute::WaitsForSemaphores), signals: listed(Attribute::SignalsSemaphores) }
    }

    pub fn is_empty(&self) -> bool {
        self.waits_for.is_empty() && self.signals.is_empty()
    }
}

/// Whether a call has made a semaphore that only the app's OpenCL calls can signal.
pub fn is_internal(call: &AppCall) -> bool {
    let list = crate::call_encoding::properties(call.memory, call.arg(Key::sema_props)).unwrap_or_default();
    !Property::all(&words_in(list).collect::<Vec<_>>()).any(|property| property.shares_semaphore())
}

/// The handle of the user event that blocks a wait. No real handle has its highest bit set.
pub fn blocking_event(wait: u64) -> u64 {
    !wait
}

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
