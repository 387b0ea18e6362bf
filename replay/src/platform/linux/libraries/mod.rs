//! Finds shared libraries and their dependencies as the dynamic linker does, without running any of them.

mod elf;
mod linker_cache;

pub(crate) use elf::Links;

use rustc_hash::FxHashSet;
use std::collections::VecDeque;
use std::env;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// Where the dynamic linker looks last.
const DEFAULT_FOLDERS: [&str; 4] = ["/lib64", "/usr/lib64", "/lib", "/usr/lib"];

/// The folders of `LD_LIBRARY_PATH`, as absolute paths, unless they begin with a token such as `$ORIGIN`.
pub(crate) fn library_path() -> Vec<PathBuf> {
    let list = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let is_token = |folder: &Path| folder.as_os_str().as_encoded_bytes().starts_with(b"$");
    let absolute = |folder: PathBuf| if is_token(&folder) { Some(folder) } else { std::path::absolute(folder).ok() };
    env::split_paths(&list).filter_map(absolute).collect()
}

/// The libraries that `ldconfig` found in the folders of `/etc/ld.so.conf`.
pub(super) fn cached() -> impl Iterator<Item = &'static Path> {
    linker_cache::entries().iter().map(|entry| entry.path.as_path())
}

/// The folders that this executable names. A package manager such as Spack or Nix puts the loader's there.
pub(super) fn own_folders() -> &'static [PathBuf] {
    static FOLDERS: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
        let links = env::current_exe().ok().and_then(|program| Links::read(&program).ok());
        links.map(|links| [links.rpath, links.runpath].concat()).unwrap_or_default()
    });
    &FOLDERS
}

/// The files that `dlopen` tries for a name, in its order. Some may be for another kind of processor.
pub(crate) fn candidates(name: &Path) -> Vec<PathBuf> {
    candidates_for(name, &[], own_folders()).collect()
}

fn candidates_for(name: &Path, rpath: &[PathBuf], runpath: &[PathBuf]) -> impl Iterator<Item = PathBuf> {
    let mut paths = Vec::new();
    if name.components().count() > 1 {
        paths.push(name.to_owned());
    } else {
        paths.extend(rpath.iter().chain(&library_path()).chain(runpath).map(|folder| folder.join(name)));
        let entries = linker_cache::entries().iter().filter(|entry| entry.name == name.as_os_str());
        paths.extend(entries.map(|entry| entry.path.clone()));
        let multiarch = format!("/usr/lib/{}-linux-gnu", env::consts::ARCH);
        paths.extend([&multiarch[..]].iter().chain(&DEFAULT_FOLDERS).map(|folder| Path::new(folder).join(name)));
    }
    paths.into_iter().filter(|path| path.is_file())
}

/// A library that can be loaded.
pub(super) struct Library {
    /// Where the dynamic linker finds it, which may be a symbolic link.
    pub path: PathBuf,
    pub links: Links,
}

/// A walk along `DT_NEEDED`, which gives each library once.
#[derive(Default)]
pub(crate) struct Dependencies {
    seen: FxHashSet<PathBuf>,
    /// The names that were found nowhere.
    missing: Vec<PathBuf>,
}

impl Dependencies {
    /// The names that a library needs, directly or not, and that are found nowhere.
    pub(crate) fn missing_for(name: &Path) -> Vec<PathBuf> {
        let mut walk = Self::default();
        walk.follow(name);
        walk.missing
    }

    /// The library that `dlopen` finds for this name, then all that it needs, less those that were given before.
    pub(super) fn follow(&mut self, name: &Path) -> Vec<Library> {
        // A name that is loaded already is not searched for again, wherever its second user would look.
        let mut names = FxHashSet::default();
        let mut found = Vec::new();
        let mut wanted = VecDeque::from([(name.to_owned(), Vec::new(), own_folders().to_vec())]);
        while let Some((name, inherited_rpath, runpath)) = wanted.pop_front() {
            if !names.insert(name.clone()) {
                continue;
            }
            let rpath = if runpath.is_empty() { &inherited_rpath[..] } else { &[] };
            let is_usable = |path: &PathBuf| self.seen.contains(path) || Links::read(path).is_ok();
            let Some(path) = candidates_for(&name, rpath, &runpath).find(is_usable) else {
                self.missing.push(name.clone());
                continue;
            };
            let is_new = self.seen.insert(path.clone());
            if let Some(links) = is_new.then(|| Links::read(&path).ok()).flatten() {
                let rpath = [&links.rpath[..], &inherited_rpath].concat();
                wanted.extend(links.needed.iter().map(|name| (name.clone(), rpath.clone(), links.runpath.clone())));
                found.push(Library { path, links });
            }
        }
        found
    }
}
