//! The addresses of shared USM, which a driver may take away from the host.
//!
//! Intel's GPU driver keeps such memory protected while the device has it. A touch from the host copies it back without
//! waiting for any queue, so the results of unfinished commands are lost. The shim therefore never loads from it. It has
//! the system copy it, which fails without a signal if the memory is protected, and then asks the driver for the bytes.

use crate::{connection, platform};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard};

static WAS_USED: AtomicBool = AtomicBool::new(false);

/// Each live allocation's end, by its start. No other lock is taken under this one.
pub fn allocations() -> MutexGuard<'static, BTreeMap<u64, u64>> {
    static ALLOCATIONS: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());
    connection::lock(&ALLOCATIONS)
}

pub fn add(addresses: &Range<u64>) {
    allocations().insert(addresses.start, addresses.end);
    WAS_USED.store(true, SeqCst);
}

/// Whether the app has ever allocated any.
#[inline]
pub fn was_used() -> bool {
    WAS_USED.load(SeqCst)
}

/// Whether any of these addresses lies in it.
#[inline]
pub fn overlaps(span: &Range<u64>) -> bool {
    was_used() && allocations().range(..span.end).next_back().is_some_and(|(_, end)| *end > span.start)
}

/// Whether the host has the allocation at this address now. Asking does not move it.
pub fn is_on_host(address: u64) -> bool {
    platform::is_readable(address)
}
