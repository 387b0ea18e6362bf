//! Holds back the calls of other threads while a segment begins, so that each call lies wholly in one segment.

use crate::connection::ThreadMode;
use crate::{platform, polling};
use std::cell::Cell;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32};
use std::time::{Duration, Instant};

const POLL_EVERY: Duration = Duration::from_micros(50);

const NONE: u8 = 0;
/// The driver may need a callback to return before its commands can end.
const ALL_BUT_CALLBACKS: u8 = 1;
const ALL: u8 = 2;

/// Which calls are held back.
static HELD: AtomicU8 = AtomicU8::new(NONE);
static IN_PROGRESS: AtomicU32 = AtomicU32::new(0);
static CALLBACK_ENQUEUED: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// This thread's calls among those in progress. A callback may run inside any of them.
    static OWN_CALLS: Cell<u32> = const { Cell::new(0) };
}

/// A call that a pause waits for.
pub struct CallInProgress(());

impl CallInProgress {
    /// Waits until no pause holds back this thread.
    pub fn begin(is_command: bool) -> Self {
        loop {
            IN_PROGRESS.fetch_add(1, SeqCst);
            OWN_CALLS.set(OWN_CALLS.get() + 1);
            let call = Self(());
            match HELD.load(SeqCst) {
                NONE => return call,
                ALL_BUT_CALLBACKS if ThreadMode::current().in_callback => {
                    CALLBACK_ENQUEUED.fetch_or(is_command, SeqCst);
                    return call;
                }
                _ => drop(call),
            }
            platform::sleep(POLL_EVERY);
        }
    }
}

impl Drop for CallInProgress {
    fn drop(&mut self) {
        OWN_CALLS.set(OWN_CALLS.get() - 1);
        IN_PROGRESS.fetch_sub(1, SeqCst);
    }
}

/// While it lasts, new calls wait.
pub struct Pause(());

impl Pause {
    /// `None` if another thread has one.
    pub fn begin() -> Option<Self> {
        HELD.compare_exchange(NONE, ALL_BUT_CALLBACKS, SeqCst, SeqCst).ok()?;
        CALLBACK_ENQUEUED.store(false, SeqCst);
        Some(Self(()))
    }

    /// Says whether the calls of other threads have returned by the deadline.
    pub fn wait_for_calls(&self, deadline: Instant) -> bool {
        polling::wait_until(deadline, || IN_PROGRESS.load(SeqCst) <= OWN_CALLS.get())
    }

    /// Holds back callbacks too, after which the driver must not be waited for. Says whether any has enqueued a command.
    pub fn hold_callbacks(&self) -> bool {
        HELD.store(ALL, SeqCst);
        CALLBACK_ENQUEUED.load(SeqCst)
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        HELD.store(NONE, SeqCst);
    }
}

/// The child of a fork has none of the other threads.
#[allow(dead_code, reason = "Windows has no fork")]
pub fn reset_after_fork() {
    HELD.store(NONE, SeqCst);
    IN_PROGRESS.store(OWN_CALLS.get(), SeqCst);
}
