//! Measures how much of the cores' time other processes leave to this one.

use std::thread;
use std::time::{Duration, Instant};

/// Several of a scheduler's time slices.
const PERIOD: Duration = Duration::from_millis(40);

/// A longer gap between two readings of the clock means that the thread was not running.
const GAP: Duration = Duration::from_micros(100);

/// From 0 to 1. It keeps a thread busy on each core, as a CPU device's launch does.
pub(crate) fn free_share() -> f64 {
    let (cores, start) = (thread::available_parallelism().map_or(1, usize::from), Instant::now());
    let running_time = move || {
        let (mut ran, mut last) = (Duration::ZERO, Instant::now());
        while last - start < PERIOD {
            let now = Instant::now();
            ran += Some(now - last).filter(|step| *step < GAP).unwrap_or_default();
            last = now;
        }
        ran
    };
    let threads: Vec<_> = (0..cores).map(|_| thread::spawn(running_time)).collect();
    let ran: Duration = threads.into_iter().filter_map(|thread| thread.join().ok()).sum();
    (ran.div_duration_f64(PERIOD) / cores as f64).min(1.0)
}
