//! Gives the calls that create a checkpoint's objects again, for a trace that begins there.

use crate::checkpoint::Checkpoint;
use clreplay_format::{
    Action, Batched, Call, Detail, Fact, Kernel, KernelInfo, Key, Kind, Object, ObjectId, Program, Stage, State, Value,
    functions as f,
};
use opencl_sys as cl;

/// No valid chain of objects that are made from one another is longer.
const MAX_DEPTH: u32 = 64;

/// A trace that is being put together.
pub trait CallSink {
    /// The objects that its calls have made so far.
    fn state(&self) -> &State;

    /// The next id for an object that the app never had.
    fn next_id(&mut self) -> &mut ObjectId;

    /// Appends a call that stands for one of the app's, and has that one's number.
    fn add(&mut self, call: Call);

    /// Appends a call that the app did not make.
    fn add_synthetic(&mut self, call: Call) {
        self.add(call);
    }
}

/// Adds to a sink the objects of a checkpoint that it lacks, without their contents.
pub struct Recreator<'a, S> {
    sink: &'a mut S,
    checkpoint: &'a Checkpoint,
    /// The default device queues with their contexts, once they have been looked for.
    device_queues: Option<Vec<(ObjectId, ObjectId)>>,
}

impl<'a, S: CallSink> Recreator<'a, S> {
    /// It adds nothing until it is asked.
    pub fn new(sink: &'a mut S, checkpoint: &'a Checkpoint) -> Self {
        Self { sink, checkpoint, device_queues: None }
    }

    /// Adds one object, after those that it is made from. A kernel gets no arguments.
    pub fn need_object(&mut self, id: ObjectId) {
        self.need(id, MAX_DEPTH);
    }

    fn has(&self, id: ObjectId) -> bool {
        self.sink.state().object(id).is_some()
    }

    /// Adds the calls that bring the objects that `call` uses to the state that they have in the source.
    pub fn need_objects(&mut self, call: &Call) {
        let object = call.args.first().and_then(Value::object).unwrap_or_default();
        if matches!(call.function.action, Action::Build | Action::Compile) {
            self.need_unbuilt(object);
        }
        let snapshotted = call.snapshots().map(|snapshot| snapshot.object);
        call.uses().map(|(_, id)| id).chain(snapshotted).for_each(|id| self.need(id, MAX_DEPTH));
        match call.function.action {
            Action::Launch | Action::CloneKernel => {
                if let Some((id, kernel)) = call.handle(Kind::Kernel).zip(self.checkpoint.state.kernel_of(call)) {
                    self.need_arguments(id, kernel, MAX_DEPTH);
                }
            }
            Action::Unmap if self.sink.state().mapping_of(call).is_none() => self.need_svm_map(call),
            Action::Release => self.need_reference(object, call),
            _ => {}
        }
    }

    fn need(&mut self, id: ObjectId, depth: u32) {
        let (Some(object), Some(depth)) =
            (self.checkpoint.state.object(id).filter(|_| !self.has(id)), depth.checked_sub(1))
        else {
            return;
        };
        if object.context != id {
            self.need(object.context, depth);
        }
        match (&object.detail, self.checkpoint.creators.get(&id)) {
            (Detail::Program(program), _) => self.add_program(id, object, program),
            (Detail::Kernel(kernel), _) => {
                self.need(kernel.program_id, depth);
                self.add_kernel(id, object, kernel);
                self.need_device_queues(object.context, depth);
            }
            (detail, Some(creator)) => {
                let creator = creation_call(creator, detail);
                creator.uses().for_each(|(_, parent)| self.need(parent, depth));
                self.sink.add(creator);
                if let Detail::Commands(_, commands) = detail {
                    self.add_commands(id, commands, depth);
                }
            }
            // The event of a command that is left out is one that is complete.
            (_, None) => {
                let event = Call::synthetic(&f::clCreateUserEvent, [(Key::context, Value::Object(object.context))]);
                self.sink.add_synthetic(event.with_result(id));
                self.sink.add_synthetic(Call::synthetic(&f::clSetUserEventStatus, [(Key::event, Value::Object(id))]));
            }
        }
    }

    /// Adds a program without its build, for one that is about to be built again or whose build failed.
    pub fn need_unbuilt(&mut self, id: ObjectId) {
        if let Some((object, program)) =
            self.checkpoint.state.object(id).zip(self.checkpoint.state.program(id)).filter(|_| !self.has(id))
        {
            let mut program = Program::clone(program);
            program.build = program.build.filter(|build| build.stage == Stage::Link);
            self.need(object.context, MAX_DEPTH);
            self.add_program(id, object, &program);
        }
    }

    fn add_program(&mut self, id: ObjectId, object: &Object, program: &Program) {
        for call in program.calls_to_build(id, object.context, &self.checkpoint.state, self.sink.next_id()) {
            self.sink.add(call);
        }
    }

    fn add_kernel(&mut self, id: ObjectId, object: &Object, kernel: &Kernel) {
        let args = [
            (Key::program, Value::Object(kernel.program_id)),
            (Key::kernel_name, Value::Bytes(kernel.info.name.clone())),
        ];
        let facts = vec![(object.made_by, Fact::Kernel(KernelInfo { id, ..KernelInfo::clone(&kernel.info) }))];
        self.sink
            .add(Call { index: object.made_by, facts, ..Call::synthetic(&f::clCreateKernel, args) }.with_result(id));
    }

    /// A kernel reaches the default device queue without any argument.
    fn need_device_queues(&mut self, context: ObjectId, depth: u32) {
        let is_default = |object: &Object| matches!(object.detail, Detail::Queue(queue) if queue.properties & cl::CL_QUEUE_ON_DEVICE_DEFAULT != 0);
        let queues = self.device_queues.get_or_insert_with(|| {
            let found = self.checkpoint.state.objects().filter(|(_, object)| is_default(object));
            let mut queues: Vec<_> = found.map(|(id, object)| (id, object.context)).collect();
            queues.sort_unstable();
            queues
        });
        queues.clone().into_iter().filter(|(_, of)| *of == context).for_each(|(queue, _)| self.need(queue, depth));
    }

    fn need_arguments(&mut self, id: ObjectId, kernel: &Kernel, depth: u32) {
        let already_set: Vec<_> =
            self.sink.state().kernel(id).into_iter().flat_map(|kernel| kernel.setup(id)).collect();
        for setting in kernel.setup(id).filter(|setting| already_set.iter().all(|made| made.args != setting.args)) {
            setting.uses().for_each(|(_, used)| self.need(used, depth));
            self.sink.add(setting);
        }
    }

    fn add_commands(&mut self, id: ObjectId, commands: &[Batched], depth: u32) {
        for Batched { call, kernel } in commands {
            call.uses().for_each(|(_, used)| self.need(used, depth));
            if let Some((kernel_id, kernel)) = call.handle(Kind::Kernel).zip(kernel.as_ref()) {
                self.need_arguments(kernel_id, kernel, depth);
            }
            self.sink.add(call.clone());
        }
        if self.checkpoint.finalized.contains(&id) {
            let args = [(Key::command_buffer, Value::Object(id))];
            self.sink.add_synthetic(Call::synthetic(&f::clFinalizeCommandBufferKHR, args));
        }
    }

    fn need_svm_map(&mut self, unmap: &Call) {
        let Some(mapping) = self.checkpoint.state.mapping_of(unmap) else { return };
        let sized =
            [(Key::map_flags, mapping.flags), (Key::size, mapping.access.layout.size()), (Key::blocking_map, 1)];
        let shared = [Key::command_queue, Key::svm_ptr].map(|name| (name, unmap.get(name).clone()));
        let args = sized.map(|(name, number)| (name, Value::Number(number))).into_iter().chain(shared);
        self.sink.add_synthetic(Call::synthetic(&f::clEnqueueSVMMap, args));
    }

    /// A release must not end an object that it did not end in the source.
    fn need_reference(&mut self, id: ObjectId, release: &Call) {
        let references = |object: Option<&Object>| object.map_or(0, |object| object.references);
        let source = self
            .checkpoint
            .state
            .object(id)
            .filter(|it| it.references > 1 && references(self.sink.state().object(id)) == 1);
        if let Some([retain, _]) = source.and_then(|object| clreplay_format::Function::retain_and_release(object.kind))
        {
            self.sink.add_synthetic(Call { args: release.args.clone(), ..Call::synthetic(retain, []) });
        }
    }
}

/// Makes a call that creates a buffer or an image take none of the app's memory.
pub fn drop_contents(call: &mut Call) {
    let flags = call.get(Key::flags).number() & !(cl::CL_MEM_COPY_HOST_PTR | cl::CL_MEM_USE_HOST_PTR);
    call.facts.retain(|(_, fact)| matches!(fact, Fact::DeviceAddress(_)));
    call.put(Key::flags, Value::Number(flags));
    call.put(Key::host_ptr, Value::Null);
    [Key::image_row_pitch, Key::image_slice_pitch].into_iter().for_each(|pitch| call.put(pitch, Value::Number(0)));
    let mut desc = call.get(Key::image_desc).numbers().to_vec();
    desc.iter_mut().skip(5).take(2).for_each(|pitch| *pitch = 0);
    call.put(Key::image_desc, Value::Numbers(desc));
}

/// The call that made an object, less its first contents, its waits, and what has changed since.
fn creation_call(creator: &Call, detail: &Detail) -> Call {
    let mut call = creator.clone();
    call.facts.retain(|(_, fact)| {
        matches!(
            fact,
            Fact::Devices(_)
                | Fact::Address(_)
                | Fact::DeviceAddress(_)
                | Fact::Upload(_)
                | Fact::Shared(_)
                | Fact::Imported(_)
        )
    });
    let flags = call.get(Key::flags).number();
    match detail {
        Detail::Memory(_) if flags & cl::CL_MEM_COPY_HOST_PTR != 0 => drop_contents(&mut call),
        Detail::Mapping(_) => {
            call.put(Key::blocking_map, Value::Number(1));
            call.put(Key::num_events_in_wait_list, Value::Number(0));
            [Key::event_wait_list, Key::event].into_iter().for_each(|events| call.put(events, Value::Null));
        }
        Detail::Queue(queue) if matches!(call.get(Key::properties), Value::Number(_)) => {
            call.put(Key::properties, Value::Number(queue.properties));
        }
        _ => {}
    }
    call
}
