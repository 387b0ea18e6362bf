//! Says why a driver gave no device, from what its worker saw and from the files on this machine.

use crate::driver::NoDevices;
use crate::platform::libraries::{self, Dependencies, Links};
use crate::platform::{GpuFileFault, NotLoadable, gpu_file_fault};
use crate::worker::Listing;
use clreplay_model::reasons::SetupFault;
use std::path::{Path, PathBuf};

const RENDER_NODES: &str = "/dev/dri/renderD*";

/// For a part of a library's name: the device files that the driver needs, and the variables that limit its devices.
const KNOWN_DRIVERS: [(&str, &[&str], &[&str]); 8] = [
    ("amdocl", &["/dev/kfd", RENDER_NODES], &["ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"]),
    ("igdrcl", &[RENDER_NODES], &["ZE_AFFINITY_MASK"]),
    ("nvidia", &["/dev/nvidiactl"], &["CUDA_VISIBLE_DEVICES"]),
    ("nvopencl", &["/dev/nvidiactl"], &["CUDA_VISIBLE_DEVICES"]),
    ("Rusticl", &[RENDER_NODES], &["RUSTICL_ENABLE"]),
    ("MesaOpenCL", &[RENDER_NODES], &[]),
    ("clvk", &[RENDER_NODES], &[]),
    ("pocl", &[], &["POCL_DEVICES"]),
];

/// Why the listing has no device; `None` if it has one. The driver's libraries are searched for in `own_folders` too.
pub(super) fn fault_of(library: &Path, own_folders: &[PathBuf], listing: &Listing) -> Option<SetupFault> {
    let name = library.display().to_string();
    Some(match listing {
        Listing::Devices(_) => return None,
        Listing::Died(how) => file_fault(library, own_folders).unwrap_or(SetupFault::StartFailed(how.clone())),
        Listing::Empty(NoDevices::NotLoaded(error)) => {
            file_fault(library, own_folders).unwrap_or(SetupFault::LibraryNotLoaded(error.clone()))
        }
        Listing::Empty(NoDevices::LacksFunction(function)) => SetupFault::NotAnIcd(name, function.clone()),
        Listing::Empty(NoDevices::PlatformRefused) => SetupFault::PlatformRefused,
        Listing::Empty(NoDevices::NoPlatform(status)) => {
            hardware_fault(&name).unwrap_or(SetupFault::NoPlatform(status.clone()))
        }
        Listing::Empty(NoDevices::EmptyPlatform(platform)) => {
            let is_enabled = std::env::var_os("RUSTICL_ENABLE").is_some_and(|drivers| !drivers.is_empty());
            if platform == "rusticl" && !is_enabled {
                return Some(SetupFault::RusticlNotEnabled);
            }
            hardware_fault(&name).unwrap_or(SetupFault::NoDevice(platform.clone()))
        }
    })
}

/// What the worker itself saw, with no conclusion drawn from files that it could not read.
pub(super) fn as_seen(listing: &Listing) -> String {
    match listing {
        Listing::Devices(_) => "it offers only its other devices".into(),
        Listing::Died(how) => how.clone(),
        Listing::Empty(NoDevices::NotLoaded(error)) => format!("it cannot be loaded: {error}"),
        Listing::Empty(NoDevices::EmptyPlatform(_)) => "its platform has no device".into(),
        Listing::Empty(_) => "it offers no platform".into(),
    }
}

/// What keeps the dynamic linker from loading the library, if its files show that.
fn file_fault(library: &Path, own_folders: &[PathBuf]) -> Option<SetupFault> {
    let candidates = libraries::candidates(library);
    let Some(first) = candidates.first() else {
        return Some(SetupFault::LibraryMissing(library.display().to_string()));
    };
    if candidates.iter().any(|path| Links::read(path).is_ok()) {
        let is_absent = |name: &PathBuf| !own_folders.iter().any(|folder| folder.join(name).exists());
        let missing = Dependencies::missing_for(library).into_iter().filter(is_absent);
        let missing: Vec<_> = missing.map(|it| it.display().to_string()).collect();
        let fault = SetupFault::DependencyMissing(library.display().to_string(), missing.join(" and "));
        return (!missing.is_empty()).then_some(fault);
    }
    let path = first.display().to_string();
    Some(match Links::read(first).err()? {
        NotLoadable::Unreadable(error) => SetupFault::LibraryUnreadable(path, error.to_string()),
        NotLoadable::Is32Bit => SetupFault::Library32Bit(path),
        NotLoadable::NotALibrary | NotLoadable::OtherProcessor => SetupFault::LibraryInvalid(path),
    })
}

/// What keeps a driver that loads from finding its hardware, if anything is known to.
fn hardware_fault(library: &str) -> Option<SetupFault> {
    let known = KNOWN_DRIVERS.iter().find(|(part, ..)| library.contains(part));
    let files = known.map_or(&["/dev/kfd", RENDER_NODES][..], |(_, files, _)| files);
    let setting = |name: &&str| Some(format!("{name}={}", std::env::var_os(name)?.display()));
    let variable = known.and_then(|(.., variables)| variables.iter().find_map(setting));
    match gpu_file_fault(files) {
        Some(GpuFileFault::Denied(file)) => Some(SetupFault::GpuFileDenied(file.display().to_string())),
        // An unknown driver may not be for a GPU at all.
        Some(GpuFileFault::Absent(file)) if known.is_some() => Some(SetupFault::GpuFileAbsent(file.into(), variable)),
        _ => variable.map(SetupFault::DeviceVariableSet),
    }
}
