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

/// Whether a call returns without any enqueued command having run. A driver may run a queue's commands in `clFlush`.
fn never_waits(function: &Function) -> bool {
    match function.action {
        Action::Launch | Action::SetArg | Action::SetExecInfo | Action::Retain => true,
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

#[cfg(test)]
mod tests {
    use super::super::{DISPATCH_SLOTS, Heartbeat, Word};
    use super::*;
    use std::cell::Cell;

    thread_local! {
        /// The user events that are not set, and the most launches that have waited for one.
        static UNSET: Cell<u32> = const { Cell::new(0) };
        static HELD: Cell<(u32, u32)> = const { Cell::new((0, 0)) };
    }

    extern "C" fn create() -> Word {
        UNSET.set(UNSET.get() + 1);
        HELD.set((0, HELD.get().1));
        1
    }

    extern "C" fn set() -> Word {
        UNSET.set(UNSET.get() - 1);
        0
    }

    extern "C" fn launch() -> Word {
        let (now, most) = HELD.get();
        HELD.set((now + UNSET.get(), most.max(now + UNSET.get())));
        0
    }

    /// Any other call gives the number of user events for which it could wait for ever.
    extern "C" fn other() -> Word {
        UNSET.get().into()
    }

    #[test]
    fn launches_are_held_in_bounded_numbers_and_never_during_a_call_that_may_wait() {
        let mut table = [other as *const () as usize; DISPATCH_SLOTS];
        let own: [(&Function, extern "C" fn() -> Word); 3] =
            [(&f::clCreateUserEvent, create), (&f::clSetUserEventStatus, set), (&f::clEnqueueNDRangeKernel, launch)];
        own.into_iter().for_each(|(function, entry)| table[usize::from(function.id.0)] = entry as usize);
        let (extensions, chosen, held) = Default::default();
        let (table, heartbeat) = (Box::leak(Box::new(table)), Heartbeat::on(&tempfile::tempfile().unwrap()).unwrap());
        let driver = Box::leak(Box::new(Driver { table, extensions, heartbeat, chosen, has_layers: false, held }));
        // SAFETY: no function of the table looks at its arguments.
        let (context, queue) = unsafe { (Handle::new(driver, Kind::Context, 1), Handle::new(driver, Kind::Queue, 1)) };
        // SAFETY: the same.
        let call = |function| unsafe { driver.call(function, &[]) }.unwrap();
        for waits in [&f::clFinish, &f::clFlush, &f::clWaitForEvents, &f::clEnqueueReadBuffer, &f::clReleaseMemObject] {
            for _ in 0..2 * MAX_HELD + 1 {
                driver.hold_next_launch(&context, &queue);
                call(&f::clEnqueueNDRangeKernel);
                assert_eq!([&f::clSetKernelArg, &f::clReleaseEvent].map(call), [1, 1]);
            }
            assert_eq!((call(waits), HELD.get().1), (0, MAX_HELD), "{}", waits.name);
        }
    }
}
