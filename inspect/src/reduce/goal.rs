//! Decides what a reduction keeps: a failure, a result that optimisation changes, or undefined behaviour.

use super::{Error, Plan};
use crate::explain::{self, Cause, FoundCause, Selection, distinct_launches};
use crate::isolated::{is_sample, is_seen_here, rerecord_host_trace};
use crate::run::{self, RunOutcome, Scope};
use crate::trim;
use clreplay_format::{CallIndex, Contents, Trace};
use clreplay_replay::{Finding, Runner, Verdict};
use std::time::{Duration, Instant};

/// A trace that does not fail is run again, in case it fails only sometimes. It gets a few runs before its kernels are
/// examined and more afterwards, each lot within this time.
const FIRST_RUNS: usize = 5;
const LATER_RUNS: usize = 15;
const RUNS_TIME: Duration = Duration::from_secs(5);

const TESTABLE: [Cause; 4] = [Cause::Optimiser, Cause::OutOfBounds, Cause::Race, Cause::Uninitialised];

pub(super) struct Goal {
    /// The failure, or just the launch that has `cause`.
    pub finding: Finding,
    /// How many runs it took to show.
    pub runs: usize,
    /// Undefined behaviour, which makes nothing fail on this device.
    pub cause: Option<FoundCause>,
    /// Whether the device with optimisation off serves as the reference.
    pub uses_unoptimised: bool,
}

impl Goal {
    fn failure(finding: Finding, runs: usize, plan: Plan) -> Self {
        // Where the unoptimised build does not crash, hang or fail too, it keeps the source valid.
        let uses_unoptimised = plan.reference.is_none() && finding.verdict != Verdict::Differs;
        Self { finding, runs, cause: None, uses_unoptimised }
    }

    /// What runs each candidate correctly.
    pub fn reference(&self, plan: Plan) -> Option<Runner> {
        match self.uses_unoptimised {
            true => Some(unoptimised(plan.rig)),
            false => plan.reference.filter(|_| self.cause.is_none()).cloned(),
        }
    }
}

pub(super) fn unoptimised(runner: &Runner) -> Runner {
    let mut runner = runner.clone();
    runner.settings.build_options.0.extend(b" -cl-opt-disable");
    runner
}

/// One launch as a trace of its own.
pub(super) struct LaunchAlone {
    pub trace: Trace,
    /// The device, with the suppressions renumbered for that trace.
    pub runner: Runner,
    call: CallIndex,
}

impl LaunchAlone {
    fn new(trace: &Trace, call: CallIndex, runner: &Runner) -> Result<Self, Error> {
        let trimmed = trim::trim(trace, &[call].into())?;
        let call = CallIndex(trimmed.chosen.last().copied().unwrap_or_default() as u64);
        Ok(Self { trace: trimmed.to_trace(trace, "reduced")?, runner: run::renumbered(runner, &trimmed), call })
    }

    /// The goal that keeps this cause. `None` if optimisation changes no result after all.
    fn goal(&self, cause: FoundCause) -> Result<Option<Goal>, Error> {
        if cause.cause == Cause::Optimiser {
            let outcome = bisect(&self.trace, &self.runner, Some(&unoptimised(&self.runner)))?;
            let finding = outcome.unhandled().filter(|it| it.verdict.is_finding()).cloned();
            return Ok(finding.map(|finding| Goal { finding, runs: 1, cause: None, uses_unoptimised: true }));
        }
        let launch = self.trace.call(self.call).map_err(trim::Error::from)?;
        let finding = launch.map(|launch| Finding::new(Verdict::Same, &launch));
        Ok(finding.map(|finding| Goal { finding, runs: 1, cause: Some(cause), uses_unoptimised: false }))
    }
}

/// The goal. Where a launch is given too, the goal is about that launch's trace.
pub(super) fn find(trace: &Trace, plan: Plan) -> Result<(Goal, Option<LaunchAlone>), Error> {
    let mut search = FailureSearch { trace, plan, started: Instant::now(), runs: 0, verdict: Verdict::Same };
    let mut found = search.run(FIRST_RUNS)?;
    if found.is_none() && search.verdict != Verdict::Unsupported {
        if let Some((goal, alone)) = search.hidden_cause()? {
            return Ok((goal, Some(alone)));
        }
        found = search.run(LATER_RUNS)?;
    }
    let finding = found.ok_or(Error::DoesNotFail(search.verdict, search.runs))?;
    let lacks_reference = finding.verdict == Verdict::Differs && plan.reference.is_none();
    if lacks_reference && let Some((goal, alone)) = search.optimiser_fault(&finding)? {
        return Ok((Goal { runs: search.runs, ..goal }, Some(alone)));
    }
    // A sample is wrong by itself, and by itself it makes a `full` trace.
    if lacks_reference && is_wrong_sample(trace, &finding) {
        let alone = LaunchAlone::new(trace, finding.call, plan.rig)?;
        return Ok((Goal::failure(Finding { call: alone.call, ..finding }, search.runs, plan), Some(alone)));
    }
    Ok((Goal::failure(finding, search.runs, plan), None))
}

fn is_wrong_sample(trace: &Trace, finding: &Finding) -> bool {
    finding.kernel.is_some() && finding.noticed_at.is_none() && is_sample(trace, finding.call)
}

/// The first cause that `explain` finds for a launch, of those that a candidate can be tested for. It gets the whole
/// trace, since only earlier launches tell which bytes are uninitialised.
fn cause_of(trace: &Trace, call: CallIndex, runner: &Runner) -> Result<Option<FoundCause>, Error> {
    let explanation = explain::explain_with(trace, runner, Selection::Call(call), Default::default(), &mut |_| ())?;
    Ok(explanation.causes.into_iter().find(|found| found.call == call && TESTABLE.contains(&found.cause)))
}

fn bisect(trace: &Trace, runner: &Runner, reference: Option<&Runner>) -> Result<RunOutcome, run::Error> {
    run::bisect(trace, runner, Scope { reference, ..Scope::default() }, &mut |_| ())
}

struct FailureSearch<'a> {
    trace: &'a Trace,
    plan: Plan<'a>,
    started: Instant,
    /// How often the trace has been run, and the last verdict.
    runs: usize,
    verdict: Verdict,
}

impl FailureSearch<'_> {
    fn is_out_of_time(&self) -> bool {
        self.started.elapsed() >= self.plan.budget
    }

    /// Runs the trace until it fails. A failure from the recording gets the other runs to show here too.
    fn run(&mut self, max_runs: usize) -> Result<Option<Finding>, Error> {
        let (started, last_run) = (Instant::now(), self.runs + max_runs);
        loop {
            let outcome = bisect(self.trace, self.plan.rig, self.plan.reference)?;
            (self.runs, self.verdict) = (self.runs + 1, outcome.verdict);
            let is_late = started.elapsed() >= RUNS_TIME || self.is_out_of_time();
            let is_last = self.runs >= last_run || is_late || outcome.verdict == Verdict::Unsupported;
            let found = [outcome.unhandled(), outcome.first()].into_iter().flatten().find(|it| it.verdict.is_finding());
            if is_last || found.is_some_and(is_seen_here) {
                return Ok(found.cloned());
            }
        }
    }

    /// The first launch with a cause that shows in no comparison with the recording.
    fn hidden_cause(&self) -> Result<Option<(Goal, LaunchAlone)>, Error> {
        let rerecorded = rerecord_host_trace(self.trace, self.plan.rig, &mut |_| ())?;
        let trace = rerecorded.as_ref().map_or(self.trace, |(full, _)| full);
        let launches = distinct_launches(trace).map_err(trim::Error::from)?;
        for launch in launches.into_iter().take_while(|_| !self.is_out_of_time()) {
            let Some(cause) = cause_of(trace, launch.call, self.plan.rig)? else { continue };
            let alone = LaunchAlone::new(trace, launch.call, self.plan.rig)?;
            if let Some(goal) = alone.goal(cause)? {
                return Ok(Some((goal, alone)));
            }
        }
        Ok(None)
    }

    /// The launch behind a wrong result, if the result is right with optimisation off and the optimiser is the cause.
    fn optimiser_fault(&self, finding: &Finding) -> Result<Option<(Goal, LaunchAlone)>, Error> {
        let Self { trace, plan: Plan { rig, .. }, .. } = *self;
        let mut rerecorded = None;
        if trace.summary().origin.contents == Contents::Host && !is_wrong_sample(trace, finding) {
            let outcome = bisect(trace, &unoptimised(rig), None)?;
            if outcome.unhandled().is_some_and(|still_wrong| still_wrong.call <= finding.last_call()) {
                return Ok(None);
            }
            // Only a recording with each launch's results tells which of them goes wrong.
            let (full, _) = run::rerecord(trace, &unoptimised(rig), &mut |_| ())?;
            let Some(wrong) = bisect(&full, rig, None)?.unhandled().cloned() else { return Ok(None) };
            rerecorded = Some((full, wrong));
        }
        let (trace, finding) = rerecorded.as_ref().map_or((trace, finding), |(full, wrong)| (full, wrong));
        if finding.kernel.is_none() {
            return Ok(None);
        }
        let alone = LaunchAlone::new(trace, finding.call, rig)?;
        if bisect(&alone.trace, &unoptimised(&alone.runner), None)?.unhandled().is_some() {
            return Ok(None);
        }
        // Undefined behaviour, or another size of sub-group, can make the two builds differ too.
        let cause = cause_of(trace, finding.call, rig)?.filter(|found| found.cause == Cause::Optimiser);
        Ok(cause.map(|cause| alone.goal(cause)).transpose()?.flatten().map(|goal| (goal, alone)))
    }
}
