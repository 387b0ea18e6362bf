//! Checks and restores the memory round a command.

use super::values::Repeat;
use super::{MOST_GROUPED, Pass, Trail};
use crate::player::PlayError;
use crate::serve::tell;
use crate::{Event, Finding, Mode, ObservedBytes, Suspect, Verdict};
use clreplay_format::{
    Access, Action, Call, CallIndex, Key, Moment, ObjectId, Place, Ranges, Snapshot, Step, Storage, Transfer, Value,
};
use opencl_sys as cl;
use std::ops::Range;

pub(super) const OVERLAPPED: &str = "the commands that wrote the values ran at the same time";
const STRAYED: &str = "memory that is not among its arguments differs: it wrote there, here or in the recording";
const OPEN_GROUPS: &str = "the app lets each driver choose the work-group size, on which the results may depend";

/// What was learnt before a command ran.
#[derive(Default)]
pub(super) struct Inputs {
    /// Ranges that other threads used meanwhile, whose recorded order is not to be trusted.
    disputed: Vec<(ObjectId, Range<u64>)>,
}

/// Whether a `full` trace holds the memory round this command.
fn is_judged(call: &Call, accesses: &[Access]) -> bool {
    match call.function.action {
        Action::Transfer(Transfer { from, .. }) => from == Place::Pattern || accesses.len() == 2,
        action => matches!(action, Action::Launch | Action::RunCommands),
    }
}

impl Pass<'_> {
    /// Gives a command the inputs that it had in the recording.
    pub(super) fn before(&mut self, call: &Call, accesses: &[Access]) -> Result<Inputs, PlayError> {
        let (mut inputs, mut left) = (Inputs::default(), std::mem::take(&mut self.just_left));
        for access in accesses.iter().filter(|_| self.isolates) {
            let state = &self.player.state;
            let is_initialised = state.memory(access.owner).is_some_and(|memory| memory.is_initialised());
            let trail = self.trails.entry(access.owner).or_insert(Trail {
                verified: state.object(access.owner).filter(|_| is_initialised).map_or(call.index, |it| it.made_by),
                thread: Some(call.thread),
                group: Vec::new(),
            });
            trail.thread = trail.thread.filter(|thread| *thread == call.thread);
        }
        for snapshot in call.snapshots().filter(|snapshot| snapshot.moment.is_input()) {
            let unknown = match snapshot.moment {
                Moment::Given => snapshot.range().into(),
                _ => self.unconfirmed(snapshot.object, snapshot.range()),
            };
            self.put(snapshot, &unknown)?;
            left.retain(|it| unknown.is_empty() || it.object != snapshot.object);
            let is_as_left =
                |it: &Snapshot| (it.object, it.offset, &it.data) == (snapshot.object, snapshot.offset, &snapshot.data);
            if !self.isolates || call.is_overlapped() {
                continue;
            }
            if unknown.size() < snapshot.data.len() && !left.iter().any(is_as_left) && !self.holds(snapshot)? {
                if self.is_disputed(call, snapshot.object) && self.group_of(snapshot.object).is_empty() {
                    inputs.disputed.push((snapshot.object, snapshot.range()));
                } else {
                    self.report_wrong_input(call, snapshot, accesses)?;
                }
                self.put(snapshot, &snapshot.range().into())?;
                left.clear();
            }
            if self.player.state.memory(snapshot.object).is_some_and(|owner| owner.range == snapshot.range()) {
                self.trails.entry(snapshot.object).and_modify(|trail| trail.group.clear());
            }
        }
        if self.job.mode == Mode::Observe && is_judged(call, accesses) {
            self.show(call, accesses, Moment::Before)?;
        }
        Ok(inputs)
    }

    /// Whether calls of other threads may have reached the object out of their recorded order.
    pub(super) fn is_disputed(&self, call: &Call, owner: ObjectId) -> bool {
        let next = CallIndex(call.index.0 + 1);
        let overtaken = call.outcome.as_ref().is_some_and(|outcome| outcome.before > next);
        overtaken || call.is_overlapped() || self.trails.get(&owner).is_some_and(|trail| trail.thread.is_none())
    }

    fn report_wrong_input(&mut self, call: &Call, snapshot: &Snapshot, accesses: &[Access]) -> Result<(), PlayError> {
        let owner = snapshot.object;
        if self.changes_unseen(owner) {
            self.say(Event::Adapted, "the app changed its own memory behind an object, and the change is copied in");
            return Ok(());
        }
        let tolerance = self.tolerance_between(owner);
        let output = self.output(snapshot)?;
        let parts = self.parts_by_argument(call, &output, accesses, &|_| tolerance);
        let found = self.compare_parts(call, parts, Repeat::Never(OVERLAPPED));
        let differences: Vec<_> = found.into_iter().map(|(_, difference)| difference).collect();
        if !differences.is_empty() {
            let finding = Finding { differences, kernel: None, ..Finding::new(Verdict::Differs, call) };
            self.report_drift(finding, owner);
        }
        Ok(())
    }

    /// Judges what a complete command left, then makes memory as it was recorded.
    pub(super) fn after(&mut self, step: &Step, accesses: &[Access], inputs: &Inputs) -> Result<(), PlayError> {
        let call = &step.call;
        let is_judged = is_judged(call, accesses);
        match self.job.mode {
            Mode::Observe if is_judged => self.show(call, accesses, Moment::After)?,
            Mode::Free | Mode::Judge if call.is_overlapped() => {
                self.say(
                    Event::Skipped,
                    "other commands used its memory while it ran, so only what they left together is compared",
                );
            }
            Mode::Free | Mode::Judge => self.judge(step, accesses, is_judged)?,
            _ => {}
        }
        if self.is_over {
            return Ok(());
        }
        for snapshot in call.snapshots() {
            if snapshot.moment == Moment::Effect {
                self.put(snapshot, &snapshot.range().into())?;
            }
            if snapshot.moment != Moment::After && (self.is_full || snapshot.moment == Moment::Effect) {
                self.player.state.confirm(snapshot.object, snapshot.range());
            }
        }
        if !self.isolates {
            return Ok(());
        }
        if call.is_overlapped() {
            for access in accesses.iter().filter(|access| access.writes) {
                let group = self.trails.get_mut(&access.owner).map(|trail| &mut trail.group);
                let is_open = |group: &&mut Vec<Suspect>| {
                    group.len() < MOST_GROUPED && group.iter().all(|it| it.call != call.index)
                };
                group.filter(is_open).into_iter().for_each(|group| group.push(call.into()));
            }
        } else if is_judged && call.snapshots().all(|snapshot| snapshot.moment.is_input()) {
            self.give_up_on(accesses);
        }
        inputs.disputed.iter().for_each(|(owner, range)| self.player.state.discard(*owner, range.clone()));
        if !is_judged && !self.is_disputed(call, accesses.first().map(|access| access.owner).unwrap_or_default()) {
            self.check_upload(call, accesses)?;
        }
        self.check_bystanders(call, accesses, is_judged)
    }

    fn judge(&mut self, step: &Step, accesses: &[Access], is_judged: bool) -> Result<(), PlayError> {
        let call = &step.call;
        let is_output = |it: &&Snapshot| it.moment == Moment::After && (self.isolates || self.is_visible(it.object));
        let outputs: Vec<_> = call.snapshots().filter(is_output).collect();
        if !outputs.is_empty() || (self.isolates && is_judged && !self.is_unfinished(call)) {
            self.count_judged();
        }
        let mut wrong = Vec::new();
        for snapshot in &outputs {
            if !self.holds(snapshot)? {
                wrong.push(*snapshot);
            }
        }
        let compared = self.outputs_to_compare(call, &outputs, &wrong)?;
        let found = self.compare_outputs(call, &compared, accesses);
        // Pointers can lead a launch to any allocation.
        let strayed =
            call.is_launch() && found.iter().any(|(owner, it)| it.arg.is_none() && !self.is_allocation(*owner));
        let differing =
            compared.iter().filter(|output| found.iter().any(|(owner, _)| *owner == output.snapshot.object));
        let differing: Vec<_> = differing.map(|output| (output.snapshot, &output.as_read[..])).collect();
        let mut differences: Vec<_> = found.into_iter().map(|(_, difference)| difference).collect();
        if !differences.is_empty() && self.is_in_doubt() && self.player.keeps_state(call) {
            self.say(Event::Lacking, "its results differ, which what the trace lacks of earlier launches may explain");
            differences.clear();
        }
        let mut varies = Some(false);
        if !differences.is_empty() && self.is_reporting() && self.isolates {
            varies = Some(self.varies(step, &differing)?);
        }
        if !differences.is_empty() && self.is_reporting() {
            differences.sort_by_key(|difference| difference.arg.unwrap_or(u32::MAX));
            let reason =
                strayed.then_some(STRAYED).or(self.leaves_groups_open(call).then_some(OPEN_GROUPS)).map(Into::into);
            self.report(
                Finding { differences, varies, reason, ..Finding::new(Verdict::Differs, call) },
                Event::Finding,
            );
        }
        if self.isolates && !self.is_over {
            wrong.into_iter().try_for_each(|snapshot| self.put(snapshot, &snapshot.range().into()))?;
            outputs.iter().for_each(|snapshot| self.note_verified(call, snapshot));
            self.just_left = outputs.into_iter().cloned().collect();
        }
        Ok(())
    }

    fn leaves_groups_open(&mut self, call: &Call) -> bool {
        let types = self.player.state.kernel_of(call).and_then(|kernel| self.player.kernel_cache.of(kernel));
        let depends = types.is_some_and(|it| it.behaviour.as_ref().is_some_and(|it| it.depends_on_group_size));
        depends && call.function.position_of(Key::local_work_size).is_some_and(|at| *call.at(at) == Value::Null)
    }

    /// What the device holds in a snapshot's place.
    pub(super) fn actual(&mut self, snapshot: &Snapshot) -> Result<Vec<u8>, PlayError> {
        let mut bytes = Vec::new();
        self.player.read(snapshot.object, snapshot.range(), &mut bytes).map(|()| bytes)
    }

    /// Takes the recorded outputs of a command that was not run.
    pub(super) fn restore_outputs(&mut self, call: &Call) -> Result<(), PlayError> {
        for snapshot in call.snapshots().filter(|snapshot| !snapshot.moment.is_input() && !call.is_overlapped()) {
            self.put(snapshot, &snapshot.range().into())?;
            self.note_verified(call, snapshot);
        }
        Ok(())
    }

    fn note_verified(&mut self, call: &Call, snapshot: &Snapshot) {
        self.player.state.confirm(snapshot.object, snapshot.range());
        self.trails.entry(snapshot.object).and_modify(|trail| trail.verified = call.index);
    }

    /// Notes that what a command wrote cannot be known.
    pub(super) fn give_up_on(&mut self, accesses: &[Access]) {
        for access in accesses.iter().filter(|access| access.writes) {
            self.player.state.discard(access.owner, access.layout.span());
            self.watch.forget(access.owner);
        }
    }

    fn show(&mut self, call: &Call, accesses: &[Access], moment: Moment) -> Result<(), PlayError> {
        let mut shown = Vec::new();
        for view in
            accesses.iter().filter_map(|access| self.player.state.whole(access.object, false)).collect::<Vec<_>>()
        {
            let (owner, range) = (view.owner, view.layout.span());
            if self.is_reporting() && !shown.contains(&(owner, range.clone())) {
                let mut bytes = Vec::new();
                self.player.read(owner, range.clone(), &mut bytes)?;
                tell(Event::Memory(ObservedBytes {
                    call: call.index,
                    place: Some((owner, range.start, moment)),
                    bytes,
                }));
                shown.push((owner, range));
            }
        }
        Ok(())
    }

    pub(super) fn unconfirmed(&self, owner: ObjectId, range: Range<u64>) -> Ranges {
        self.player.state.memory(owner).map(|memory| memory.unconfirmed.within(range).collect()).unwrap_or_default()
    }

    pub(super) fn is_allocation(&self, owner: ObjectId) -> bool {
        self.player.state.memory(owner).is_some_and(|memory| matches!(memory.storage, Storage::Allocation(_)))
    }

    /// Whether the object's bytes can have changed with no command to blame.
    pub(super) fn changes_unseen(&self, owner: ObjectId) -> bool {
        let state = &self.player.state;
        let is_the_apps = state.memory(owner).is_some_and(|it| it.shared || it.flags & cl::CL_MEM_USE_HOST_PTR != 0);
        is_the_apps || self.is_visible(owner) || state.is_mapped(owner)
    }

    /// Whether the app can read and write the object with no call.
    pub(super) fn is_visible(&self, owner: ObjectId) -> bool {
        self.player.state.memory(owner).is_some_and(|memory| memory.flags & cl::CL_MEM_SVM_FINE_GRAIN_BUFFER != 0)
    }

    /// Whether the device holds a snapshot's bytes.
    fn holds(&mut self, snapshot: &Snapshot) -> Result<bool, PlayError> {
        self.player.memory_equals(snapshot.object, snapshot.offset, &snapshot.data)
    }

    /// Writes these parts of a snapshot to the device.
    pub(super) fn put(&mut self, snapshot: &Snapshot, parts: &Ranges) -> Result<(), PlayError> {
        if !parts.is_empty() {
            self.watch.forget(snapshot.object);
        }
        self.player.restore(snapshot.object, snapshot.offset, &snapshot.data, parts)
    }
}
