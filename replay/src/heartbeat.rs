//! A page that a worker shares with its parent, so that a crash or hang has a call number at no cost per call.

use clreplay_format::CallIndex;
use memmap2::MmapRaw;
use std::fs::File;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// How much a worker has done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct JobCounts {
    /// Commands whose memory was compared.
    pub judged: u64,
    /// Launches reached.
    pub launches: u64,
}

#[derive(Clone, Copy)]
pub(crate) enum Counter {
    /// One more than the number of the current call; 0 before the first.
    Call,
    /// Rises on entering the driver and on leaving it, so it is odd inside.
    DriverTransitions,
    Verified,
    Launches,
    /// Not 0 during a transfer that the worker adds to the trace's calls.
    OwnTransfers,
}

pub(crate) struct Heartbeat(MmapRaw);

pub(crate) struct OwnTransferMark<'a>(&'a AtomicU64);

impl Drop for OwnTransferMark<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

impl Heartbeat {
    const SIZE: usize = 5 * size_of::<u64>();

    pub(crate) fn on(file: &File) -> io::Result<Self> {
        // Windows may refuse to set the length of a file that the parent has mapped.
        if file.metadata()?.len() != Self::SIZE as u64 {
            file.set_len(Self::SIZE as u64)?;
        }
        MmapRaw::map_raw(file).map(Self)
    }

    fn counters(&self) -> &[AtomicU64] {
        // SAFETY: the map is page-aligned, holds every counter, and is used only through atomics.
        unsafe { std::slice::from_raw_parts(self.0.as_ptr().cast(), Self::SIZE / size_of::<u64>()) }
    }

    fn counter(&self, counter: Counter) -> &AtomicU64 {
        &self.counters()[counter as usize]
    }

    pub(crate) fn get(&self, counter: Counter) -> u64 {
        self.counter(counter).load(Relaxed)
    }

    /// Every counter, for the copy that a parent on another machine keeps.
    pub(crate) fn all(&self) -> Vec<u64> {
        self.counters().iter().map(|counter| counter.load(Relaxed)).collect()
    }

    pub(crate) fn set_all(&self, values: &[u64]) {
        self.counters().iter().zip(values).for_each(|(counter, value)| counter.store(*value, Relaxed));
    }

    /// Only the worker's main thread counts, so this need not be one atomic step.
    pub(crate) fn count(&self, counter: Counter) {
        self.counter(counter).store(self.get(counter).wrapping_add(1), Relaxed);
    }

    /// Takes back one [`Self::count`].
    pub(crate) fn uncount(&self, counter: Counter) {
        self.counter(counter).store(self.get(counter).wrapping_sub(1), Relaxed);
    }

    /// Marks the worker as busy with a transfer of its own, until the result is dropped.
    pub(crate) fn in_own_transfer(&self) -> OwnTransferMark<'_> {
        let counter = self.counter(Counter::OwnTransfers);
        counter.fetch_add(1, Relaxed);
        OwnTransferMark(counter)
    }

    pub(crate) fn set_call(&self, call: CallIndex) {
        self.counter(Counter::Call).store(call.0.wrapping_add(1), Relaxed);
    }

    pub(crate) fn call(&self) -> Option<CallIndex> {
        self.get(Counter::Call).checked_sub(1).map(CallIndex)
    }

    pub(crate) fn counts(&self) -> JobCounts {
        JobCounts { judged: self.get(Counter::Verified), launches: self.get(Counter::Launches) }
    }
}
