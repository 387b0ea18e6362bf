//! Which commands happen before which.
//!
//! A trace does not show the app's locks and joins, so the host counts as one timeline: what any thread has learnt to
//! be complete precedes every command that is enqueued later. Only the commands still pending need clocks.

use clreplay_format::{Action, Call, CallIndex, Fact, Kind, ObjectId, State};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// A clock with more lanes than this claims all earlier commands instead. That can hide a race, but never invents one.
const MOST_LANES: usize = 128;

/// A command's number in run order, from 1.
type Turn = u64;

/// Commands of one queue: all of them, or a chain in which each waits for the one before.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Lane {
    queue: ObjectId,
    /// The turn of the chain's first command.
    chain: Option<Turn>,
}

/// A command's identity.
#[derive(Clone, Copy)]
pub(super) struct Stamp {
    lane: Lane,
    turn: Turn,
}

impl Stamp {
    pub fn queue(&self) -> ObjectId {
        self.lane.queue
    }
}

/// A set of commands: in each lane those up to a turn, and in all lanes those up to the floor.
#[derive(Clone, Default)]
struct Clock {
    lanes: FxHashMap<Lane, Turn>,
    floor: Turn,
}

impl Clock {
    fn has(&self, Stamp { lane, turn }: Stamp) -> bool {
        let reaches = |lane| self.lanes.get(&lane).is_some_and(|last| turn <= *last);
        turn <= self.floor || reaches(lane) || reaches(Lane { chain: None, ..lane })
    }

    fn add(&mut self, stamp: Stamp) {
        if !self.has(stamp) {
            self.lanes.insert(stamp.lane, stamp.turn);
        }
    }

    fn stamps(&self) -> impl Iterator<Item = Stamp> {
        self.lanes.iter().map(|(&lane, &turn)| Stamp { lane, turn })
    }

    /// Adds the other's commands, but for those that are `known` anyway.
    fn join(&mut self, other: &Self, known: &Self) {
        self.floor = self.floor.max(other.floor);
        other.stamps().filter(|stamp| !known.has(*stamp)).for_each(|stamp| self.add(stamp));
    }

    fn bound(&mut self) {
        if self.lanes.len() > MOST_LANES {
            self.floor = std::mem::take(&mut self.lanes).into_values().fold(self.floor, Turn::max);
        }
    }
}

/// A command, with itself and the pending commands that it follows.
#[derive(Clone)]
pub(super) struct Command {
    pub stamp: Stamp,
    past: Clock,
}

#[derive(Default)]
struct Queue {
    /// What its next command follows.
    gate: Clock,
    /// What is complete once it is empty.
    all: Clock,
}

#[derive(Default)]
pub(super) struct Order {
    turn: Turn,
    /// What the host knows to be complete.
    done: Clock,
    /// What the host learns, by the first call that is entered after that.
    lessons: BTreeMap<CallIndex, Vec<Clock>>,
    queues: FxHashMap<ObjectId, Queue>,
    events: FxHashMap<ObjectId, Command>,
    /// The last command of each chain.
    tails: FxHashMap<Lane, Turn>,
}

impl Order {
    /// Whether the host knows that the command is complete.
    pub fn is_done(&self, stamp: Stamp) -> bool {
        self.done.has(stamp)
    }

    /// Whether `earlier` is complete before `later` starts.
    pub fn precedes(&self, earlier: Stamp, later: &Command) -> bool {
        later.past.has(earlier) || self.is_done(earlier)
    }

    /// Takes in the next call in run order. Gives its command, if it enqueued one.
    pub fn advance(&mut self, call: &Call, state: &State) -> Option<Command> {
        while let Some(due) = self.lessons.first_entry().filter(|due| *due.key() <= call.index) {
            due.remove().iter().for_each(|lesson| self.done.join(lesson, &Clock::default()));
        }
        let returned = call.outcome.as_ref()?.before;
        let queue = state.queue_of(call).unwrap_or_default();
        let command = (call.function.enqueues && call.succeeded()).then(|| self.enqueue(call, queue, state));
        let called_back = call.facts.iter().find(|(_, fact)| matches!(fact, Fact::CalledBack(_)));
        let awaited =
            call.completed_events().iter().filter_map(|event| self.events.get(event)).map(|command| &command.past);
        let finished =
            self.queues.get(&queue).filter(|_| call.function.action == Action::Finish).map(|queue| &queue.all);
        let blocked =
            command.as_ref().filter(|_| call.is_blocking() || called_back.is_some()).map(|command| &command.past);
        for lesson in awaited.chain(finished).chain(blocked) {
            self.lessons.entry(called_back.map_or(returned, |(before, _)| *before)).or_default().push(lesson.clone());
        }
        if let Some(event) = call.handle(Kind::Event).filter(|_| call.function.action == Action::Release)
            && state.object(event).is_some_and(|event| event.references == 1)
        {
            self.events.remove(&event);
        }
        command
    }

    fn enqueue(&mut self, call: &Call, id: ObjectId, state: &State) -> Command {
        self.turn += 1;
        let (queue, action) = (self.queues.entry(id).or_default(), call.function.action);
        let is_in_order = state.queue(id).is_none_or(|queue| queue.is_in_order());
        let waits = call.handles(Kind::Event);
        let follows_all = is_in_order || (waits.is_empty() && matches!(action, Action::Marker | Action::Barrier));

        let (mut past, whole) = (Clock::default(), Lane { queue: id, chain: None });
        past.join(if follows_all { &queue.all } else { &queue.gate }, &self.done);
        let mut lane = if follows_all { whole } else { Lane { chain: Some(self.turn), ..whole } };
        for awaited in waits.iter().filter_map(|event| self.events.get(event)) {
            past.join(&awaited.past, &self.done);
            let Stamp { lane: its, turn } = awaited.stamp;
            if !follows_all && its.queue == id && self.tails.get(&its) == Some(&turn) {
                lane = its;
            }
        }
        if !follows_all && call.event().is_some() {
            self.tails.insert(lane, self.turn);
        } else {
            self.tails.remove(&lane);
        }
        let stamp = Stamp { lane, turn: self.turn };
        past.bound();
        past.add(stamp);

        queue.all.add(Stamp { lane: whole, ..stamp });
        queue.all.join(&past, &self.done);
        queue.all.lanes.retain(|&lane, &mut turn| !self.done.has(Stamp { lane, turn }));
        queue.all.bound();
        if is_in_order || action == Action::Barrier {
            queue.gate = past.clone();
        }
        let command = Command { stamp, past };
        self.events.extend(call.event().map(|event| (event, command.clone())));
        command
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use clreplay_format::{Function, Key, Value, functions as f};

    /// Random commands and waits on two queues of each sort, beside the order written out in full as sets of bits.
    #[test]
    fn agrees_with_the_transitive_closure() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut state, mut order, mut calls) = (State::default(), Order::default(), 0);
            let mut play = |function: &'static Function, args: Vec<(Key, Value)>, made: u64, order: &mut Order| {
                let mut call = Call { index: CallIndex(calls), ..Call::synthetic(function, args) };
                calls += 1;
                let outcome = call.outcome.as_mut().unwrap();
                (outcome.before, outcome.result) = (CallIndex(calls), Value::Object(ObjectId(made)));
                let command = order.advance(&call, &state);
                state.apply(&call);
                command
            };
            for queue in 1..=4 {
                play(&f::clCreateCommandQueue, vec![(Key::properties, Value::Number(queue % 2))], queue, &mut order);
            }
            let (mut pasts, mut stamps) = (Vec::<u64>::new(), Vec::new());
            let (mut done, mut all, mut gate) = (0u64, [0u64; 5], [0u64; 5]);
            while pasts.len() < 60 {
                let (queue, own) = (random.usize(1..=4), pasts.len());
                let waits: Vec<_> = (0..random.usize(..3).min(own)).map(|_| random.usize(..own)).collect();
                let awaited = waits.iter().fold(0, |bits, at| bits | pasts[*at]);
                let events = Value::Objects(waits.iter().map(|at| ObjectId(100 + *at as u64)).collect());
                let args = vec![
                    (Key::command_queue, Value::Object(ObjectId(queue as u64))),
                    (Key::event_wait_list, events.clone()),
                    (Key::event_list, events),
                    (Key::event, Value::Object(ObjectId(100 + own as u64))),
                ];
                let function = match random.u8(..30) {
                    0 => &f::clFinish,
                    1 => &f::clWaitForEvents,
                    2..5 => &f::clEnqueueBarrierWithWaitList,
                    5..8 => &f::clEnqueueMarkerWithWaitList,
                    _ => &f::clEnqueueTask,
                };
                let Some(command) = play(function, args, 0, &mut order) else {
                    done |= if *function == f::clFinish { all[queue] } else { awaited };
                    continue;
                };
                let follows_all = queue % 2 == 0 || (waits.is_empty() && *function != f::clEnqueueTask);
                let past = 1 << own | done | awaited | if follows_all { all[queue] } else { gate[queue] };
                for (at, stamp) in stamps.iter().enumerate() {
                    assert_eq!(order.precedes(*stamp, &command), past >> at & 1 == 1, "seed {seed}: {at} and {own}");
                }
                all[queue] |= past;
                if function.action == Action::Barrier {
                    gate[queue] = past;
                }
                pasts.push(past);
                stamps.push(command.stamp);
            }
        }
    }
}
