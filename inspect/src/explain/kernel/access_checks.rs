//! Runs a copy of the kernel that checks its own accesses and barriers, on any device.

use super::check_evidence::Evidence;
use super::fill_patterns;
use crate::explain::explanation::Diagnosis;
use crate::explain::{Cause, Error};
use crate::isolated::{
    Area, Experiment, GUARD, InstrumentedKernel, InstrumentedRun, IsolatedLaunch, MemoryArg, RunResult,
};
use clreplay_format::{Key, Value};
use clreplay_model::limits::work_items;
use clreplay_model::reasons::{ExperimentRemark, Untried};
use clreplay_model::{Reason, SourceLine};
use clreplay_replay::{Finding, Verdict};
use clreplay_source::{
    AddressSpace, CheckFindings, CheckedKernel, CheckedLaunch, Divergence, Handling, Missed, OutOfBounds, Parameter,
    ParameterKind, Rewritten, SitePlace,
};
use std::ops::Range;
use std::time::{Duration, Instant};

const EXPERIMENT: &str = "checks in the kernel";

/// The most accesses, or races, that are quoted for one launch.
const MAX_QUOTED: usize = 4;

/// The copy gets this many times as long as the kernel, to build and to run.
const SLOWDOWN: u32 = 2;

/// What a copy is made for.
#[derive(Clone, Copy, PartialEq)]
enum Checks {
    Barriers,
    Accesses,
    Alignment,
}

/// What the checks showed, beyond the causes that they added.
#[derive(Default)]
pub(in crate::explain) struct Checked {
    /// Whether it found a fault that looks like a read of uninitialised local memory.
    pub has_local_fault: bool,
    /// The lines that read out of bounds without any effect on the results.
    pub unused_reads: Vec<SourceLine>,
}

impl InstrumentedKernel for CheckedKernel {
    fn program(&self) -> &Rewritten {
        &self.program
    }

    fn initial_log(&self) -> Vec<u8> {
        self.initial_log()
    }
}

/// What is known of the launch without checks. By default, nothing is wrong with it.
#[derive(Clone, Copy, Default)]
pub(in crate::explain) struct UncheckedRuns<'a> {
    /// Its run in the same experiment.
    pub baseline: Option<&'a RunResult>,
    /// What goes wrong when it runs alone, in the app's own memory.
    pub finding: Option<&'a Finding>,
}

pub(in crate::explain) fn blame(
    experiment: &Experiment,
    UncheckedRuns { baseline, finding }: UncheckedRuns,
    diagnosis: &mut Diagnosis,
) -> Result<Checked, Error> {
    let fails = matches!(baseline, Some(RunResult::Failed(..)));
    let dies_alone = finding.is_some_and(|it| matches!(it.verdict, Verdict::Crash | Verdict::Error));
    let mut experiment = experiment.clone();
    let (timeout, has_timed_out) =
        (&mut experiment.runner.settings.timeout, diagnosis.has_met(Untried::CopyTooSlow(Duration::ZERO).code()));
    match baseline {
        Some(RunResult::Failed(Verdict::Hang, _)) => {}
        // A compiler that was stuck on one copy usually is on more. Only a launch that fails is worth the full wait again.
        _ if has_timed_out && finding.is_none() && !fails => *timeout /= SLOWDOWN,
        _ => *timeout = timeout.saturating_mul(SLOWDOWN),
    }
    let experiment = &experiment;
    let mut checker =
        Checker { experiment, launch: experiment.launch, diagnosis, fails, dies_alone, checked: Checked::default() };
    let obstacle = match baseline {
        Some(RunResult::NotRun(why)) => Some(why.clone()),
        _ => checker.check_all()?.err(),
    };
    // Many kernels rely on their device to allow a misaligned access, so it is a cause only of a launch that dies.
    let dies = matches!(baseline, Some(RunResult::Failed(Verdict::Crash | Verdict::Error, _)));
    if dies
        && !checker.diagnosis.has_undefined_behaviour()
        && let Ok((_, CheckFindings { misaligned: Some(found), .. })) = run_checked(experiment, Checks::Alignment)?
    {
        let evidence = Evidence(experiment.launch).of_misalignment(&found);
        checker.add(Cause::UndefinedBehaviour, evidence, &found.access.place, found.access.item);
    }
    obstacle.into_iter().for_each(|why| checker.diagnosis.not_tried(EXPERIMENT, why));
    Ok(checker.checked)
}

/// Whether the checked copies finish, and find nothing at all.
pub(in crate::explain) fn finds_nothing(experiment: &Experiment) -> Result<bool, Error> {
    for subject in may_diverge(experiment).then_some(Checks::Barriers).into_iter().chain([Checks::Accesses]) {
        let Ok((_, found)) = run_checked(experiment, subject)? else { return Ok(false) };
        if !found.out_of_bounds.is_empty() || !found.races.is_empty() || found.divergence.is_some() {
            return Ok(false);
        }
    }
    Ok(true)
}

fn may_diverge(experiment: &Experiment) -> bool {
    let launch = experiment.launch;
    let program = launch.unit.as_ref().and_then(|it| it.read(&experiment.runner.target.device, "").ok());
    program.is_some_and(|program| program.barriers_may_diverge(&launch.kernel.info.name) == Ok(true))
}

fn run_checked(
    experiment: &Experiment,
    checks: Checks,
) -> Result<Result<(CheckedKernel, CheckFindings), Reason>, Error> {
    let launch = experiment.launch;
    let mut checked = CheckedLaunch::default();
    checked.extents = extents(launch);
    checked.work_items = work_items(launch.call.get(Key::global_work_size).numbers());
    checked.group_size = experiment.group_size_for_copy();
    checked.has_stored_pointers = launch.reaches_allocations();
    checked.arguments_overlap = launch.args.len() > launch.regions.len();
    checked.skips_barriers = checks == Checks::Barriers;
    checked.checks_alignment = checks == Checks::Alignment;
    let name = &launch.kernel.info.name;
    let (started, timeout) = (Instant::now(), experiment.runner.settings.timeout);
    let run = experiment.run_instrumented(|program, options| program.with_checks(name, options, &checked))?;
    if started.elapsed() >= timeout && !run.as_ref().is_ok_and(|run| run.result.memory().is_some()) {
        return Ok(Err(Untried::CopyTooSlow(timeout).into()));
    }
    Ok(run.and_then(|InstrumentedRun { kernel, result }| {
        result.failure().map_or(Ok(()), Err)?;
        let found = kernel.log.read(result.log().unwrap_or_default());
        Ok((kernel, found))
    }))
}

struct Checker<'a, 'e> {
    experiment: &'a Experiment<'a>,
    launch: &'a IsolatedLaunch<'a>,
    diagnosis: &'a mut Diagnosis<'e>,
    /// Whether the launch without checks fails in this experiment.
    fails: bool,
    /// Whether it does in the app's own memory, which has no guard zones.
    dies_alone: bool,
    checked: Checked,
}

impl Checker<'_, '_> {
    /// The inner error says why some check was not made.
    fn check_all(&mut self) -> Result<Result<(), Reason>, Error> {
        let without_barriers = may_diverge(self.experiment)
            .then(|| run_checked(self.experiment, Checks::Barriers))
            .transpose()?
            .transpose();
        let divergence = without_barriers.as_ref().ok().and_then(|run| run.as_ref()?.1.divergence.as_ref());
        divergence.into_iter().for_each(|divergence| self.blame_divergence(divergence));
        if divergence.is_some() && self.fails {
            return Ok(Err(Untried::Divergence.into()));
        }
        let (kernel, found) = match run_checked(self.experiment, Checks::Accesses)? {
            Ok(run) => run,
            Err(why) => return Ok(Err(why)),
        };
        self.diagnosis.tried(EXPERIMENT);
        self.blame_accesses(&kernel, &found.out_of_bounds)?;
        // Work-items that have parted ways count their barriers differently, which looks like races.
        match (divergence, &found.divergence) {
            (Some(_), _) => {}
            (None, Some(divergence)) => self.blame_divergence(divergence),
            (None, None) => {
                for race in found.races.iter().take(MAX_QUOTED) {
                    // A missing barrier belongs before the later of the two lines.
                    let later = if race.write.place.line > race.other.place.line { &race.write } else { &race.other };
                    self.add(Cause::Race, Evidence(self.launch).of_race(race), &later.place, later.item);
                    self.checked.has_local_fault = true;
                }
            }
        }
        Ok(without_barriers.map(drop))
    }

    fn add(&mut self, cause: Cause, evidence: String, place: &SitePlace, item: u64) {
        self.diagnosis.has_run();
        let found = self.diagnosis.blame(cause, evidence);
        found.work_item = found.work_item.or(Some(self.launch.global_id(item)));
        found.place(Some(self.launch.source_line(place)));
    }

    fn blame_divergence(&mut self, divergence: &Divergence) {
        self.add(Cause::Race, Evidence(self.launch).of_divergence(divergence), &divergence.place, divergence.item);
        self.checked.has_local_fault = true;
    }

    /// A write out of bounds is a cause. A read is one if the launch dies, or if the results depend on what it gets.
    fn blame_accesses(&mut self, kernel: &CheckedKernel, accesses: &[OutOfBounds]) -> Result<(), Error> {
        let is_certain = |it: &OutOfBounds| it.access.kind.writes() || it.handling == Handling::Dropped;
        let may_kill = |it: &OutOfBounds| if self.fails { !self.is_in_guard_zone(it) } else { self.dies_alone };
        let is_known =
            self.diagnosis.has(Cause::OutOfBounds) || accesses.iter().any(|it| is_certain(it) || may_kill(it));
        let change = if is_known || accesses.is_empty() { None } else { self.change_with_outside(kernel)? };
        let evidence = Evidence(self.launch);
        if !is_known && change.is_none() {
            for (count, read) in accesses.iter().enumerate() {
                let is_varied = read.handling == Handling::Redirected || self.is_in_guard_zone(read);
                let remark = if is_varied { ExperimentRemark::UnusedRead } else { ExperimentRemark::PartialRead };
                if count < MAX_QUOTED {
                    self.diagnosis.remark(remark(evidence.of_access(read)));
                }
                self.checked.unused_reads.extend(is_varied.then(|| self.launch.source_line(&read.access.place)));
            }
            return Ok(());
        }
        let is_local = |it: &OutOfBounds| matches!(&it.missed, Missed::Bytes { object, .. } if object.space == AddressSpace::Local);
        self.checked.has_local_fault |= accesses.iter().any(is_local);
        let mut accesses = Vec::from_iter(accesses);
        accesses.sort_by_key(|it| (!it.access.kind.writes(), it.handling == Handling::Made));
        for fault in accesses.into_iter().take(MAX_QUOTED) {
            self.add(Cause::OutOfBounds, evidence.of_access(fault), &fault.access.place, fault.access.item);
        }
        if let Some(change) = change {
            self.diagnosis.blame(Cause::OutOfBounds, format!("filling the memory that it reads there {change}"));
        }
        Ok(())
    }

    /// What changes with the bytes that reads out of bounds get.
    fn change_with_outside(&self, kernel: &CheckedKernel) -> Result<Option<String>, Error> {
        let (mut copy, spare) = (self.launch.instrumented(&kernel.program, kernel.small_log()), kernel.spare_bytes());
        copy.regions.last_mut().into_iter().for_each(|log| log.spare = (spare.start as u64..spare.end as u64).into());
        fill_patterns::confirm(&Experiment { launch: &copy, ..self.experiment.clone() }, Area::GuardZones, None)
    }

    /// Whether the part of an access that is out of bounds lies in a guard zone, where it does no harm.
    fn is_in_guard_zone(&self, access: &OutOfBounds) -> bool {
        let Missed::Bytes { object, offset, .. } = &access.missed else { return false };
        let is_own = |arg: &&MemoryArg| arg.index.is_some_and(|index| Some(index as usize) == object.argument);
        self.launch.args.iter().find(is_own).is_some_and(|arg| {
            let is_guarded = self.launch.regions[arg.region].is_movable;
            let has_own_region = arg.range.len() == self.launch.before[arg.region].len();
            let (from_start, guard) =
                (offset.saturating_add_unsigned(self.launch.pointer_offset(arg)), GUARD.start as i64);
            is_guarded && has_own_region && (-guard..arg.range.len() as i64 + guard).contains(&from_start)
        })
    }
}

/// For each parameter, the bytes that the kernel may use through it.
fn extents(launch: &IsolatedLaunch) -> Vec<Range<i64>> {
    let parameters = launch.types.iter().flat_map(|types| &types.signature.parameters);
    let extent = |(parameter, index): (&Parameter, u32)| {
        let argument = launch.kernel.arguments().find(|(at, _)| *at == index).map(|(_, argument)| argument);
        match (launch.args.iter().find(|arg| arg.index == Some(index)), argument) {
            (Some(arg), _) => {
                let skipped = launch.pointer_offset(arg) as i64;
                skipped.wrapping_neg()..(arg.range.len() as i64).wrapping_sub(skipped)
            }
            (_, Some(local)) if parameter.kind == ParameterKind::Pointer(AddressSpace::Local) => 0..local.size as i64,
            (_, Some(null)) if is_null(&null.value) => 0..0,
            // Nothing is known of a pointer into the app's own memory.
            _ => i64::MIN / 2..i64::MAX / 2,
        }
    };
    parameters.zip(0..).map(extent).collect()
}

fn is_null(pointer: &Value) -> bool {
    match pointer {
        Value::Bytes(bytes) => bytes.iter().all(|byte| *byte == 0),
        Value::Object(id) => id.non_null().is_none(),
        other => *other == Value::Null,
    }
}
