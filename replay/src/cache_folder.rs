//! A folder in the user's cache, which is private and is kept within bounds.

use crate::platform::files;
use std::cmp::Reverse;
use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::time::SystemTime;
use tempfile::NamedTempFile;

/// How much a folder may hold. The entry that was used last stays, however large it is.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bounds {
    pub bytes: u64,
    pub entries: usize,
    /// For the entries whose names agree up to their first hyphen.
    pub entries_of_a_group: usize,
}

/// A folder with one file for each entry. A file is only ever replaced whole, so commands need no lock.
#[derive(Clone, Debug)]
pub(crate) struct CacheFolder {
    path: PathBuf,
    bounds: Bounds,
}

impl CacheFolder {
    /// The one of this name in the user's cache folder, if the user has one.
    pub fn of_user(name: &str, bounds: Bounds) -> Option<Self> {
        use etcetera::BaseStrategy;
        Some(Self { path: etcetera::choose_base_strategy().ok()?.cache_dir().join("clreplay").join(name), bounds })
    }

    /// The names of its files, among which are those that are still being written.
    pub fn names(&self) -> impl Iterator<Item = String> + use<> {
        fs::read_dir(&self.path).into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().into_string().ok())
    }

    /// Opens an entry, and leaves its age as it is.
    pub fn peek(&self, name: &str) -> io::Result<File> {
        files::open_own(&self.path.join(name))
    }

    /// Opens an entry, which then counts as just used.
    pub fn open(&self, name: &str) -> io::Result<File> {
        let file = self.peek(name)?;
        // A folder that is read-only still serves.
        _ = file.set_modified(SystemTime::now());
        Ok(file)
    }

    pub fn replace(&self, name: &str, write: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
        let file = self.begin_entry()?;
        write(file.as_file())?;
        self.commit(name, file)
    }

    /// A file that is deleted unless it is committed.
    pub fn begin_entry(&self) -> io::Result<NamedTempFile> {
        files::create_private_folder(&self.path)?;
        NamedTempFile::new_in(&self.path)
    }

    pub fn commit(&self, name: &str, file: NamedTempFile) -> io::Result<()> {
        file.persist(self.path.join(name))?;
        self.evict()
    }

    /// Deletes the entries that were used longest ago. What a killed command has left counts as an entry too. It
    /// follows no link, and enters no folder.
    pub fn evict(&self) -> io::Result<()> {
        let described = |entry: fs::DirEntry| {
            let about = entry.metadata().ok()?;
            Some((Reverse(about.modified().ok()?), about.len(), entry.file_name()))
        };
        let mut newest_first: Vec<_> = fs::read_dir(&self.path)?.flatten().filter_map(described).collect();
        newest_first.sort_unstable();
        let (mut bytes, mut entries, mut by_group, most) = (0u64, 0, HashMap::new(), self.bounds);
        for (_, size, name) in newest_first {
            let of_group = by_group.entry(name.to_string_lossy().split('-').next().map(String::from)).or_insert(0);
            let is_too_large = entries > 0 && bytes.saturating_add(size) > most.bytes;
            if is_too_large || entries == most.entries || *of_group == most.entries_of_a_group {
                _ = fs::remove_file(self.path.join(name));
            } else {
                (bytes, entries, *of_group) = (bytes + size, entries + 1, *of_group + 1);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    const BOUNDS: Bounds = Bounds { bytes: 1000, entries: 50, entries_of_a_group: 16 };

    fn name(group: u64, member: u64) -> String {
        format!("{group}-{member}")
    }

    /// A folder with entries of this size, of which the first was used longest ago.
    fn filled(keys: &[String], size: u64) -> (tempfile::TempDir, CacheFolder) {
        let folder = tempfile::tempdir().unwrap();
        for (age, key) in keys.iter().enumerate() {
            let file = File::create(folder.path().join(key)).unwrap();
            file.set_len(size).unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(age as u64)).unwrap();
        }
        let store = CacheFolder { path: folder.path().to_owned(), bounds: BOUNDS };
        (folder, store)
    }

    fn missing(store: &CacheFolder, keys: &[String]) -> Vec<usize> {
        (0..keys.len()).filter(|at| !store.path.join(&keys[*at]).exists()).collect()
    }

    #[test]
    fn the_entry_used_longest_ago_makes_room() {
        for (count, size) in [(4, BOUNDS.bytes / 4), (BOUNDS.entries as u64, 1)] {
            let keys = Vec::from_iter((0..count).map(|group| name(group, 0)));
            let (_folder, store) = filled(&keys, size);
            store.open(&keys[0]).unwrap();
            store.replace(&name(count, 0), |file| file.set_len(1)).unwrap();
            assert_eq!(missing(&store, &keys), [1]);
        }
    }

    #[test]
    fn a_group_with_many_entries_loses_its_own() {
        let own = (0..BOUNDS.entries_of_a_group as u64).map(|member| name(1, member));
        let keys = Vec::from_iter([name(0, 0)].into_iter().chain(own));
        let (_folder, store) = filled(&keys, 1);
        store.replace(&name(1, 99), |file| file.set_len(1)).unwrap();
        assert_eq!(missing(&store, &keys), [1]);
    }

    #[test]
    fn the_newest_entry_stays_however_large_it_is() {
        let keys = [name(0, 0), name(1, 0)];
        let (_folder, store) = filled(&keys[..1], 1);
        store.replace(&keys[1], |file| file.set_len(BOUNDS.bytes + 1)).unwrap();
        assert_eq!(missing(&store, &keys), [0]);
    }

    #[test]
    fn a_write_that_fails_leaves_the_old_entry_and_nothing_else() {
        let keys = [name(0, 0)];
        let (folder, store) = filled(&keys, 7);
        let disk_is_full = |file: &File| file.set_len(1).and(Err(io::ErrorKind::StorageFull.into()));
        assert!(store.replace(&keys[0], disk_is_full).is_err());
        assert_eq!(store.open(&keys[0]).unwrap().metadata().unwrap().len(), 7);
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }
}
