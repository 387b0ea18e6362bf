//! Allocates the host memory that replaces the app's.

use windows_sys::Win32::System::Memory::{
    MEM_COMMIT, MEM_RELEASE, MEM_RESERVE, PAGE_NOACCESS, PAGE_READWRITE, VirtualAlloc, VirtualFree,
};

const PAGE: usize = 4096;

/// Zeroed bytes that take no RAM until they are touched, followed by a guard page, which faults.
pub(crate) struct HostMemory {
    pages: *mut u8,
    start: usize,
    len: usize,
}

impl HostMemory {
    /// `len` bytes, at the same place within a page as `address`.
    pub(crate) fn new(len: u64, address: u64) -> Option<Self> {
        let (start, len) = (address as usize % PAGE, usize::try_from(len).ok()?);
        let guard = start.checked_add(len)?.checked_next_multiple_of(PAGE)?;
        // SAFETY: Windows chooses an address that is free.
        let pages = unsafe { VirtualAlloc(std::ptr::null(), guard.checked_add(PAGE)?, MEM_RESERVE, PAGE_NOACCESS) };
        let memory = (!pages.is_null()).then(|| Self { pages: pages.cast(), start, len })?;
        // SAFETY: these are all but the last of the pages that were just reserved.
        (guard == 0 || !unsafe { VirtualAlloc(pages, guard, MEM_COMMIT, PAGE_READWRITE) }.is_null()).then_some(memory)
    }

    pub(crate) fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: these bytes lie before the guard page, and `self` is borrowed for as long as they are.
        unsafe { std::slice::from_raw_parts_mut(self.pages.add(self.start), self.len) }
    }

    pub(crate) fn address(&mut self) -> u64 {
        self.bytes().as_mut_ptr() as u64
    }
}

impl Drop for HostMemory {
    fn drop(&mut self) {
        // SAFETY: the pages are this value's own, and no slice of them is left.
        unsafe { VirtualFree(self.pages.cast(), 0, MEM_RELEASE) };
    }
}
