//! Follows the live objects as calls create, change and release them.
//!
//! Memory use depends on those objects, not on the length of the trace.

mod access;
mod kernel;
mod memory;
mod program;

pub use access::Access;
pub use kernel::{Argument, Batched, Kernel, ParamKind};
pub use memory::{Mapping, Memory, Storage};
pub use program::{Build, Code, Program, Stage};

use crate::{Action, Blob, Call, CallIndex, Key, Kind, ObjectId, Pointer, ProcessId, Property, Value};
use opencl_sys as cl;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// A live object.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Object {
    /// Its kind.
    pub kind: Kind,
    /// The call that made it.
    pub made_by: CallIndex,
    /// The process that made it.
    pub process: ProcessId,
    /// The context that it belongs to.
    pub context: ObjectId,
    /// The references that the app holds. At 0 it lives on only while another object retains it.
    pub references: u64,
    /// What is particular to its kind.
    pub detail: Detail,
    retained: Vec<ObjectId>,
    holders: u64,
}

/// What is particular to a kind of object.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Detail {
    /// Nothing.
    None,
    /// A context's devices.
    Context(Vec<ObjectId>),
    /// A queue.
    Queue(Queue),
    /// A buffer, image, pipe or allocation.
    Memory(Memory),
    /// A map that has not been unmapped.
    Mapping(Mapping),
    /// A sampler that has a linear filter.
    LinearSampler,
    /// A program, as it stands now.
    Program(Arc<Program>),
    /// A kernel.
    Kernel(Kernel),
    /// A command buffer's queue, with its commands.
    Commands(ObjectId, Vec<Batched>),
    /// A semaphore that is not imported and cannot be exported, so that the trace has all its signals and waits.
    InternalSemaphore,
}

/// A command queue.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Queue {
    /// Its device.
    pub device: ObjectId,
    /// Its `cl_command_queue_properties`.
    pub properties: u64,
}

impl Queue {
    /// Whether its commands run in the order in which they were enqueued.
    pub fn is_in_order(&self) -> bool {
        self.properties & cl::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0
    }
}

/// The objects that are alive after the calls applied so far. Platforms and root devices are not among them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct State {
    objects: FxHashMap<ObjectId, Object>,
    /// The programs whose binaries the app asked for. The binaries outlive those programs.
    binaries: FxHashMap<Blob, Arc<Program>>,
    /// SVM maps return no pointer of their own, so an unmap finds the latest one by address.
    svm_maps: FxHashMap<Pointer, Vec<Mapping>>,
}

impl State {
    /// The object, if it is alive.
    pub fn object(&self, id: ObjectId) -> Option<&Object> {
        self.objects.get(&id)
    }

    /// How many other objects keep this one alive.
    pub fn holders(&self, id: ObjectId) -> u64 {
        self.object(id).map_or(0, |object| object.holders)
    }

    /// All live objects, in no fixed order.
    pub fn objects(&self) -> impl Iterator<Item = (ObjectId, &Object)> {
        self.objects.iter().map(|(id, object)| (*id, object))
    }

    fn detail(&self, id: ObjectId) -> &Detail {
        self.object(id).map_or(&Detail::None, |object| &object.detail)
    }

    fn detail_mut(&mut self, id: Option<ObjectId>) -> Option<&mut Detail> {
        Some(&mut self.objects.get_mut(&id?)?.detail)
    }

    /// A context's devices.
    pub fn devices(&self, context: ObjectId) -> &[ObjectId] {
        if let Detail::Context(devices) = self.detail(context) { devices } else { &[] }
    }

    /// The queue.
    pub fn queue(&self, id: ObjectId) -> Option<&Queue> {
        if let Detail::Queue(queue) = self.detail(id) { Some(queue) } else { None }
    }

    /// Whether it is a [`Detail::InternalSemaphore`].
    pub fn is_internal_semaphore(&self, id: ObjectId) -> bool {
        matches!(self.detail(id), Detail::InternalSemaphore)
    }

    /// The queue that a command goes on, or that a call waits for.
    pub fn queue_of(&self, call: &Call) -> Option<ObjectId> {
        let of_commands = || match self.detail(call.handle(Kind::CommandBuffer)?) {
            Detail::Commands(queue, _) => Some(*queue),
            _ => None,
        };
        call.queue().or_else(of_commands)
    }

    /// Applies the call to the objects. Gives those that it destroyed, children first.
    pub fn apply(&mut self, call: &Call) -> Vec<ObjectId> {
        let mut ended = Vec::new();
        for (kind, id) in call.created() {
            self.create(call, kind, id);
        }
        if matches!(call.function.action, Action::Build | Action::Compile) {
            self.note_build(call);
        }
        if !call.succeeded() {
            return ended;
        }
        if call.function.batches {
            self.note_batched(call);
            return ended;
        }
        if call.function.enqueues {
            self.note_command(call);
        }
        let first = call.args.first().and_then(Value::object).unwrap_or_default();
        match call.function.action {
            Action::Retain => self.objects.get_mut(&first).into_iter().for_each(|object| object.references += 1),
            Action::Release => self.release(first, &mut ended),
            Action::Unmap => self.release(call.handle(Kind::Mapping).unwrap_or_default(), &mut ended),
            Action::Free if call.frees_memory() => {
                let freed = call.args.iter().flat_map(Value::pointers);
                freed.for_each(|pointer| self.release(pointer.allocation, &mut ended));
            }
            Action::SetArg | Action::SetExecInfo => self.note_argument(call),
            Action::Specialize => self.note_constant(call),
            Action::Query => self.note_binaries(call),
            Action::SetQueueProperty => {
                if let Some(Detail::Queue(queue)) = self.detail_mut(Some(first)) {
                    let bits = call.get(Key::properties).number();
                    queue.properties =
                        queue.properties & !bits | if call.get(Key::enable).number() == 0 { 0 } else { bits };
                }
            }
            _ => {}
        }
        ended
    }

    /// Counts a retain (1) or a release (-1) without its call, unless that could destroy the object. Says whether it did.
    pub fn add_references(&mut self, id: ObjectId, change: i64) -> bool {
        let Some(object) = self.objects.get_mut(&id) else { return false };
        let count = object.references.checked_add_signed(change).filter(|count| *count > 0);
        count.map(|count| object.references = count).is_some()
    }

    /// Destroys all that a process created. Gives those objects, the latest first.
    pub fn end_process(&mut self, process: ProcessId) -> Vec<ObjectId> {
        let mut ended: Vec<_> = self.objects.extract_if(|_, object| object.process == process).collect();
        ended.sort_by_key(|(_, object)| std::cmp::Reverse(object.made_by));
        ended.into_iter().map(|(id, _)| id).collect()
    }

    fn create(&mut self, call: &Call, kind: Kind, id: ObjectId) {
        let detail = match kind {
            Kind::Context => Some(Detail::Context(call.context_devices().to_vec())),
            Kind::Queue => {
                let properties = call.queue_properties();
                Some(Detail::Queue(Queue { device: call.handle(Kind::Device).unwrap_or_default(), properties }))
            }
            Kind::Mem | Kind::Allocation => self.new_memory(call, id).map(Detail::Memory),
            Kind::Mapping => self.new_mapping(call).map(Detail::Mapping),
            Kind::Program => Some(Detail::Program(Arc::new(self.new_program(call)))),
            Kind::Kernel => self.new_kernel(call, id).map(Detail::Kernel),
            Kind::CommandBuffer => self.queue_of(call).map(|queue| Detail::Commands(queue, Vec::new())),
            Kind::Sampler => {
                let listed = call.get(Key::sampler_properties).property(cl::CL_SAMPLER_FILTER_MODE.into());
                let filter = listed.unwrap_or(call.get(Key::filter_mode).number());
                let between_levels = call.get(Key::sampler_properties).property(cl::CL_SAMPLER_MIP_FILTER_MODE.into());
                [Some(filter), between_levels]
                    .contains(&Some(cl::CL_FILTER_LINEAR.into()))
                    .then_some(Detail::LinearSampler)
            }
            Kind::Semaphore => {
                let is_shared = Property::all(call.get(Key::sema_props).numbers()).any(|it| it.shares_semaphore());
                (!is_shared).then_some(Detail::InternalSemaphore)
            }
            Kind::Platform | Kind::Device | Kind::Event => None,
        };
        let detail = detail.unwrap_or(Detail::None);
        // An object keeps alive what the app can reach from it by a query.
        let retained: Vec<_> = match (&detail, kind) {
            (Detail::Kernel(kernel), _) => vec![kernel.program_id],
            (Detail::Context(devices), _) => devices.clone(),
            (_, Kind::Event) => self.queue_of(call).or(call.handle(Kind::Context)).into_iter().collect(),
            _ => {
                let parents = call.uses().filter(|(kind, _)| !matches!(kind, Some(Kind::Event | Kind::Program)));
                parents.map(|(_, id)| id).collect()
            }
        };
        let parent = retained.first().and_then(|parent| self.object(*parent));
        let context = if kind == Kind::Context { id } else { parent.map_or(ObjectId::NULL, |parent| parent.context) };
        let (made_by, process) = (call.index, call.process);
        let object =
            Object { kind, made_by, process, context, references: 1, detail, retained: Vec::new(), holders: 0 };
        self.objects.insert(id, object);
        self.retain_parents(id, retained);
    }

    fn retain_parents(&mut self, child: ObjectId, mut parents: Vec<ObjectId>) {
        parents.retain(|id| self.objects.get_mut(id).map(|object| object.holders += 1).is_some());
        if let Some(object) = self.objects.get_mut(&child) {
            object.retained.append(&mut parents);
        }
    }

    fn release(&mut self, id: ObjectId, ended: &mut Vec<ObjectId>) {
        let Some(object) = self.objects.get_mut(&id) else { return };
        object.references = object.references.saturating_sub(1);
        let mut candidates = vec![id];
        while let Some(id) = candidates.pop() {
            if self.object(id).is_none_or(|object| object.references > 0 || object.holders > 0) {
                continue;
            }
            ended.push(id);
            for parent in self.objects.remove(&id).map(|object| object.retained).unwrap_or_default() {
                if let Some(object) = self.objects.get_mut(&parent) {
                    object.holders = object.holders.saturating_sub(1);
                    candidates.push(parent);
                }
            }
        }
    }
}
