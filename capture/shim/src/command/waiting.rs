//! When the shim may wait for the driver, and for how long, so that it never waits for what is waiting for the app.

use super::backlog::{Command, backlog, is_busy, mark};
use super::plan::Work;
use super::settling::{LONG, flush, settle, settle_queue};
use crate::driver::Event;
use crate::link;
use crate::memory::Extent;
use crate::objects::{Queue, state};
use crate::read::Reader;
use clreplay_format::functions::{clCreateCommandQueue, clReleaseCommandQueue};
use std::time::{Duration, Instant};

/// With this much set aside for copies, the shim would rather wait than set aside more.
const MOST_HELD: u64 = 128 << 20;

/// How long a command may take before it is suspected of waiting for the app. Copies of large ones are dear.
pub fn patience(watched: &[Extent], work: Work) -> Duration {
    let can_hear_the_app = work == Work::Foreign || watched.iter().any(|extent| extent.owner.is_exposed()) || is_busy();
    let bytes: u64 = watched.iter().map(Extent::len).sum();
    Duration::from_secs(if can_hear_the_app { 1 } else { 5 } + bytes / (16 << 20))
}

/// Finishes what it can of the backlog. A `full` capture waits for what the command follows, within its patience.
pub fn make_way(queue: &Queue, waits: &[u64], full: bool, work: Work) {
    let pressed = backlog().held > MOST_HELD;
    if !full && !pressed {
        // Cheap launches stay cheap: only commands with copies behind them can be in their way.
        if work != Work::Computes || backlog().guarded().next().is_some() {
            settle(None);
        }
        return;
    }
    let patience = |command: &Command| if pressed { command.deadline + LONG } else { command.deadline };
    let followed: Vec<_> = waits.iter().filter_map(|event| Some(backlog().by_event(*event)?.queue)).collect();
    for queue in followed.iter().chain([queue]) {
        let first = backlog().next_in_lane(queue.handle, 0);
        if let Some((_, event)) = first.as_ref().and_then(|(_, first)| first.parked.get()) {
            flush(event.driver, queue.handle);
            settle_queue(queue.handle, mark(), patience, None);
        }
    }
    settle(None);
}

/// Whether all that a new command follows has ended, given that the backlog has none of it. An unknown extension's
/// commands are not in the backlog, and may be waiting for the app.
pub fn is_clear(reader: &Reader, waits: &[u64]) -> bool {
    if !state().distrusted {
        return true;
    }
    let (marker, deadline) = (reader.marker().ok(), Instant::now() + Duration::from_secs(1));
    flush(reader.driver, reader.queue.handle);
    let awaited = waits.iter().map(|event| Event::retain(reader.driver, *event));
    marker.into_iter().chain(awaited).all(|event| event.ending_by(deadline).is_some())
}

/// Runs blocking reads. They get a queue of their own if another thread could put a gated command ahead of them.
pub fn with_own_queue(reader: &Reader, work: impl FnOnce(&Reader)) {
    let Reader { driver, queue } = *reader;
    let risky = link::has_threads() && backlog().gates.were_used;
    let handle = if risky { driver.plain(&clCreateCommandQueue, &[queue.context, queue.device]) } else { 0 };
    if handle == 0 {
        return work(reader);
    }
    work(&Reader { driver, queue: Queue { handle, in_order: true, ..queue } });
    driver.plain(&clReleaseCommandQueue, &[handle]);
}
