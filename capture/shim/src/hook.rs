//! The path of every call: recorded, forwarded, recorded again.

use crate::call::Call;
use crate::command::{self, Underway};
use crate::driver::{self, Words};
use crate::route::{Callee, Route};
use crate::{app_memory, callback, describe, encode, link, objects, scan, track};
use clreplay_channel::Note;
use clreplay_format::functions::clSetKernelArg;
use clreplay_format::{Action, Function};
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Runs a call of the app's.
pub fn run(route: &Route, words: &Words) -> u64 {
    let inside = link::begin(route.driver);
    match &route.callee {
        Callee::Known(function) if inside.is_some() && function.id == clSetKernelArg.id => {
            return set_small_argument(route, words).unwrap_or_else(|| record(route, function, words));
        }
        Callee::Known(function) | Callee::WithoutProperties(function) if inside.is_some() => {
            return record(route, function, words);
        }
        Callee::Unknown(name) if inside.is_some() => {
            link::note(&Note::Lacks(format!("the app called {name}, an extension function that is not recorded")));
            objects::state().distrusted = true;
            // SAFETY: these are the app's own arguments.
            let result = unsafe { driver::invoke(route.target, words) };
            // It may have waited for commands.
            shielded(|| command::settle(None));
            return result;
        }
        _ => {}
    }
    // SAFETY: these are the app's own arguments.
    unsafe { driver::invoke(route.target, words) }
}

/// A short cut for the commonest call by far, which sends what [`encode`] would. `None` if it does not apply.
#[inline(always)]
fn set_small_argument(route: &Route, words: &Words) -> Option<u64> {
    let [kernel, index, size, address, ..] = *words;
    if !(1..=8).contains(&size) || objects::watches_launches() {
        return None;
    }
    let value = match *app_memory::bytes(address, size)? {
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        ref bytes => bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    };
    link::with_sender(|it| it.enter_cheap(clSetKernelArg.id, kernel, [kernel, index, size, address, size, value]));
    let mut own = Words::default();
    own[..4].copy_from_slice(&[kernel, index, size, address]);
    // SAFETY: these are the app's own arguments.
    let result = unsafe { driver::invoke(route.target, &own) };
    link::with_sender(|sender| sender.leave_cheap(result as i32));
    Some(result)
}

#[inline(never)]
fn record(route: &Route, function: &'static Function, words: &Words) -> u64 {
    let call = &mut Call::new(route, function, words);
    let mut underway = None;
    let prepared = shielded(|| underway = before(call));
    if !prepared {
        // SAFETY: these are the app's own arguments.
        return unsafe { driver::invoke(route.target, words) };
    }
    call.forward();
    shielded(|| after(call, underway));
    call.result
}

/// Runs work of the shim's. If that panics, the recording ends and the app goes on.
#[inline]
pub fn shielded(work: impl FnOnce()) -> bool {
    let survived = catch_unwind(AssertUnwindSafe(work)).is_ok();
    if let (false, Some(channel)) = (survived, link::channel()) {
        channel.report_loss();
        channel.close();
    }
    survived
}

#[inline]
fn before(call: &mut Call) -> Option<Box<Underway>> {
    let action = call.function.action;
    if matches!(action, Action::Unmap) {
        call.mapping = track::mapping_to_end(call);
    }
    encode::enter(call);
    if matches!(action, Action::SetArg) {
        return None;
    }
    if !matches!(action, Action::Launch) {
        call.prepare_outputs();
        callback::wrap(call);
        track::before(call);
        scan::before(call);
    }
    if !call.function.enqueues {
        return None;
    }
    let underway = command::begin(call);
    if link::settings().sync && matches!(action, Action::Launch | Action::RunCommands) {
        link::request(&Note::Sync);
    }
    underway
}

#[inline]
fn after(call: &mut Call, mut underway: Option<Box<Underway>>) {
    if matches!(call.function.action, Action::SetArg) {
        encode::leave(call);
        return track::argument(call);
    }
    if let Some(underway) = &mut underway {
        underway.accepted(call);
    }
    command::hide_reference(call);
    describe::before_return(call);
    encode::leave(call);
    track::after(call);
    scan::after(call);
    describe::after_return(call);
    if let Some(underway) = underway {
        underway.see_through(call);
    }
    command::catch_up(call);
    callback::run_overdue(call);
}
