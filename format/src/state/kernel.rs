//! Kernels, with the arguments that persist between launches.

use super::{Detail, Program, State};
use crate::{Action, Call, CallIndex, Fact, Function, Info, KernelInfo, Key, Kind, ObjectId, Text, Value};
use opencl_sys as cl;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;

/// A kernel argument, as the app last set it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Argument {
    /// The call that set it.
    pub set_by: CallIndex,
    /// That call's function.
    pub function: &'static Function,
    /// Its size, which for local memory is all there is to it.
    pub size: u64,
    /// Its value.
    pub value: Value,
    /// Whether it is a sampler with a linear filter.
    pub filters: bool,
}

impl Argument {
    /// The object or allocation that it names, or may name.
    pub fn object(&self) -> Option<ObjectId> {
        self.value.object().or(self.value.pointers().first().map(|pointer| pointer.allocation))
    }
}

/// What a kernel's parameter takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParamKind {
    /// Global or constant memory, an image, pipe, sampler or queue.
    Handle,
    /// Local memory.
    Local,
    /// Plain bytes.
    Scalar,
}

impl ParamKind {
    /// The kind that the answers of `clGetKernelArgInfo` describe, if there are any.
    pub fn of(param: &Info) -> Option<Self> {
        let type_name = param.text(cl::CL_KERNEL_ARG_TYPE_NAME);
        Some(match param.number(cl::CL_KERNEL_ARG_ADDRESS_QUALIFIER)? as u32 {
            cl::CL_KERNEL_ARG_ADDRESS_LOCAL => Self::Local,
            cl::CL_KERNEL_ARG_ADDRESS_GLOBAL | cl::CL_KERNEL_ARG_ADDRESS_CONSTANT => Self::Handle,
            _ if [&b"sampler_t"[..], b"queue_t"].contains(&&*type_name) || type_name.starts_with(b"image") => {
                Self::Handle
            }
            _ => Self::Scalar,
        })
    }
}

/// A kernel.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Kernel {
    /// Its program's id.
    pub program_id: ObjectId,
    /// Its program, as it stood when the kernel was made.
    pub program: Arc<Program>,
    /// What the recorded driver said of it.
    pub info: Arc<KernelInfo>,
    arguments: BTreeMap<u32, Argument>,
    /// The latest `clSetKernelExecInfo` for each name.
    settings: BTreeMap<u64, Arc<Call>>,
}

impl Kernel {
    /// The arguments that are set, by rising index.
    pub fn arguments(&self) -> impl Iterator<Item = (u32, &Argument)> {
        self.arguments.iter().map(|(index, argument)| (*index, argument))
    }

    /// One of those.
    pub fn argument(&self, index: u32) -> Option<&Argument> {
        self.arguments.get(&index)
    }

    /// The objects and allocations that those name.
    pub fn objects(&self) -> impl Iterator<Item = ObjectId> {
        self.arguments.values().filter_map(Argument::object)
    }

    /// A parameter's name, where the recorded driver gave it.
    pub fn param_name(&self, index: u32) -> Option<Text> {
        Some(self.info.params.get(index as usize)?.text(cl::CL_KERNEL_ARG_NAME)).filter(|name| !name.is_empty())
    }

    /// Whether its signature lets it write through this parameter.
    pub fn may_write(&self, index: u32) -> bool {
        let answer = |name| self.info.params.get(index as usize).and_then(|param| param.number(name)).unwrap_or(0);
        answer(cl::CL_KERNEL_ARG_ADDRESS_QUALIFIER) != u64::from(cl::CL_KERNEL_ARG_ADDRESS_CONSTANT)
            && answer(cl::CL_KERNEL_ARG_ACCESS_QUALIFIER) != u64::from(cl::CL_KERNEL_ARG_ACCESS_READ_ONLY)
            && answer(cl::CL_KERNEL_ARG_TYPE_QUALIFIER) & u64::from(cl::CL_KERNEL_ARG_TYPE_CONST) == 0
    }

    /// The names that `clSetKernelExecInfo` has set.
    pub fn settings(&self) -> impl Iterator<Item = u32> {
        self.settings.keys().map(|name| *name as u32)
    }

    /// The allocations that the app said it uses through pointers.
    pub fn reachable(&self) -> impl Iterator<Item = ObjectId> {
        self.settings.values().flat_map(|call| call.get(Key::param_value).pointers()).map(|pointer| pointer.allocation)
    }

    /// The calls that give the kernel `id` these arguments and settings. Each has the number of the app's own.
    pub fn setup(&self, id: ObjectId) -> impl Iterator<Item = Call> {
        let arguments = self.arguments().map(|(index, argument)| {
            let (index, size) = (Value::Number(index.into()), Value::Number(argument.size));
            let args = [(Key::arg_index, index), (Key::arg_size, size), (Key::arg_value, argument.value.clone())];
            Call { index: argument.set_by, ..Call::synthetic(argument.function, args) }
        });
        arguments.chain(self.settings.values().map(|call| Call::clone(call))).map(move |mut call| {
            call.put(Key::kernel, Value::Object(id));
            call
        })
    }
}

/// A command in a command buffer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Batched {
    /// The call that added it.
    pub call: Call,
    /// For a launch, its kernel with the arguments of that moment.
    pub kernel: Option<Kernel>,
}

impl State {
    /// The kernel.
    pub fn kernel(&self, id: ObjectId) -> Option<&Kernel> {
        if let Detail::Kernel(kernel) = self.detail(id) { Some(kernel) } else { None }
    }

    /// The kernel that a call names.
    pub fn kernel_of(&self, call: &Call) -> Option<&Kernel> {
        self.kernel(call.handle(Kind::Kernel)?)
    }

    pub(super) fn new_kernel(&self, call: &Call, id: ObjectId) -> Option<Kernel> {
        if call.function.action == Action::CloneKernel {
            return self.kernel_of(call).cloned();
        }
        let described = call.facts().find_map(|fact| match fact {
            Fact::Kernel(info) if info.id == id => Some(info.clone()),
            _ => None,
        });
        let name_only = || KernelInfo { id, name: call.get(Key::kernel_name).bytes().into(), ..KernelInfo::default() };
        let program_id = call.handle(Kind::Program)?;
        let (program, info) = (self.program(program_id)?.clone(), Arc::new(described.unwrap_or_else(name_only)));
        Some(Kernel { program_id, program, info, arguments: BTreeMap::new(), settings: BTreeMap::new() })
    }

    pub(super) fn note_argument(&mut self, call: &Call) {
        let value = call.get(Key::arg_value);
        let filters = value.object().is_some_and(|id| matches!(self.detail(id), Detail::LinearSampler));
        let Some(Detail::Kernel(kernel)) = self.detail_mut(call.handle(Kind::Kernel)) else { return };
        if call.function.action == Action::SetExecInfo {
            kernel.settings.insert(call.get(Key::param_name).number(), Arc::new(call.clone()));
        } else {
            let (size, value) = (call.get(Key::arg_size).number(), value.clone());
            let argument = Argument { set_by: call.index, function: call.function, size, value, filters };
            kernel.arguments.insert(call.get(Key::arg_index).number() as u32, argument);
        }
    }

    /// A command buffer keeps alive whatever its commands use.
    pub(super) fn note_batched(&mut self, call: &Call) {
        let Some(id) = call.handle(Kind::CommandBuffer) else { return };
        let kernel = self.kernel_of(call).cloned();
        let arguments = kernel.iter().flat_map(Kernel::objects);
        let parents = call.uses().map(|(_, used)| used).chain(arguments).filter(|used| *used != id);
        self.retain_parents(id, parents.collect());
        if let Some(Detail::Commands(_, commands)) = self.detail_mut(Some(id)) {
            commands.push(Batched { call: call.clone(), kernel });
        }
    }
}
