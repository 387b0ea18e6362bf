//! When the shim may wait for the driver, and for how long, so that it never waits for what is waiting for the app.

use super::completion::{LONG_WAIT, complete_ended, complete_queue, flush};
use super::pending::{is_busy, next_sequence, pending};
use super::snapshots::PENDING_BYTES;
use super::tracked_command::TrackedCommand;
use super::transfer_plan::CommandKind;
use crate::app_queue::AppQueue;
use crate::connection;
use crate::device_memory::Extent;
use crate::objects;
use crate::typed_handles::{AppHandle, OwnedEvent};
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

/// With this much set aside for pending snapshots, the shim would rather wait than set aside more.
const MAX_PENDING_BYTES: u64 = 128 << 20;

/// How long a command may take before it is suspected of waiting for the app. Reads for a large one are costly.
pub fn timeout(watched: &[Extent], kind: CommandKind) -> Duration {
    let can_wait_for_app =
        kind == CommandKind::External || watched.iter().any(|it| it.owner.is_host_writable()) || is_busy();
    let bytes: u64 = watched.iter().map(Extent::len).sum();
    Duration::from_secs(if can_wait_for_app { 1 } else { 5 } + bytes / (16 << 20))
}

/// Completes what it can of the pending commands. A `full` capture waits for those that a new one follows.
pub fn complete_earlier(queue: &AppQueue, waits: &[AppHandle], kind: CommandKind, full: bool) {
    let is_over_limit = PENDING_BYTES.load(SeqCst) > MAX_PENDING_BYTES;
    if full || is_over_limit {
        let deadline = |it: &TrackedCommand| if is_over_limit { it.deadline + LONG_WAIT } else { it.deadline };
        let followed: Vec<_> = waits.iter().filter_map(|event| Some(pending().by_event(event.word())?.queue)).collect();
        for queue in followed.iter().chain([queue]).filter(|queue| pending().has_commands(queue.word())) {
            flush(queue);
            complete_queue(queue.word(), next_sequence(), deadline);
        }
    } else if kind == CommandKind::Compute && pending().with_reads_after().next().is_none() {
        // Cheap launches stay cheap: only commands with reads after them can be in their way.
        return;
    }
    complete_ended();
}

/// Whether all that a new command follows has ended, given that none of it is pending. An unknown extension's commands
/// are not tracked, and may be waiting for the app.
pub fn untracked_have_ended(queue: &AppQueue, waits: &[AppHandle]) -> bool {
    if !objects::has_unknown_calls() {
        return true;
    }
    let (marker, deadline) = (queue.marker().ok(), Instant::now() + Duration::from_secs(1));
    flush(queue);
    marker.into_iter().chain(waits.iter().copied().map(OwnedEvent::retain)).all(|it| it.poll_until(deadline).is_some())
}

/// Whether another thread could put a blocked command ahead of the shim's reads.
pub fn may_block_reads() -> bool {
    connection::has_threads() && pending().user_events.were_used
}

/// Runs blocking reads. They get a queue of their own if they could be blocked in this one.
pub fn with_read_queue(queue: &AppQueue, work: impl FnOnce(&AppQueue)) {
    if may_block_reads() { queue.with_private_queue(work) } else { work(queue) }
}
