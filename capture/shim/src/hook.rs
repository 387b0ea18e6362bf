//! The path of every recorded call: record its entry, pass it to the driver, record its return.
//!
//! The driver gets each call exactly once, and the app its result, even if the work before or after it panics.

use crate::app_call::{AppCall, first_kind};
use crate::app_memory::{AppMemory, ArgHash};
use crate::callback::{self, AppCallback};
use crate::command::in_flight::{self, InFlight};
use crate::command::last_launch::{self, FinishedLaunch};
use crate::command::{completion, device_times, reference_counts, usm_migration, write_sources};
use crate::connection::{self, contain_panic, limitation, with_sender};
use crate::driver::{self, ArgWords, Callee, Route};
use crate::recording::Recording;
use crate::sampling::SampledCall;
use crate::window::{WindowCall, pause::CallInProgress};
use crate::{call_encoding, driver_info, hidden_profiling, object_tracking, objects, platform};
use clreplay_channel::ShimNote;
use clreplay_format::{Action, Function, functions::clSetKernelArg};

/// Records and runs a call of the app's.
///
/// # Safety
/// The words must be the app's arguments to the route's function. The same holds for the functions below.
#[inline(always)]
pub unsafe fn run(route: &Route, words: &ArgWords) -> u64 {
    // SAFETY: the caller's promise.
    unsafe {
        match &route.callee {
            Callee::Known(function) if function.id == clSetKernelArg.id => set_arg(route, words),
            Callee::Known(function) if only_counts(function, words[0]) => count_reference(route, function, words),
            Callee::Known(function) | Callee::WithoutProperties(function) => record(route, function, words),
            Callee::Unknown(name) => {
                contain_panic(|| {
                    limitation(&format!("the app called {name}, an extension function that is not recorded"));
                    objects::note_unknown_call();
                });
                contain_panic(last_launch::end);
                // It may do anything with the app's memory.
                contain_panic(write_sources::end_all);
                let result = hidden_profiling::invoke(route, words);
                // It may have waited for commands.
                contain_panic(completion::complete_ended);
                result
            }
        }
    }
}

/// `clSetKernelArg`, the commonest call by far. It takes no lock, and a small value takes a short message.
#[inline(always)]
unsafe fn set_arg(route: &Route, words: &ArgWords) -> u64 {
    let ([kernel, index, size, address, ..], memory) = (*words, &AppMemory::default());
    let mut new_arg = None;
    let value = contain_panic(|| {
        let is_on_stack = platform::is_on_stack(address);
        let hash = if is_on_stack { None } else { ArgHash::new(kernel, index as u32, size, address) };
        if is_on_stack || hash.as_ref().is_some_and(ArgHash::was_accepted) {
            // SAFETY: the page holds a caller's frame, or else the driver is about to read it: see `ArgHash`.
            unsafe { memory.assume_readable(address) };
        } else {
            new_arg = hash;
        }
        call_encoding::enter_set_arg([kernel, index, size, address], memory)
    });
    // SAFETY: the caller's promise.
    let result = unsafe { driver::invoke(route.target, &words[..4]) };
    contain_panic(|| {
        let Some(value) = value else { return };
        with_sender(|sender| sender.leave_cheap(result as i32));
        if result as i32 == 0 {
            object_tracking::kernel_arg(kernel, index as u32, value.unwrap_or_default());
            new_arg.into_iter().for_each(ArgHash::accept);
        }
    });
    result
}

/// Whether a call is a retain, or a release that is known not to be the last. Such a release is counted at once.
#[inline(always)]
fn only_counts(function: &Function, handle: u64) -> bool {
    match function.action {
        Action::Retain => true,
        Action::Release => {
            contain_panic(|| objects::objects().drop_spare_reference(first_kind(function)?, handle)).flatten().is_some()
        }
        _ => false,
    }
}

/// Such a call. C++ bindings make two for each command.
#[inline(never)]
unsafe fn count_reference(route: &Route, function: &'static Function, words: &ArgWords) -> u64 {
    let handle = words[0];
    let in_progress = contain_panic(|| {
        let in_progress = connection::window().map(|_| CallInProgress::begin(false));
        with_sender(|sender| sender.enter(function.id, |packer| packer.word(handle)));
        in_progress
    });
    // SAFETY: the caller's promise.
    let result = unsafe { hidden_profiling::invoke(route, words) };
    contain_panic(|| {
        let Some(_in_progress) = in_progress else { return };
        with_sender(|sender| sender.leave_cheap(result as i32));
        if function.action == Action::Retain && result as i32 == 0 {
            object_tracking::retain(first_kind(function), handle);
        }
    });
    result
}

#[inline(never)]
unsafe fn record(route: &Route, function: &'static Function, words: &ArgWords) -> u64 {
    let memory = &AppMemory::default();
    let (mut late_callback, mut window, mut sampled) = (None, None, None);
    // SAFETY: the caller's promise.
    let call = &mut unsafe { AppCall::new(route, function, *words, memory) };
    let Some(in_flight) = contain_panic(|| before(call, &mut late_callback, &mut window, &mut sampled)) else {
        // SAFETY: the caller's promise. The arguments in `call` may be half changed, so they are not used.
        return unsafe { hidden_profiling::invoke(route, words) };
    };
    // SAFETY: the driver has not had the call yet, and `in_flight` holds the wait list that it may have put in.
    let result = unsafe { call.forward(|route, changed| hidden_profiling::invoke_changed(route, changed, words)) };
    contain_panic(|| {
        after(call, in_flight);
        sampled.into_iter().for_each(|sampled| sampled.after_return(call));
        window.into_iter().for_each(|window| window.after_return(call));
    });
    // The driver does not have this callback, so the app is owed it whatever became of the recording.
    if let Some(callback) = late_callback {
        contain_panic(|| callback.run_late(call));
    }
    result
}

#[inline]
fn before(
    call: &mut AppCall,
    late_callback: &mut Option<Box<AppCallback>>,
    window: &mut Option<WindowCall>,
    sampled: &mut Option<SampledCall>,
) -> Option<Box<InFlight>> {
    let action = call.function.action;
    let previous = last_launch::before_call(call);
    if matches!(action, Action::Unmap) {
        call.mapping = call.mapping_to_end(&objects::objects()).map_or(call.unmapped_address(), |mapping| mapping.key);
    }
    *window = WindowCall::before_entry(call);
    *sampled = SampledCall::before_entry(call);
    call_encoding::enter(call);
    window.iter_mut().for_each(|window| window.after_entry(call));
    sampled.iter().for_each(|sampled| sampled.after_entry(call));
    if !matches!(action, Action::Launch) {
        call.prepare_outputs();
        *late_callback = callback::wrap(call);
        object_tracking::before(call);
        reference_counts::before(call);
    }
    let mut in_flight = if call.function.enqueues { InFlight::begin(call) } else { None };
    if connection::takes_device_times() {
        device_times::before_call(call);
    }
    match (previous, &mut in_flight) {
        (Some(previous), Some(in_flight)) => in_flight.follow(previous),
        (previous, _) => previous.into_iter().for_each(FinishedLaunch::end),
    }
    if connection::settings().sync && call.is_launch() && call.recording != Recording::Objects {
        connection::request(&ShimNote::Sync);
    }
    in_flight
}

#[inline]
fn after(call: &mut AppCall, mut in_flight: Option<Box<InFlight>>) {
    call.read_status();
    if let Some(in_flight) = &mut in_flight {
        in_flight.before_return(call);
    }
    usm_migration::after(call);
    reference_counts::after(call);
    driver_info::before_return(call);
    call_encoding::leave(call);
    object_tracking::after(call);
    driver_info::after_return(call);
    let takes_times = connection::takes_device_times();
    if takes_times && call.function.enqueues {
        let queue = in_flight::queue_of(call);
        device_times::add_command(call, queue.map_or(0, |it| it.word()), queue.is_some_and(|it| it.in_order));
    }
    if let Some(in_flight) = in_flight {
        in_flight.after_return(call);
    }
    completion::after_call(call);
    if takes_times {
        device_times::after_call(call);
    }
}
