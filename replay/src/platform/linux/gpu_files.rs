//! Checks whether the user can open the device files through which a driver reaches a GPU.

use crate::platform::types::GpuFileFault;
use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Where WSL shows every GPU, in place of the usual files.
const WSL_GPU: &str = "/dev/dxg";

/// The first obstacle among the files that a driver needs, each given as a glob.
pub(crate) fn gpu_file_fault(patterns: &[&'static str]) -> Option<GpuFileFault> {
    let files = |pattern: &str| glob::glob(pattern).into_iter().flatten().flatten();
    let denied = patterns.iter().flat_map(|pattern| files(pattern)).find(|file| !may_open(file));
    let absent = patterns.iter().find(|pattern| files(pattern).next().is_none() && !Path::new(WSL_GPU).exists());
    denied.map(GpuFileFault::Denied).or(absent.copied().map(GpuFileFault::Absent))
}

/// It only asks, since opening a GPU's file can wake the GPU.
fn may_open(file: &Path) -> bool {
    // SAFETY: the path is a C string.
    let is_allowed = |path: CString| unsafe { libc::access(path.as_ptr(), libc::R_OK | libc::W_OK) == 0 };
    CString::new(file.as_os_str().as_bytes()).is_ok_and(is_allowed)
}
