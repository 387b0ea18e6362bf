//! Writes the files beside the program, each distinct one once.

use super::{Error, syntax};
use clreplay_format::{Blob, Ranges, Trace, block_hash};
use rustc_hash::FxHashMap;
use std::fs::{self, File};
use std::io::Write;
use std::ops::Range;
use std::path::Path;

/// A small trace can claim contents of any size, by repeating a block.
pub(super) const MAX_BYTES: u64 = 64 << 30;
const CHUNK: usize = 32 * Blob::BLOCK_SIZE;

/// The values of a mask, as support.h has them.
const MASK_VALUES: [u8; 2] = [1, 2];

#[derive(Clone, PartialEq, Eq, Hash)]
enum FileContents {
    Part(Blob, Range<u64>),
    /// A length, with the ranges of each of [`MASK_VALUES`].
    Mask(u64, [Vec<Range<u64>>; 2]),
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
    names: FxHashMap<FileContents, String>,
    /// The names of the files that are not from the trace, by the hash of their bytes.
    derived: FxHashMap<u128, String>,
    /// How often each name was asked for.
    stems: FxHashMap<String, u64>,
    pub written: Vec<Written>,
    bytes: u64,
}

impl<'a> ExportFiles<'a> {
    pub fn new(trace: &'a Trace, folder: &'a Path) -> Result<Self, Error> {
        ["data", "support"].into_iter().try_for_each(|name| fs::create_dir(folder.join(name)))?;
        let (names, derived, stems, written) = Default::default();
        Ok(Self { trace, folder, names, derived, stems, written, bytes: 0 })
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
        let range = 0..text.len() as u64;
        self.named(stem, "cl", FileContents::Part(Blob::Inline(text), range))
    }

    /// Likewise for some bytes of a blob.
    pub fn part(&mut self, stem: &str, blob: &Blob, range: Range<u64>) -> Result<String, Error> {
        self.named(&format!("data/{stem}"), "bin", FileContents::Part(blob.clone(), range))
    }

    pub fn whole(&mut self, stem: &str, blob: &Blob) -> Result<String, Error> {
        self.part(stem, blob, 0..blob.len())
    }

    /// Likewise for a mask of the bytes in `range` that nothing wrote, and those that nothing may have written.
    pub fn mask(&mut self, stem: &str, range: &Range<u64>, unwritten: &[Ranges; 2]) -> Result<Option<String>, Error> {
        let shifted = |part: Range<u64>| part.start - range.start..part.end - range.start;
        let marked = unwritten.each_ref().map(|ranges| ranges.within(range.clone()).map(shifted).collect::<Vec<_>>());
        let mask = (!marked.iter().all(Vec::is_empty)).then(|| FileContents::Mask(range.end - range.start, marked));
        mask.map(|mask| self.named(&format!("data/{stem}"), "mask", mask)).transpose()
    }

    /// Likewise for bytes that were computed for the program.
    pub fn derived(&mut self, stem: &str, extension: &str, bytes: &[u8]) -> Result<String, Error> {
        let hash = block_hash(bytes);
        if !self.derived.contains_key(&hash) {
            let name = self.unused_name(&format!("data/{stem}"), extension);
            self.write(&name, bytes)?;
            self.derived.insert(hash, syntax::string(name.as_bytes()));
        }
        Ok(self.derived[&hash].clone())
    }

    fn unused_name(&mut self, stem: &str, extension: &str) -> String {
        match self.stems.entry(format!("{stem}.{extension}")).and_modify(|uses| *uses += 1).or_insert(1) {
            1 => format!("{stem}.{extension}"),
            uses => format!("{stem}.{uses}.{extension}"),
        }
    }

    fn named(&mut self, stem: &str, extension: &str, contents: FileContents) -> Result<String, Error> {
        if let Some(name) = self.names.get(&contents) {
            return Ok(name.clone());
        }
        let name = self.unused_name(stem, extension);
        let range = match &contents {
            FileContents::Part(_, range) => range.clone(),
            FileContents::Mask(len, _) => 0..*len,
        };
        let mut file = self.create(&name, range.end - range.start)?;
        for start in range.clone().step_by(CHUNK) {
            let mut chunk = vec![0; (range.end - start).min(CHUNK as u64) as usize];
            match &contents {
                FileContents::Part(blob, _) => self.trace.read_into(blob, start, &mut chunk)?,
                FileContents::Mask(_, marked) => {
                    let within = |at: u64| at.saturating_sub(start).min(CHUNK as u64) as usize;
                    for (mark, parts) in MASK_VALUES.into_iter().zip(marked).rev() {
                        parts.iter().for_each(|part| chunk[within(part.start)..within(part.end)].fill(mark));
                    }
                }
            }
            file.write_all(&chunk)?;
        }
        Ok(self.names.entry(contents).or_insert(syntax::string(name.as_bytes())).clone())
    }

    fn create(&mut self, name: &str, size: u64) -> Result<File, Error> {
        self.bytes = self.bytes.checked_add(size).filter(|bytes| *bytes <= MAX_BYTES).ok_or(Error::TooLarge)?;
        self.written.push(Written { file: name.into(), bytes: size });
        Ok(File::create_new(self.folder.join(name))?)
    }
}
