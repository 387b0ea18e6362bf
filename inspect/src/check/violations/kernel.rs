//! The rules for a kernel's arguments and its launch.

use super::parameters::{Takes, parameter};
use super::{Validator, crossed};
use clreplay_format::{Code, Family, Info, Kernel, Key, ObjectId, Program, Value};
use opencl_sys as cl;

/// Whether a program is built so that its work-groups need not divide the global size.
fn allows_ragged_groups(program: &Program) -> bool {
    let has = |option| program.build.as_ref().is_some_and(|build| build.options.lossy().contains(option));
    let by_code = match &program.code {
        Code::Source(_) => ["-cl-std=CL2", "-cl-std=CL3", "-cl-std=CLC++"].into_iter().any(has),
        Code::Linked(inputs) => inputs.iter().all(|input| allows_ragged_groups(input)),
        Code::Binaries(_, behind) => behind.as_deref().is_none_or(allows_ragged_groups),
        Code::Il(_) | Code::BuiltIn(_) => true,
    };
    by_code && !has("-cl-uniform-work-group-size")
}

impl Validator<'_> {
    pub(super) fn launch(&mut self, limits: &Info) {
        let Some(kernel) = self.state.kernel_of(self.call) else { return };
        let is_set = |index: &u32| kernel.arguments().any(|(set, _)| set == *index);
        let unset: Vec<_> = (0..kernel.info.params.len().min(1024) as u32).filter(|index| !is_set(index)).collect();
        if !unset.is_empty() {
            let labels: Vec<_> =
                unset.into_iter().map(|index| parameter(kernel, self.signature, index).label).collect();
            self.add(cl::CL_INVALID_KERNEL_ARGS, format!("no call set {}", labels.join(", ")));
        }
        if self.call.function.position_of(Key::work_dim).is_some() {
            self.work_sizes(kernel, limits);
        }
        self.kernel_memory(kernel, limits);
    }

    fn work_sizes(&mut self, kernel: &Kernel, limits: &Info) {
        let (global, local) = (self.call.get(Key::global_work_size), self.call.get(Key::local_work_size).numbers());
        let dimensions = self.number(Key::work_dim);
        if dimensions == 0 {
            self.add(cl::CL_INVALID_WORK_DIMENSION, "`work_dim` is 0".into());
        }
        self.at_most(cl::CL_INVALID_WORK_DIMENSION, "`work_dim`", dimensions, cl::CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS);
        if *global == Value::Null || global.numbers().contains(&0) {
            let size = if *global == Value::Null { "null".into() } else { crossed(global.numbers()) };
            self.add_before("2.1", cl::CL_INVALID_GLOBAL_WORK_SIZE, format!("the global size is {size}"));
        }
        self.address_range(global.numbers());
        let required = limits.sizes(cl::CL_KERNEL_COMPILE_WORK_GROUP_SIZE);
        let is_required = required.iter().any(|size| *size != 0);
        if local.is_empty() {
            // OpenCL dropped this rule in a revision of version 3.0.
            if is_required && (self.predates("3.0") || self.refused_with(cl::CL_INVALID_WORK_GROUP_SIZE)) {
                let message = format!("the local size is not given, but this kernel requires {}", crossed(&required));
                self.add(cl::CL_INVALID_WORK_GROUP_SIZE, message);
            }
            return;
        }
        if is_required && !local.iter().chain(&[1; 3]).take(3).eq(&required) {
            let message =
                format!("the local size is {}, but this kernel requires {}", crossed(local), crossed(&required));
            self.add(cl::CL_INVALID_WORK_GROUP_SIZE, message);
        }
        if local.contains(&0) {
            return self.add(cl::CL_INVALID_WORK_GROUP_SIZE, format!("the local size is {}", crossed(local)));
        }

        let items = local.iter().fold(1u64, |items, size| items.saturating_mul(*size));
        let size = if local.len() > 1 {
            format!("local size {} = {items}", crossed(local))
        } else {
            format!("local size {items}")
        };
        let bounds = [
            ("this kernel", limits.number(cl::CL_KERNEL_WORK_GROUP_SIZE)),
            ("the device", self.device.info.number(cl::CL_DEVICE_MAX_WORK_GROUP_SIZE)),
        ];
        let broken =
            bounds.into_iter().rev().filter_map(|(whose, most)| Some((whose, most.filter(|most| items > *most)?)));
        if let Some((whose, most)) = broken.min_by_key(|(_, most)| *most) {
            self.add(cl::CL_INVALID_WORK_GROUP_SIZE, format!("{size}, but {whose} allows {most}"));
        }
        for (axis, (size, most)) in
            local.iter().zip(self.device.info.sizes(cl::CL_DEVICE_MAX_WORK_ITEM_SIZES)).enumerate()
        {
            if *size > most {
                let message = format!("local size {size} in dimension {axis}, but the device allows {most} there");
                self.add(cl::CL_INVALID_WORK_ITEM_SIZE, message);
            }
        }
        let may_be_ragged = allows_ragged_groups(&kernel.program)
            && !self.predates("2.0")
            && self.device.info.number(cl::CL_DEVICE_NON_UNIFORM_WORK_GROUP_SUPPORT) != Some(0);
        let is_ragged = global.numbers().iter().zip(local).any(|(global, local)| !global.is_multiple_of(*local));
        if is_ragged && (!may_be_ragged || self.refused_with(cl::CL_INVALID_WORK_GROUP_SIZE)) {
            let message =
                format!("global size {} is not a multiple of local size {}", crossed(global.numbers()), crossed(local));
            self.add(cl::CL_INVALID_WORK_GROUP_SIZE, message);
        }
    }

    /// Each global id must fit the device's `size_t`.
    fn address_range(&mut self, global: &[u64]) {
        let bits = self.device.info.number(cl::CL_DEVICE_ADDRESS_BITS).unwrap_or(64).min(64);
        let offsets = self.call.get(Key::global_work_offset).numbers().iter().chain(std::iter::repeat(&0));
        for (&size, &offset) in global.iter().zip(offsets) {
            if (u128::from(size) + u128::from(offset)) >> bits != 0 {
                let is_size = u128::from(size) >> bits != 0;
                let status = if is_size { cl::CL_INVALID_GLOBAL_WORK_SIZE } else { cl::CL_INVALID_GLOBAL_OFFSET };
                self.add(status, format!("global offset {offset} + size {size} does not fit in {bits} bits"));
            }
        }
    }

    fn kernel_memory(&mut self, kernel: &Kernel, limits: &Info) {
        let (mut local, mut constants) = (limits.number(cl::CL_KERNEL_LOCAL_MEM_SIZE).unwrap_or(0), 0);
        for (index, argument) in kernel.arguments() {
            let parameter = parameter(kernel, self.signature, index);
            match (parameter.takes, argument.object().and_then(|id| self.state.memory(id))) {
                (Takes::LocalMemory | Takes::Unknown, _) if argument.value == Value::Null => {
                    local = local.saturating_add(argument.size)
                }
                (Takes::ConstantBuffer, Some(memory)) => {
                    constants += 1;
                    let what = format!("the size of the constant {}", parameter.label);
                    self.at_most(cl::CL_OUT_OF_RESOURCES, &what, memory.size(), cl::CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE);
                }
                _ => {}
            }
        }
        self.at_most(
            cl::CL_OUT_OF_RESOURCES,
            "the launch's local memory in bytes",
            local,
            cl::CL_DEVICE_LOCAL_MEM_SIZE,
        );
        self.at_most(
            cl::CL_OUT_OF_RESOURCES,
            "the number of constant arguments",
            constants,
            cl::CL_DEVICE_MAX_CONSTANT_ARGS,
        );
    }

    pub(super) fn argument(&mut self) {
        let Some(kernel) = self.state.kernel_of(self.call) else { return };
        let (index, size, value) =
            (self.number(Key::arg_index) as u32, self.number(Key::arg_size), self.call.get(Key::arg_value));
        let (name, count) = (&kernel.info.name, kernel.info.params.len());
        if index as usize >= count {
            return self.add(
                cl::CL_INVALID_ARG_INDEX,
                format!("`arg_index` is {index}, but `{name}` has {count} parameters, numbered from 0"),
            );
        }
        let parameter = parameter(kernel, self.signature, index);
        let memory = value.object().and_then(|id| self.state.memory(id));
        let is_image = memory.map(|memory| memory.image().is_some());
        let forbidding = if parameter.read_only { cl::CL_MEM_WRITE_ONLY } else { cl::CL_MEM_READ_ONLY };
        let is_wrong_size = |needed| self.call.function.position_of(Key::arg_size).is_some() && size != needed;
        let (status, problem) = match parameter.takes {
            Takes::LocalMemory if *value != Value::Null => {
                (cl::CL_INVALID_ARG_VALUE, "is local memory, so `arg_value` must be null".into())
            }
            Takes::LocalMemory if size == 0 => {
                let message = format!("{} of `{name}` is local memory of size 0", parameter.label);
                return self.add_before("3.1", cl::CL_INVALID_ARG_SIZE, message);
            }
            Takes::Image if matches!(value, Value::Null | Value::Object(ObjectId::NULL)) => {
                (cl::CL_INVALID_MEM_OBJECT, "takes an image, but is given null".into())
            }
            Takes::Value(_) | Takes::OtherHandle if *value == Value::Null => {
                (cl::CL_INVALID_ARG_VALUE, "needs a value, but `arg_value` is null".into())
            }
            Takes::Value(Some(needed)) if is_wrong_size(needed) => {
                (cl::CL_INVALID_ARG_SIZE, format!("takes {needed} bytes, but `arg_size` is {size}"))
            }
            Takes::Buffer | Takes::ConstantBuffer | Takes::Image | Takes::OtherHandle if is_wrong_size(8) => {
                (cl::CL_INVALID_ARG_SIZE, format!("takes a handle of 8 bytes, but `arg_size` is {size}"))
            }
            Takes::Buffer | Takes::ConstantBuffer if is_image == Some(true) => {
                (cl::CL_INVALID_MEM_OBJECT, "takes a buffer, but is given an image".into())
            }
            Takes::Image if is_image == Some(false) => {
                (cl::CL_INVALID_MEM_OBJECT, "takes an image, but is given a buffer".into())
            }
            Takes::Image if memory.is_some_and(|image| image.flags & forbidding != 0) => {
                let (verb, flag) =
                    (if parameter.read_only { "read" } else { "written" }, Family::MemFlags.spell(forbidding));
                (cl::CL_INVALID_ARG_VALUE, format!("is an image to be {verb}, but is given one made with {flag}"))
            }
            _ => return,
        };
        self.add(status, format!("{} of `{name}` {problem}", parameter.label));
    }
}
