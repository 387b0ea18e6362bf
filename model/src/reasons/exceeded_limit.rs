//! Limits that a device states and a call exceeds.

use clreplay_format::Family;

clreplay_format::coded_enum! {
    /// What a call asks for, with the limit that this exceeds.
    ExceededLimit {
        "max-allocation-size" AllocationSize(size: u64, max: u64)
            => "`size` is {size}, but the device allows {max} (CL_DEVICE_MAX_MEM_ALLOC_SIZE)";
        "max-image-size" ImageSize(side: &'static str, size: u64, max: u64, limit: u32)
            => "the image's {side} is {size}, but the device allows {max} ({})", constant_name(*limit);
        "sub-buffer-alignment" SubBufferAlignment(origin: u64, alignment: u64)
            => "origin {origin} is not a multiple of {alignment} bytes (CL_DEVICE_MEM_BASE_ADDR_ALIGN)";
        "max-work-dimensions" WorkDimensions(count: u64, max: u64)
            => "`work_dim` is {count}, but the device allows {max} (CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS)";
        "address-bits" AddressBits(offset: u64, size: u64, bits: u64)
            => "global offset {offset} + size {size} does not fit in {bits} bits";
        "max-work-group-size" DeviceWorkGroup(local: Vec<u64>, max: u64)
            => "local size {}, but the device allows {max}", format_local_size(local);
        "max-kernel-work-group-size" KernelWorkGroup(local: Vec<u64>, max: u64)
            => "local size {}, but this kernel allows {max}", format_local_size(local);
        "max-work-item-size" WorkItemSize(axis: usize, size: u64, max: u64)
            => "local size {size} in dimension {axis}, but the device allows {max} there";
        "max-local-memory" LocalMemory(size: u64, max: u64)
            => "the kernel needs {size} bytes of local memory, but the device allows {max} (CL_DEVICE_LOCAL_MEM_SIZE)";
        "max-constant-buffer-size" ConstantBufferSize(argument: String, size: u64, max: u64)
            => "constant {argument} has {size} bytes, but the device allows {max} (CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE)";
        "max-constant-arguments" ConstantArguments(count: u64, max: u64)
            => "the kernel has {count} constant arguments, but the device allows {max} (CL_DEVICE_MAX_CONSTANT_ARGS)";
    }
}

/// Sizes in several dimensions, as "32×32".
pub fn format_sizes(sizes: &[u64]) -> String {
    sizes.iter().map(u64::to_string).collect::<Vec<_>>().join("×")
}

/// The number of work-items in a work-group of this size.
pub fn work_items(local: &[u64]) -> u64 {
    local.iter().fold(1, |items, size| items.saturating_mul(*size))
}

fn format_local_size(local: &[u64]) -> String {
    if local.len() > 1 { format!("{} = {}", format_sizes(local), work_items(local)) } else { format_sizes(local) }
}

pub(super) fn constant_name(constant: u32) -> String {
    Family::Constant.name_of(constant.into())
}
