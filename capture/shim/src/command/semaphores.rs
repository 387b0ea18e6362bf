//! Tracks which waits for semaphores may lack their signals, so that the shim never waits behind one.
//!
//! Such a wait is blocked by a user event that exists only in the shim. That is set when the app has enqueued the
//! signals, or else when the wait is seen to end: the only news of a signal that comes from another API.

use crate::app_call::AppCall;
use crate::connection::{self, OwnedToken, contain_panic};
use crate::driver::{checked, word};
use crate::typed_handles::OwnedEvent;
use clreplay_channel::{ShimNote, now, words_in};
use clreplay_format::{Attribute, Fact, Key, Kind, Property, Status, functions::clSetEventCallback};
use std::sync::Arc;

/// What a command does with semaphores, by their handles.
#[derive(Default)]
pub struct SemaphoreUse {
    pub waits_for: Vec<u64>,
    pub signals: Vec<u64>,
}

impl SemaphoreUse {
    pub fn of(call: &AppCall) -> Self {
        let listed = |attribute| {
            let handles = call.function.has(attribute).then(|| call.handles(Kind::Semaphore));
            handles.flatten().into_iter().flatten().map(|semaphore| semaphore.word()).collect()
        };
        Self { waits_for: listed(Attribute::WaitsForSemaphores), signals: listed(Attribute::SignalsSemaphores) }
    }

    pub fn is_empty(&self) -> bool {
        self.waits_for.is_empty() && self.signals.is_empty()
    }
}

/// Whether a call has made a semaphore that only the app's OpenCL calls can signal.
pub fn is_internal(call: &AppCall) -> bool {
    let list = crate::call_encoding::properties(call.memory, call.arg(Key::sema_props)).unwrap_or_default();
    !Property::all(&words_in(list).collect::<Vec<_>>()).any(|property| property.shares_semaphore())
}

/// Records that a wait for an external semaphore has begun, and later that it has ended. If the app then hangs, the trace
/// shows whether it is the other API that never signalled, or a command after the wait that never ended.
pub fn record_end_of_wait(call: &AppCall, event: &OwnedEvent) {
    extern "C" fn on_end(_event: u64, status: i32, token: *const OwnedToken) {
        // SAFETY: the driver passes the reference that it was given, and calls only once.
        let token = unsafe { Arc::from_raw(token) };
        contain_panic(move || connection::note(&ShimNote::Completed(token.0, Status(status), now())));
    }
    let token = word(Arc::into_raw(call.token().clone()));
    let args = [event.word(), opencl_sys::CL_COMPLETE as u64, word(on_end as *const ()), token];
    // SAFETY: the event is held, and the function takes an event callback's arguments.
    if checked(unsafe { call.driver().inject(&clSetEventCallback, &args) }).is_ok() {
        call.token().fact(Fact::Waiting);
    }
}

/// The handle of the user event that blocks a wait. No real handle has its highest bit set.
pub fn blocking_event(wait: u64) -> u64 {
    !wait
}
