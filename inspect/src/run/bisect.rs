//! The control flow of `bisect` and `replay`: which workers run, in which order, and why.
//!
//! 1. With a reference device, one worker records the trace again there ([`bisect`]).
//! 2. One worker verifies the trace ([`FindingSearch::run`]). When bits differ, it waits for the results of further workers
//!    before it reports anything ([`extra_workers`]).
//! 3. If the device's own reads or writes prove wrong, step 2 starts again, through maps.
//! 4. For each input that was already wrong, one worker watches that object ([`FindingSearch::find_damaging_call`]).
//! 5. After a crash or a hang, step 2 may go on without that call ([`FindingSearch::after_death`]).
//! 6. A range of a sampled trace is narrowed by its fingerprints, in two more workers ([`samples::narrow`]).
//! 7. With no worker, the trace itself is checked for reads that contradict it ([`FindingSearch::refine_findings`]).
//! 8. If samples have replaced this device's rounding, a run that keeps it must confirm a finding ([`samples::confirm`]).

use super::call_lookup::CallLookup;
use super::outcome::RunOutcome;
use super::{Error, Rerecording, Watcher, contradictions, long_launch, rerecord::rerecord, samples, suspects};
use clreplay_format::{CallIndex, Contents, Device, ObjectId, Trace};
use clreplay_model::reasons::{Adaptation, Failure, Suppressed, Unverified};
use clreplay_model::recorded_device;
use clreplay_model::samples::{is_sample, is_sampled};
use clreplay_replay::{
    Event, ExtraWorkers, Finding, Job, Mode, Note, ReadBackRunner, Runner, SeenIn, Suspect, Verdict,
};
use clreplay_replay::{recorded_failure, suppress::Suppressions, with_cached_builds};
use std::ops::ControlFlow;

/// How many crashes and hangs `--all` starts a new worker after.
const MAX_DEATHS: usize = 64;

/// Which findings [`bisect`] looks for.
#[derive(Clone, Copy, Default)]
pub struct Scope<'a> {
    /// The first call to verify.
    pub from: CallIndex,
    /// Whether to go on after the first finding.
    pub all: bool,
    /// A device whose results count as right, in place of the recorded ones.
    pub reference: Option<&'a Runner>,
}

/// Runs the trace without waiting for each command, and asks whether the device does what was recorded.
pub fn replay(trace: &Trace, runner: &Runner, watcher: Watcher) -> Result<RunOutcome, Error> {
    let run = || Ok(FindingSearch::run(trace, runner, Job::new(Mode::Free), watcher)?.concluded(trace));
    with_cached_builds(trace, [runner], run, |outcome| (outcome.verdict, &outcome.findings))
}

/// Finds the first call that fails, crashes, hangs or leaves other memory.
pub fn bisect(trace: &Trace, runner: &Runner, scope: Scope, watcher: Watcher) -> Result<RunOutcome, Error> {
    rerecord_and_bisect(trace, runner, scope, watcher).map(|(outcome, _)| outcome)
}

/// Finds every call up to `until` that goes wrong. It ends at a hang, since each further one would cost the timeout again.
pub(crate) fn bisect_all(
    trace: &Trace,
    runner: &Runner,
    until: Option<CallIndex>,
    watcher: Watcher,
) -> Result<RunOutcome, Error> {
    let job = Job { all: true, until, ..Job::new(Mode::Judge) };
    let run = || Ok(FindingSearch::run_to(trace, runner, job.clone(), AtHang::Stop, watcher)?.concluded(trace));
    with_cached_builds(trace, [runner], run, |outcome| (outcome.verdict, &outcome.findings))
}

/// The same as [`bisect`], which also gives the trace as the scope's reference recorded it.
pub(crate) fn rerecord_and_bisect(
    trace: &Trace,
    runner: &Runner,
    scope: Scope,
    watcher: Watcher,
) -> Result<(RunOutcome, Option<Rerecording>), Error> {
    let run = || {
        let by_reference = scope.reference.map(|reference| rerecord(trace, reference, watcher)).transpose()?;
        Ok((bisect_rerecorded(trace, by_reference.as_ref(), runner, scope, watcher)?, by_reference))
    };
    let runners = [runner].into_iter().chain(scope.reference);
    with_cached_builds(trace, runners, run, |(outcome, _)| (outcome.verdict, &outcome.findings))
}

/// The same, where the scope's reference has recorded the trace again already.
pub(crate) fn bisect_rerecorded(
    trace: &Trace,
    by_reference: Option<&Rerecording>,
    runner: &Runner,
    scope: Scope,
    watcher: Watcher,
) -> Result<RunOutcome, Error> {
    let job = Job { from: scope.from, all: scope.all, ..Job::new(Mode::Judge) };
    let Some((reference, (by_reference, stopped))) = scope.reference.zip(by_reference) else {
        return Ok(FindingSearch::run(trace, runner, job, watcher)?.concluded(trace));
    };
    // The failures of the reference device are not this device's.
    let until = stopped.as_ref().map(|finding| CallIndex(finding.call.0.saturating_sub(1)));
    let mut outcome =
        FindingSearch::run(by_reference, &runner.clone().measuring_on(reference), Job { until, ..job }, watcher)?;
    let mut calls = CallLookup::new(trace);
    for finding in outcome.findings.iter_mut().filter(|finding| finding.seen_in == Some(SeenIn::Replay)) {
        let recorded =
            calls.call(finding.call)?.and_then(|it| recorded_failure(&it, trace.summary(), runner.settings.timeout));
        if recorded.is_some_and(|recorded| recorded.verdict == finding.verdict) {
            finding.seen_in = Some(SeenIn::Both);
        }
    }
    outcome.reference = Some(reference.target.device.clone());
    if let Some(Finding { verdict, call, reason, status, .. }) = stopped.clone() {
        let why = reason.or(status).unwrap_or_default();
        outcome.note_lacking(Note::new(call, Unverified::ReferenceStopped(verdict.to_string(), why)));
    }
    // What the reference device could not run is missing from its recording.
    clreplay_model::gaps::of(by_reference).into_iter().for_each(|gap| outcome.note_lacking(gap));
    Ok(outcome.concluded(trace))
}

/// The workers that a verifying one waits for, in the order in which it asks them. None starts while all bits agree.
fn extra_workers(runner: &Runner, job: &Job) -> Option<ExtraWorkers> {
    let mut unoptimised = runner.clone();
    unoptimised.settings.build_options.0.extend(b" -cl-opt-disable");
    Some(ExtraWorkers {
        // Computed values differ. Reruns with noise measure how far rounding can move them.
        noise: runner.noise_runner(),
        // A read still differs, and commands are not isolated. If a second run reads other bytes, the device varies.
        repeated: ReadBackRunner::new(runner.clone(), job.clone()),
        // The second run agrees, in a `host` trace. If zeros in new memory change the bytes, they are uninitialised.
        zero_filled: ReadBackRunner::new(runner.clone(), Job { fill: 0, ..job.clone() }),
        // Only bytes that no kernel wrote differ. If unoptimised kernels write them, the compiler dropped stores.
        unoptimised: ReadBackRunner::new(unoptimised, job.clone()),
    })
}

fn first_difference(trace: &Trace, runner: &Runner, job: &Job) -> Result<Option<Finding>, Error> {
    let mut found = None;
    runner.run_job(trace, job, extra_workers(runner, job), &mut |event| match event {
        Event::Finding(finding) if finding.verdict == Verdict::Differs => {
            found = Some(*finding);
            ControlFlow::Break(())
        }
        _ => ControlFlow::Continue(()),
    })?;
    Ok(found)
}

fn as_note(death: &Finding) -> Note {
    let (reason, code) = (death.reason.clone().unwrap_or_default(), death.reason_code.clone().unwrap_or_default());
    Note { call: Some(death.call), reason, code }
}

/// What a search for all findings does after a hang.
#[derive(Clone, Copy, PartialEq)]
enum AtHang {
    GoOn,
    Stop,
}

/// The search for findings in one trace on one device.
struct FindingSearch<'a> {
    trace: &'a Trace,
    runner: &'a Runner,
    /// The job of the next worker.
    job: Job,
    outcome: RunOutcome,
    deaths: usize,
    at_hang: AtHang,
}

impl<'a> FindingSearch<'a> {
    fn run(trace: &Trace, runner: &Runner, job: Job, watcher: Watcher) -> Result<RunOutcome, Error> {
        Self::run_to(trace, runner, job, AtHang::GoOn, watcher)
    }

    fn run_to(
        trace: &Trace,
        runner: &Runner,
        job: Job,
        at_hang: AtHang,
        watcher: Watcher,
    ) -> Result<RunOutcome, Error> {
        let mut outcome = FindingSearch::search(trace, runner, job.clone(), at_hang, watcher)?;
        let again = || FindingSearch::search(trace, &runner.clone().keeping_own_rounding(), job, at_hang, watcher);
        samples::confirm(trace, &mut outcome, again).map(|()| outcome)
    }

    /// Starts verifying workers until one gets to the end, or to a finding that ends the search.
    fn search(
        trace: &'a Trace,
        runner: &'a Runner,
        job: Job,
        at_hang: AtHang,
        watcher: Watcher,
    ) -> Result<RunOutcome, Error> {
        let outcome = RunOutcome::new(runner.target.device.clone(), &job);
        let mut this = Self { trace, runner, outcome, job, deaths: 0, at_hang };
        loop {
            let (mut wrong_inputs, mut wrong_transfers, before) = (Vec::new(), None, this.outcome.clone());
            let end = runner.run_job(trace, &this.job, extra_workers(runner, &this.job), &mut |event| {
                watcher(&event);
                match event {
                    Event::WrongInput(finding, owner, verified) => wrong_inputs.push((*finding, owner, verified)),
                    Event::WrongTransfers(call) => wrong_transfers = Some(call),
                    event => this.outcome.add_event(event),
                }
                ControlFlow::Continue(())
            })?;
            // Nothing that this worker found can be trusted.
            if let Some(call) = wrong_transfers.filter(|_| !this.job.by_maps) {
                (this.outcome, this.job.by_maps) = (before, true);
                this.outcome.add_event(Event::Adapted(Note::new(call, Adaptation::TransfersByMaps)));
                continue;
            }
            this.outcome.judged += end.tally.judged;
            for (noticed, owner, verified) in wrong_inputs {
                let finding = this.find_damaging_call(noticed, owner, verified)?;
                if !this.suppresses(&finding) {
                    this.outcome.findings.push(finding);
                    if !this.job.all {
                        break;
                    }
                }
            }
            if end.death.is_none_or(|death| this.after_death(death).is_break()) {
                return this.refine_findings();
            }
        }
    }

    /// Finds the command that damaged an owner, which was last as recorded at call `verified`.
    fn find_damaging_call(&self, mut noticed: Finding, owner: ObjectId, verified: CallIndex) -> Result<Finding, Error> {
        // The stray-write check knows its suspects, and what it found is no input of the call that noticed it.
        let (is_stray_write, mut caught) = (!noticed.suspects.is_empty(), None);
        let suspects = match is_stray_write {
            true => std::mem::take(&mut noticed.suspects),
            false => suspects::between(self.trace, verified, noticed.call, owner)?,
        };
        if suspects.len() > 1 || suspects.iter().any(|suspect| suspect.kernel.is_some()) {
            let (from, until) = (CallIndex(verified.0 + 1), Some(noticed.call));
            let job = Job { from, until, all: true, watch: Some(owner), ..self.job.clone() };
            // The command has to be named even if it is ignored, or another would be blamed.
            let runner = self.runner.clone().with_suppressions(Suppressions::default());
            runner.run_job(self.trace, &job, extra_workers(&runner, &job), &mut |event| match event {
                Event::Finding(finding) if finding.verdict == Verdict::Differs && finding.damaged == Some(owner) => {
                    caught = Some(*finding);
                    ControlFlow::Break(())
                }
                _ => ControlFlow::Continue(()),
            })?;
        }
        let is_read = !is_stray_write && self.trace.call(noticed.call)?.is_some_and(|call| call.download().is_some());
        let (varies, damaged) = (Some(false), Some(owner));
        Ok(match (caught, &suspects[..]) {
            (Some(caught), _) => caught,
            (None, []) if is_read => noticed,
            (None, _) if is_read => Finding { suspects, ..noticed }.with_reason(Failure::ReadOrEarlierDamage),
            (None, [only]) => {
                let (Suspect { call, function, kernel }, at) = (only.clone(), noticed.call);
                let mut finding = Finding { call, function, kernel, varies, damaged, noticed_at: Some(at), ..noticed };
                finding.differences.iter_mut().for_each(|it| (it.arg, it.name) = (None, None));
                finding.with_reason(Failure::OnlyPossibleWriter(owner, at))
            }
            (None, _) if is_stray_write => Finding { suspects, varies: Some(true), ..noticed },
            (None, _) => Finding { suspects, varies, damaged, ..noticed }.with_reason(Failure::InputsAlreadyWrong),
        })
    }

    /// Takes in a crash or a hang, and decides whether another worker goes on after it.
    fn after_death(&mut self, death: Finding) -> ControlFlow<()> {
        if death.verdict == Verdict::Incomplete {
            self.outcome.note_lacking(as_note(&death));
            self.outcome.note_lacking(Note::new(death.call, Unverified::RunStopped));
            return ControlFlow::Break(());
        }
        let (call, is_wanted, is_ignored) = (death.call, death.call >= self.job.from, self.suppresses(&death));
        // Only then can later commands start from their recorded inputs.
        let isolates = self.job.mode == Mode::Judge && self.trace.summary().origin.contents == Contents::Full;
        let is_last = death.verdict == Verdict::Hang && self.at_hang == AtHang::Stop;
        let wants_more = is_ignored || ((self.job.all || !is_wanted) && isolates && !is_last);
        let is_found = !self.job.all && self.outcome.unhandled().is_some();
        let goes_on = wants_more && !is_found && !self.job.avoid.contains(&call) && self.deaths < MAX_DEATHS;
        match (is_ignored, goes_on) {
            (true, true) => self.avoid_later_launches(&death),
            (true, false) => {}
            (false, true) if !is_wanted => self.outcome.note_lacking(as_note(&death)),
            (false, _) => self.outcome.findings.push(death),
        }
        if !goes_on {
            if self.job.all || is_ignored {
                self.outcome.note_lacking(Note::new(call, Unverified::RunStopped));
            }
            return ControlFlow::Break(());
        }
        self.deaths += 1;
        self.job.avoid.push(call);
        self.job.from = self.job.from.max(CallIndex(call.0 + 1));
        ControlFlow::Continue(())
    }

    /// Keeps an ignored kernel that has killed one worker from killing another at each of its launches.
    fn avoid_later_launches(&mut self, death: &Finding) {
        let Some(kernel) = &death.kernel else { return };
        for call in self.trace.calls(CallIndex(death.call.0 + 1)).map_while(Result::ok) {
            let is_alike = call.is_launch() && call.kernel.as_ref().is_some_and(|name| name.lossy() == *kernel);
            if let Some(entry) = self.runner.suppressions().ignoring((&call).into()).filter(|_| is_alike) {
                let reason = Suppressed::NotLaunchedAgain(kernel.clone(), death.verdict.to_string(), entry.line);
                self.outcome.add_event(Event::Suppressed(Note::new(call.index, reason)));
                self.job.avoid.push(call.index);
            }
        }
    }

    /// Whether an entry ignores a finding, which is then listed as suppressed.
    fn suppresses(&mut self, finding: &Finding) -> bool {
        let entry = self.runner.suppressions().ignoring(finding.into());
        entry.map(|entry| self.outcome.add_event(Event::Suppressed(entry.of_finding(finding)))).is_some()
    }

    /// Checks the findings against the trace, puts them in order, and adds suspects to those that will be shown.
    fn refine_findings(self) -> Result<RunOutcome, Error> {
        let Self { trace, runner, job, mut outcome, .. } = self;
        let is_this = |recorded: &Device| recorded.to_string() == runner.target.device.to_string();
        if let Some(first) = outcome.findings.iter_mut().find(|finding| !finding.handled)
            && job.mode == Mode::Judge
            && is_sampled(trace)
            && recorded_device(trace.summary()).is_some_and(is_this)
        {
            samples::narrow(trace, &job, first, |job| first_difference(trace, runner, job))?;
        }
        contradictions::blame_reads(trace, &mut outcome.findings)?;
        super::app_mistakes::name(trace, &mut outcome.findings);
        outcome.findings.sort_by_key(|finding| finding.call);
        outcome.findings.dedup_by_key(|finding| (finding.call, finding.verdict));
        let unhandled = outcome.unhandled().and_then(|found| outcome.findings.iter().position(|it| it == found));
        if let Some(last) = unhandled.filter(|_| !job.all) {
            outcome.findings.truncate(last + 1);
        }
        for (_, shown) in outcome.findings.iter_mut().enumerate().filter(|(at, _)| *at == 0 || Some(*at) == unhandled) {
            // Where nothing waited for each command, a launch's failure shows at a later call.
            match (shown.seen_in, trace.summary().origin.contents) {
                (Some(SeenIn::Replay), Contents::Host) if shown.kernel.is_some() => {
                    suspects::match_late_failure(trace, runner, shown)?
                }
                // A sample was waited for, and so were the launches before it.
                (Some(SeenIn::Recording), _)
                    if trace.call(shown.call)?.is_some_and(|it| is_sampled(trace) && is_sample(&it)) => {}
                (Some(SeenIn::Recording), Contents::Host) => suspects::name_unfinished(trace, shown)?,
                (Some(_), _) if job.mode == Mode::Free => suspects::name_unfinished(trace, shown)?,
                _ => {}
            }
            let is_recorded_error = shown.verdict == Verdict::Error && shown.seen_in != Some(SeenIn::Replay);
            if is_recorded_error
                && shown.reason.is_none()
                && let Some(long) = long_launch::at(trace, shown.call)?.last()
            {
                *shown = shown.clone().with_reason(Failure::from(long));
            }
        }
        if is_sampled(trace) {
            outcome.verified_alone = Some(samples::count_verified(trace, &job, &outcome.findings, &outcome.unverified));
            if outcome.unhandled().is_none() {
                samples::crashes_between_calls(trace)?.into_iter().for_each(|note| outcome.note_lacking(note));
            }
        }
        Ok(outcome)
    }
}
