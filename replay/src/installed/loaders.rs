//! Describes the OpenCL loaders on the library path.

use crate::platform::libraries::{self, Links};
use crate::platform::{self, LOADER_NAMES};
use crate::worker::run_apart;
use std::error::Error;
use std::ffi::{CStr, c_char};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

/// `clGetICDLoaderInfoOCLICD`, from `cl_loader_info`.
type GetLoaderInfo = unsafe extern "C" fn(u32, usize, *mut u8, *mut usize) -> i32;
type GetAddress = unsafe extern "C" fn(*const c_char) -> Option<GetLoaderInfo>;

const CL_ICDL_OCL_VERSION: u32 = 1;
const CL_ICDL_VERSION: u32 = 2;
const CL_ICDL_NAME: u32 = 3;
const CL_ICDL_VENDOR: u32 = 4;

/// A `libOpenCL` or an `OpenCL.dll`.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct Loader {
    /// Its file.
    pub path: String,
    /// What it says of itself, if it says anything.
    pub version: Option<String>,
    /// Whether it can load layers.
    pub layers: bool,
}

impl Loader {
    /// All that an app could get, in the dynamic linker's order. Each is loaded in a process of its own: the running
    /// executable, whose arguments `loader-version PATH` must lead to [`Self::version_of`].
    pub fn all(timeout: Duration) -> Vec<Self> {
        let mut files: Vec<PathBuf> = Vec::new();
        for path in LOADER_NAMES.iter().flat_map(|name| libraries::candidates(Path::new(name))) {
            let file = dunce::canonicalize(&path).unwrap_or(path);
            if !files.contains(&file) && Links::read(&file).is_ok() {
                files.push(file);
            }
        }
        files.iter().map(|file| Self::of(file, timeout)).collect()
    }

    fn of(file: &Path, timeout: Duration) -> Self {
        // A loader with layers must look this function up in each.
        let layers = std::fs::read(file).is_ok_and(|bytes| bytes.windows(11).any(|text| text == b"clInitLayer"));
        Self { path: file.display().to_string(), version: ask_version(file, timeout), layers }
    }

    /// Loads a loader into this process, and gives its name and versions.
    pub fn version_of(file: &Path) -> Result<String, Box<dyn Error + Send + Sync>> {
        // SAFETY: running the loader is this process's purpose. It is never unloaded.
        let loader = Box::leak(Box::new(unsafe { platform::open_library(file) }?));
        // SAFETY: this is the signature that OpenCL gives the name, and the argument is a C string.
        let get_info =
            unsafe { loader.get::<GetAddress>("clGetExtensionFunctionAddress")?(c"clGetICDLoaderInfoOCLICD".as_ptr()) };
        let get_info = get_info.ok_or("the loader does not tell its version")?;
        let [name, version, vendor, opencl] =
            [CL_ICDL_NAME, CL_ICDL_VERSION, CL_ICDL_VENDOR, CL_ICDL_OCL_VERSION].map(|query| {
                let mut text = [0; 256];
                // SAFETY: the buffer is as large as the call is told.
                unsafe { get_info(query, text.len(), text.as_mut_ptr(), std::ptr::null_mut()) };
                CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy().into_owned()
            });
        Ok(format!("{name} {version} by {vendor}, {opencl}"))
    }
}

fn ask_version(file: &Path, timeout: Duration) -> Option<String> {
    let no_drivers = tempfile::tempdir().ok()?;
    let mut command = Command::new(std::env::current_exe().ok()?);
    command.arg("loader-version").arg(file).envs(platform::show_one_driver(None, no_drivers.path()).ok()?);
    command.env_remove("OCL_ICD_FILENAMES").env_remove("OPENCL_LAYERS");
    let (status, said) = run_apart(command, no_drivers.path(), timeout).ok()?;
    status?.success().then(|| said.lossy().lines().last().map(String::from))?
}
