//! Puts a trace's calls in an order in which one thread can run them, waiting after any of them.
//!
//! A command that waits for an unset user event is moved to after the call that sets it, with all that depends on
//! the command. A wait for a semaphore is moved in the same way, to after its signal. So when a step is reached, all that it waits for has been enqueued, and no wait can deadlock.

mod cancelled;
mod deferred;
mod semaphores;
mod substitute;
#[cfg(test)]
mod tests;

use crate::{Action, Attribute, Call, CallIndex, Calls, EncodedCall, Key, Kind, ObjectId, State};
use cancelled::Cancellations;
use deferred::DeferredCalls;
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use substitute::{Substitutions, argument_changes};

/// What a step's call is to do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Disposition {
    /// It is made as recorded.
    Run,
    /// The app did not make it at this point: it gives a kernel the arguments that a moved launch needs, or takes
    /// them back.
    Restore,
    /// These calls are made in its place: the source of a binary, a plain object for a shared one, markers for a
    /// semaphore, or the commands of a command buffer. There may be none. They, and not the step's call, are applied to the state.
    Replaced(Vec<Call>),
    /// It did not run, because the app failed a user event that it depends on.
    Cancelled,
    /// It never ran, because the app never set a user event, or signalled a semaphore, that it depends on.
    Stuck,
}

/// One call in run order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    /// The call.
    pub call: Call,
    /// What it is to do.
    pub fate: Disposition,
}

impl Step {
    /// The calls that stand for it, in order. Each must be applied to the state before the next is looked at.
    pub fn calls(&self) -> &[Call] {
        match &self.fate {
            Disposition::Run | Disposition::Restore => std::slice::from_ref(&self.call),
            Disposition::Replaced(calls) => calls,
            Disposition::Cancelled | Disposition::Stuck => &[],
        }
    }
}

/// How far a [`RunOrder`] has got, with the calls that it has deferred.
#[derive(Default, Serialize, Deserialize)]
pub struct RunPosition {
    next_call: CallIndex,
    deferred: DeferredCalls,
    cancellations: Cancellations,
    ready: VecDeque<Step>,
    substitutions: Substitutions,
}

impl RunPosition {
    /// The first call that has not been read.
    pub fn next_call(&self) -> CallIndex {
        self.next_call
    }

    fn unblock_dependents(&mut self, call: &Call, state: &State) {
        match call.function.action {
            Action::Plain if call.function.has(Attribute::SignalsSemaphores) && call.succeeded() => {
                let internal = call.handles(Kind::Semaphore).iter().filter(|id| state.is_internal_semaphore(**id));
                internal.for_each(|semaphore| self.deferred.signal(*semaphore));
            }
            Action::MakeUserEvent => call.result().into_iter().for_each(|event| self.deferred.add_user_event(event)),
            Action::SetUserEvent if call.succeeded() => {
                let event = call.handle(Kind::Event).unwrap_or_default();
                self.deferred.set_user_event(event);
                if (call.get(Key::execution_status).number() as i32) < 0 {
                    self.cancellations.fail(event);
                }
            }
            _ => {}
        }
    }
}

/// Yields the steps of a trace.
pub struct RunOrder<I> {
    calls: I,
    at: RunPosition,
}

impl<E, I: Iterator<Item = Result<Call, E>>> RunOrder<I> {
    /// Orders all of a trace's calls. Objects that replacements need get ids above `highest_id`.
    pub fn new(calls: I, highest_id: ObjectId) -> Self {
        let mut at = RunPosition::default();
        at.substitutions.next_id = ObjectId(highest_id.0.wrapping_add(1));
        Self::resume(calls, at)
    }

    /// Goes on from a position, given the calls from its [`RunPosition::next_call`] on.
    pub fn resume(calls: I, at: RunPosition) -> Self {
        Self { calls, at }
    }

    /// How far it has got.
    pub fn position(&self) -> &RunPosition {
        &self.at
    }

    /// Whether to keep binaries whose source is known.
    pub fn with_recorded_binaries(mut self, recorded_binaries: bool) -> Self {
        self.at.substitutions.recorded_binaries = recorded_binaries;
        self
    }

    /// Whether no call is waiting to be yielded out of its recorded place.
    pub fn is_caught_up(&self) -> bool {
        self.at.deferred.is_empty() && self.at.ready.is_empty()
    }

    /// The next step, given the state to which the calls of all earlier steps were applied.
    pub fn next(&mut self, state: &State) -> Option<Result<Step, E>> {
        let at = &mut self.at;
        if let Some(step) = at.ready.pop_front() {
            return Some(Ok(step));
        }
        let (call, kernel) = loop {
            if let Some(runnable) = at.deferred.take_ready(at.next_call, state) {
                break runnable;
            }
            let runnable = match self.calls.next().inspect(|_| at.next_call.0 += 1) {
                Some(Ok(call)) => at.deferred.defer_if_blocked(call, state).map(|call| (call, None)),
                Some(Err(error)) => return Some(Err(error)),
                None => match at.deferred.take_ready(CallIndex(u64::MAX), state) {
                    None => return at.deferred.take_stuck().map(|call| Ok(Step { call, fate: Disposition::Stuck })),
                    runnable => runnable,
                },
            };
            if let Some(runnable) = runnable {
                break runnable;
            }
        };
        at.unblock_dependents(&call, state);
        let is_cancelled = at.cancellations.cancels(&call, state);
        let fate = if is_cancelled { Disposition::Cancelled } else { at.substitutions.disposition(&call, state) };
        let Some((kernel, id)) = kernel.zip(call.handle(Kind::Kernel)) else { return Some(Ok(Step { call, fate })) };
        // The app may have set other arguments while the launch was deferred.
        let (current, deferred) = (state.kernel(id), Some(&kernel));
        let restore = |call| Step { call, fate: Disposition::Restore };
        at.ready.extend(argument_changes(current, deferred, id, state).into_iter().map(restore));
        at.ready.push_back(Step { call, fate });
        at.ready.extend(argument_changes(deferred, current, id, state).into_iter().map(restore));
        at.ready.pop_front().map(Ok)
    }
}

impl RunOrder<Calls<'_>> {
    /// The trace's next call, as [`Calls::peek_encoded`] gives it, unless another is waiting for its turn.
    #[inline]
    pub fn peek_encoded(&self) -> Option<EncodedCall<'_>> {
        self.calls.peek_encoded().filter(|_| self.is_caught_up())
    }

    /// Passes over that call. It must be a launch or a kernel argument, and like one that has run in its recorded place
    /// with only such steps since. Then it would run in its own place too, and change nothing in the order.
    #[inline]
    pub fn skip_encoded(&mut self) {
        self.calls.skip_encoded();
        self.at.next_call.0 += 1;
    }
}
