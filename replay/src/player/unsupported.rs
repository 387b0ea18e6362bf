//! Finds what the device lacks for a call.
//!
//! Only a feature or limit that the device itself states makes a call unsupported. Any other failure is an error.

use super::{DriverError, Player};
use crate::driver::{Handle, output};
use clreplay_format::functions as f;
use clreplay_format::{Action, Call, ImageShape, Info, KERNEL_ACCESS, Key, Kind, MipLevels, Status};
use clreplay_model::limits::{self, KernelResources};
use clreplay_model::portability::needs_mipmaps;
use clreplay_model::reasons::ExceededLimit::{
    AllocationSize, DeviceWorkGroup, ImageSize, KernelWorkGroup, LocalMemory, WorkItemSize,
};
use clreplay_model::reasons::MissingFeature;
use clreplay_model::{Reason, recorded_device};
use opencl_sys as cl;

impl Player<'_> {
    /// What is known to be missing before the call is tried. Some drivers exit when they are asked for what they lack.
    pub(super) fn missing_feature(&self, call: &Call) -> Option<MissingFeature> {
        let (function, lacks) = (call.function, |name| self.target.limit(name) == 0);
        match function.action {
            Action::MakeImage if lacks(cl::CL_DEVICE_IMAGE_SUPPORT) => Some(MissingFeature::Images),
            _ if needs_mipmaps(call) && !self.target.accepts_mipmaps(recorded_device(self.trace.summary())) => {
                Some(MissingFeature::Extension(MipLevels::EXTENSION.into()))
            }
            Action::MakeImage if call.succeeded() => self.missing_for_image(call),
            Action::Build => self.is_built_differently_for_each_device(call).then_some(MissingFeature::SecondDevice),
            Action::MakePipe => lacks(cl::CL_DEVICE_MAX_PIPE_ARGS).then_some(MissingFeature::Pipes),
            Action::Allocate if !function.is_usm() => {
                lacks(cl::CL_DEVICE_SVM_CAPABILITIES).then_some(MissingFeature::Svm)
            }
            Action::MakeProgram if call.returned_error() => None,
            Action::MakeProgram if function.takes(Key::il) => {
                self.target.device.info.text(cl::CL_DEVICE_IL_VERSION).is_empty().then_some(MissingFeature::SpirV)
            }
            Action::MakeProgram if function.takes(Key::binaries) && !self.target.is_recorded => {
                Some(MissingFeature::Binary)
            }
            Action::MakeProgram => {
                let offered = self.target.device.info.text(cl::CL_DEVICE_BUILT_IN_KERNELS);
                let names = |list| std::str::from_utf8(list).unwrap_or_default().split(';').map(str::trim);
                let is_missing = |name: &&str| !name.is_empty() && names(&offered).all(|had| had != *name);
                Some(MissingFeature::BuiltInKernel(names(call.get(Key::kernel_names).bytes()).find(is_missing)?.into()))
            }
            _ => None,
        }
    }

    fn is_built_differently_for_each_device(&self, build: &Call) -> bool {
        let id = build.handle(Kind::Program).unwrap_or_default();
        let earlier = self.state.program(id).and_then(|program| program.build.as_ref());
        (1..self.state.devices(self.context_of(id)).len()).contains(&build.handles(Kind::Device).len())
            && earlier.is_some_and(|earlier| *earlier.options != *build.get(Key::options).bytes())
    }

    fn missing_for_image(&self, call: &Call) -> Option<MissingFeature> {
        let (shape, context) =
            (call.image_shape()?, self.handle(Some(Kind::Context), call.handle(Kind::Context)?).ok()?);
        let access = call.get(Key::flags).number() & KERNEL_ACCESS;
        if self.is_unlisted_format(context, access, shape) {
            // The recorded driver may accept more than it lists, and then so will this one.
            let is_missing = !self.target.is_recorded || refuses_format(context, access, shape);
            return is_missing.then_some(MissingFeature::ImageFormat(shape));
        }
        let (_, parent) = call.uses().find(|(kind, _)| *kind == Some(Kind::Mem))?;
        if self.is_emulated_sub_buffer(parent) {
            return Some(MissingFeature::MisalignedImage);
        }
        let is_2d_view = self.state.memory(parent)?.image().is_none() && shape.image_type == cl::CL_MEM_OBJECT_IMAGE2D;
        let pitch = if shape.row_pitch == 0 { shape.extent[0] } else { shape.row_pitch / shape.pixel_size()? };
        let is_aligned = pitch.checked_rem(self.target.limit(cl::CL_DEVICE_IMAGE_PITCH_ALIGNMENT)) == Some(0);
        (is_2d_view && !is_aligned && !self.target.is_recorded).then_some(MissingFeature::ImagePitch(pitch))
    }

    pub(super) fn is_unlisted_format(&self, context: &Handle, access: u64, shape: ImageShape) -> bool {
        let (mut formats, mut count, access) = ([[0u32; 2]; 512], 0u32, access.max(cl::CL_MEM_READ_WRITE));
        let words = [context.word(), access, shape.image_type.into(), 512, output(&mut formats), output(&mut count)];
        // SAFETY: the context is valid, and the list is as long as the call is told.
        let listed = unsafe { self.driver.run(&f::clGetSupportedImageFormats, &words) };
        listed.is_ok() && !formats.contains(&[shape.channel_order, shape.channel_type])
    }

    /// The feature or limit that explains why a call failed here, when it did not in the recording.
    pub(super) fn cause_of(&mut self, call: &Call, error: &DriverError) -> Option<Reason> {
        if matches!(call.function.action, Action::MakeKernels | Action::Launch)
            && let Some(feature) = self.missing_for_late_link(call, error)
        {
            return Some(feature.into());
        }
        let mut kernel = KernelResources::default();
        match call.function.action {
            _ if call.is_build() => return self.missing_for_build(call, error),
            Action::MakeKernels => return self.exceeded_by_new_kernel(call),
            Action::SetExecInfo => {
                let wants =
                    call.get(Key::param_name).number() == u64::from(cl::CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM);
                let has = self.target.limit(cl::CL_DEVICE_SVM_CAPABILITIES) & cl::CL_DEVICE_SVM_FINE_GRAIN_SYSTEM != 0;
                return (wants && !has).then(|| MissingFeature::SystemSvm.into());
            }
            Action::Launch | Action::SetArg => {
                if let Some(limit) = self.exceeded_by_arguments(call) {
                    return Some(limit);
                }
                let local_memory = self.kernel_limit(call, cl::CL_KERNEL_LOCAL_MEM_SIZE).unwrap_or(0);
                kernel.local_memory = local_memory.max(call.get(Key::arg_size).number());
            }
            _ => {}
        }
        let mut exceeded = limits::exceeded(call, &self.target.device, &kernel).into_iter();
        exceeded.find(|limit| matches!(limit, AllocationSize(..) | ImageSize(..) | LocalMemory(..))).map(Reason::from)
    }

    /// One answer of `clGetKernelWorkGroupInfo` for the kernel that a call names.
    fn kernel_limit(&self, call: &Call, name: u32) -> Option<u64> {
        let kernel = self.handle(Some(Kind::Kernel), call.handle(Kind::Kernel)?).ok()?;
        Info(vec![(name, kernel.info(&f::clGetKernelWorkGroupInfo, name)?[..].into())]).number(name)
    }

    /// The limit on work-groups for which a launch was refused.
    pub(super) fn work_group_limit(&self, call: &Call, status: Status) -> Option<Reason> {
        let [global, local] = [Key::global_work_size, Key::local_work_size].map(|key| call.get(key).numbers());
        let statuses = [cl::CL_INVALID_WORK_GROUP_SIZE, cl::CL_INVALID_WORK_ITEM_SIZE, cl::CL_OUT_OF_RESOURCES];
        if local.is_empty() || !statuses.contains(&status.0) {
            return None;
        }
        let max_group_size = Some(self.kernel_limit(call, cl::CL_KERNEL_WORK_GROUP_SIZE)?);
        let kernel = KernelResources { max_group_size, ..KernelResources::default() };
        let mut exceeded = limits::exceeded(call, &self.target.device, &kernel).into_iter();
        let too_large = exceeded.find(|it| matches!(it, DeviceWorkGroup(..) | KernelWorkGroup(..) | WorkItemSize(..)));
        let is_uneven = status.0 == cl::CL_INVALID_WORK_GROUP_SIZE && limits::has_non_uniform_groups(call);
        let uneven = is_uneven.then(|| MissingFeature::NonUniformGroups(global.into(), local.into()).into());
        too_large.map(Reason::from).or(uneven)
    }
}

fn refuses_format(context: &Handle, access: u64, shape: ImageShape) -> bool {
    let image = context.create_image(access, ImageShape { extent: [2; 3], ..shape });
    image.err() == Some(Status(cl::CL_IMAGE_FORMAT_NOT_SUPPORTED))
}
