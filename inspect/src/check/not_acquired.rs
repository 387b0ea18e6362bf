//! `not-acquired`: a command uses an object of OpenGL or EGL while that API has it.

use super::{CheckReport, CheckedCall, Rule};
use clreplay_format::{Action, CallIndex, ObjectId};
use rustc_hash::FxHashMap;

/// For each shared object that was ever acquired, the call that gave it back, unless OpenCL has it now.
#[derive(Default)]
pub(super) struct Acquired(FxHashMap<ObjectId, Option<CallIndex>>);

impl Acquired {
    pub fn check(&mut self, current: &CheckedCall, report: &mut CheckReport) {
        let (call, action) = (current.call, current.call.function.action);
        let is_shared = |id| current.state.memory(id).is_some_and(|memory| memory.shared);
        for used in current.accesses.iter().filter(|used| is_shared(used.access.owner)) {
            let released_by = self.0.get(&used.access.owner).copied();
            if action != Action::Acquire && released_by != Some(None) {
                let (verb, by) =
                    (if action == Action::Relinquish { "releases" } else { used.verb() }, released_by.flatten());
                let since = by.map_or("was never acquired".into(), |by| format!("call {by} gave back to its API"));
                let message =
                    format!("this command {verb} {}, a shared object that {since}; acquire it first", used.label());
                report.add(true, Rule::NotAcquired, call, message, by);
            }
            if matches!(action, Action::Acquire | Action::Relinquish) {
                self.0.insert(used.access.owner, (action == Action::Relinquish).then_some(call.index));
            }
        }
    }
}
