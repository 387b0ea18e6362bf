//! Maps the rings into a process as they are needed, so that each costs address space only once it is used.
//!
//! The app may close any descriptor, so none is kept. A process keeps the first page of a ring instead, and extends
//! that mapping to the ring and to the first page of the next one.

use crate::linux::{self, socket::MAX_FILES};
use std::fs::File;
use std::io;

/// The most threads that can be recorded at once.
pub(crate) const RINGS: usize = 2048;
/// The first rings are large, since few apps have more threads than this.
const LARGE_RINGS: usize = 16;
const LARGE_BYTES: usize = 2 << 20;
const SMALL_BYTES: usize = 128 << 10;
const ALL_BYTES: usize = LARGE_RINGS * LARGE_BYTES + (RINGS - LARGE_RINGS) * SMALL_BYTES;

/// How the rings lie in files. There is one file, unless `ulimit -f` forbids its size.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct RingLayout {
    large_rings: usize,
    rings_per_file: usize,
    files: usize,
}

impl RingLayout {
    pub fn within(largest_file: usize) -> Self {
        if largest_file >= ALL_BYTES {
            return Self { large_rings: LARGE_RINGS, rings_per_file: RINGS, files: 1 };
        }
        let rings_per_file = (largest_file / SMALL_BYTES).clamp(1, RINGS);
        // The header's file travels with these.
        Self { large_rings: 0, rings_per_file, files: RINGS.div_ceil(rings_per_file).min(MAX_FILES - 1) }
    }

    fn bytes(&self, ring: usize) -> usize {
        if ring < self.large_rings { LARGE_BYTES } else { SMALL_BYTES }
    }

    pub fn create_files(&self) -> io::Result<Vec<File>> {
        let size = (0..self.rings_per_file).map(|ring| self.bytes(ring)).sum();
        (0..self.files).map(|_| linux::memory_file(size)).collect()
    }
}

/// A ring in this process's memory, where it stays.
#[derive(Clone, Copy)]
pub(crate) struct Ring {
    pub start: *mut u64,
    /// A power of two.
    pub words: usize,
}

// SAFETY: a ring's counters say who may touch which of its words.
unsafe impl Send for Ring {}
// SAFETY: as for `Send`.
unsafe impl Sync for Ring {}

#[derive(Clone, Copy)]
enum Mapped {
    Nothing,
    FirstPage(*mut u8),
    Whole(Ring),
}

/// What this process has mapped of each ring. Each file's first ring has a page, as has any that follows a whole one.
pub(crate) struct RingMappings {
    layout: RingLayout,
    rings: Vec<Mapped>,
}

// SAFETY: mappings belong to the process, not to a thread.
unsafe impl Send for RingMappings {}

impl RingMappings {
    pub fn new(layout: RingLayout, files: &[File]) -> io::Result<Self> {
        if files.is_empty() {
            return Err(io::Error::from_raw_os_error(libc::EMFILE));
        }
        let mut rings = vec![Mapped::Nothing; (files.len() * layout.rings_per_file).min(RINGS)];
        for (first, file) in rings.iter_mut().step_by(layout.rings_per_file).zip(files) {
            *first = Mapped::FirstPage(linux::map(file, linux::page_size())?);
        }
        Ok(Self { layout, rings })
    }

    /// The ring at this index, unless there is none or no address space for it.
    pub fn get(&mut self, index: usize) -> Option<Ring> {
        let nearest = self.rings.get(..=index)?.iter().rposition(|it| !matches!(it, Mapped::Nothing))?;
        for skipped in nearest..index {
            let (Ring { start, words }, page) = (self.map_whole(skipped)?, linux::page_size());
            // SAFETY: the ring was mapped just now, only to reach the next one.
            unsafe { linux::unmap(start.byte_add(page).cast(), words * 8 - page) };
            self.rings[skipped] = Mapped::FirstPage(start.cast());
        }
        self.map_whole(index)
    }

    fn map_whole(&mut self, index: usize) -> Option<Ring> {
        let page = match self.rings[index] {
            Mapped::Nothing => return None,
            Mapped::FirstPage(page) => page,
            Mapped::Whole(ring) => return Some(ring),
        };
        let bytes = self.layout.bytes(index);
        let next = self.rings.get_mut(index + 1).filter(|next| matches!(next, Mapped::Nothing));
        // SAFETY: nothing uses a first page.
        let start = unsafe { linux::extend(page, bytes + next.as_ref().map_or(0, |_| linux::page_size())) }.ok()?;
        if let Some(next) = next {
            *next = Mapped::FirstPage(start.wrapping_add(bytes));
        }
        let ring = Ring { start: start.cast(), words: bytes / 8 };
        self.rings[index] = Mapped::Whole(ring);
        Some(ring)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn processes_agree_on_each_ring_in_whatever_order_they_map_them() {
        for largest_file in [usize::MAX, 1 << 20] {
            let layout = RingLayout::within(largest_file);
            let files = layout.create_files().unwrap();
            let [mut one, mut other] = [(); 2].map(|()| RingMappings::new(layout, &files).unwrap());
            let last = one.rings.len() - 1;
            let ends = |ring: Ring| [ring.start, ring.start.wrapping_add(ring.words - 1)];
            for index in 0..=last {
                // SAFETY: both words lie in the ring.
                ends(one.get(index).unwrap()).iter().for_each(|word| unsafe { word.write(index as u64) });
            }
            for index in [17, 3, last, 16, 15, 0, 8, 7, 3] {
                // SAFETY: as above.
                assert_eq!(ends(other.get(index).unwrap()).map(|word| unsafe { word.read() }), [index as u64; 2]);
            }
            assert!(other.get(last + 1).is_none());
        }
    }
}
