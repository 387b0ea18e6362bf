//! Reads which drivers are registered, from the places in which Khronos' loader looks.

use super::{display_adapters, wide};
use crate::platform::types::{Entry, absolute};
use clreplay_model::reasons::SetupFault;
use std::ffi::OsString;
use std::io;
use std::os::windows::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use windows_registry::{LOCAL_MACHINE, Type};

type GetPackages = unsafe extern "system" fn(*const u16, *mut u32, *mut *mut u16, *mut u32, *mut u16) -> u32;
type GetPackagePath = unsafe extern "system" fn(*const u16, *mut u32, *mut u16) -> u32;

const VENDORS: &str = r"SOFTWARE\Khronos\OpenCL\Vendors";

/// The package with Microsoft's driver on top of Direct3D 12.
const COMPATIBILITY_PACK: &str = "Microsoft.D3DMappingLayers_8wekyb3d8bbwe";

/// Those of the display adapters, of Microsoft's package, of the `Vendors` key, and of `OCL_ICD_FILENAMES`. A library
/// that is registered twice is given once.
pub(crate) fn entries() -> Vec<Entry> {
    let entry =
        |(subject, library): (String, PathBuf)| Entry { subject, library: Some(absolute(&library)), fault: None };
    let pack = compatibility_pack().map(|library| ("the OpenCL Compatibility Pack".to_owned(), library));
    let registered = display_adapters::drivers().into_iter().chain(pack).map(entry).chain(vendors());
    let mut seen = std::collections::BTreeSet::new();
    let is_new =
        |entry: &Entry| entry.library.as_ref().is_none_or(|it| seen.insert(it.to_string_lossy().to_lowercase()));
    registered.chain(Entry::of_listed_libraries()).filter(is_new).collect()
}

/// Each value is named after a library. One that is not the number 0 is turned off.
fn vendors() -> Vec<Entry> {
    let Ok(key) = LOCAL_MACHINE.open(VENDORS) else { return Vec::new() };
    let entries =
        key.values().into_iter().flatten().filter(|(library, _)| !library.is_empty()).map(|(library, value)| {
            let (subject, is_on) =
                (format!(r"{library} in HKLM\{VENDORS}"), value.ty() == Type::U32 && *value == [0; 4]);
            let library = is_on.then(|| absolute(library.as_ref()));
            Entry { subject, library, fault: (!is_on).then_some(SetupFault::DriverDisabled) }
        });
    entries.collect()
}

fn compatibility_pack() -> Option<PathBuf> {
    let (family, mut packages) = (wide(COMPATIBILITY_PACK), [null_mut(); 16]);
    let (mut names, mut folder) = ([0; 4096], [0; 1024]);
    let [mut count, mut names_length, mut length] = [packages.len(), names.len(), folder.len()].map(|it| it as u32);
    // SAFETY: these are the functions' signatures, and each list is as long as its call is told. The first call points
    // `packages` into `names`. A system without packages, such as Wine, lacks the functions.
    let is_found = unsafe {
        let system = libloading::Library::new("kernel32.dll").ok()?;
        let packages_of = system.get::<GetPackages>("GetPackagesByPackageFamily").ok()?;
        let path_of = system.get::<GetPackagePath>("GetPackagePathByFullName").ok()?;
        let (list, names) = (packages.as_mut_ptr(), names.as_mut_ptr());
        packages_of(family.as_ptr(), &mut count, list, &mut names_length, names) == 0
            && count > 0
            && path_of(packages[0], &mut length, folder.as_mut_ptr()) == 0
    };
    let folder = folder.split(|unit| *unit == 0).next().filter(|_| is_found)?;
    Some(Path::new(&OsString::from_wide(folder)).join(r"x64\OpenCLOn12.dll"))
}

/// Whether the user chose the drivers, so that no other may be used. No variable does that on Windows.
pub(crate) fn are_drivers_chosen() -> bool {
    false
}

/// The variables that have a process's loader load this driver, beside the registered ones. The loader of an elevated
/// process ignores them.
pub(crate) fn show_one_driver(driver: Option<&Path>, _scratch: &Path) -> io::Result<Vec<(&'static str, PathBuf)>> {
    Ok(Vec::from_iter(driver.map(|driver| ("OCL_ICD_FILENAMES", driver.to_owned()))))
}
