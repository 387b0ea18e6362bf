//! Intercepts the driver's calls to the app's callbacks.

use crate::app_call::AppCall;
use crate::app_memory::AppMemory;
use crate::command::{completion, write_sources};
use crate::connection::{self, OwnedToken, ThreadMode, contain_panic};
use crate::driver::{self, LoaderTable, function_at, word};
use crate::typed_handles::{AppHandle, OwnedEvent, while_reported};
use crate::{callback_thread, driver_info};
use clreplay_channel::ShimNote;
use clreplay_format::{Action, CallbackKind, Fact, Kind, Role, Status};
use std::sync::Arc;

/// A callback that the app registered. It is the user data that the driver gets.
pub struct AppCallback {
    kind: CallbackKind,
    function: u64,
    user_data: u64,
    driver: &'static LoaderTable,
    call: Arc<OwnedToken>,
    is_link: bool,
    /// The devices that a build is for; empty for all.
    devices: Vec<AppHandle>,
}

/// Replaces the callback among a call's arguments, and the user data that follows it, with the shim's own.
///
/// Gives the app's callback if its event is complete already: [`AppCallback::run_late`] must then call it.
pub fn wrap(call: &mut AppCall) -> Option<Box<AppCallback>> {
    let (at, kind) = call.function.params.iter().enumerate().find_map(|(at, param)| match param.role {
        Role::Callback(kind) => Some((at, kind)),
        _ => None,
    })?;
    let (function, user_data) = (call.args()[at], call.args()[at + 1]);
    let replacement = match kind {
        // What a driver says is worth having even if the app does not listen. User data alone is an error to keep.
        CallbackKind::ContextMessage if function != 0 || user_data == 0 => on_callback::<3> as *const (),
        _ if function == 0 => return None,
        CallbackKind::Built | CallbackKind::Destroyed => on_callback::<1> as *const (),
        CallbackKind::EventStatus => on_callback::<2> as *const (),
        CallbackKind::SvmFree => on_callback::<3> as *const (),
        CallbackKind::ContextMessage | CallbackKind::NativeKernel => return None,
    };
    let (is_link, devices) = (call.function.action == Action::Link, call.handles(Kind::Device).unwrap_or_default());
    let (driver, token) = (call.driver(), call.token().clone());
    let callback = Box::new(AppCallback { kind, function, user_data, driver, call: token, is_link, devices });
    let waits_for_commands = connection::settings().full || connection::is_sampled();
    let may_be_late = kind == CallbackKind::EventStatus && waits_for_commands && !ThreadMode::current().in_callback;
    // SAFETY: each replacement takes this kind's arguments, and the user data lasts until the callback has run.
    unsafe {
        if may_be_late && call.handle(Kind::Event).and_then(AppHandle::final_status) == Some(Status::SUCCESS) {
            call.replace(at, word(ignore as *const ()));
            return Some(callback);
        }
        call.replace(at, word(replacement));
        call.replace(at + 1, word(Box::into_raw(callback)));
    }
    None
}

extern "C" fn ignore() {}

/// The replacement for a callback that has `N` arguments before its user data.
unsafe extern "C-unwind" fn on_callback<const N: usize>(a: u64, b: u64, c: u64, d: u64) {
    // Oclgrind 21.10 passes a context's user data as `private_info`, and a null pointer in its place.
    let (args, data_at) = ([a, b, c, d], if N == 3 && d == 0 { 1 } else { N });
    let callback = args[data_at] as *mut AppCallback;
    // SAFETY: the driver passes the box that `wrap` gave it. Messages come at any time, and some drivers report a build
    // once for each device, so those boxes are never freed. The other callbacks run once.
    unsafe {
        (*callback).run(args, data_at);
        if !matches!((*callback).kind, CallbackKind::ContextMessage | CallbackKind::Built) {
            contain_panic(|| drop(Box::from_raw(callback)));
        }
    }
}

impl AppCallback {
    /// Runs it on the shim's callback thread, if the call that registered it succeeded.
    pub fn run_late(self: Box<Self>, call: &AppCall) {
        if let Some(event) = call.handle(Kind::Event).filter(|_| call.succeeded()).map(OwnedEvent::retain) {
            let args = [event.word(), call.args()[1], 0, 0];
            callback_thread::run(move || {
                // SAFETY: these are an event callback's arguments, and the event is held meanwhile.
                unsafe { self.run(args, 2) };
                drop(event);
            });
        }
    }

    /// Does the shim's part, then calls the app with these arguments, and its own user data at `data_at`.
    ///
    /// # Safety
    /// The arguments must be those that a driver passes to this kind of callback.
    unsafe fn run(&self, mut args: [u64; 4], data_at: usize) {
        let caller = ThreadMode::current();
        // An error message about the shim's own call belongs in the trace, but is none of the app's business.
        if self.kind == CallbackKind::ContextMessage && caller.injecting {
            // SAFETY: the caller's promise.
            contain_panic(|| (!caller.expects_errors).then(|| unsafe { self.record(args) }));
            return;
        }
        let mode = ThreadMode { in_callback: true, ..ThreadMode::APP };
        let _restore = ThreadMode { inside: true, ..mode }.enter();
        let reported = (self.kind == CallbackKind::EventStatus).then_some((args[0], Status(args[1] as i32)));
        // SAFETY: the caller's promise. The app registered this function for these arguments.
        while_reported(reported, || unsafe {
            if connection::channel().is_some_and(|channel| !channel.is_closed()) {
                contain_panic(|| self.record(args));
            }
            let _app = mode.enter();
            args[data_at] = self.user_data;
            function_at(self.function).map(|function| driver::invoke(function, &args));
        });
    }

    unsafe fn record(&self, [object, second, ..]: [u64; 4]) {
        let status = if self.kind == CallbackKind::EventStatus { Status(second as i32) } else { Status::SUCCESS };
        match self.kind {
            CallbackKind::ContextMessage => {
                return connection::note(&ShimNote::Said(AppMemory::default().text(object).unwrap_or_default().into()));
            }
            CallbackKind::Built => {
                if self.is_link && object != 0 {
                    connection::note(&ShimNote::Linked(self.call.0, object));
                }
                // SAFETY: the driver passes a build's callback its program.
                let program = unsafe { AppHandle::new(self.driver, Kind::Program, object) };
                driver_info::build_ended(&self.call, program, &self.devices);
            }
            // Drivers hold locks while they report earlier states, so only now is it safe to ask about other events.
            CallbackKind::EventStatus if status.0 <= opencl_sys::CL_COMPLETE => completion::event_ended(object, status),
            CallbackKind::Destroyed => completion::object_destroyed(object),
            CallbackKind::SvmFree => completion::complete_ended(),
            CallbackKind::EventStatus | CallbackKind::NativeKernel => {}
        }
        match self.kind {
            CallbackKind::EventStatus if status.0 <= opencl_sys::CL_RUNNING => write_sources::event_reached(object),
            CallbackKind::Destroyed | CallbackKind::SvmFree => write_sources::end_all(),
            _ => {}
        }
        self.call.fact(Fact::CalledBack(status));
    }
}
