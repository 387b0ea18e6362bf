//! Verifies a sampled trace: each sample by itself, and the launches between them by what the next sample or read finds.

use super::each_command::PerCommandVerifier;
use super::end_to_end::{EndToEndVerifier, compare_read};
use super::launch_fingerprints::RecordedFingerprints;
use super::own_memory::{OwnBytes, OwnMemory};
use super::unverified::{SuspectRange, UnverifiedCommands};
use super::{outputs, printf_output};
use crate::executor::PlayResult;
use crate::pass::steps::{CompletedCommand, HostRead, MemoryMode};
use crate::pass::{Pass, samples, suppressing};
use crate::{Event, Finding, Note, RerunTarget, Suspect, Verdict};
use clreplay_compare::{BufferType, Tolerance, Unmeasured, Variation};
use clreplay_format::{Access, Call, LaunchFingerprint, Layout, Moment, ObjectId, Snapshot, ThreadId};
use clreplay_model::reasons::{Adaptation, Failure, Unverified};
use clreplay_model::samples::{inputs, is_tied_to_integers, runs_kernels};
use rustc_hash::FxHashMap;

/// For `bisect` and `replay`. Rounding piles up only from one sample to the next, where each can [restore](samples) its memory.
#[derive(Default)]
pub(crate) struct SampleVerifier {
    alone: PerCommandVerifier,
    between: EndToEndVerifier,
    unverified: UnverifiedCommands,
    fingerprints: RecordedFingerprints,
    /// Whether every sample so far has left the recorded bits; `None` before the first.
    are_samples_exact: Option<bool>,
    /// Of the current sample, if this run must go on with inputs of its own.
    own_memory: Option<OwnMemory>,
    /// Whether a sample has replaced values that integers elsewhere may have been made from, or must fit.
    has_replaced_rounding: bool,
    /// For each owner, the one thread that has used it, if there is only one.
    threads: FxHashMap<ObjectId, Option<ThreadId>>,
}

impl MemoryMode for SampleVerifier {
    fn begin(&mut self, pass: &mut Pass, call: &Call, accesses: &[Access]) {
        pass.transferred.clear();
        self.own_memory = None;
        if samples::is_sample(pass, call) {
            self.alone.begin(pass, call, accesses);
        }
    }

    fn before(&mut self, pass: &mut Pass, call: &Call, accesses: &[Access]) -> PlayResult {
        for access in accesses {
            self.threads.entry(access.owner).or_insert(Some(call.thread)).take_if(|thread| *thread != call.thread);
        }
        if samples::restore_given(pass, call)? {
            pass.note(Event::Adapted, Adaptation::HostMemoryChanged);
        }
        // All are compared before any is restored, as other runs read them.
        let mut mismatched = Vec::new();
        for input in inputs(call) {
            if !pass.matches(input)? {
                self.check_input(pass, call, input)?;
                mismatched.push(input);
            }
        }
        if pass.is_over {
            return Ok(());
        }
        let mut kept = Vec::new();
        for input in &mismatched {
            kept.extend(samples::keeps_own_input(pass, input)?.then_some(*input));
        }
        if !kept.is_empty() && OwnMemory::can_be_kept(pass, call) {
            self.own_memory = Some(OwnMemory::save(pass, call, &kept)?);
        } else if !kept.is_empty() {
            pass.note(Event::Skipped, Unverified::SampleInOtherOrder);
            pass.unrestored_sample = Some(call.index);
            mismatched.retain(|input| !kept.contains(input));
        }
        self.note_replaced(pass, call, &mismatched);
        mismatched.into_iter().try_for_each(|input| pass.restore(input))?;
        inputs(call).filter(|input| !kept.contains(input)).for_each(|input| self.mark_verified(pass, input));
        Ok(())
    }

    fn created(&mut self, pass: &mut Pass, _: &Call, id: ObjectId) -> PlayResult {
        pass.state().memory(id).into_iter().for_each(|memory| self.unverified.add_object(memory.owner));
        Ok(())
    }

    fn after(&mut self, pass: &mut Pass, mut command: CompletedCommand) -> PlayResult {
        let CompletedCommand { call, accesses, .. } = command;
        if samples::is_restored(pass, call) {
            return self.check_sample(pass, &command);
        }
        if let Some(read) = command.read.take() {
            self.check_read(pass, call, &read)?;
        }
        if self.add_unverified(pass, call, accesses) {
            self.check_fingerprints(pass, call)?;
        }
        self.between.after(pass, command)
    }

    fn forget(&mut self, id: ObjectId) {
        self.unverified.forget(id);
        self.threads.remove(&id);
    }
}

impl SampleVerifier {
    /// Notes a command whose results are not compared, and says whether it can have changed any memory.
    fn add_unverified(&mut self, pass: &mut Pass, call: &Call, accesses: &[Access]) -> bool {
        let written = accesses.iter().filter(|access| pass.may_write(call, access));
        let writes: Vec<_> = written.map(|access| (access.owner, access.layout.span())).collect();
        let changes_memory = runs_kernels(call) || !writes.is_empty();
        if changes_memory {
            self.unverified.add(call, accesses.iter().map(|access| access.owner), &writes);
        }
        changes_memory
    }

    /// Says, once, that the run may hold objects which no longer fit each other. That matters before `from` too.
    fn note_replaced(&mut self, pass: &Pass, call: &Call, replaced: &[&Snapshot]) {
        let is_tied = |snapshot: &&Snapshot| is_tied_to_integers(snapshot, &pass.lineage, pass.state());
        if !self.has_replaced_rounding && !pass.player.keeps_own_rounding() && replaced.iter().any(is_tied) {
            self.has_replaced_rounding = true;
            pass.sink.send(Event::Adapted(Note::new(call.index, Adaptation::RoundingReplaced)));
        }
    }

    fn mark_verified(&mut self, pass: &mut Pass, snapshot: &Snapshot) {
        pass.confirm(snapshot);
        let is_whole = pass.state().memory(snapshot.object).is_some_and(|it| it.range == snapshot.range());
        self.unverified.verified(snapshot.object, snapshot.range(), is_whole);
    }

    fn check_sample(&mut self, pass: &mut Pass, command: &CompletedCommand) -> PlayResult {
        let call = command.call;
        let all: Vec<_> = call.snapshots().filter(|snapshot| snapshot.moment == Moment::After).collect();
        outputs::note_coverage(pass, call, &all, None);
        // Verifying restores all outputs. A sample that runs again on the run's own memory needs none of them kept.
        let is_tied = |output: &&Snapshot| self.own_memory.is_none() && samples::keeps_own_rounding(pass, output);
        let tied: Vec<_> = all.iter().copied().filter(is_tied).collect();
        let mut kept = outputs::mismatched(pass, &tied)?;
        let own_outputs = OwnBytes::save(pass, kept.iter().copied())?;
        let is_exact = self.alone.check_outputs(pass, command, all.clone())?;
        *self.are_samples_exact.get_or_insert(true) &= is_exact;
        if pass.is_over {
            return Ok(());
        }
        if !is_exact {
            self.note_replaced(pass, call, &all);
        }
        if let Some(text) = &command.printed {
            let comparison = printf_output::compare(pass, call, text, Err("the launch is a sample".into()));
            printf_output::report(pass, call, comparison);
        }
        if let Some(own_memory) = self.own_memory.take() {
            own_memory.run_on(pass, call, command.accesses)?;
            self.add_unverified(pass, call, command.accesses);
            return suppressing::restore_ignored(pass, call);
        }
        if pass.last_ignored == Some(call.index) {
            // The repeats of a launch that differs may have changed its inputs.
            all.iter().try_for_each(|output| pass.restore(output))?;
            kept.clear();
        }
        if kept.is_empty() {
            self.unverified.add_sample(call);
        } else {
            own_outputs.put_back(pass)?;
            self.add_unverified(pass, call, command.accesses);
            suppressing::restore_ignored(pass, call)?;
        }
        for output in all.into_iter().filter(|output| !kept.contains(output)) {
            self.mark_verified(pass, output);
            pass.applied.forget(output.object);
        }
        Ok(())
    }

    /// Looks into an input whose bits are not the recorded ones.
    fn check_input(&mut self, pass: &mut Pass, call: &Call, input: &Snapshot) -> PlayResult {
        let (owner, range) = (input.object, input.range());
        let Some(memory) = pass.state().memory(owner).filter(|_| pass.is_reporting() && !pass.is_over) else {
            return Ok(());
        };
        let Some(layout) = Layout::linear(input.offset, input.data.len()) else { return Ok(()) };
        let was_overtaken = call.outcome.as_ref().is_some_and(|outcome| outcome.before.0 > call.index.0 + 1);
        if memory.untouched.within(range.clone()).eq([range.clone()]) && memory.address().is_none() {
            // No command can have written it.
        } else if memory.shared && !self.unverified.is_written(owner) {
            // Only the other API can have changed it.
            pass.note(Event::Adapted, Adaptation::HostMemoryChanged);
        } else if was_overtaken && self.threads.get(&owner) == Some(&None) {
            // Another thread's call may have reached the object out of its recorded order.
            pass.note(Event::Skipped, Unverified::Concurrent);
        } else {
            let access = Access { object: owner, owner, layout, writes: false, arg: None };
            let read = HostRead { access, recorded: &input.data, bytes: pass.read(owner, range)?.into() };
            self.compare(pass, call, &read)?;
        }
        Ok(())
    }

    fn check_read(&mut self, pass: &mut Pass, call: &Call, read: &HostRead) -> PlayResult {
        outputs::note_coverage(pass, call, &[], Some(read));
        let Access { owner, layout, .. } = read.access;
        if !self.between.count_read(pass, read)? {
            return if pass.is_reporting() { self.compare(pass, call, read) } else { Ok(()) };
        }
        // A read that agrees only up to rounding may hold a small error, which grows later.
        if layout.is_packed() {
            let is_whole = pass.state().memory(owner).is_some_and(|memory| memory.range == layout.span());
            self.unverified.verified(owner, layout.span(), is_whole);
        }
        Ok(())
    }

    /// Narrows a range that is known to go wrong, and that the job's last call noticed.
    fn check_fingerprints(&mut self, pass: &mut Pass, launch: &Call) -> PlayResult {
        let mut wrong = None;
        for (LaunchFingerprint { object, range, .. }, matches) in self.fingerprints.compare(pass, launch)? {
            let Some(whole) = pass.state().whole(object, false) else { continue };
            if matches {
                self.unverified.verified(object, range.clone(), whole.layout.span() == range);
            } else if pass.unconfirmed(object, range).is_empty() && self.repeats_recording(pass, &whole) {
                wrong = wrong.or(Some(object));
            }
        }
        let Some((owner, noticed)) = wrong.zip(pass.job.until) else { return Ok(()) };
        let SuspectRange { suspects, launches } = self.unverified.sources_of(owner);
        let finding = Finding { noticed_at: Some(noticed), ..Finding::new(Verdict::Differs, launch) };
        pass.report(match &suspects[..] {
            [first, .., last] => {
                let reason = Failure::BetweenSamples(first.call, last.call, launches, noticed, false);
                Finding { kernel: None, suspects, ..finding }.with_reason(reason)
            }
            _ => finding.with_reason(Failure::FirstOtherFingerprint(noticed)),
        });
        Ok(())
    }

    /// Whether this device gives the recorded bits unless something is wrong. Then no rounding is allowed for, which
    /// after many launches could hide a large error.
    fn repeats_recording(&self, pass: &Pass, access: &Access) -> bool {
        let Some(memory) = pass.state().memory(access.object) else { return false };
        let parts = pass.lineage.parts(access.owner, access.layout.span().into(), memory);
        pass.player.is_recorded_setup()
            && self.are_samples_exact == Some(true)
            && pass.settings.tolerance == Tolerance::default()
            && pass.suppressions.is_empty()
            && parts.iter().all(|part| !part.subject.depends_on_order())
    }

    /// Compares bytes that launches between samples have left, and that `call` finds with other bits than it did.
    fn compare(&mut self, pass: &mut Pass, call: &Call, read: &HostRead) -> PlayResult {
        let exact_reads = self.between.exact_reads;
        if self.repeats_recording(pass, &read.access) {
            match compare_read(pass, call, read, Tolerance::EXACT, exact_reads)? {
                Some(finding) if finding.varies == Some(true) => {}
                found => {
                    found.into_iter().for_each(|finding| self.report(pass, call, finding, read.access.owner));
                    return Ok(());
                }
            }
        }
        let Some(finding) = compare_read(pass, call, read, pass.settings.tolerance, exact_reads)? else {
            return Ok(());
        };
        match why_unmeasured(pass, call, &read.access, exact_reads) {
            Some(why) => pass.note(Event::Lacking, Unverified::RoundingBetweenSamples(why)),
            None => self.report(pass, call, finding, read.access.owner),
        }
        Ok(())
    }

    /// Reports bytes that were already wrong when a command found them, so that it is not to blame.
    fn report(&mut self, pass: &mut Pass, noticing: &Call, noticed: Finding, owner: ObjectId) {
        let (SuspectRange { suspects, launches }, at) = (self.unverified.suspects_for(owner), noticed.call);
        // A command with a finding counts among those that were compared. A read has been counted already.
        if runs_kernels(noticing) {
            pass.count_verified();
        }
        let noticed = Finding { kernel: None, noticed_at: Some(at), ..noticed };
        pass.report(match &suspects[..] {
            [] => Finding { noticed_at: None, ..noticed },
            [only] if runs_kernels(noticing) => {
                let Suspect { call, function, kernel } = only.clone();
                Finding { call, function, kernel, ..noticed }.with_reason(Failure::OnlyPossibleWriter(owner, at))
            }
            [first, .., last] | [first @ last] => {
                let reason = Failure::BetweenSamples(first.call, last.call, launches, at, !runs_kernels(noticing));
                Finding { suspects, ..noticed }.with_reason(reason)
            }
        });
    }
}

/// Why values that passed through many launches were compared under an estimate, which holds only for one launch.
fn why_unmeasured(pass: &Pass, call: &Call, access: &Access, exact_reads: u64) -> Option<String> {
    let parts = pass.lineage.parts(access.owner, access.layout.span().into(), pass.state().memory(access.object)?);
    let may_round = |of: &BufferType| of.is_computed() && !pass.settings.tolerance.decides(of);
    parts.iter().any(|part| may_round(&part.subject)).then_some(())?;
    match pass.sink.rerun(RerunTarget::ReadBack { call: call.index, exact_reads }, Variation::default()) {
        Err(Unmeasured::Failed(why)) => Some(why),
        _ => None,
    }
}
