//! The two modes that compare nothing, and send the parent what the device did.

use crate::executor::PlayResult;
use crate::pass::statuses::{ExpectRecordedErrors, StatusMode};
use crate::pass::steps::{CompletedCommand, MemoryMode};
use crate::pass::{Pass, has_snapshots_when_full, suppressing};
use crate::player::DriverError;
use crate::{Event, Finding, ObservedBytes};
use clreplay_format::{Access, Call, Moment, Status};

/// Sends what a `full` trace would hold: the memory before and after each command, and each status that changed.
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

impl MemoryMode for Observer {
    fn before(&mut self, pass: &mut Pass, call: &Call, accesses: &[Access]) -> PlayResult {
        pass.restore_unknown_inputs(call)?;
        send_memory(pass, call, accesses, Moment::Before)
    }

    fn after(&mut self, pass: &mut Pass, command: CompletedCommand) -> PlayResult {
        let CompletedCommand { call, accesses, read, .. } = command;
        read.into_iter().for_each(|read| pass.sink.send_result(call.index, read.bytes.into_owned()));
        self.after_recorded_failure(pass, call, accesses)
    }

    fn after_recorded_failure(&mut self, pass: &mut Pass, call: &Call, accesses: &[Access]) -> PlayResult {
        send_memory(pass, call, accesses, Moment::After)?;
        pass.restore_effects(call)
    }
}

fn send_memory(pass: &mut Pass, call: &Call, accesses: &[Access], moment: Moment) -> PlayResult {
    let mut sent = Vec::new();
    for access in accesses {
        let Some(whole) = pass.state().whole(access.object, false) else { continue };
        let (owner, range) = (whole.owner, whole.layout.span());
        if has_snapshots_when_full(call, accesses) && pass.is_reporting() && !sent.contains(&(owner, range.clone())) {
            let (place, bytes) = (Some((owner, range.start, moment)), pass.read(owner, range.clone())?);
            pass.sink.send(Event::Memory(ObservedBytes { call: call.index, place, bytes }));
            sent.push((owner, range));
        }
    }
    Ok(())
}

/// Sends only the bytes that the app reads back.
pub(crate) struct ReadCollector {
    /// How many of the next reads had the recorded bits in the run that is being verified. No rounding was in those
    /// bytes, so a run with noise gets the recorded ones back.
    pub exact_reads: u64,
}

impl MemoryMode for ReadCollector {
    fn after(&mut self, pass: &mut Pass, CompletedCommand { call, read, .. }: CompletedCommand) -> PlayResult {
        if let Some(read) = read {
            let Access { owner, layout, .. } = read.access;
            let is_buffer = pass.state().memory(owner).is_some_and(|memory| memory.image().is_none());
            let was_exact = self.exact_reads > 0;
            self.exact_reads -= u64::from(was_exact);
            if was_exact && is_buffer && layout.is_packed() && !pass.state().is_mapped(owner) {
                pass.player.restore(owner, layout.span().start, read.recorded, &layout.span().into())?;
            } else if call.index >= pass.job.from {
                pass.sink.send_result(call.index, read.bytes.into_owned());
            }
        }
        pass.restore_effects(call)?;
        suppressing::restore_ignored(pass, call)
    }
}
