//! Runs a call on every device at hand, to see whose results the most drivers agree with.

use super::expected::{Expected, ExpectedRun, TraceWithCall, driver_name, unoptimised};
use super::{Error, FailureAnalysis};
use crate::explain::{Cause, UNDEFINED_BEHAVIOUR};
use crate::matrix::{gives_results_of, shares_a_change};
use clreplay_format::{CallIndex, Text, Trace};
use clreplay_model::{reasons::ExpectedFrom, recorded_device};
use clreplay_replay::{Devices, Runner};
use std::collections::BTreeSet;
use std::time::Duration;

/// How long the simulator may take over one call.
const SIMULATOR_TIME: Duration = Duration::from_secs(10);

/// Runs that agree with each other.
#[derive(Default)]
struct Side {
    /// Their results; `None` for the recorded ones.
    results: Option<Trace>,
    /// Each run, with what to call it.
    runs: Vec<(ExpectedRun, String)>,
    /// Each platform is one vote, however many of its devices and builds agree.
    platforms: BTreeSet<Text>,
}

impl Side {
    fn add(&mut self, run: ExpectedRun, name: String) {
        if self.platforms.insert(run.runner.target.device.platform_name()) || self.runs.is_empty() {
            self.runs.push((run, name));
        }
    }

    fn has_simulator(&self) -> bool {
        self.runs.iter().any(|(run, _)| run.runner.target.is_oclgrind())
    }
}

/// The devices and builds that get a vote, this device first.
fn voters(analysis: &FailureAnalysis, runner: &Runner) -> Vec<(ExpectedRun, String)> {
    let mut settings = runner.settings.clone();
    settings.timeout = settings.timeout.min(SIMULATOR_TIME);
    let simulator = Devices::oclgrind(&settings).and_then(|target| Runner::new(target, settings).ok());
    let devices = [runner].into_iter().chain(analysis.others.iter().copied()).chain(&simulator);
    let mut voters: Vec<_> = devices.map(|it| (ExpectedRun::on(it), driver_name(it))).collect();
    // `explain` has tried this device's unoptimised build, but not the recorded device's.
    let is_defined = analysis.explanation.causes.iter().all(|found| !UNDEFINED_BEHAVIOUR.contains(&found.cause));
    let recorder = analysis.recorded_device_here().filter(|it| is_defined && !it.target.is(&runner.target));
    voters.extend(recorder.map(|it| (unoptimised(it), format!("{} with -cl-opt-disable", driver_name(it)))));
    voters
}

/// Puts a run on the side whose results it has, or on a new one. A run that fails or varies joins none.
fn join(sides: &mut Vec<Side>, trace: &Trace, (run, name): (ExpectedRun, String)) -> Result<(), Error> {
    for side in sides.iter_mut() {
        match gives_results_of(side.results.as_ref().unwrap_or(trace), &run.with_own_options())? {
            Some(false) => {}
            Some(true) => {
                side.add(run, name);
                return Ok(());
            }
            None => return Ok(()),
        }
    }
    if let Some(results) = run.record(trace)? {
        let mut side = Side { results: Some(results), ..Side::default() };
        side.add(run, name);
        sides.push(side);
    }
    Ok(())
}

/// The values that the evidence of all devices favours for a call of `trace`.
pub(super) fn count(analysis: &FailureAnalysis, trace: &Trace, call: CallIndex) -> Result<Expected, Error> {
    let Some(runner) = analysis.runner else { return Ok(Expected::recorded()) };
    let platforms = recorded_device(trace.summary()).map(|device| device.platform_name()).into_iter().collect();
    let mut sides = vec![Side { platforms, ..Side::default() }];
    for voter in voters(analysis, runner) {
        match join(&mut sides, trace, voter) {
            Err(error) if error.is_interruption() => return Err(error),
            // A driver that cannot be started has no vote.
            _ => {}
        }
    }

    // A device that went wrong in one run does not vouch for the recording in another.
    let is_here = |run: &ExpectedRun| run.runner.target.device == runner.target.device;
    sides[0].runs.retain(|(run, _)| analysis.finding.is_none() || !is_here(run));

    let has_cause = |cause| analysis.explanation.causes.iter().any(|found| found.cause == cause);
    let most = sides.iter().map(|side| side.platforms.len()).max().unwrap_or(0);
    let leaders: Vec<_> = (0..sides.len()).filter(|at| sides[*at].platforms.len() == most).collect();
    // The simulator drops an access out of bounds, so its results are those of the kernel without that fault.
    let simulated = sides.iter().position(Side::has_simulator).filter(|_| has_cause(Cause::OutOfBounds));
    let winner = simulated.or(leaders.first().copied().filter(|_| leaders.len() == 1 && most > 1));
    let winner = winner.filter(|_| !shares_a_change(runner) || !sides[0].runs.is_empty());

    let Side { results, mut runs, .. } = sides.swap_remove(winner.unwrap_or(0));
    let blames_recording = results.is_some() && runs.iter().any(|(run, _)| is_here(run));
    let names = runs.iter().map(|(_, name)| name.clone());
    let names: Vec<_> = results.is_none().then(|| "the recording".into()).into_iter().chain(names).collect();
    let from = match &names[..] {
        _ if winner.is_none() => ExpectedFrom::Recording,
        [rest @ .., last] if !rest.is_empty() => ExpectedFrom::Majority(format!("{} and {last}", rest.join(", "))),
        _ if simulated.is_some() => ExpectedFrom::Simulator,
        _ => ExpectedFrom::Recording,
    };
    // The first is this device, if that is among them.
    let run = (!runs.is_empty()).then(|| runs.remove(0).0);
    Ok(Expected {
        from,
        values: results.map(|trace| TraceWithCall { trace, call }),
        run,
        launch: None,
        blames_recording,
    })
}
