//! Waits, before a sample, for the earlier commands that the shim has not followed.

use super::state::sampler;
use crate::app_queue::AppQueue;
use crate::command::completion::flush;
use crate::command::pending::{is_busy, pending};
use crate::command::released_queues::{self, held_queue};
use crate::connection::ThreadMode;
use crate::polling;
use crate::typed_handles::OwnedObject;
use clreplay_format::functions::clRetainCommandQueue;
use std::time::{Duration, Instant};

/// What is known of the unfollowed commands that could write a launch's memory.
#[derive(Clone, Copy, PartialEq)]
pub enum EarlierCommands {
    Ended,
    /// Any that have not ended are ahead of it in its own in-order queue.
    Ahead,
    /// Some cannot be waited for now, and nothing was enqueued to find that out.
    Blocked,
    /// Some have failed, or have not ended in time.
    Unfinished,
}

/// Waits for them. The caller has made sure that every command from now on is followed.
pub fn wait(own: &AppQueue) -> EarlierCommands {
    let words = sampler().unfollowed.all().into_iter().filter(|word| *word != own.word() || !own.in_order);
    let unordered: Vec<_> = words.filter_map(held_queue).filter(|queue| queue.context == own.context).collect();
    let can_wait = |queue: &AppQueue| !ThreadMode::current().in_callback && !pending().has_blocked(queue.word());
    if !unordered.iter().all(can_wait) || (ThreadMode::current().in_callback && !released_queues::have_ended()) {
        return EarlierCommands::Blocked;
    }
    let deadline = Instant::now() + timeout();
    // A call that another thread is making now may yet put its command behind the launch's reads.
    let is_quiet = || !unordered.iter().chain([own]).any(|queue| sampler().unfollowed.is_in_call(queue.word()));
    let are_idle = polling::wait_until(deadline, is_quiet)
        && unordered.iter().all(|queue| drain(queue, deadline) == Some(true))
        && polling::wait_until(deadline, released_queues::have_ended);
    let found = match are_idle && own.in_order {
        true if !can_wait(own) => return EarlierCommands::Ahead,
        true => match drain(own, deadline) {
            Some(true) => EarlierCommands::Ended,
            Some(false) => EarlierCommands::Unfinished,
            None => EarlierCommands::Ahead,
        },
        false if are_idle => EarlierCommands::Ended,
        false => EarlierCommands::Unfinished,
    };
    sampler().has_timed_out = found != EarlierCommands::Ended && Instant::now() >= deadline;
    found
}

/// How long earlier commands may take before they are suspected of waiting for the app.
fn timeout() -> Duration {
    match () {
        () if ThreadMode::current().in_callback || sampler().has_timed_out => Duration::from_millis(10),
        () if is_busy() => Duration::from_secs(1),
        () => Duration::from_secs(5),
    }
}

/// Whether the commands of a queue succeeded; `None` if they did not end in time.
fn drain(queue: &AppQueue, deadline: Instant) -> Option<bool> {
    let (position, _held) = {
        let sampler = sampler();
        let Some(position) = sampler.unfollowed.position(queue.word()) else { return Some(true) };
        // SAFETY: the app's last release takes a queue off that list before the driver sees the call.
        unsafe { queue.handle.driver().inject(&clRetainCommandQueue, &[queue.word()]) };
        (position, OwnedObject(queue.handle))
    };
    let Ok(marker) = queue.marker() else { return Some(false) };
    flush(queue);
    let has_succeeded = marker.poll_until(deadline)?.is_success();
    if has_succeeded {
        sampler().unfollowed.reached(queue.word(), position);
    }
    Some(has_succeeded)
}
