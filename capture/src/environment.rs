//! The environment variables that a capture sets, and those that it records.

use clreplay_channel::caches;
use clreplay_format::Text;
use clreplay_sandbox::{ASAN_SETTING, with_shim_before_opencl};
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

/// How the names begin of the variables that affect a loader, a driver or a library's use of OpenCL.
const OPENCL_PREFIXES: &[&str] = &[
    "OCL_ICD_",
    "OPENCL_",
    "POCL_",
    "RUSTICL_",
    "OCLGRIND_",
    "CL_CONFIG_",
    "AMD_OCL_",
    "GPU_MAX_",
    "GPU_DEVICE_ORDINAL",
    "CUDA_VISIBLE_DEVICES",
    "CUDA_CACHE_",
    "ROCR_VISIBLE_DEVICES",
    "HSA_OVERRIDE_GFX_VERSION",
    "NEOReadDebugKeys",
    "IGC_",
    "LP_NATIVE_VECTOR_WIDTH",
    "OPENCV_OPENCL_",
    "PYOPENCL_",
];

/// The user's variables that affect OpenCL. No others go into a trace, since they may hold secrets.
pub fn opencl_variables() -> Vec<(Text, Text)> {
    let is_opencl = |name: &OsString| OPENCL_PREFIXES.iter().any(|start| name.as_bytes().starts_with(start.as_bytes()));
    let found = std::env::vars_os().filter(|(name, _)| is_opencl(name));
    let mut found: Vec<_> = found.map(|(name, value)| (Text(name.into_vec()), Text(value.into_vec()))).collect();
    found.sort();
    found
}

/// The user's list of this name, with one more entry at its end.
fn extended(name: &str, entry: impl AsRef<std::ffi::OsStr>) -> OsString {
    let mut list = std::env::var_os(name).unwrap_or_default();
    if !list.is_empty() {
        list.push(":");
    }
    list.push(entry);
    list
}

/// `OPENCL_LAYERS` with the shim last, which is nearest the app.
pub fn layers(shim: &OsString) -> OsString {
    extended("OPENCL_LAYERS", shim)
}

/// What to set for the app, given the shim's entry in each of its variables.
pub fn for_app(shim: &[(&'static str, OsString)], keep_caches: bool) -> Vec<(&'static str, OsString)> {
    let in_order = |list: OsString| with_shim_before_opencl(list.as_bytes()).unwrap_or(list);
    let mut variables: Vec<_> = shim.iter().map(|(name, entry)| (*name, in_order(extended(name, entry)))).collect();
    variables.push((ASAN_SETTING.0, extended(ASAN_SETTING.0, ASAN_SETTING.1)));
    variables.extend(caches::switches().filter(|_| !keep_caches).map(|(name, value)| (name, value.into())));
    variables
}
