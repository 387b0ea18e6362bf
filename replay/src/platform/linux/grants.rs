//! Works out which files, beyond the system's, a confined worker must read to run a driver.
//!
//! The less certain it is that a library is used, the less round it is granted:
//!
//! 1. What the user named, such as the driver or a layer: its folder, and its installation.
//! 2. What those need through `DT_NEEDED`: its installation, unless that is the home folder or `~/.local`.
//! 3. What any of them might `dlopen`: the library's own file, and the folders in which drivers keep data.

use super::libraries::{self, Dependencies, Library};
use super::{LOADER, vulkan};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;
use std::env;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, PoisonError};

/// Always granted. On NixOS and Guix the store is what `/usr` is elsewhere.
pub(super) const SYSTEM_FOLDERS: [&str; 11] = [
    "/usr",
    "/lib",
    "/lib32",
    "/lib64",
    "/bin",
    "/sbin",
    "/sys",
    "/nix/store",
    "/gnu/store",
    "/run/opengl-driver",
    "/run/udev/data",
];

/// The parts of an installation, beside `lib`, in which drivers keep their compilers and headers.
const COMPILER_PARTS: [&str; 5] = ["bin", "libexec", "include", "llvm/bin", "llvm/lib"];

/// The parts of an installation that hold only drivers' data.
const DATA_PARTS: [&str; 7] =
    ["amdgcn/bitcode", "lib/clang", "share/pocl", "share/clc", "share/libdrm", "share/drirc.d", ".info/version"];

/// Whether granting the folder would grant the user's home, or a folder that everybody's files share.
pub(super) fn exposes_private_files(folder: &Path, home: Option<&Path>) -> bool {
    let shared = ["/home", "/root", "/tmp", "/var/tmp", "/var/lib", "/dev/shm", "/mnt", "/media", "/etc"];
    home.into_iter().chain(shared.map(Path::new)).any(|private| private.starts_with(folder))
}

/// What a worker must read to load these libraries, each a path or a name to search for. A folder among them is granted whole.
pub(crate) fn grants(named: Vec<PathBuf>) -> Vec<PathBuf> {
    // A command starts many workers for one driver.
    static KNOWN: LazyLock<Mutex<FxHashMap<Vec<PathBuf>, Vec<PathBuf>>>> = LazyLock::new(Mutex::default);
    let known = || KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    let earlier = known().get(&named).cloned();
    earlier.unwrap_or_else(|| {
        let paths = Grants::for_libraries(&named);
        known().insert(named, paths.clone());
        paths
    })
}

/// The files of which one changes when these libraries, or any that they load, are upgraded or configured anew.
///
/// What a library opens by itself lies beside it, or is the system's. Installing any of those rewrites `ld.so.cache`.
pub(crate) fn driver_files(driver: Option<&Path>, layers: &[PathBuf]) -> BTreeSet<PathBuf> {
    let driver = driver.unwrap_or(Path::new(LOADER));
    let mut dependencies = Dependencies::default();
    let named = [driver].into_iter().chain(layers.iter().map(PathBuf::as_path));
    let linked = named.flat_map(|name| dependencies.follow(name)).map(|library| library.path);

    let home = env::home_dir().and_then(|home| home.canonicalize().ok());
    let folder =
        libraries::candidates(driver).first().and_then(|it| Some(it.canonicalize().ok()?.parent()?.to_owned()));
    let own_folder = folder.filter(|folder| !is_in_system(folder) && !exposes_private_files(folder, home.as_deref()));
    let beside = own_folder.into_iter().flat_map(|folder| folder.read_dir()).flatten().flatten().map(|it| it.path());
    linked.chain(beside).chain(["/etc/ld.so.cache", "/etc/clvk.conf", "/etc/drirc"].map(PathBuf::from)).collect()
}

#[derive(Default)]
struct Grants {
    home: Option<PathBuf>,
    paths: BTreeSet<PathBuf>,
    dependencies: Dependencies,
    /// Folders in which `dlopen` may look, whose libraries are still to be granted.
    unlisted: Vec<PathBuf>,
}

impl Grants {
    fn for_libraries(named: &[PathBuf]) -> Vec<PathBuf> {
        let mut grants = Self { home: env::home_dir().and_then(|home| home.canonicalize().ok()), ..Self::default() };
        let listed = |name| Vec::from_iter(env::split_paths(&env::var_os(name).unwrap_or_default()));
        for folder in listed("LD_LIBRARY_PATH").iter().filter(|folder| folder.is_absolute()) {
            grants.add_named(folder);
        }
        // A relative path means nothing in the worker's own folder, and would grant the user's working folder.
        let is_name_or_absolute = |name: &&PathBuf| name.is_absolute() || name.components().count() == 1;
        for name in named.iter().chain(&listed("LD_PRELOAD")).filter(is_name_or_absolute) {
            if name.is_absolute() && name.is_dir() {
                grants.add_named(name);
                continue;
            }
            libraries::candidates(name).iter().take(1).for_each(|path| grants.add_named(path));
            for library in grants.dependencies.follow(name) {
                grants.add_needed(&library.path);
                grants.add_library(library);
            }
        }
        let vulkan = vulkan::drivers();
        grants.paths.extend(vulkan.manifests);
        grants.paths.extend(env::var_os("CLVK_CONFIG_FILE").map(PathBuf::from).filter(|path| path.is_file()));
        libraries::cached().filter(|path| may_lie_outside_system(path)).for_each(|path| grants.add_optional(path));
        for name in vulkan.libraries.iter().map(PathBuf::as_path).chain([Path::new(LOADER)]) {
            grants.add_optional(name);
        }
        grants.unlisted.extend(libraries::library_path().into_iter().chain(libraries::own_folders().to_vec()));
        grants.add_unlisted();
        grants.without_overlaps()
    }

    fn is_private(&self, folder: &Path) -> bool {
        exposes_private_files(folder, self.home.as_deref())
    }

    /// `path` is a library, or a folder of libraries.
    fn add_named(&mut self, path: &Path) {
        let Ok(path) = path.canonicalize() else { return };
        self.paths.extend(path.ancestors().take(if path.is_dir() { 1 } else { 2 }).map(Path::to_owned));
        if let Some((lib, prefix)) = lib_and_prefix(&path) {
            self.paths.insert(lib.to_owned());
            if !self.is_private(prefix) {
                self.add_installation(prefix);
            }
        }
    }

    fn add_needed(&mut self, path: &Path) {
        let Ok(path) = path.canonicalize() else { return };
        let is_users_own = |prefix: &Path| self.is_private(prefix) || prefix.ends_with(".local");
        let Some((lib, prefix)) = lib_and_prefix(&path).filter(|(_, prefix)| !is_users_own(prefix)) else { return };
        self.paths.insert(lib.to_owned());
        self.add_installation(prefix);
        // The data of `libhwloc.so.15` lies in `share/hwloc`.
        let name = path.file_name().and_then(|name| name.to_str()?.strip_prefix("lib")?.split_once(".so"));
        self.paths.extend(name.filter(|(name, _)| !name.is_empty()).map(|(name, _)| prefix.join("share").join(name)));
    }

    fn add_installation(&mut self, prefix: &Path) {
        self.paths.insert(prefix.join(format!("{}-conda-linux-gnu", env::consts::ARCH)));
        self.paths.extend(COMPILER_PARTS.iter().chain(&DATA_PARTS).map(|part| prefix.join(part)));
    }

    fn add_optional(&mut self, name: &Path) {
        self.dependencies.follow(name).into_iter().for_each(|library| self.add_library(library));
    }

    fn add_library(&mut self, Library { path, links }: Library) {
        self.unlisted.extend(links.rpath.into_iter().chain(links.runpath));
        // Homebrew and Spack link a package's files into a common prefix, and a library may look in either.
        for path in path.canonicalize().into_iter().chain([path]) {
            if let Some((_, prefix)) = lib_and_prefix(&path) {
                self.paths.extend(DATA_PARTS.map(|part| prefix.join(part)));
            }
            self.unlisted.extend(path.parent().map(Path::to_owned));
            self.paths.insert(path);
        }
    }

    fn add_unlisted(&mut self) {
        let mut listed = FxHashSet::default();
        while let Some(folder) = self.unlisted.pop() {
            let Some(folder) = listed.insert(folder.clone()).then(|| folder.canonicalize().ok()).flatten() else {
                continue;
            };
            if is_in_system(&folder) || self.is_private(&folder) {
                continue;
            }
            for entry in folder.read_dir().into_iter().flatten().flatten() {
                if entry.file_name().to_string_lossy().contains(".so") {
                    self.add_optional(&entry.path());
                }
            }
        }
    }

    /// The paths that exist, less those that are private and those that lie in another.
    fn without_overlaps(&self) -> Vec<PathBuf> {
        let real: BTreeSet<_> = self.paths.iter().filter_map(|path| path.canonicalize().ok()).collect();
        let mut kept: Vec<PathBuf> = Vec::new();
        for path in real.into_iter().filter(|path| !is_in_system(path) && !self.is_private(path)) {
            // A folder sorts just before all that it holds.
            if !kept.last().is_some_and(|folder| path.starts_with(folder)) {
                kept.push(path);
            }
        }
        kept
    }
}

fn is_in_system(path: &Path) -> bool {
    SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder))
}

/// It costs one system call, since a system has thousands of libraries.
fn may_lie_outside_system(library: &Path) -> bool {
    !is_in_system(library) || library.read_link().is_ok_and(|target| target.components().count() > 1)
}

/// The nearest `lib` that a path lies in, and the folder above that.
fn lib_and_prefix(path: &Path) -> Option<(&Path, &Path)> {
    let lib = path.ancestors().find(|folder| folder.ends_with("lib") || folder.ends_with("lib64"))?;
    Some((lib, lib.parent()?))
}
