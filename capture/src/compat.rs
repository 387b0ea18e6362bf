//! The released names that the rest of the crate no longer uses.

use clreplay_format::Text;

/// The user's variables that affect OpenCL.
#[deprecated = "renamed to `opencl_variables`"]
pub fn steering() -> Vec<(Text, Text)> {
    crate::opencl_variables()
}
