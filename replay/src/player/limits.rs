//! Names what the device lacks for a call. Only a limit that the device itself states counts as a lack: any other
//! refusal is an error.

use super::build::REJECTED;
use super::{Failure, Player};
use crate::driver::output;
use clreplay_format::functions as f;
use clreplay_format::{Action, Call, Family, ImageShape, Info, Key, Kind, Status};
use clreplay_model::version;
use opencl_sys as cl;

impl Player<'_> {
    /// What is known to be lacking before the call is tried. Some drivers exit when they are asked for what they lack.
    pub(super) fn lack_for(&self, call: &Call) -> Option<String> {
        let lacks = |name| self.limit(name) == 0;
        let lack = match call.function.action {
            Action::MakeImage if lacks(cl::CL_DEVICE_IMAGE_SUPPORT) => "images",
            Action::MakeImage
                if call.succeeded()
                    && call.get(Key::image_desc).numbers().get(7).is_some_and(|levels| *levels > 1)
                    && !self.is_at_home
                    && !self.device.has_extension("cl_khr_mipmap_image") =>
            {
                "the extension cl_khr_mipmap_image"
            }
            Action::MakeImage if call.succeeded() => return self.image_lack(call, call.image_shape()?),
            Action::Build if self.is_second_variant(call) => {
                "a second device, for a program built differently for each"
            }
            Action::MakePipe if lacks(cl::CL_DEVICE_MAX_PIPE_ARGS) => "pipes",
            Action::Allocate if *call.function == f::clSVMAlloc && lacks(cl::CL_DEVICE_SVM_CAPABILITIES) => {
                "shared virtual memory (SVM)"
            }
            Action::MakeProgram if call.returned_error() => return None,
            Action::MakeProgram
                if call.function.position_of(Key::il).is_some()
                    && self.device.info.text(cl::CL_DEVICE_IL_VERSION).is_empty() =>
            {
                "SPIR-V"
            }
            Action::MakeProgram if *call.function == f::clCreateProgramWithBinary && !self.is_at_home => {
                "the recorded driver, which alone can load this program's binary"
            }
            Action::MakeProgram => {
                let offered = self.device.info.text(cl::CL_DEVICE_BUILT_IN_KERNELS);
                let names = |list| {
                    std::str::from_utf8(list)
                        .unwrap_or_default()
                        .split(';')
                        .map(str::trim)
                        .filter(|name| !name.is_empty())
                };
                let missing =
                    names(call.get(Key::kernel_names).bytes()).find(|name| names(&offered).all(|had| had != *name))?;
                return Some(format!("the built-in kernel {missing}"));
            }
            _ => return None,
        };
        Some(lack.into())
    }

    fn is_second_variant(&self, build: &Call) -> bool {
        let id = build.handle(Kind::Program).unwrap_or_default();
        let all = self.state.object(id).map_or(0, |program| self.state.devices(program.context).len());
        let earlier = self.state.program(id).and_then(|program| program.build.as_ref());
        (1..all).contains(&build.handles(Kind::Device).len())
            && earlier.is_some_and(|earlier| *earlier.options != *build.get(Key::options).bytes())
    }

    fn image_lack(&self, call: &Call, shape: ImageShape) -> Option<String> {
        let context = self.handle(Some(Kind::Context), call.handle(Kind::Context)?).ok()?;
        let access =
            call.get(Key::flags).number() & (cl::CL_MEM_READ_WRITE | cl::CL_MEM_READ_ONLY | cl::CL_MEM_WRITE_ONLY);
        let (mut formats, mut count) = ([[0u32; 2]; 512], 0u32);
        let words = [
            context,
            access.max(cl::CL_MEM_READ_WRITE),
            shape.image_type.into(),
            512,
            output(&mut formats),
            output(&mut count),
        ];
        // SAFETY: the context is live, and the list is as long as the call is told.
        let listed = unsafe { self.driver.run(&f::clGetSupportedImageFormats, &words) }.is_ok();
        let [image_type, order, channel] =
            [shape.image_type, shape.channel_order, shape.channel_type].map(|name| Family::Constant.spell(name.into()));
        let parent = call.uses().find(|(kind, _)| *kind == Some(Kind::Mem)).map(|(_, id)| id);
        if listed && !formats.contains(&[shape.channel_order, shape.channel_type]) {
            // The recorded driver may take more than it lists, and then so will this one.
            let lack = format!("the image format {order}, {channel} for {image_type}");
            return (!self.is_at_home || self.refuses_format(context, access, shape)).then_some(lack);
        }
        match parent {
            Some(parent) if self.is_detached(parent) => {
                Some("images of sub-buffers that are aligned as recorded".into())
            }
            Some(parent) if self.state.memory(parent)?.image().is_some() => None,
            Some(_) if shape.image_type == cl::CL_MEM_OBJECT_IMAGE2D && !self.is_at_home => {
                let pixels = self.limit(cl::CL_DEVICE_IMAGE_PITCH_ALIGNMENT);
                let pitch =
                    if shape.row_pitch == 0 { shape.extent[0] } else { shape.row_pitch / shape.pixel_size()? };
                (pixels == 0 || pitch % pixels != 0)
                    .then(|| format!("2D images of buffers with a pitch of {pitch} pixels"))
            }
            _ => None,
        }
    }

    fn refuses_format(&self, context: u64, access: u64, shape: ImageShape) -> bool {
        let (format, desc) = (
            [shape.channel_order, shape.channel_type],
            [ImageShape { extent: [2; 3], ..shape.packed() }.desc(), [0; 7]],
        );
        let words = [context, access, crate::driver::input(&format), crate::driver::input(&desc), 0];
        // SAFETY: the context is live, and both structures are whole.
        let made = unsafe { self.driver.make(&f::clCreateImage, &words) };
        made.map(|image| self.release(Kind::Mem, image)) == Err(Status(cl::CL_IMAGE_FORMAT_NOT_SUPPORTED))
    }

    /// The lack that explains why a call failed here, when it did not in the recording.
    pub(super) fn lack_behind(&self, call: &Call, failure: &Failure) -> Option<String> {
        let beyond = |wanted: u64, limit, what: &str| {
            let most = self.limit(limit);
            (wanted > most).then(|| format!("{what} of {wanted}: it allows {most}"))
        };
        match call.function.action {
            Action::MakeBuffer | Action::Allocate => {
                beyond(call.get(Key::size).number(), cl::CL_DEVICE_MAX_MEM_ALLOC_SIZE, "room for an object with a size")
            }
            Action::MakeImage => {
                let shape = call.image_shape()?;
                let limits: &[u32] = match shape.image_type {
                    cl::CL_MEM_OBJECT_IMAGE3D => &[
                        cl::CL_DEVICE_IMAGE3D_MAX_WIDTH,
                        cl::CL_DEVICE_IMAGE3D_MAX_HEIGHT,
                        cl::CL_DEVICE_IMAGE3D_MAX_DEPTH,
                    ],
                    cl::CL_MEM_OBJECT_IMAGE1D_BUFFER => &[cl::CL_DEVICE_IMAGE_MAX_BUFFER_SIZE],
                    cl::CL_MEM_OBJECT_IMAGE1D_ARRAY => {
                        &[cl::CL_DEVICE_IMAGE2D_MAX_WIDTH, cl::CL_DEVICE_IMAGE_MAX_ARRAY_SIZE]
                    }
                    _ => &[
                        cl::CL_DEVICE_IMAGE2D_MAX_WIDTH,
                        cl::CL_DEVICE_IMAGE2D_MAX_HEIGHT,
                        cl::CL_DEVICE_IMAGE_MAX_ARRAY_SIZE,
                    ],
                };
                shape.extent.iter().zip(limits).find_map(|(size, limit)| beyond(*size, *limit, "images with a side"))
            }
            Action::Launch | Action::SetArg => {
                let local = self.kernel_limits(call)?.number(cl::CL_KERNEL_LOCAL_MEM_SIZE).unwrap_or(0);
                beyond(
                    local.max(call.get(Key::arg_size).number()),
                    cl::CL_DEVICE_LOCAL_MEM_SIZE,
                    "local memory with a size",
                )
            }
            Action::SetExecInfo => {
                let wants =
                    call.get(Key::param_name).number() == u64::from(cl::CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM);
                let has = self.limit(cl::CL_DEVICE_SVM_CAPABILITIES) & cl::CL_DEVICE_SVM_FINE_GRAIN_SYSTEM != 0;
                (wants && !has).then(|| "fine-grained system SVM".into())
            }
            _ if call.is_build() => self.language_lack(call, failure),
            _ => None,
        }
    }

    fn language_lack(&self, call: &Call, failure: &Failure) -> Option<String> {
        let options = String::from_utf8_lossy(call.get(Key::options).bytes());
        if let Some((_, standard)) = options.rsplit_once("-cl-std=") {
            let (major, minor) = version(standard.as_bytes());
            let all = self.device.info.get(cl::CL_DEVICE_OPENCL_C_ALL_VERSIONS).unwrap_or_default();
            let listed = |entry: &[u8]| {
                u32::from_le_bytes([entry[0], entry[1], entry[2], entry[3]]) >> 12
                    == u32::from(major) << 10 | u32::from(minor)
            };
            let newest = version(&self.device.info.text(cl::CL_DEVICE_OPENCL_C_VERSION));
            if (major, minor) > newest && !all.chunks_exact(size_of::<cl::cl_name_version>()).any(listed) {
                return Some(format!("OpenCL C {major}.{minor}"));
            }
        }
        let log = failure.log.as_ref().filter(|_| REJECTED.contains(&failure.status.0))?;
        let recorded = clreplay_model::recorded_device(self.trace.summary())?.info.text(cl::CL_DEVICE_EXTENSIONS);
        let recorded = recorded.lossy();
        let mut lacking = recorded.split_whitespace().filter(|name| !self.device.has_extension(name));
        let is_blamed = |name: &&str| {
            let word = match *name {
                "cl_khr_fp64" => "'double",
                "cl_khr_fp16" => "'half",
                "cl_khr_subgroups" => "sub_group_",
                name => name,
            };
            log.lines().any(|line| {
                (line.contains(name) || (line.contains(word) && line.contains("error"))) && !line.contains("define")
            })
        };
        lacking.find(is_blamed).map(|name| format!("the extension {name}"))
    }

    fn kernel_limits(&self, call: &Call) -> Option<Info> {
        let kernel = self.handle(Some(Kind::Kernel), call.handle(Kind::Kernel)?).ok()?;
        let names = cl::CL_KERNEL_WORK_GROUP_SIZE..cl::CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE;
        // SAFETY: the kernel is live.
        Some(unsafe { self.driver.ask_all(&f::clGetKernelWorkGroupInfo, &[kernel, self.driver.device], names) })
    }

    /// The limit on work-groups for which a launch was refused.
    pub(super) fn group_lack(&self, call: &Call, status: Status) -> Option<String> {
        let (local, global) = (call.get(Key::local_work_size).numbers(), call.get(Key::global_work_size).numbers());
        if local.is_empty()
            || ![cl::CL_INVALID_WORK_GROUP_SIZE, cl::CL_INVALID_WORK_ITEM_SIZE, cl::CL_OUT_OF_RESOURCES]
                .contains(&status.0)
        {
            return None;
        }
        let spell = |sizes: &[u64]| sizes.iter().map(u64::to_string).collect::<Vec<_>>().join("×");
        let items = local.iter().fold(1u64, |items, size| items.saturating_mul(*size));
        let most = self.kernel_limits(call)?.number(cl::CL_KERNEL_WORK_GROUP_SIZE)?;
        let sides = self.device.info.sizes(cl::CL_DEVICE_MAX_WORK_ITEM_SIZES);
        let group = format!("work-groups of {}", spell(local));
        if items > most {
            Some(format!("{group}: it allows this kernel {most} items"))
        } else if local.iter().zip(&sides).any(|(size, most)| size > most) {
            Some(format!("{group}: its sides allow {}", spell(&sides)))
        } else {
            let is_uneven = global.iter().zip(local).any(|(global, local)| !global.is_multiple_of(*local));
            (is_uneven && status.0 == cl::CL_INVALID_WORK_GROUP_SIZE)
                .then(|| format!("{group} that do not divide the range {}", spell(global)))
        }
    }
}
