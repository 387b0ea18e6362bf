//! Writes the files beside the program, each distinct one once.

use super::file_contents::FileContents;
use super::patches::{Bases, MemoryPlace};
use super::{Error, syntax};
use clreplay_format::{Blob, Trace, block_hash};
use rustc_hash::FxHashMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::rc::Rc;

/// A small trace can claim contents of any size, by repeating a block.
pub(super) const MAX_BYTES: u64 = 64 << 30;

/// What tells files apart. Computed bytes are not kept.
#[derive(PartialEq, Eq, Hash)]
enum FileKey {
    Contents(Rc<FileContents>),
    Hash(u128),
}

/// A file of an export.
#[derive(Debug, serde::Serialize)]
pub struct Written {
    /// Its path in the folder. No name comes from the trace unfiltered.
    pub file: String,
    /// Its size.
    pub bytes: u64,
}

pub(super) struct ExportFiles<'a> {
    trace: &'a Trace,
    folder: &'a Path,
    /// The name of each file, as a C string.
    names: FxHashMap<FileKey, String>,
    bases: Bases,
    /// How often each name was asked for.
    stems: FxHashMap<String, u64>,
    pub written: Vec<Written>,
    bytes: u64,
}

impl<'a> ExportFiles<'a> {
    pub fn new(trace: &'a Trace, folder: &'a Path) -> Result<Self, Error> {
        ["data", "support"].into_iter().try_for_each(|name| fs::create_dir(folder.join(name)))?;
        let (names, stems, written) = Default::default();
        Ok(Self { trace, folder, names, bases: Bases::new(), stems, written, bytes: 0 })
    }

    pub fn write(&mut self, name: &str, bytes: &[u8]) -> Result<(), Error> {
        Ok(self.create(name, bytes.len() as u64)?.write_all(bytes)?)
    }

    /// The same in a folder of its own, which is created.
    pub fn write_in_folder(&mut self, name: &str, bytes: &[u8]) -> Result<(), Error> {
        fs::create_dir_all(self.folder.join(name).parent().unwrap_or(self.folder))?;
        self.write(name, bytes)
    }

    /// The name, as a C string, of a file that holds a source.
    pub fn source(&mut self, stem: &str, text: Vec<u8>) -> Result<String, Error> {
        self.named(stem, "cl", None, FileContents::whole(&Blob::Inline(text)))
    }

    /// Likewise for a program's binary or intermediate language.
    pub fn whole(&mut self, stem: &str, blob: &Blob) -> Result<String, Error> {
        self.named(&format!("data/{stem}"), "bin", None, FileContents::whole(blob))
    }

    /// Likewise for data about memory, which lies at this place if it has one yet. The file may be a patch.
    pub fn data(
        &mut self,
        stem: &str,
        extension: &'static str,
        place: Option<MemoryPlace>,
        contents: FileContents,
    ) -> Result<String, Error> {
        self.named(&format!("data/{stem}"), extension, Some(place), contents)
    }

    fn unused_name(&mut self, stem: &str, extension: &str) -> String {
        match self.stems.entry(format!("{stem}.{extension}")).and_modify(|uses| *uses += 1).or_insert(1) {
            1 => format!("{stem}.{extension}"),
            uses => format!("{stem}.{uses}.{extension}"),
        }
    }

    /// Only contents that are `of_memory` are written as patches, or serve as their bases.
    fn named(
        &mut self,
        stem: &str,
        extension: &'static str,
        of_memory: Option<Option<MemoryPlace>>,
        contents: FileContents,
    ) -> Result<String, Error> {
        let contents = Rc::new(contents);
        let key = match &*contents {
            FileContents::Derived(bytes) => FileKey::Hash(block_hash(bytes)),
            _ => FileKey::Contents(contents.clone()),
        };
        if let Some(name) = self.names.get(&key) {
            return Ok(name.clone());
        }
        let patch = of_memory.map(|place| self.bases.patch(self.trace, extension, place, &contents));
        let (patch, mut name) = (patch.transpose()?.flatten(), self.unused_name(stem, extension));
        if let Some(patch) = &patch {
            name.push_str(".patch");
            self.write(&name, &patch.bytes)?;
        } else {
            let mut file = self.create(&name, contents.len())?;
            for chunk in contents.chunks() {
                file.write_all(&contents.read(self.trace, chunk)?)?;
            }
        }
        if let Some(place) = of_memory {
            self.bases.add(extension, place, &name, contents, patch.as_ref());
        }
        Ok(self.names.entry(key).or_insert(syntax::string(name.as_bytes())).clone())
    }

    fn create(&mut self, name: &str, size: u64) -> Result<File, Error> {
        self.bytes = self.bytes.checked_add(size).filter(|bytes| *bytes <= MAX_BYTES).ok_or(Error::TooLarge)?;
        self.written.push(Written { file: name.into(), bytes: size });
        Ok(File::create_new(self.folder.join(name))?)
    }
}
