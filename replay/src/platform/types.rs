//! The types that both systems take and give.

use clreplay_format::DISPATCH_SLOTS;
use clreplay_model::reasons::SetupFault;
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter};
use std::path::{Path, PathBuf};

/// The addresses of OpenCL's core functions, in the order of `cl_khr_icd`.
pub(crate) type DispatchTable = [usize; DISPATCH_SLOTS];

/// Where one of a new process's standard streams leads.
pub(crate) enum Stream {
    /// Where this process's own does.
    Inherited,
    Null,
    File(File),
    Reader(PipeReader),
    Writer(PipeWriter),
}

/// How to start a process, beyond its command.
pub(crate) struct Start<'a> {
    /// Its input, output and errors.
    pub streams: [Stream; 3],
    /// Files that it inherits, whose numbers become its last arguments.
    pub files: Vec<&'a File>,
    /// Whether it uses the terminal, and so gets Ctrl-C.
    pub on_terminal: bool,
    /// If it is to be confined, the folders in which it may write. Windows confines a process as it starts.
    #[cfg_attr(target_os = "linux", expect(dead_code, reason = "a worker confines itself"))]
    pub writable: Option<Vec<PathBuf>>,
}

/// What a process is doing.
#[derive(Clone, Copy)]
pub(crate) struct Activity {
    /// Whether its main thread waits for something other than a processor or the disk.
    pub is_asleep: bool,
    /// What all its threads have used, in clock ticks.
    pub processor_time: u64,
}

/// One place at which a driver is registered: an `.icd` file, a registry value, or a part of a variable.
pub(crate) struct Entry {
    /// That place, in words.
    pub subject: String,
    /// A path, or a name to search for. There is none if the place gives none.
    pub library: Option<PathBuf>,
    /// What is wrong with it.
    pub fault: Option<SetupFault>,
}

impl Entry {
    pub(super) fn of_variable(name: &str, library: &Path) -> Self {
        Self { subject: format!("{} in {name}", library.display()), library: Some(absolute(library)), fault: None }
    }

    /// Those of `OCL_ICD_FILENAMES`. Khronos' loader takes them first. They come last here, so that setting the
    /// variable changes no device's index.
    pub(super) fn of_listed_libraries() -> Vec<Self> {
        let listed = std::env::var_os("OCL_ICD_FILENAMES").unwrap_or_default();
        let libraries = std::env::split_paths(&listed).filter(|library| !library.as_os_str().is_empty());
        libraries.map(|library| Self::of_variable("OCL_ICD_FILENAMES", &library)).collect()
    }
}

/// A relative path must still hold in the worker's own folder. A bare name is searched for.
pub(super) fn absolute(library: &Path) -> PathBuf {
    let path = library.components().nth(1).and_then(|_| std::path::absolute(library).ok());
    path.unwrap_or_else(|| library.to_owned())
}

/// Why this process cannot load a file.
pub(crate) enum NotLoadable {
    Unreadable(io::Error),
    NotALibrary,
    Is32Bit,
    OtherProcessor,
}

/// Why a driver cannot reach a GPU.
#[cfg_attr(windows, expect(dead_code, reason = "GPUs have no device files"))]
pub(crate) enum GpuFileFault {
    /// No file matches this pattern.
    Absent(&'static str),
    /// The user may not open this one.
    Denied(PathBuf),
}
