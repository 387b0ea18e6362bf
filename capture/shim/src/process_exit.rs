//! The path of a call that comes after the process's exit has ended all other threads.
//!
//! Windows unloads DLLs only then, so that is when their global objects release what they hold. The driver may have lost
//! its threads or been shut down, so the shim makes no call of its own and waits for nothing.

use crate::app_call::AppCall;
use crate::app_memory::AppMemory;
use crate::connection::{contain_panic, limitation, note};
use crate::driver::{self, ArgWords, Callee, Route};
use crate::{call_encoding, hidden_profiling};
use clreplay_channel::ShimNote;
use clreplay_format::Action::{Finish, Flush, Free, Query, Release, Retain, Wait};
use clreplay_format::Function;

/// Whether a call's entry and return are all that a trace needs of it.
fn needs_no_facts(function: &Function) -> bool {
    !function.enqueues && matches!(function.action, Query | Retain | Release | Free | Wait | Finish | Flush)
}

/// Records and runs a call of the app's.
///
/// # Safety
/// The words must be the app's arguments to the route's function.
#[cold]
pub unsafe fn run(route: &Route, words: &ArgWords) -> u64 {
    // SAFETY: the caller's promise.
    unsafe {
        match route.callee {
            Callee::Known(function) if needs_no_facts(function) => {
                let memory = &AppMemory::default();
                let call = &mut AppCall::new(route, function, *words, memory);
                let entered = contain_panic(|| {
                    call_encoding::enter(call);
                    note(&ShimNote::DuringExit);
                    call.prepare_outputs();
                });
                let result = call.forward(|route, words| hidden_profiling::invoke(route, words));
                entered.and_then(|()| {
                    contain_panic(|| {
                        call.read_status();
                        call_encoding::leave(call);
                    })
                });
                result
            }
            _ => {
                contain_panic(|| {
                    limitation(
                        "a DLL enqueued commands or made objects while the app exited, and those calls are not recorded",
                    )
                });
                driver::invoke(route.target, words)
            }
        }
    }
}
