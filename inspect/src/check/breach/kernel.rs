//! The rules for a kernel's arguments and its launch.

use super::{Audit, crossed};
use crate::extract::{argument_label, type_named};
use clreplay_format::{Info, Kernel, ParamKind, Value};
use opencl_sys as cl;

fn label(kernel: &Kernel, index: u32) -> String {
    argument_label(index, kernel.param_name(index).as_ref())
}

fn kind(kernel: &Kernel, index: u32) -> Option<ParamKind> {
    ParamKind::of(kernel.info.params.get(index as usize)?)
}

impl Audit<'_> {
    pub(super) fn launch(&mut self, limits: &Info) {
        let Some(kernel) = self.state.kernel_of(self.call) else { return };
        let is_set = |index: &u32| kernel.arguments().any(|(set, _)| set == *index);
        let unset: Vec<_> = (0..kernel.info.params.len().min(1024) as u32).filter(|index| !is_set(index)).collect();
        if !unset.is_empty() {
            let labels: Vec<_> = unset.into_iter().map(|index| label(kernel, index)).collect();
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
        let locals = kernel.arguments().filter(|(index, argument)| {
            kind(kernel, *index).map_or(argument.value == Value::Null, |kind| kind == ParamKind::Local)
        });
        let declared = limits.number(cl::CL_KERNEL_LOCAL_MEM_SIZE).unwrap_or(0);
        let local = locals.fold(declared, |sum, (_, argument)| sum.saturating_add(argument.size));
        self.at_most(
            cl::CL_OUT_OF_RESOURCES,
            "the launch's local memory in bytes",
            local,
            cl::CL_DEVICE_LOCAL_MEM_SIZE,
        );

        let space = |index: u32| kernel.info.params.get(index as usize)?.number(cl::CL_KERNEL_ARG_ADDRESS_QUALIFIER);
        let constants =
            kernel.arguments().filter(|(index, _)| space(*index) == Some(cl::CL_KERNEL_ARG_ADDRESS_CONSTANT.into()));
        let sizes: Vec<_> = constants
            .filter_map(|(index, argument)| Some((index, self.state.memory(argument.object()?)?.size())))
            .collect();
        self.at_most(
            cl::CL_OUT_OF_RESOURCES,
            "the number of constant arguments",
            sizes.len() as u64,
            cl::CL_DEVICE_MAX_CONSTANT_ARGS,
        );
        for (index, size) in sizes {
            let what = format!("the size of the constant {}", label(kernel, index));
            self.at_most(cl::CL_OUT_OF_RESOURCES, &what, size, cl::CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE);
        }
    }

    pub(super) fn argument(&mut self) {
        let Some(kernel) = self.state.kernel_of(self.call) else { return };
        let (index, size, value) =
            (self.number("arg_index") as u32, self.number("arg_size"), self.call.arg("arg_value"));
        let Some(param) = kernel.info.params.get(index as usize) else {
            let (name, count) = (&kernel.info.name, kernel.info.params.len());
            return self.add(
                cl::CL_INVALID_ARG_INDEX,
                format!("`arg_index` is {index}, but `{name}` has {count} parameters, numbered from 0"),
            );
        };
        let (label, type_name) = (label(kernel, index), param.text(cl::CL_KERNEL_ARG_TYPE_NAME));
        if self.call.function.position("arg_size").is_none() {
            return;
        }
        let needed = match ParamKind::of(param) {
            Some(ParamKind::Local) if *value != Value::Null => {
                return self
                    .add(cl::CL_INVALID_ARG_VALUE, format!("{label} is local memory, so `arg_value` must be null"));
            }
            Some(ParamKind::Local) if size == 0 => {
                return self
                    .add(cl::CL_INVALID_ARG_SIZE, format!("{label} is local memory, so `arg_size` must not be 0"));
            }
            Some(ParamKind::Scalar) if *value == Value::Null => {
                return self.add(
                    cl::CL_INVALID_ARG_VALUE,
                    format!("{label} is of type {type_name}, so `arg_value` must not be null"),
                );
            }
            Some(ParamKind::Scalar) => type_named(&type_name.lossy()).map(|layout| layout.size()),
            Some(ParamKind::Handle) => Some(8),
            Some(ParamKind::Local) | None => None,
        };
        if let Some(needed) = needed.filter(|needed| *needed != size) {
            self.add(
                cl::CL_INVALID_ARG_SIZE,
                format!("`arg_size` is {size}, but {label} of type {type_name} takes {needed} bytes"),
            );
        }
        let is_image = value.object().and_then(|id| self.state.memory(id)).map(|memory| memory.image().is_some());
        if let Some(is_image) =
            is_image.filter(|is_image| !type_name.is_empty() && *is_image != type_name.starts_with(b"image"))
        {
            let given = if is_image { "an image" } else { "a buffer" };
            self.add(cl::CL_INVALID_MEM_OBJECT, format!("{label} is of type {type_name}, but is given {given}"));
        }
    }
}
