//! Gives the rest of this crate one interface to Linux and to Windows.

pub(crate) mod icd_file;
mod types;

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
use linux as system;

#[cfg(windows)]
mod windows;
#[cfg(windows)]
use windows as system;

pub(crate) use system::{
    BUILD_CACHE_VARIABLES, CACHE_VARIABLES, Channel, HostMemory, LIBRARY_FOLDERS, LIBRARY_PATH, LOADER, LOADER_ADVICE,
    LOADER_NAMES, LOADER_SHOWS_ONE_DRIVER, NO_DEVICE_ADVICE, Process, SYSTEM_NAME, are_drivers_chosen, confine,
    driver_files, end_with_parent, entries, exit_now, exit_status, files, gpu_file_fault, grants, inherited, libraries,
    load_alone, oclgrind_library, open_library, open_with_all_symbols, path, prepare_worker, printed_file,
    replace_process, show_one_driver, take_printed,
};
pub use system::{CONFINEMENT, end_group, identity, loader_path, sandbox_gaps, signal_of, start_group, write_script};
pub(crate) use types::{Activity, DispatchTable, Entry, GpuFileFault, NotLoadable, Start, Stream};
