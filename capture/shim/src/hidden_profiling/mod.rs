//! Turns profiling on for the app's queues, and answers the app as if it were off.
//!
//! It lies between the recording and the driver, so the trace has what the app asked for and what it was told. A queue
//! keeps its flag when the recording ends, so this goes on for as long as the process lives.
//!
//! From the top down: `command_buffers`, `events`, `queues`, `refusals`, `tables`.

mod command_buffers;
mod events;
mod queues;
mod refusals;
pub mod tables;

use crate::connection::{self, ThreadMode, contain_panic};
use crate::driver::{self, ArgWords, Callee, Route};
use crate::objects;
use clreplay_format::{Action, Function, FunctionId, functions::clGetEventProfilingInfo};
use std::cell::Cell;

/// Gives a call of the app's to the driver.
///
/// # Safety
/// The words must be arguments for the route's function. The same holds for the functions below.
#[inline(always)]
pub unsafe fn invoke(route: &Route, words: &ArgWords) -> u64 {
    // SAFETY: the caller's promise.
    unsafe { invoke_changed(route, words, words) }
}

/// The same where the shim has changed the arguments that the app has `given`, as by asking for an event.
#[inline(always)]
pub unsafe fn invoke_changed(route: &Route, words: &ArgWords, given: &ArgWords) -> u64 {
    // SAFETY: the caller's promise.
    unsafe {
        if connection::takes_device_times() {
            invoke_hiding(route, words, given)
        } else {
            driver::invoke(route.target, words)
        }
    }
}

/// Whether a call that is not recorded is one of the app's, which must still come here since the recording has ended.
#[inline]
pub fn outlasts_recording() -> bool {
    connection::takes_device_times() && !ThreadMode::current().inside
}

/// As [`invoke`], for such a call.
///
/// It meets the shim again if that is also a layer. [`ThreadMode::inside`] cannot tell that here, since the driver may
/// run the app's callbacks on this thread, and those no longer pass through the shim.
#[inline(never)]
pub unsafe fn invoke_unrecorded(route: &Route, words: &ArgWords) -> u64 {
    thread_local! {
        static IN_PROGRESS: Cell<Option<(FunctionId, ArgWords)>> = const { Cell::new(None) };
    }
    let Callee::Known(function) = route.callee else {
        // SAFETY: the caller's promise. Nothing is counted for such a function.
        return unsafe { invoke_hiding(route, words, words) };
    };
    let outer = IN_PROGRESS.replace(Some((function.id, *words)));
    let params = function.params.iter().zip(words);
    let is_same = |(id, others): (FunctionId, ArgWords)| {
        let mask = |is_narrow| if is_narrow { u32::MAX.into() } else { u64::MAX };
        id == function.id
            && params.zip(others).all(|((param, word), it)| (word ^ it) & mask(param.role.is_narrow()) == 0)
    };
    // SAFETY: the caller's promise.
    let result = unsafe {
        if outer.is_some_and(is_same) {
            driver::invoke(route.target, words)
        } else {
            invoke_hiding(route, words, words)
        }
    };
    IN_PROGRESS.set(outer);
    result
}

#[inline(never)]
unsafe fn invoke_hiding(route: &Route, words: &ArgWords, given: &ArgWords) -> u64 {
    let Callee::Known(function) = route.callee else {
        // SAFETY: the caller's promise.
        let result = unsafe { driver::invoke(route.target, words) };
        if let Callee::Unknown(_) = route.callee {
            objects::note_unknown_call();
            // It may have made a queue where one that was replaced used to be.
            contain_panic(|| tables::tables().queues.remove(&result));
        }
        return result;
    };
    // SAFETY: the caller's promise.
    unsafe {
        if let Some(answer) = contain_panic(|| before(route, function, words)).flatten() {
            return answer;
        }
        let result = driver::invoke(route.target, words);
        contain_panic(|| events::note_new(function, given, result));
        contain_panic(|| after(route, function, words, result)).unwrap_or(result)
    }
}

/// Gives the result, if the driver must not get the call as it is.
unsafe fn before(route: &Route, function: &Function, words: &ArgWords) -> Option<u64> {
    events::count_reference(function, words[0]);
    // SAFETY: the caller's promise.
    unsafe {
        match function.action {
            Action::Query if function.id == clGetEventProfilingInfo.id => events::refuse_times(route, words),
            Action::Query => queues::answer_property_list(route, function, words),
            Action::RunCommands => command_buffers::refuse_other_queue(route, words),
            _ => None,
        }
    }
}

/// Gives the result for the app.
unsafe fn after(route: &Route, function: &Function, words: &ArgWords, result: u64) -> u64 {
    command_buffers::note_new(function, words, result);
    // SAFETY: the caller's promise.
    unsafe {
        match function.action {
            Action::MakeQueue => return queues::replace(route, function, words, result),
            Action::Query | Action::SetQueueProperty if result as i32 == 0 => queues::hide_flag(function, words),
            _ => {}
        }
    }
    result
}
