//! Finds the drivers at a path that the user names: a library, an `.icd` file, or a folder that holds either.
//!
//! The `.icd` file of a build folder or of an unpacked package names the place where the library would be installed.
//! Another version may lie there, so the folder's own library of that name goes first.

use crate::platform::icd_file::{self, is_icd};
use crate::platform::libraries::Links;
use crate::platform::{self, Entry, LIBRARY_FOLDERS, LIBRARY_PATH};
use crate::target::DriverFiles;
use clreplay_model::reasons::SetupFault;
use object::Object;
use std::collections::BTreeSet;
use std::env::consts::{ARCH, DLL_SUFFIX};
use std::path::{Path, PathBuf};
use walkdir::{DirEntry, WalkDir};

/// The most files that a folder may hold.
const MAX_FILES: usize = 500_000;

/// Where an installation keeps its `.icd` files.
const VENDORS: &str = "etc/OpenCL/vendors";

/// Each driver at this path. If there is none, the one entry has no library, and says why.
pub(super) fn entries(given: &Path) -> Vec<(Entry, DriverFiles)> {
    drivers(given).unwrap_or_else(|fault| {
        let entry = Entry { subject: given.display().to_string(), library: None, fault: Some(fault) };
        vec![(entry, DriverFiles { given: given.into(), ..DriverFiles::default() })]
    })
}

fn drivers(given: &Path) -> Result<Vec<(Entry, DriverFiles)>, SetupFault> {
    let path = dunce::canonicalize(given).map_err(|error| SetupFault::PathUnreadable(error.to_string()))?;
    let folder = if path.is_dir() { &path } else { path.parent().unwrap_or(&path) };
    let root = prefix_of(folder).or(path.is_dir().then_some(&path));
    let files = root.map(files_in).transpose()?.unwrap_or_default();
    let mut entries = Vec::new();
    for file in if path.is_dir() { drivers_among(&files, &path) } else { vec![&path] } {
        let own_prefix = file.parent().and_then(prefix_of);
        let entry = match is_icd(file) {
            true => {
                let is_built =
                    own_prefix.is_none() && (file.parent() != Some(folder) || !files.iter().all(|it| is_icd(it)));
                of_icd_file(file, &files, is_built, own_prefix.is_some())
            }
            false => Entry { subject: file.display().to_string(), library: Some(file.clone()), fault: None },
        };
        let library = entry.library.as_deref().filter(|library| library.is_absolute());
        let root = own_prefix.into_iter().chain(root).find(|root| library.is_some_and(|it| it.starts_with(root)));
        let library_folders = library.map(|library| library_folders(library, root)).unwrap_or_default();
        if std::env::join_paths(&library_folders).is_err() {
            return Err(SetupFault::PathWithSeparator(LIBRARY_PATH.into()));
        }
        // That prefix also holds the data of the user's other programs.
        let root = root.filter(|root| *root == path || !root.ends_with(".local")).map(Into::into);
        entries.push((entry, DriverFiles { given: given.into(), root, library_folders }));
    }
    let mut seen = BTreeSet::new();
    let real = |library: &PathBuf| dunce::canonicalize(library).unwrap_or_else(|_| library.clone());
    entries.retain(|(entry, _)| entry.library.as_ref().is_none_or(|library| seen.insert(real(library))));
    if entries.is_empty() { Err(SetupFault::PathWithoutDriver) } else { Ok(entries) }
}

/// The installation whose vendors folder this is, unless it is the system's.
fn prefix_of(folder: &Path) -> Option<&Path> {
    let prefix = folder.ancestors().nth(Path::new(VENDORS).components().count());
    prefix.filter(|prefix| folder.ends_with(VENDORS) && prefix.parent().is_some())
}

/// The `.icd` files and libraries in a folder, by name. Hidden folders, and links to folders, are left out.
fn files_in(folder: &Path) -> Result<Vec<PathBuf>, SetupFault> {
    let is_shown = |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    let mut files = Vec::new();
    for (count, entry) in WalkDir::new(folder).sort_by_file_name().into_iter().filter_entry(is_shown).enumerate() {
        match entry {
            _ if count > MAX_FILES => return Err(SetupFault::PathTooLarge(MAX_FILES)),
            Err(error) if error.depth() == 0 => return Err(SetupFault::PathUnreadable(error.to_string())),
            Ok(entry) if is_icd(entry.path()) || is_library_name(entry.path()) => files.push(entry.into_path()),
            _ => {}
        }
    }
    files.retain(|file| !file.is_dir());
    Ok(files)
}

/// As in `libpocl.so` and `libpocl.so.2.10.0`, but not in `libpocl.so.debug`.
fn is_library_name(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name.trim_end_matches(|it: char| it == '.' || it.is_ascii_digit()).ends_with(DLL_SUFFIX)
}

/// The `.icd` files that lie directly in `folder`, else all of them, else the libraries that are drivers.
fn drivers_among<'a>(files: &'a [PathBuf], folder: &Path) -> Vec<&'a PathBuf> {
    let tests: [&dyn Fn(&Path) -> bool; 3] =
        [&|file| is_icd(file) && file.parent() == Some(folder), &is_icd, &|file| is_driver(file).unwrap_or(false)];
    let passing = |test: &dyn Fn(&Path) -> bool| Vec::from_iter(files.iter().filter(|file| test(file)));
    tests.into_iter().map(passing).find(|found| !found.is_empty()).unwrap_or_default()
}

/// Whether a library has the function through which a loader reaches a driver, and is not itself a loader.
fn is_driver(library: &Path) -> Option<bool> {
    let name = library.file_name()?.to_string_lossy().to_lowercase();
    if name.trim_start_matches("lib").starts_with("opencl.") || Links::read(library).is_err() {
        return Some(false);
    }
    // SAFETY: a library is replaced, never changed in place. The dynamic linker relies on that too.
    let bytes = unsafe { memmap2::Mmap::map(&std::fs::File::open(library).ok()?) }.ok()?;
    let exports = object::File::parse(&bytes[..]).ok()?.exports().ok()?;
    Some(exports.iter().any(|export| export.name() == b"clGetExtensionFunctionAddress"))
}

/// A build folder must hold its library. An installation may lean on the system's, and a lone file may name any.
fn of_icd_file(file: &Path, files: &[PathBuf], is_in_build: bool, is_in_prefix: bool) -> Entry {
    let subject = file.display().to_string();
    let name = match icd_file::read(file) {
        (Some(name), _) => name,
        (None, fault) => return Entry { subject, library: None, fault },
    };
    let (named, shown) = (platform::path(&name), platform::path(&name).display().to_string());
    let beside = Some(file.with_file_name(named)).filter(|it| named.is_relative() && it.is_file());
    let is_systems = !is_in_prefix && file.parent().is_some_and(|folder| folder.ends_with(VENDORS));
    let (library, fault) = match beside.or_else(|| own_library(file, named, files).cloned()) {
        Some(own) => (Some(own), None),
        None if is_in_build => (None, Some(SetupFault::PathLacksLibrary(shown))),
        None if is_in_prefix || (named.is_relative() && !is_systems) => {
            (Some(named.into()), Some(SetupFault::PathLeft(shown)))
        }
        None => (Some(named.into()), None),
    };
    Entry { subject, library, fault }
}

/// The file of the name that an `.icd` file gives. Of several that can be loaded, it is the one that is meant, or else the nearest to that
/// file, or else the one whose folders are most like those that it names.
fn own_library<'a>(icd: &Path, named: &Path, files: &'a [PathBuf]) -> Option<&'a PathBuf> {
    let shared_start = |file: &Path| file.iter().zip(icd).take_while(|(a, b)| a == b).count();
    let shared_end = |file: &Path| file.iter().rev().zip(named.iter().rev()).take_while(|(a, b)| a == b).count();
    let alike = files.iter().filter(|file| file.file_name() == named.file_name());
    alike.rev().max_by_key(|file| (Links::read(file).is_ok(), *file == named, shared_start(file), shared_end(file)))
}

/// The library's own folder, then those in which its installation keeps libraries.
///
/// No other folder of an installation may be among them: it can hold a C library for cross-compiling.
fn library_folders(library: &Path, root: Option<&Path>) -> Vec<PathBuf> {
    let usual = || LIBRARY_FOLDERS.iter().map(|folder| folder.replace("ARCH", ARCH));
    let above = library.ancestors().skip(2).filter(|folder| usual().any(|usual| folder.ends_with(usual)));
    // The sandbox grants these folders, so no link may lead out of the installation.
    let within = |root: &Path, folder| dunce::canonicalize(root.join(folder)).ok().filter(|it| it.starts_with(root));
    let of_root = root.into_iter().flat_map(|root| usual().filter_map(move |folder| within(root, folder)));
    let mut folders = Vec::new();
    for folder in library.parent().into_iter().chain(above.take(1)).map(PathBuf::from).chain(of_root) {
        if folder.is_dir() && !folders.contains(&folder) {
            folders.push(folder);
        }
    }
    folders
}
