//! Stands between the driver and the app's callbacks.

use crate::call::Call;
use crate::driver::{Driver, Event, entry_at, word};
use crate::hook::shielded;
use crate::link::{self, Mode, Name};
use crate::{app_memory, command, describe, herald};
use clreplay_channel::Note;
use clreplay_format::{Action, CallbackKind, Fact, Kind, Role, Status};
use std::sync::Arc;

/// A callback that the app registered. It is the user data that the driver gets.
pub struct Registered {
    function: u64,
    user_data: u64,
    driver: &'static Driver,
    call: Arc<Name>,
    is_link: bool,
    /// The devices that a build is for; empty for all.
    devices: Vec<u64>,
}

/// Swaps the callback among a call's arguments, and the user data that follows it, for the shim's own.
pub fn wrap(call: &mut Call) {
    let found = call.function.params.iter().enumerate().find_map(|(at, param)| match param.role {
        Role::Callback(kind) => Some((at, kind)),
        _ => None,
    });
    let Some((at, kind)) = found else { return };
    let (function, user_data) = (call.args[at], call.args[at + 1]);
    let stand_in = match kind {
        // What a driver says is worth having even if the app does not listen. User data alone is an error to keep.
        CallbackKind::ContextMessage if function != 0 || user_data == 0 => on_message as *const (),
        _ if function == 0 => return,
        CallbackKind::Built => on_built as *const (),
        CallbackKind::EventStatus => on_event as *const (),
        CallbackKind::Destroyed => on_destroyed as *const (),
        CallbackKind::SvmFree => on_free as *const (),
        CallbackKind::ContextMessage | CallbackKind::NativeKernel => return,
    };
    let is_link = call.function.action == Action::Link;
    let devices = call.handles(Kind::Device).unwrap_or_default();
    let registered =
        Registered { function, user_data, driver: call.driver, call: call.name().clone(), is_link, devices };
    let may_be_early = kind == CallbackKind::EventStatus && link::settings().full && !Mode::current().in_callback;
    if may_be_early && call.driver.ending(call.args[0]) == Some(Status::SUCCESS) {
        call.args[at] = word(ignore as *const ());
        call.overdue = Some(Box::new(registered));
    } else {
        (call.args[at], call.args[at + 1]) = (word(stand_in), word(Box::into_raw(Box::new(registered))));
    }
}

/// Runs the callback that a call registered for an event that was complete already.
#[inline]
pub fn run_overdue(call: &mut Call) {
    if let Some(registered) = call.overdue.take().filter(|_| call.succeeded()) {
        let (event, status) = (Event::retain(call.driver, call.args[0]), call.args[1] as i32);
        herald::deliver(move || {
            on_event(event.handle, status, registered);
            drop(event);
        });
    }
}

extern "C" fn ignore() {}

impl Registered {
    /// Does the shim's part, then calls the app with these arguments and its user data.
    fn run(&self, args: &[u64], record: impl FnOnce()) {
        let mode = Mode { inside: true, injecting: false, in_callback: true };
        let _restore = mode.adopt();
        if link::channel().is_some_and(|channel| !channel.is_closed()) {
            shielded(record);
        }
        let _app = Mode { inside: false, ..mode }.adopt();
        let mut words = crate::driver::Words::default();
        words[..args.len()].copy_from_slice(args);
        words[args.len()] = self.user_data;
        if let Some(function) = entry_at(self.function) {
            // SAFETY: the app registered this function for these arguments.
            unsafe { crate::driver::invoke(function, &words) };
        }
    }

    fn ran(&self, status: Status) {
        self.call.fact(Fact::CalledBack(status));
    }
}

extern "C-unwind" fn on_message(text: u64, private: u64, size: u64, registered: &Registered) {
    let record = || link::note(&Note::Said(app_memory::text(text).unwrap_or_default().into()));
    // A complaint about the shim's own call is evidence for the trace, but none of the app's business.
    if Mode::current().injecting {
        if !describe::is_asking() {
            shielded(record);
        }
    } else {
        registered.run(&[text, private, size], record);
    }
}

/// Some drivers call this once for each device, so its data is never freed.
extern "C-unwind" fn on_built(program: u64, registered: &Registered) {
    registered.run(&[program], || {
        if registered.is_link && program != 0 {
            link::note(&Note::Linked(registered.call.0, program));
        }
        describe::build_ended(registered.driver, &registered.call, program, &registered.devices);
        registered.ran(Status::SUCCESS);
    });
}

extern "C-unwind" fn on_event(event: u64, status: i32, registered: Box<Registered>) {
    registered.run(&[event, status as u64], || {
        // Drivers hold locks while they report earlier states, so only now is it safe to ask about other events.
        if status <= opencl_sys::CL_COMPLETE {
            command::settle(Some((event, Status(status))));
        }
        if status < 0 {
            link::note(&Note::Failed(event, Status(status)));
        }
        registered.ran(Status(status));
    });
}

extern "C-unwind" fn on_destroyed(object: u64, registered: Box<Registered>) {
    registered.run(&[object], || {
        command::object_destroyed(object);
        registered.ran(Status::SUCCESS);
    });
}

extern "C-unwind" fn on_free(queue: u64, count: u64, pointers: u64, registered: Box<Registered>) {
    registered.run(&[queue, count, pointers], || {
        command::settle(None);
        registered.ran(Status::SUCCESS);
    });
}
