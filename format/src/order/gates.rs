//! Decides which calls user events hold back or cancel.

use crate::{Action, Call, Fact, Kernel, Kind, ObjectId, Queue, State, Status};
use rustc_hash::FxHashSet;

type Ids = FxHashSet<ObjectId>;

#[derive(Default)]
pub(super) struct Gates {
    /// User events that are not set.
    unset: Ids,
    /// Those among them that the app has set, with whether it failed them, until held calls are looked at again.
    opening: Vec<(ObjectId, bool)>,
    /// Events and maps of commands that did not run, and events that ended in an error by the app's doing.
    failed: Ids,
    /// In-order queues whose latest command was cancelled.
    broken: Ids,
    behind: Behind,
}

/// What follows from the calls that are held.
#[derive(Default)]
struct Behind {
    /// The events and maps that they will make.
    unmade: Ids,
    /// The objects that they need.
    needed: Ids,
    /// Queues that they are on.
    busy: Ids,
    /// Queues on which no later command can pass them.
    closed: Ids,
}

fn wait_list(call: &Call) -> &[ObjectId] {
    if call.function.enqueues { call.handles(Kind::Event) } else { call.awaits() }
}

/// A call that was refused waited for nothing, unless it was refused for what it waited for.
fn can_wait(call: &Call) -> bool {
    !call.was_refused() || call.status() == Some(Status(opencl_sys::CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST))
}

impl Gates {
    /// Whether the call has to wait for a user event, or for a call that does.
    pub(super) fn blocks(&self, call: &Call, state: &State) -> bool {
        if self.unset.is_empty() {
            return false;
        }
        let Behind { unmade, needed, busy, closed } = &self.behind;
        let action = call.function.action;
        let ends = matches!(action, Action::Release | Action::Free);
        if call.uses().any(|(_, id)| unmade.contains(&id) || (ends && needed.contains(&id))) {
            return true;
        }
        let waits_for_all = action == Action::Finish
            || (matches!(action, Action::Marker | Action::Barrier) && wait_list(call).is_empty());
        let queued =
            |queue| (call.function.enqueues && closed.contains(&queue)) || (waits_for_all && busy.contains(&queue));
        can_wait(call)
            && (wait_list(call).iter().any(|event| self.unset.contains(event))
                || state.queue_of(call).is_some_and(queued))
    }

    /// Notes that the call is held.
    pub(super) fn hold(&mut self, call: &Call, kernel: Option<&Kernel>, state: &State) {
        let Behind { unmade, needed, busy, closed } = &mut self.behind;
        unmade.extend(call.makes().map(|(_, id)| id));
        needed.extend(call.uses().map(|(_, id)| id));
        needed.extend(state.accesses(call).iter().map(|access| access.object));
        if let Some(kernel) = kernel {
            needed.extend(kernel.arguments().filter_map(|(_, argument)| argument.object()).chain(kernel.reachable()));
        }
        if let Some(queue) = state.queue_of(call).filter(|_| call.function.enqueues && !call.was_refused()) {
            busy.insert(queue);
            if call.function.action == Action::Barrier || state.queue(queue).is_some_and(Queue::is_in_order) {
                closed.insert(queue);
            }
        }
    }

    /// Whether the app has set a user event since the held calls were last looked at.
    pub(super) fn is_opening(&self) -> bool {
        !self.opening.is_empty()
    }

    /// Opens those events, and forgets the held calls, which are about to be looked at again.
    pub(super) fn let_go(&mut self) {
        for (event, is_failed) in self.opening.drain(..) {
            if self.unset.remove(&event) && is_failed {
                self.failed.insert(event);
            }
        }
        self.behind = Behind::default();
    }

    /// Notes that the call has its turn. Gives whether it runs, rather than being cancelled.
    pub(super) fn pass(&mut self, call: &Call, state: &State) -> bool {
        match call.function.action {
            Action::MakeUserEvent => self.unset.extend(call.result()),
            Action::SetUserEvent if call.succeeded() => {
                let event = call.handle(Kind::Event).unwrap_or_default();
                self.opening.push((event, (call.arg("execution_status").number() as i32) < 0));
            }
            _ => {}
        }
        if self.failed.is_empty() {
            return true;
        }
        // Drivers differ in what a failure does to the rest of its queue, so what the recording shows goes first.
        let ran = call.facts().any(|fact| match fact {
            Fact::Completed(status, _) => status.is_success(),
            fact => matches!(fact, Fact::Download(_)) && call.failure().is_none(),
        });
        let queue = state.queue_of(call).filter(|_| call.function.enqueues || call.function.action == Action::Finish);
        let follows = call.failure().is_some() && queue.is_some_and(|queue| self.broken.contains(&queue));
        let unmaps = call.handle(Kind::Mapping).is_some_and(|map| self.failed.contains(&map));
        let cancelled = unmaps || !ran && (follows || wait_list(call).iter().any(|event| self.failed.contains(event)));
        if cancelled {
            self.failed.extend(call.makes().map(|(_, id)| id));
            self.broken.extend(queue);
        }
        !cancelled
    }
}
