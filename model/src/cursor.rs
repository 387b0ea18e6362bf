//! Goes through a trace's calls, and keeps the state before each.

use crate::checkpoint::Checkpoint;
use clreplay_format::{
    Action, Call, CallIndex, Calls, Damage, Disposition, ObjectId, RunOrder, RunPosition, State, Trace,
};
use std::sync::Arc;

/// How many ids above the trace's own are left free, for objects that the cursor's user adds.
const FREE_IDS: u64 = 1 << 24;

enum CallOrder<'a> {
    Recorded(Calls<'a>),
    Scheduled(RunOrder<Calls<'a>>),
    Replayed(RunOrder<Calls<'a>>),
}

/// A place in a trace. As an iterator it yields the calls, and meanwhile [`Self::state`] is what the last one found.
pub struct Cursor<'a> {
    trace: &'a Trace,
    order: CallOrder<'a>,
    checkpoint: Checkpoint,
    /// The app's call, and what run order does with it.
    step: Option<(Arc<Call>, Disposition)>,
    /// The calls that run for that step and have not been yielded, the next one last.
    pending: Vec<Arc<Call>>,
    /// The call that was yielded last, until it has been applied.
    current: Option<Arc<Call>>,
}

impl<'a> Cursor<'a> {
    fn with(trace: &'a Trace, order: CallOrder<'a>, checkpoint: Checkpoint) -> Self {
        Self { trace, order, checkpoint, step: None, pending: Vec::new(), current: None }
    }

    /// Yields the app's calls in the order in which it made them. It follows objects, but not their contents.
    pub fn recorded(trace: &'a Trace) -> Self {
        Self::with(trace, CallOrder::Recorded(trace.calls(CallIndex(0))), Checkpoint::default())
    }

    /// Yields the app's calls in run order. It follows objects, but not their contents.
    pub fn scheduled(trace: &'a Trace) -> Self {
        let order = RunOrder::new(trace.calls(CallIndex(0)), trace.summary().highest_id).with_recorded_binaries(true);
        Self::with(trace, CallOrder::Scheduled(order), Checkpoint::default())
    }

    /// Yields the calls that a replay makes, in run order, and follows all that a [`Checkpoint`] holds. A command
    /// buffer stays one call, since its snapshots are taken before and after the whole of it.
    pub fn replayed(trace: &'a Trace) -> Self {
        let highest_id = ObjectId(trace.summary().highest_id.0.wrapping_add(FREE_IDS));
        let order = RunOrder::new(trace.calls(CallIndex(0)), highest_id);
        Self::with(trace, CallOrder::Replayed(order), Checkpoint::default())
    }

    /// Goes on from where [`Self::position`] was taken.
    pub(crate) fn resume(trace: &'a Trace, position: RunPosition, checkpoint: Checkpoint) -> Self {
        let order = RunOrder::resume(trace.calls(position.next_call()), position);
        Self::with(trace, CallOrder::Replayed(order), checkpoint)
    }

    /// Where it stands in run order; `None` in the middle of a step.
    pub(crate) fn position(&self) -> Option<&RunPosition> {
        let CallOrder::Replayed(order) = &self.order else { return None };
        (self.pending.is_empty() && self.current.is_none()).then(|| order.position())
    }

    /// Makes the current call the next to be yielded, again.
    pub(crate) fn repeat(&mut self) {
        self.pending.extend(self.current.take());
    }

    /// The objects as the current call finds them or, after [`Self::apply`], leaves them.
    pub fn state(&self) -> &State {
        &self.checkpoint.state
    }

    /// The same, to note bytes that are known to be written.
    pub fn state_mut(&mut self) -> &mut State {
        &mut self.checkpoint.state
    }

    /// All that is known at the same moment.
    pub fn checkpoint(&self) -> &Checkpoint {
        &self.checkpoint
    }

    /// The app's call for which the current one runs.
    pub fn recorded_call(&self) -> Option<&Arc<Call>> {
        self.step.as_ref().map(|(call, _)| call)
    }

    /// What run order does with that call. One that does not run is yielded too, but changes nothing.
    pub fn disposition(&self) -> &Disposition {
        self.step.as_ref().map_or(&Disposition::Run, |(_, disposition)| disposition)
    }

    /// Whether the current call is the last that runs for the app's call.
    pub fn ends_step(&self) -> bool {
        self.pending.is_empty()
    }

    /// Whether the current call runs.
    pub fn runs(&self) -> bool {
        match (self.disposition(), &self.order) {
            (Disposition::Cancelled | Disposition::Stuck, _) => false,
            (Disposition::Replaced(calls), CallOrder::Replayed(_)) => !calls.is_empty(),
            _ => true,
        }
    }

    /// Takes the current call's effect now, and not on the way to the next. Gives the objects that it brought to an end.
    pub fn apply(&mut self) -> Vec<ObjectId> {
        match (self.current.take().filter(|_| self.runs()), &self.order, &self.step) {
            (Some(call), CallOrder::Replayed(_), Some((recorded, _))) => {
                self.checkpoint.apply(&call, recorded, self.trace.summary().origin.contents)
            }
            (call, ..) => call.map(|call| self.checkpoint.state.apply(&call)).unwrap_or_default(),
        }
    }

    /// Goes on to the app's call with this number, if that is still to come.
    pub fn advance_to(&mut self, index: CallIndex) -> Result<Option<Arc<Call>>, Damage> {
        while let Some(call) = self.next().transpose()? {
            if call.index == index && *self.disposition() != Disposition::Restore {
                return Ok(self.recorded_call().cloned());
            }
        }
        Ok(None)
    }

    fn next_step(&mut self) -> Option<Result<(), Damage>> {
        let step = match &mut self.order {
            CallOrder::Recorded(calls) => calls.next()?.map(|call| (call, Disposition::Run)),
            CallOrder::Scheduled(order) | CallOrder::Replayed(order) => {
                order.next(&self.checkpoint.state)?.map(|step| (step.call, step.fate))
            }
        };
        Some(step.map(|(call, disposition)| {
            let (call, is_replayed) = (Arc::new(call), matches!(self.order, CallOrder::Replayed(_)));
            match &disposition {
                Disposition::Replaced(calls)
                    if is_replayed && !calls.is_empty() && call.function.action != Action::RunCommands =>
                {
                    self.pending.extend(calls.iter().rev().cloned().map(Arc::new));
                }
                _ => self.pending.push(call.clone()),
            }
            if is_replayed {
                self.checkpoint.bytes.apply_snapshots(&call, true);
            }
            self.step = Some((call, disposition));
        }))
    }
}

impl Iterator for Cursor<'_> {
    type Item = Result<Arc<Call>, Damage>;

    fn next(&mut self) -> Option<Self::Item> {
        self.apply();
        if self.pending.is_empty()
            && let Err(damage) = self.next_step()?
        {
            return Some(Err(damage));
        }
        self.current = self.pending.pop();
        self.current.clone().map(Ok)
    }
}
