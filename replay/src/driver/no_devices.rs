//! Finds the step at which a driver fails to give a device, since loaders skip such a driver without a word.

use super::Driver;
use clreplay_format::{Status, functions as f};
use libloading::Library;
use opencl_sys as cl;
use serde::{Deserialize, Serialize};
use std::error::Error;
use std::ffi::c_char;
use std::path::Path;

type GetAddress = unsafe extern "C" fn(*const c_char) -> Option<GetPlatforms>;
type GetPlatforms = unsafe extern "C" fn(u32, *mut usize, *mut u32) -> i32;

/// How far a driver gets, in the order of a loader's steps.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum NoDevices {
    /// With the dynamic linker's message.
    NotLoaded(String),
    LacksFunction(String),
    /// With the status that it gave.
    NoPlatform(String),
    /// It gives a platform when it is asked directly, but not through the loader and the layers.
    PlatformRefused,
    /// With the platform's name.
    EmptyPlatform(String),
}

impl Driver {
    /// `library` is the driver's, if the loader was shown only one.
    pub(crate) fn why_no_devices(&self, library: Option<&Path>) -> NoDevices {
        // SAFETY: the function has no subject.
        if let Some(&platform) = unsafe { self.list(&f::clGetPlatformIDs, &[]) }.first() {
            // SAFETY: the platform comes from the driver.
            let name = unsafe { self.info(&f::clGetPlatformInfo, &[platform], cl::CL_PLATFORM_NAME) };
            let name = String::from_utf8_lossy(&name.unwrap_or_default()).trim_end_matches('\0').to_owned();
            return NoDevices::EmptyPlatform(name);
        }
        library.map_or(NoDevices::PlatformRefused, ask_directly)
    }
}

/// Takes the steps that `cl_khr_icd` lays down for a loader.
fn ask_directly(library: &Path) -> NoDevices {
    // SAFETY: running this driver is the process's purpose. It is never unloaded.
    let library = match unsafe { crate::platform::open_with_all_symbols(library) } {
        Ok(library) => &*Box::<Library>::leak(Box::new(library)),
        Err(error) => return NoDevices::NotLoaded(error.source().map_or(error.to_string(), ToString::to_string)),
    };
    // SAFETY: this is the signature that OpenCL gives the name, for a function of this type.
    let Ok(get_address) = (unsafe { library.get::<GetAddress>("clGetExtensionFunctionAddress") }) else {
        return NoDevices::LacksFunction("clGetExtensionFunctionAddress".into());
    };
    // SAFETY: the name is a C string.
    let Some(get_platforms) = (unsafe { get_address(c"clIcdGetPlatformIDsKHR".as_ptr()) }) else {
        return NoDevices::LacksFunction("clIcdGetPlatformIDsKHR".into());
    };
    let mut count = 0;
    // SAFETY: only the count is asked for, and it outlives the call.
    match unsafe { get_platforms(0, std::ptr::null_mut(), &mut count) } {
        0 if count > 0 => NoDevices::PlatformRefused,
        status => NoDevices::NoPlatform(Status(status).to_string()),
    }
}
