//! The folder in which a user edits a trace's sources.
//!
//! A path holds a hash of the original text, and is matched by that alone: `blur-1a2b3c4d.cl` for a program,
//! `include/5e6f7a8b/filter.h` for an included file or a header. So a folder fits every trace that has those texts.

use super::{Source, gather, modules};
use clreplay_format::{Damage, Text, Trace, block_hash, is_portable_file_name};
use clreplay_model::readable_kernel_name;
use clreplay_source::{BuildOptions, ParsedProgram, SpirvModule};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// The longest part of a file's name that comes from a trace.
const MAX_NAME: usize = 64;

/// Why a folder of sources cannot be written or read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file or folder cannot be accessed.
    #[error("cannot access {}: {}", .0.display(), .1)]
    Io(PathBuf, io::Error),
    /// Two files are different edits of one text.
    #[error("{} and {} are different edits of the same source; move one of them out", .0.display(), .1.display())]
    TwoEdits(PathBuf, PathBuf),
    /// An edit has brought in zero bytes. A compiler would stop reading at the first, and the driver get the blame.
    #[error("{} contains NUL bytes, as UTF-16 text does; save it as UTF-8", .0.display())]
    ZeroBytes(PathBuf),
    /// The trace cannot be read.
    #[error(transparent)]
    Damage(#[from] Damage),
}

/// The hash of a text as it appears in a path.
fn short_hash(text: &[u8]) -> String {
    format!("{:08x}", block_hash(text) as u32)
}

/// The last part of a path from a trace, as a name that is safe on any system.
fn file_name(path: &[u8]) -> String {
    let last = path.rsplit(|byte| b"/\\".contains(byte)).next().unwrap_or_default();
    let safe = |c: char| if c.is_alphanumeric() || "._-".contains(c) { c } else { '_' };
    let name: String = String::from_utf8_lossy(last).chars().map(safe).take(MAX_NAME).collect();
    let name = name.strip_suffix('.').map_or(name.clone(), |start| format!("{start}_"));
    if name.starts_with(['.', '-']) || !is_portable_file_name(name.as_bytes()) { format!("_{name}") } else { name }
}

/// A kernel's name without namespaces and template arguments, as a file's name.
fn bare_name(kernel: &Text) -> String {
    let name = readable_kernel_name(&kernel.lossy()).into_owned();
    let qualified = name.split(['<', '(', '{']).next().unwrap_or_default().trim_end_matches(':');
    file_name(qualified.rsplit("::").next().unwrap_or_default().as_bytes())
}

impl Source {
    /// Its place in a folder of sources.
    pub fn path(&self) -> PathBuf {
        let hash = short_hash(&self.text);
        if let Some(path) = self.included_as.first() {
            return ["include".into(), hash, file_name(path)].iter().collect();
        }
        if SpirvModule::is_module(&self.text) {
            let kernel = self.kernels.first().map_or("module".into(), bare_name);
            return format!("{kernel}-{hash}.spv").into();
        }
        let defined =
            || Some(file_name(ParsedProgram::parse(&self.text, &BuildOptions::default()).ok()?.kernels().first()?));
        let kernel = self.kernels.first().map(|name| file_name(name)).or_else(defined);
        format!("{}-{hash}.cl", kernel.as_deref().unwrap_or("program")).into()
    }

    /// Writes it into `folder`. Gives its path, and whether an edit that was there already was kept instead.
    pub fn write(&self, folder: &Path) -> Result<(PathBuf, bool), Error> {
        let path = folder.join(self.path());
        let write = || {
            let parent = path.parent().unwrap_or(folder);
            for link in parent.ancestors().take_while(|it| *it != folder).filter(|it| it.is_symlink()) {
                if !link.canonicalize()?.starts_with(folder.canonicalize()?) {
                    return Err(io::Error::other("a symbolic link leads out of the folder"));
                }
            }
            fs::create_dir_all(parent)?;
            match fs::File::create_new(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                    Ok(normalized(&fs::read(&path)?) != normalized(&self.text))
                }
                file => file?.write_all(&self.text).map(|()| false),
            }
        };
        let kept = write().map_err(|error| Error::Io(path.clone(), error))?;
        Ok((path, kept))
    }
}

/// The edits that a user made in a folder of sources.
#[derive(Clone, Debug, Default)]
pub struct Edits {
    /// Each text that was changed: the original, and what it is now.
    pub texts: Vec<(Text, Text)>,
    /// The files that hold those changes, in the same order.
    pub files: Vec<PathBuf>,
    /// The files that match no program of this trace.
    pub unmatched: Vec<PathBuf>,
}

/// Reads a folder of sources back. Line endings and a byte-order mark alone are no edit.
pub fn edits(trace: &Trace, folder: &Path) -> Result<Edits, Error> {
    let (sources, modules) = (gather(trace)?.texts, modules(trace)?);
    let originals: BTreeMap<_, _> = sources.iter().map(|source| (short_hash(&source.text), source)).collect();
    let mut edits = Edits::default();
    for path in files_under(folder)? {
        let Some(original) = original_of(&path, &originals) else {
            // A module cannot be edited, so one that is as it was extracted needs no mention.
            let is_module = path.extension().is_some_and(|it| it == "spv");
            if !is_module || !fs::read(&path).is_ok_and(|bytes| modules.iter().any(|module| *module.text == bytes)) {
                edits.unmatched.push(path);
            }
            continue;
        };
        let edited = Text(normalized(&fs::read(&path).map_err(|error| Error::Io(path.clone(), error))?));
        let zeros = |text: &[u8]| text.iter().filter(|byte| **byte == 0).count();
        if zeros(&edited) > zeros(&original.text) {
            return Err(Error::ZeroBytes(path));
        }
        match edits.texts.iter().position(|(text, _)| *text == original.text) {
            _ if *edited == normalized(&original.text) => {}
            Some(at) if edits.texts[at].1 != edited => return Err(Error::TwoEdits(edits.files.swap_remove(at), path)),
            Some(_) => {}
            None => {
                edits.texts.push((original.text.clone(), edited));
                edits.files.push(path);
            }
        }
    }
    Ok(edits)
}

fn original_of<'a>(path: &Path, originals: &BTreeMap<String, &'a Source>) -> Option<&'a Source> {
    let name = path.file_name()?.to_str()?;
    let as_program = || originals.get(&name.strip_suffix(".cl")?.rsplit('-').next()?.to_ascii_lowercase());
    let as_include = || {
        let source = originals.get(&path.parent()?.file_name()?.to_str()?.to_ascii_lowercase())?;
        // Earlier versions gave a file that is named like a device no underscore.
        let is_named = |path: &Text| [name, &format!("_{name}")].contains(&&file_name(path)[..]);
        source.included_as.iter().any(is_named).then_some(source)
    };
    as_include().or_else(as_program).copied()
}

/// The files in a folder and below it, except the hidden ones that editors and version control keep.
fn files_under(folder: &Path) -> Result<BTreeSet<PathBuf>, Error> {
    let (mut folders, mut files) = (vec![folder.to_owned()], BTreeSet::new());
    while let Some(folder) = folders.pop() {
        let entries = fs::read_dir(&folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        for entry in entries.map_err(|error| Error::Io(folder, error))? {
            match entry.file_type() {
                _ if entry.file_name().as_encoded_bytes().starts_with(b".") => {}
                Ok(kind) if kind.is_dir() => folders.push(entry.path()),
                _ => drop(files.insert(entry.path())),
            }
        }
    }
    Ok(files)
}

/// The text without a byte-order mark, and with Unix line endings.
fn normalized(text: &[u8]) -> Vec<u8> {
    let lines = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).split_inclusive(|&byte| byte == b'\n');
    let parts = lines.flat_map(|line| line.strip_suffix(b"\r\n").map_or([line, b""], |line| [line, b"\n"]));
    parts.flatten().copied().collect()
}

#[cfg(test)]
mod tests {
    use super::file_name;

    #[test]
    fn a_name_is_never_a_device_a_stream_or_another_folder() {
        let paths = [r"C:\a b\filter.h", "/src/aux.h", r"..\CON", "C:x.h:stream", r"a\..", "a.", "", "COM¹.h"];
        let names = ["filter.h", "_aux.h", "_CON", "C_x.h_stream", "_._", "a_", "_", "_COM¹.h"];
        assert_eq!(paths.map(|path| file_name(path.as_bytes())), names);
    }
}
