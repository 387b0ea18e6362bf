//! The answers to `clGet*Info`, and the values in property lists, by their types.

use super::Printable;
use clreplay_format::{Family, Info, Kind, ObjectId, Property, Text};
use opencl_sys::*;

/// The bytes of a `cl_name_version`.
const NAME_VERSION: usize = 68;

/// The name of a constant, or its number.
pub fn constant(value: u64) -> Printable {
    Printable::Word(Family::Constant.name_of(value))
}

fn named(names: &[&str], first: i64, value: i64) -> Printable {
    let name = value.checked_sub(first).and_then(|at| names.get(usize::try_from(at).ok()?));
    name.map_or(Printable::Integer(value.into()), |&name| name.into())
}

/// Bits that count from the lowest, each with its name after the shared prefix.
fn bits(prefix: &str, names: &str, value: u64) -> Printable {
    let known = names.split(' ').enumerate().filter(|(bit, _)| value >> bit & 1 == 1);
    let rest = known.clone().fold(value, |rest, (bit, _)| rest & !(1 << bit));
    let names = known.map(|(_, name)| format!("{prefix}{name}")).chain((rest != 0).then(|| format!("{rest:#x}")));
    if value == 0 { 0.into() } else { Printable::Word(names.collect::<Vec<_>>().join(" | ")) }
}

fn version(packed: u32) -> String {
    format!("{}.{}.{}", packed >> 22, packed >> 12 & 0x3FF, packed & 0xFFF)
}

/// An integer that is the answer for, or the property of, this name.
fn number(name: u32, value: u64) -> Printable {
    let in_family = |family: Family| Printable::Word(family.name_of(value));
    let boolean = || Printable::boolean(value);
    let signed = i64::from(value as i32);
    match name {
        CL_DEVICE_TYPE => in_family(Family::DeviceType),
        CL_MEM_FLAGS => in_family(Family::MemFlags),
        CL_EVENT_COMMAND_EXECUTION_STATUS => in_family(Family::ExecutionStatus),
        CL_QUEUE_PROPERTIES | CL_DEVICE_QUEUE_PROPERTIES | CL_DEVICE_QUEUE_ON_DEVICE_PROPERTIES => {
            in_family(Family::QueueProperties)
        }
        CL_MEM_TYPE | CL_EVENT_COMMAND_TYPE | CL_SAMPLER_ADDRESSING_MODE | CL_SAMPLER_FILTER_MODE => constant(value),
        CL_KERNEL_ARG_ADDRESS_QUALIFIER | CL_KERNEL_ARG_ACCESS_QUALIFIER => constant(value),
        CL_SAMPLER_MIP_FILTER_MODE => constant(value),
        CL_DEVICE_NUMERIC_VERSION | CL_PLATFORM_NUMERIC_VERSION => Printable::Word(version(value as u32)),
        CL_MEM_HOST_PTR => Printable::Word(format!("{value:#x}")),
        CL_DEVICE_LOCAL_MEM_TYPE => named(&["CL_NONE", "CL_LOCAL", "CL_GLOBAL"], 0, signed),
        CL_DEVICE_GLOBAL_MEM_CACHE_TYPE => named(&["CL_NONE", "CL_READ_ONLY_CACHE", "CL_READ_WRITE_CACHE"], 0, signed),
        CL_PROGRAM_BUILD_STATUS => {
            named(&["CL_BUILD_IN_PROGRESS", "CL_BUILD_ERROR", "CL_BUILD_NONE", "CL_BUILD_SUCCESS"], -3, signed)
        }
        CL_PROGRAM_BINARY_TYPE => bits("CL_PROGRAM_BINARY_TYPE_", "COMPILED_OBJECT LIBRARY EXECUTABLE", value),
        CL_KERNEL_ARG_TYPE_QUALIFIER => bits("CL_KERNEL_ARG_TYPE_", "CONST RESTRICT VOLATILE PIPE", value),
        CL_DEVICE_EXECUTION_CAPABILITIES => bits("CL_EXEC_", "KERNEL NATIVE_KERNEL", value),
        CL_DEVICE_SVM_CAPABILITIES => {
            bits("CL_DEVICE_SVM_", "COARSE_GRAIN_BUFFER FINE_GRAIN_BUFFER FINE_GRAIN_SYSTEM ATOMICS", value)
        }
        CL_DEVICE_SINGLE_FP_CONFIG | CL_DEVICE_DOUBLE_FP_CONFIG | CL_DEVICE_HALF_FP_CONFIG => {
            let names = "DENORM INF_NAN ROUND_TO_NEAREST ROUND_TO_ZERO ROUND_TO_INF FMA SOFT_FLOAT \
                CORRECTLY_ROUNDED_DIVIDE_SQRT";
            bits("CL_FP_", names, value)
        }
        CL_DEVICE_AVAILABLE | CL_DEVICE_COMPILER_AVAILABLE | CL_DEVICE_LINKER_AVAILABLE => boolean(),
        CL_DEVICE_IMAGE_SUPPORT | CL_DEVICE_ERROR_CORRECTION_SUPPORT | CL_DEVICE_PIPE_SUPPORT => boolean(),
        CL_DEVICE_ENDIAN_LITTLE | CL_DEVICE_HOST_UNIFIED_MEMORY | CL_MEM_USES_SVM_POINTER => boolean(),
        CL_SAMPLER_NORMALIZED_COORDS | CL_DEVICE_NON_UNIFORM_WORK_GROUP_SUPPORT => boolean(),
        CL_DEVICE_GENERIC_ADDRESS_SPACE_SUPPORT | CL_DEVICE_PREFERRED_INTEROP_USER_SYNC => boolean(),
        _ => value.into(),
    }
}

/// The kind of the handles that answer to this name.
pub fn kind(name: u32) -> Option<Kind> {
    Some(match name {
        CL_DEVICE_PLATFORM => Kind::Platform,
        CL_CONTEXT_DEVICES | CL_QUEUE_DEVICE | CL_PROGRAM_DEVICES | CL_DEVICE_PARENT_DEVICE => Kind::Device,
        CL_CURRENT_DEVICE_FOR_GL_CONTEXT_KHR | CL_DEVICES_FOR_GL_CONTEXT_KHR | CL_MEM_ALLOC_DEVICE_INTEL => {
            Kind::Device
        }
        CL_QUEUE_CONTEXT | CL_MEM_CONTEXT | CL_SAMPLER_CONTEXT | CL_PROGRAM_CONTEXT => Kind::Context,
        CL_KERNEL_CONTEXT | CL_EVENT_CONTEXT | CL_SEMAPHORE_CONTEXT_KHR => Kind::Context,
        CL_EVENT_COMMAND_QUEUE | CL_QUEUE_DEVICE_DEFAULT | CL_COMMAND_BUFFER_QUEUES_KHR => Kind::Queue,
        CL_MEM_ASSOCIATED_MEMOBJECT | CL_IMAGE_BUFFER => Kind::Mem,
        CL_KERNEL_PROGRAM => Kind::Program,
        _ => return None,
    })
}

/// A property list, whose platform and listed devices are ids.
pub fn properties(list: &[u64]) -> Printable {
    let property = |Property { key, values }| {
        let shown = match *values {
            _ if Property::lists_devices(key) => {
                Printable::list(values, |id| Printable::object(Kind::Device, ObjectId(*id)))
            }
            [id] if key == CL_CONTEXT_PLATFORM as u64 => Printable::object(Kind::Platform, ObjectId(id)),
            [value] if key == CL_IMPORT_TYPE_ARM as u64 => constant(value),
            [value] if !Property::takes_list(key) => number(key as u32, value),
            _ => Printable::list(values, |value| constant(*value)),
        };
        (Family::Constant.name_of(key), shown)
    };
    Printable::Fields(Property::all(list).map(property).collect())
}

/// A `cl_image_format`.
pub fn image_format(order: u64, channel_type: u64) -> Printable {
    Printable::fields([("order", constant(order)), ("type", constant(channel_type))])
}

fn is_text(name: u32) -> bool {
    matches!(name, CL_PLATFORM_PROFILE..=CL_PLATFORM_EXTENSIONS | CL_DEVICE_NAME..=CL_DEVICE_EXTENSIONS)
        || matches!(name, CL_DEVICE_OPENCL_C_VERSION | CL_DEVICE_BUILT_IN_KERNELS | CL_DEVICE_IL_VERSION)
        || matches!(name, CL_PROGRAM_SOURCE | CL_PROGRAM_KERNEL_NAMES | CL_PROGRAM_BUILD_OPTIONS | CL_PROGRAM_BUILD_LOG)
        || matches!(name, CL_KERNEL_FUNCTION_NAME | CL_KERNEL_ATTRIBUTES | CL_KERNEL_ARG_NAME | CL_KERNEL_ARG_TYPE_NAME)
        || matches!(name, CL_PLATFORM_ICD_SUFFIX_KHR | CL_DEVICE_LATEST_CONFORMANCE_VERSION_PASSED)
}

/// The bytes that answer to this name. Those of an unknown name are taken for a number or for text if they can be one.
pub fn answer(name: u32, bytes: &[u8]) -> Printable {
    let info = Info(vec![(name, bytes.into())]);
    let sizes = || Printable::list(info.sizes(name), Printable::from);
    let reads_as_text = |text: &[u8]| !text.is_empty() && text.iter().all(|byte| (b' '..=b'~').contains(byte));
    match name {
        _ if is_text(name) => Printable::Text(info.text(name)),
        CL_DEVICE_MAX_WORK_ITEM_SIZES | CL_PROGRAM_BINARY_SIZES | CL_KERNEL_COMPILE_WORK_GROUP_SIZE => sizes(),
        CL_KERNEL_GLOBAL_WORK_SIZE | CL_KERNEL_LOCAL_SIZE_FOR_SUB_GROUP_COUNT => sizes(),
        CL_DEVICE_PARTITION_PROPERTIES => Printable::list(info.sizes(name), constant),
        CL_QUEUE_PROPERTIES_ARRAY | CL_MEM_PROPERTIES | CL_SAMPLER_PROPERTIES => properties(&info.sizes(name)),
        CL_IMAGE_FORMAT if bytes.len() == 8 => {
            let both = info.number(name).unwrap_or_default();
            image_format(both & u64::from(u32::MAX), both >> 32)
        }
        CL_PLATFORM_EXTENSIONS_WITH_VERSION
        | CL_DEVICE_EXTENSIONS_WITH_VERSION..=CL_DEVICE_BUILT_IN_KERNELS_WITH_VERSION
        | CL_DEVICE_OPENCL_C_ALL_VERSIONS
        | CL_DEVICE_OPENCL_C_FEATURES => {
            Printable::list(bytes.as_chunks::<NAME_VERSION>().0, |&[a, b, c, d, name @ ..]| {
                let version = version(u32::from_le_bytes([a, b, c, d]));
                Printable::Text(format!("{} {version}", Text::until_zero(&name).lossy()).into())
            })
        }
        _ => match info.number(name) {
            Some(value) => number(name, value),
            None if bytes.strip_suffix(&[0]).is_some_and(reads_as_text) => Printable::Text(info.text(name)),
            None => Printable::Bytes(bytes.to_vec()),
        },
    }
}
