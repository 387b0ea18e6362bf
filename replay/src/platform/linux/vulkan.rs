//! Finds the Vulkan drivers, on which OpenCL drivers such as clvk run.

use std::env;
use std::path::{Path, PathBuf};

/// Each names manifests, or folders of them.
const MANIFEST_VARIABLES: [&str; 3] = ["VK_DRIVER_FILES", "VK_ICD_FILENAMES", "VK_ADD_DRIVER_FILES"];
/// Each names folders that may hold a `vulkan/icd.d`.
const FOLDER_VARIABLES: [&str; 4] = ["XDG_CONFIG_HOME", "XDG_CONFIG_DIRS", "XDG_DATA_HOME", "XDG_DATA_DIRS"];
const DEFAULT_FOLDERS: [&str; 4] = ["/etc/xdg", "/etc", "/usr/local/share", "/usr/share"];

/// What Vulkan's loader reads to find its drivers.
#[derive(Default)]
pub(super) struct VulkanDrivers {
    /// The `vulkan/icd.d` folders, and the manifests.
    pub manifests: Vec<PathBuf>,
    /// What the manifests name: paths, or names to search for.
    pub libraries: Vec<PathBuf>,
}

pub(super) fn drivers() -> VulkanDrivers {
    let listed = |names: &[&str]| -> Vec<PathBuf> {
        names.iter().filter_map(env::var_os).flat_map(|list| Vec::from_iter(env::split_paths(&list))).collect()
    };
    let parents = listed(&FOLDER_VARIABLES).into_iter().chain(DEFAULT_FOLDERS.map(PathBuf::from));
    let mut found = VulkanDrivers::default();
    for place in parents.map(|parent| parent.join("vulkan/icd.d")).chain(listed(&MANIFEST_VARIABLES)) {
        let inside = place.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        for manifest in inside.chain([place.clone()]) {
            if let Some(library) = library_of(&manifest) {
                found.libraries.push(library);
                found.manifests.push(manifest);
            }
        }
        found.manifests.extend(place.ends_with("icd.d").then_some(place));
    }
    found
}

fn library_of(manifest: &Path) -> Option<PathBuf> {
    manifest.extension().filter(|extension| *extension == "json" && manifest.is_file())?;
    let fields: serde_json::Value = serde_json::from_slice(&std::fs::read(manifest).ok()?).ok()?;
    let library = fields["ICD"]["library_path"].as_str()?;
    Some(if library.contains('/') { manifest.parent()?.join(library) } else { library.into() })
}
