//! Waits for all the commands that the app has enqueued so far.

use crate::app_queue::AppQueue;
use crate::command::completion::{LONG_WAIT, complete_ended, flush};
use crate::command::pending::{is_busy, pending};
use crate::objects::{self, objects};
use clreplay_format::{Kind, Status};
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

/// The queues that the app holds and enqueues on. They stay valid only while no other thread can release one.
pub fn host_queues() -> Vec<AppQueue> {
    let objects = objects();
    let is_held = |queue: &&AppQueue| objects.references.contains_key(&(Kind::Queue, queue.word()));
    let mut queues: Vec<_> = objects.queues.values().filter(is_held).copied().collect();
    drop(objects);
    queues.retain(|queue| !is_on_device(queue));
    queues
}

pub fn all_queues() -> Drained {
    complete_ended();
    // A kernel can wait for the app only through memory that they share, and such a kernel is pending.
    let may_wait_for_app = is_busy() && objects::tracks_launches() || objects().has_unknown_calls;
    let deadline = Instant::now() + if may_wait_for_app { Duration::from_secs(1) } else { LONG_WAIT };
    let (blocked, free): (Vec<_>, Vec<_>) =
        host_queues().into_iter().partition(|queue| pending().has_blocked(queue.word()));
    free.iter().for_each(flush);
    for queue in &free {
        // A marker fails with a command that the app cancelled, but the next one does not.
        match wait(queue, deadline)
            .and_then(|status| if status.is_success() { Some(status) } else { wait(queue, deadline) })
        {
            None if may_wait_for_app => return Drained::Blocked,
            None => return Drained::Running,
            Some(status) if !status.is_success() => return Drained::Failed(queue.word(), status),
            Some(_) => {}
        }
    }
    complete_ended();
    // A queue that the app has released may have pending commands too.
    if blocked.is_empty() && pending().queues().is_empty() { Drained::Ended } else { Drained::Blocked }
}

/// Only kernels enqueue on such a queue.
fn is_on_device(queue: &AppQueue) -> bool {
    let properties = || queue.handle.number(opencl_sys::CL_QUEUE_PROPERTIES).unwrap_or(0);
    !queue.in_order && properties() & opencl_sys::CL_QUEUE_ON_DEVICE != 0
}

/// How a marker behind all of a queue's commands ends, if it does by the deadline.
fn wait(queue: &AppQueue, deadline: Instant) -> Option<Status> {
    queue.marker().map_or_else(Some, |marker| {
        flush(queue);
        marker.poll_until(deadline)
    })
}
