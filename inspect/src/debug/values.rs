//! Lists the value of each statement for one work-item, on any device and without a debugger.

use super::{Error, WorkItem, unfit, with_launch};
use crate::isolated::{Experiment, IsolatedLaunch, Placement};
use crate::probed::{
    Build, ExpressionValue, LOG_WORDS, ProbedRun, ProbedSource, Rounding, Stop, WorkItems, aligned, differing, split,
};
use clreplay_format::{CallIndex, Trace};
use clreplay_model::Note;
use clreplay_model::reasons::Unprobed;
use clreplay_replay::Runner;
use clreplay_source::{ProbePlan, ProbeRole};
use serde::Serialize;
use std::collections::BTreeMap;

/// What one work-item computed. Its strings are not escaped.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Values {
    /// Its global id.
    pub work_item: [u64; 3],
    /// In the order in which it computed them.
    pub steps: Vec<StatementValue>,
    /// What limits them.
    pub notes: Vec<Note>,
}

/// One value that a statement assigned, passed, returned or tested.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct StatementValue {
    /// The statement's file.
    pub file: String,
    /// Its first line.
    pub line: u32,
    /// Its text.
    pub text: String,
    /// The variable or expression that has the value.
    pub name: String,
    /// The value on the chosen device.
    pub value: ExpressionValue,
    /// The value on the reference, for as long as that takes the same path.
    pub reference: Option<ExpressionValue>,
    /// Whether this is the first time that the two differ here by more than rounding.
    pub differs: bool,
}

/// Runs a launch with probes. `id` is the work-item's global id; by default, the first.
pub fn values(
    trace: &Trace,
    runner: &Runner,
    reference: Option<&Runner>,
    call: CallIndex,
    id: Option<[u64; 3]>,
) -> Result<Values, Error> {
    with_launch(trace, &runner.settings, Some(reference.unwrap_or(runner)), call, |launch| {
        let measuring = reference.map_or_else(|| runner.clone(), |it| runner.clone().measuring_on(it));
        let (id, launch) = (WorkItem::of(&launch, id)?.id, launch.compared_on(&measuring));
        let build = |runner, how| Build::new(Experiment::new(&launch, runner, Placement::Guarded), how);
        let builds = [Some(build(&measuring, "on this device")), reference.map(|it| build(it, "on the reference"))];
        split(list(&launch, &Vec::from_iter(builds.iter().flatten()), id))?.map_err(unfit)
    })
}

/// A run on each build, and the builds whose results the probes change.
fn run_all<'r>(
    source: &'r ProbedSource<'r>,
    builds: &[&Build<'r>],
    work_item: WorkItems,
) -> Result<(Vec<ProbedRun<'r>>, Vec<Unprobed>), Stop> {
    let (mut runs, mut changed) = (Vec::new(), Vec::new());
    let plan = ProbePlan { inlined: true, ..ProbePlan::default() };
    for build in builds {
        let (run, plain) = (source.run(build, &plan, work_item, LOG_WORDS[0])?, build.run(1)?);
        if plain[0].memory().is_none_or(|plain| !build.experiment.launch.agree(plain, &run.memory)) {
            changed.push(Unprobed::ChangesResults(build.how.clone()));
        }
        runs.push(run);
    }
    Ok((runs, changed))
}

/// `builds` are those of the chosen device and of any reference.
fn list(launch: &IsolatedLaunch, builds: &[&Build], id: [u64; 3]) -> Result<Values, Stop> {
    let (written, work_item) = (ProbedSource::new(builds)?, WorkItems::one(launch, id));
    // More can be seen without macros, but only results that are still the launch's own are of use.
    let expanded = written.expanded(builds);
    let attempt = expanded.as_ref().map(|source| split(run_all(source, builds, work_item))).transpose()?;
    let faithful = attempt.and_then(Result::ok).filter(|(_, changed)| changed.is_empty());
    let (runs, mut notes) = faithful.map_or_else(|| run_all(&written, builds, work_item), Ok)?;

    let (run, reference) = (&runs[0], runs.get(1));
    let pairs = reference.map(|reference| aligned(reference, run, &ProbePlan::default())).unwrap_or_default();
    let rounding = Rounding::Measured(&builds[0].experiment.runner);
    let different = reference.map(|reference| differing(reference, &pairs, rounding)).unwrap_or_default();
    let on_reference = BTreeMap::from_iter(pairs.iter().map(|pair| (pair.actual.position, pair.expected)));
    let steps = Vec::from_iter(run.steps(0).filter_map(|at| {
        let (probe, statement) = (run.probe(at), run.statement(at));
        let differs = different.iter().any(|(pair, _)| pair.actual == at);
        let is_shown = probe.role.is_result() && (differs || probe.role != ProbeRole::Address);
        is_shown.then(|| StatementValue {
            file: statement.file.clone(),
            line: statement.line,
            text: statement.text.clone(),
            name: probe.text.clone(),
            value: run.shown(at),
            reference: reference.zip(on_reference.get(&at.position)).map(|(reference, at)| reference.shown(*at)),
            differs,
        })
    }));
    let alone = steps.iter().find(|step| reference.is_some() && step.reference.is_none());
    notes.extend(alone.map(|step| Unprobed::OtherPath(step.line)));
    notes.extend(run.is_full().then_some(Unprobed::TooManySteps));
    Ok(Values { work_item: id, steps, notes: notes.into_iter().map(|it| Note::new(launch.call.index, it)).collect() })
}
