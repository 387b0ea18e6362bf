//! What a kernel's parameters take, from its source or else from the recorded driver, which often does not say.

use ArgumentKind::{Buffer, ConstantBuffer, Image, LocalMemory, OtherHandle, Plain, Unknown};
use clreplay_format::{Info, Kernel, ParamKind, Text};
use clreplay_model::argument_label;
use clreplay_source::{AddressSpace, ParameterKind, Scalar, Signature, TypeLayout};
use opencl_sys as cl;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ArgumentKind {
    Buffer,
    ConstantBuffer,
    Image,
    /// A sampler, pipe or queue.
    OtherHandle,
    LocalMemory,
    /// Plain bytes, so many if that is known.
    Plain(Option<u64>),
    Unknown,
}

pub(in crate::check) struct KernelParameter {
    /// "arg 1 `dst`".
    pub label: String,
    pub(super) kind: ArgumentKind,
    /// Whether it is declared so that the kernel cannot write through it.
    pub(super) read_only: bool,
}

/// One of a kernel's parameters. Of one that it does not have, nothing is known.
pub(in crate::check) fn parameter(kernel: &Kernel, signature: Option<&Signature>, index: u32) -> KernelParameter {
    let declared = signature.and_then(|signature| signature.parameters.get(index as usize));
    let name = kernel.param_name(index).or(declared.map(|declared| Text(declared.name.clone())));
    let kind = match declared.map(|declared| (declared.kind, &declared.layout)) {
        Some((ParameterKind::Pointer(AddressSpace::Local), _)) => LocalMemory,
        Some((ParameterKind::Pointer(AddressSpace::Constant), _)) => ConstantBuffer,
        Some((ParameterKind::Pointer(_), _)) => Buffer,
        Some((ParameterKind::Image, _)) => Image,
        Some((ParameterKind::Sampler | ParameterKind::Pipe | ParameterKind::Queue, _)) => OtherHandle,
        Some((ParameterKind::Value, layout)) => Plain(layout.as_deref().map(TypeLayout::size)),
        Some((ParameterKind::Unknown, _)) | None => {
            kernel.info.params.get(index as usize).map_or(Unknown, kind_from_driver)
        }
    };
    let read_only = declared.map_or(!kernel.may_write(index), |declared| declared.read_only);
    KernelParameter { label: argument_label(index, name.filter(|name| !name.is_empty()).as_ref()), kind, read_only }
}

fn kind_from_driver(param: &Info) -> ArgumentKind {
    let type_name = param.text(cl::CL_KERNEL_ARG_TYPE_NAME);
    let space = param.number(cl::CL_KERNEL_ARG_ADDRESS_QUALIFIER);
    match ParamKind::of(param) {
        Some(ParamKind::Local) => LocalMemory,
        Some(ParamKind::Scalar) => {
            Plain(Scalar::parse_vector(&type_name).map(|it| TypeLayout::vector(it.0, it.1).size()))
        }
        Some(ParamKind::Handle) if space == Some(cl::CL_KERNEL_ARG_ADDRESS_CONSTANT.into()) => ConstantBuffer,
        Some(ParamKind::Handle) if type_name.ends_with(b"*") => Buffer,
        Some(ParamKind::Handle) if type_name.starts_with(b"image") => Image,
        Some(ParamKind::Handle) => OtherHandle,
        None => Unknown,
    }
}
