//! The folder of entries, which is kept within bounds.

use super::key::Key;
use crate::platform::files;
use std::cmp::Reverse;
use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::time::SystemTime;

const MAX_BYTES: u64 = 1 << 30;
const MAX_ENTRIES: usize = 1000;
/// One trace that is run under ever new conditions must not push out all the others.
const MAX_ENTRIES_OF_A_TRACE: usize = 16;

/// A folder with one file for each entry. A file is only ever replaced whole, so commands need no lock.
#[derive(Clone, Debug)]
pub(crate) struct Store(PathBuf);

impl Store {
    /// The one in the user's cache folder, if the user has one.
    pub fn of_user() -> Option<Self> {
        use etcetera::BaseStrategy;
        Some(Self(etcetera::choose_base_strategy().ok()?.cache_dir().join("clreplay/builds")))
    }

    /// Opens an entry, which then counts as just used.
    pub(super) fn open(&self, key: &Key) -> io::Result<File> {
        let file = files::open_own(&self.0.join(key.file_name()))?;
        // A folder that is read-only still serves.
        _ = file.set_modified(SystemTime::now());
        Ok(file)
    }

    pub(super) fn replace(&self, key: &Key, write: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
        files::create_private_folder(&self.0)?;
        let file = tempfile::NamedTempFile::new_in(&self.0)?;
        write(file.as_file())?;
        file.persist(self.0.join(key.file_name()))?;
        self.evict()
    }

    /// Deletes the entries that were used longest ago. What a killed command has left counts as an entry too. It
    /// follows no link, and enters no folder.
    fn evict(&self) -> io::Result<()> {
        let described = |entry: fs::DirEntry| {
            let about = entry.metadata().ok()?;
            Some((Reverse(about.modified().ok()?), about.len(), entry.file_name()))
        };
        let mut newest_first: Vec<_> = fs::read_dir(&self.0)?.flatten().filter_map(described).collect();
        newest_first.sort_unstable();
        let (mut bytes, mut entries, mut by_trace) = (0u64, 0, HashMap::new());
        for (_, size, name) in newest_first {
            let of_trace = by_trace.entry(Key::trace_in(&name.to_string_lossy()).to_owned()).or_insert(0);
            if bytes.saturating_add(size) > MAX_BYTES || entries == MAX_ENTRIES || *of_trace == MAX_ENTRIES_OF_A_TRACE {
                _ = fs::remove_file(self.0.join(name));
            } else {
                (bytes, entries, *of_trace) = (bytes + size, entries + 1, *of_trace + 1);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    /// A store with entries of this size, of which the first was used longest ago.
    fn filled(keys: &[Key], size: u64) -> (tempfile::TempDir, Store) {
        let folder = tempfile::tempdir().unwrap();
        for (age, key) in keys.iter().enumerate() {
            let file = File::create(folder.path().join(key.file_name())).unwrap();
            file.set_len(size).unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(age as u64)).unwrap();
        }
        let store = Store(folder.path().to_owned());
        (folder, store)
    }

    fn missing(store: &Store, keys: &[Key]) -> Vec<usize> {
        (0..keys.len()).filter(|at| !store.0.join(keys[*at].file_name()).exists()).collect()
    }

    #[test]
    fn the_entry_used_longest_ago_makes_room() {
        for (count, size) in [(4, MAX_BYTES / 4), (MAX_ENTRIES as u64, 1)] {
            let keys = Vec::from_iter((0..count).map(|trace| Key::numbered(trace, 0)));
            let (_folder, store) = filled(&keys, size);
            store.open(&keys[0]).unwrap();
            store.replace(&Key::numbered(count, 0), |file| file.set_len(1)).unwrap();
            assert_eq!(missing(&store, &keys), [1]);
        }
    }

    #[test]
    fn a_trace_with_many_entries_loses_its_own() {
        let own = (0..MAX_ENTRIES_OF_A_TRACE as u64).map(|conditions| Key::numbered(1, conditions));
        let keys = Vec::from_iter([Key::numbered(0, 0)].into_iter().chain(own));
        let (_folder, store) = filled(&keys, 1);
        store.replace(&Key::numbered(1, 99), |file| file.set_len(1)).unwrap();
        assert_eq!(missing(&store, &keys), [1]);
    }

    #[test]
    fn a_write_that_fails_leaves_the_old_entry_and_nothing_else() {
        let keys = [Key::numbered(0, 0)];
        let (folder, store) = filled(&keys, 7);
        let disk_is_full = |file: &File| file.set_len(1).and(Err(io::ErrorKind::StorageFull.into()));
        assert!(store.replace(&keys[0], disk_is_full).is_err());
        assert_eq!(store.open(&keys[0]).unwrap().metadata().unwrap().len(), 7);
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }
}
