//! The clock that the recorder and the app's processes share.

use crate::platform;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

/// How far the recorder's clock is ahead of this process's, which may have a time namespace of its own.
static CLOCK_OFFSET: AtomicI64 = AtomicI64::new(0);

/// Microseconds on a clock that all processes share.
pub fn now() -> u64 {
    platform::monotonic_time().wrapping_add_signed(CLOCK_OFFSET.load(Relaxed))
}

/// Sets [`now`] by a time that the recorder has read since `asked`, unless the clocks agree.
pub(crate) fn follow_clock(asked: u64, recorder_time: u64) {
    let answered = now();
    if !(asked..=answered).contains(&recorder_time) {
        CLOCK_OFFSET.fetch_add(recorder_time.wrapping_sub(answered) as i64, Relaxed);
    }
}
