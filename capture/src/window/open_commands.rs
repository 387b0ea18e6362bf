//! The commands before a window whose effect is not in any object, but lasts until a later call ends it.

use clreplay_format::functions as f;
use clreplay_format::{Action, Attribute, Call, Key, Kind, ObjectId, Place, State, Transfer, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;

/// A command that may still be waiting for a user event.
#[derive(Clone)]
pub struct BlockedCommand {
    pub queue: ObjectId,
    /// The user events and the events of blocked commands in its wait list.
    pub waits: Vec<ObjectId>,
    pub event: Option<ObjectId>,
    /// Whether later commands of its queue wait for it.
    pub holds_queue: bool,
}

#[derive(Clone, Default)]
pub struct OpenCommands {
    /// The user events that have not been set.
    pub unset_events: FxHashSet<ObjectId>,
    /// The events that ended with an error, with it.
    pub failed_events: FxHashMap<ObjectId, u64>,
    /// The acquires, semaphore signals and SVM maps that nothing has undone, by their objects.
    pub unpaired: BTreeMap<ObjectId, Vec<Call>>,
    blocked: BlockedCommands,
    /// How many of those were left when they were last looked through.
    known_blocked: usize,
}

#[derive(Clone, Default)]
struct BlockedCommands {
    commands: Vec<BlockedCommand>,
    events: FxHashSet<ObjectId>,
    queues: FxHashSet<ObjectId>,
}

impl BlockedCommands {
    /// A command without an event that is only behind another in its queue adds nothing.
    fn add_if_blocked(&mut self, mut command: BlockedCommand, unset: &FxHashSet<ObjectId>) {
        command.waits.retain(|event| unset.contains(event) || self.events.contains(event));
        if !command.waits.is_empty() || command.event.is_some() && self.queues.contains(&command.queue) {
            self.events.extend(command.event);
            self.queues.extend(command.holds_queue.then_some(command.queue));
            self.commands.push(command);
        }
    }
}

impl OpenCommands {
    /// Follows a call that has succeeded, given the state before it.
    pub fn apply(&mut self, call: &Call, state: &State) {
        match call.function.action {
            Action::MakeUserEvent => self.unset_events.extend(call.result()),
            Action::SetUserEvent => self.set_user_event(call),
            _ if call.function.enqueues => {
                self.pair(call, state);
                let failure = call.handles(Kind::Event).iter().find_map(|event| self.failed_events.get(event)).copied();
                self.failed_events.extend(call.event().zip(failure));
                if let Some(queue) = state.queue_of(call).filter(|_| !self.unset_events.is_empty()) {
                    let is_in_order = state.queue(queue).is_none_or(|queue| queue.is_in_order());
                    let holds_queue = is_in_order || call.function.action == Action::Barrier;
                    let command = BlockedCommand {
                        queue,
                        waits: call.handles(Kind::Event).to_vec(),
                        event: call.event(),
                        holds_queue,
                    };
                    self.blocked.add_if_blocked(command, &self.unset_events);
                }
            }
            _ => {}
        }
    }

    /// An object's life has ended. A user event that was never set blocks its commands for good.
    pub fn forget(&mut self, id: ObjectId) {
        self.failed_events.remove(&id);
        self.unpaired.remove(&id);
        if !self.unset_events.is_empty() && self.blocked.commands.is_empty() {
            self.unset_events.remove(&id);
        }
    }

    /// The commands that are blocked now, in order.
    pub fn blocked(&self) -> Vec<BlockedCommand> {
        self.still_blocked().commands
    }

    fn still_blocked(&self) -> BlockedCommands {
        let mut still = BlockedCommands::default();
        self.blocked.commands.iter().for_each(|command| still.add_if_blocked(command.clone(), &self.unset_events));
        still
    }

    fn set_user_event(&mut self, call: &Call) {
        let (event, status) = (call.handle(Kind::Event).unwrap_or_default(), call.get(Key::execution_status).number());
        self.unset_events.remove(&event);
        if status != 0 {
            self.failed_events.insert(event, status);
            for command in &self.blocked.commands {
                let is_cancelled = command.waits.iter().any(|event| self.failed_events.contains_key(event));
                self.failed_events.extend(command.event.filter(|_| is_cancelled).map(|event| (event, status)));
            }
        }
        if self.unset_events.is_empty() || self.blocked.commands.len() > 2 * self.known_blocked {
            self.blocked = self.still_blocked();
            self.known_blocked = self.blocked.commands.len();
        }
    }

    fn pair(&mut self, call: &Call, state: &State) {
        let svm = || call.get(Key::svm_ptr).pointers().first().map(|pointer| pointer.allocation);
        let semaphores = || call.handles(Kind::Semaphore).iter().copied().filter(|id| state.is_internal_semaphore(*id));
        let mut open = |id, call| self.unpaired.entry(id).or_default().push(without_events(call));
        match call.function.action {
            Action::Acquire => {
                for &id in call.handles(Kind::Mem) {
                    self.unpaired
                        .insert(id, vec![without_events(for_one(call, Key::num_objects, Key::mem_objects, id))]);
                }
            }
            Action::Relinquish => call.handles(Kind::Mem).iter().for_each(|id| _ = self.unpaired.remove(id)),
            Action::Transfer(Transfer { to: Place::Mapped, .. }) => {
                svm().into_iter().for_each(|id| open(id, call.clone()))
            }
            Action::Unmap => {
                let Some(maps) = svm().and_then(|id| self.unpaired.get_mut(&id)) else { return };
                let ended = maps.iter().rposition(|map| map.get(Key::svm_ptr) == call.get(Key::svm_ptr));
                ended.map(|at| maps.remove(at));
            }
            _ if call.function.has(Attribute::SignalsSemaphores) => {
                let signal = |id| {
                    for_one(
                        &call.with_function(&f::clEnqueueSignalSemaphoresKHR),
                        Key::num_sema_objects,
                        Key::sema_objects,
                        id,
                    )
                };
                semaphores().for_each(|id| open(id, signal(id)));
            }
            _ if call.function.has(Attribute::WaitsForSemaphores) => {
                semaphores().for_each(|id| _ = self.unpaired.get_mut(&id).and_then(Vec::pop));
            }
            _ => {}
        }
    }
}

fn for_one(call: &Call, count_key: Key, list_key: Key, id: ObjectId) -> Call {
    let mut call = call.clone();
    call.put(count_key, Value::Number(1));
    call.put(list_key, Value::Objects(vec![id]));
    call.put(Key::sema_payload_list, Value::Null);
    call
}

fn without_events(mut call: Call) -> Call {
    call.put(Key::num_events_in_wait_list, Value::Number(0));
    [Key::event_wait_list, Key::event].into_iter().for_each(|events| call.put(events, Value::Null));
    call.facts.clear();
    call
}

#[cfg(test)]
mod tests {
    use super::*;

    fn marker(queue: u64, waits: &[u64], event: u64) -> Call {
        let waits = Value::Objects(waits.iter().copied().map(ObjectId).collect());
        let event = if event == 0 { Value::Null } else { Value::Object(ObjectId(event)) };
        let args =
            [(Key::command_queue, Value::Object(ObjectId(queue))), (Key::event_wait_list, waits), (Key::event, event)];
        Call::synthetic(&f::clEnqueueMarkerWithWaitList, args)
    }

    #[test]
    fn commands_stay_blocked_until_their_own_user_event_is_set() {
        let (mut open, state) = (OpenCommands::default(), State::default());
        let user_event = |id| Call::synthetic(&f::clCreateUserEvent, []).with_result(ObjectId(id));
        let set = |id| Call::synthetic(&f::clSetUserEventStatus, [(Key::event, Value::Object(ObjectId(id)))]);
        let calls = [user_event(10), user_event(11), marker(1, &[], 20), marker(1, &[10], 0), marker(1, &[], 0)];
        let more = [marker(1, &[], 21), marker(2, &[20, 21], 22), marker(3, &[11], 23)];
        calls.iter().chain(&more).for_each(|call| open.apply(call, &state));
        let events =
            |open: &OpenCommands| Vec::from_iter(open.blocked().iter().map(|it| it.event.map_or(0, |id| id.0)));
        assert_eq!(events(&open), [0, 21, 22, 23]);
        open.apply(&set(10), &state);
        assert_eq!(events(&open), [23]);
    }
}
