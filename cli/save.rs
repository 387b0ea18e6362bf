//! Writes an output file so that it appears whole or not at all, and never in the place of an input.

use crate::{output, platform};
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
        if platform::is_device(target) {
            let file = File::options().write(true).open(target).with_context(failed)?;
            return Ok(Self { file, temporary: None, target: target.to_owned() });
        }
        // A symbolic link stays one, and the file that it names is replaced.
        let target = dunce::canonicalize(target).unwrap_or_else(|_| target.to_owned());
        let is_input = inputs.iter().any(|input| dunce::canonicalize(input).is_ok_and(|input| input == target));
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

    /// How much has been written to it; 0 for a device or a pipe.
    pub fn size(&self) -> io::Result<u64> {
        self.temporary.as_ref().map_or(Ok(0), |_| Ok(self.file.metadata()?.len()))
    }

    /// Moves the file to its target.
    pub fn commit(self) -> anyhow::Result<()> {
        let Some(mut temporary) = self.temporary else { return Ok(()) };
        // Unlike `persist`, this takes a long path on Windows, and replaces a file that another process is reading.
        fs::rename(&temporary, &self.target).with_context(|| cannot_write(&self.target))?;
        temporary.disable_cleanup(true);
        Ok(())
    }
}

/// The start of the message for any failure to write this file.
pub fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", output::path(path))
}
