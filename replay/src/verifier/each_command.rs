//! Verifies each command of a `full` trace by itself: checks its inputs, compares its outputs, restores the recorded ones.

use super::outputs::{self, SnapshotBytes};
use super::values::{CONCURRENT, ComparedTransfer, RerunMethod, compare_parts, unpack_rows};
use super::{printf_output, stray_writes};
use crate::executor::PlayResult;
use crate::pass::steps::{CompletedCommand, HostRead, MemoryMode, usable_outputs};
use crate::pass::{Pass, has_snapshots_when_full};
use crate::{Event, Finding, RerunTarget, Suspect};
use clreplay_compare::Tolerance;
use clreplay_format::{Access, Action, Call, CallIndex, Key, Moment, ObjectId, Place, Ranges, Snapshot};
use clreplay_format::{ThreadId, Transfer, Value};
use clreplay_model::gaps::is_unfinished;
use clreplay_model::reasons::{Adaptation, Failure, Unverified};
use opencl_sys as cl;
use rustc_hash::FxHashMap;
use std::ops::Range;

/// How many concurrent writers of one owner are named.
const MAX_CONCURRENT: usize = 64;

/// How often a command that differs is run again, to learn whether the device agrees with itself.
const REPEATS: usize = 3;

/// What is known of an owner's past.
struct OwnerHistory {
    /// The last command at which its bytes were known to be as recorded.
    verified: CallIndex,
    /// The one thread that has used it, if there is only one.
    thread: Option<ThreadId>,
    /// Commands that wrote to it while others did. They are verified together, at its next use.
    concurrent: Vec<Suspect>,
}

/// For `bisect` of a `full` trace. Rounding never piles up, since each command starts from the recorded bytes.
#[derive(Default)]
pub(crate) struct PerCommandVerifier {
    histories: FxHashMap<ObjectId, OwnerHistory>,
    /// The outputs of the last command, which the next need not check again.
    last_outputs: Vec<Snapshot>,
    /// The current command's inputs that differ and that other threads used, so that their order is unknown.
    unordered_inputs: Vec<(ObjectId, Range<u64>)>,
}

impl MemoryMode for PerCommandVerifier {
    const ISOLATES: bool = true;

    fn can_skip(&self, pass: &Pass, call: &Call) -> bool {
        call.index < pass.job.from && call.snapshots().next().is_some() && !pass.player.keeps_state(call)
    }

    fn begin(&mut self, pass: &mut Pass, call: &Call, accesses: &[Access]) {
        stray_writes::before_release(pass, call);
        pass.transferred.clear();
        pass.transferred.extend(call.snapshots().map(|snapshot| (snapshot.object, snapshot.range())));
        let whole = accesses.iter().filter_map(|access| pass.player.state().whole(access.owner, false));
        pass.transferred.extend(whole.chain(accesses.iter().copied()).map(|it| (it.owner, it.layout.span())));
    }

    fn before(&mut self, pass: &mut Pass, call: &Call, accesses: &[Access]) -> PlayResult {
        let shown = call.snapshots().filter(|it| it.moment.is_input() && !pass.is_allocation(it.object));
        for owner in accesses.iter().map(|access| access.owner).chain(shown.map(|snapshot| snapshot.object)) {
            let is_initialised = pass.state().memory(owner).is_some_and(|memory| memory.is_initialised());
            let verified = pass.state().object(owner).filter(|_| is_initialised).map_or(call.index, |it| it.made_by);
            let new = OwnerHistory { verified, thread: Some(call.thread), concurrent: Vec::new() };
            self.histories.entry(owner).or_insert(new).thread.take_if(|thread| *thread != call.thread);
        }
        self.unordered_inputs.clear();
        let mut checked = std::mem::take(&mut self.last_outputs);
        for input in call.snapshots().filter(|snapshot| snapshot.moment.is_input()) {
            let (owner, unknown) = (input.object, pass.restore_unknown(input)?);
            if call.is_overlapped() {
                continue;
            }
            checked.retain(|it| unknown.is_empty() || it.object != owner);
            let is_checked =
                checked.iter().any(|it| (it.object, it.offset, &it.data) == (owner, input.offset, &input.data));
            if unknown.size() < input.data.len() && !is_checked && !pass.matches(input)? {
                self.report_input(pass, call, input, accesses)?;
                pass.restore(input)?;
                checked.clear();
            }
            if pass.state().memory(owner).is_some_and(|memory| memory.range == input.range()) {
                self.histories.entry(owner).and_modify(|history| history.concurrent.clear());
            }
        }
        stray_writes::before(pass, call, accesses);
        Ok(())
    }

    fn created(&mut self, pass: &mut Pass, call: &Call, id: ObjectId) -> PlayResult {
        if let Some(whole) = pass.state().whole(id, true).filter(|whole| whole.owner == id) {
            pass.transferred.push((id, whole.layout.span()));
            self.check_upload(pass, call, &whole)?;
        }
        stray_writes::created(pass, id);
        Ok(())
    }

    fn after(&mut self, pass: &mut Pass, command: CompletedCommand) -> PlayResult {
        let CompletedCommand { call, accesses, .. } = command;
        let outputs: Vec<_> = call.snapshots().filter(|it| it.moment == Moment::After).collect();
        outputs::note_coverage(pass, call, &outputs, command.read.as_ref());
        command.read.as_ref().map_or(Ok(()), |read| self.check_read(pass, call, read))?;
        match call.is_overlapped() {
            true => pass.note(Event::Skipped, Unverified::Concurrent),
            false => _ = self.check_outputs(pass, &command, outputs)?,
        }
        if pass.is_over {
            return Ok(());
        }
        pass.restore_effects(call)?;
        self.note_unverified_writes(pass, call, accesses);
        if let [only] = accesses
            && !has_snapshots_when_full(call, accesses)
            && !self.is_unordered(call, only.owner)
        {
            self.check_upload(pass, call, only)?;
        }
        stray_writes::after(pass, call, accesses)?;
        if let (Some(text), sink) = (&command.printed, pass.sink) {
            let reruns = &mut |variation| sink.rerun(RerunTarget::Printed(call.index), variation);
            let comparison = printf_output::compare(pass, call, text, Ok(reruns));
            printf_output::report(pass, call, comparison);
        }
        if pass.suppressions.is_empty() || pass.is_over || call.is_overlapped() {
            return Ok(());
        }
        accesses.iter().for_each(|access| pass.applied.forget(access.owner));
        // The repeats of a command whose finding is ignored may have changed its inputs.
        if pass.last_ignored == Some(call.index) {
            restore_snapshots(pass, call, Moment::is_input)?;
            restore_snapshots(pass, call, |moment| !moment.is_input())?;
        }
        Ok(())
    }

    fn left_out(&mut self, pass: &mut Pass, call: &Call) -> PlayResult {
        self.last_outputs.clear();
        usable_outputs(call)
            .try_for_each(|output| pass.restore(output).map(|()| self.mark_verified(pass, call, output)))
    }

    fn catch_up(&mut self, pass: &mut Pass, call: &Call) {
        stray_writes::catch_up(pass, call);
    }

    fn forget(&mut self, id: ObjectId) {
        self.histories.remove(&id);
    }
}

impl PerCommandVerifier {
    /// Compares a command's outputs, then makes them as they were recorded. Says whether they had the recorded bits.
    pub(super) fn check_outputs(
        &mut self,
        pass: &mut Pass,
        command: &CompletedCommand,
        all: Vec<&Snapshot>,
    ) -> PlayResult<bool> {
        let CompletedCommand { call, accesses, was_replaced, .. } = *command;
        if !all.is_empty() || (has_snapshots_when_full(call, accesses) && !is_unfinished(call, pass.trace.summary())) {
            pass.count_verified();
        }
        let (mismatched, mut compared) = (outputs::mismatched(pass, &all)?, Vec::new());
        for output in if !mismatched.is_empty() && outputs::has_atomics(pass, call) { &all } else { &mismatched } {
            if is_input(call, output.object) || !app_can_change(pass, output.object) {
                compared.push(SnapshotBytes::read(pass, output)?);
            }
        }
        let mut parts: Vec<_> =
            compared.iter().flat_map(|it| it.parts(pass, call, accesses, pass.settings.tolerance)).collect();
        // The user's tolerance is only for the values that this command computed.
        let is_copy = matches!(call.function.action, Action::Transfer(Transfer { from, .. }) if from != Place::Pattern);
        for part in &mut parts {
            if is_copy || (part.written_by != call.index && !pass.is_allocation(part.bytes.owner)) {
                part.bytes.tolerance = Tolerance::EXACT;
            }
        }
        let found = compare_parts(pass, call, parts, RerunMethod::Isolated);
        compared.retain(|output| found.iter().any(|(owner, _)| *owner == output.snapshot.object));
        if let Some(finding) = outputs::finding(pass, call, found) {
            let varies = !was_replaced && !pass.player.keeps_state(call) && varies(pass, call, &compared)?;
            pass.report(Finding { varies: Some(varies), ..finding });
        }
        let is_exact = mismatched.is_empty();
        if !pass.is_over {
            mismatched.into_iter().try_for_each(|output| pass.restore(output))?;
            all.iter().for_each(|output| self.mark_verified(pass, call, output));
            self.last_outputs = all.into_iter().cloned().collect();
        }
        Ok(is_exact)
    }

    fn mark_verified(&mut self, pass: &mut Pass, call: &Call, output: &Snapshot) {
        pass.confirm(output);
        self.histories.entry(output.object).and_modify(|history| history.verified = call.index);
    }

    /// Keeps later commands from being blamed for bytes that this one wrote and that could not be compared.
    fn note_unverified_writes(&mut self, pass: &mut Pass, call: &Call, accesses: &[Access]) {
        for access in accesses.iter().filter(|access| access.writes && call.is_overlapped()) {
            let Some(OwnerHistory { concurrent, .. }) = self.histories.get_mut(&access.owner) else { continue };
            if concurrent.len() < MAX_CONCURRENT && concurrent.iter().all(|it| it.call != call.index) {
                concurrent.push(call.into());
            }
        }
        let lacks_outputs = has_snapshots_when_full(call, accesses) && call.snapshots().all(|it| it.moment.is_input());
        if lacks_outputs && !call.is_overlapped() {
            pass.discard_writes(accesses);
        }
        self.unordered_inputs.drain(..).for_each(|(owner, range)| pass.player.state_mut().discard(owner, range));
    }

    /// Looks into an input whose bits are not the recorded ones.
    fn report_input(&mut self, pass: &mut Pass, call: &Call, input: &Snapshot, accesses: &[Access]) -> PlayResult {
        let owner = input.object;
        if self.is_unordered(call, owner) && self.concurrent(owner).is_empty() {
            self.unordered_inputs.push((owner, input.range()));
        } else if app_can_change(pass, owner) {
            pass.note(Event::Adapted, Adaptation::HostMemoryChanged);
        } else {
            let bytes = SnapshotBytes::read(pass, input)?;
            let parts = bytes.parts(pass, call, accesses, self.tolerance_of(pass, owner));
            let differences = compare_parts(pass, call, parts, CONCURRENT).into_iter().map(|it| it.1).collect();
            let finding = Finding { kernel: None, varies: None, ..Finding::differs(call, differences) };
            self.report_earlier_damage(pass, finding, owner);
        }
        Ok(())
    }

    fn check_read(&self, pass: &mut Pass, call: &Call, read: &HostRead) -> PlayResult {
        if outputs::is_exact(pass, read)? || !pass.is_reporting() {
            return Ok(());
        }
        let (access @ Access { owner, layout, .. }, recorded) = (&read.access, pass.trace.read(read.recorded)?);
        let unwritten = pass.unconfirmed(*owner, layout.span());
        let (expected, actual) = (unpack_rows(&recorded, layout), unpack_rows(&read.bytes, layout));
        let read = ComparedTransfer::new(call, access, [&expected, &actual], self.tolerance_of(pass, *owner));
        let differences = read.differences(pass, &unwritten);
        if let skipped @ 1.. = layout.pack(&unwritten).size() {
            pass.note(Event::Skipped, Unverified::UnwrittenBytes(skipped));
        }
        self.report_earlier_damage(pass, Finding::differs(call, differences), *owner);
        Ok(())
    }

    /// Checks that a write, an unmap or the creation of an object put the app's bytes in place, and repairs it if not.
    fn check_upload(&self, pass: &mut Pass, call: &Call, access: &Access) -> PlayResult {
        let Access { owner, layout, writes, .. } = *access;
        let upload = call.upload().filter(|upload| writes && upload.len() == layout.size());
        let Some((upload, memory)) = upload.zip(pass.state().memory(owner)) else { return Ok(()) };
        let (span, range) = (layout.span(), memory.movable_range(layout.span()));
        if (call.function.action == Action::Unmap && pass.state().is_mapped(owner))
            || (layout.is_packed() && range == span && pass.player.memory_equals(owner, span.start, upload)?)
        {
            return Ok(());
        }
        let actual = pass.read(owner, range.clone())?;
        let mut expected = actual.clone();
        for (at, row) in layout.rows_in_slice(range.start) {
            pass.trace.read_into(upload, at, &mut expected[row])?;
        }
        let inside = (span.start - range.start) as usize..(span.end - range.start) as usize;
        let sides = [&expected[inside.clone()], &actual[inside]];
        let write = ComparedTransfer::new(call, access, sides, self.tolerance_of(pass, owner));
        let differences = write.differences(pass, &Ranges::default());
        if !differences.is_empty() {
            pass.report(Finding::differs(call, differences).with_reason(Failure::UploadWrong));
            pass.player.write(owner, range.start, &mut expected)?;
        }
        Ok(())
    }

    /// Reports bytes that were already wrong when the current command found them, so that it is not to blame.
    fn report_earlier_damage(&self, pass: &mut Pass, noticed: Finding, owner: ObjectId) {
        match (self.concurrent(owner), self.histories.get(&owner)) {
            _ if noticed.differences.is_empty() => {}
            _ if pass.misses_work() => pass.note(Event::Lacking, Unverified::MemoryAfterGap),
            (group @ [first, ..], _) => {
                let Suspect { call, function, kernel } = first.clone();
                let kernel = kernel.filter(|name| group.iter().all(|it| it.kernel.as_ref() == Some(name)));
                let reason = Failure::ConcurrentWriters(noticed.call, group.len() == MAX_CONCURRENT);
                let (varies, noticed_at, suspects) = (Some(false), Some(noticed.call), group.to_vec());
                let finding = Finding { call, function, kernel, varies, noticed_at, suspects, ..noticed };
                pass.report(finding.with_reason(reason));
            }
            ([], Some(history)) => pass.report_as(noticed, |it| Event::WrongInput(it, owner, history.verified)),
            ([], None) => pass.report(noticed),
        }
    }

    fn concurrent(&self, owner: ObjectId) -> &[Suspect] {
        self.histories.get(&owner).map_or(&[], |history| &history.concurrent)
    }

    /// The tolerance for bytes that the current command did not compute.
    fn tolerance_of(&self, pass: &Pass, owner: ObjectId) -> Tolerance {
        if self.concurrent(owner).is_empty() { Tolerance::EXACT } else { pass.settings.tolerance }
    }

    /// Whether calls of other threads may have reached the object out of their recorded order.
    fn is_unordered(&self, call: &Call, owner: ObjectId) -> bool {
        let was_overtaken = call.outcome.as_ref().is_some_and(|outcome| outcome.before.0 > call.index.0 + 1);
        was_overtaken || call.is_overlapped() || self.histories.get(&owner).is_some_and(|it| it.thread.is_none())
    }
}

/// Whether the app can change the owner's bytes with no command.
fn app_can_change(pass: &Pass, owner: ObjectId) -> bool {
    let is_shared = pass.state().memory(owner).is_some_and(|it| it.shared || it.flags & cl::CL_MEM_USE_HOST_PTR != 0);
    is_shared || pass.is_fine_grained(owner) || pass.state().is_mapped(owner)
}

fn is_input(call: &Call, owner: ObjectId) -> bool {
    call.snapshots().any(|snapshot| snapshot.moment.is_input() && snapshot.object == owner)
}

/// Whether a command leaves other bytes in any of these outputs, when it runs again from the same inputs.
fn varies(pass: &mut Pass, call: &Call, outputs: &[SnapshotBytes]) -> PlayResult<bool> {
    let (mut again, mut varies) = (call.clone(), false);
    again.put(Key::event, Value::Null);
    for _ in 0..REPEATS {
        restore_snapshots(pass, call, Moment::is_input)?;
        pass.player.play(&again, true)?;
        for output in outputs.iter().filter(|it| is_input(call, it.snapshot.object)) {
            varies |= pass.read(output.snapshot.object, output.snapshot.range())? != output.as_read;
        }
        if varies {
            break;
        }
    }
    pass.player.take_printed(1);
    if pass.job.all {
        restore_snapshots(pass, call, Moment::is_input)?;
        restore_snapshots(pass, call, |moment| moment == Moment::After)?;
    }
    Ok(varies)
}

fn restore_snapshots(pass: &mut Pass, call: &Call, is_chosen: impl Fn(Moment) -> bool) -> PlayResult {
    call.snapshots().filter(|snapshot| is_chosen(snapshot.moment)).try_for_each(|snapshot| pass.restore(snapshot))
}
