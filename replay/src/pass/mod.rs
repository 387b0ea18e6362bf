//! One pass over a trace in a worker: the state and the operations that all modes share.
//!
//! [`steps`] plays the trace. It leaves each decision to a [`statuses::StatusMode`] and a [`steps::MemoryMode`].

pub(crate) mod imported_outputs;
mod own_failures;
mod repeats;
pub(crate) mod samples;
mod saved_bytes;
pub(crate) mod statuses;
pub(crate) mod steps;
pub(crate) mod suppressing;
pub(crate) mod timed;
mod undo_rejected_command;
pub(crate) mod watched;

use crate::executor::Executor;
use crate::executor::PlayResult;
use crate::heartbeat::{Counter, Heartbeat};
use crate::recorded_failures::LastLaunches;
use crate::sink::Sink;
use crate::suppress::Suppressions;
use crate::{Event, Finding, Job, Settings, Verdict};
use clreplay_compare::KernelTypes;
use clreplay_format::{Access, Action, Call, CallIndex, Contents, Moment, ObjectId, Place, Ranges, Snapshot};
use clreplay_format::{State, Text, Trace, Transfer};
use clreplay_model::{Lineage, Note, Reason};
use opencl_sys as cl;
use rustc_hash::FxHashSet;
use std::ops::Range;
use std::sync::Arc;
use suppressing::AppliedEntries;
use watched::WatchedOwners;

pub(crate) struct Pass<'a, 't> {
    pub player: &'a mut dyn Executor<'t>,
    pub sink: &'a dyn Sink,
    pub job: &'a Job,
    pub trace: &'t Trace,
    pub settings: &'t Settings,
    pub heartbeat: &'t Heartbeat,
    pub is_full: bool,
    /// Whether `printf` output goes to a file, from which it can be taken.
    pub collects_printed: bool,
    /// The first call that gets notes and findings, if any does.
    pub reports_from: Option<CallIndex>,
    pub current: CallIndex,
    /// Whether a finding has ended the pass.
    pub is_over: bool,
    /// From this call on, memory may be wrong because work was not recorded or not run.
    pub incomplete_from: Option<CallIndex>,
    pub has_compared_memory: bool,
    pub lineage: Lineage,
    pub suppressions: Suppressions,
    pub applied: AppliedEntries,
    /// The last call whose finding the suppressions ignored.
    pub last_ignored: Option<CallIndex>,
    /// The last sample that ran on this run's own memory, as any other launch does.
    pub unrestored_sample: Option<CallIndex>,
    pub watched: WatchedOwners,
    /// The bytes that the pass itself reads and writes for the current call.
    pub transferred: Vec<(ObjectId, Range<u64>)>,
    /// Those on which the device's reads and writes have been tested.
    tested: FxHashSet<(ObjectId, Range<u64>)>,
    launches: LastLaunches<'t>,
}

/// Whether a `full` trace holds the memory before and after this command.
pub(crate) fn has_snapshots_when_full(call: &Call, accesses: &[Access]) -> bool {
    match call.function.action {
        Action::Transfer(Transfer { from, .. }) => from == Place::Pattern || accesses.len() == 2,
        action => matches!(action, Action::Launch | Action::RunCommands),
    }
}

impl<'a, 't> Pass<'a, 't> {
    pub fn new(player: &'a mut dyn Executor<'t>, sink: &'a dyn Sink, job: &'a Job, suppressions: Suppressions) -> Self {
        let (trace, settings, heartbeat) = player.inputs();
        let limitations = trace.summary().limitations.iter().filter(|it| it.shapes_results);
        Self {
            player,
            sink,
            job,
            trace,
            settings,
            heartbeat,
            is_full: trace.summary().origin.contents == Contents::Full,
            collects_printed: true,
            reports_from: Some(job.from),
            current: CallIndex(0),
            is_over: false,
            incomplete_from: limitations.filter_map(|it| it.call).min(),
            has_compared_memory: false,
            lineage: Lineage::default(),
            suppressions,
            applied: AppliedEntries::default(),
            last_ignored: None,
            unrestored_sample: None,
            watched: WatchedOwners::default(),
            transferred: Vec::new(),
            tested: FxHashSet::default(),
            launches: LastLaunches::new(trace),
        }
    }

    pub fn is_reporting(&self) -> bool {
        self.reports_from.is_some_and(|from| self.current >= from)
    }

    /// Whether work that was not recorded or not run may have left memory wrong by now.
    pub fn misses_work(&self) -> bool {
        self.incomplete_from.is_some_and(|from| from <= self.current)
    }

    /// Notes that some of the current call's work was not done.
    pub fn miss_work(&mut self) {
        self.incomplete_from = Some(self.incomplete_from.map_or(self.current, |from| from.min(self.current)));
    }

    /// Sends a note on the current call.
    pub fn note(&self, kind: fn(Note) -> Event, reason: impl Into<Reason>) {
        if self.is_reporting() {
            self.sink.send(kind(Note::new(self.current, reason)));
        }
    }

    pub fn count_verified(&self) {
        if self.is_reporting() && !self.is_over {
            self.heartbeat.count(Counter::Verified);
        }
    }

    pub fn report(&mut self, finding: Finding) {
        self.report_as(finding, Event::Finding);
    }

    /// Sends a finding unless it is suppressed, and decides whether it ends the pass.
    pub fn report_as(&mut self, finding: Finding, wrap: impl FnOnce(Box<Finding>) -> Event) {
        if !self.is_reporting() || self.is_over {
            return;
        }
        if finding.verdict == Verdict::Differs && self.has_wrong_transfers() {
            self.is_over = true;
            return self.sink.send(Event::WrongTransfers(self.current));
        }
        let is_current_launch = finding.kernel.is_some() && finding.call == self.current;
        let launch = is_current_launch.then(|| self.heartbeat.counts().launches);
        let event = wrap(Box::new(Finding { launch, ..finding }));
        let goes_on = match &event {
            Event::Finding(finding) => match self.suppressions.ignoring((&**finding).into()) {
                Some(entry) => {
                    self.last_ignored = Some(finding.call);
                    return self.sink.send(Event::Suppressed(entry.of_finding(finding)));
                }
                None => finding.handled,
            },
            // Only the parent can find the call that made an input wrong, and that call may be an ignored one.
            _ => self.suppressions.ignores_anything(),
        };
        self.sink.send(event);
        self.is_over = !self.job.all && !goes_on;
    }

    /// Whether a difference may come from clreplay's own reads and writes, and so from no command of the trace.
    fn has_wrong_transfers(&mut self) -> bool {
        let has_wrong_copies = self.player.has_wrong_copies();
        let mut places = self.transferred.drain(..).filter(|place| self.tested.insert(place.clone()));
        has_wrong_copies
            || !self.job.by_maps && places.any(|(owner, range)| self.player.needs_maps(owner, range).is_ok_and(|it| it))
    }

    pub fn state(&self) -> &State {
        self.player.state()
    }

    pub fn kernel_types(&mut self, call: &Call) -> Option<Arc<KernelTypes>> {
        let (state, kernels) = self.player.kernels();
        kernels.of(state.kernel_of(call)?)
    }

    pub fn argument_name(&mut self, call: &Call, arg: Option<u32>) -> Option<Text> {
        let (state, kernels) = self.player.kernels();
        kernels.name(state.kernel_of(call)?, arg?)
    }

    /// Whether a command may write the bytes of an access, going by its kernel's source.
    pub fn may_write(&mut self, call: &Call, access: &Access) -> bool {
        let (state, kernels) = self.player.kernels();
        kernels.argument(call, access, state).1
    }

    /// The bytes of a range that nothing is known to have written.
    pub fn unconfirmed(&self, owner: ObjectId, range: Range<u64>) -> Ranges {
        self.state().memory(owner).map(|memory| memory.unconfirmed.within(range).collect()).unwrap_or_default()
    }

    /// Whether the owner is SVM or USM, or has a device address. Any launch can reach those through a stored pointer.
    pub fn is_allocation(&self, owner: ObjectId) -> bool {
        self.state().memory(owner).is_some_and(|memory| memory.address().is_some())
    }

    /// Whether the app can read and write the owner with no call.
    pub fn is_fine_grained(&self, owner: ObjectId) -> bool {
        self.state().memory(owner).is_some_and(|memory| memory.flags & cl::CL_MEM_SVM_FINE_GRAIN_BUFFER != 0)
    }

    /// Whether the app may see what a command leaves in the owner with no read, so that its snapshot must stand for one.
    /// A `host` trace has snapshots of `CL_MEM_USE_HOST_PTR` memory for that case, where `bisect` has no others.
    pub fn is_seen_in_place(&self, owner: ObjectId) -> bool {
        let uses_host_pointer = self.state().memory(owner).is_some_and(|it| it.flags & cl::CL_MEM_USE_HOST_PTR != 0);
        self.is_fine_grained(owner) || (uses_host_pointer && !self.is_full)
    }

    pub fn read(&mut self, owner: ObjectId, range: Range<u64>) -> PlayResult<Vec<u8>> {
        let mut bytes = Vec::new();
        self.player.read(owner, range, &mut bytes).map(|()| bytes)
    }

    /// Whether the device holds a snapshot's bytes.
    pub fn matches(&mut self, snapshot: &Snapshot) -> PlayResult<bool> {
        self.player.memory_equals(snapshot.object, snapshot.offset, &snapshot.data)
    }

    /// Writes a snapshot to the device.
    pub fn restore(&mut self, snapshot: &Snapshot) -> PlayResult {
        self.restore_parts(snapshot, &snapshot.range().into())
    }

    fn restore_parts(&mut self, snapshot: &Snapshot, parts: &Ranges) -> PlayResult {
        parts.iter().for_each(|part| self.watched.outdate(snapshot.object, part));
        self.player.restore(snapshot.object, snapshot.offset, &snapshot.data, parts)
    }

    /// Writes the bytes of an input that no earlier call put there, and returns which those are.
    pub fn restore_unknown(&mut self, input: &Snapshot) -> PlayResult<Ranges> {
        let is_given = input.moment == Moment::Given;
        let unknown = if is_given { input.range().into() } else { self.unconfirmed(input.object, input.range()) };
        self.restore_parts(input, &unknown).map(|()| unknown)
    }

    /// Does that for each input. For a sample, see [`samples::restore_inputs`].
    pub fn restore_unknown_inputs(&mut self, call: &Call) -> PlayResult {
        if !self.is_full {
            return samples::restore_given(self, call).and_then(|_| samples::restore_inputs(self, call));
        }
        call.snapshots().filter(|it| it.moment.is_input()).try_for_each(|input| self.restore_unknown(input).map(drop))
    }

    /// After a command, writes what it changed by means that cannot be replayed. Its inputs now count as written.
    pub fn restore_effects(&mut self, call: &Call) -> PlayResult {
        for snapshot in call.snapshots() {
            if snapshot.moment == Moment::Effect {
                self.restore(snapshot)?;
            }
            if snapshot.moment != Moment::After && (self.is_full || snapshot.moment == Moment::Effect) {
                self.confirm(snapshot);
            }
        }
        Ok(())
    }

    /// Notes that the device holds a snapshot's bytes.
    pub fn confirm(&mut self, snapshot: &Snapshot) {
        self.player.state_mut().confirm(snapshot.object, snapshot.range());
    }

    /// Notes that what a command wrote cannot be known.
    pub fn discard_writes(&mut self, accesses: &[Access]) {
        for access in accesses.iter().filter(|access| access.writes) {
            self.player.state_mut().discard(access.owner, access.layout.span());
            self.watched.outdate(access.owner, access.layout.span());
        }
    }
}
