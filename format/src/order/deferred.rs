//! Defers calls until the user events that they depend on are set.
//!
//! Each deferred call counts what it waits for, and is listed with each of those. So a call is looked at once, in
//! whatever order the app sets its events.

use crate::{Action, Call, Kernel, ObjectId, Queue, State, Status};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// Numbers the deferred calls in the order in which the app made them.
type DeferredId = u64;

/// What a deferred call does to an object, which makes some later calls wait for it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Hazard {
    /// It will create this event or map.
    Creates(ObjectId),
    /// It uses this object, which must not be released first.
    Uses(ObjectId),
    /// It is on this queue.
    OnQueue(ObjectId),
    /// All later commands of this queue wait for it.
    BlocksQueue(ObjectId),
}

#[derive(Serialize, Deserialize)]
struct DeferredCall {
    call: Call,
    /// A launch's kernel, as it was when the app made the call.
    kernel: Option<Kernel>,
    hazards: Vec<Hazard>,
    /// How many events and deferred calls it still waits for.
    blockers: usize,
    dependents: Vec<DeferredId>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct DeferredCalls {
    /// User events that are not set, each with the calls that wait for it.
    unset: FxHashMap<ObjectId, Vec<DeferredId>>,
    calls: BTreeMap<DeferredId, DeferredCall>,
    hazards: BTreeSet<(Hazard, DeferredId)>,
    /// The calls that no longer wait for anything.
    ready: BTreeSet<DeferredId>,
    next_id: DeferredId,
}

/// A call that returned an error waited for nothing, unless the error came from what it waited for.
fn can_wait(call: &Call) -> bool {
    !call.returned_error() || call.status() == Some(Status(opencl_sys::CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST))
}

fn waits_for_whole_queue(call: &Call) -> bool {
    can_wait(call) && call.function.action.waits_for_whole_queue(!call.wait_list().is_empty())
}

/// The hazards of earlier calls that the call must wait for.
fn conflicts(call: &Call, state: &State) -> Vec<Hazard> {
    let mut conflicts: Vec<_> = call.uses().map(|(_, id)| Hazard::Creates(id)).collect();
    if matches!(call.function.action, Action::Release | Action::Free) {
        conflicts.extend(call.uses().map(|(_, id)| Hazard::Uses(id)));
    }
    if let Some(queue) = state.queue_of(call).filter(|_| can_wait(call)) {
        conflicts.extend(call.function.enqueues.then_some(Hazard::BlocksQueue(queue)));
        conflicts.extend(waits_for_whole_queue(call).then_some(Hazard::OnQueue(queue)));
    }
    conflicts
}

/// The call's own hazards while it is deferred, sorted.
fn hazards(call: &Call, kernel: Option<&Kernel>, state: &State) -> Vec<Hazard> {
    let accessed = state.accesses(call).into_iter().map(|access| access.object);
    let used = call.uses().map(|(_, id)| id).chain(kernel.into_iter().flat_map(Kernel::objects)).chain(accessed);
    let mut all: Vec<_> = call.created().map(|(_, id)| Hazard::Creates(id)).chain(used.map(Hazard::Uses)).collect();
    if let Some(queue) = state.queue_of(call) {
        let is_command = call.function.enqueues && !call.returned_error();
        let blocks = call.function.action.blocks_later_commands(state.queue(queue).is_some_and(Queue::is_in_order));
        all.extend((is_command || waits_for_whole_queue(call)).then_some(Hazard::OnQueue(queue)));
        all.extend((is_command && blocks).then_some(Hazard::BlocksQueue(queue)));
    }
    all.sort();
    all
}

impl DeferredCalls {
    pub(super) fn is_empty(&self) -> bool {
        self.calls.is_empty()
    }

    /// Gives the call back, unless it has to wait for a user event, or for a call that does.
    pub(super) fn defer_if_blocked(&mut self, call: Call, state: &State) -> Option<Call> {
        if self.unset.is_empty() {
            return Some(call);
        }
        let (id, mut blockers) = (self.next_id, 0);
        for event in call.wait_list().iter().filter(|_| can_wait(&call)) {
            if let Some(waiting) = self.unset.get_mut(event) {
                waiting.push(id);
                blockers += 1;
            }
        }
        let conflicts = conflicts(&call, state);
        if blockers == 0 && conflicts.iter().all(|hazard| self.calls_with(*hazard).next().is_none()) {
            return Some(call);
        }
        let kernel = state.kernel_of(&call).filter(|_| call.is_launch()).cloned();
        let hazards = hazards(&call, kernel.as_ref(), state);
        for hazard in conflicts {
            for earlier in self.calls_with(hazard).collect::<Vec<_>>() {
                self.calls.entry(earlier).and_modify(|earlier| earlier.dependents.push(id));
                blockers += 1;
                // Whatever waits for this call waits for the earlier one too.
                if hazards.binary_search(&hazard).is_ok() {
                    self.hazards.remove(&(hazard, earlier));
                }
            }
        }
        self.hazards.extend(hazards.iter().map(|hazard| (*hazard, id)));
        self.calls.insert(id, DeferredCall { call, kernel, hazards, blockers, dependents: Vec::new() });
        self.next_id += 1;
        None
    }

    fn calls_with(&self, hazard: Hazard) -> impl Iterator<Item = DeferredId> {
        self.hazards.range((hazard, 0)..=(hazard, DeferredId::MAX)).map(|(_, id)| *id)
    }

    pub(super) fn add_user_event(&mut self, event: ObjectId) {
        self.unset.entry(event).or_default();
    }

    pub(super) fn set_user_event(&mut self, event: ObjectId) {
        let waiting = self.unset.remove(&event).unwrap_or_default();
        self.unblock(waiting);
    }

    fn unblock(&mut self, ids: Vec<DeferredId>) {
        for id in ids {
            let Some(deferred) = self.calls.get_mut(&id) else { continue };
            deferred.blockers -= 1;
            self.ready.extend((deferred.blockers == 0).then_some(id));
        }
    }

    /// The earliest deferred call that can now run, with its kernel.
    pub(super) fn take_ready(&mut self) -> Option<(Call, Option<Kernel>)> {
        let id = self.ready.pop_first()?;
        let DeferredCall { call, kernel, hazards, dependents, .. } = self.calls.remove(&id)?;
        hazards.into_iter().for_each(|hazard| _ = self.hazards.remove(&(hazard, id)));
        self.unblock(dependents);
        Some((call, kernel))
    }

    /// The earliest of the calls that are still deferred when the trace ends.
    pub(super) fn take_stuck(&mut self) -> Option<Call> {
        self.calls.pop_first().map(|(_, deferred)| deferred.call)
    }
}
