//! Finds which commands happen before which, with vector clocks.
//!
//! A trace does not show the app's locks and joins, so the host counts as one timeline: what any thread has learnt to
//! be complete precedes every command that is enqueued later. Only the commands still pending need clocks.

use clreplay_format::{Action, Attribute, Call, CallIndex, Fact, Kind, ObjectId, Queue, State};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, VecDeque};

/// A clock with more sequences than this stands for all earlier commands. That can hide a race, but never adds one.
const MAX_SEQUENCES: usize = 128;

/// Commands of one queue: all of them, or a chain in which each waits for the one before.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Sequence {
    queue: ObjectId,
    /// The number of the chain's first command.
    chain: Option<u64>,
}

/// A command's identity.
#[derive(Clone, Copy)]
pub struct CommandId {
    sequence: Sequence,
    /// Its place in run order, from 1.
    number: u64,
}

impl CommandId {
    /// The queue that it is on.
    pub fn queue(&self) -> ObjectId {
        self.sequence.queue
    }
}

/// A set of commands: in each sequence those up to some number, and in all sequences those up to `floor`.
#[derive(Clone, Default)]
struct VectorClock {
    sequences: FxHashMap<Sequence, u64>,
    floor: u64,
}

impl VectorClock {
    fn has(&self, CommandId { sequence, number }: CommandId) -> bool {
        let is_in = |sequence| self.sequences.get(&sequence).is_some_and(|last| number <= *last);
        number <= self.floor || is_in(sequence) || is_in(Sequence { chain: None, ..sequence })
    }

    fn add(&mut self, id: CommandId) {
        if !self.has(id) {
            self.sequences.insert(id.sequence, id.number);
        }
    }

    /// Adds the other's commands, except those that are `known` anyway.
    fn join(&mut self, other: &Self, known: &Self) {
        self.floor = self.floor.max(other.floor);
        let ids = other.sequences.iter().map(|(&sequence, &number)| CommandId { sequence, number });
        ids.filter(|id| !known.has(*id)).for_each(|id| self.add(id));
    }

    fn limit_size(&mut self) {
        if self.sequences.len() > MAX_SEQUENCES {
            self.floor = std::mem::take(&mut self.sequences).into_values().fold(self.floor, u64::max);
        }
    }
}

/// A command, with all that it waits for.
#[derive(Clone)]
pub struct EnqueuedCommand {
    /// Which command it is.
    pub id: CommandId,
    /// Itself, and the pending commands that it follows.
    clock: VectorClock,
}

#[derive(Default)]
struct QueueClocks {
    /// What its next command waits for, whatever its wait list.
    barrier: VectorClock,
    /// What is complete once it is empty.
    all: VectorClock,
}

/// The order that OpenCL guarantees among the commands seen so far.
#[derive(Default)]
pub struct Dependencies {
    commands: u64,
    /// What the host knows to be complete.
    complete: VectorClock,
    /// What the host will learn to be complete, by the first call that is entered after it does.
    completions: BTreeMap<CallIndex, Vec<VectorClock>>,
    queues: FxHashMap<ObjectId, QueueClocks>,
    events: FxHashMap<ObjectId, EnqueuedCommand>,
    /// The last command of each chain that can still grow.
    chain_ends: FxHashMap<Sequence, u64>,
    /// For each internal semaphore, the signals that no wait has taken yet, the oldest first.
    signals: FxHashMap<ObjectId, VecDeque<VectorClock>>,
    /// Every signal of an external semaphore. Through another API, any of them may lead to the end of a wait for one.
    external_signals: VectorClock,
}

impl Dependencies {
    /// Whether the host knew that the command was complete when it entered the latest call.
    pub fn is_complete(&self, id: CommandId) -> bool {
        self.complete.has(id)
    }

    /// Whether `earlier` is complete before `later` starts.
    pub fn precedes(&self, earlier: CommandId, later: &EnqueuedCommand) -> bool {
        later.clock.has(earlier) || self.is_complete(earlier)
    }

    /// Takes in the next call in run order, given the state before it. Gives its command, if it enqueued one.
    pub fn advance(&mut self, call: &Call, state: &State) -> Option<EnqueuedCommand> {
        while let Some(due) = self.completions.first_entry().filter(|due| *due.key() <= call.index) {
            due.remove().iter().for_each(|clock| self.complete.join(clock, &VectorClock::default()));
        }
        let (returned, action) = (call.outcome.as_ref()?.before, call.function.action);
        let queue = state.queue_of(call).unwrap_or_default();
        let command = (call.function.enqueues && call.succeeded()).then(|| self.enqueue(call, queue, state));

        let called_back = call.facts.iter().find(|(_, fact)| matches!(fact, Fact::CalledBack(_))).map(|(at, _)| *at);
        let awaited = call.completed_events().iter().filter_map(|event| self.events.get(event));
        let blocking = command.as_ref().filter(|_| call.is_blocking() || called_back.is_some());
        let finished = self.queues.get(&queue).filter(|_| action == Action::Finish).map(|queue| &queue.all);
        for clock in awaited.chain(blocking).map(|command| &command.clock).chain(finished) {
            self.completions.entry(called_back.unwrap_or(returned)).or_default().push(clock.clone());
        }
        if action == Action::Release
            && let Some(event) = call.handle(Kind::Event)
            && state.object(event).is_some_and(|event| event.references == 1)
        {
            self.events.remove(&event);
        }
        command
    }

    fn enqueue(&mut self, call: &Call, queue: ObjectId, state: &State) -> EnqueuedCommand {
        self.commands += 1;
        let (number, action, wait_list) = (self.commands, call.function.action, call.wait_list());
        let is_in_order = state.queue(queue).is_none_or(Queue::is_in_order);
        let follows_all = is_in_order || action.waits_for_whole_queue(!wait_list.is_empty());
        let QueueClocks { barrier, all } = self.queues.entry(queue).or_default();

        let (mut clock, whole_queue) = (VectorClock::default(), Sequence { queue, chain: None });
        clock.join(if follows_all { all } else { barrier }, &self.complete);
        let mut sequence = Sequence { queue, chain: (!follows_all).then_some(number) };
        for awaited in wait_list.iter().filter_map(|event| self.events.get(event)) {
            clock.join(&awaited.clock, &self.complete);
            // Extending a chain, where a new one would do as well, keeps clocks small.
            let CommandId { sequence: chain, number: last } = awaited.id;
            if !follows_all && chain.queue == queue && self.chain_ends.get(&chain) == Some(&last) {
                sequence = chain;
            }
        }
        let semaphores = |attribute| if call.function.has(attribute) { call.handles(Kind::Semaphore) } else { &[] };
        for semaphore in semaphores(Attribute::WaitsForSemaphores) {
            let taken = self.signals.get_mut(semaphore).and_then(VecDeque::pop_front);
            let external = (!state.is_internal_semaphore(*semaphore)).then_some(&self.external_signals);
            taken.iter().chain(external).for_each(|signal| clock.join(signal, &self.complete));
        }
        if !follows_all && call.event().is_some() {
            self.chain_ends.insert(sequence, number);
        } else {
            self.chain_ends.remove(&sequence);
        }
        let id = CommandId { sequence, number };
        clock.limit_size();
        clock.add(id);

        all.add(CommandId { sequence: whole_queue, number });
        all.join(&clock, &self.complete);
        all.sequences.retain(|&sequence, &mut number| !self.complete.has(CommandId { sequence, number }));
        all.limit_size();
        if action.blocks_later_commands(is_in_order) {
            *barrier = clock.clone();
        }
        for semaphore in semaphores(Attribute::SignalsSemaphores) {
            if state.is_internal_semaphore(*semaphore) {
                self.signals.entry(*semaphore).or_default().push_back(clock.clone());
            } else {
                self.external_signals.join(&clock, &self.complete);
                self.external_signals.limit_size();
            }
        }
        let command = EnqueuedCommand { id, clock };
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
            let (mut state, mut order, mut calls) = (State::default(), Dependencies::default(), 0);
            let mut play =
                |function: &'static Function, args: Vec<(Key, Value)>, created: u64, order: &mut Dependencies| {
                    let mut call = Call { index: CallIndex(calls), ..Call::synthetic(function, args) };
                    calls += 1;
                    let outcome = call.outcome.as_mut().unwrap();
                    (outcome.before, outcome.result) = (CallIndex(calls), Value::Object(ObjectId(created)));
                    let command = order.advance(&call, &state);
                    state.apply(&call);
                    command
                };
            for queue in 1..=4 {
                play(&f::clCreateCommandQueue, vec![(Key::properties, Value::Number(queue % 2))], queue, &mut order);
            }
            let (mut pasts, mut ids) = (Vec::<u64>::new(), Vec::new());
            let (mut done, mut all, mut barrier) = (0u64, [0u64; 5], [0u64; 5]);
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
                let past = 1 << own | done | awaited | if follows_all { all[queue] } else { barrier[queue] };
                for (at, id) in ids.iter().enumerate() {
                    assert_eq!(order.precedes(*id, &command), past >> at & 1 == 1, "seed {seed}: {at} and {own}");
                }
                all[queue] |= past;
                if function.action == Action::Barrier {
                    barrier[queue] = past;
                }
                pasts.push(past);
                ids.push(command.id);
            }
        }
    }
}
