//! Checks one launch for undefined behaviour, with none of the other experiments. `reduce` does so for each candidate.

use super::access_checks;
use crate::explain::explanation::Diagnosis;
use crate::explain::{Cause, Error, Explanation, FoundCause, Oclgrind};
use crate::isolated::{Experiment, IsolatedLaunch, ONE_THREAD, Placement, RegionBytes};
use clreplay_format::{CallIndex, Trace};
use clreplay_replay::{Runner, Suspect};
use clreplay_source::lex;
use std::time::Duration;

/// What can see undefined behaviour, with its line.
pub(crate) enum Checker {
    Oclgrind(Oclgrind),
    /// A copy of the kernel that checks itself, on this device.
    Device(Runner),
}

/// An instance of undefined behaviour, described so that it stays equal when other lines or comments are removed.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Fault {
    pub cause: Cause,
    /// The tokens of its line.
    pub line: Option<Vec<u8>>,
    /// What was done, and by which work-items.
    pub description: String,
}

impl Fault {
    fn new(cause: Cause, line: Option<&str>, evidence: &str) -> Self {
        let tokens = |line: &[u8]| lex(line).flat_map(|token| token.spelling(line).into_owned()).collect();
        let description = without_line_numbers(evidence.lines().next().unwrap_or_default());
        Self { cause, line: line.map(str::as_bytes).map(tokens), description }
    }
}

impl From<&FoundCause> for Fault {
    fn from(found: &FoundCause) -> Self {
        Self::new(found.cause, found.source.as_deref(), &found.evidence)
    }
}

/// A sentence without each "at line 12".
pub(crate) fn without_line_numbers(sentence: &str) -> String {
    let mut parts = sentence.split(" at line ");
    let start = parts.next().into_iter();
    start.chain(parts.map(|rest| rest.trim_start_matches(|c: char| c.is_ascii_digit()))).collect()
}

/// What a checker saw in one launch.
#[derive(Default)]
pub(crate) struct CheckedLaunch {
    pub faults: Vec<Fault>,
    /// Whether it used an uninitialised value, even if no result was seen to depend on that.
    pub uses_uninitialised: bool,
    /// Whether all of the launch was checked.
    pub is_whole: bool,
    /// The memory before and after it, if it ran to its end.
    pub memory: Option<[RegionBytes; 2]>,
    /// Whether its results are the recorded ones, where both are known.
    pub matches_recording: Option<bool>,
}

impl Checker {
    /// Oclgrind, if it is installed.
    pub fn oclgrind(runner: &Runner) -> Option<Self> {
        let mut oclgrind = Oclgrind::find(&runner.settings)?;
        // A run that ended at the usual limit on reports would give no results, and hide later faults.
        oclgrind.runner.environment.push(("OCLGRIND_MAX_ERRORS".into(), i32::MAX.to_string().into()));
        // Work-items that store one value in one place race too, though Oclgrind does not usually say so.
        oclgrind.runner.environment.push(("OCLGRIND_UNIFORM_WRITES".into(), "1".into()));
        Some(Self::Oclgrind(oclgrind))
    }

    /// Checks a launch of a `full` trace. Each run may take about `time`.
    pub fn check(&self, trace: &Trace, call: CallIndex, time: Duration) -> Result<CheckedLaunch, Error> {
        let (Self::Oclgrind(Oclgrind { runner, .. }) | Self::Device(runner)) = self;
        let Ok(launch) = IsolatedLaunch::at(trace, call, &runner.settings)? else {
            return Ok(CheckedLaunch::default());
        };
        let (mut checked, results) = match self {
            Self::Oclgrind(oclgrind) => simulate(oclgrind, &launch, time)?,
            Self::Device(runner) => check_on_device(runner, &launch, time)?,
        };
        let agree = |(recorded, results)| launch.estimated_difference([recorded, results], &[]).is_none();
        checked.matches_recording = launch.recorded.as_ref().zip(results.as_ref()).map(agree);
        Ok(CheckedLaunch { memory: results.map(|results| [launch.before.clone(), results]), ..checked })
    }
}

type CheckedWithResults = Result<(CheckedLaunch, Option<RegionBytes>), Error>;

fn simulate(oclgrind: &Oclgrind, launch: &IsolatedLaunch, time: Duration) -> CheckedWithResults {
    let simulation = oclgrind.simulate(launch, false, time)?;
    let faults = simulation.reports.iter().map(|report| {
        Fault::new(report.cause, report.line.as_ref().map(|line| line.text.as_str()), &report.to_string())
    });
    let (uses_uninitialised, is_whole) = (!simulation.unconfirmed.is_empty(), simulation.untried.is_none());
    Ok((
        CheckedLaunch { faults: faults.collect(), uses_uninitialised, is_whole, ..Default::default() },
        simulation.memory,
    ))
}

fn check_on_device(runner: &Runner, launch: &IsolatedLaunch, time: Duration) -> CheckedWithResults {
    let mut experiment = Experiment::new(launch, runner, Placement::Guarded).with_variables(ONE_THREAD);
    experiment.runner.settings.timeout = runner.settings.timeout.min(time);
    let mut explanation = Explanation::default();
    access_checks::blame(
        &experiment,
        Default::default(),
        &mut Diagnosis::new(&mut explanation, Suspect::from(&launch.call)),
    )?;
    let (faults, is_whole) =
        (Vec::from_iter(explanation.causes.iter().map(Fault::from)), explanation.not_tried.is_empty());
    // Only a candidate that still has a fault is worth another build.
    let results = if faults.is_empty() { None } else { experiment.run_once()?.memory().cloned() };
    Ok((CheckedLaunch { faults, is_whole, ..Default::default() }, results))
}
