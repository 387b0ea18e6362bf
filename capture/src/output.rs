//! Opens the trace file that a capture writes.
//!
//! It is written in place, not renamed at the end, so that it is a trace however the capture ends. But it is emptied
//! only once the app has started.

use std::fs::{File, OpenOptions};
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
        for attempt in 1.. {
            let path = match destination {
                Destination::Named(path) => path.clone(),
                Destination::Fresh => {
                    let mut name = app.file_stem().unwrap_or("app".as_ref()).to_owned();
                    name.push(if attempt == 1 { ".cltrace".to_owned() } else { format!("-{attempt}.cltrace") });
                    name.into()
                }
            };
            let opened = match (File::create_new(&path), destination) {
                (Err(error), Destination::Fresh) if error.kind() == ErrorKind::AlreadyExists => continue,
                (Err(error), _) if error.kind() == ErrorKind::AlreadyExists => {
                    OpenOptions::new().write(true).create(true).truncate(false).open(&path).map(|file| (file, false))
                }
                (created, _) => created.map(|file| (file, true)),
            };
            return opened
                .map(|(file, is_new)| Self { path: path.clone(), file, is_new })
                .map_err(|error| (path, error));
        }
        unreachable!("some name is free")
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
