//! Reads which drivers are registered, from the places in which loaders look.

use crate::platform::icd_file::{self, is_icd};
use crate::platform::types::{Entry, absolute};
use clreplay_model::reasons::SetupFault;
use std::io;
use std::path::{Path, PathBuf};

/// The folder of `.icd` files.
const VENDORS: &str = "/etc/OpenCL/vendors";

/// Those of the vendors folder, then those of `OCL_ICD_FILENAMES`.
pub(crate) fn entries() -> Vec<Entry> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
    let system = variable("OPENCL_VENDOR_PATH").map_or(VENDORS.into(), PathBuf::from);
    let mut entries = match variable("OCL_ICD_VENDORS").map(PathBuf::from) {
        None if system == Path::new(VENDORS) && !system.exists() => Vec::new(),
        None => of_folder(&system),
        Some(folder) if folder.is_dir() => of_folder(&folder),
        Some(file) if is_icd(&file) && system.join(&file).exists() => vec![of_file(&system.join(file))],
        Some(file) if is_icd(&file) => vec![of_file(&file)],
        Some(library) if library.is_file() || library.to_string_lossy().contains(".so") => {
            vec![Entry::of_variable("OCL_ICD_VENDORS", &library)]
        }
        Some(folder) => of_folder(&folder),
    };
    entries.extend(Entry::of_listed_libraries());
    entries
}

/// Whether the user chose the vendors folder, so that no other driver may be used.
pub(crate) fn are_drivers_chosen() -> bool {
    std::env::var_os("OCL_ICD_VENDORS").is_some_and(|value| !value.is_empty())
}

/// Has a process's loader load this driver alone, or none, through a folder that is made in `scratch`. A folder is the
/// one form that all loaders take, and CUDA's needs the slash.
pub(crate) fn show_one_driver(driver: Option<&Path>, scratch: &Path) -> io::Result<Vec<(&'static str, PathBuf)>> {
    let vendors = scratch.join("vendors/");
    std::fs::create_dir(&vendors)?;
    if let Some(driver) = driver {
        std::fs::write(vendors.join("driver.icd"), [driver.as_os_str().as_encoded_bytes(), b"\n"].concat())?;
    }
    Ok(vec![("OCL_ICD_VENDORS", vendors)])
}

fn of_folder(folder: &Path) -> Vec<Entry> {
    match folder.read_dir() {
        Ok(listing) => {
            let mut files: Vec<_> = listing.flatten().map(|entry| entry.path()).filter(|path| is_icd(path)).collect();
            files.sort();
            files.iter().map(|file| of_file(file)).collect()
        }
        Err(error) => {
            let fault = Some(SetupFault::VendorsUnreadable(error.to_string()));
            vec![Entry { subject: folder.display().to_string(), library: None, fault }]
        }
    }
}

fn of_file(file: &Path) -> Entry {
    let (name, fault) = icd_file::read(file);
    Entry { subject: file.display().to_string(), library: name.map(|name| absolute(super::path(&name))), fault }
}
