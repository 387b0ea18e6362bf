//! Reads the memory behind the app's pointers, without crashing on an invalid pointer.
//!
//! A call is recorded before the driver has checked it, and a driver may refuse a call without following its pointers.
//! So each page is probed first, with a system call. The answer holds for that call only: memory can be unmapped in
//! ways that the shim cannot see, such as by `free`.

use crate::platform::{self, memory_copy};
use crate::shared_usm;
use clreplay_channel::words_in;
use clreplay_format::Layout;
use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The smallest size of pages. What holds for one byte of such a piece holds for all, where pages are larger too.
const PAGE: u64 = 4096;
/// How much shared USM is copied at a time.
const SHARED_USM_PIECE: u64 = 256 << 10;

/// Access to the app's memory during one call.
#[derive(Default)]
pub struct AppMemory {
    /// The last addresses of some pages that are known to be readable.
    pages: [Cell<u64>; 4],
    /// Room for the outputs that the shim asks for, and the app did not: a status, a count and an event.
    pub spare: [Cell<u64>; 3],
}

impl AppMemory {
    /// Spares the page of this address its probe.
    ///
    /// # Safety
    /// The page must be readable while `self` lasts, unless it is the first.
    #[inline]
    pub unsafe fn assume_readable(&self, address: u64) {
        self.pages[(address / PAGE % 4) as usize].set(address | (PAGE - 1));
    }

    #[inline]
    fn is_readable(&self, page: u64) -> bool {
        let (slot, last) = (&self.pages[page as usize % 4], page * PAGE + (PAGE - 1));
        // The driver is about to load from a call's arguments itself, so that moves no shared USM which would have stayed.
        let is_shared_usm = || shared_usm::overlaps(&(page * PAGE..last));
        if page != 0
            && slot.get() != last
            && (platform::is_on_stack(last) || platform::is_readable(last) || is_shared_usm())
        {
            slot.set(last);
        }
        slot.get() == last && page != 0
    }

    /// The bytes at an address, if they can be read.
    #[inline]
    pub fn bytes(&self, address: u64, len: u64) -> Option<&[u8]> {
        let Some(last) = len.checked_sub(1) else { return Some(&[]) };
        let readable = (address / PAGE..address.checked_add(last)? / PAGE + 1).all(|page| self.is_readable(page));
        // SAFETY: every page was readable during this call, and an app must leave a call's arguments alone meanwhile.
        readable.then(|| unsafe { std::slice::from_raw_parts(address as *const u8, len as usize) })
    }

    /// An array of handles, pointers or sizes.
    pub fn words(&self, address: u64, count: u64) -> Option<Vec<u64>> {
        Some(words_in(self.bytes(address, count.checked_mul(8)?)?).collect())
    }

    /// One handle, pointer or size.
    #[inline]
    pub fn word(&self, address: u64) -> Option<u64> {
        words_in(self.bytes(address, 8)?).next()
    }

    /// One 32-bit integer.
    pub fn int(&self, address: u64) -> Option<i32> {
        Some(i32::from_le_bytes(*self.bytes(address, 4)?.first_chunk()?))
    }

    /// A C string, without its terminator.
    pub fn text(&self, address: u64) -> Option<&[u8]> {
        let mut at = address;
        loop {
            let page = self.bytes(at, PAGE - at % PAGE)?;
            match page.iter().position(|&byte| byte == 0) {
                Some(zero) => return self.bytes(address, at - address + zero as u64),
                None => at += page.len() as u64,
            }
        }
    }
}

/// A hash of the kernel, index, size and page of a `clSetKernelArg`.
///
/// A probe costs several times as much as the rest of that call. But a driver that has accepted a kernel, index and size
/// will follow the pointer each time, so a page that has gone since would crash the app without the shim too.
pub struct ArgHash(u64);

static ACCEPTED_ARGS: [AtomicU64; 4096] = [const { AtomicU64::new(0) }; 4096];

/// Counts the releases of this kernel and of a few others. After one, its handle may be invalid or another kernel's.
pub fn kernel_releases(kernel: u64) -> &'static AtomicU64 {
    static RELEASES: [AtomicU64; 251] = [const { AtomicU64::new(0) }; _];
    &RELEASES[kernel as usize % RELEASES.len()]
}

impl ArgHash {
    /// `None` if the value is absent, or spans pages.
    pub fn new(kernel: u64, index: u32, size: u64, address: u64) -> Option<Self> {
        let words = [kernel, size << 32 | u64::from(index), address / PAGE, kernel_releases(kernel).load(Relaxed)];
        let hash = || Self(twox_hash::XxHash3_64::oneshot(words.map(u64::to_le_bytes).as_flattened()));
        (address != 0 && (1..=PAGE - address % PAGE).contains(&size)).then(hash)
    }

    pub fn was_accepted(&self) -> bool {
        ACCEPTED_ARGS[self.0 as usize % ACCEPTED_ARGS.len()].load(Relaxed) == self.0
    }

    pub fn accept(self) {
        ACCEPTED_ARGS[self.0 as usize % ACCEPTED_ARGS.len()].store(self.0, Relaxed);
    }
}

/// Rows of the app's memory that are one end of a transfer, or a map.
#[derive(Clone, Copy)]
pub struct HostRegion(Layout);

impl HostRegion {
    /// # Safety
    /// It must be read only after the driver has accepted or returned these bytes.
    pub unsafe fn new(address: u64, layout: Layout) -> Option<Self> {
        layout.shifted(address).filter(|_| address != 0).map(Self)
    }

    pub fn layout(&self) -> Layout {
        self.0
    }

    pub fn span(&self) -> Range<u64> {
        self.0.span()
    }

    pub fn is_shared_usm(&self) -> bool {
        shared_usm::overlaps(&self.span())
    }

    /// Copies these bytes of its packed rows, which need not be mapped any more. Says whether it could.
    pub fn copy_part(&self, part: Range<u64>, copy: &mut Vec<u8>) -> bool {
        let row_size = self.0.rows().next().map_or(1, |row| row.end - row.start);
        let rows = (part.start / row_size..part.end.div_ceil(row_size)).map(|row| {
            let (start, end) = (part.start.max(row * row_size), part.end.min((row + 1) * row_size));
            self.0.locate(start)..self.0.locate(start) + (end - start)
        });
        copy.resize((part.end - part.start) as usize, 0);
        platform::copy_memory(&rows.collect::<Vec<_>>(), copy)
    }

    /// Whether the app has unmapped any of it, or has protected it as an allocator does with freed memory.
    pub fn is_unmapped(&self) -> bool {
        let Range { start, end } = self.span();
        !self.is_shared_usm() && (!platform::is_mapped(start & !(PAGE - 1)..end) || !platform::is_readable(start))
    }

    /// Passes on each row. `None` if the app has unmapped any, as one that never asks for a read's result may have,
    /// or if it is shared USM that the device has. A long row may come in pieces of whole words.
    pub fn read(&self, mut take: impl FnMut(&[u8])) -> Option<()> {
        if self.is_shared_usm() {
            return self.read_shared_usm(take);
        }
        let (span, memory) = (self.span(), AppMemory::default());
        memory.bytes(span.start, 1).and(memory.bytes(span.end - 1, 1))?;
        // One system call serves for all the pages in between.
        let is_mapped = span.end - span.start > 2 * PAGE && platform::is_mapped(span.start & !(PAGE - 1)..span.end);
        for Range { start, end } in self.0.rows() {
            // SAFETY: the driver accepted these bytes, their ends are still readable, and all of them are still mapped.
            let unprobed = || unsafe { std::slice::from_raw_parts(start as _, (end - start) as usize) };
            take(if is_mapped { unprobed() } else { memory.bytes(start, end - start)? });
        }
        Some(())
    }

    /// Another thread's command may take the memory to the device meanwhile, so no probe would make a load safe.
    fn read_shared_usm(&self, mut take: impl FnMut(&[u8])) -> Option<()> {
        let mut copy = Vec::new();
        for row in self.0.rows() {
            for start in row.clone().step_by(SHARED_USM_PIECE as usize) {
                copy.resize(SHARED_USM_PIECE.min(row.end - start) as usize, 0);
                memory_copy::copy_unless_protected(start, &mut copy).then(|| take(&copy))?;
            }
        }
        Some(())
    }
}
