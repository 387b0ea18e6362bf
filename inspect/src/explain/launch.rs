//! Decides from the experiments on one launch which causes it has.

use super::compiler::CompilerExperiments;
use super::compiler::build_options;
use super::explanation::{Diagnosis, UNDEFINED_BEHAVIOUR};
use super::host::struct_layout;
use super::kernel::{
    access_checks, earlier_launches, fill_patterns, first_nan, second_build, unset_values, unwritten_output,
};
use super::oclgrind::{Oclgrind, Simulation};
use super::{Cause, Error, Options, builds};
use crate::isolated::{
    Area, ArgDifference, Experiment, IsolatedLaunch, MemoryRegion, ONE_THREAD, Placement, RunInput, RunResult,
    failure_reason, is_seen_here,
};
use clreplay_model::Reason;
use clreplay_model::reasons::{ExperimentRemark, Untried};
use clreplay_replay::{Finding, Runner, Verdict};
use std::collections::BTreeMap;
use std::time::Duration;

const GUARDS: &str = "guard zones";
const FILLS: &str = "fills of never-written memory";
pub(crate) const REPEATS: &str = "repeats";
const OCLGRIND: &str = "Oclgrind";

/// How often the launch is run unchanged.
const REPEAT_COUNT: usize = 6;

/// A varied launch counts as hung after this long, plus a few times what the launch took alone.
const MIN_TIMEOUT: Duration = Duration::from_secs(20);

/// The most reports of Oclgrind's that are quoted for one cause.
const MAX_QUOTED: usize = 4;

/// The experiment that all others on the device vary. Its guard zones keep a kernel that overruns from damaging the
/// worker. Run alone, the launch gave `finding` and `took` this long.
pub(super) fn guarded_experiment<'a>(
    launch: &'a IsolatedLaunch,
    runner: &Runner,
    finding: Option<&Finding>,
    took: Duration,
) -> Experiment<'a> {
    let (mut experiment, timeout) = (Experiment::new(launch, runner, Placement::Guarded), runner.settings.timeout);
    let hung = finding.is_some_and(|finding| finding.verdict == Verdict::Hang && is_seen_here(finding));
    experiment.runner.settings.timeout =
        timeout.min(MIN_TIMEOUT + 4 * if hung { took.saturating_sub(timeout) } else { took });
    experiment
}

pub(super) struct LaunchExaminer<'a, 'e> {
    pub launch: &'a IsolatedLaunch<'a>,
    pub experiment: Experiment<'a>,
    /// What goes wrong when the launch runs alone.
    pub finding: Option<&'a Finding>,
    pub diagnosis: &'a mut Diagnosis<'e>,
}

impl<'a> LaunchExaminer<'a, '_> {
    /// Makes every experiment.
    pub fn run(mut self, oclgrind: Option<&Oclgrind>, options: Options) -> Result<(), Error> {
        if let Some(line) = self.finding.and_then(builds::compiler_crash) {
            let evidence = format!("the driver compiles the kernel when it is launched, and reports: {line}");
            self.diagnosis.blame(Cause::CompilerCrash, evidence);
        }
        let (runs, mut variation, mut local_change) = (self.run_on_device()?, None, None);
        let baseline = &runs[0];
        self.blame_guard_writes(&runs);
        if baseline.memory().is_some() && !super::kernel::dead_runs::note(runs.split_at(REPEAT_COUNT), self.diagnosis) {
            (variation, local_change) = (self.variation(&runs[..REPEAT_COUNT])?, self.change_with_local_memory()?);
            self.blame_fills(&runs[REPEAT_COUNT..])?;
        }
        let unchecked = access_checks::UncheckedRuns { baseline: Some(baseline), finding: self.finding };
        let shown = (baseline, self.diagnosis.has(Cause::OutOfBounds));
        let mut checked = access_checks::blame(&self.experiment, unchecked, self.diagnosis)?;
        if second_build::withdraw_unconfirmed(&self.experiment, shown, options, self.diagnosis)? {
            checked.unused_reads.clear();
        }
        struct_layout::blame(&self.experiment, self.diagnosis)?;
        unwritten_output::blame(&self.experiment, self.diagnosis)?;
        let mut simulation = match oclgrind {
            Some(oclgrind) => {
                oclgrind.simulate(self.launch, self.diagnosis.has(Cause::Uninitialised), options.oclgrind_time)?
            }
            None => Simulation::not_run(Untried::OclgrindMissing),
        };
        simulation.drop_reads(&checked.unused_reads);
        if !checked.has_local_fault {
            self.blame_local_memory(baseline, local_change, &simulation)?;
        }
        self.quote_oclgrind(&simulation);
        variation.iter().try_for_each(|variation| self.blame_variation(variation, &simulation))?;
        let untried = match baseline {
            RunResult::NotRun(why) => Some(why.clone()),
            _ if self.diagnosis.has_undefined_behaviour() || self.diagnosis.has(Cause::UndefinedBehaviour) => {
                Some(Untried::UndefinedBehaviour.into())
            }
            _ => variation.map(|_| Untried::NotRepeatable.into()),
        };
        let (experiment, finding, simulated) =
            (&self.experiment, self.finding, oclgrind.zip(simulation.memory.as_ref()));
        match untried {
            Some(why) => self.diagnosis.not_tried(build_options::EXPERIMENT, why),
            None => CompilerExperiments { experiment, result: baseline, finding, simulated, options }
                .examine(self.diagnosis)?,
        }
        if let Some(results) = baseline.memory().filter(|_| self.diagnosis.has(Cause::Nan)) {
            first_nan::locate(experiment, results, self.diagnosis)?;
        }
        Ok(())
    }

    /// Runs the launch a few times unchanged, then one round of patterns for each of [`Self::areas`]. If the first run
    /// does not finish, it may be the only one.
    fn run_on_device(&mut self) -> Result<Vec<RunResult>, Error> {
        let mut inputs = vec![RunInput::Recorded; REPEAT_COUNT];
        inputs.extend(self.areas().into_iter().flat_map(|(area, _)| fill_patterns::round(area)));
        let failure = self.finding.filter(|finding| is_seen_here(finding));
        let obstacle = match self.finding {
            _ if self.launch.state.pipes(&self.launch.call).next().is_some() => Some(Untried::Pipe.into()),
            Some(finding) if finding.verdict == Verdict::Unsupported => Some(failure_reason(finding)),
            _ => (failure.is_some() && self.launch.call.returned_error()).then(|| Untried::Refused.into()),
        };
        let mut runs = Vec::from_iter(obstacle.clone().map(RunResult::NotRun));
        // A launch that kills its worker is not worth a new worker for each pattern.
        if obstacle.is_none() && failure.is_some_and(|finding| finding.verdict != Verdict::Differs) {
            runs.push(self.experiment.run_once()?);
        }
        if runs.iter().all(|run| run.memory().is_some()) {
            runs = self.experiment.run(&inputs)?;
        }
        for experiment in [GUARDS, FILLS, REPEATS] {
            match runs[0].failure() {
                Some(why) => self.diagnosis.not_tried(experiment, why),
                None => self.diagnosis.tried(experiment),
            }
        }
        runs[0].failure().filter(|_| obstacle.is_none()).into_iter().for_each(|why| self.diagnosis.never_ran(why));
        Ok(runs)
    }

    /// The areas of global memory that can be filled, each with the regions that have it.
    fn areas(&self) -> Vec<(Area, Vec<usize>)> {
        let regions = &self.launch.regions;
        let having =
            |has: fn(&MemoryRegion) -> bool| Vec::from_iter((0..regions.len()).filter(|at| has(&regions[*at])));
        let areas = [
            (Area::GuardZones, having(|region| region.is_movable)),
            (Area::Unwritten, having(|region| !region.unwritten.is_empty())),
            (Area::Unconfirmed, having(|region| !region.unconfirmed.is_empty())),
        ];
        areas.into_iter().filter(|(_, regions)| !regions.is_empty()).collect()
    }

    pub(super) fn blame_guard_writes(&mut self, runs: &[RunResult]) {
        let mut extents = BTreeMap::new();
        for run in runs {
            let RunResult::Finished(_, guard_writes) = run else { continue };
            for &(region, first, last) in guard_writes {
                let ends = extents.entry((region, first < 0)).or_insert((first, last));
                *ends = (first.min(ends.0), last.max(ends.1));
            }
        }
        for ((region, is_before), (first, last)) in extents {
            let (arg, side) = (self.launch.arg_in(region), if is_before { "before the start" } else { "past the end" });
            let (element, label) = (arg.buffer_type.element(), &arg.label);
            let size = element.size().max(1) as i64;
            let [first, last] = [first, last].map(|byte| (byte - arg.range.start as i64).div_euclid(size));
            let indexes = if first == last { format!("index {first}") } else { format!("indexes {first} to {last}") };
            let holds = format!("{} values of type {}", arg.range.len() as i64 / size, element.name());
            let evidence = format!("the kernel writes out of bounds, {side} of {label} ({holds}), at {indexes}");
            self.diagnosis.blame(Cause::OutOfBounds, evidence);
        }
        if self.launch.regions.iter().any(|region| !region.is_movable) {
            self.diagnosis.not_tried(GUARDS, Untried::NotMovable);
        }
    }

    /// Each round filled an area of all regions at once. Where that changed the results, this finds the regions.
    fn blame_fills(&mut self, runs: &[RunResult]) -> Result<(), Error> {
        for ((area, regions), round) in self.areas().into_iter().zip(runs.as_chunks::<3>().0) {
            if fill_patterns::change(self.launch, area, round).is_some() {
                regions.into_iter().try_for_each(|region| self.blame_fill(area, region))?;
            }
        }
        Ok(())
    }

    fn blame_fill(&mut self, area: Area, at: usize) -> Result<(), Error> {
        let Some(mut change) = fill_patterns::confirm(&self.experiment, area, Some(at))? else { return Ok(()) };
        let (label, mut unwritten) = (&self.launch.arg_in(at).label, self.launch.regions[at].unwritten.clone());
        if area == Area::GuardZones {
            let evidence = format!("the kernel reads outside {label}: filling the memory around it {change}");
            self.diagnosis.blame(Cause::OutOfBounds, evidence);
            return Ok(());
        }
        // Only the bytes that no earlier launch wrote count, so the experiment is made again with just those.
        if area == Area::Unconfirmed {
            let Some(never_written) = earlier_launches::never_written(&self.experiment, at)? else {
                self.diagnosis.not_tried(FILLS, Untried::UnknownWrites(label.clone()));
                return Ok(());
            };
            let mut narrowed = self.launch.clone();
            (narrowed.regions[at].unconfirmed, unwritten) = (never_written.clone(), never_written);
            let experiment = Experiment { launch: &narrowed, ..self.experiment.clone() };
            let confirmed =
                if unwritten.is_empty() { None } else { fill_patterns::confirm(&experiment, area, Some(at))? };
            let Some(confirmed) = confirmed else { return Ok(()) };
            change = confirmed;
        }
        let (size, first) = (unwritten.size(), unwritten.iter().next().unwrap_or_default().start);
        let evidence = format!("{size} bytes of {label} are uninitialised, from byte {first}: filling them {change}");
        self.diagnosis.blame(Cause::Uninitialised, evidence);
        Ok(())
    }

    /// How unchanged runs disagree, beyond rounding and the order that atomics may give.
    fn variation(&self, repeats: &[RunResult]) -> Result<Option<(Reason, ArgDifference<'a>)>, Error> {
        let runs: Vec<_> = repeats.iter().filter_map(RunResult::memory).collect();
        let Some(values) = runs.iter().find_map(|later| self.launch.difference(runs[0], later)) else {
            return Ok(None);
        };
        // Variables at program scope carry over from run to run, but in the same way in every worker.
        let repeat = || self.experiment.run(&[RunInput::Recorded; REPEAT_COUNT]);
        let is_same = |again: Vec<RunResult>| again.iter().filter_map(RunResult::memory).eq(runs.iter().copied());
        let is_carried_over = self.launch.has_program_variables() && is_same(repeat()?);
        Ok((!is_carried_over).then(|| (ExperimentRemark::ResultsVary(runs.len(), values.to_string()).into(), values)))
    }

    /// Blames a race for runs that disagree, unless something else explains them.
    fn blame_variation(
        &mut self,
        (runs, values): &(Reason, ArgDifference),
        simulation: &Simulation,
    ) -> Result<(), Error> {
        let runs = runs.clone();
        let args_overlap = self.launch.args.len() > self.launch.regions.len();
        if self.diagnosis.has(Cause::Race) {
            self.diagnosis.blame(Cause::Race, runs.sentence);
        } else if self.diagnosis.has_undefined_behaviour() {
            self.diagnosis.remark(runs);
        } else if unset_values::blame(&self.experiment, values, &runs.sentence, self.diagnosis)? {
            return Ok(());
        } else if self.launch.source_may(|kernel| kernel.atomics) {
            self.diagnosis.remark(ExperimentRemark::WithAtomics(runs));
        } else if simulation.checked_all_races && !args_overlap {
            self.diagnosis.remark(ExperimentRemark::WithoutRace(runs));
        } else {
            self.diagnosis.blame(Cause::Race, runs.sentence);
            if !simulation.has_run {
                let caveat = "an uninitialised variable has the same effect; Oclgrind can tell the two apart";
                self.diagnosis.blame(Cause::Race, caveat);
            }
        }
        Ok(())
    }

    /// What changes with the bytes that an earlier launch leaves in local memory.
    fn change_with_local_memory(&self) -> Result<Option<String>, Error> {
        let confirm = || fill_patterns::confirm(&self.experiment.with_variables(ONE_THREAD), Area::LocalMemory, None);
        if self.launch.may_use_local_memory() { confirm() } else { Ok(None) }
    }

    /// Decides whether the kernel reads local memory that it has not written.
    fn blame_local_memory(
        &mut self,
        baseline: &RunResult,
        change: Option<String>,
        simulation: &Simulation,
    ) -> Result<(), Error> {
        const READS: &str = "the kernel reads local memory before writing it";
        let (launch, diagnosis) = (self.launch, &mut *self.diagnosis);
        // A value that another work-item has not stored yet looks like one that none stores.
        if simulation.reports.iter().any(|report| report.cause == Cause::Race && report.is_local) {
            return Ok(());
        }
        if let Some(change) = change {
            diagnosis.blame(Cause::Uninitialised, format!("{READS}: filling local memory {change}"));
            if !simulation.has_run {
                diagnosis
                    .blame(Cause::Uninitialised, "if another work-item writes that local memory, a barrier is missing");
            }
            return Ok(());
        }
        // Some devices keep no pattern from one launch to the next, and a work-group may find what the one before it
        // left instead. Oclgrind's report then counts if another device or build gives other results.
        let is_undecided =
            launch.may_use_local_memory() && !diagnosis.has_undefined_behaviour() && simulation.reports.is_empty();
        let Some(report) = simulation.unconfirmed_local.first().filter(|_| is_undecided) else { return Ok(()) };
        let rebuilt = self.experiment.with_options("-cl-opt-disable").run_once()?;
        let others = [launch.recorded.as_ref(), simulation.memory.as_ref(), rebuilt.memory()];
        if let Some(values) = others.into_iter().find_map(|other| launch.difference(other?, baseline.memory()?)) {
            diagnosis.blame(Cause::Uninitialised, format!("{READS}; another device or build disagrees in {values}"));
        } else {
            diagnosis.remark(ExperimentRemark::Unconfirmed(report.to_string()));
        }
        Ok(())
    }

    /// Adds what Oclgrind found. An unconfirmed report is quoted only for a cause that the device has shown.
    pub(super) fn quote_oclgrind(&mut self, simulation: &Simulation) {
        if simulation.has_run {
            self.diagnosis.tried(OCLGRIND);
        }
        simulation.untried.iter().for_each(|why| self.diagnosis.not_tried(OCLGRIND, why.clone()));
        for cause in UNDEFINED_BEHAVIOUR {
            let unconfirmed = if self.diagnosis.has(cause) { &simulation.unconfirmed[..] } else { &[] };
            for report in simulation.reports.iter().chain(unconfirmed).filter(|it| it.cause == cause).take(MAX_QUOTED) {
                let found = self.diagnosis.blame(cause, format!("Oclgrind: {report}"));
                found.work_item = found.work_item.or(report.item);
                found.place(report.line.clone());
            }
        }
        simulation.warnings.iter().for_each(|it| self.diagnosis.remark(ExperimentRemark::OclgrindWarning(it.clone())));
    }
}
