//! Finds the calls that need `cl_khr_mipmap_image`.

use super::Capabilities;
use clreplay_format::{Call, Device, Key, MipLevels};
use opencl_sys as cl;

/// Whether the call made an image with levels, or a sampler that chooses among them.
pub fn needs_mipmaps(call: &Call) -> bool {
    let mut names = cl::CL_SAMPLER_MIP_FILTER_MODE..=cl::CL_SAMPLER_LOD_MAX;
    let is_given = |name: u32| call.get(Key::sampler_properties).property(name.into()).is_some();
    call.succeeded() && (call.num_mip_levels() > 1 || names.any(is_given))
}

impl Capabilities {
    /// Whether such calls can be made. A driver that accepted them without the extension will do so again.
    pub fn accepts_mipmaps(&self, recorded: Option<&Device>) -> bool {
        let has_extension = |device: &Device| device.has_extension(MipLevels::EXTENSION);
        has_extension(&self.device) || (self.is_recorded && !recorded.is_some_and(has_extension))
    }
}
