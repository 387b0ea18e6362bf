//! Puts a trace's calls in an order in which one thread can run them, waiting after any of them.
//!
//! A command behind an unset user event is moved to after the call that sets the event, with whatever depends on
//! it. So when a step is reached, all that it waits for has been enqueued, and no wait can deadlock.

mod cancelled;
mod gates;
mod substitute;

use crate::{Action, Call, Kernel, Key, Kind, ObjectId, State};
use cancelled::Cancelled;
use gates::Gates;
use std::collections::{HashSet, VecDeque};

/// What a step's call is to do.
#[derive(Clone, Debug, PartialEq)]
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
#[derive(Clone, Debug)]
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

/// Yields the steps of a trace.
pub struct RunOrder<I> {
    calls: I,
    gates: Gates,
    cancelled: Cancelled,
    ready: VecDeque<Step>,
    next_id: ObjectId,
    recorded_binaries: bool,
    /// Programs made from binaries, which their replacements have built already.
    prebuilt: HashSet<ObjectId>,
}

impl<E, I: Iterator<Item = Result<Call, E>>> RunOrder<I> {
    /// Orders all of a trace's calls. Objects that replacements need get ids above `highest_id`.
    pub fn new(calls: I, highest_id: ObjectId) -> Self {
        Self {
            calls,
            gates: Gates::default(),
            cancelled: Cancelled::default(),
            ready: VecDeque::new(),
            next_id: ObjectId(highest_id.0.wrapping_add(1)),
            recorded_binaries: false,
            prebuilt: HashSet::new(),
        }
    }

    /// Whether to keep binaries whose source is known.
    pub fn with_recorded_binaries(self, recorded_binaries: bool) -> Self {
        Self { recorded_binaries, ..self }
    }

    /// Whether no call is waiting to be yielded out of its recorded place.
    pub fn is_caught_up(&self) -> bool {
        self.gates.is_empty() && self.ready.is_empty()
    }

    /// The next step, given the state to which the calls of all earlier steps were applied.
    pub fn next(&mut self, state: &State) -> Option<Result<Step, E>> {
        loop {
            if let Some(step) = self.ready.pop_front() {
                return Some(Ok(step));
            }
            let (call, kernel) = match self.gates.take_free() {
                Some(freed) => freed,
                None => match self.calls.next() {
                    Some(Ok(call)) => match self.gates.admit(call, state) {
                        Some(call) => (call, None),
                        None => continue,
                    },
                    Some(Err(error)) => return Some(Err(error)),
                    None => return self.gates.take_stuck().map(|call| Ok(Step { call, fate: Disposition::Stuck })),
                },
            };
            self.follow_user_events(&call);
            let fate =
                if self.cancelled.takes(&call, state) { Disposition::Cancelled } else { self.fate(&call, state) };
            let Some((kernel, id)) = kernel.zip(call.handle(Kind::Kernel)) else {
                return Some(Ok(Step { call, fate }));
            };
            let restore = |call| Step { call, fate: Disposition::Restore };
            self.ready.extend(changes(state.kernel(id), &kernel, id, state).into_iter().map(restore));
            self.ready.push_back(Step { call, fate });
            self.ready.extend(
                state.kernel(id).into_iter().flat_map(|now| changes(Some(&kernel), now, id, state)).map(restore),
            );
        }
    }

    fn follow_user_events(&mut self, call: &Call) {
        match call.function.action {
            Action::MakeUserEvent => call.result().into_iter().for_each(|event| self.gates.close(event)),
            Action::SetUserEvent if call.succeeded() => {
                let event = call.handle(Kind::Event).unwrap_or_default();
                self.gates.open(event);
                if (call.get(Key::execution_status).number() as i32) < 0 {
                    self.cancelled.fail(event);
                }
            }
            _ => {}
        }
    }
}

fn wait_list(call: &Call) -> &[ObjectId] {
    if call.function.enqueues { call.handles(Kind::Event) } else { call.awaits() }
}

/// The calls that take a kernel from one set of arguments to another, less those that name an ended object.
fn changes(from: Option<&Kernel>, to: &Kernel, id: ObjectId, state: &State) -> Vec<Call> {
    let standing: HashSet<_> = from.into_iter().flat_map(|kernel| kernel.setup(id)).map(|call| call.args).collect();
    let is_possible = |call: &Call| call.uses().all(|(_, used)| state.object(used).is_some());
    to.setup(id).filter(|call| !standing.contains(&call.args) && is_possible(call)).collect()
}
