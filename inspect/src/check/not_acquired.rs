//! `not-acquired`: a command uses an object of OpenGL or EGL while that API has it.

use super::{Report, Rule, Seen};
use clreplay_format::{Action, CallIndex, ObjectId};
use rustc_hash::FxHashMap;

/// For each shared object that was ever acquired, the call that gave it back, unless OpenCL has it now.
#[derive(Default)]
pub(super) struct Acquired(FxHashMap<ObjectId, Option<CallIndex>>);

impl Acquired {
    pub fn check(&mut self, seen: &Seen, report: &mut Report) {
        let (call, action) = (seen.call, seen.call.function.action);
        let is_shared = |id| seen.state.memory(id).is_some_and(|memory| memory.shared);
        for reach in seen.reaches.iter().filter(|reach| is_shared(reach.access.owner)) {
            let given_back = self.0.get(&reach.access.owner).copied();
            if action != Action::Acquire && given_back != Some(None) {
                let verb = if action == Action::Relinquish { "gives back" } else { reach.verb() };
                let since =
                    given_back.flatten().map_or("was never acquired".into(), |by| format!("call {by} gave back"));
                let message = format!("it {verb} {}, a shared object that {since}; acquire it first", reach.label());
                report.add(true, Rule::NotAcquired, call, message, given_back.flatten());
            }
            if matches!(action, Action::Acquire | Action::Relinquish) {
                self.0.insert(reach.access.owner, (action == Action::Relinquish).then_some(call.index));
            }
        }
    }
}
