//! The two modes that compare nothing, and send the parent what the device did.

use crate::executor::PlayResult;
use crate::pass::statuses::{ExpectRecordedErrors, StatusMode};
use crate::pass::steps::{CompletedCommand, MemoryMode};
use crate::pass::{Pass, has_snapshots_when_full, imported_outputs, samples, suppressing};
use crate::player::DriverError;
use crate::{Event, Finding, ObservedBytes};
use clreplay_format::{Access, Call, Moment, ObjectId, Status};
use clreplay_model::samples::inputs;
use rustc_hash::FxHashSet;
use std::collections::VecDeque;

/// Sends each status that changed.
pub(crate) struct Observer;

impl StatusMode for Observer {
    const WAITS: bool = true;
    const FOLLOWS_RECORDING: bool = false;

    fn failed_again(&self, pass: &Pass, call: &Call, mut error: DriverError) -> Option<Finding> {
        if call.failure() != Some(error.status) {
            pass.sink.send(Event::Returned(call.index, error.status));
        }
        let log = error.log.take();
        ExpectRecordedErrors.failed_again(pass, call, error);
        log.into_iter().for_each(|log| pass.sink.send(Event::Logged(call.index, log)));
        None
    }

    fn did_not_fail(&self, pass: &Pass, call: &Call, was_tried: bool, _: Option<Finding>) -> Option<Finding> {
        if (was_tried && call.failure().is_some()) || call.outcome.is_none() {
            pass.sink.send(Event::Returned(call.index, Status::SUCCESS));
        }
        None
    }
}

/// Sends what a `full` trace would hold of memory: that before and after each command.
#[derive(Default)]
pub(crate) struct MemoryObserver {
    /// The objects that the current command can reach.
    reached: Vec<ObjectId>,
}

impl MemoryMode for MemoryObserver {
    fn before(&mut self, pass: &mut Pass, call: &Call, accesses: &[Access]) -> PlayResult {
        pass.restore_unknown_inputs(call)?;
        send_sample_inputs(pass, call)?;
        self.reached = send_memory(pass, call, accesses, &[], Moment::Before)?;
        Ok(())
    }

    fn after(&mut self, pass: &mut Pass, command: CompletedCommand) -> PlayResult {
        let CompletedCommand { call, accesses, read, .. } = command;
        read.into_iter().for_each(|read| pass.sink.send_result(call.index, read.bytes.into_owned()));
        self.after_recorded_failure(pass, call, accesses)
    }

    fn after_recorded_failure(&mut self, pass: &mut Pass, call: &Call, accesses: &[Access]) -> PlayResult {
        // A kernel may have overwritten the pointer through which it reached an allocation.
        send_memory(pass, call, accesses, &std::mem::take(&mut self.reached), Moment::After)?;
        pass.restore_effects(call)
    }
}

/// A run restores some of a sample's inputs and keeps others, so no call of the new trace accounts for them.
fn send_sample_inputs(pass: &mut Pass, call: &Call) -> PlayResult {
    if samples::is_sample(pass, call) && pass.is_reporting() {
        for input in inputs(call) {
            let (place, bytes) =
                (Some((input.object, input.offset, Moment::Given)), pass.read(input.object, input.range())?);
            pass.sink.send(Event::Memory(ObservedBytes { call: call.index, place, bytes }));
        }
    }
    Ok(())
}

/// Sends the memory that a command names, and `others`. As capture does, it adds the allocations that a kernel can
/// reach through pointers in that memory. Gives the objects that it sent.
fn send_memory(
    pass: &mut Pass,
    call: &Call,
    accesses: &[Access],
    others: &[ObjectId],
    moment: Moment,
) -> PlayResult<Vec<ObjectId>> {
    if !has_snapshots_when_full(call, accesses) || !pass.is_reporting() {
        return Ok(Vec::new());
    }
    let named = accesses.iter().map(|access| access.object);
    let mut open: VecDeque<_> = named.chain(others.iter().copied()).chain(unnamed_allocations(pass, call)).collect();
    let (mut objects, mut places) = (Vec::new(), FxHashSet::default());
    while let Some(object) = open.pop_front() {
        let Some(whole) = pass.state().whole(object, false) else { continue };
        let (owner, range) = (whole.owner, whole.layout.span());
        if places.insert((owner, range.clone())) {
            let (place, bytes) = (Some((owner, range.start, moment)), pass.read(owner, range)?);
            if call.is_launch() {
                open.extend(pass.player.pointees(&bytes));
            }
            pass.sink.send(Event::Memory(ObservedBytes { call: call.index, place, bytes }));
            objects.push(object);
        }
    }
    Ok(objects)
}

/// The allocations that a launch's by-value arguments point into, and those of which the recording has snapshots.
fn unnamed_allocations(pass: &Pass, call: &Call) -> Vec<ObjectId> {
    let Some(kernel) = pass.state().kernel_of(call).filter(|_| call.is_launch()) else { return Vec::new() };
    let pointed_to = kernel.arguments().flat_map(|(_, argument)| pass.player.pointees(argument.value.bytes()));
    let recorded = call.snapshots().map(|snapshot| snapshot.object).filter(|id| pass.is_allocation(*id));
    pointed_to.chain(recorded).collect()
}

/// Sends only the bytes that the app reads back, finds in imported memory, or gives a sampled launch.
pub(crate) struct ReadCollector {
    /// How many of the next reads had the recorded bits in the run that is being verified. No rounding was in those
    /// bytes, so a run with noise gets the recorded ones back.
    pub exact_reads: u64,
}

impl MemoryMode for ReadCollector {
    fn before(&mut self, pass: &mut Pass, call: &Call, _: &[Access]) -> PlayResult {
        if samples::is_sample(pass, call) && call.index >= pass.job.from {
            samples::restore_given(pass, call)?;
            let bytes = samples::read_inputs(pass, call)?;
            pass.sink.send_result(call.index, bytes);
        }
        pass.restore_unknown_inputs(call)
    }

    fn after(&mut self, pass: &mut Pass, CompletedCommand { call, read, .. }: CompletedCommand) -> PlayResult {
        if samples::is_restored(pass, call) {
            samples::restore_outputs(pass, call)?;
        } else if let Some(read) = read {
            let Access { owner, layout, .. } = read.access;
            let is_buffer = pass.state().memory(owner).is_some_and(|memory| memory.image().is_none());
            let was_exact = self.exact_reads > 0;
            self.exact_reads -= u64::from(was_exact);
            if was_exact && is_buffer && layout.is_packed() && !pass.state().is_mapped(owner) {
                pass.player.restore(owner, layout.span().start, read.recorded, &layout.span().into())?;
            } else if call.index >= pass.job.from {
                pass.sink.send_result(call.index, read.bytes.into_owned());
            }
        } else if call.index >= pass.job.from && !imported_outputs::of(pass, call).is_empty() {
            let bytes = imported_outputs::read(pass, call)?;
            pass.sink.send_result(call.index, bytes);
        }
        pass.restore_effects(call)?;
        suppressing::restore_ignored(pass, call)
    }
}
