//! Counts the queues that the app has released while their commands may still be running.

use crate::app_queue::AppQueue;
use crate::driver::{checked, word};
use crate::objects::objects;
use crate::typed_handles::SharedEvent;
use clreplay_format::Kind;
use clreplay_format::functions::clSetEventCallback;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

static RELEASED: AtomicU64 = AtomicU64::new(0);

pub fn have_ended() -> bool {
    RELEASED.load(SeqCst) == 0
}

pub fn held_queue(word: u64) -> Option<AppQueue> {
    let objects = objects();
    objects.queues.get(&word).copied().filter(|_| objects.references.contains_key(&(Kind::Queue, word)))
}

/// The app is about to release a queue. After its last release no marker can be enqueued there, so one is now, if
/// `forget` says that it may have commands. The shim keeps no reference to it, since that would keep the context alive.
pub fn before_release(handle: u64, forget: impl FnOnce() -> bool) {
    extern "C" fn on_end() {
        RELEASED.fetch_sub(1, SeqCst);
    }
    let is_last = objects().references.get(&(Kind::Queue, handle)) == Some(&1);
    let Some(queue) = is_last.then(|| held_queue(handle)).flatten() else { return };
    RELEASED.fetch_add(1, SeqCst);
    let report_end = |marker: SharedEvent| {
        let args = [marker.word(), opencl_sys::CL_COMPLETE as u64, word(on_end as *const ())];
        // SAFETY: the event is held, and the callback uses none of its arguments.
        checked(unsafe { queue.handle.driver().inject(&clSetEventCallback, &args) })
    };
    if !forget() || queue.marker().and_then(report_end).is_err() {
        on_end();
    }
}
