//! Tests whether a smaller candidate trace still fails in the same way, and keeps it if so.

use super::goal::{self, Goal};
use super::kernel_checks::KernelChecks;
use super::{Error, Plan, Progress, Size};
use crate::explain::{FoundCause, without_line_numbers};
use crate::isolated::is_seen_here;
use crate::run::{self, RunOutcome, Scope, rerecord};
use crate::trim::Trimmed;
use clreplay_format::{Call, CallIndex, Fact, Moment, Trace};
use clreplay_model::reasons::ReduceNote;
use clreplay_replay::{Finding, Runner, SeenIn, Verdict, interruption};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

/// How many runs a candidate gets if the failure is intermittent.
const MAX_RUNS: usize = 12;

/// Why no more candidates are tried.
pub(super) enum EarlyEnd {
    /// The best trace so far is the result.
    Stopped(ReduceNote),
    Failed(Error),
}

impl<E: Into<Error>> From<E> for EarlyEnd {
    fn from(error: E) -> Self {
        match error.into() {
            Error::Run(run::Error::Replay(clreplay_replay::Error::Interrupted)) => {
                Self::Stopped(ReduceNote::Interrupted)
            }
            error => Self::Failed(error),
        }
    }
}

/// A failed build's errors, without their file names and line numbers.
fn build_errors(finding: &Finding) -> Vec<String> {
    let lines = finding.log.iter().filter(|_| finding.verdict == Verdict::Error).flat_map(|log| log.lines());
    let is_place = |word: &&str| word.contains(|c: char| c.is_ascii_digit()) && word.contains(':');
    let placeless = |line: &str| line.split_whitespace().filter(|word| !is_place(word)).collect::<Vec<_>>().join(" ");
    lines.filter(|line| line.contains("error:")).map(placeless).collect()
}

/// Any broken source fails with one status, so a build must also keep its first error, and gain none.
fn is_same_failure(original: &Finding, found: &Finding) -> bool {
    let kind = |it: &Finding| (it.verdict, it.function.clone(), it.kernel.clone(), it.code, it.signal);
    let (then, now) = (build_errors(original), build_errors(found));
    kind(original) == kind(found) && then.first() == now.first() && now.iter().all(|error| then.contains(error))
}

fn bisect(trace: &Trace, runner: &Runner) -> Result<RunOutcome, run::Error> {
    run::bisect(trace, runner, Scope::default(), &mut |_| ())
}

/// Whether nothing goes wrong on a device, whatever went wrong in the recording.
fn runs_on(runner: &Runner, trace: &Trace) -> Result<bool, run::Error> {
    Ok(!bisect(trace, runner)?.unhandled().is_some_and(is_seen_here))
}

/// The runner with its suppressions renumbered for these calls. Before any are kept, the numbers are the original's.
fn runner_for(calls: &Trimmed, runner: &Runner) -> Runner {
    if calls.calls.is_empty() { runner.clone() } else { run::renumbered(runner, calls) }
}

pub(super) struct Reducer<'a> {
    /// The trace whose blobs the candidates use.
    pub base: &'a Trace,
    pub runner: Runner,
    reference: Option<Runner>,
    /// Whether the reference is the same device, with optimisation off.
    is_reference_unoptimised: bool,
    /// The failure, under its number in `base`.
    pub failure: Finding,
    /// Undefined behaviour to keep in place of a failure, which `failure` then only places.
    pub cause: Option<FoundCause>,
    /// The last candidate that was accepted.
    pub kept: Trimmed,
    /// The smallest trace that fails, and its failure.
    best: (Trace, Finding),
    /// Whether candidates differ from the recording in more than which calls they have.
    is_changing: bool,
    /// What each candidate's kernels must pass.
    pub checks: Option<KernelChecks>,
    /// How many runs a candidate gets.
    runs: usize,
    pub progress: Progress,
    pub notes: &'a mut Vec<ReduceNote>,
    deadline: Instant,
    show: &'a mut dyn FnMut(Progress),
}

impl<'a> Reducer<'a> {
    /// `best` is the trace to improve on. The plan's budget counts from now.
    pub fn new(
        base: &'a Trace,
        plan: Plan,
        best: Trace,
        goal: Goal,
        notes: &'a mut Vec<ReduceNote>,
        show: &'a mut dyn FnMut(Progress),
    ) -> Self {
        Self {
            base,
            runner: plan.rig.clone(),
            reference: goal.reference(plan),
            is_reference_unoptimised: goal.uses_unoptimised,
            failure: goal.finding.clone(),
            cause: goal.cause,
            kept: Trimmed::default(),
            is_changing: false,
            checks: None,
            runs: if goal.runs > 1 { MAX_RUNS } else { 1 },
            progress: Progress { stage: "calls", tried: 0, best: Size::of(&best) },
            best: (best, goal.finding),
            notes,
            deadline: Instant::now() + plan.budget.min(Duration::from_secs(1 << 30)),
            show,
        }
    }

    pub fn check_time(&self) -> Result<(), EarlyEnd> {
        match interruption().load(Ordering::Relaxed) {
            true => Err(EarlyEnd::Stopped(ReduceNote::Interrupted)),
            false if Instant::now() > self.deadline => Err(EarlyEnd::Stopped(ReduceNote::OutOfTime)),
            false => Ok(()),
        }
    }

    /// Runs the trace of these calls once. Gives its failure, if that is the original one and shows on the device.
    fn find_failure(&self, trace: &Trace, calls: &Trimmed) -> Result<Option<Finding>, EarlyEnd> {
        self.check_time()?;
        let measuring = runner_for(calls, self.reference.as_ref().unwrap_or(&self.runner));
        let outcome = bisect(trace, &runner_for(calls, &self.runner).measuring_on(&measuring))?;
        let counts = |it: &Finding| is_seen_here(it) && (self.failure.handled || !it.handled);
        Ok(outcome.findings.into_iter().find(|it| counts(it) && is_same_failure(&self.failure, it)))
    }

    /// Runs the best trace a few more times, to learn whether the failure is intermittent.
    pub fn check_repeatability(&mut self) -> Result<(), EarlyEnd> {
        let started = Instant::now();
        for _ in (0..5).take_while(|_| started.elapsed() <= Duration::from_secs(10)) {
            if self.runs == 1 && self.find_failure(&self.best.0, &self.kept)?.is_none() {
                self.runs = MAX_RUNS;
            }
        }
        Ok(())
    }

    /// From here on launches are changed, so recorded outputs mean nothing and the reference checks each candidate.
    pub fn begin_changes(&mut self) -> Result<(), EarlyEnd> {
        for call in &mut self.kept.calls {
            call.facts.retain(|(_, fact)| match fact {
                Fact::Snapshot(snapshot) => matches!(snapshot.moment, Moment::Given | Moment::Effect),
                fact => !matches!(fact, Fact::Download(_) | Fact::Printed(_)),
            });
        }
        if let Some(reference) = self.reference.as_ref().filter(|_| self.failure.verdict != Verdict::Differs)
            && !runs_on(&runner_for(&self.kept, reference), &self.kept.to_trace(self.base, "reduced")?)?
        {
            self.notes.extend((!self.is_reference_unoptimised).then_some(ReduceNote::ReferenceFails));
            self.reference = None;
        }
        self.is_changing = true;
        Ok(())
    }

    /// From here on a candidate must have no new undefined behaviour, and must have the cause that is kept.
    pub fn start_checks(&mut self) -> Result<(), EarlyEnd> {
        if let Some(cause) = &self.cause {
            self.checks = KernelChecks::keeping(cause, &self.best.0, &self.runner)?;
        } else if self.failure.kernel.is_some() {
            self.checks = KernelChecks::new(&self.best.0, &self.runner)?;
            self.notes.extend(self.checks.is_none().then_some(ReduceNote::Unchecked));
        }
        Ok(())
    }

    /// From here on a candidate may leave out results of the launch with the cause, but not change any.
    pub fn fix_results(&mut self) -> Result<(), EarlyEnd> {
        Ok(self.checks.iter_mut().try_for_each(|checks| checks.fix_results(&self.best.0))?)
    }

    /// Stops applying the user's edits and build options, once the kept calls contain them. Gives whether there were any.
    pub fn forget_edits(&mut self) -> bool {
        let had_edits = !self.runner.settings.edits.is_empty() || !self.runner.settings.build_options.is_empty();
        for runner in [&mut self.runner].into_iter().chain(&mut self.reference) {
            (runner.settings.edits, runner.settings.build_options) = Default::default();
        }
        if self.is_reference_unoptimised {
            self.reference = Some(goal::unoptimised(&self.runner));
        }
        had_edits
    }

    /// Tries a changed copy of the kept calls. Gives whether it is kept in their place.
    pub fn try_change(&mut self, change: impl FnOnce(&mut Vec<Call>)) -> Result<bool, EarlyEnd> {
        let mut candidate = self.kept.clone();
        change(&mut candidate.calls);
        Ok(candidate.calls != self.kept.calls && self.try_candidate(candidate)?)
    }

    /// Keeps the candidate if it fails in the same way, and is no less valid than the original.
    pub fn try_candidate(&mut self, candidate: Trimmed) -> Result<bool, EarlyEnd> {
        self.check_time()?;
        self.progress.tried += 1;
        (self.show)(self.progress);
        let trace = candidate.to_trace(self.base, "reduced")?;
        let failing = match self.cause {
            // The launch is the only chosen call. Whether it still has the cause is for the checks to say.
            Some(_) => {
                let call = CallIndex(candidate.chosen.last().copied().unwrap_or_default() as u64);
                Some((trace, Finding { call, ..self.failure.clone() }))
            }
            None => self.run_candidate(trace, &candidate)?,
        };
        let Some((trace, finding)) = failing else { return Ok(false) };
        let is_valid = self.checks.as_ref().map_or(Ok(true), |checks| checks.accept(&trace))?;
        if is_valid {
            (self.progress.best, self.best, self.kept) = (Size::of(&trace), (trace, finding), candidate);
        }
        Ok(is_valid)
    }

    /// If the trace of these calls fails on the device and not on the reference: that trace, with the reference's
    /// results where they are compared, and its failure.
    fn run_candidate(&self, mut trace: Trace, calls: &Trimmed) -> Result<Option<(Trace, Finding)>, EarlyEnd> {
        let reference = self.reference.as_ref().filter(|_| self.is_changing).map(|it| runner_for(calls, it));
        if let Some(reference) = reference.as_ref().filter(|_| self.failure.verdict == Verdict::Differs) {
            let (recorded, None) = rerecord(&trace, &self.with_timeout(reference), &mut |_| ())? else {
                return Ok(None);
            };
            trace = recorded;
        }
        let found = (0..self.runs).find_map(|_| self.find_failure(&trace, calls).transpose());
        let Some(finding) = found.transpose()? else { return Ok(None) };
        Ok(reference.map_or(Ok(true), |it| self.passes_on(&it, &trace))?.then_some((trace, finding)))
    }

    fn passes_on(&self, reference: &Runner, trace: &Trace) -> Result<bool, run::Error> {
        match self.failure.verdict {
            // The reference has just recorded this trace. Results that it does not repeat prove nothing.
            Verdict::Differs => bisect(trace, reference).map(|it| it.unhandled().is_none() && !it.is_lacking()),
            _ => runs_on(&self.with_timeout(reference), trace),
        }
    }

    /// The reference with the failing device's timeout.
    fn with_timeout(&self, reference: &Runner) -> Runner {
        let mut reference = reference.clone();
        reference.settings.timeout = reference.settings.timeout.min(self.runner.settings.timeout);
        reference
    }

    /// Allows each call ten times as long as a whole run `took`. A change can make a loop endless, and that candidate
    /// should not use up the budget.
    pub fn shorten_timeout(&mut self, took: Duration) {
        if self.failure.verdict != Verdict::Hang {
            self.runner.settings.timeout = self.runner.settings.timeout.min((took * 10).max(Duration::from_secs(5)));
        }
    }

    /// The best trace. Unless it keeps a wrong result, it is recorded again, so that it holds what the device does.
    pub fn finish(self) -> (Trace, Finding) {
        self.notes.extend((self.runs > 1).then_some(ReduceNote::Intermittent(self.runs)));
        // A second interruption ends this too.
        interruption().store(false, Ordering::Relaxed);
        let record = || rerecord(&self.best.0, &runner_for(&self.kept, &self.runner), &mut |_| ());
        if let Some(cause) = &self.cause {
            let first_line = cause.evidence.lines().next().unwrap_or_default();
            self.notes.push(ReduceNote::KeptCause(cause.cause.to_string(), without_line_numbers(first_line)));
            let fresh = self.is_changing.then(record).and_then(Result::ok);
            return (fresh.map_or(self.best.0, |(fresh, _)| fresh), self.best.1);
        }
        for _ in 0..if self.failure.verdict == Verdict::Differs { 0 } else { 3 * self.runs } {
            let Ok((fresh, stopped)) = record() else { break };
            let failed = || fresh.call(self.best.1.call).ok().flatten().is_some_and(|call| call.failure().is_some());
            if stopped.map_or_else(failed, |finding| is_same_failure(&self.failure, &finding)) {
                return (fresh, Finding { seen_in: Some(SeenIn::Both), ..self.best.1 });
            }
        }
        self.best
    }
}
