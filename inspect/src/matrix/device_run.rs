//! Compares one device with the recording, and tells what it did at each call.

use crate::doctor::compiler_shut_out;
use crate::run::{self, Error, RunOutcome, Watcher};
use clreplay_format::{CallIndex, Contents, Trace};
use clreplay_model::reasons::Unverified;
use clreplay_model::samples::is_sample;
use clreplay_replay::{Finding, Runner, SeenIn, Verdict};
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::time::{Duration, Instant};

/// How a call ended on a device, or in the recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum CallResult {
    /// With the recorded values.
    AsRecorded,
    /// With other values.
    OtherValues,
    /// With values that change from run to run.
    Varies,
    /// Well, where the recording failed and so has no values.
    Succeeds,
    /// With an error, a crash or a hang.
    Fails,
}

impl CallResult {
    /// That of the recording, given a device's finding at the call.
    pub fn recorded(finding: &Finding) -> Self {
        match finding.seen_in {
            Some(SeenIn::Recording | SeenIn::Both) => Self::Fails,
            _ => Self::AsRecorded,
        }
    }
}

#[derive(Debug)]
pub(super) struct DeviceRun {
    pub outcome: Result<RunOutcome, String>,
    pub time: Duration,
    /// The place of each call's finding among the outcome's.
    findings: FxHashMap<CallIndex, usize>,
    /// No call after this one was run.
    last_call: CallIndex,
    /// After this call, the device's memory was no longer the recorded.
    diverged: CallIndex,
}

/// Whether a command is run from its recorded inputs, whatever earlier ones left.
pub(super) fn runs_alone(trace: &Trace, call: CallIndex) -> bool {
    trace.summary().origin.contents == Contents::Full
        || trace.call(call).ok().flatten().is_some_and(|it| is_sample(&it))
}

/// Makes a failure of the tool the result of one device, unless it ends the whole job.
pub(super) fn of_one_device<T>(result: Result<T, Error>) -> Result<Result<T, String>, Error> {
    use clreplay_replay::Error::{Interrupted, Io};
    match result {
        Err(Error::Replay(Io(error))) => Ok(Err(format!("cannot run a worker process: {error}"))),
        Err(Error::Replay(error)) if !matches!(error, Interrupted) => Ok(Err(error.to_string())),
        result => result.map(Ok),
    }
}

/// The outcome, less what says more about how the device was run than about the trace.
fn believable(mut outcome: RunOutcome, runner: &Runner) -> Result<RunOutcome, Error> {
    if let Some(problem) = outcome.unhandled().map(|it| compiler_shut_out(it, runner)).transpose()?.flatten() {
        let why = format!("it builds no program in the sandbox: {}", problem.message);
        return Err(clreplay_replay::Error::Worker(why).into());
    }
    let is_simulators = |it: &&mut Finding| it.seen_in == Some(SeenIn::Replay) && runner.target.is_oclgrind();
    for finding in outcome.findings.iter_mut().filter(is_simulators) {
        let reason = Unverified::SimulatorCannotRun(finding.verdict.to_string());
        *finding = Finding { verdict: Verdict::Unsupported, ..finding.clone() }.with_reason(reason);
    }
    outcome.verdict = outcome.first().map_or(outcome.verdict, |finding| finding.verdict);
    Ok(outcome)
}

/// The last call that a search for all findings ran.
fn last_call(outcome: &RunOutcome) -> CallIndex {
    let stops = outcome.skipped.iter().filter(|note| note.code == Unverified::RunStopped.code());
    stops.filter_map(|note| note.call).min().unwrap_or(CallIndex(u64::MAX))
}

impl DeviceRun {
    pub fn new(trace: &Trace, runner: &Runner, until: Option<CallIndex>, watcher: Watcher) -> Result<Self, Error> {
        let started = Instant::now();
        let ran = run::bisect_all(trace, runner, until, watcher).and_then(|outcome| believable(outcome, runner));
        Ok(Self::of(trace, of_one_device(ran)?, started.elapsed()))
    }

    pub fn of(trace: &Trace, outcome: Result<RunOutcome, String>, time: Duration) -> Self {
        let findings = outcome.as_ref().map_or(&[][..], |outcome| &outcome.findings);
        let last_call = outcome.as_ref().map_or(CallIndex(0), last_call);
        let spreads = |it: &&Finding| !it.handled && !runs_alone(trace, it.call);
        let diverged = findings.iter().find(spreads).map_or(last_call, Finding::last_call);
        let findings = findings.iter().enumerate().rev().map(|(at, finding)| (finding.call, at)).collect();
        Self { outcome, time, findings, last_call, diverged }
    }

    /// Its findings, by call.
    pub fn findings(&self) -> &[Finding] {
        self.outcome.as_ref().map_or(&[], |outcome| &outcome.findings)
    }

    pub fn finding(&self, call: CallIndex) -> Option<&Finding> {
        self.findings().get(*self.findings.get(&call)?)
    }

    /// What a call gave; `None` if it was not run, or not compared, or had inputs that were wrong already.
    pub fn result(&self, call: CallIndex, runs_alone: bool) -> Option<CallResult> {
        let outcome = self.outcome.as_ref().ok()?;
        if call > self.last_call || (call > self.diverged && !runs_alone) {
            return None;
        }
        let gaps = [&outcome.unverified, &outcome.unstable_calls, &outcome.suppressed_calls];
        let is_compared = !gaps.iter().any(|calls| calls.contains(&call));
        let Some(finding) = self.finding(call) else { return is_compared.then_some(CallResult::AsRecorded) };
        match finding.verdict {
            Verdict::Differs if finding.varies == Some(true) => Some(CallResult::Varies),
            Verdict::Differs => Some(CallResult::OtherValues),
            verdict if !verdict.is_finding() => None,
            _ if finding.seen_in != Some(SeenIn::Recording) => Some(CallResult::Fails),
            _ => is_compared.then_some(CallResult::Succeeds),
        }
    }
}
