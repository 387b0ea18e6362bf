//! The released names that the rest of the crate no longer uses.

use clreplay_format::Text;

/// The user's variables that affect OpenCL.
#[deprecated = "renamed to `opencl_variables`"]
pub fn steering() -> Vec<(Text, Text)> {
    crate::opencl_variables()
}

/// The released name of [`crate::CaptureOptions`].
#[deprecated = "renamed to `CaptureOptions`"]
pub type Options = crate::CaptureOptions;

/// The released name of [`crate::CaptureReport`].
#[deprecated = "renamed to `CaptureReport`"]
pub type Report = crate::CaptureReport;
