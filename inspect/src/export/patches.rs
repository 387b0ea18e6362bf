//! Describes a data file by how it differs from an earlier one. `c/files.c` has the format, and reads it.
//!
//! A launch often changes a small part of a large object. Whole snapshots would then take launches times its size.

use super::file_contents::FileContents;
use clreplay_format::{Damage, ObjectId, Trace};
use lru::LruCache;
use std::ops::Range;
use std::rc::Rc;

/// A smaller file takes one block of a disk either way, and is easier to inspect as it is.
const MIN_PATCHED_BYTES: u64 = 4096;

/// A patch may take at most this fraction of the whole file.
const MAX_SHARE: u64 = 4;

/// The bytes that opening one more patch counts as. A chain of patches ends before it counts as more than the whole
/// file, so the time to read any file is in proportion to its size.
const BYTES_PER_LINK: u64 = 512;

/// The offset and the size before each run of bytes.
const RUN_HEADER: usize = 16;

/// How many bytes of computed files are kept to be compared with later ones. Those of the trace cost nothing.
const MAX_HELD_BYTES: u64 = 256 << 20;

/// Where the bytes of a file begin in memory: an owner, and an offset in it.
pub(super) type MemoryPlace = (ObjectId, u64);

/// Files that are likely to be alike: of one extension and length and, if it is given, for one place.
type Series = (&'static str, u64, Option<MemoryPlace>);

/// A file that has been written.
struct Base {
    name: String,
    contents: Rc<FileContents>,
    /// What the patches that lead to it count as.
    chain_bytes: u64,
}

pub(super) struct Patch {
    pub bytes: Vec<u8>,
    chain_bytes: u64,
}

/// The latest file of each series.
pub(super) struct Bases {
    latest: LruCache<Series, Rc<Base>>,
    held_bytes: u64,
}

impl Base {
    fn held_bytes(&self) -> u64 {
        if let FileContents::Derived(bytes) = &*self.contents { bytes.len() as u64 } else { 0 }
    }
}

impl Bases {
    pub fn new() -> Self {
        Self { latest: LruCache::unbounded(), held_bytes: 0 }
    }

    /// The contents as a patch, if that is worthwhile. The first file for a place is compared with the latest of its
    /// length, since some apps create their objects anew for each step.
    pub fn patch(
        &self,
        trace: &Trace,
        extension: &'static str,
        place: Option<MemoryPlace>,
        contents: &FileContents,
    ) -> Result<Option<Patch>, Damage> {
        let len = contents.len();
        let Some(base) = [place, None].into_iter().find_map(|place| self.latest.peek(&(extension, len, place))) else {
            return Ok(None);
        };
        let limit = (len / MAX_SHARE).min(len.saturating_sub(base.chain_bytes + BYTES_PER_LINK));
        let mut bytes = [base.name.as_bytes(), b"\0"].concat();
        for chunk in contents.chunks_unlike(&base.contents) {
            let (old, new) = (base.contents.read(trace, chunk.clone())?, contents.read(trace, chunk.clone())?);
            for run in changed_runs(&old, &new) {
                bytes.extend([chunk.start + run.start as u64, run.len() as u64].map(u64::to_le_bytes).as_flattened());
                bytes.extend_from_slice(&new[run]);
            }
            if bytes.len() as u64 > limit {
                return Ok(None);
            }
        }
        Ok(Some(Patch { chain_bytes: base.chain_bytes + BYTES_PER_LINK + bytes.len() as u64, bytes }))
    }

    /// Makes a file that was written, whole or as this patch, the base of the next in its series.
    pub fn add(
        &mut self,
        extension: &'static str,
        place: Option<MemoryPlace>,
        name: &str,
        contents: Rc<FileContents>,
        patch: Option<&Patch>,
    ) {
        let len = contents.len();
        if len < MIN_PATCHED_BYTES {
            return;
        }
        while self.held_bytes > MAX_HELD_BYTES {
            self.held_bytes -= self.latest.pop_lru().map_or(self.held_bytes, |(_, oldest)| oldest.held_bytes());
        }
        let base = Rc::new(Base { name: name.into(), contents, chain_bytes: patch.map_or(0, |it| it.chain_bytes) });
        for place in [place, None] {
            self.held_bytes += base.held_bytes();
            self.held_bytes -= self.latest.put((extension, len, place), base.clone()).map_or(0, |old| old.held_bytes());
        }
    }
}

/// Where two versions differ. Runs that are nearer than a header takes are joined.
fn changed_runs(old: &[u8], new: &[u8]) -> Vec<Range<usize>> {
    const STRIDE: usize = 256;
    let strides = old.chunks(STRIDE).zip(new.chunks(STRIDE)).enumerate().filter(|(_, (old, new))| old != new);
    let mut runs: Vec<Range<usize>> = Vec::new();
    for (number, (old, new)) in strides {
        for at in (0..new.len()).filter(|at| old[*at] != new[*at]).map(|at| number * STRIDE + at) {
            match runs.last_mut() {
                Some(run) if at <= run.end + RUN_HEADER => run.end = at + 1,
                _ => runs.push(at..at + 1),
            }
        }
    }
    runs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_cover_every_change_and_little_else() {
        let (old, mut new) = (vec![0; 1000], vec![0; 1000]);
        [0, 5, 250, 260, 600, 999].into_iter().for_each(|at| new[at] = 1);
        assert_eq!(changed_runs(&old, &new), [0..6, 250..261, 600..601, 999..1000]);
        assert_eq!(changed_runs(&old, &old), []);
    }
}
