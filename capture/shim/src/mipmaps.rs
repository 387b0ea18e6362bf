//! Decides how many levels of a new image are recorded.

use crate::app_call::AppCall;
use crate::connection;
use crate::typed_handles::AppHandle;
use clreplay_format::{Action, ImageShape, Key, Kind, MipLevels};
use opencl_sys as cl;

/// The levels of an image that has storage of its own. If only its first can be recorded, the trace says so.
pub fn recorded_levels(call: &AppCall, image: AppHandle, shape: ImageShape, asked: u32) -> MipLevels {
    let reported = || image.number(cl::CL_IMAGE_NUM_MIP_LEVELS).unwrap_or(0);
    let lacking = if call.function.action == Action::MakeShared {
        (reported() > 1).then_some("an image that is shared with another API has mipmaps, which are not recorded")
    } else if asked < 2 {
        None
    } else if call.arg(Key::host_ptr) != 0 {
        // OpenCL forbids this, and so does not say where the levels lie behind the pointer.
        Some("an image has both mipmaps and a host_ptr, so only its first level is recorded")
    } else if reported() != u64::from(asked) && !has_extension(call) {
        // Such a driver may have ignored the count, and would then refuse the shim's reads of other levels.
        Some("an image has mipmaps on a device without cl_khr_mipmap_image, so only its first level is recorded")
    } else {
        return MipLevels::new(shape, asked);
    };
    lacking.into_iter().for_each(connection::limitation);
    MipLevels::new(shape, 1)
}

fn has_extension(call: &AppCall) -> bool {
    let mut devices = call.handle(Kind::Context).into_iter().flat_map(AppHandle::devices);
    devices.any(|it| it.text(cl::CL_DEVICE_EXTENSIONS).lossy().split(' ').any(|name| name == MipLevels::EXTENSION))
}
