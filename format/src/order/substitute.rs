//! Finds the calls that replace one which cannot be replayed elsewhere.

use super::Disposition;
use super::semaphores::SignalEvents;
use crate::table::functions as f;
use crate::{
    Action, Batched, Call, Code, Detail, Fact, KERNEL_ACCESS, Kernel, Key, Kind, ObjectId, Shape, Stage, State, Value,
};
use opencl_sys as cl;
use serde::{Deserialize, Serialize};
use std::collections::HashSet;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Substitutions {
    pub next_id: ObjectId,
    pub recorded_binaries: bool,
    /// Programs made from binaries, which their replacements have built already.
    prebuilt: HashSet<ObjectId>,
    signals: SignalEvents,
}

impl Substitutions {
    pub(super) fn disposition(&mut self, call: &Call, state: &State) -> Disposition {
        let replacement = match call.function.action {
            _ if !call.succeeded() => None,
            Action::MakeProgram if !self.recorded_binaries => self.source_for_binary(call, state),
            Action::Build => call.handle(Kind::Program).filter(|id| self.prebuilt.contains(id)).map(|_| Vec::new()),
            // PoCL gives a context without devices when it has none of the wanted type. Nothing can run in it.
            Action::MakeContext => call.facts().any(|fact| *fact == Fact::Devices(Vec::new())).then(Vec::new),
            Action::MakeShared | Action::MakeImage if is_planar(call) => Some(Vec::new()),
            Action::MakeShared => plain_object(call).map(|call| vec![call]),
            Action::MakeBuffer | Action::MakeImage if call.is_import() => {
                plain_object(call).filter(|plain| plain.args != call.args).map(|call| vec![call])
            }
            Action::MakeSharedEvent => {
                let event = Value::Object(call.result().unwrap_or_default());
                let set = Call::synthetic(&f::clSetUserEventStatus, [(Key::event, event)]);
                Some(vec![call.with_function(&f::clCreateUserEvent), set])
            }
            Action::Acquire | Action::Relinquish | Action::RunNative => {
                Some(vec![call.with_function(&f::clEnqueueMarkerWithWaitList)])
            }
            Action::RunCommands => commands_one_by_one(call, state),
            Action::Plain => self.signals.markers(call, state, &mut self.next_id),
            _ => None,
        };
        let placed = |part| Call { index: call.index, process: call.process, thread: call.thread, ..part };
        replacement.map_or(Disposition::Run, |calls| Disposition::Replaced(calls.into_iter().map(placed).collect()))
    }

    fn source_for_binary(&mut self, call: &Call, state: &State) -> Option<Vec<Call>> {
        let Code::Binaries(_, Some(original)) = state.new_program(call).code else { return None };
        let id = call.result()?;
        if original.build.as_ref().is_some_and(|build| build.stage != Stage::Compile) {
            self.prebuilt.insert(id);
        }
        Some(original.calls_to_build(id, call.handle(Kind::Context)?, state, &mut self.next_id))
    }
}

/// Whether it imports a planar image. Its planes are imported objects of their own, and the trace has only their pixels.
fn is_planar(call: &Call) -> bool {
    matches!(call.shared_shape(), Some(Shape::Image(shape)) if shape.channel_order == cl::CL_NV12_INTEL)
}

fn plain_object(call: &Call) -> Option<Call> {
    let (mut plain, args) = match call.shared_shape()? {
        Shape::Buffer(size) => (call.with_function(&f::clCreateBuffer), vec![(Key::size, Value::Number(size))]),
        Shape::Image(shape) => {
            let format = Value::Numbers(vec![shape.channel_order.into(), shape.channel_type.into()]);
            let desc = Value::Numbers(shape.packed().desc().into_iter().chain([0; 3]).collect());
            (call.with_function(&f::clCreateImage), vec![(Key::image_format, format), (Key::image_desc, desc)])
        }
    };
    args.into_iter().for_each(|(key, value)| plain.put(key, value));
    plain.put(Key::flags, Value::Number(call.get(Key::flags).number() & KERNEL_ACCESS));
    Some(plain)
}

/// Drivers' versions of command buffers differ and many have none, while the order in which commands were added is
/// always one in which they may run.
fn commands_one_by_one(call: &Call, state: &State) -> Option<Vec<Call>> {
    let Detail::Commands(_, commands) = &state.object(call.handle(Kind::CommandBuffer)?)?.detail else { return None };
    let queue = Value::Object(state.queue_of(call)?);
    let on_queue = |mut call: Call| {
        call.put(Key::command_queue, queue.clone());
        Call { facts: Vec::new(), ..call }
    };
    let mut first = on_queue(call.with_function(&f::clEnqueueBarrierWithWaitList));
    first.put(Key::event, Value::Null);
    let barrier = on_queue(Call::synthetic(&f::clEnqueueBarrierWithWaitList, []));
    let mut calls = vec![first];
    for Batched { call: command, kernel } in commands {
        let mut enqueue = on_queue(command.with_function(command.function.stands_for?));
        let id = command.handle(Kind::Kernel).unwrap_or_default();
        enqueue.kernel = kernel.as_ref().map(|kernel| kernel.info.name.clone());
        calls.extend(argument_changes(None, kernel.as_ref(), id, state));
        calls.extend([enqueue, barrier.clone()]);
        calls.extend(argument_changes(None, state.kernel(id), id, state));
    }
    let mut last = barrier;
    last.put(Key::event, call.get(Key::event).clone());
    calls.push(last);
    Some(calls)
}

/// The calls that take a kernel from one set of arguments to another, except those that name a released object.
pub(super) fn argument_changes(from: Option<&Kernel>, to: Option<&Kernel>, id: ObjectId, state: &State) -> Vec<Call> {
    let [from, to] = [from, to].map(|kernel| kernel.into_iter().flat_map(|kernel| kernel.setup(id)));
    let current: HashSet<_> = from.map(|call| call.args).collect();
    let is_possible = |call: &Call| call.uses().all(|(_, used)| state.object(used).is_some());
    to.filter(|call| !current.contains(&call.args) && is_possible(call)).collect()
}
