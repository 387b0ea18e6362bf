//! Allocates the host memory that replaces the app's.

use memmap2::{MmapOptions, MmapRaw};

const PAGE: usize = 4096;

/// Zeroed bytes that cost nothing until they are touched, followed by a guard page, which faults.
pub(crate) struct HostMemory {
    pages: MmapRaw,
    start: usize,
    len: usize,
}

impl HostMemory {
    /// `len` bytes, at the same place within a page as `address`.
    pub(crate) fn new(len: u64, address: u64) -> Option<Self> {
        let (start, len) = (address as usize % PAGE, usize::try_from(len).ok()?);
        let guard = start.checked_add(len)?.checked_next_multiple_of(PAGE)?;
        let pages: MmapRaw = MmapOptions::new().len(guard.checked_add(PAGE)?).no_reserve_swap().map_anon().ok()?.into();
        // SAFETY: the page is the last of this map, and no slice that is handed out reaches it.
        unsafe { libc::mprotect(pages.as_mut_ptr().add(guard).cast(), PAGE, libc::PROT_NONE) };
        Some(Self { pages, start, len })
    }

    pub(crate) fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: these bytes lie in the map before its guard page, and `self` is borrowed for as long as they are.
        unsafe { std::slice::from_raw_parts_mut(self.pages.as_mut_ptr().add(self.start), self.len) }
    }

    pub(crate) fn address(&mut self) -> u64 {
        self.bytes().as_mut_ptr() as u64
    }
}
