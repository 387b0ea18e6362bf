//! The number and sizes of the rings.

/// The most threads that can be recorded at once.
pub(crate) const RINGS: usize = 2048;
/// The first rings are large, since few apps have more threads than this.
pub(crate) const LARGE_RINGS: usize = 16;
pub(crate) const LARGE_BYTES: usize = 2 << 20;
pub(crate) const SMALL_BYTES: usize = 128 << 10;

/// The size of this many rings together, from the first on.
pub(crate) fn bytes_of_first(rings: usize) -> usize {
    rings.min(LARGE_RINGS) * LARGE_BYTES + rings.saturating_sub(LARGE_RINGS) * SMALL_BYTES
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
