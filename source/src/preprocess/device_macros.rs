//! The macros that a device's compiler defines before it reads a source.

use crate::interned_tokens::is_among;
use crate::options::BuildOptions;

/// What a source can find out about a device from predefined macros.
#[derive(Clone, Copy, Debug)]
pub struct DeviceFeatures<'a> {
    /// `CL_DEVICE_EXTENSIONS`: names of macros, separated by spaces. Feature and vendor macros may be added.
    pub extensions: &'a [u8],
    /// The OpenCL version as `__OPENCL_VERSION__` has it: 120, 300.
    pub version: u32,
    /// `CL_DEVICE_IMAGE_SUPPORT`.
    pub images: bool,
    /// `CL_DEVICE_ADDRESS_BITS`.
    pub address_bits: u32,
}

impl Default for DeviceFeatures<'_> {
    /// A typical device.
    fn default() -> Self {
        let extensions = b"cl_khr_fp64 __opencl_c_fp64 cl_khr_byte_addressable_store cl_khr_3d_image_writes \
            cl_khr_global_int32_base_atomics cl_khr_global_int32_extended_atomics \
            cl_khr_local_int32_base_atomics cl_khr_local_int32_extended_atomics";
        Self { extensions, version: 300, images: true, address_bits: 64 }
    }
}

/// Definitions in the form of `-D`. Without a device, a macro that each device defines in its own way stands for
/// [`UNKNOWN`].
pub(super) fn predefined(device: Option<&DeviceFeatures>, options: &BuildOptions) -> Vec<Vec<u8>> {
    let versions = [(1, 0), (1, 1), (1, 2)].iter().chain(device.map_or(&[][..], |_| &[(2, 0), (3, 0)]));
    let mut macros: Vec<String> = versions.map(|(a, b)| format!("CL_VERSION_{a}_{b}={a}{b}0")).collect();
    let is_cxx = options.value("-cl-std=CLC++").is_some();
    let asked = options.language_version().filter(|_| !is_cxx).map(|(major, minor)| format!("{major}{minor}0"));
    let language = asked.unwrap_or_else(|| device.map_or(UNKNOWN, |_| "120").into());
    macros.push(format!("__OPENCL_C_VERSION__={language}"));
    macros.push(format!("__OPENCL_VERSION__={}", device.map_or(UNKNOWN.into(), |device| device.version.to_string())));
    macros.extend(options.value("-cl-fast-relaxed-math").map(|_| "__FAST_RELAXED_MATH__".into()));
    macros.extend(is_cxx.then(|| format!("__cplusplus={UNKNOWN}")));
    macros.extend(device.map(|_| "__ENDIAN_LITTLE__".into()));
    macros.extend(device.filter(|device| device.images).map(|_| "__IMAGE_SUPPORT__".into()));
    let extensions = device.iter().flat_map(|device| device.extensions.split(|&byte| byte <= b' '));
    macros.into_iter().map(String::into_bytes).chain(extensions.map(<[u8]>::to_vec)).collect()
}

/// A name that [`may_predefine`] accepts and no source defines.
const UNKNOWN: &str = "__known_to_the_device__";

/// Whether some device's compiler may define `name`.
pub(super) fn may_predefine(name: &[u8]) -> bool {
    const PREFIXES: &str = "__ cl_ cles_ CL_ CLK_ FP_ FLT_ DBL_ HALF_ M_ POCL_ LLVM_ CLANG_ ATOMIC_";
    const NAMES: &str = "NULL NAN INFINITY MAXFLOAT HUGE_VAL HUGE_VALF CHAR_BIT CHAR_MAX CHAR_MIN SCHAR_MAX \
        SCHAR_MIN UCHAR_MAX SHRT_MAX SHRT_MIN USHRT_MAX INT_MAX INT_MIN UINT_MAX LONG_MAX LONG_MIN ULONG_MAX _LP64";
    // Headers that are shared with the host or with other GPU languages test these.
    const NEVER: &str = "__cplusplus __CUDACC__ __CUDACC_RTC__ __CUDA_ARCH__ __HIPCC__ __HIPCC_RTC__ \
        __HIP_DEVICE_COMPILE__ __METAL__ __METAL_VERSION__ __METAL_MACOS__ __METAL_IOS__ __FAST_RELAXED_MATH__";
    let has_prefix = PREFIXES.split(' ').any(|prefix| name.starts_with(prefix.as_bytes()));
    (has_prefix || is_among(NAMES, name)) && !is_among(NEVER, name)
}
