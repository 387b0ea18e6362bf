//! The environment variables that a capture sets, and those that it records.

use crate::platform;
use clreplay_channel::caches;
use clreplay_format::Text;
use std::ffi::{OsStr, OsString};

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
    let is_opencl = |name: &OsString| OPENCL_PREFIXES.iter().any(|start| platform::variable_starts_with(name, start));
    let found = std::env::vars_os().filter(|(name, _)| is_opencl(name));
    let mut found: Vec<_> =
        found.map(|(name, value)| (Text(name.into_encoded_bytes()), Text(value.into_encoded_bytes()))).collect();
    found.sort();
    found
}

/// The user's list of this name, with one more entry at its end. In `OPENCL_LAYERS` that is nearest the app.
pub fn extended(name: &str, entry: impl AsRef<OsStr>) -> OsString {
    let mut list = std::env::var_os(name).unwrap_or_default();
    if !list.is_empty() {
        list.push(platform::LIST_SEPARATOR);
    }
    list.push(entry);
    list
}

/// What to set so that apps do not use their program caches.
pub fn cache_switches(keep_caches: bool) -> impl Iterator<Item = (&'static str, OsString)> {
    caches::switches().filter(move |_| !keep_caches).map(|(name, value)| (name, value.into()))
}
