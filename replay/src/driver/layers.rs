//! Puts a loader layer on top of a dispatch table, as a loader would.

use crate::platform::{self, DispatchTable};
use clreplay_format::DISPATCH_SLOTS;
use std::error::Error;
use std::path::Path;
use std::ptr::{null, null_mut};

/// `clInitLayerWithProperties`, and also `clInitLayer`, which never sees the last argument.
type InitLayer = unsafe extern "C" fn(u32, *const usize, *mut u32, *mut *const usize, *const u64) -> i32;

type GetLayerInfo = unsafe extern "C" fn(u32, usize, *mut u32, *mut usize) -> i32;

const CL_LAYER_API_VERSION: u32 = 0x4240;
const CL_LAYER_API_VERSION_100: u32 = 100;

pub(super) fn load(layer: &Path, below: &'static DispatchTable) -> Result<&'static DispatchTable, String> {
    let failed = |why: String| format!("the layer {} cannot be loaded ({why}); check OPENCL_LAYERS", layer.display());
    let explain = |error: libloading::Error| failed(error.source().map_or(error.to_string(), ToString::to_string));
    // SAFETY: the user asked for this library to run. It is never unloaded.
    let library = Box::leak(Box::new(unsafe { platform::open_library(layer) }.map_err(explain)?));
    let mut version = 0;
    // SAFETY: this is the signature that the layer interface gives the name, and the answer has the size given.
    unsafe {
        let info = library.get::<GetLayerInfo>("clGetLayerInfo").map_err(explain)?;
        info(CL_LAYER_API_VERSION, size_of_val(&version), &mut version, null_mut());
    }
    if version != CL_LAYER_API_VERSION_100 {
        return Err(failed(format!("it has version {version} of the layer interface")));
    }
    // SAFETY: these are the signatures that the layer interface gives the two names.
    let init = unsafe { library.get::<InitLayer>("clInitLayerWithProperties").or_else(|_| library.get("clInitLayer")) };
    let (mut count, mut entries) = (0, null());
    // SAFETY: the table has as many slots as the layer is told, and lives as long as the process.
    let status =
        unsafe { init.map_err(explain)?(DISPATCH_SLOTS as u32, below.as_ptr(), &mut count, &mut entries, null()) };
    if status != 0 || entries.is_null() {
        return Err(failed(format!("it refused to start, with status {status}")));
    }
    // SAFETY: the layer said that its table has this many slots.
    let entries = unsafe { std::slice::from_raw_parts(entries, count as usize) };
    let slot = |at: usize| entries.get(at).copied().filter(|entry| *entry != 0).unwrap_or(below[at]);
    Ok(Box::leak(Box::new(std::array::from_fn(slot))))
}
