//! The code of this crate that is specific to Windows.

mod channel;
mod command_line;
mod crashes;
mod dispatch;
mod display_adapters;
pub(crate) mod files;
mod host_memory;
mod identity;
mod job;
pub(crate) mod libraries;
mod printed;
mod process;
mod registered;
mod sandbox;

pub(crate) use channel::Channel;
pub(crate) use crashes::prepare_worker;
pub(crate) use dispatch::load_alone;
pub(crate) use host_memory::HostMemory;
pub use identity::identity;
pub(crate) use libraries::{driver_files, open_library, open_library as open_with_all_symbols};
pub(crate) use printed::{printed_file, take_printed};
pub(crate) use process::{Process, end_with_parent, exit_now, exit_status, inherited, replace_process};
pub use process::{end_group, signal_of, start_group};
pub(crate) use registered::{are_drivers_chosen, entries, show_one_driver};
pub use sandbox::sandbox_gaps;
pub(crate) use sandbox::{confine, grants};

use super::types::GpuFileFault;
use std::ffi::OsStr;
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// No `uname -s` prints this, so this executable is sent to no host.
pub(crate) const SYSTEM_NAME: &str = "Windows";

/// The loader's file name.
pub(crate) const LOADER: &str = "OpenCL.dll";

/// The names by which programs open it.
pub(crate) const LOADER_NAMES: &[&str] = &[LOADER];

/// What to do on a machine without a loader.
pub(crate) const LOADER_ADVICE: &str = "install the driver from your GPU's vendor, or Intel's CPU Runtime for OpenCL";

/// What to do on one without a device.
pub(crate) const NO_DEVICE_ADVICE: &str =
    "Install the driver from your GPU's vendor, or Intel's CPU Runtime for OpenCL";

/// What confines a worker, in words.
pub const CONFINEMENT: &str = "job object and restricted token, which leave your files readable and the network open";

/// Whether [`show_one_driver`] keeps the loader from the others. It always loads those in the registry.
pub(crate) const LOADER_SHOWS_ONE_DRIVER: bool = false;

/// The variable that lists where libraries are searched for.
pub(crate) const LIBRARY_PATH: &str = "PATH";

/// Where an installation or an unpacked package keeps its libraries.
pub(crate) const LIBRARY_FOLDERS: &[&str] = &["bin", r"Library\bin"];

/// The variables by which drivers choose where to write. The first two are for more than their built programs.
pub(crate) const CACHE_VARIABLES: [&str; 7] = [
    "TEMP",
    "TMP",
    "POCL_CACHE_DIR",
    "CUDA_CACHE_PATH",
    "MESA_SHADER_CACHE_DIR",
    "NEO_CACHE_DIR",
    "AMD_COMGR_CACHE_DIR",
];

/// Those that say only where built programs are kept.
pub(crate) const BUILD_CACHE_VARIABLES: &[&str] = CACHE_VARIABLES.split_at(2).1;

/// Bytes that are not UTF-8 give the empty path, which names no file.
pub(crate) fn path(bytes: &[u8]) -> &Path {
    Path::new(str::from_utf8(bytes).unwrap_or_default())
}

/// A driver reaches its GPU through the graphics kernel, which every user may call.
pub(crate) fn gpu_file_fault(_patterns: &[&'static str]) -> Option<GpuFileFault> {
    None
}

/// Oclgrind's driver, which lies near the `oclgrind.exe` on the search path, or where its installer puts it.
pub(crate) fn oclgrind_library() -> Option<PathBuf> {
    let folders = libraries::library_path().into_iter().filter(|folder| folder.join("oclgrind.exe").is_file());
    let installed = std::env::var_os("ProgramFiles").map(|folder| Path::new(&folder).join("Oclgrind"));
    let prefixes = folders.filter_map(|folder| folder.parent().map(Path::to_owned)).chain(installed);
    let within = |prefix: PathBuf| ["lib", "bin"].map(|folder| prefix.join(folder).join("oclgrind-rt-icd.dll"));
    prefixes.flat_map(within).find(|library| library.is_file())
}

/// Writes a script that can be run.
pub fn write_script(path: &Path, text: &str) -> io::Result<()> {
    std::fs::write(path, text)
}

/// The path of the loader that an app in this folder gets. None of its code runs.
pub fn loader_path() -> Option<clreplay_format::Text> {
    libraries::candidates(Path::new(LOADER)).first().map(|path| path.as_os_str().as_encoded_bytes().into())
}

/// Text as Windows takes it: UTF-16, with a zero at its end.
fn wide(text: impl AsRef<OsStr>) -> Vec<u16> {
    text.as_ref().encode_wide().chain([0]).collect()
}

/// The outcome of a call that returns a `BOOL`.
fn checked(succeeded: i32) -> io::Result<()> {
    if succeeded == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
