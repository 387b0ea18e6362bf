//! Finds DLLs and their imports as Windows does, without running any of them.

use crate::platform::types::NotLoadable;
use libloading::os::windows::{LOAD_WITH_ALTERED_SEARCH_PATH, Library};
use object::read::pe::PeFile64;
use object::{FileKind, LittleEndian, pe};
use std::collections::BTreeSet;
use std::env;
use std::fs::File;
use std::path::{Path, PathBuf};

/// Loads a library as Khronos' loader does, so that its imports are searched for in its own folder first.
///
/// # Safety
/// The library's initialisers run.
pub(crate) unsafe fn open_library(library: &Path) -> Result<libloading::Library, libloading::Error> {
    // This has backslashes throughout, as the flag needs, and a prefix if it is too long to do without.
    let path = library.is_absolute().then(|| dunce::canonicalize(library).ok()).flatten();
    let flags = if path.is_some() { LOAD_WITH_ALTERED_SEARCH_PATH } else { 0 };
    // SAFETY: the caller vouches for the library.
    unsafe { Library::load_with_flags(path.as_deref().unwrap_or(library), flags) }.map(Into::into)
}

/// The folders of `PATH`, as absolute paths.
pub(crate) fn library_path() -> Vec<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).filter_map(|it| std::path::absolute(it).ok()).collect()
}

fn windows_folder() -> PathBuf {
    env::var_os("SystemRoot").map_or(r"C:\Windows".into(), PathBuf::from)
}

/// The files that `LoadLibrary` tries for a name, in its order. Some may be for another kind of processor.
pub(crate) fn candidates(name: &Path) -> Vec<PathBuf> {
    candidates_from(env::current_exe().ok().as_deref().and_then(Path::parent), name)
}

fn candidates_from(first: Option<&Path>, name: &Path) -> Vec<PathBuf> {
    let system = [windows_folder().join("System32"), windows_folder()];
    let folders = first.map(Path::to_owned).into_iter().chain(system).chain(library_path());
    let paths = if name.is_absolute() { vec![name.to_owned()] } else { folders.map(|it| it.join(name)).collect() };
    paths.into_iter().filter(|path| path.is_file()).collect()
}

/// The DLLs that a library imports as it loads.
pub(crate) struct Links {
    needed: Vec<String>,
}

impl Links {
    pub(crate) fn read(path: &Path) -> Result<Self, NotLoadable> {
        let file = File::open(path).map_err(NotLoadable::Unreadable)?;
        // SAFETY: an installed library is replaced, never changed in place.
        let bytes = unsafe { memmap2::Mmap::map(&file) }.map_err(|_| NotLoadable::NotALibrary)?;
        if matches!(FileKind::parse(&bytes[..]), Ok(FileKind::Pe32)) {
            return Err(NotLoadable::Is32Bit);
        }
        let image = PeFile64::parse(&bytes[..]).map_err(|_| NotLoadable::NotALibrary)?;
        if image.nt_headers().file_header.machine.get(LittleEndian) != pe::IMAGE_FILE_MACHINE_AMD64 {
            return Err(NotLoadable::OtherProcessor);
        }
        imports(&image).map(|needed| Self { needed }).map_err(|_| NotLoadable::NotALibrary)
    }
}

fn imports(image: &PeFile64) -> object::Result<Vec<String>> {
    let Some(table) = image.import_table()? else { return Ok(Vec::new()) };
    let names = table.descriptors()?.map(|import| table.name(import?.name.get(LittleEndian)));
    names.map(|name| Ok(String::from_utf8_lossy(name?).into())).collect()
}

/// A walk along imports, which stops at the system's own libraries.
#[derive(Default)]
pub(crate) struct Dependencies {
    found: BTreeSet<PathBuf>,
    /// The names that were found nowhere.
    missing: Vec<PathBuf>,
}

impl Dependencies {
    /// The names that a library needs, directly or not, and that are found nowhere.
    pub(crate) fn missing_for(name: &Path) -> Vec<PathBuf> {
        Self::of(name).missing
    }

    fn of(name: &Path) -> Self {
        let (mut walk, mut names, system) = (Self::default(), BTreeSet::new(), windows_folder().join("System32"));
        let mut unread = Vec::from_iter(candidates(name).into_iter().next());
        let folder = unread.first().and_then(|library| library.parent()).map(Path::to_owned);
        while let Some(library) = unread.pop() {
            for name in Links::read(&library).into_iter().flat_map(|links| links.needed) {
                // An API set is no file: Windows maps its name to one of its own libraries.
                let lower = name.to_lowercase();
                if lower.starts_with("api-ms-") || lower.starts_with("ext-ms-") || !names.insert(lower) {
                    continue;
                }
                match candidates_from(folder.as_deref(), name.as_ref()).into_iter().find(|it| Links::read(it).is_ok()) {
                    Some(path) if path.parent() == Some(&system) => _ = walk.found.insert(path),
                    Some(path) => unread.push(path),
                    None => walk.missing.push(name.into()),
                }
            }
            walk.found.insert(library);
        }
        walk
    }
}

/// The files of which one changes when these libraries, or any that they load, are upgraded or configured anew.
///
/// What a driver opens by itself lies beside it.
pub(crate) fn driver_files(driver: Option<&Path>, layers: &[PathBuf]) -> BTreeSet<PathBuf> {
    let driver = driver.unwrap_or(Path::new(super::LOADER));
    let named = [driver].into_iter().chain(layers.iter().map(PathBuf::as_path));
    let is_system = |folder: &Path| folder.as_os_str().eq_ignore_ascii_case(windows_folder().join("System32"));
    let folder = candidates(driver).first().and_then(|it| it.parent().filter(|it| !is_system(it)).map(Path::to_owned));
    let beside = folder.into_iter().flat_map(|folder| folder.read_dir()).flatten().flatten().map(|it| it.path());
    named.flat_map(|name| Dependencies::of(name).found).chain(beside).collect()
}
