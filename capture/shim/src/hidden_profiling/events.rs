//! Refuses the app the times of commands whose queues have profiling only for the shim.
//!
//! Each event's queue is noted as the event is made. The driver cannot always be asked later: in a callback it may hold
//! the event's lock, and the queue may be gone.

use super::refusals;
use super::tables::{AppEvent, tables};
use crate::app_call::first_kind;
use crate::app_memory::AppMemory;
use crate::connection::ThreadMode;
use crate::driver::{self, ArgWords, Route};
use crate::objects;
use crate::typed_handles::AppHandle;
use clreplay_format::{Action, Function, Kind, Returns, Role};
use opencl_sys as cl;

/// Follows the app's references, before the driver can free the event.
pub fn count_reference(function: &Function, event: u64) {
    let change = match function.action {
        Action::Retain | Action::Subscribe => 1,
        Action::Release => -1,
        _ => return,
    };
    if first_kind(function) == Some(Kind::Event) {
        let events = &mut tables().events;
        let Some(known) = events.get_mut(&event) else { return };
        known.references = known.references.saturating_add_signed(change);
        if known.references == 0 {
            events.remove(&event);
        }
    }
}

/// Notes the event that a call has given the app, if any.
pub fn note_new(function: &Function, words: &ArgWords, result: u64) {
    if matches!(function.returns, Returns::New(Kind::Event)) {
        tables().events.remove(&result);
    }
    let succeeded = if function.returns == Returns::Status { result as i32 == 0 } else { result != 0 };
    if !function.enqueues || !succeeded {
        return;
    }
    let (memory, output) = (AppMemory::default(), function.find(|role| role == Role::OutHandle(Kind::Event)));
    let Some(event) = output.and_then(|at| memory.word(words[at.index()])) else { return };
    let listed = (function.action == Action::RunCommands).then(|| memory.word(words[1]));
    let mut tables = tables();
    let recorded_for = || Some(tables.command_buffers.get(&words[2])?.first()?.0);
    let queue = listed.map_or(words[0], |listed| listed.or_else(recorded_for).unwrap_or(0));
    let hidden_on = tables.hidden_on(queue);
    tables.events.insert(event, AppEvent { queue, hidden_on, references: 1 });
}

/// Answers `clGetEventProfilingInfo` for an event whose profiling is hidden.
///
/// # Safety
/// The words must be the app's arguments to that function.
pub unsafe fn refuse_times(route: &Route, words: &ArgWords) -> Option<u64> {
    let [event, name, room, value, size_ret, ..] = *words;
    // An unknown extension's events are not noted, and one may have the address of an earlier one that was.
    let must_ask = objects::has_unknown_calls() && !ThreadMode::current().in_callback;
    // SAFETY: the app is passing the event to the driver.
    let handle = unsafe { AppHandle::new(route.driver, Kind::Event, event) }.filter(|_| must_ask);
    let asked = handle.and_then(|event| event.number(cl::CL_EVENT_COMMAND_QUEUE));
    let tables = tables();
    let device = match tables.events.get(&event) {
        Some(noted) if asked.is_none_or(|queue| queue == noted.queue) => noted.hidden_on,
        _ => tables.hidden_on(asked?),
    };
    let refusal = refusals::find(tables.devices.get(&device?)?.as_ref()?, name as u32, room, value);
    drop(tables);
    // Some drivers take an event for invalid from the app's last release on, even in its callback.
    let _quiet = ThreadMode::expecting_errors();
    // SAFETY: the app is passing the event to the driver, and nothing is written.
    let asked = unsafe { driver::inject(Some(route.target), [&[event, cl::CL_PROFILING_COMMAND_END.into()]]) };
    if asked.is_some_and(|status| status as i32 == cl::CL_INVALID_EVENT) {
        return asked;
    }
    if let Some(size) = refusal.size.filter(|_| size_ret != 0) {
        // SAFETY: the app gives room for one size there.
        unsafe { (size_ret as *mut u64).write_unaligned(size) };
    }
    Some(refusal.status as u64)
}
