//! Writes an output file so that it appears whole or not at all, and never in the place of an input.

use crate::output;
use anyhow::{Context, ensure};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use tempfile::{NamedTempFile, TempPath};

/// The largest file that GitHub takes as an attachment, as do most trackers and mail servers.
pub const ATTACHABLE: u64 = 25_000_000;

/// An output file that is being written. Dropping it leaves the target as it was.
pub struct OutputFile {
    file: File,
    /// None for a device or a pipe, such as `/dev/stdout`, which is written directly.
    temporary: Option<TempPath>,
    target: PathBuf,
}

impl OutputFile {
    /// Begins a temporary file beside `target`.
    pub fn beside(target: &Path, inputs: &[&Path]) -> anyhow::Result<Self> {
        let failed = || cannot_write(target);
        if target.metadata().is_ok_and(|found| !found.is_file()) {
            let file = File::options().write(true).open(target).with_context(failed)?;
            return Ok(Self { file, temporary: None, target: target.to_owned() });
        }
        // A symbolic link stays one, and the file that it names is replaced.
        let target = fs::canonicalize(target).unwrap_or_else(|_| target.to_owned());
        let is_input = inputs.iter().any(|input| fs::canonicalize(input).is_ok_and(|input| input == target));
        ensure!(!is_input, "{}: that file is also the input; choose another name", failed());
        let create = |path: &Path| File::options().read(true).write(true).create_new(true).open(path);
        let folder = target.parent().unwrap_or(Path::new("."));
        let temporary = tempfile::Builder::new().prefix(".clreplay-").make_in(folder, create);
        let (file, temporary) = temporary.map(NamedTempFile::into_parts).with_context(failed)?;
        Ok(Self { file, temporary: Some(temporary), target })
    }

    /// A handle to write through.
    pub fn file(&self) -> io::Result<File> {
        self.file.try_clone()
    }

    /// Moves the file to its target.
    pub fn commit(self) -> anyhow::Result<()> {
        let moved = self.temporary.map(|temporary| temporary.persist(&self.target).map_err(|failure| failure.error));
        moved.unwrap_or(Ok(())).with_context(|| cannot_write(&self.target))
    }
}

/// The start of the message for any failure to write this file.
pub fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", output::path(path))
}
