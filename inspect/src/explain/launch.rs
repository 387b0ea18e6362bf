//! Makes the experiments on one launch, and weighs them against each other.

use super::explanation::{Diagnosis, contrast};
use super::oclgrind::{self, Examined, Oclgrind, Report};
use super::{Cause, Error, builds, earlier, fills, options};
use crate::isolated::{self, Area, Bench, Housing, IsolatedLaunch, Left, Memory, Staging, Trial, Variation};
use clreplay_format::{Ranges, Trace};
use clreplay_replay::{Finding, Runner, Verdict};
use std::collections::BTreeMap;
use std::time::Duration;

const GUARDS: &str = "guard zones";
const FILLS: &str = "fills of never-written memory";
const REPEATS: &str = "repeats";

/// How often the launch is run unchanged.
const REPEAT_COUNT: usize = 6;

/// A varied launch counts as hung after this long, plus a few times what the launch took alone.
const PATIENCE: Duration = Duration::from_secs(20);

/// The most reports of Oclgrind's that are quoted for one cause.
const MOST_QUOTED: usize = 4;

pub(super) struct Case<'a> {
    pub trace: &'a Trace,
    pub specimen: &'a IsolatedLaunch<'a>,
    pub runner: &'a Runner,
    pub oclgrind: Option<&'a Oclgrind>,
    pub budget: Duration,
    /// What goes wrong when the launch runs alone.
    pub finding: Option<&'a Finding>,
    pub alone_took: Duration,
}

/// What the device showed, beyond the causes that it establishes alone.
#[derive(Default)]
struct Signs {
    /// How unchanged runs disagree.
    varies: Option<String>,
    /// How the results follow what local memory held.
    local: Option<String>,
}

impl Case<'_> {
    pub fn examine(&self, diagnosis: &mut Diagnosis) -> Result<(), Error> {
        if let Some(line) = self.finding.and_then(builds::breakdown) {
            diagnosis.blame(Cause::CompilerCrash, format!("the driver compiles at the launch, and says: {line}"));
        }
        let (bench, baseline, signs) = self.on_device(diagnosis)?;
        let examined = self.on_oclgrind(diagnosis)?;
        self.weigh_local(&bench, &baseline, &signs, &examined, diagnosis)?;
        self.weigh(&signs, &examined, diagnosis);
        match &baseline {
            Trial::NotRun(reason) => diagnosis.not_tried(options::EXPERIMENT, reason),
            _ if diagnosis.has_undefined_behaviour() => {
                diagnosis.not_tried(options::EXPERIMENT, "the undefined behaviour could explain any change")
            }
            _ if signs.varies.is_some() => diagnosis.not_tried(options::EXPERIMENT, "the results vary without it"),
            trial => options::Baseline { bench: &bench, trial, simulated: examined.left.as_ref() }.vary(diagnosis)?,
        }
        if diagnosis.explanation.causes.iter().all(|reason| reason.call != diagnosis.subject.call) {
            self.say_who_is_right(&baseline, &examined, diagnosis);
        }
        Ok(())
    }

    /// Runs the launch unchanged and with each pattern. Guard zones stay on throughout, so that a kernel which
    /// overruns does not damage the worker.
    fn on_device(&self, diagnosis: &mut Diagnosis) -> Result<(Bench<'_>, Trial, Signs), Error> {
        let specimen = self.specimen;

        let staging = Staging { housing: Housing::Guarded, ..Staging::default() };
        let mut bench = Bench { specimen, runner: self.runner.clone(), staging };
        let timeout = self.runner.settings.timeout;
        let hung = self.finding.is_some_and(|finding| finding.verdict == Verdict::Hang && is_seen_here(finding));
        let took = self.alone_took.saturating_sub(if hung { timeout } else { Duration::ZERO });
        bench.runner.settings.timeout = timeout.min(PATIENCE + 4 * took);

        let areas = [Area::Guards, Area::Untouched, Area::Doubtful];
        let areas: Vec<_> = areas.into_iter().filter(|area| !self.regions_with(*area).is_empty()).collect();
        let mut variations = vec![Variation::AsRecorded; REPEAT_COUNT];
        variations.extend(areas.iter().flat_map(|area| fills::round(*area, None)));
        let is_refused = specimen.launch.returned_error() && self.finding.is_some_and(is_seen_here);
        let is_unsupported = self.finding.is_some_and(|finding| finding.verdict == Verdict::Unsupported);
        let mut trials = match self.finding {
            _ if specimen.uses_pipe() => vec![Trial::NotRun("a pipe's packets cannot be put back".into())],
            Some(finding) if is_unsupported => {
                vec![Trial::NotRun(finding.reason.clone().unwrap_or_default())]
            }
            _ if is_refused => {
                vec![Trial::NotRun("the device refuses the launch".into())]
            }
            // A launch that kills its worker is not worth a new worker for each pattern.
            Some(finding) if finding.verdict != Verdict::Differs && is_seen_here(finding) => {
                bench.run(&variations[..1])?
            }
            _ => bench.run(&variations)?,
        };
        if let [Trial::Ran(_)] = trials[..] {
            trials = bench.run(&variations)?;
        }
        if let Some(trouble) = trials[0].trouble() {
            [GUARDS, FILLS, REPEATS].into_iter().for_each(|experiment| diagnosis.not_tried(experiment, &trouble));
            if !specimen.uses_pipe() && !is_refused && !is_unsupported {
                diagnosis.never_ran(&trouble);
            }
            return Ok((bench, trials.remove(0), Signs::default()));
        }
        [GUARDS, FILLS, REPEATS].into_iter().for_each(|experiment| diagnosis.tried(experiment));
        self.blame_strays(&trials, diagnosis);
        let signs =
            Signs { varies: self.variation(&bench, &trials[..REPEAT_COUNT])?, local: self.follows_local(&bench)? };
        for (area, round) in areas.into_iter().zip(trials[REPEAT_COUNT..].chunks(fills::PATTERNS.len())) {
            if fills::change(&bench, area, round).is_some() {
                self.regions_with(area).into_iter().try_for_each(|at| self.blame_fill(&bench, area, at, diagnosis))?;
            }
        }
        Ok((bench, trials.remove(0), signs))
    }

    /// What changes with the bytes that an earlier launch leaves in local memory.
    fn follows_local(&self, bench: &Bench) -> Result<Option<String>, Error> {
        if !self.specimen.may_use_local_memory() {
            return Ok(None);
        }
        let mut dirty =
            Bench { staging: Staging { dirties: Some(&self.runner.target.device), ..bench.staging }, ..bench.clone() };
        dirty.runner.environment.extend(isolated::ONE_THREAD.map(|name| (name.into(), "1".into())));
        fills::confirm(&dirty, Area::Local, None)
    }

    fn regions_with(&self, area: Area) -> Vec<usize> {
        let regions = self.specimen.regions.iter().enumerate().filter(|(_, region)| match area {
            Area::Guards => region.can_be_moved,
            Area::Untouched => !region.untouched.is_empty(),
            Area::Doubtful => !region.doubtful.is_empty(),
            Area::Local => false,
        });
        regions.map(|(at, _)| at).collect()
    }

    fn blame_strays(&self, trials: &[Trial], diagnosis: &mut Diagnosis) {
        let mut reach = BTreeMap::new();
        for trial in trials {
            let Trial::Ran(Left { strays, .. }) = trial else { continue };
            for stray in strays {
                let (first, last) = (*stray.bytes.start(), *stray.bytes.end());
                let ends = reach.entry((stray.region, first < 0)).or_insert((first, last));
                *ends = (first.min(ends.0), last.max(ends.1));
            }
        }
        for ((region, is_before), (first, last)) in reach {
            let operand = self.specimen.operand_of(region);
            let (element, side) =
                (operand.subject.element(), if is_before { "before the start" } else { "past the end" });
            let size = element.size().max(1) as i64;
            let [first, last] = [first, last].map(|byte| (byte - operand.range.start as i64).div_euclid(size));
            let indexes = if first == last { format!("index {first}") } else { format!("indexes {first} to {last}") };
            let holds = format!("{} values of type {}", operand.range.len() as i64 / size, element.name());
            let evidence = format!("it writes {side} of {}, which holds {holds}: {indexes}", operand.label);
            diagnosis.blame(Cause::OutOfBounds, evidence);
        }
        if self.specimen.regions.iter().any(|region| !region.can_be_moved) {
            diagnosis
                .not_tried(GUARDS, "images, and shared memory that stored pointers lead to, cannot lie between them");
        }
    }

    /// Blames an area of one region, if the results depend on it.
    fn blame_fill(&self, bench: &Bench, area: Area, at: usize, diagnosis: &mut Diagnosis) -> Result<(), Error> {
        let Some(mut change) = fills::confirm(bench, area, Some(at))? else { return Ok(()) };
        let label = &self.specimen.operand_of(at).label;
        let mut unwritten = self.specimen.regions[at].untouched.clone();
        if area == Area::Guards {
            diagnosis
                .blame(Cause::OutOfBounds, format!("it reads outside {label}: filling the memory round it {change}"));
            return Ok(());
        }
        if area == Area::Doubtful {
            let Some(never) = earlier::never_written(self.trace, bench, at)? else {
                let why =
                    "that earlier commands left unchanged, and they cannot all be run again to see if they wrote them";
                diagnosis.not_tried(FILLS, format!("the results depend on bytes of {label} {why}"));
                return Ok(());
            };
            let Some(settled) = self.change_with(bench, at, &never)? else { return Ok(()) };
            (unwritten, change) = (never, settled);
        }
        let (size, first) = (unwritten.size(), unwritten.iter().next().unwrap_or_default().start);
        let what = format!("nothing had written {size} bytes of {label}, from byte {first}");
        diagnosis.blame(Cause::Uninitialised, format!("{what}: filling them {change}"));
        Ok(())
    }

    /// What changes when just these doubtful bytes of a region are filled.
    fn change_with(&self, bench: &Bench, at: usize, bytes: &Ranges) -> Result<Option<String>, Error> {
        if bytes.is_empty() {
            return Ok(None);
        }
        let isolated = isolated::isolate(self.trace, self.specimen.launch.index)?;
        let mut narrowed =
            IsolatedLaunch::new(self.trace, &isolated, &self.runner.settings)?.suppressing(self.runner.suppressions());
        narrowed.regions[at].doubtful = bytes.clone();
        fills::confirm(&Bench { specimen: &narrowed, ..bench.clone() }, Area::Doubtful, Some(at))
    }

    /// How unchanged runs disagree, beyond rounding and the order that atomics may give.
    fn variation(&self, bench: &Bench, repeats: &[Trial]) -> Result<Option<String>, Error> {
        let memories = |trials: &[Trial]| trials.iter().filter_map(Trial::memory).cloned().collect::<Vec<Memory>>();
        let runs = memories(repeats);
        let differs = |later| self.specimen.difference([&runs[0], later], &self.runner.settings);
        let Some(difference) = runs.iter().find_map(differs) else { return Ok(None) };
        // Variables at program scope carry over from run to run, but alike in every worker.
        let is_drift = self.specimen.has_program_variables()
            && memories(&bench.run(&[Variation::AsRecorded; REPEAT_COUNT])?) == runs;
        let runs = runs.len();
        Ok((!is_drift).then(|| format!("{runs} runs from the same inputs disagree in {}", contrast(&difference))))
    }

    fn on_oclgrind(&self, diagnosis: &mut Diagnosis) -> Result<Examined, Error> {
        let Some(oclgrind) = self.oclgrind else {
            diagnosis.not_tried(oclgrind::EXPERIMENT, oclgrind::MISSING);
            return Ok(Examined::default());
        };
        let examined = oclgrind.run(self.specimen, diagnosis.has(Cause::Uninitialised), self.budget)?;
        if examined.has_run {
            diagnosis.tried(oclgrind::EXPERIMENT);
        }
        examined.gap.iter().for_each(|gap| diagnosis.not_tried(oclgrind::EXPERIMENT, gap));
        Ok(examined)
    }

    /// Decides whether the kernel reads local memory that it has not written.
    fn weigh_local(
        &self,
        bench: &Bench,
        baseline: &Trial,
        signs: &Signs,
        examined: &Examined,
        diagnosis: &mut Diagnosis,
    ) -> Result<(), Error> {
        const READS: &str = "it reads local memory before writing it";
        // A value that a neighbour has not stored yet looks like one that nobody stores.
        if examined.reports.iter().any(|report| report.cause == Cause::Race && report.is_local) {
            return Ok(());
        }
        if let Some(change) = &signs.local {
            diagnosis.blame(Cause::Uninitialised, format!("{READS}: first filling local memory {change}"));
            if !examined.has_run {
                diagnosis.blame(
                    Cause::Uninitialised,
                    "if another work-item is meant to write it first, a barrier is missing",
                );
            }
            return Ok(());
        }
        // Some devices keep no pattern from one launch to the next, and a work-group may find what the one before it
        // left instead. Oclgrind's word then needs a symptom.
        let is_open =
            self.specimen.may_use_local_memory() && !diagnosis.has_undefined_behaviour() && examined.reports.is_empty();
        let Some(doubt) = examined.local_doubts.first().filter(|_| is_open) else { return Ok(()) };
        let rebuilt = bench.with_options("-cl-opt-disable").once(Variation::AsRecorded)?;
        let others = [self.specimen.recorded.as_ref(), examined.left.as_ref(), rebuilt.memory()].into_iter().flatten();
        let differs = |other| self.specimen.difference([other, baseline.memory()?], &self.runner.settings);
        match others.filter_map(differs).next() {
            Some(difference) => {
                let symptom = format!("another device or build disagrees in {}", contrast(&difference));
                diagnosis.blame(Cause::Uninitialised, format!("{READS}, and {symptom}"));
            }
            None => diagnosis.remark(format!("Oclgrind: {doubt}, but no experiment shows that it matters")),
        }
        Ok(())
    }

    /// Puts the device's signs together with Oclgrind's reports.
    fn weigh(&self, signs: &Signs, examined: &Examined, diagnosis: &mut Diagnosis) {
        let of = |cause| examined.reports.iter().filter(move |report| report.cause == cause);
        for cause in [Cause::OutOfBounds, Cause::Uninitialised, Cause::Race] {
            let backed = examined.doubts.iter().filter(|doubt| doubt.cause == cause && diagnosis.has(cause));
            let reports: Vec<&Report> = of(cause).chain(backed).take(MOST_QUOTED).collect();
            for report in reports {
                let reason = diagnosis.blame(cause, format!("Oclgrind: {report}"));
                reason.work_item = reason.work_item.or(report.item);
                reason.place(report.line.clone());
            }
        }
        examined.remarks.iter().for_each(|remark| diagnosis.remark(format!("Oclgrind: {remark}")));
        let Some(varies) = &signs.varies else { return };
        let shares_memory = self.specimen.operands.len() > self.specimen.regions.len();
        if diagnosis.has(Cause::Race) {
            diagnosis.blame(Cause::Race, varies);
        } else if diagnosis.has_undefined_behaviour() {
            diagnosis.remark(varies);
        } else if self.specimen.types.is_some() && self.specimen.may(|kernel| kernel.atomics) {
            diagnosis.remark(format!("{varies}; the kernel uses atomics, whose order may do that"));
        } else if examined.saw_all_races && !shares_memory {
            diagnosis.remark(format!("{varies}, but Oclgrind finds no race: suspect the driver or the hardware"));
        } else {
            diagnosis.blame(Cause::Race, varies);
            if !examined.has_run {
                diagnosis
                    .blame(Cause::Race, "a variable that is read before it is set looks the same, but not to Oclgrind");
            }
        }
    }

    /// With no cause found, Oclgrind's results can still say which of two devices to doubt.
    fn say_who_is_right(&self, baseline: &Trial, examined: &Examined, diagnosis: &mut Diagnosis) {
        let agree = |first, second| self.specimen.difference([first, second], &self.runner.settings).is_none();
        let Some((recorded, here)) = self.specimen.recorded.as_ref().zip(baseline.memory()) else { return };
        if self.finding.is_none_or(|finding| finding.differences.is_empty()) {
            return;
        }
        if let Some(reason) = self.finding.and_then(|finding| finding.reason.as_ref()) {
            return diagnosis.remark(reason);
        }
        let is_near = |first, second| self.specimen.change([first, second], &[], &self.runner.settings).is_none();
        let sides = |simulated| match (agree(simulated, recorded), agree(simulated, here)) {
            // A device that miscompiles the kernel may have measured the rounding of other values than the right ones.
            (false, false) => (is_near(simulated, recorded), is_near(simulated, here)),
            sides => sides,
        };
        match examined.left.as_ref().map(sides) {
            Some((true, false)) => diagnosis.remark("Oclgrind agrees with the recording: suspect this device's driver"),
            Some((false, true)) => diagnosis.remark(
                "Oclgrind agrees with this device: suspect the recorded driver, and run `explain` on it to learn more",
            ),
            _ => {}
        }
        if !agree(recorded, here) && self.specimen.types.is_some() && self.specimen.may(|kernel| kernel.approximate) {
            diagnosis.remark("the kernel may call native_ or half_ functions, whose accuracy differs between devices");
        }
    }
}

fn is_seen_here(finding: &Finding) -> bool {
    finding.seen_in != Some(clreplay_replay::SeenIn::Recording)
}
