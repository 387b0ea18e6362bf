//! Holds calls back until the user events that they depend on are set.
//!
//! Each held call counts what it waits for, and is listed with each of those. So a call is looked at once, in whatever
//! order the app sets its events.

use super::wait_list;
use crate::{Action, Call, Kernel, ObjectId, Queue, State, Status};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// A held call's place in line.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Ticket(u64);

/// What a held call does to an object, for which a later call may have to wait.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Claim {
    /// It will make this event or map.
    Makes(ObjectId),
    /// It needs this object, which must not end first.
    Needs(ObjectId),
    /// It is on this queue.
    Occupies(ObjectId),
    /// No later command can pass it on this queue.
    Closes(ObjectId),
}

#[derive(Serialize, Deserialize)]
struct Held {
    call: Call,
    /// A launch's kernel, as it was when the app made the call.
    kernel: Option<Kernel>,
    claims: Vec<Claim>,
    /// How many events and held calls it still waits for.
    blockers: usize,
    followers: Vec<Ticket>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Gates {
    /// User events that are not set, each with the calls that wait for it.
    unset: FxHashMap<ObjectId, Vec<Ticket>>,
    held: BTreeMap<Ticket, Held>,
    claims: BTreeSet<(Claim, Ticket)>,
    /// Held calls that no longer wait for anything.
    free: BTreeSet<Ticket>,
    next: Ticket,
}

/// A call that was refused waited for nothing, unless it was refused for what it waited for.
fn can_wait(call: &Call) -> bool {
    !call.returned_error() || call.status() == Some(Status(opencl_sys::CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST))
}

fn waits_for_whole_queue(call: &Call) -> bool {
    let action = call.function.action;
    action == Action::Finish || (matches!(action, Action::Marker | Action::Barrier) && wait_list(call).is_empty())
}

/// The claims that the call must wait out.
fn conflicts(call: &Call, state: &State) -> Vec<Claim> {
    let mut conflicts: Vec<_> = call.uses().map(|(_, id)| Claim::Makes(id)).collect();
    if matches!(call.function.action, Action::Release | Action::Free) {
        conflicts.extend(call.uses().map(|(_, id)| Claim::Needs(id)));
    }
    if let Some(queue) = state.queue_of(call).filter(|_| can_wait(call)) {
        conflicts.extend(call.function.enqueues.then_some(Claim::Closes(queue)));
        conflicts.extend(waits_for_whole_queue(call).then_some(Claim::Occupies(queue)));
    }
    conflicts
}

/// The claims that the call makes while it is held.
fn claims(call: &Call, kernel: Option<&Kernel>, state: &State) -> Vec<Claim> {
    let arguments = kernel.into_iter().flat_map(Kernel::arguments).filter_map(|(_, argument)| argument.object());
    let reached = state.accesses(call).into_iter().map(|access| access.object);
    let needed = call.uses().map(|(_, id)| id).chain(arguments).chain(reached);
    let mut claims: Vec<_> = call.created().map(|(_, id)| Claim::Makes(id)).chain(needed.map(Claim::Needs)).collect();
    if let Some(queue) = state.queue_of(call) {
        let is_command = call.function.enqueues && !call.returned_error();
        let closes = call.function.action == Action::Barrier || state.queue(queue).is_some_and(Queue::is_in_order);
        claims
            .extend((is_command || (can_wait(call) && waits_for_whole_queue(call))).then_some(Claim::Occupies(queue)));
        claims.extend((is_command && closes).then_some(Claim::Closes(queue)));
    }
    claims.sort();
    claims
}

impl Gates {
    pub(super) fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    /// Gives the call back, unless it has to wait for a user event, or for a call that does.
    pub(super) fn admit(&mut self, call: Call, state: &State) -> Option<Call> {
        if self.unset.is_empty() {
            return Some(call);
        }
        let (ticket, mut blockers) = (self.next, 0);
        for event in wait_list(&call).iter().filter(|_| can_wait(&call)) {
            if let Some(waiting) = self.unset.get_mut(event) {
                waiting.push(ticket);
                blockers += 1;
            }
        }
        let conflicts = conflicts(&call, state);
        if blockers == 0 && conflicts.iter().all(|claim| self.claimants(*claim).next().is_none()) {
            return Some(call);
        }
        let kernel = state.kernel_of(&call).filter(|_| call.is_launch()).cloned();
        let claims = claims(&call, kernel.as_ref(), state);
        for claim in conflicts {
            for earlier in self.claimants(claim).collect::<Vec<_>>() {
                self.held.entry(earlier).and_modify(|earlier| earlier.followers.push(ticket));
                blockers += 1;
                // Whoever waits for this call waits for the earlier one too.
                if claims.binary_search(&claim).is_ok() {
                    self.claims.remove(&(claim, earlier));
                }
            }
        }
        self.claims.extend(claims.iter().map(|claim| (*claim, ticket)));
        self.held.insert(ticket, Held { call, kernel, claims, blockers, followers: Vec::new() });
        self.next.0 += 1;
        None
    }

    fn claimants(&self, claim: Claim) -> impl Iterator<Item = Ticket> {
        self.claims.range((claim, Ticket(0))..=(claim, Ticket(u64::MAX))).map(|(_, ticket)| *ticket)
    }

    /// Notes a user event that the app has made.
    pub(super) fn close(&mut self, event: ObjectId) {
        self.unset.entry(event).or_default();
    }

    /// Notes that the app has set a user event.
    pub(super) fn open(&mut self, event: ObjectId) {
        let waiting = self.unset.remove(&event).unwrap_or_default();
        self.unblock(waiting);
    }

    fn unblock(&mut self, tickets: Vec<Ticket>) {
        for ticket in tickets {
            let Some(held) = self.held.get_mut(&ticket) else { continue };
            held.blockers -= 1;
            self.free.extend((held.blockers == 0).then_some(ticket));
        }
    }

    /// The earliest held call that can now have its turn, with its kernel.
    pub(super) fn take_free(&mut self) -> Option<(Call, Option<Kernel>)> {
        let ticket = self.free.pop_first()?;
        let Held { call, kernel, claims, followers, .. } = self.held.remove(&ticket)?;
        claims.into_iter().for_each(|claim| _ = self.claims.remove(&(claim, ticket)));
        self.unblock(followers);
        Some((call, kernel))
    }

    /// The earliest of the calls that are still held when the trace ends.
    pub(super) fn take_stuck(&mut self) -> Option<Call> {
        self.held.pop_first().map(|(_, held)| held.call)
    }
}
