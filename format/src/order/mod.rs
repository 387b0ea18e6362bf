//! Puts a trace's calls in an order in which one thread can run them, waiting after any of them.
//!
//! A command behind an unset user event is moved to after the call that sets the event, with whatever depends on
//! it. So when a step is reached, all that it waits for has been enqueued, and no wait can deadlock.

mod cancelled;
mod gates;
mod substitute;

use crate::{Action, Call, CallIndex, Kernel, Key, Kind, ObjectId, State};
use cancelled::Cancelled;
use gates::Gates;
use serde::{Deserialize, Serialize};
use std::collections::{HashSet, VecDeque};

/// What a step's call is to do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Disposition {
    /// It is made as recorded.
    Run,
    /// The app did not make it at this point: it gives a kernel the arguments that a moved launch needs, or takes
    /// them back.
    Restore,
    /// These calls are made in its place: the source behind a binary, a plain object for a shared one, or the commands
    /// of a command buffer. There may be none. They, and not the step's call, are applied to the state.
    Replaced(Vec<Call>),
    /// It did not run, because the app failed a user event that it depends on.
    Cancelled,
    /// It never ran, because the app never set a user event that it depends on.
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

/// How far a [`RunOrder`] has got, with the calls that it holds back.
#[derive(Default, Serialize, Deserialize)]
pub struct RunPosition {
    next_call: CallIndex,
    gates: Gates,
    cancelled: Cancelled,
    ready: VecDeque<Step>,
    next_id: ObjectId,
    recorded_binaries: bool,
    /// Programs made from binaries, which their replacements have built already.
    prebuilt: HashSet<ObjectId>,
}

impl RunPosition {
    /// The first call that has not been read.
    pub fn next_call(&self) -> CallIndex {
        self.next_call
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
        Self::resume(calls, RunPosition { next_id: ObjectId(highest_id.0.wrapping_add(1)), ..RunPosition::default() })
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
        self.at.recorded_binaries = recorded_binaries;
        self
    }

    /// Whether no call is waiting to be yielded out of its recorded place.
    pub fn is_caught_up(&self) -> bool {
        self.at.gates.is_empty() && self.at.ready.is_empty()
    }

    /// The next step, given the state to which the calls of all earlier steps were applied.
    pub fn next(&mut self, state: &State) -> Option<Result<Step, E>> {
        loop {
            if let Some(step) = self.at.ready.pop_front() {
                return Some(Ok(step));
            }
            let (call, kernel) = match self.at.gates.take_free() {
                Some(freed) => freed,
                None => match self.calls.next().inspect(|_| self.at.next_call.0 += 1) {
                    Some(Ok(call)) => match self.at.gates.admit(call, state) {
                        Some(call) => (call, None),
                        None => continue,
                    },
                    Some(Err(error)) => return Some(Err(error)),
                    None => return self.at.gates.take_stuck().map(|call| Ok(Step { call, fate: Disposition::Stuck })),
                },
            };
            self.follow_user_events(&call);
            let fate =
                if self.at.cancelled.takes(&call, state) { Disposition::Cancelled } else { self.at.fate(&call, state) };
            let Some((kernel, id)) = kernel.zip(call.handle(Kind::Kernel)) else {
                return Some(Ok(Step { call, fate }));
            };
            let restore = |call| Step { call, fate: Disposition::Restore };
            self.at.ready.extend(changes(state.kernel(id), &kernel, id, state).into_iter().map(restore));
            self.at.ready.push_back(Step { call, fate });
            self.at.ready.extend(
                state.kernel(id).into_iter().flat_map(|now| changes(Some(&kernel), now, id, state)).map(restore),
            );
        }
    }

    fn follow_user_events(&mut self, call: &Call) {
        match call.function.action {
            Action::MakeUserEvent => call.result().into_iter().for_each(|event| self.at.gates.close(event)),
            Action::SetUserEvent if call.succeeded() => {
                let event = call.handle(Kind::Event).unwrap_or_default();
                self.at.gates.open(event);
                if (call.get(Key::execution_status).number() as i32) < 0 {
                    self.at.cancelled.fail(event);
                }
            }
            _ => {}
        }
    }
}

fn wait_list(call: &Call) -> &[ObjectId] {
    if call.function.enqueues { call.handles(Kind::Event) } else { call.completed_events() }
}

/// The calls that take a kernel from one set of arguments to another, less those that name an ended object.
fn changes(from: Option<&Kernel>, to: &Kernel, id: ObjectId, state: &State) -> Vec<Call> {
    let standing: HashSet<_> = from.into_iter().flat_map(|kernel| kernel.setup(id)).map(|call| call.args).collect();
    let is_possible = |call: &Call| call.uses().all(|(_, used)| state.object(used).is_some());
    to.setup(id).filter(|call| !standing.contains(&call.args) && is_possible(call)).collect()
}
