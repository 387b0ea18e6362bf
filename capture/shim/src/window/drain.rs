//! Waits for all the commands that the app has enqueued so far.

use crate::app_call::AppCall;
use crate::app_queue::AppQueue;
use crate::command::completion::{LONG_WAIT, complete_ended, complete_queue, flush};
use crate::command::in_flight::queue_of;
use crate::command::pending::{is_busy, next_sequence, pending};
use crate::command::released_queues::{self, held_queue};
use crate::objects::{self, objects};
use crate::{polling, short_wait};
use clreplay_format::{Action, Kind, Status};
use std::time::{Duration, Instant};

/// What became of the commands.
#[derive(Clone, Copy, PartialEq)]
pub enum Drained {
    Ended,
    /// Some wait for the app, or may be.
    Blocked,
    /// Some are still running after a long time.
    Running,
    /// Not even a marker runs on this queue.
    Failed(u64, Status),
}

/// Notes the queues that a call gives work, so that a wait need not visit the others.
pub fn note_call(call: &AppCall) {
    let first = call.args()[0];
    match call.function.action {
        Action::Release if call.first_kind() == Some(Kind::Queue) => {
            released_queues::before_release(first, || objects().busy_queues.remove(&first));
        }
        Action::RunCommands => {
            queue_of(call).into_iter().for_each(|queue| _ = objects().busy_queues.insert(queue.word()))
        }
        _ if call.function.enqueues => _ = objects().busy_queues.insert(first),
        _ => {}
    }
}

/// No other thread may release a queue meanwhile.
pub fn all_queues() -> Drained {
    complete_ended();
    let handles = std::mem::take(&mut objects().busy_queues);
    // An unknown extension's commands may be on any queue.
    let unknown = objects::has_unknown_calls().then(held_queues).into_iter().flatten();
    let queues: Vec<_> = handles.iter().copied().filter_map(held_queue).chain(unknown).collect();
    let drained = wait_for(&queues);
    if drained != Drained::Ended {
        objects().busy_queues.extend(handles);
    }
    drained
}

/// The queues that the app holds, but for those on which only kernels enqueue.
pub fn held_queues() -> Vec<AppQueue> {
    let properties = |queue: &AppQueue| queue.handle.number(opencl_sys::CL_QUEUE_PROPERTIES).unwrap_or(0);
    let handles = Vec::from_iter(objects().queues.keys().copied());
    let held = handles.into_iter().filter_map(held_queue);
    held.filter(|queue| queue.in_order || properties(queue) & opencl_sys::CL_QUEUE_ON_DEVICE == 0).collect()
}

fn wait_for(queues: &[AppQueue]) -> Drained {
    // A kernel can wait for the app only through memory that they share, and such a kernel is pending.
    let may_wait_for_app = is_busy() && objects::tracks_launches() || objects::has_unknown_calls();
    let (timeout, timed_out) =
        if may_wait_for_app { (Duration::from_secs(1), Drained::Blocked) } else { (LONG_WAIT, Drained::Running) };
    let deadline = Instant::now() + timeout;
    let free = || queues.iter().filter(|queue| !pending().has_blocked(queue.word()));
    free().for_each(flush);
    for queue in free() {
        // A marker fails with a command that the app cancelled, but the next one does not.
        let first = wait_for_marker(queue, deadline);
        match first.and_then(|it| if it.is_success() { first } else { wait_for_marker(queue, deadline) }) {
            None => return timed_out,
            Some(status) if !status.is_success() => return Drained::Failed(queue.word(), status),
            Some(_) => {}
        }
    }
    let is_any_blocked = || {
        let pending = pending();
        pending.queues().into_iter().any(|queue| pending.has_blocked(queue))
    };
    if !polling::wait_until(deadline, || released_queues::have_ended() || is_any_blocked()) {
        return timed_out;
    }
    // In a queue that has blocked commands, those that a user event has set free can still be waited for.
    let (with_pending, limit) = (pending().queues(), next_sequence());
    with_pending.into_iter().filter(|_| !may_wait_for_app).for_each(|queue| complete_queue(queue, limit, |_| deadline));
    complete_ended();
    if pending().queues().is_empty() { Drained::Ended } else { Drained::Blocked }
}

/// How a marker behind all of a queue's commands ends, if it does by the deadline.
fn wait_for_marker(queue: &AppQueue, deadline: Instant) -> Option<Status> {
    queue.marker().map_or_else(Some, |marker| {
        flush(queue);
        short_wait::for_event(queue, &marker);
        marker.poll_until(deadline)
    })
}
