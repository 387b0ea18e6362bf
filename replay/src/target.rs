//! Identifies one device of one installed driver.

use clreplay_format::Device;
use opencl_sys as cl;
use std::path::PathBuf;

/// A device that a trace can run on.
#[derive(Clone, Debug)]
pub struct Target {
    /// Its number in `clreplay devices`.
    pub index: usize,
    /// What its driver says of it.
    pub device: Device,
    /// The driver's library, as an `.icd` file names it; `None` to leave the choice to the loader.
    pub(crate) driver: Option<PathBuf>,
    /// Its place among that driver's devices.
    pub(crate) slot: usize,
}

impl Target {
    /// Whether it is Oclgrind's simulator.
    pub fn is_oclgrind(&self) -> bool {
        self.device.platform_name().starts_with(b"Oclgrind")
    }

    pub(crate) fn is_gpu(&self) -> bool {
        self.device.info.number(cl::CL_DEVICE_TYPE).unwrap_or(0) & cl::CL_DEVICE_TYPE_GPU != 0
    }
}
