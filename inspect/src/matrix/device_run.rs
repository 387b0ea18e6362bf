//! Compares one device with the recording, and tells what it did at each call.

use crate::doctor::compiler_shut_out;
use crate::run::{self, Error, RunOutcome, Watcher};
use clreplay_format::{CallIndex, Contents, Trace};
use clreplay_model::reasons::Unverified;
use clreplay_model::samples::is_sample;
use clreplay_replay::{Finding, Runner, SeenIn, Verdict};
use opencl_sys as cl;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use std::time::{Duration, Instant};

/// The statuses with which a GPU reports a crash, or that it is too small.
const LACK_OF_RESOURCES: [i32; 3] =
    [cl::CL_OUT_OF_RESOURCES, cl::CL_OUT_OF_HOST_MEMORY, cl::CL_MEM_OBJECT_ALLOCATION_FAILURE];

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
    /// With an error by which the driver refuses the call.
    Rejected,
    /// With a crash, a hang or a lack of resources.
    Fails,
}

impl CallResult {
    /// That of the recording, given any device's finding at the call.
    pub fn recorded(finding: &Finding) -> Self {
        match finding.seen_in {
            Some(SeenIn::Recording | SeenIn::Both) => Self::of_failure(finding),
            _ => Self::AsRecorded,
        }
    }

    fn of_failure(finding: &Finding) -> Self {
        let lacks_resources = finding.code.is_some_and(|code| LACK_OF_RESOURCES.contains(&code));
        if finding.verdict == Verdict::Error && !lacks_resources { Self::Rejected } else { Self::Fails }
    }

    pub fn is_failure(self) -> bool {
        matches!(self, Self::Rejected | Self::Fails)
    }

    /// Whether a correct driver can give it. However many drivers crash, that makes no outlier of one that does not.
    pub fn can_be_right(self) -> bool {
        !matches!(self, Self::Fails | Self::Varies)
    }
}

#[derive(Debug)]
pub(super) struct DeviceRun {
    pub outcome: Result<RunOutcome, String>,
    pub time: Duration,
    /// The place of each call's finding among the outcome's.
    findings: FxHashMap<CallIndex, usize>,
    /// The calls whose results were not all compared.
    unchecked: FxHashSet<CallIndex>,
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

/// The outcome, unless its finding says more about how the device was run than about the device.
fn believable(outcome: RunOutcome, runner: &Runner) -> Result<RunOutcome, Error> {
    let unusable = |why: String| Err(clreplay_replay::Error::Worker(why).into());
    let is_too_slow = |it: &&Finding| it.verdict == Verdict::Hang && it.seen_in == Some(SeenIn::Replay);
    if let Some(hang) = outcome.findings.iter().find(is_too_slow).filter(|_| runner.target.is_oclgrind()) {
        return unusable(format!("the simulator did not finish call {} in time; raise --timeout", hang.call));
    }
    match outcome.unhandled().map(|finding| compiler_shut_out(finding, runner)).transpose()?.flatten() {
        Some(problem) => unusable(format!("it builds no program in the sandbox: {}", problem.message)),
        None => Ok(outcome),
    }
}

impl DeviceRun {
    pub fn new(trace: &Trace, runner: &Runner, until: Option<CallIndex>, watcher: Watcher) -> Result<Self, Error> {
        let started = Instant::now();
        let ran = run::bisect_all(trace, runner, until, watcher).and_then(|outcome| believable(outcome, runner));
        let (outcome, empty) = (of_one_device(ran)?, RunOutcome::default());
        let RunOutcome { findings, skipped, unstable, suppressed, unverified, .. } = outcome.as_ref().unwrap_or(&empty);
        let stops = skipped.iter().filter(|note| note.code == Unverified::RunStopped.code());
        let last_call = stops.filter_map(|note| note.call).min().unwrap_or(CallIndex(u64::MAX));
        let spreads = |it: &&Finding| !it.handled && !runs_alone(trace, it.call);
        let diverged = findings.iter().find(spreads).map_or(last_call, Finding::last_call);
        let noted = unstable.iter().chain(suppressed).filter_map(|note| note.call);
        let unchecked = noted.chain(unverified.iter().copied()).collect();
        let findings = findings.iter().enumerate().rev().map(|(at, finding)| (finding.call, at)).collect();
        Ok(Self { outcome, time: started.elapsed(), findings, unchecked, last_call, diverged })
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
        if self.outcome.is_err() || call > self.last_call || (call > self.diverged && !runs_alone) {
            return None;
        }
        let Some(finding) = self.finding(call) else {
            return (!self.unchecked.contains(&call)).then_some(CallResult::AsRecorded);
        };
        match finding.verdict {
            Verdict::Differs if finding.varies == Some(true) => Some(CallResult::Varies),
            Verdict::Differs => Some(CallResult::OtherValues),
            verdict if !verdict.is_finding() => None,
            _ if finding.seen_in != Some(SeenIn::Recording) => Some(CallResult::of_failure(finding)),
            _ => (!self.unchecked.contains(&call)).then_some(CallResult::Succeeds),
        }
    }
}
