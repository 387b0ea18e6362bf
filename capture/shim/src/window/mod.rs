//! Records only a window of the app's run.
//!
//! Outside the window the shim sends calls but no bytes, and the recorder follows the objects. A segment of the window
//! begins once all earlier commands have ended. Memory that the segment has not used yet is then idle, so it is read only
//! when a command is about to use it, and what it holds then is what it held at the start.
//!
//! From the top down: `segments`, `initial_contents`, `final_contents`, `drain`, `kernel_edges`, `pause`.

mod drain;
mod final_contents;
mod initial_contents;
mod kernel_edges;
pub mod pause;
mod segments;

use crate::app_call::AppCall;
use crate::command::pending::pending;
use crate::connection;
use crate::recording::{self, Recording};
use clreplay_format::{Action, Attribute, Place, Transfer};
use initial_contents::FirstUse;
use pause::CallInProgress;

/// A call of a capture that has a window, until it returns.
pub struct WindowCall {
    in_progress: Option<CallInProgress>,
    first_use: Option<FirstUse>,
}

/// Whether a call may take any time, so that a new segment must not wait for it. The recorder adds what it made later.
fn may_last(call: &AppCall) -> bool {
    match call.function.action {
        Action::Finish | Action::Wait | Action::Build | Action::Compile | Action::Link => true,
        _ if !call.is_blocking() => call.function.has(Attribute::Blocks),
        Action::Transfer(Transfer { to: Place::Mapped, .. }) => true,
        _ => pending().user_events.any_unset(),
    }
}

impl WindowCall {
    /// Puts a call in its segment, and records the memory that it is the first there to use.
    #[inline]
    pub fn before_entry(call: &mut AppCall) -> Option<Self> {
        let window = connection::window().filter(|_| call.function.action != Action::SetArg)?;
        let in_progress = Some(segments::enter(window, call));
        drain::note_call(call);
        let is_inside = recording::is_inside_window();
        if !is_inside {
            call.recording = Recording::Objects;
        }
        let first_use = (is_inside && call.function.enqueues).then(|| FirstUse::begin(call)).flatten();
        Some(Self { in_progress, first_use })
    }

    pub fn after_entry(&mut self, call: &mut AppCall) {
        self.first_use.iter_mut().for_each(|first_use| first_use.request_snapshots(call));
        self.in_progress.take_if(|_| may_last(call));
    }

    pub fn after_return(self, call: &AppCall) {
        if call.succeeded() {
            self.first_use.into_iter().for_each(FirstUse::finish);
            initial_contents::note_new_memory(call);
            kernel_edges::note_call(call);
        }
    }
}
