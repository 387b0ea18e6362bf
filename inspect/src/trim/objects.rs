//! Adds to a trimmed trace the calls that create the objects which a chosen call uses.

use super::builder::TrimBuilder;
use crate::synthetic::with_result;
use clreplay_format::{
    Action, Batched, Call, Detail, Fact, Kernel, KernelInfo, Key, Kind, Object, ObjectId, Program, Stage, Value,
    functions as f,
};
use clreplay_model::Checkpoint;
use opencl_sys as cl;

/// No valid chain of objects that are made from one another is longer.
const MAX_DEPTH: u32 = 64;

impl TrimBuilder<'_> {
    /// Adds the calls that bring the objects that `call` uses to the state that they have in the source.
    pub fn need_objects(&mut self, call: &Call, checkpoint: &Checkpoint) {
        let object = call.args.first().and_then(Value::object).unwrap_or_default();
        if matches!(call.function.action, Action::Build | Action::Compile) {
            self.need_unbuilt(object, checkpoint);
        }
        let snapshotted = call.snapshots().map(|snapshot| snapshot.object);
        call.uses().map(|(_, id)| id).chain(snapshotted).for_each(|id| self.need(id, checkpoint, MAX_DEPTH));
        match call.function.action {
            Action::Launch | Action::CloneKernel => {
                if let Some((id, kernel)) = call.handle(Kind::Kernel).zip(checkpoint.state.kernel_of(call)) {
                    self.need_arguments(id, kernel, checkpoint, MAX_DEPTH);
                }
            }
            Action::Unmap if self.state.mapping_of(call).is_none() => self.need_svm_map(call, checkpoint),
            Action::Release => self.need_reference(object, call, checkpoint),
            _ => {}
        }
    }

    fn need(&mut self, id: ObjectId, checkpoint: &Checkpoint, depth: u32) {
        let (Some(object), Some(depth)) = (checkpoint.state.object(id).filter(|_| !self.has(id)), depth.checked_sub(1))
        else {
            return;
        };
        if object.context != id {
            self.need(object.context, checkpoint, depth);
        }
        match (&object.detail, checkpoint.creators.get(&id)) {
            (Detail::Program(program), _) => self.add_program(id, object, program, checkpoint),
            (Detail::Kernel(kernel), _) => {
                self.need(kernel.program_id, checkpoint, depth);
                self.add_kernel(id, object, kernel);
                self.need_device_queues(object.context, checkpoint, depth);
            }
            (detail, Some(creator)) => {
                let creator = creation_call(creator, detail);
                creator.uses().for_each(|(_, parent)| self.need(parent, checkpoint, depth));
                self.add(creator);
                if let Detail::Commands(_, commands) = detail {
                    self.add_commands(id, commands, checkpoint, depth);
                }
            }
            // The event of a command that is left out is one that is complete.
            (_, None) => {
                let event = Call::synthetic(&f::clCreateUserEvent, [(Key::context, Value::Object(object.context))]);
                self.add_synthetic(with_result(id, event));
                self.add_synthetic(Call::synthetic(&f::clSetUserEventStatus, [(Key::event, Value::Object(id))]));
            }
        }
    }

    /// A build replaces the one before it, which is therefore not needed, and may have failed.
    fn need_unbuilt(&mut self, id: ObjectId, checkpoint: &Checkpoint) {
        if let Some((object, program)) =
            checkpoint.state.object(id).zip(checkpoint.state.program(id)).filter(|_| !self.has(id))
        {
            let mut program = Program::clone(program);
            program.build = program.build.filter(|build| build.stage == Stage::Link);
            self.need(object.context, checkpoint, MAX_DEPTH);
            self.add_program(id, object, &program, checkpoint);
        }
    }

    fn add_program(&mut self, id: ObjectId, object: &Object, program: &Program, checkpoint: &Checkpoint) {
        for call in program.calls_to_build(id, object.context, &checkpoint.state, &mut self.next_id) {
            self.add(call);
        }
    }

    fn add_kernel(&mut self, id: ObjectId, object: &Object, kernel: &Kernel) {
        let args = [
            (Key::program, Value::Object(kernel.program_id)),
            (Key::kernel_name, Value::Bytes(kernel.info.name.clone())),
        ];
        let facts = vec![(object.made_by, Fact::Kernel(KernelInfo { id, ..KernelInfo::clone(&kernel.info) }))];
        self.add(with_result(id, Call { index: object.made_by, facts, ..Call::synthetic(&f::clCreateKernel, args) }));
    }

    /// A kernel reaches the default device queue without any argument.
    fn need_device_queues(&mut self, context: ObjectId, checkpoint: &Checkpoint, depth: u32) {
        let is_default = |object: &Object| matches!(object.detail, Detail::Queue(queue) if queue.properties & cl::CL_QUEUE_ON_DEVICE_DEFAULT != 0);
        let found = checkpoint.state.objects().filter(|(_, object)| object.context == context && is_default(object));
        let mut queues: Vec<_> = found.map(|(id, _)| id).collect();
        queues.sort_unstable();
        queues.into_iter().for_each(|queue| self.need(queue, checkpoint, depth));
    }

    fn need_arguments(&mut self, id: ObjectId, kernel: &Kernel, checkpoint: &Checkpoint, depth: u32) {
        let already_set: Vec<_> = self.state.kernel(id).into_iter().flat_map(|kernel| kernel.setup(id)).collect();
        for setting in kernel.setup(id).filter(|setting| already_set.iter().all(|made| made.args != setting.args)) {
            setting.uses().for_each(|(_, used)| self.need(used, checkpoint, depth));
            self.add(setting);
        }
    }

    fn add_commands(&mut self, id: ObjectId, commands: &[Batched], checkpoint: &Checkpoint, depth: u32) {
        for Batched { call, kernel } in commands {
            call.uses().for_each(|(_, used)| self.need(used, checkpoint, depth));
            if let Some((kernel_id, kernel)) = call.handle(Kind::Kernel).zip(kernel.as_ref()) {
                self.need_arguments(kernel_id, kernel, checkpoint, depth);
            }
            self.add(call.clone());
        }
        if checkpoint.finalized.contains(&id) {
            let args = [(Key::command_buffer, Value::Object(id))];
            self.add_synthetic(Call::synthetic(&f::clFinalizeCommandBufferKHR, args));
        }
    }

    fn need_svm_map(&mut self, unmap: &Call, checkpoint: &Checkpoint) {
        let Some(mapping) = checkpoint.state.mapping_of(unmap) else { return };
        let sized =
            [(Key::map_flags, mapping.flags), (Key::size, mapping.access.layout.size()), (Key::blocking_map, 1)];
        let shared = [Key::command_queue, Key::svm_ptr].map(|name| (name, unmap.get(name).clone()));
        let args = sized.map(|(name, number)| (name, Value::Number(number))).into_iter().chain(shared);
        self.add_synthetic(Call::synthetic(&f::clEnqueueSVMMap, args));
    }

    /// A release must not end an object that it did not end in the source.
    fn need_reference(&mut self, id: ObjectId, release: &Call, checkpoint: &Checkpoint) {
        let references = |object: Option<&Object>| object.map_or(0, |object| object.references);
        let source =
            checkpoint.state.object(id).filter(|it| it.references > 1 && references(self.state.object(id)) == 1);
        if let Some([retain, _]) = source.and_then(|object| clreplay_format::Function::retain_and_release(object.kind))
        {
            self.add_synthetic(Call { args: release.args.clone(), ..Call::synthetic(retain, []) });
        }
    }
}

/// Makes a call that creates a buffer or an image take none of the app's memory.
pub(super) fn drop_contents(call: &mut Call) {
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
            Fact::Devices(_) | Fact::Address(_) | Fact::DeviceAddress(_) | Fact::Upload(_) | Fact::Imported(_)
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
