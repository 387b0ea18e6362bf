//! Gives the calls that create again the objects which were alive when a window began.

use super::earlier_calls::EarlierCalls;
use super::open_commands::BlockedCommand;
use clreplay_format::{
    Action, Call, Code, Detail, Function, Key, Kind, Object, ObjectId, ProcessId, Stage, State, Value,
};
use clreplay_format::{Enter, functions as f};
use clreplay_model::{CallSink, Recreator};
use rustc_hash::{FxHashMap, FxHashSet};

/// The ids of objects that the app never had begin here, beyond any that a run can reach.
const FIRST_OWN_ID: u64 = 1_000_000_000_000_000;

/// The references of the app's to an object of which it held several.
struct References {
    in_trace: u64,
    /// These are taken only if the window releases them, since an app may leak any number.
    not_taken: u64,
}

/// The objects that have been created again. Events are, when they are first used.
pub struct LiveObjects {
    /// As they were created. Nothing of the window is applied to it.
    state: State,
    next_id: ObjectId,
    /// The calls that have not been written yet.
    pub calls: Vec<Call>,
    unused_events: FxHashSet<ObjectId>,
    references: FxHashMap<ObjectId, References>,
}

impl CallSink for LiveObjects {
    fn state(&self) -> &State {
        &self.state
    }

    fn next_id(&mut self) -> &mut ObjectId {
        &mut self.next_id
    }

    fn add(&mut self, call: Call) {
        self.state.apply(&call);
        self.calls.push(call);
    }
}

/// The call that retains or releases an object.
fn reference_call(kind: Kind, id: ObjectId, action: Action) -> Option<Call> {
    let function = Function::retain_and_release(kind)?.into_iter().find(|function| function.action == action)?;
    Some(Call { args: vec![Value::Object(id)], ..Call::synthetic(function, []) })
}

impl LiveObjects {
    pub fn new() -> Self {
        let (state, calls, unused_events, references) = Default::default();
        Self { state, next_id: ObjectId(FIRST_OWN_ID), calls, unused_events, references }
    }

    pub fn new_id(&mut self) -> ObjectId {
        (self.next_id, self.next_id.0 += 1).0
    }

    /// Creates the objects of these processes as they are now. Gives those that are new.
    pub fn add_processes(&mut self, earlier: &EarlierCalls, processes: &[ProcessId]) -> Vec<ObjectId> {
        let is_new = |id: &ObjectId| self.state.object(*id).is_none();
        let all =
            earlier.checkpoint.state.objects().filter(|(id, object)| processes.contains(&object.process) && is_new(id));
        let mut ids: Vec<_> = all.map(|(id, _)| id).collect();
        ids.sort_unstable();
        self.add_objects(earlier, &ids);
        for &id in &ids {
            let open = earlier.open_commands.unpaired.get(&id).into_iter().flatten();
            open.for_each(|command| self.add_on_live_queue(command.clone(), id));
        }
        let blocked = earlier.open_commands.blocked().into_iter().filter(|it| ids.binary_search(&it.queue).is_ok());
        self.add_blocked_commands(earlier, blocked.collect());
        // An object that the app has released lives on through those that were made from it.
        let objects = ids.iter().filter_map(|id| Some((*id, earlier.checkpoint.state.object(*id)?)));
        let released = objects.filter(|(id, object)| object.references == 0 && self.state.object(*id).is_some());
        self.calls.extend(Vec::from_iter(released.filter_map(|(id, it)| reference_call(it.kind, id, Action::Release))));
        ids
    }

    /// Adds what a call did that was entered before the window and has returned within it. Gives the new objects.
    pub fn add_late_call(&mut self, earlier: &EarlierCalls, call: &Call) -> Vec<ObjectId> {
        use Action::{
            Build, Compile, Free, Release, Retain, SetArg, SetExecInfo, SetQueueProperty, SetUserEvent, Specialize,
        };
        let made: Vec<_> = call.created().map(|(_, id)| id).collect();
        self.add_objects(earlier, &made);
        let action = call.function.action;
        let changes_object =
            matches!(action, Build | Compile | Specialize | SetArg | SetExecInfo | SetQueueProperty | SetUserEvent);
        if (changes_object || matches!(action, Retain | Release | Free) && !call.function.enqueues)
            && call.failure().is_none()
        {
            self.prepare_for_call(earlier, call);
            self.calls.push(call.clone());
        }
        made
    }

    fn add_objects(&mut self, earlier: &EarlierCalls, ids: &[ObjectId]) {
        let state = &earlier.checkpoint.state;
        let objects = || ids.iter().filter_map(|id| Some((*id, state.object(*id)?)));
        let is_deferred =
            |id, object: &Object| object.kind == Kind::Event && !earlier.open_commands.unset_events.contains(&id);
        let mut recreator = Recreator::new(self, &earlier.checkpoint);
        for (id, object) in objects().filter(|(id, object)| !is_deferred(*id, object)) {
            match &object.detail {
                Detail::Program(program) if earlier.failed_builds.contains(&id) => {
                    if program.build.as_ref().is_none_or(|build| build.stage != Stage::Link) {
                        recreator.need_unbuilt(id);
                    }
                }
                Detail::None if object.kind == Kind::Kernel => {}
                _ => recreator.need_object(id),
            }
        }
        for (id, object) in objects() {
            self.unused_events.extend(is_deferred(id, object).then_some(id));
            let not_taken = object.references.saturating_sub(1);
            self.references.extend((not_taken > 0).then_some((id, References { in_trace: 1, not_taken })));
        }
        for (id, kernel) in ids.iter().filter_map(|id| Some((*id, state.kernel(*id)?))) {
            for setting in kernel.setup(id) {
                // An argument does not keep its object alive.
                if setting.uses().all(|(_, used)| self.state.object(used).is_some()) {
                    self.add(setting);
                }
            }
        }
    }

    /// The command's own queue may be gone, or about to be blocked, so it gets one for itself.
    fn add_on_live_queue(&mut self, command: Call, object: ObjectId) {
        let context = self.state.object(object).map(|object| object.context).unwrap_or_default();
        let own_device = command.queue().and_then(|queue| self.state.queue(queue)).map(|queue| queue.device);
        let device = own_device.or(self.state.devices(context).first().copied()).unwrap_or_default();
        self.add_on_own_queue(command, context, device);
    }

    /// Runs a command on a new queue, and waits for it.
    pub fn add_on_own_queue(&mut self, mut command: Call, context: ObjectId, device: ObjectId) {
        let (queue, place) =
            (self.new_id(), [(Key::context, Value::Object(context)), (Key::device, Value::Object(device))]);
        let on_queue = |function| Call::synthetic(function, [(Key::command_queue, Value::Object(queue))]);
        command.put(Key::command_queue, Value::Object(queue));
        let create = Call::synthetic(&f::clCreateCommandQueue, place).with_result(queue);
        self.calls.extend([create, command, on_queue(&f::clFinish), on_queue(&f::clReleaseCommandQueue)]);
    }

    /// Markers stand for them, so that the window's commands wait as they did. What they wrote is in later snapshots.
    fn add_blocked_commands(&mut self, earlier: &EarlierCalls, blocked: Vec<BlockedCommand>) {
        let mut released = Vec::new();
        for BlockedCommand { queue, mut waits, event, holds_queue } in blocked {
            waits.retain(|event| self.state.object(*event).is_some());
            let is_barrier = holds_queue && self.state.queue(queue).is_some_and(|queue| !queue.is_in_order());
            let function = if is_barrier { &f::clEnqueueBarrierWithWaitList } else { &f::clEnqueueMarkerWithWaitList };
            let mut marker = Call::synthetic(function, [(Key::command_queue, Value::Object(queue))]);
            marker.put(Key::num_events_in_wait_list, Value::Number(waits.len() as u64));
            marker.put(Key::event_wait_list, if waits.is_empty() { Value::Null } else { Value::Objects(waits) });
            marker.put(Key::event, event.map_or(Value::Null, Value::Object));
            self.add(marker);
            event.inspect(|event| _ = self.unused_events.remove(event));
            released.extend(event.filter(|event| earlier.checkpoint.state.object(*event).is_none()));
        }
        self.calls.extend(released.into_iter().filter_map(|event| reference_call(Kind::Event, event, Action::Release)));
    }

    /// Adds what a call of the window needs, and was not worth creating before.
    #[inline]
    pub fn prepare_for(&mut self, earlier: &EarlierCalls, enter: &Enter) {
        let Some(function) = Function::by_id(enter.function) else { return };
        let is_deferred = |id: &ObjectId| self.unused_events.contains(id) || self.references.contains_key(id);
        let may_need = match function.action {
            Action::SetArg => false,
            Action::MakeProgram => function.takes(Key::binaries),
            _ => enter.args.iter().flat_map(Value::objects).any(is_deferred),
        };
        if let Some(call) = may_need.then(|| Call::entered(Default::default(), enter.clone())).flatten() {
            self.prepare_for_call(earlier, &call);
        }
    }

    fn prepare_for_call(&mut self, earlier: &EarlierCalls, call: &Call) {
        for event in Vec::from_iter(call.uses().map(|(_, id)| id).filter(|id| self.unused_events.remove(id))) {
            self.add_ended_event(earlier, event);
        }
        let Some((Some(kind), id)) = call.uses().next() else { return };
        match (call.function.action, self.references.get_mut(&id)) {
            (Action::MakeProgram, _) => self.add_origin_of_binaries(earlier, call),
            (Action::Retain, Some(references)) => references.in_trace += 1,
            (Action::Release, Some(References { in_trace: 1, not_taken: left @ 1.. })) => {
                *left -= 1;
                self.calls.extend(reference_call(kind, id, Action::Retain));
            }
            (Action::Release, Some(references)) => references.in_trace = references.in_trace.saturating_sub(1),
            _ => {}
        }
    }

    fn add_ended_event(&mut self, earlier: &EarlierCalls, id: ObjectId) {
        let context = earlier.checkpoint.state.object(id).map(|event| event.context).unwrap_or_default();
        let status = earlier.open_commands.failed_events.get(&id).copied().unwrap_or(0);
        let ending = [(Key::event, Value::Object(id)), (Key::execution_status, Value::Number(status))];
        let create = Call::synthetic(&f::clCreateUserEvent, [(Key::context, Value::Object(context))]).with_result(id);
        self.calls.extend([create, Call::synthetic(&f::clSetUserEventStatus, ending)]);
    }

    /// A replay builds a binary from source if the trace shows which program gave it.
    fn add_origin_of_binaries(&mut self, earlier: &EarlierCalls, call: &Call) {
        let Code::Binaries(binaries, Some(original)) = earlier.checkpoint.state.new_program(call).code else { return };
        let (id, context) = (self.new_id(), call.handle(Kind::Context).unwrap_or_default());
        let build = original.calls_to_build(id, context, &earlier.checkpoint.state, &mut self.next_id);
        let query = [
            (Key::program, Value::Object(id)),
            (Key::param_name, Value::Number(opencl_sys::CL_PROGRAM_BINARIES.into())),
            (Key::param_value_size, Value::Number(8 * binaries.len() as u64)),
            (Key::param_value, Value::Blobs(binaries.into_iter().map(Some).collect())),
        ];
        self.calls.extend(build.into_iter().chain([Call::synthetic(&f::clGetProgramInfo, query)]));
        self.calls.extend(reference_call(Kind::Program, id, Action::Release));
    }
}
