//! The rules for a kernel's arguments and its launch.

use super::Validator;
use super::parameters::ArgumentKind::{Buffer, ConstantBuffer, Image, LocalMemory, OtherHandle, Plain, Unknown};
use super::parameters::parameter;
use clreplay_format::{Code, Family, Info, Kernel, Key, ObjectId, Program, Value};
use clreplay_model::limits::{self, KernelResources, format_sizes};
use opencl_sys as cl;

/// Whether a program is built so that its work-groups need not divide the global size.
fn allows_non_uniform_groups(program: &Program) -> bool {
    let has = |option| program.build.as_ref().is_some_and(|build| build.options.lossy().contains(option));
    let by_code = match &program.code {
        Code::Source(_) => ["-cl-std=CL2", "-cl-std=CL3", "-cl-std=CLC++"].into_iter().any(has),
        Code::Linked(inputs) => inputs.iter().all(|input| allows_non_uniform_groups(input)),
        Code::Binaries(_, behind) => behind.as_deref().is_none_or(allows_non_uniform_groups),
        Code::Il(_) | Code::BuiltIn(_) => true,
    };
    by_code && !has("-cl-uniform-work-group-size")
}

impl Validator<'_> {
    /// Gives what the kernel needs, for the device's limits. `info` holds the answers of `clGetKernelWorkGroupInfo`.
    pub(super) fn launch(&mut self, info: &Info) -> KernelResources {
        let Some(kernel) = self.state.kernel_of(self.call) else { return KernelResources::default() };
        let is_unset = |index: &u32| kernel.arguments().all(|(set, _)| set != *index);
        let unset = (0..kernel.info.params.len().min(1024) as u32).filter(is_unset);
        let labels: Vec<_> = unset.map(|index| parameter(kernel, self.signature, index).label).collect();
        if !labels.is_empty() {
            self.add(cl::CL_INVALID_KERNEL_ARGS, format!("no call set {}", labels.join(", ")));
        }
        if self.call.function.takes(Key::work_dim) {
            self.global_size();
            self.local_size(kernel, &info.sizes(cl::CL_KERNEL_COMPILE_WORK_GROUP_SIZE));
        }
        let (mut local_memory, mut constant_buffers) =
            (info.number(cl::CL_KERNEL_LOCAL_MEM_SIZE).unwrap_or(0), Vec::new());
        for (index, argument) in kernel.arguments() {
            let parameter = parameter(kernel, self.signature, index);
            match (parameter.kind, argument.object().and_then(|id| self.state.memory(id))) {
                (LocalMemory | Unknown, _) if argument.value == Value::Null => {
                    local_memory = local_memory.saturating_add(argument.size)
                }
                (ConstantBuffer, Some(memory)) => constant_buffers.push((parameter.label, memory.size())),
                _ => {}
            }
        }
        KernelResources { max_group_size: info.number(cl::CL_KERNEL_WORK_GROUP_SIZE), local_memory, constant_buffers }
    }

    fn global_size(&mut self) {
        if self.number(Key::work_dim) == 0 {
            self.add(cl::CL_INVALID_WORK_DIMENSION, "`work_dim` is 0");
        }
        let global = self.call.get(Key::global_work_size);
        if *global == Value::Null || global.numbers().contains(&0) {
            let size = if *global == Value::Null { "null".into() } else { format_sizes(global.numbers()) };
            self.add_before("2.1", cl::CL_INVALID_GLOBAL_WORK_SIZE, format!("the global size is {size}"));
        }
    }

    fn local_size(&mut self, kernel: &Kernel, required: &[u64]) {
        let (status, local) = (cl::CL_INVALID_WORK_GROUP_SIZE, self.call.get(Key::local_work_size).numbers());
        let (size, is_other) = match local {
            // OpenCL dropped this rule in a revision of version 3.0.
            [] => ("not given".into(), self.predates("3.0") || self.refused_with(status)),
            _ => (format_sizes(local), !local.iter().chain(&[1; 3]).take(3).eq(required)),
        };
        if is_other && required.iter().any(|size| *size != 0) {
            self.add(status, format!("the local size is {size}, but this kernel requires {}", format_sizes(required)));
        }
        let may_be_non_uniform = allows_non_uniform_groups(&kernel.program)
            && !self.predates("2.0")
            && self.device.info.number(cl::CL_DEVICE_NON_UNIFORM_WORK_GROUP_SUPPORT) != Some(0);
        if local.contains(&0) {
            self.add(status, format!("the local size is {size}"));
        } else if limits::has_non_uniform_groups(self.call) && (!may_be_non_uniform || self.refused_with(status)) {
            let global = format_sizes(self.call.get(Key::global_work_size).numbers());
            self.add(status, format!("global size {global} is not a multiple of local size {size}"));
        }
    }

    pub(super) fn argument(&mut self) {
        let Some(kernel) = self.state.kernel_of(self.call) else { return };
        let (index, size, value) =
            (self.number(Key::arg_index) as u32, self.number(Key::arg_size), self.call.get(Key::arg_value));
        let (name, count) = (clreplay_model::shown_kernel_name(&kernel.info.name), kernel.info.params.len());
        if index as usize >= count {
            let message = format!("`arg_index` is {index}, but `{name}` has {count} parameters, numbered from 0");
            return self.add(cl::CL_INVALID_ARG_INDEX, message);
        }
        let parameter = parameter(kernel, self.signature, index);
        let memory = value.object().and_then(|id| self.state.memory(id));
        let is_image = memory.map(|memory| memory.image().is_some());
        let forbidding = if parameter.read_only { cl::CL_MEM_WRITE_ONLY } else { cl::CL_MEM_READ_ONLY };
        let is_wrong_size = |needed| self.call.function.takes(Key::arg_size) && size != needed;
        let (bad_value, bad_object) = (cl::CL_INVALID_ARG_VALUE, cl::CL_INVALID_MEM_OBJECT);
        let (status, problem) = match parameter.kind {
            LocalMemory if *value != Value::Null => (bad_value, "is local memory, so `arg_value` must be null".into()),
            LocalMemory if size == 0 => {
                let message = format!("{} of `{name}` is local memory of size 0", parameter.label);
                return self.add_before("3.1", cl::CL_INVALID_ARG_SIZE, message);
            }
            Image if matches!(value, Value::Null | Value::Object(ObjectId::NULL)) => {
                (bad_object, "takes an image, but is given null".into())
            }
            Plain(_) | OtherHandle if *value == Value::Null => {
                (bad_value, "needs a value, but `arg_value` is null".into())
            }
            Plain(Some(needed)) if is_wrong_size(needed) => {
                (cl::CL_INVALID_ARG_SIZE, format!("takes {needed} bytes, but `arg_size` is {size}"))
            }
            Buffer | ConstantBuffer | Image | OtherHandle if is_wrong_size(8) => {
                (cl::CL_INVALID_ARG_SIZE, format!("takes a handle of 8 bytes, but `arg_size` is {size}"))
            }
            Buffer | ConstantBuffer if is_image == Some(true) => {
                (bad_object, "takes a buffer, but is given an image".into())
            }
            Image if is_image == Some(false) => (bad_object, "takes an image, but is given a buffer".into()),
            Image if memory.is_some_and(|image| image.flags & forbidding != 0) => {
                let (verb, flag) =
                    (if parameter.read_only { "read" } else { "written" }, Family::MemFlags.name_of(forbidding));
                (bad_value, format!("is an image to be {verb}, but is given one made with {flag}"))
            }
            _ => return,
        };
        self.add(status, format!("{} of `{name}` {problem}", parameter.label));
    }
}
