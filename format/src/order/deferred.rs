//! Defers calls until the user events that they depend on are set, and the semaphores signalled.
//!
//! Each deferred call counts what it waits for, and is listed with each of those. So a call is looked at once, in
//! whatever order the app sets its events.

use crate::{Action, Attribute, Call, CallIndex, Fact, Kernel, Kind, ObjectId, Queue, State, Status};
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
    /// The calls that no longer wait for anything, unless for a semaphore.
    ready: BTreeSet<DeferredId>,
    /// How many signals each internal semaphore has that no wait has taken, if any.
    signals: FxHashMap<ObjectId, u64>,
    /// The waits that lack a signal of an internal semaphore.
    unsignalled: FxHashMap<ObjectId, Vec<DeferredId>>,
    /// The waits for external semaphores, each with its [`earliest_end`].
    external: BTreeSet<(CallIndex, DeferredId)>,
    next_id: DeferredId,
}

/// A call that returned an error waited for nothing, unless the error came from what it waited for.
fn can_wait(call: &Call) -> bool {
    !call.returned_error() || call.status() == Some(Status(opencl_sys::CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST))
}

fn waits_for_whole_queue(call: &Call) -> bool {
    can_wait(call) && call.function.action.waits_for_whole_queue(!call.wait_list().is_empty())
}

fn awaited_semaphores(call: &Call) -> &[ObjectId] {
    let waits = call.function.has(Attribute::WaitsForSemaphores) && !call.returned_error();
    if waits { call.handles(Kind::Semaphore) } else { &[] }
}

/// The first call that a wait for an external semaphore may precede. Handles do not show which signal of the app's, if
/// any, ended it, so it runs after all the calls that were entered while it was known to be waiting.
fn earliest_end(wait: &Call) -> CallIndex {
    let seen_waiting = wait.facts.iter().filter(|(_, fact)| *fact == Fact::Waiting).map(|(before, _)| *before);
    seen_waiting.chain(wait.outcome.as_ref().map(|outcome| outcome.before)).max().unwrap_or_default()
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

    /// Gives the call back, unless it has to wait for a user event or a semaphore, or for a call that does.
    pub(super) fn defer_if_blocked(&mut self, call: Call, state: &State) -> Option<Call> {
        let waits_for_semaphores = !awaited_semaphores(&call).is_empty();
        if self.unset.is_empty() && self.calls.is_empty() && !waits_for_semaphores {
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
        let is_free = blockers == 0 && conflicts.iter().all(|hazard| self.calls_with(*hazard).next().is_none());
        if is_free && !waits_for_semaphores {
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
        self.ready.extend(is_free.then_some(id));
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

    pub(super) fn signal(&mut self, semaphore: ObjectId) {
        *self.signals.entry(semaphore).or_default() += 1;
        self.ready.extend(self.unsignalled.remove(&semaphore).unwrap_or_default());
    }

    /// Takes the signals that a call needs, if they are all there. If not, it is listed with what it lacks.
    ///
    /// A signal goes to the first wait that nothing else holds back, which need not be the first that was enqueued.
    fn take_signals(&mut self, id: DeferredId, next_call: CallIndex, state: &State) -> bool {
        let Some(DeferredCall { call, .. }) = self.calls.get(&id) else { return false };
        let (internal, external): (Vec<ObjectId>, Vec<_>) =
            awaited_semaphores(call).iter().partition(|semaphore| state.is_internal_semaphore(**semaphore));
        if !external.is_empty() && next_call < earliest_end(call) {
            self.external.insert((earliest_end(call), id));
            return false;
        }
        if let Some(lacking) = internal.iter().find(|semaphore| !self.signals.contains_key(semaphore)) {
            self.unsignalled.entry(*lacking).or_default().push(id);
            return false;
        }
        for semaphore in internal {
            let left = self.signals.remove(&semaphore).unwrap_or(1) - 1;
            self.signals.extend((left > 0).then_some((semaphore, left)));
        }
        true
    }

    /// A call that may be able to run. An external wait comes last, so that it follows the signals among the others.
    fn next_candidate(&mut self, next_call: CallIndex) -> Option<DeferredId> {
        self.ready.pop_first().or_else(|| {
            self.external.first().filter(|(earliest_end, _)| *earliest_end <= next_call)?;
            self.external.pop_first().map(|(_, id)| id)
        })
    }

    fn unblock(&mut self, ids: Vec<DeferredId>) {
        for id in ids {
            let Some(deferred) = self.calls.get_mut(&id) else { continue };
            deferred.blockers -= 1;
            self.ready.extend((deferred.blockers == 0).then_some(id));
        }
    }

    /// The earliest deferred call that can run before call `next_call` is read, with its kernel.
    pub(super) fn take_ready(&mut self, next_call: CallIndex, state: &State) -> Option<(Call, Option<Kernel>)> {
        let mut id = self.next_candidate(next_call)?;
        while !self.take_signals(id, next_call, state) {
            id = self.next_candidate(next_call)?;
        }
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
