//! The rules for a kernel's arguments and its launch.

use super::parameters::{Takes, parameter};
use super::{Audit, crossed};
use clreplay_format::{Info, Kernel, Value};
use opencl_sys as cl;

impl Audit<'_> {
    pub(super) fn launch(&mut self, limits: &Info) {
        let Some(kernel) = self.state.kernel_of(self.call) else { return };
        let is_set = |index: &u32| kernel.arguments().any(|(set, _)| set == *index);
        let unset: Vec<_> = (0..kernel.info.params.len().min(1024) as u32).filter(|index| !is_set(index)).collect();
        if !unset.is_empty() {
            let labels: Vec<_> =
                unset.into_iter().map(|index| parameter(kernel, self.signature, index).label).collect();
            self.add(cl::CL_INVALID_KERNEL_ARGS, format!("no call set {}", labels.join(", ")));
        }
        if self.call.function.position("work_dim").is_some() {
            self.work_sizes(kernel, limits);
        }
        self.kernel_memory(kernel, limits);
    }

    fn work_sizes(&mut self, kernel: &Kernel, limits: &Info) {
        let (global, local) = (self.call.arg("global_work_size"), self.call.arg("local_work_size").numbers());
        let dimensions = self.number("work_dim");
        if dimensions == 0 {
            self.add(cl::CL_INVALID_WORK_DIMENSION, "`work_dim` is 0".into());
        }
        self.at_most(cl::CL_INVALID_WORK_DIMENSION, "`work_dim`", dimensions, cl::CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS);
        if *global == Value::Null || global.numbers().contains(&0) {
            let size = if *global == Value::Null { "null".into() } else { crossed(global.numbers()) };
            self.add(cl::CL_INVALID_GLOBAL_WORK_SIZE, format!("the global size is {size}"));
        }
        let required = limits.sizes(cl::CL_KERNEL_COMPILE_WORK_GROUP_SIZE);
        let is_required = required.iter().any(|size| *size != 0);
        if is_required && !local.iter().chain(&[1; 3]).take(3).eq(&required) {
            let given = if local.is_empty() { "is not given".into() } else { format!("is {}", crossed(local)) };
            let message = format!("the local size {given}, but this kernel requires {}", crossed(&required));
            self.add(cl::CL_INVALID_WORK_GROUP_SIZE, message);
        }
        if local.is_empty() {
            return;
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
        let options = kernel.program.build.as_ref().map(|build| build.options.lossy()).unwrap_or_default();
        let may_be_ragged = (options.contains("-cl-std=CL2") || options.contains("-cl-std=CL3"))
            && !options.contains("-cl-uniform-work-group-size")
            && self.device.info.number(cl::CL_DEVICE_NON_UNIFORM_WORK_GROUP_SUPPORT) != Some(0);
        let is_ragged = global.numbers().iter().zip(local).any(|(global, local)| !global.is_multiple_of(*local));
        if is_ragged && (!may_be_ragged || self.call.was_refused()) {
            let message =
                format!("global size {} is not a multiple of local size {}", crossed(global.numbers()), crossed(local));
            self.add(cl::CL_INVALID_WORK_GROUP_SIZE, message);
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
            (self.number("arg_index") as u32, self.number("arg_size"), self.call.arg("arg_value"));
        let (name, count) = (&kernel.info.name, kernel.info.params.len());
        if index as usize >= count {
            return self.add(
                cl::CL_INVALID_ARG_INDEX,
                format!("`arg_index` is {index}, but `{name}` has {count} parameters, numbered from 0"),
            );
        }
        let parameter = parameter(kernel, self.signature, index);
        let is_image = value.object().and_then(|id| self.state.memory(id)).map(|memory| memory.image().is_some());
        let is_wrong_size = |needed| self.call.function.position("arg_size").is_some() && size != needed;
        let (status, problem) = match parameter.takes {
            Takes::LocalMemory if *value != Value::Null => {
                (cl::CL_INVALID_ARG_VALUE, "is local memory, so `arg_value` must be null".into())
            }
            Takes::LocalMemory if size == 0 => {
                (cl::CL_INVALID_ARG_SIZE, "is local memory, so `arg_size` must not be 0".into())
            }
            Takes::Value(_) | Takes::Image | Takes::OtherHandle if *value == Value::Null => {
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
            _ => return,
        };
        self.add(status, format!("{} of `{name}` {problem}", parameter.label));
    }
}
