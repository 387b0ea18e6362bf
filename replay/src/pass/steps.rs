//! Plays a trace step by step, and lets the pass's modes look at each.

use super::own_failures::OwnFailures;
use super::repeats::{Follower, Repeats};
use super::statuses::{StatusMode, compare_status};
use super::{Pass, samples, suppressing, undo_rejected_command};
use crate::Event;
use crate::executor::PlayResult;
use crate::heartbeat::Counter;
use crate::player::{PlayError, PlayOutcome, PreparedCall};
use clreplay_format::{Access, Action, Blob, Call, CallIndex, Damage, Disposition, Fact, Kind, ObjectId, ProcessId};
use clreplay_format::{RunOrder, Snapshot, State, Step, Summary, Text};
use clreplay_model::gaps::is_unfinished;
use clreplay_model::reasons::{Adaptation, Unverified};
use rustc_hash::{FxHashMap, FxHashSet};
use std::borrow::Cow;

/// A command that succeeded in the recording, and has now run on this device.
pub(crate) struct CompletedCommand<'c> {
    pub call: &'c Call,
    /// Whether other calls were made in its place.
    pub was_replaced: bool,
    pub accesses: &'c [Access],
    pub read: Option<HostRead<'c>>,
    /// Its `printf` output, if it can have any.
    pub printed: Option<Vec<u8>>,
}

/// The bytes that a read or a map gave the app, with their rows packed.
pub(crate) struct HostRead<'c> {
    pub access: Access,
    pub recorded: &'c Blob,
    pub bytes: Cow<'c, [u8]>,
}

/// What a pass does with memory. The methods are in the order in which a step calls them.
pub(crate) trait MemoryMode {
    /// Whether each command starts from its recorded inputs, so that nothing of it reaches a later one.
    const ISOLATES: bool = false;
    /// Whether it does nothing about a launch or a kernel argument that succeeds, and that has no facts.
    const IGNORES_PLAIN_CALLS: bool = false;

    /// Whether the step need not be played.
    fn can_skip(&self, _: &Pass, _: &Call) -> bool {
        false
    }

    /// Before any call.
    fn begin(&mut self, _: &mut Pass, _: &Call, _: &[Access]) {}

    /// Before a command.
    fn before(&mut self, pass: &mut Pass, call: &Call, _: &[Access]) -> PlayResult {
        pass.restore_unknown_inputs(call)
    }

    /// After a call that created an object.
    fn created(&mut self, _: &mut Pass, _: &Call, _: ObjectId) -> PlayResult {
        Ok(())
    }

    /// After a command that succeeded in the recording too.
    fn after(&mut self, pass: &mut Pass, command: CompletedCommand) -> PlayResult;

    /// After a command that failed or never returned in the recording.
    fn after_recorded_failure(&mut self, _: &mut Pass, _: &Call, _: &[Access]) -> PlayResult {
        Ok(())
    }

    /// After a step that was skipped, or that failed only on this device.
    fn left_out(&mut self, pass: &mut Pass, call: &Call) -> PlayResult {
        pass.miss_work();
        usable_outputs(call).try_for_each(|output| pass.restore(output).map(|()| pass.confirm(output)))
    }

    /// Before the pass or a process ends, after this call.
    fn catch_up(&mut self, _: &mut Pass, _: &Call) {}

    /// After an object's life has ended.
    fn forget(&mut self, _: ObjectId) {}
}

/// The recorded outputs of a command, unless other commands wrote to them at the same time.
pub(crate) fn usable_outputs(call: &Call) -> impl Iterator<Item = &Snapshot> {
    call.snapshots().filter(|snapshot| !snapshot.moment.is_input() && !call.is_overlapped())
}

struct StepPlayer<'a, 't, S, M> {
    pass: Pass<'a, 't>,
    statuses: S,
    memory: M,
    avoided: FxHashSet<CallIndex>,
    own_failures: OwnFailures,
}

/// Plays the trace to its end, or to the job's last call, or to a finding that ends the pass.
pub(crate) fn run(pass: Pass, statuses: impl StatusMode, memory: impl MemoryMode) -> Result<(), Damage> {
    let (trace, mut last_command) = (pass.trace, None);
    let mut ends = process_ends(trace.summary());
    let mut order = RunOrder::new(trace.calls(CallIndex(0)), trace.summary().highest_id)
        .with_recorded_binaries(pass.settings.recorded_binaries);
    let (avoided, own_failures) = (pass.job.avoid.iter().copied().collect(), OwnFailures::default());
    let mut this = StepPlayer { pass, statuses, memory, avoided, own_failures };
    let mut repeats = this.can_repeat().then(Repeats::default);
    while let Some(step) = order.next(this.pass.state()).transpose()? {
        this.step(&step)?;
        let index = step.call.index;
        if this.pass.is_over || (this.pass.job.until == Some(index) && step.fate != Disposition::Restore) {
            this.memory.catch_up(&mut this.pass, &step.call);
            return Ok(());
        }
        while let Some((_, process)) = ends.pop_if(|(last, _)| *last < index && order.is_caught_up()) {
            this.memory.catch_up(&mut this.pass, &step.call);
            let ended = this.pass.player.end_process(process);
            this.forget(ended);
        }
        let repeated_launch = repeats.as_mut().and_then(|repeats| {
            repeats.learn(&mut this.pass, &step);
            let end = ends.last().map(|(last, _)| *last).into_iter().chain(this.pass.job.until).min();
            repeats.play(&mut order, end.unwrap_or(CallIndex(u64::MAX)), this.pass.heartbeat, &mut this)
        });
        last_command = repeated_launch.or(step.call.function.enqueues.then_some(step.call)).or(last_command);
    }
    last_command.iter().for_each(|call| this.memory.catch_up(&mut this.pass, call));
    if let (Err(status), Some(call)) = (this.pass.player.finish_all(), last_command) {
        this.pass.heartbeat.set_call(call.index);
        compare_status(&mut this.pass, &this.statuses, &call, Err(status.into()))?;
    }
    Ok(())
}

impl<S: StatusMode, M: MemoryMode> Follower for StepPlayer<'_, '_, S, M> {
    fn state(&self) -> &State {
        self.pass.state()
    }

    fn repeat(&mut self, call: &mut PreparedCall, value: &[u8]) -> bool {
        self.pass.player.repeat(call, value)
    }

    fn follow(&mut self, call: &Call) {
        if call.function.enqueues {
            let accesses = self.pass.state().accesses(call);
            self.pass.current = call.index;
            self.own_failures.before(&mut self.pass, call, &accesses);
            self.track_writes(call, &accesses);
        }
        self.apply(call);
    }
}

impl<S: StatusMode, M: MemoryMode> StepPlayer<'_, '_, S, M> {
    /// Whether all calls that look alike are played alike, and without a wait.
    fn can_repeat(&self) -> bool {
        M::IGNORES_PLAIN_CALLS && !S::WAITS && self.avoided.is_empty() && self.pass.suppressions.is_empty()
    }

    fn step(&mut self, step: &Step) -> Result<(), Damage> {
        let (call, mut pending, pass) = (&step.call, step.calls(), &mut self.pass);
        pass.current = call.index;
        pass.heartbeat.set_call(call.index);
        if call.is_launch() {
            pass.heartbeat.count(Counter::Launches);
        }
        match step.fate {
            Disposition::Cancelled => pass.note(Event::Skipped, Unverified::Cancelled),
            Disposition::Stuck => {
                pass.note(Event::Skipped, Unverified::UserEventNeverSet);
                if call.outcome.is_none() {
                    compare_status(pass, &self.statuses, call, Ok(PlayOutcome::Skipped))?;
                }
            }
            _ if self.avoided.contains(&call.index) || self.memory.can_skip(pass, call) => {
                self.leave_out(call, pending)?
            }
            _ => {
                let saved =
                    if S::FOLLOWS_RECORDING { undo_rejected_command::save_if_rejected(pass, call) } else { Vec::new() };
                let played = self.play(step, &mut pending);
                if played.is_ok() {
                    undo_rejected_command::restore(&mut self.pass, saved);
                }
                self.pass.applied.end_step().into_iter().for_each(|reason| self.pass.note(Event::Suppressed, reason));
                if compare_status(&mut self.pass, &self.statuses, call, played)? {
                    pending.iter().for_each(|part| self.apply(part));
                } else {
                    self.leave_out(call, pending)?;
                }
            }
        }
        self.pass.player.take_adaptations().into_iter().for_each(|reason| self.pass.note(Event::Adapted, reason));
        Ok(())
    }

    /// `pending` is left with the step's calls that were not applied to the state.
    fn play(&mut self, step: &Step, pending: &mut &[Call]) -> PlayResult<PlayOutcome> {
        let (call, pass) = (&step.call, &mut self.pass);
        let is_command = call.function.enqueues && !call.returned_error();
        let accesses = &if is_command { pass.state().accesses(call) } else { Vec::new() };
        let prints = match call.function.action {
            Action::Launch => is_command && call.handle(Kind::Kernel).is_some_and(|kernel| pass.player.prints(kernel)),
            action => action == Action::RunCommands,
        };
        let completed = is_command && call.succeeded() && call.failure().is_none();
        // A failure has to show at its own command if the recording or a suppression has one there.
        let may_fail =
            || !completed || is_unfinished(call, pass.trace.summary()) || pass.suppressions.may_match(call.into());
        let wait = is_command && (S::WAITS || prints || may_fail());
        self.memory.begin(pass, call, accesses);
        self.own_failures.before(pass, call, accesses);
        let prepared = if is_command { self.memory.before(pass, call, accesses) } else { Ok(()) };
        // A command whose inputs could not be restored is still run: a lack of memory, for one, is then its own finding.
        let has_inputs = self.own_failures.required(pass, prepared)?;
        if pass.is_over {
            return Ok(PlayOutcome::Skipped);
        }
        substitution(step).into_iter().for_each(|reason| pass.note(Event::Adapted, reason));
        let (mut played, was_replaced) = (PlayOutcome::Skipped, step.fate != Disposition::Run);
        while let [part, rest @ ..] = *pending {
            played = self.pass.player.play(part, wait)?;
            if !matches!(played, PlayOutcome::Skipped) && part.function.enqueues && part.succeeded() {
                let own = was_replaced.then(|| self.pass.state().accesses(part));
                self.track_writes(part, own.as_ref().unwrap_or(accesses));
            }
            self.apply(part);
            *pending = rest;
            if let Some(id) = part.result().filter(|id| self.pass.player.exists(*id)) {
                let prepared = self.fill_uninitialised(id).and_then(|()| self.memory.created(&mut self.pass, part, id));
                self.own_failures.optional(&mut self.pass, prepared)?;
            }
        }
        let pass = &mut self.pass;
        let printed = (prints && pass.collects_printed).then(|| pass.player.take_printed(Fact::PRINTED_LIMIT));
        if let Some(text) = printed.as_ref().filter(|text| !text.is_empty() && pass.is_reporting()) {
            pass.sink.send(Event::Printed(call.index, Text(text.clone())));
        }
        let checked = if !has_inputs || !is_command {
            Ok(())
        } else if completed {
            let read = call.download().and_then(|recorded| {
                pass.player.bytes_read(&played).map(|(access, bytes)| HostRead { access, recorded, bytes })
            });
            self.memory.after(pass, CompletedCommand { call, was_replaced, accesses, read, printed })
        } else {
            self.memory.after_recorded_failure(pass, call, accesses)
        };
        if !(self.own_failures.after(pass, call, checked)? && has_inputs && completed) {
            pass.discard_writes(accesses);
        }
        Ok(played)
    }

    /// Notes which type and which suppression each written byte has. Suppressions go first, since a copy inherits that
    /// of the bytes that it reads.
    fn track_writes(&mut self, call: &Call, accesses: &[Access]) {
        let is_alone = M::ISOLATES || samples::is_restored(&self.pass, call);
        // A sample's outputs may stay too. Its verifier forgets the entries of those that it restores.
        suppressing::find_entries(&mut self.pass, call, accesses, !M::ISOLATES || call.is_overlapped());
        let (state, kernels) = self.pass.player.kernels();
        self.pass.lineage.note(call, accesses, state, kernels, is_alone);
    }

    /// A `host` trace does not hold what new memory held, so it is filled with a byte by which it can be recognised.
    fn fill_uninitialised(&mut self, id: ObjectId) -> PlayResult {
        let memory = self.pass.state().memory(id).filter(|memory| !self.pass.is_full && !memory.untouched.is_empty());
        memory.map(|it| it.range.clone()).map_or(Ok(()), |range| self.pass.player.fill(id, range, self.pass.job.fill))
    }

    /// Goes on as if the calls had been made: with the memory that the recording shows, and without what they create.
    fn leave_out(&mut self, call: &Call, pending: &[Call]) -> Result<(), Damage> {
        if self.pass.is_over {
            return Ok(());
        }
        let accesses = if call.function.enqueues { self.pass.state().accesses(call) } else { Vec::new() };
        for part in pending {
            self.apply(part);
            let unusable = match part.function.action {
                Action::Build | Action::Compile => part.handle(Kind::Program),
                Action::Link => part.result(),
                Action::SetArg | Action::SetExecInfo => part.handle(Kind::Kernel),
                _ => None,
            };
            unusable.filter(|_| part.succeeded()).into_iter().for_each(|id| self.pass.player.release_object(id));
        }
        self.pass.discard_writes(&accesses);
        match self.memory.left_out(&mut self.pass, call) {
            Err(PlayError::Damaged(damage)) => Err(damage),
            restored => {
                _ = self.own_failures.required(&mut self.pass, restored);
                Ok(())
            }
        }
    }

    fn apply(&mut self, call: &Call) {
        let ended = self.pass.player.apply(call);
        self.forget(ended);
    }

    fn forget(&mut self, ended: Vec<ObjectId>) {
        for id in ended {
            self.pass.lineage.forget(id);
            self.pass.applied.forget(id);
            self.pass.watched.forget(id);
            self.memory.forget(id);
        }
    }
}

fn substitution(step: &Step) -> Option<Adaptation> {
    match step.call.function.action {
        _ if step.call.created().any(|(kind, _)| kind == Kind::Semaphore) => Some(Adaptation::MarkersForSemaphore),
        _ if !matches!(step.fate, Disposition::Replaced(_)) => None,
        Action::MakeProgram => Some(Adaptation::SourceForBinary),
        Action::MakeShared | Action::MakeBuffer | Action::MakeImage => Some(Adaptation::PlainForShared),
        Action::RunNative => Some(Adaptation::NativeKernelEffect),
        Action::RunCommands => Some(Adaptation::SeparateCommands),
        _ => None,
    }
}

/// The last call at which each process's objects can be used, by itself or a fork of it; the earliest last.
fn process_ends(summary: &Summary) -> Vec<(CallIndex, ProcessId)> {
    let mut ends: FxHashMap<ProcessId, CallIndex> = FxHashMap::default();
    for it in summary.processes.iter().rev() {
        let last = ends.get(&it.process.id).copied().max(it.last_call).unwrap_or_default();
        for id in [it.process.id].into_iter().chain(it.process.forked_from) {
            ends.entry(id).and_modify(|end| *end = last.max(*end)).or_insert(last);
        }
    }
    let mut ends: Vec<_> = ends.into_iter().map(|(process, last)| (last, process)).collect();
    ends.sort_by(|a, b| b.cmp(a));
    ends
}
