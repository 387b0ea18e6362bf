//! Keeps the user's edits of sources.

use crate::cache::lock;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Mutex;

/// An edited file.
#[derive(Clone, PartialEq)]
pub struct Edited {
    /// What the page calls it.
    pub title: String,
    pub text: String,
}

/// By their places in a folder that `extract --sources` writes.
pub type EditedFiles = BTreeMap<PathBuf, Edited>;

#[derive(Default)]
pub struct Edits(Mutex<EditedFiles>);

impl Edits {
    pub fn all(&self) -> EditedFiles {
        lock(&self.0).clone()
    }

    /// `None` takes an edit back.
    pub fn set(&self, path: PathBuf, file: Option<Edited>) {
        match file {
            Some(file) => lock(&self.0).insert(path, file),
            None => lock(&self.0).remove(&path),
        };
    }

    pub fn are(&self, files: &EditedFiles) -> bool {
        *lock(&self.0) == *files
    }

    pub fn titles(&self) -> Vec<String> {
        lock(&self.0).values().map(|file| file.title.clone()).collect()
    }
}
