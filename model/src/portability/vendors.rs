//! Tells whose driver a device has.

use clreplay_format::Device;
use opencl_sys as cl;

/// Whether two devices' platforms come from one vendor. A vendor may have several platforms, and rename them.
pub(super) fn is_same_vendor(a: &Device, b: &Device) -> bool {
    let [first, second] = [a, b].map(|device| device.platform.text(cl::CL_PLATFORM_VENDOR));
    a.platform_name() == b.platform_name() || (first == second && !first.is_empty())
}

/// Whether a device's platform is that of this vendor, such as "AMD". Its own name would not tell: a CPU has its
/// maker's name under any driver.
pub(super) fn has_platform_of(device: &Device, vendor: &str) -> bool {
    let names = [cl::CL_PLATFORM_NAME, cl::CL_PLATFORM_VENDOR].map(|name| device.platform.text(name));
    names.iter().any(|name| name.lossy().to_lowercase().contains(&vendor.to_lowercase()))
}

/// Whether a device is one of this vendor's GPUs, under any driver.
pub(super) fn is_gpu_of(device: &Device, vendor: &str) -> bool {
    let is_gpu = device.info.number(cl::CL_DEVICE_TYPE).is_some_and(|kind| kind & cl::CL_DEVICE_TYPE_GPU != 0);
    is_gpu && (has_platform_of(device, vendor) || device.info.text(cl::CL_DEVICE_VENDOR).lossy().contains(vendor))
}
