//! The traces that a host keeps, each named by its hash. They also hold the blocks from which new ones are made.

use crate::cache_folder::{Bounds, CacheFolder};
use blake3::Hash;
use clreplay_format::{BlockId, Trace};
use lru::LruCache;
use rustc_hash::{FxHashMap, FxHashSet};
use std::fs::File;
use std::io;
use std::num::NonZero;
use std::sync::Arc;

/// The user's traces, and apart from them those that commands make, of which `reduce` alone makes thousands.
const FOLDERS: [(&str, Bounds); 2] = [
    ("traces", Bounds { bytes: 8 << 30, entries: 1000, entries_of_a_group: 1 }),
    ("experiments", Bounds { bytes: 1 << 30, entries: 100, entries_of_a_group: 1 }),
];

const MAX_OPEN: NonZero<usize> = NonZero::new(8).expect("not 0");

struct TraceFolder {
    folder: CacheFolder,
    /// The files whose blocks have been listed.
    listed: FxHashSet<Arc<str>>,
    /// By its hash, the file that was listed last with a block. That file may be gone or damaged.
    blocks: FxHashMap<u128, (Arc<str>, BlockId)>,
}

impl TraceFolder {
    fn peek(&self, name: &str) -> Option<Trace> {
        Trace::from_file(self.folder.peek(name).ok()?).ok()
    }

    fn list_new_files(&mut self) {
        let names = self.folder.names().filter(|name| Hash::from_hex(name).is_ok()).map(Arc::from);
        let earlier = std::mem::replace(&mut self.listed, names.collect());
        if !earlier.is_subset(&self.listed) {
            self.blocks.retain(|_, (name, _)| self.listed.contains(name));
        }
        for name in self.listed.difference(&earlier) {
            for frame in self.peek(name).iter().flat_map(Trace::frame_outlines) {
                self.blocks.extend(frame.blocks().map(|(block, hash)| (hash, (name.clone(), block))));
            }
        }
    }
}

pub(super) struct TraceCache {
    /// There are none if the user has no cache folder.
    folders: Vec<TraceFolder>,
    /// Those that this process has checked.
    checked: LruCache<Hash, Arc<Trace>>,
}

impl TraceCache {
    pub fn of_user() -> Self {
        let folders = FOLDERS.into_iter().filter_map(|(name, bounds)| CacheFolder::of_user(name, bounds));
        let unlisted = |folder| TraceFolder { folder, listed: FxHashSet::default(), blocks: FxHashMap::default() };
        Self { folders: folders.map(unlisted).collect(), checked: LruCache::new(MAX_OPEN) }
    }

    /// The trace with this hash. Unless a file of that name `is_sound`, `write` must fill a new one that is.
    pub fn get_or_write(
        &mut self,
        hash: Hash,
        is_temporary: bool,
        is_sound: impl Fn(&File) -> io::Result<bool>,
        write: impl FnOnce(&File, &mut BlockReader) -> io::Result<()>,
    ) -> io::Result<Arc<Trace>> {
        let Self { folders, checked } = self;
        let name = hash.to_string();
        let opened = checked.try_get_or_insert(hash, || {
            let mut kept = folders.iter().filter_map(|it| it.folder.open(&name).ok());
            let file = match kept.find(|file| is_sound(file).unwrap_or(false)) {
                Some(file) => file,
                None => {
                    folders.iter_mut().for_each(TraceFolder::list_new_files);
                    let folder = folders.get(usize::from(is_temporary)).map(|it| &it.folder);
                    // A cache that cannot be written only costs time.
                    let entry = folder.and_then(|folder| Some((folder, folder.begin_entry().ok()?)));
                    let file = entry.as_ref().map_or_else(tempfile::tempfile, |(_, file)| file.reopen())?;
                    // A worker inherits the file, and must not be able to change it. Another command may evict its name.
                    let read_only = entry.as_ref().map(|(_, file)| File::open(file.path())).transpose()?;
                    write(&file, &mut BlockReader { folders, open: LruCache::new(MAX_OPEN) })?;
                    entry.into_iter().for_each(|(folder, file)| _ = folder.commit(&name, file));
                    read_only.unwrap_or(file)
                }
            };
            Trace::from_file(file).map(Arc::new).map_err(io::Error::other)
        });
        opened.cloned()
    }
}

/// Reads blocks by their hashes, from whichever trace has them.
pub(super) struct BlockReader<'a> {
    folders: &'a [TraceFolder],
    open: LruCache<Arc<str>, Option<Trace>>,
}

impl BlockReader<'_> {
    pub fn has(&self, hash: u128) -> bool {
        self.folders.iter().any(|folder| folder.blocks.contains_key(&hash))
    }

    pub fn read(&mut self, hash: u128) -> Option<Vec<u8>> {
        let (folder, (name, block)) = self.folders.iter().find_map(|it| Some((it, it.blocks.get(&hash)?)))?;
        self.open.get_or_insert(name.clone(), || folder.peek(name)).as_ref()?.read_block(*block).ok()
    }
}
