//! Holds a queue back while launches are enqueued, so that they then run one straight after another.
//!
//! On an idle GPU, a launch's timestamps include some microseconds of the host's work to submit it. A worker enqueues
//! more slowly than an app, so its GPU would be idle where the app's was not.

use super::{Driver, Handle, input};
use clreplay_format::functions as f;
use clreplay_format::{Action, Function, Kind, Role};
use opencl_sys as cl;

/// How many launches are held at once. A driver may block when a queue has too many.
const MAX_HELD: u32 = 64;

/// Whether a call returns without any enqueued command having run.
fn never_waits(function: &Function) -> bool {
    match function.action {
        Action::Launch | Action::SetArg | Action::SetExecInfo | Action::Retain | Action::Flush => true,
        Action::Release => function.params[0].role == Role::Handle(Kind::Event),
        _ => false,
    }
}

impl Driver {
    /// Holds the queue's next launch back, until enough are held or a call is made that might wait for one.
    ///
    /// A layer may wait in any call, so nothing is held beneath one.
    pub(crate) fn hold_next_launch(&self, context: &Handle, queue: &Handle) {
        match self.held.get() {
            _ if self.has_layers || queue.kind() != Kind::Queue => return,
            Some((event, count)) if count < MAX_HELD => return self.held.set(Some((event, count + 1))),
            _ => {}
        }
        // SAFETY: the context and the queue are valid, and the wait list holds one event. `held` owns a reference to it.
        unsafe {
            let Ok(event) = context.create(&f::clCreateUserEvent, &[]) else { return };
            _ = self.run(&f::clEnqueueBarrierWithWaitList, &[queue.word(), 1, input(&event.word())]);
            self.held.set(Some((std::mem::ManuallyDrop::new(event).word(), 1)));
        }
    }

    /// Lets the held launches run, unless a call of this function cannot wait for them.
    pub(super) fn stop_holding_before(&self, function: &Function) {
        if let Some((event, _)) = self.held.get().filter(|_| !never_waits(function)) {
            self.held.set(None);
            // SAFETY: the event is a valid user event, whose reference `held` owned.
            unsafe {
                _ = self.run(&f::clSetUserEventStatus, &[event, cl::CL_COMPLETE as u64]);
                _ = self.run(&f::clReleaseEvent, &[event]);
            }
        }
    }
}
