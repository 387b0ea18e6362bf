//! Allocates the host memory that replaces the app's.

use memmap2::{MmapOptions, MmapRaw};

fn page_size() -> usize {
    // SAFETY: the call takes no pointer.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Zeroed bytes that cost nothing until they are touched, followed by a guard page, which faults.
pub(crate) struct HostMemory {
    pages: MmapRaw,
    start: usize,
    len: usize,
}

impl HostMemory {
    /// `len` bytes, at the same place within a page as `address`.
    pub(crate) fn new(len: u64, address: u64) -> Option<Self> {
        let page = page_size();
        let (start, len) = (address as usize % page, usize::try_from(len).ok()?);
        let guard = start.checked_add(len)?.checked_next_multiple_of(page)?;
        let pages: MmapRaw = MmapOptions::new().len(guard.checked_add(page)?).no_reserve_swap().map_anon().ok()?.into();
        // SAFETY: the page is the last of this map, and no slice that is handed out reaches it.
        unsafe { libc::mprotect(pages.as_mut_ptr().add(guard).cast(), page, libc::PROT_NONE) };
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

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::fd::AsRawFd;

    #[test]
    fn the_page_after_the_bytes_faults_whatever_the_size_of_pages() {
        let (_reader, writer) = std::io::pipe().unwrap();
        // SAFETY: the kernel checks the address, and only reads it.
        let is_readable = |address: u64| unsafe { libc::write(writer.as_raw_fd(), address as _, 1) } == 1;
        for (len, address) in [(1, 0), (4096, 0), (4097, 0), (100, 0x5000), (16 << 10, 0xF040), (64 << 10, 0)] {
            let (mut memory, page) = (HostMemory::new(len, address).unwrap(), page_size() as u64);
            let end = memory.address() + len;
            assert_eq!(memory.address() % page, address % page);
            assert!(is_readable(end - 1) && !is_readable(end.next_multiple_of(page)), "{len} at {address}");
        }
        assert!(!is_readable(HostMemory::new(0, 0).unwrap().address()));
    }
}
