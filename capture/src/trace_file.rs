//! Opens the trace file that a capture writes.
//!
//! It is written in place, not renamed at the end, so that it is a trace however the capture ends. But it is emptied
//! only once the app has started.

use clreplay_format::{Origin, Record, Selection, Writer};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

/// Where a trace goes.
#[derive(Clone, Debug)]
pub enum Destination {
    /// This file, which may be replaced.
    Named(PathBuf),
    /// A new file in the working directory, named after the app.
    Fresh,
}

pub(crate) struct TraceFile {
    pub path: PathBuf,
    file: File,
    is_new: bool,
}

impl TraceFile {
    /// Opens the file without changing it. An error comes with the path that was tried.
    pub fn open(destination: &Destination, app: &Path) -> Result<Self, (PathBuf, io::Error)> {
        let mut attempt = 0;
        loop {
            attempt += 1;
            let mut name = app.file_stem().unwrap_or("app".as_ref()).to_owned();
            name.push(if attempt == 1 { ".cltrace".to_owned() } else { format!("-{attempt}.cltrace") });
            let path = if let Destination::Named(path) = destination { path.clone() } else { name.into() };
            let created = File::create_new(&path);
            let is_new = !created.as_ref().is_err_and(|error| error.kind() == ErrorKind::AlreadyExists);
            if is_new || matches!(destination, Destination::Named(_)) {
                let existing = || File::options().write(true).create(true).truncate(false).open(&path);
                let file = if is_new { created } else { existing() };
                return file.map(|file| Self { path: path.clone(), file, is_new }).map_err(|error| (path, error));
            }
        }
    }

    /// Leaves things as they were.
    pub fn discard(self) {
        if self.is_new {
            let _ = std::fs::remove_file(self.path);
        }
    }

    /// The file, emptied.
    pub fn take(self) -> io::Result<File> {
        if self.file.metadata()?.is_file() {
            self.file.set_len(0)?;
        }
        Ok(self.file)
    }
}

/// Writes the records with which every capture begins.
pub fn begin(file: File, origin: Origin, selection: Selection) -> io::Result<Writer> {
    let mut writer = Writer::new(file)?;
    writer.record(&Record::Origin(origin))?;
    writer.select(selection)?;
    Ok(writer)
}
