//! Counts the samples whose snapshots are still to be taken.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

static IN_PROGRESS: AtomicU64 = AtomicU64::new(0);

/// A launch of a sampled capture that gets snapshots. While one exists, the shim follows every new command.
pub struct Sample {
    /// Whether the commands ahead of it that the shim has not followed are known to have ended.
    pub is_queue_idle: bool,
}

impl Sample {
    pub fn begin() -> Self {
        IN_PROGRESS.fetch_add(1, SeqCst);
        Self { is_queue_idle: false }
    }

    #[inline]
    pub fn any_in_progress() -> bool {
        IN_PROGRESS.load(SeqCst) > 0
    }
}

impl Drop for Sample {
    fn drop(&mut self) {
        IN_PROGRESS.fetch_sub(1, SeqCst);
    }
}
