//! Lets a memory object's destructor callback run when it would without the shim.
//!
//! On some drivers an event keeps its command's memory alive. The shim usually drops its events at the app's next
//! wait, but an app that waits for a destructor callback makes none. So the driver is asked to report their ends.

use super::pending::{is_busy, pending};
use super::tracked_command::{CompletionWork, SharedCommand};
use super::{completion, device_times};
use crate::connection::{self, ThreadMode, contain_panic};
use crate::driver::word;
use crate::snapshot_reader::AsyncRead;
use crate::typed_handles::{OwnedEvent, while_reported};
use clreplay_format::{Status, functions::clSetEventCallback};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Weak};

static ARE_USED: AtomicBool = AtomicBool::new(false);

/// The app has given a memory object a destructor callback.
pub fn note_callback() {
    ARE_USED.store(true, SeqCst);
}

/// The app is releasing a memory object that pending commands may be using.
pub fn before_release() {
    if !ARE_USED.load(SeqCst) {
        return;
    }
    device_times::release_events(|_| true);
    if !is_busy() || ThreadMode::current().in_callback {
        return;
    }
    let is_new = |it: &&SharedCommand| it.event().is_some() && !it.reports_end.swap(true, SeqCst);
    let commands: Vec<_> = pending().commands().filter(is_new).cloned().collect();
    for command in commands {
        let reads = connection::lock(&command.work).as_ref().map(CompletionWork::reads).unwrap_or_default();
        command.event().into_iter().for_each(|event| report_end(event, Weak::new()));
        reads.iter().for_each(|read| report_end(&read.event, Arc::downgrade(read)));
    }
}

/// `read` is the one whose event it is, if any.
fn report_end(event: &OwnedEvent, read: Weak<AsyncRead>) {
    let args = [event.word(), opencl_sys::CL_COMPLETE as u64, word(ended as *const ()), word(read.into_raw())];
    // SAFETY: the event is held, and the function takes an event callback's arguments.
    unsafe { event.handle().driver().inject(&clSetEventCallback, &args) };
}

unsafe extern "C" fn ended(event: u64, status: i32, read: *const AsyncRead) {
    let _restore = ThreadMode { in_callback: true, inside: true, ..ThreadMode::APP }.enter();
    contain_panic(|| {
        // SAFETY: the driver passes what `report_end` gave it, once.
        if let Some(read) = unsafe { Weak::from_raw(read) }.upgrade() {
            read.note_end(Status(status));
        }
        while_reported(Some((event, Status(status))), completion::complete_ended);
    });
}
