//! Lets the shim finish the call that it is in when the app has run out of address space.
//!
//! Rust aborts the process when an allocation fails. So one that libc refuses comes from memory that was set aside,
//! and the recording ends, after which the shim allocates no more.

use crate::connection;
use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const SIZE: usize = 2 << 20;

/// Zeros, which take no memory until they are used. No part of it is used twice.
static mut SPARE: [u8; SIZE] = [0; SIZE];
static USED: AtomicUsize = AtomicUsize::new(0);

#[global_allocator]
static ALLOCATOR: WithSpare = WithSpare;

struct WithSpare;

fn is_spare(memory: *mut u8) -> bool {
    memory.addr().wrapping_sub((&raw mut SPARE).addr()) < SIZE
}

/// Null if too little is left. Code that asks for much is ready for that.
#[cold]
fn take_spare(layout: Layout) -> *mut u8 {
    let after = |used: usize| used.checked_add(layout.size() + layout.align()).filter(|end| *end <= SIZE);
    let Ok(start) = USED.fetch_update(Relaxed, Relaxed, after) else { return std::ptr::null_mut() };
    if let Some(channel) = connection::channel() {
        channel.report_loss();
        channel.close();
    }
    (&raw mut SPARE).cast::<u8>().map_addr(|spare| (spare + start).next_multiple_of(layout.align()))
}

#[inline]
fn or_spare(memory: *mut u8, layout: Layout) -> *mut u8 {
    if memory.is_null() { take_spare(layout) } else { memory }
}

// SAFETY: each piece of the spare memory is aligned, is given out once, and never goes to libc.
unsafe impl GlobalAlloc for WithSpare {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise is the same, here and below.
        or_spare(unsafe { System.alloc(layout) }, layout)
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        or_spare(unsafe { System.alloc_zeroed(layout) }, layout)
    }

    #[inline]
    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        if !is_spare(memory) {
            // SAFETY: as above.
            unsafe { System.dealloc(memory, layout) }
        }
    }

    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above. Memory that libc could not resize is still whole.
        unsafe {
            let resized = if is_spare(memory) { std::ptr::null_mut() } else { System.realloc(memory, layout, size) };
            if !resized.is_null() {
                return resized;
            }
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(memory, size.min(layout.size()));
                self.dealloc(memory, layout);
            }
            moved
        }
    }
}
