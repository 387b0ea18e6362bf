//! Holds what is left of the last launch once the trace has all of it: its events, and the maps of its snapshots.
//!
//! Ending those maps would be one more wait for the driver, and releasing the events delays the next launch. So if the
//! app's next call is a launch on the same queue, the unmaps go just ahead of it, and the events are released while it
//! runs. Other calls could notice them, by a count or from another queue, so they end them first.

use super::pending::is_busy;
use super::tracked_command::{CompletionWork, SharedCommand};
use crate::app_call::AppCall;
use crate::app_queue::AppQueue;
use crate::connection::{self, ThreadMode};
use crate::small_reads::SmallReads;
use crate::typed_handles::SharedEvent;
use clreplay_format::Action;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// The fields are dropped in this order.
pub struct FinishedLaunch {
    pub reads: SmallReads,
    pub _held: (SharedEvent, CompletionWork, SharedCommand),
}

impl FinishedLaunch {
    /// A callback must not wait for the driver, so there the unmaps are only enqueued.
    pub fn end(self) {
        if !ThreadMode::current().in_callback {
            self.reads.finish();
        }
    }
}

/// The lock is never held across a call to the driver.
pub static LAST_LAUNCH: Mutex<Option<FinishedLaunch>> = Mutex::new(None);
/// Its queue, or 0 if there is none.
static QUEUE: AtomicU64 = AtomicU64::new(0);

/// Keeps a launch, or ends it now unless its unmaps are sure to run at once, and ahead of its queue's next command.
pub fn keep(queue: &AppQueue, launch: FinishedLaunch) {
    if !queue.in_order || connection::has_threads() || is_busy() {
        return launch.end();
    }
    let earlier = connection::lock(&LAST_LAUNCH).replace(launch);
    QUEUE.store(queue.word(), SeqCst);
    drop(earlier);
}

fn take() -> Option<FinishedLaunch> {
    let mut last = (QUEUE.load(SeqCst) != 0).then(|| connection::lock(&LAST_LAUNCH))?;
    QUEUE.store(0, SeqCst);
    last.take()
}

/// Gives the last launch if the call is one that follows it. The caller must unmap or end it before the driver has that.
#[inline]
pub fn before_call(call: &AppCall) -> Option<FinishedLaunch> {
    let queue = Some(QUEUE.load(SeqCst)).filter(|queue| *queue != 0)?;
    if call.function.action == Action::Launch && call.function.enqueues && call.args()[0] == queue {
        return take();
    }
    end();
    None
}

/// The recording has ended, unless the call is the shim's own or has been recorded already.
#[inline]
pub fn before_unrecorded_call() {
    if QUEUE.load(SeqCst) != 0 && !ThreadMode::current().inside {
        end();
    }
}

pub fn end() {
    take().into_iter().for_each(FinishedLaunch::end);
}

/// The child of a fork must leave its parent's events alone.
#[allow(dead_code, reason = "Windows has no fork")]
pub fn forget() {
    std::mem::forget(take());
}
