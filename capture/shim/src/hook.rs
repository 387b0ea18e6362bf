//! The path of every recorded call: record its entry, pass it to the driver, record its return.
//!
//! The driver gets each call exactly once, and the app its result, even if the work before or after it panics.

use crate::app_call::AppCall;
use crate::app_memory::{AppMemory, ArgHash};
use crate::callback::{self, AppCallback};
use crate::command::{completion, in_flight::InFlight, reference_counts, usm_migration, write_sources};
use crate::connection::{self, contain_panic, limitation, with_sender};
use crate::driver::{self, ArgWords, Callee, Route};
use crate::recording::Recording;
use crate::sampling::SampledCall;
use crate::window::WindowCall;
use crate::{call_encoding, driver_info, linux, object_tracking, objects};
use clreplay_channel::{ShimNote, SmallArg};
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
            Callee::Known(function) if function.id == clSetKernelArg.id => set_arg(route, function, words),
            Callee::Known(function) | Callee::WithoutProperties(function) => {
                record(route, function, words, &AppMemory::default())
            }
            Callee::Unknown(name) => {
                contain_panic(|| {
                    limitation(&format!("the app called {name}, an extension function that is not recorded"));
                    objects::objects().has_unknown_calls = true;
                });
                // It may do anything with the app's memory.
                contain_panic(write_sources::end_all);
                let result = driver::invoke(route.target, words);
                // It may have waited for commands.
                contain_panic(completion::complete_ended);
                result
            }
        }
    }
}

/// `clSetKernelArg`, the commonest call by far. A small value takes a short message, and no lock.
#[inline(always)]
unsafe fn set_arg(route: &Route, function: &'static Function, words: &ArgWords) -> u64 {
    let ([kernel, index, size, address, ..], memory) = (*words, &AppMemory::default());
    let mut new_arg = None;
    let sent = contain_panic(|| {
        let is_on_stack = linux::is_on_stack(address);
        let hash = if is_on_stack { None } else { ArgHash::new(kernel, index as u32, size, address) };
        if is_on_stack || hash.as_ref().is_some_and(ArgHash::was_accepted) {
            // SAFETY: the page holds a caller's frame, or else the driver is about to read it: see `ArgHash`.
            unsafe { memory.assume_readable(address) };
        } else {
            new_arg = hash;
        }
        let value = memory.bytes(address, Some(size).filter(|size| *size <= 8)?)?;
        let call = SmallArg::new(kernel, index as u32, value)?;
        with_sender(|sender| sender.enter_set_arg(call)).map(|()| call)
    });
    // SAFETY: the caller's promise.
    let result = unsafe {
        if sent == Some(None) {
            record(route, function, words, memory)
        } else {
            driver::invoke(route.target, &words[..4])
        }
    };
    contain_panic(|| {
        if let Some(Some(call)) = sent {
            with_sender(|sender| sender.leave_cheap(result as i32));
            (result as i32 == 0).then(|| object_tracking::small_kernel_arg(call));
        }
        new_arg.filter(|_| result as i32 == 0).map(ArgHash::accept)
    });
    result
}

#[inline(never)]
unsafe fn record(route: &Route, function: &'static Function, words: &ArgWords, memory: &AppMemory) -> u64 {
    let (mut late_callback, mut window, mut sampled) = (None, None, None);
    // SAFETY: the caller's promise.
    let call = &mut unsafe { AppCall::new(route, function, *words, memory) };
    let Some(in_flight) = contain_panic(|| before(call, &mut late_callback, &mut window, &mut sampled)) else {
        // SAFETY: the caller's promise. The arguments in `call` may be half changed, so they are not used.
        return unsafe { driver::invoke(route.target, words) };
    };
    // SAFETY: the driver has not had the call yet, and `in_flight` holds the wait list that it may have put in.
    let result = unsafe { call.forward() };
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
    if matches!(action, Action::Unmap) {
        call.mapping = call.mapping_to_end(&objects::objects()).map_or(call.unmapped_address(), |mapping| mapping.key);
    }
    *window = WindowCall::before_entry(call);
    *sampled = SampledCall::before_entry(call);
    call_encoding::enter(call);
    window.iter_mut().for_each(|window| window.after_entry(call));
    sampled.iter().for_each(|sampled| sampled.after_entry(call));
    if matches!(action, Action::SetArg) {
        return None;
    }
    if !matches!(action, Action::Launch) {
        call.prepare_outputs();
        *late_callback = callback::wrap(call);
        object_tracking::before(call);
        reference_counts::before(call);
    }
    let in_flight = if call.function.enqueues { InFlight::begin(call) } else { None };
    if connection::settings().sync && call.is_launch() && call.recording != Recording::Objects {
        connection::request(&ShimNote::Sync);
    }
    in_flight
}

#[inline]
fn after(call: &mut AppCall, mut in_flight: Option<Box<InFlight>>) {
    call.read_status();
    if matches!(call.function.action, Action::SetArg) {
        call_encoding::leave(call);
        return object_tracking::kernel_arg(call);
    }
    if let Some(in_flight) = &mut in_flight {
        in_flight.before_return(call);
    }
    usm_migration::after(call);
    reference_counts::after(call);
    driver_info::before_return(call);
    call_encoding::leave(call);
    object_tracking::after(call);
    driver_info::after_return(call);
    if let Some(in_flight) = in_flight {
        in_flight.after_return(call);
    }
    completion::after_call(call);
}
