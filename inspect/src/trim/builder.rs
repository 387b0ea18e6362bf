//! Builds a trimmed trace call by call, deciding which calls to keep.

use super::overlaps::Overlaps;
use super::{Error, Trimmed};
use clreplay_format::{
    Action, Attribute, Call, CallIndex, Key, Kind, ObjectId, ProcessId, Ranges, Role, State, ThreadId, Trace, Value,
    functions as f,
};
use clreplay_model::{CallSink, Checkpoint, KernelCache, Recreator, gaps::is_unfinished};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;

pub(super) struct TrimBuilder<'a> {
    pub trace: &'a Trace,
    pub types: KernelCache<'a>,
    pub trimmed: Trimmed,
    /// What the kept calls have built up.
    pub state: State,
    pub next_id: ObjectId,
    /// For each owner, the bytes that the kept calls leave as they are in the source.
    pub provided: FxHashMap<ObjectId, Ranges>,
    /// Pipes that launches which are left out have used.
    pub used_pipes: FxHashSet<ObjectId>,
    /// The programs of launches that are left out, by the calls that made them.
    pub used_programs: FxHashSet<CallIndex>,
    pub overlaps: Overlaps,
    /// Whether the next chosen launch gets the objects that a stray write of its could damage.
    for_stray_writes: bool,
    /// The chosen call for which calls are being added.
    current: (CallIndex, ProcessId, ThreadId),
    /// Queues with commands that nothing is known to have waited for.
    busy: BTreeMap<ObjectId, (ProcessId, ThreadId)>,
    /// Whether a command or a wait was left out since then, which may have ordered them before later ones.
    lost_order: bool,
}

impl<'a> TrimBuilder<'a> {
    /// Starts where the source trace is as `start` has it. All calls before that are left out.
    pub fn new(trace: &'a Trace, start: &Checkpoint, for_stray_writes: bool) -> Self {
        Self {
            trace,
            types: KernelCache::recorded(trace),
            trimmed: Trimmed::default(),
            state: State::default(),
            next_id: ObjectId(trace.summary().highest_id.0.wrapping_add(1)),
            provided: FxHashMap::default(),
            used_pipes: start.used_pipes.clone(),
            used_programs: start.used_programs.clone(),
            overlaps: Overlaps::new(start.overlapped.iter().copied()),
            for_stray_writes,
            current: Default::default(),
            busy: BTreeMap::new(),
            lost_order: false,
        }
    }

    pub fn has(&self, id: ObjectId) -> bool {
        self.state.object(id).is_some()
    }

    /// Adds a chosen call after what it needs. Unless it `is_alone`, one that needs nothing done may be left out.
    pub fn choose(&mut self, call: &Call, checkpoint: &Checkpoint, is_alone: bool) -> Result<(), Error> {
        self.current = (call.index, call.process, call.thread);
        let mut call = call.clone();
        if !is_alone && call.failure().is_none() && call.outcome.is_some() && self.is_needless(&call, checkpoint) {
            return Ok(());
        }
        if call.function.enqueues || (call.function.action == Action::Wait && !is_alone) {
            self.drop_outside_events(&mut call, checkpoint);
        }
        if call.function.enqueues && std::mem::take(&mut self.lost_order) {
            self.finish_queues();
        }
        self.need_objects(&call, checkpoint);
        let runs_kernels = call.is_launch() || call.function.action == Action::RunCommands;
        if runs_kernels && !call.returned_error() && std::mem::take(&mut self.for_stray_writes) {
            self.add_stray_write_targets(&call, checkpoint);
        }
        if call.function.enqueues {
            self.add_initial_contents(&mut call, checkpoint)?;
        }
        self.note_written(&call, checkpoint);
        match (self.state.queue_of(&call), call.function.action) {
            _ if is_unfinished(&call, self.trace.summary()) => self.busy.clear(),
            (Some(queue), Action::Finish | Action::Release) => drop(self.busy.remove(&queue)),
            (Some(queue), _) if call.function.enqueues && call.failure().is_none() => {
                self.busy.insert(queue, (call.process, call.thread));
            }
            _ => {}
        }
        self.trimmed.chosen.push(self.trimmed.calls.len());
        self.push(call);
        Ok(())
    }

    /// Notes a call that is not chosen. It is kept all the same if kept objects would differ from the source trace's without it.
    pub fn leave_out(&mut self, call: &Call, checkpoint: &Checkpoint) {
        use Action::{Build, Compile, Finish, SetQueueProperty, SetUserEvent, Specialize};
        let action = call.function.action;
        self.lost_order |= call.function.enqueues || action == Finish || !call.completed_events().is_empty();
        self.note_left_out(call, checkpoint);
        let changes_object = matches!(action, Build | Compile | Specialize | SetUserEvent | SetQueueProperty);
        if changes_object
            && call.succeeded()
            && call.args.first().and_then(Value::object).is_some_and(|id| self.has(id))
        {
            self.need_objects(call, checkpoint);
            self.add(call.clone());
        }
    }

    pub fn finish(mut self) -> Trimmed {
        self.finish_queues();
        self.trimmed.limitations.extend(self.overlaps.limitations());
        self.trimmed
    }

    /// Adds the calls that bring the objects that `call` uses to the state that they have in the source.
    pub fn need_objects(&mut self, call: &Call, checkpoint: &Checkpoint) {
        Recreator::new(self, checkpoint).need_objects(call);
    }

    fn push(&mut self, call: Call) {
        for id in self.state.apply(&call) {
            self.provided.remove(&id);
        }
        self.trimmed.calls.push(call);
    }

    /// Whether the call does nothing that a kept call can depend on.
    fn is_needless(&self, call: &Call, checkpoint: &Checkpoint) -> bool {
        use Action::{Finish, Flush, Free, Lookup, Query, Release, Retain, SetArg, SetExecInfo, Subscribe, Wait};
        let is_outside = |id| checkpoint.state.object(id).is_some() && !self.has(id);
        match call.function.action {
            Wait => call.uses().all(|(_, id)| !self.has(id)),
            // An object that was left out may hold it, and be needed later.
            Release if call.uses().any(|(_, id)| checkpoint.state.holders(id) > self.state.holders(id)) => true,
            // A launch sets whatever its kernel still lacks.
            Finish | Flush | Lookup | Query | Release | Retain | SetArg | SetExecInfo | Subscribe => {
                call.uses().any(|(_, id)| is_outside(id))
            }
            Free => !call.function.enqueues && call.uses().any(|(_, id)| is_outside(id)),
            _ => false,
        }
    }

    /// What a command that is left out did is in the memory that is given, so nothing need wait for it. An event that
    /// does not exist stays in a call that was refused, since it may be the reason.
    fn drop_outside_events(&self, call: &mut Call, checkpoint: &Checkpoint) {
        let is_list = |role| matches!(role, Role::Handles(Kind::Event, _));
        let Some(at) = call.function.find(is_list) else { return };
        let Role::Handles(_, count) = call.function.params[at.index()].role else { return };
        let listed = call.at(at).objects();
        let stays = |id: &ObjectId| self.has(*id) || (call.returned_error() && checkpoint.state.object(*id).is_none());
        let events: Vec<_> = listed.iter().copied().filter(stays).collect();
        if events.len() == listed.len() {
            return;
        }
        call.args[count.index()] = Value::Number(events.len() as u64);
        let is_empty = events.is_empty();
        call.args[at.index()] = if is_empty { Value::Null } else { Value::Objects(events) };
        if is_empty && call.function.has(Attribute::NeedsWaitList) {
            *call = call.with_function(&f::clEnqueueBarrier);
        }
    }

    fn finish_queues(&mut self) {
        let current = self.current;
        for (queue, (process, thread)) in std::mem::take(&mut self.busy) {
            self.current = (current.0, process, thread);
            self.add_synthetic(Call::synthetic(&f::clFinish, [(Key::command_queue, Value::Object(queue))]));
        }
        self.current = current;
    }
}

impl CallSink for TrimBuilder<'_> {
    fn state(&self) -> &State {
        &self.state
    }

    fn next_id(&mut self) -> &mut ObjectId {
        &mut self.next_id
    }

    /// The call is over before the next begins.
    fn add(&mut self, mut call: Call) {
        (_, call.process, call.thread) = self.current;
        call.outcome.iter_mut().for_each(|outcome| outcome.before = CallIndex(0));
        call.facts.iter_mut().for_each(|(before, _)| *before = CallIndex(0));
        self.push(call);
    }

    fn add_synthetic(&mut self, call: Call) {
        self.add(Call { index: self.current.0, ..call });
    }
}
