//! Maps the rings into a process as they are needed, so that each costs address space only once it is used.
//!
//! The app may close any descriptor, so none is kept. A process keeps the first page of a ring instead, and extends
//! that mapping to the ring and to the first page of the next one.

use super::memory::{self, SharedFiles};
use super::socket::{Address, MAX_FILES};
use crate::rings::{LARGE_BYTES, LARGE_RINGS, RINGS, Ring, SMALL_BYTES, bytes_of_first};
use std::io;

/// How the rings lie in files. There is one file, unless `ulimit -f` forbids its size.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct RingLayout {
    large_rings: usize,
    rings_per_file: usize,
    files: usize,
}

impl RingLayout {
    pub fn new() -> Self {
        Self::within(memory::largest_file())
    }

    fn within(largest_file: usize) -> Self {
        if largest_file >= bytes_of_first(RINGS) {
            return Self { large_rings: LARGE_RINGS, rings_per_file: RINGS, files: 1 };
        }
        let rings_per_file = (largest_file / SMALL_BYTES).clamp(1, RINGS);
        // The header's file travels with these.
        Self { large_rings: 0, rings_per_file, files: RINGS.div_ceil(rings_per_file).min(MAX_FILES - 1) }
    }

    fn bytes(&self, ring: usize) -> usize {
        if ring < self.large_rings { LARGE_BYTES } else { SMALL_BYTES }
    }

    pub fn create_files(&self, _: Address, header_bytes: usize) -> io::Result<SharedFiles> {
        let size = (0..self.rings_per_file).map(|ring| self.bytes(ring)).sum();
        let sizes = std::iter::once(header_bytes).chain(std::iter::repeat_n(size, self.files));
        sizes.map(memory::memory_file).collect::<io::Result<_>>().map(SharedFiles)
    }
}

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
    pub fn new(layout: RingLayout, files: &SharedFiles) -> io::Result<Self> {
        let files = files.after(1)?;
        let mut rings = vec![Mapped::Nothing; (files.len() * layout.rings_per_file).min(RINGS)];
        for (first, file) in rings.iter_mut().step_by(layout.rings_per_file).zip(files) {
            *first = Mapped::FirstPage(memory::map(file, memory::page_size())?);
        }
        Ok(Self { layout, rings })
    }

    /// The ring at this index, unless there is none or no address space for it.
    pub fn get(&mut self, index: usize) -> Option<Ring> {
        let nearest = self.rings.get(..=index)?.iter().rposition(|it| !matches!(it, Mapped::Nothing))?;
        for skipped in nearest..index {
            let (Ring { start, words }, page) = (self.map_whole(skipped)?, memory::page_size());
            // SAFETY: the ring was mapped just now, only to reach the next one.
            unsafe { memory::unmap(start.byte_add(page).cast(), words * 8 - page) };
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
        let start = unsafe { memory::extend(page, bytes + next.as_ref().map_or(0, |_| memory::page_size())) }.ok()?;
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
            let files = layout.create_files(Address::new(), 8).unwrap();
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
