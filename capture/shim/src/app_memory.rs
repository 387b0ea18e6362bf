//! Reads what the app's pointers point to, without faulting where they are wild.
//!
//! An entry is recorded before the driver has judged the call, and a driver may refuse a call without following its
//! pointers. So each page is probed first. Pages that passed are remembered, which keeps system calls out of cheap calls.

use crate::linux;
use clreplay_format::Layout;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const PAGE: u64 = 4096;
static READABLE: [AtomicU64; 1024] = [const { AtomicU64::new(u64::MAX) }; 1024];

#[inline]
fn page_is_readable(page: u64) -> bool {
    let memo = &READABLE[page as usize % READABLE.len()];
    memo.load(Relaxed) == page || (linux::is_readable(page * PAGE) && (memo.swap(page, Relaxed), true).1)
}

/// The bytes at an address, if they can be read. They are valid while the app's call lasts.
#[inline]
pub fn bytes<'a>(address: u64, len: u64) -> Option<&'a [u8]> {
    if len == 0 {
        return Some(&[]);
    }
    let last = address.checked_add(len - 1)?;
    let readable = address != 0 && (address / PAGE..last / PAGE + 1).all(page_is_readable);
    // SAFETY: every page is mapped, and the app keeps a call's arguments still while it lasts.
    readable.then(|| unsafe { std::slice::from_raw_parts(address as *const u8, len as usize) })
}

/// An array of handles, pointers or sizes.
pub fn words(address: u64, count: u64) -> Option<Vec<u64>> {
    Some(bytes(address, count.checked_mul(8)?)?.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect())
}

/// One handle, pointer or size.
#[inline]
pub fn word(address: u64) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes(address, 8)?.first_chunk()?))
}

/// One 32-bit integer.
pub fn int(address: u64) -> Option<i32> {
    Some(i32::from_le_bytes(*bytes(address, 4)?.first_chunk()?))
}

/// A C string, without its terminator.
pub fn text<'a>(address: u64) -> Option<&'a [u8]> {
    let mut at = address;
    loop {
        let page = bytes(at, PAGE - at % PAGE)?;
        match page.iter().position(|&byte| byte == 0) {
            Some(zero) => return bytes(address, at - address + zero as u64),
            None => at += page.len() as u64,
        }
    }
}

/// A box of the app's bytes, which a driver has accepted as one end of a transfer.
#[derive(Clone, Copy)]
pub struct HostBox(pub Layout);

impl HostBox {
    pub fn new(address: u64, layout: Layout) -> Option<Self> {
        layout.shifted(address).filter(|_| address != 0).map(Self)
    }

    pub fn span(&self) -> Range<u64> {
        self.0.span()
    }

    /// Its rows, unless the app has unmapped them, as one that never asks for a read's result may have.
    pub fn rows<'a>(&self) -> Option<impl Iterator<Item = &'a [u8]> + use<'a>> {
        let span = self.span();
        let mapped = linux::is_readable(span.start) && linux::is_readable(span.end - 1);
        // SAFETY: the driver accepted these bytes, and their ends are still mapped.
        let row =
            |row: Range<u64>| unsafe { std::slice::from_raw_parts(row.start as _, (row.end - row.start) as usize) };
        mapped.then(|| self.0.rows().map(row))
    }
}
