//! Compares what a call asks for with the limits that a device states. A limit that is not stated is never exceeded.

pub use crate::reasons::exceeded_limit::{format_sizes, work_items};

use crate::reasons::ExceededLimit;
use clreplay_format::{Action, Call, Device, ImageShape, Key, Status};
use opencl_sys as cl;

/// What a kernel needs, which the call's arguments do not show.
#[derive(Debug, Default)]
pub struct KernelResources {
    /// Its `CL_KERNEL_WORK_GROUP_SIZE` on the device.
    pub max_group_size: Option<u64>,
    /// Its local memory in bytes, arguments included.
    pub local_memory: u64,
    /// The label and size of each constant argument.
    pub constant_buffers: Vec<(String, u64)>,
}

/// The limits that a call exceeds on a device.
pub fn exceeded(call: &Call, device: &Device, kernel: &KernelResources) -> Vec<ExceededLimit> {
    use ExceededLimit::*;
    let over = |amount: u64, limit| device.info.number(limit).filter(|max| amount > *max);
    let check = |amount, limit, exceeded: fn(u64, u64) -> _| over(amount, limit).map(|max| exceeded(amount, max));
    let mut found = Vec::new();
    match call.function.action {
        Action::MakeBuffer | Action::Allocate => {
            found.extend(check(call.get(Key::size).number(), cl::CL_DEVICE_MAX_MEM_ALLOC_SIZE, AllocationSize));
        }
        Action::MakeSubBuffer if is_misaligned(call, device) => {
            found
                .push(SubBufferAlignment(call.get(Key::buffer_create_info).numbers()[0], sub_buffer_alignment(device)));
        }
        Action::MakeImage if device.info.number(cl::CL_DEVICE_IMAGE_SUPPORT) != Some(0) => {
            for (size, (side, limit)) in call.image_shape().into_iter().flat_map(image_sides) {
                found.extend(over(size, limit).map(|max| ImageSize(side, size, max, limit)));
            }
        }
        Action::Launch => {
            let dimensions = call.get(Key::work_dim).number();
            found.extend(check(dimensions, cl::CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS, WorkDimensions));
            found.extend(global_size_limits(call, device));
            found.extend(local_size_limits(call.get(Key::local_work_size).numbers(), device, kernel));
        }
        _ => {}
    }
    for (label, size) in &kernel.constant_buffers {
        let max = over(*size, cl::CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE);
        found.extend(max.map(|max| ConstantBufferSize(label.clone(), *size, max)));
    }
    found.extend(check(kernel.local_memory, cl::CL_DEVICE_LOCAL_MEM_SIZE, LocalMemory));
    found.extend(check(kernel.constant_buffers.len() as u64, cl::CL_DEVICE_MAX_CONSTANT_ARGS, ConstantArguments));
    found
}

/// Each side's length, with its name and its limit.
fn image_sides(shape: ImageShape) -> impl Iterator<Item = (u64, (&'static str, u32))> {
    let (width, height) = (("width", cl::CL_DEVICE_IMAGE2D_MAX_WIDTH), ("height", cl::CL_DEVICE_IMAGE2D_MAX_HEIGHT));
    let layers = ("array size", cl::CL_DEVICE_IMAGE_MAX_ARRAY_SIZE);
    shape.extent.into_iter().zip(match shape.image_type {
        cl::CL_MEM_OBJECT_IMAGE1D_BUFFER => vec![("width", cl::CL_DEVICE_IMAGE_MAX_BUFFER_SIZE)],
        cl::CL_MEM_OBJECT_IMAGE1D_ARRAY => vec![width, layers],
        cl::CL_MEM_OBJECT_IMAGE2D_ARRAY => vec![width, height, layers],
        cl::CL_MEM_OBJECT_IMAGE3D => vec![
            ("width", cl::CL_DEVICE_IMAGE3D_MAX_WIDTH),
            ("height", cl::CL_DEVICE_IMAGE3D_MAX_HEIGHT),
            ("depth", cl::CL_DEVICE_IMAGE3D_MAX_DEPTH),
        ],
        _ => vec![width, height],
    })
}

/// Each global id must fit the device's `size_t`.
fn global_size_limits(call: &Call, device: &Device) -> impl Iterator<Item = ExceededLimit> {
    let bits = device.info.number(cl::CL_DEVICE_ADDRESS_BITS).unwrap_or(64).min(64);
    let offsets = call.get(Key::global_work_offset).numbers().iter().chain(std::iter::repeat(&0));
    call.get(Key::global_work_size).numbers().iter().zip(offsets).filter_map(move |(&size, &offset)| {
        ((u128::from(size) + u128::from(offset)) >> bits != 0).then_some(ExceededLimit::AddressBits(offset, size, bits))
    })
}

/// Of the device's and the kernel's limit on a work-group, only the lower is given.
fn local_size_limits(local: &[u64], device: &Device, kernel: &KernelResources) -> Vec<ExceededLimit> {
    if local.is_empty() || local.contains(&0) {
        return Vec::new();
    }
    let (items, of_device) = (work_items(local), device.info.number(cl::CL_DEVICE_MAX_WORK_GROUP_SIZE));
    let total = match kernel.max_group_size.filter(|max| of_device.is_none_or(|of_device| *max < of_device)) {
        Some(max) => (items > max).then(|| ExceededLimit::KernelWorkGroup(local.into(), max)),
        None => of_device.filter(|max| items > *max).map(|max| ExceededLimit::DeviceWorkGroup(local.into(), max)),
    };
    let axes = local.iter().zip(device.info.sizes(cl::CL_DEVICE_MAX_WORK_ITEM_SIZES)).enumerate();
    let sides =
        axes.filter_map(|(axis, (&size, max))| (size > max).then_some(ExceededLimit::WorkItemSize(axis, size, max)));
    total.into_iter().chain(sides).collect()
}

impl ExceededLimit {
    /// Whether it is a limit on constant memory.
    pub fn is_of_constants(&self) -> bool {
        matches!(self, Self::ConstantBufferSize(..) | Self::ConstantArguments(..))
    }

    /// The status that a driver should give for it.
    pub fn status(&self) -> Status {
        Status(match *self {
            Self::AllocationSize(..) => cl::CL_INVALID_BUFFER_SIZE,
            Self::ImageSize(..) => cl::CL_INVALID_IMAGE_SIZE,
            Self::SubBufferAlignment(..) => cl::CL_MISALIGNED_SUB_BUFFER_OFFSET,
            Self::WorkDimensions(..) => cl::CL_INVALID_WORK_DIMENSION,
            Self::AddressBits(_, size, bits) if u128::from(size) >> bits != 0 => cl::CL_INVALID_GLOBAL_WORK_SIZE,
            Self::AddressBits(..) => cl::CL_INVALID_GLOBAL_OFFSET,
            Self::DeviceWorkGroup(..) | Self::KernelWorkGroup(..) => cl::CL_INVALID_WORK_GROUP_SIZE,
            Self::WorkItemSize(..) => cl::CL_INVALID_WORK_ITEM_SIZE,
            Self::LocalMemory(..) | Self::ConstantBufferSize(..) | Self::ConstantArguments(..) => {
                cl::CL_OUT_OF_RESOURCES
            }
        })
    }
}

/// The device's main limits on a kind of call, by their `clGetDeviceInfo` names.
pub fn main_limits(action: Action) -> &'static [u32] {
    match action {
        Action::Launch | Action::SetArg => {
            &[cl::CL_DEVICE_MAX_WORK_GROUP_SIZE, cl::CL_DEVICE_LOCAL_MEM_SIZE, cl::CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE]
        }
        Action::MakeBuffer | Action::Allocate => &[cl::CL_DEVICE_MAX_MEM_ALLOC_SIZE, cl::CL_DEVICE_GLOBAL_MEM_SIZE],
        Action::MakeSubBuffer => &[cl::CL_DEVICE_MEM_BASE_ADDR_ALIGN],
        Action::MakeImage => &[cl::CL_DEVICE_IMAGE2D_MAX_WIDTH, cl::CL_DEVICE_IMAGE2D_MAX_HEIGHT],
        _ => &[],
    }
}

/// The number of bytes that a sub-buffer's origin must be a multiple of.
pub fn sub_buffer_alignment(device: &Device) -> u64 {
    (device.info.number(cl::CL_DEVICE_MEM_BASE_ADDR_ALIGN).unwrap_or(0) / 8).max(1)
}

/// Whether a call creates a sub-buffer whose origin is not such a multiple.
pub fn is_misaligned(call: &Call, device: &Device) -> bool {
    let origin = call.get(Key::buffer_create_info).numbers().first();
    origin.is_some_and(|origin| !origin.is_multiple_of(sub_buffer_alignment(device)))
}

/// Whether a launch's global size is not a multiple of its local size.
pub fn has_non_uniform_groups(launch: &Call) -> bool {
    let [global, local] = [Key::global_work_size, Key::local_work_size].map(|key| launch.get(key).numbers());
    global.iter().zip(local).any(|(global, local)| !global.is_multiple_of(*local))
}

/// Those of an allocation's flags that a device with these `CL_DEVICE_SVM_CAPABILITIES` does not support.
pub fn unsupported_svm_flags(call: &Call, capabilities: u64) -> impl Iterator<Item = u64> {
    let needs = [
        (cl::CL_MEM_SVM_FINE_GRAIN_BUFFER, cl::CL_DEVICE_SVM_FINE_GRAIN_BUFFER),
        (cl::CL_MEM_SVM_ATOMICS, cl::CL_DEVICE_SVM_ATOMICS),
    ];
    let flags = call.get(Key::flags).number();
    needs
        .into_iter()
        .filter_map(move |(flag, needed)| (flags & flag != 0 && capabilities & needed == 0).then_some(flag))
}

#[cfg(test)]
mod tests {
    use super::ExceededLimit::*;
    use super::*;
    use clreplay_format::{Info, Value, functions as f};

    fn device(limits: &[(u32, &[u64])]) -> Device {
        let bytes = |numbers: &[u64]| numbers.iter().flat_map(|it| it.to_le_bytes()).collect::<Vec<_>>()[..].into();
        Device {
            info: Info(limits.iter().map(|(name, numbers)| (*name, bytes(numbers))).collect()),
            ..Device::default()
        }
    }

    fn launch(global: &[u64], local: &[u64]) -> Call {
        let sizes = [(Key::global_work_size, global), (Key::local_work_size, local)];
        let mut call =
            Call::synthetic(&f::clEnqueueNDRangeKernel, sizes.map(|(key, it)| (key, Value::Numbers(it.into()))));
        call.put(Key::work_dim, Value::Number(global.len() as u64));
        call
    }

    #[test]
    fn a_limit_is_exceeded_only_if_it_is_stated_and_passed() {
        let buffer = |size| Call::synthetic(&f::clCreateBuffer, [(Key::size, Value::Number(size))]);
        let (small, none) = (device(&[(cl::CL_DEVICE_MAX_MEM_ALLOC_SIZE, &[100])]), KernelResources::default());
        assert_eq!(exceeded(&buffer(100), &small, &none), []);
        assert_eq!(exceeded(&buffer(101), &small, &none), [AllocationSize(101, 100)]);
        assert_eq!(exceeded(&buffer(u64::MAX), &Device::default(), &none), []);
    }

    #[test]
    fn the_lower_of_the_two_work_group_limits_is_named() {
        let gpu =
            device(&[(cl::CL_DEVICE_MAX_WORK_GROUP_SIZE, &[256]), (cl::CL_DEVICE_MAX_WORK_ITEM_SIZES, &[256, 16])]);
        let on_gpu = |local: &[u64], max_group_size| {
            exceeded(&launch(&[64, 64], local), &gpu, &KernelResources { max_group_size, ..KernelResources::default() })
        };
        assert_eq!(on_gpu(&[16, 16], Some(256)), []);
        assert_eq!(on_gpu(&[16, 16], Some(128)), [KernelWorkGroup(vec![16, 16], 128)]);
        assert_eq!(on_gpu(&[32, 32], Some(256)), [DeviceWorkGroup(vec![32, 32], 256), WorkItemSize(1, 32, 16)]);
        assert_eq!(on_gpu(&[32, 16], None)[0].to_string(), "local size 32×16 = 512, but the device allows 256");
        assert!(has_non_uniform_groups(&launch(&[100], &[64])) && !has_non_uniform_groups(&launch(&[100], &[])));
    }

    #[test]
    fn a_global_id_must_fit_the_address_bits() {
        let (narrow, mut call) = (device(&[(cl::CL_DEVICE_ADDRESS_BITS, &[32])]), launch(&[1 << 32, 2], &[]));
        call.put(Key::global_work_offset, Value::Numbers(vec![0, u32::MAX.into()]));
        let statuses: Vec<_> =
            exceeded(&call, &narrow, &KernelResources::default()).iter().map(|it| it.status().0).collect();
        assert_eq!(statuses, [cl::CL_INVALID_GLOBAL_WORK_SIZE, cl::CL_INVALID_GLOBAL_OFFSET]);
    }

    #[test]
    fn a_kernels_memory_counts_against_the_device() {
        let limits =
            [cl::CL_DEVICE_LOCAL_MEM_SIZE, cl::CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE, cl::CL_DEVICE_MAX_CONSTANT_ARGS];
        let constant_buffers = vec![("arg 0".into(), 1), ("arg 1".into(), 2)];
        let kernel = KernelResources { max_group_size: None, local_memory: 3, constant_buffers };
        let found = exceeded(&launch(&[1], &[]), &device(&limits.map(|name| (name, &[1][..]))), &kernel);
        assert_eq!(found, [ConstantBufferSize("arg 1".into(), 2, 1), LocalMemory(3, 1), ConstantArguments(2, 1)]);
    }

    #[test]
    fn only_an_array_has_a_limit_on_its_layers() {
        let old = device(&[(cl::CL_DEVICE_IMAGE2D_MAX_HEIGHT, &[8]), (cl::CL_DEVICE_IMAGE_MAX_ARRAY_SIZE, &[0])]);
        let on_old = |image_type: u32, height| {
            let desc = Value::Numbers(vec![image_type.into(), 4, height, 0, 2, 0, 0, 0, 0, 0]);
            let args = [(Key::image_format, Value::Numbers(vec![0, 0])), (Key::image_desc, desc)];
            exceeded(&Call::synthetic(&f::clCreateImage, args), &old, &KernelResources::default())
        };
        assert_eq!(on_old(cl::CL_MEM_OBJECT_IMAGE2D, 8), []);
        assert_eq!(on_old(cl::CL_MEM_OBJECT_IMAGE2D, 9), [ImageSize("height", 9, 8, cl::CL_DEVICE_IMAGE2D_MAX_HEIGHT)]);
        assert!(matches!(on_old(cl::CL_MEM_OBJECT_IMAGE2D_ARRAY, 8)[..], [ImageSize("array size", 2, 0, _)]));
    }

    #[test]
    fn a_sub_buffer_is_aligned_in_bytes() {
        let at = |origin| {
            Call::synthetic(&f::clCreateSubBuffer, [(Key::buffer_create_info, Value::Numbers(vec![origin, 1]))])
        };
        let (aligned, none) = (device(&[(cl::CL_DEVICE_MEM_BASE_ADDR_ALIGN, &[1024])]), KernelResources::default());
        assert_eq!(exceeded(&at(128), &aligned, &none), []);
        assert_eq!(exceeded(&at(64), &aligned, &none), [SubBufferAlignment(64, 128)]);
        assert_eq!(exceeded(&at(1), &Device::default(), &none), []);
    }
}
