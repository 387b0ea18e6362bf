//! The code of this crate that is specific to Linux.

mod channel;
pub(crate) mod files;
mod gpu_files;
mod grants;
mod host_memory;
mod icd_files;
mod identity;
pub(crate) mod libraries;
mod process;
mod sandbox;
mod vulkan;

pub(crate) use channel::Channel;
pub(crate) use gpu_files::gpu_file_fault;
pub(crate) use grants::{driver_files, grants};
pub(crate) use host_memory::HostMemory;
pub(crate) use icd_files::{are_drivers_chosen, entries, show_one_driver};
pub use identity::identity;
pub(crate) use process::{Process, end_with_parent, exit_status, inherited, replace_process};
pub use process::{end_group, signal_of, start_group};
pub(crate) use sandbox::confine;
pub use sandbox::sandbox_gaps;

use super::types::DispatchTable;
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::FromRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// What `uname -s` prints on a machine that can run this executable.
pub(crate) const SYSTEM_NAME: &str = "Linux";

/// The loader's file name.
pub(crate) const LOADER: &str = "libOpenCL.so.1";

/// That, and the name by which programs are linked to it, and by which some open it.
pub(crate) const LOADER_NAMES: &[&str] = &[LOADER, "libOpenCL.so"];

/// What to do on a machine without a loader.
pub(crate) const LOADER_ADVICE: &str = "install a driver, such as `pocl-opencl-icd`";

/// What to do on one without a device.
pub(crate) const NO_DEVICE_ADVICE: &str = "Install your GPU's OpenCL driver, or `pocl-opencl-icd` to run on the CPU";

/// What confines a worker, in words.
pub const CONFINEMENT: &str = "Landlock and seccomp";

/// Whether [`show_one_driver`] keeps the loader from the others.
pub(crate) const LOADER_SHOWS_ONE_DRIVER: bool = true;

/// The variable that lists where libraries are searched for.
pub(crate) const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";

/// Where an installation or an unpacked package keeps its libraries. `ARCH` stands for the processor.
pub(crate) const LIBRARY_FOLDERS: &[&str] =
    &["lib", "lib64", "lib/ARCH-linux-gnu", "usr/local/lib", "usr/lib", "usr/lib64", "usr/lib/ARCH-linux-gnu"];

/// The variables by which drivers choose where to write. The first two are for more than their built programs.
pub(crate) const CACHE_VARIABLES: [&str; 8] = [
    "HOME",
    "TMPDIR",
    "XDG_CACHE_HOME",
    "POCL_CACHE_DIR",
    "CUDA_CACHE_PATH",
    "MESA_SHADER_CACHE_DIR",
    "NEO_CACHE_DIR",
    "AMD_COMGR_CACHE_DIR",
];

/// Those that say only where built programs are kept.
pub(crate) const BUILD_CACHE_VARIABLES: &[&str] = CACHE_VARIABLES.split_at(2).1;

pub(crate) fn path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// The functions that reach one driver without the loader, where the loader cannot be kept to it. Here it can.
pub(crate) fn load_alone(_driver: &Path) -> Option<DispatchTable> {
    None
}

/// Readies a new process for running a driver. Linux needs nothing for that.
pub(crate) fn prepare_worker() {}

/// Loads a library.
///
/// # Safety
/// The library's initialisers run.
pub(crate) unsafe fn open_library(library: &Path) -> Result<libloading::Library, libloading::Error> {
    // SAFETY: the caller vouches for the library.
    unsafe { libloading::Library::new(library) }
}

/// Loads a library, and fails at once if a symbol that it uses is missing.
///
/// # Safety
/// The library's initialisers run.
pub(crate) unsafe fn open_with_all_symbols(library: &Path) -> Result<libloading::Library, libloading::Error> {
    // SAFETY: the caller vouches for the library.
    unsafe { libloading::os::unix::Library::open(Some(library), libc::RTLD_NOW) }.map(Into::into)
}

/// Oclgrind's driver, which lies near the `oclgrind` on the search path.
pub(crate) fn oclgrind_library() -> Option<PathBuf> {
    let folders = std::env::var_os("PATH")?;
    let program =
        std::env::split_paths(&folders).map(|folder| folder.join("oclgrind")).find(|program| program.is_file())?;
    let prefix = program.canonicalize().ok()?.parent()?.parent()?.to_owned();
    let libraries = ["lib/oclgrind", "lib", "lib64"].map(|folder| prefix.join(folder).join("liboclgrind-rt-icd.so"));
    libraries.into_iter().find(|library| library.is_file())
}

/// A file for a worker's standard output.
pub(crate) fn printed_file(scratch: &Path) -> io::Result<File> {
    Ok(tempfile::Builder::new().append(true).tempfile_in(scratch)?.into_file())
}

/// Takes what kernels printed since the last time, up to `max` bytes, if standard output is a [`printed_file`].
pub(crate) fn take_printed(max: usize) -> Vec<u8> {
    use std::os::unix::fs::FileExt;
    // SAFETY: a null stream means all streams.
    unsafe { libc::fflush(std::ptr::null_mut()) };
    // SAFETY: standard output is open, and is not closed here.
    let output = std::mem::ManuallyDrop::new(unsafe { File::from_raw_fd(libc::STDOUT_FILENO) });
    let mut text = vec![0; output.metadata().map_or(0, |file| file.len() as usize).min(max)];
    if !text.is_empty() && output.read_exact_at(&mut text, 0).and_then(|()| output.set_len(0)).is_err() {
        text.clear();
    }
    text
}

/// Ends the process without running the driver's exit handlers, in which some drivers crash or hang.
pub(crate) fn exit_now() -> ! {
    // SAFETY: a null stream means all streams, and `_exit` is always sound.
    unsafe {
        libc::fflush(std::ptr::null_mut());
        libc::_exit(0)
    }
}

/// Writes a script that can be run.
pub fn write_script(path: &Path, text: &str) -> io::Result<()> {
    use std::os::unix::fs::PermissionsExt;
    std::fs::write(path, text)?;
    std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o700))
}

/// The path of the loader that workers use. The dynamic linker is asked, so none of the loader's code runs.
pub fn loader_path() -> Option<clreplay_format::Text> {
    let mut linker = std::process::Command::new(std::env::current_exe().ok()?);
    let listed = linker.env("LD_PRELOAD", LOADER).env("LD_TRACE_LOADED_OBJECTS", "1").output().ok()?.stdout;
    let listed = String::from_utf8_lossy(&listed);
    let path =
        listed.lines().find_map(|line| line.trim().strip_prefix(LOADER)?.strip_prefix(" => ")?.rsplit_once(" ("));
    path.map(|(path, _)| path.into())
}
