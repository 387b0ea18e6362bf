//! Decides what a trim of a sampled trace can keep without running it, and gets a failed launch its inputs from a run.

use super::{Error, Trimmed};
use clreplay_format::{Action, Blob, Call, CallIndex, Fact, Moment, Snapshot, State, Trace};
use clreplay_model::samples::{is_sample, runs_kernels};
use clreplay_replay::{Event, Job, Mode, ObservedBytes, Runner};
use std::ops::ControlFlow;

/// Which of the kept commands of a sampled trace have snapshots.
#[derive(Clone, Debug, Default)]
pub(super) struct KeptCommands {
    has_samples: bool,
    has_others: bool,
    /// The first launch whose results no later kept call shows.
    unchecked: Option<CallIndex>,
    /// A launch that failed or never returned, and is no sample.
    failed: Option<CallIndex>,
}

impl KeptCommands {
    /// Takes in a command, and says whether all of its inputs must be known.
    pub fn add(&mut self, call: &Call, state: &State) -> Result<bool, Error> {
        let (accesses, has_failed) = (state.accesses(call), !call.succeeded() || call.failure().is_some());
        let is_copy_or_fill = matches!(call.function.action, Action::Transfer(_))
            && call.upload().is_none()
            && accesses.iter().any(|access| access.writes);
        if is_sample(call) || call.download().is_some() {
            self.has_samples |= is_sample(call);
            self.unchecked = None;
        } else if runs_kernels(call) && has_failed {
            self.has_others = true;
            self.failed = Some(call.index).filter(|_| !call.returned_error());
        } else if runs_kernels(call) {
            // Only snapshots show which allocations it reaches through stored pointers.
            if accesses.iter().any(|access| state.memory(access.owner).is_some_and(|it| it.address().is_some())) {
                return Err(Error::NoContents(call.index));
            }
            self.has_others = true;
            self.unchecked.get_or_insert(call.index);
        }
        self.has_others |= is_copy_or_fill;
        Ok(!has_failed)
    }

    /// A launch is of no use without results to compare with.
    pub fn check(&self) -> Result<(), Error> {
        self.unchecked.filter(|_| self.failed.is_none()).map_or(Ok(()), |launch| Err(Error::NoContents(launch)))
    }

    pub fn are_all_samples(&self) -> bool {
        self.has_samples && !self.has_others
    }
}

impl Trimmed {
    /// The launch of a sampled trace that it was cut down to, if that went wrong between two samples. It lacks the inputs
    /// that the launches before it computed.
    pub fn launch_without_inputs(&self) -> Option<CallIndex> {
        self.commands.failed.filter(|_| self.chosen.len() == 1)
    }

    /// Runs `source` up to that launch, and gives it the inputs that it has there. It keeps its recorded failure. Says
    /// whether the run got that far.
    pub fn add_inputs(
        &mut self,
        source: &Trace,
        runner: &Runner,
        watcher: &mut dyn FnMut(&Event),
    ) -> Result<bool, clreplay_replay::Error> {
        let Some(index) = self.launch_without_inputs() else { return Ok(false) };
        let (job, mut inputs) =
            (Job { from: index, until: Some(index), fill: 0, ..Job::new(Mode::Observe) }, Vec::new());
        runner.run_job(source, &job, None, &mut |event| {
            watcher(&event);
            if let Event::Memory(ObservedBytes { place: Some((object, offset, Moment::Before)), bytes, .. }) = event {
                inputs.push(Snapshot { object, offset, moment: Moment::Given, data: Blob::Inline(bytes) });
            }
            ControlFlow::Continue(())
        })?;
        let (facts, has_inputs) = (&mut self.calls[self.chosen[0]].facts, !inputs.is_empty());
        for input in inputs {
            facts.retain(|(_, fact)| {
                !matches!(fact, Fact::Snapshot(known) if known.object == input.object && contains(&input, known))
            });
            for (_, fact) in facts.iter_mut() {
                if let Fact::Unwritten(masks) = fact
                    && masks.object == input.object
                {
                    masks.unconfirmed = masks.untouched.clone();
                }
            }
            facts.insert(0, (CallIndex(0), Fact::Snapshot(input)));
        }
        Ok(has_inputs)
    }
}

fn contains(outer: &Snapshot, inner: &Snapshot) -> bool {
    outer.offset <= inner.offset && inner.range().end <= outer.range().end
}
