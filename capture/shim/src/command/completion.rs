//! Completes the records of pending commands, before the app can learn that they are done.

use super::pending::{self, is_busy, next_sequence, pending};
use super::snapshots::{EPOCH, POSSIBLE_WRITES};
use super::tracked_command::{CompletionWork, TrackedCommand};
use super::{device_times, write_sources};
use crate::app_call::AppCall;
use crate::app_queue::AppQueue;
use crate::connection::{self, ThreadMode};
use crate::objects::objects;
use clreplay_channel::ShimNote;
use clreplay_format::{Action, Attribute, Key, Kind, Status, functions::clFlush};
use opencl_sys as cl;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

/// How long to wait for what can only be a matter of time.
pub const LONG_WAIT: Duration = Duration::from_secs(30);

/// Submits a queue's commands, so that polling them can end. Its last release did that too, and may have ended it.
pub fn flush(queue: &AppQueue) {
    let has_blocked = pending().has_blocked(queue.word());
    if !has_blocked && objects().references.contains_key(&(Kind::Queue, queue.word())) {
        // SAFETY: the app holds the queue.
        unsafe { queue.handle.driver().inject(&clFlush, &[queue.word()]) };
    }
}

/// Completes a pending command if it ends by the deadline, and says whether it did.
pub fn complete(command: &TrackedCommand, deadline: Instant) -> bool {
    let (Some(event), work) = (command.event(), || connection::lock(&command.work)) else { return false };
    let Some(status) = event.poll_until(deadline) else { return false };
    let reads = work().as_ref().map(CompletionWork::reads).unwrap_or_default();
    if ThreadMode::current().in_callback && reads.iter().filter(|read| !read.has_ended_by(deadline)).count() > 0 {
        // The reads may need this very thread.
        if let Some(work) = work().as_mut().filter(|_| status.is_success()) {
            work.record_host_memory();
            work.snapshots.read_shared_in_place();
        }
        return true;
    }
    let deadline = Instant::now() + if status.is_success() { LONG_WAIT } else { Duration::ZERO };
    reads.iter().filter(|read| !read.has_ended_by(Instant::now())).for_each(|read| flush(&read.queue));
    reads.iter().for_each(|read| _ = read.has_ended_by(deadline));
    // The driver may run a callback that needs the lock, so it is not held while the driver prints.
    let printf = work().as_mut().and_then(|work| work.printf.take());
    printf.into_iter().for_each(|printf| printf.finish(&command.memory.call, event, status));
    let mut locked = work();
    let mut work = locked.take();
    work.iter_mut().for_each(|work| work.record(status));
    drop(locked);
    work.inspect(|work| pending::remove(command, &work.addresses));
    true
}

/// Completes the commands of one queue that have ended. Those positioned before `limit` are waited for.
pub fn complete_queue(queue: u64, limit: u64, deadline: impl Fn(&TrackedCommand) -> Instant) {
    let mut position = 0;
    loop {
        let Some((at, command)) = pending().next_to_complete(queue, position) else { return };
        position = at;
        let can_wait = position < limit && !pending().is_blocked(&command);
        let deadline = if can_wait { deadline(&command) } else { Instant::now() };
        if !complete(&command, deadline) && command.queue.in_order {
            return;
        }
    }
}

/// The app has waited for the commands of a queue that are positioned before `limit`.
pub fn wait_for_queue(queue: u64, limit: u64) {
    complete_queue(queue, limit, |_| Instant::now() + LONG_WAIT);
}

fn wait_for_queues(wanted: impl Fn(&u64) -> bool) {
    let (queues, limit) = (pending().queues(), next_sequence());
    queues.into_iter().filter(wanted).for_each(|queue| wait_for_queue(queue, limit));
}

/// Completes every command that has ended.
#[inline]
pub fn complete_ended() {
    if is_busy() {
        let (queues, now) = (pending().queues(), Instant::now());
        queues.into_iter().for_each(|queue| complete_queue(queue, 0, |_| now));
    }
}

/// The app is about to learn from a callback that this event has ended.
pub fn event_ended(event: u64, status: Status) {
    complete_ended();
    device_times::event_ended(event, status);
    report_failure(event, Some(status));
}

pub fn before_set_user_event(event: u64, status: i32) {
    if status <= cl::CL_COMPLETE {
        complete_ended();
        EPOCH.fetch_add(1, SeqCst);
        POSSIBLE_WRITES.fetch_add(1, SeqCst);
        pending().record_external_waits(None);
        pending().set_user_event(event, status < 0);
    }
}

/// Allocations are about to be freed, which the shim's reads may still be using.
pub fn before_free(call: &AppCall) {
    if call.function.enqueues || call.function.has(Attribute::Blocks) {
        write_sources::end_all();
    }
    complete_ended();
    wait_for_queues(|_| call.function.has(Attribute::Blocks));
}

/// A memory object is being destroyed, from which the app learns that its commands are done. The driver may hold the
/// locks of their events, so it is not asked.
pub fn object_destroyed(mem: u64) {
    let done = pending().up_to_users_of(mem);
    done.iter()
        .for_each(|command| connection::lock(&command.work).iter_mut().for_each(CompletionWork::record_host_memory));
}

/// The shim's events keep their context alive. So if the app awaits its end, they must go with the app's queues.
fn wait_for_released_queues() {
    wait_for_queues(|queue| {
        let objects = objects();
        let context = objects.queues.get(queue).and_then(|queue| objects.contexts.get(&queue.context));
        let is_awaited = context.is_some_and(|context| context.has_destructor);
        is_awaited && !objects.references.contains_key(&(Kind::Queue, *queue)) && !ThreadMode::current().in_callback
    });
}

/// Does what must be done before the app sees the result of a call from which it can learn that commands are done.
#[inline]
pub fn after_call(call: &AppCall) {
    write_sources::after_call(call);
    match call.function.action {
        Action::Finish if is_busy() => {
            // One driver's `clFinish` returns early after a flush, which may have been the shim's.
            wait_for_queue(call.args()[0], if call.succeeded() { call.sequence } else { 0 });
            complete_ended();
        }
        Action::Transfer(_) if is_busy() && call.is_blocking() => complete_ended(),
        Action::Release if call.first_kind() == Some(Kind::Queue) => wait_for_released_queues(),
        Action::Subscribe if call.first_kind() == Some(Kind::Context) => wait_for_released_queues(),
        Action::Wait => {
            complete_ended();
            if call.status.0 == cl::CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST {
                let events = call.handles(Kind::Event).unwrap_or_default();
                events.into_iter().for_each(|event| report_failure(event.word(), event.final_status()));
            }
        }
        Action::Query if call.succeeded() && call.function.has(Attribute::NeedsCompletion) => complete_ended(),
        Action::Query if call.succeeded() && call.asks(Kind::Event, cl::CL_EVENT_COMMAND_EXECUTION_STATUS) => {
            // A command that is running has seen the end of those before it.
            if let Some(status @ ..=cl::CL_RUNNING) = call.memory.int(call.arg(Key::param_value)) {
                complete_ended();
                report_failure(call.args()[0], Some(Status(status.min(0))));
            }
        }
        _ => {}
    }
}

fn report_failure(event: u64, status: Option<Status>) {
    if let Some(status) = status.filter(|status| !status.is_success()) {
        connection::note(&ShimNote::Failed(event, status));
    }
}
