//! `not-acquired`: a command uses an object of another API while that API has it.

use super::{CheckReport, CheckedCall, Rule};
use clreplay_format::{Action, CallIndex, ObjectId};
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Default)]
pub(super) struct Acquired {
    /// For each shared object that was ever acquired, the call that gave it back, unless OpenCL has it now.
    released_by: FxHashMap<ObjectId, Option<CallIndex>>,
    /// The objects of `cl_khr_external_memory`. Many apps never acquire those, and order their use by semaphores alone.
    external: FxHashSet<ObjectId>,
    /// Those of them that have had their one note.
    noted: FxHashSet<ObjectId>,
}

impl Acquired {
    pub fn check(&mut self, current: &CheckedCall, report: &mut CheckReport) {
        let (call, action) = (current.call, current.call.function.action);
        self.external.extend(call.result().filter(|_| call.has_external_handle()));
        let is_shared = |id| current.state.memory(id).is_some_and(|memory| memory.shared);
        for used in current.accesses.iter().filter(|used| is_shared(used.access.owner)) {
            let released_by = self.released_by.get(&used.access.owner).copied();
            let is_finding = released_by.is_some() || !self.external.contains(&used.access.owner);
            let is_misused = action != Action::Acquire && released_by != Some(None);
            if is_misused && (is_finding || self.noted.insert(used.access.owner)) {
                let (verb, by) =
                    (if action == Action::Relinquish { "releases" } else { used.verb() }, released_by.flatten());
                let since = by.map_or("was never acquired".into(), |by| format!("call {by} gave back to its API"));
                let message =
                    format!("this command {verb} {}, a shared object that {since}; acquire it first", used.label());
                report.add(is_finding, Rule::NotAcquired, call, message, by);
            }
            if matches!(action, Action::Acquire | Action::Relinquish) {
                self.released_by.insert(used.access.owner, (action == Action::Relinquish).then_some(call.index));
            }
        }
    }
}
