//! Keeps what a driver has built for one trace, for later commands. docs/security.md gives the rules.
//!
//! No worker reaches the cache. The parent unpacks an entry into a new temporary folder, the driver takes that for its
//! own cache, and the parent packs it again afterwards.

mod entry;
mod key;

pub(crate) use key::{Conditions, Key, hash_trace};

use crate::cache_folder::{Bounds, CacheFolder};
use entry::Contents;
use std::io;
use std::path::Path;
use tempfile::TempDir;

/// How many different results an entry remembers. A trace with a race can have any number.
const MAX_RESULTS: usize = 32;

/// One trace that is run under ever new conditions must not push out all the others.
const BOUNDS: Bounds = Bounds { bytes: 1 << 30, entries: 1000, entries_of_a_group: 16 };

/// A command's copy of one entry.
#[derive(Debug)]
pub(crate) struct WorkingCopy {
    store: CacheFolder,
    key: Key,
    folder: TempDir,
    /// What was unpacked into the folder, and the results that fresh builds have given.
    restored: Contents,
}

fn new_folder() -> io::Result<TempDir> {
    tempfile::Builder::new().prefix("clreplay-builds-").tempdir()
}

impl WorkingCopy {
    /// Unpacks the entry with this key, or else the one with the `fallback`. Without a sound one, the copy is empty.
    pub fn new(key: Key, fallback: Option<Key>) -> io::Result<Self> {
        let store = CacheFolder::of_user("builds", BOUNDS).ok_or(io::ErrorKind::NotFound)?;
        let restore = |key: &Key| {
            let folder = new_folder()?;
            entry::unpack(store.open(&key.file_name())?, key, folder.path()).map(|restored| (folder, restored))
        };
        let (folder, restored) = match [&key].into_iter().chain(&fallback).find_map(|key| restore(key).ok()) {
            Some(restored) => restored,
            None => (new_folder()?, Contents::default()),
        };
        Ok(Self { store, key, folder, restored })
    }

    /// Where the driver is to keep its builds.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Whether the cached builds cannot be the cause of a result, since there are none or fresh ones gave it too.
    /// `None` stands for a run that came to no result.
    pub fn vouches_for(&self, result: Option<&str>) -> bool {
        self.restored.files.is_empty() || self.restored.results.iter().any(|known| Some(&known[..]) == result)
    }

    /// Leaves it without any builds.
    pub fn empty(&mut self) -> io::Result<()> {
        self.folder = new_folder()?;
        self.restored.files.clear();
        Ok(())
    }

    /// Replaces the entry if the driver has built anything new, in a run with a result that the copy vouches for.
    pub fn save(&self, result: &str) -> io::Result<()> {
        if entry::files_in(self.folder())?.is_subset(&self.restored.files) {
            return Ok(());
        }
        let earlier = self.restored.results.iter().map(String::as_str).filter(|known| *known != result);
        let results = [result].into_iter().chain(earlier).take(MAX_RESULTS).map(String::from).collect();
        self.store.replace(&self.key.file_name(), |file| entry::pack(file, &self.key, results, self.folder()))
    }
}
