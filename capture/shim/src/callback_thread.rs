//! Calls the app back for events that are complete already, as all are in a `full` capture.
//!
//! Without the capture's waits the driver would have called from a thread of its own. Now it would call at once, under
//! whatever lock the app holds, or never (Oclgrind). So the shim has a thread for it. That thread also does work
//! of the shim's which is not safe inside a callback.

use crate::{connection, platform};
use std::sync::Mutex;
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

/// How long a callback may take before it is suspected of waiting for the thread that registered it.
const TIMEOUT: Duration = Duration::from_millis(100);

type CallbackJob = Box<dyn FnOnce() + Send>;

/// The thread's job queue, with the process that has it: a fork leaves it behind.
static THREAD: Mutex<Option<(u32, Sender<CallbackJob>)>> = Mutex::new(None);

/// Runs a callback on the shim's thread, and gives it time to finish, since some apps count on that.
pub fn run(callback: impl FnOnce() + Send + 'static) {
    let (finished, done) = channel::<()>();
    let mut thread = connection::lock(&THREAD);
    std::mem::forget(thread.take_if(|(process, _)| *process != std::process::id()));
    let (_, jobs) = thread.get_or_insert_with(|| {
        let (jobs, queue) = channel::<CallbackJob>();
        platform::spawn_without_signals(move || queue.into_iter().for_each(|job| job()));
        (std::process::id(), jobs)
    });
    let sent = jobs.send(Box::new(move || {
        callback();
        drop(finished);
    }));
    drop(thread);
    match sent {
        Ok(()) => _ = done.recv_timeout(TIMEOUT),
        Err(no_thread) => (no_thread.0)(),
    }
}
