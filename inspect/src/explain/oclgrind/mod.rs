//! Runs a launch in Oclgrind's simulator, which sees every access, within a time budget.

mod language;
mod report;

pub(crate) use language::Language;

use super::{Cause, Error, relaxes};
use crate::isolated::{Experiment, IsolatedLaunch, Placement, RegionBytes, RunInput, RunResult};
use clreplay_format::Key;
use clreplay_model::{limits::work_items, reasons::Untried};
use clreplay_replay::{Devices, Event, Runner, Settings, SourceLine};
use report::{OclgrindMessage, OclgrindReport};
use std::time::{Duration, Instant};

/// Oclgrind's own limits are those of a small GPU. These take any launch that a real device does.
const LIMITS: [(&str, u64); 4] = [
    ("OCLGRIND_MAX_WGSIZE", 8192),
    ("OCLGRIND_LOCAL_MEM_SIZE", 4 << 20),
    ("OCLGRIND_CONSTANT_MEM_SIZE", 1 << 30),
    ("OCLGRIND_GLOBAL_MEM_SIZE", 1 << 31),
];

/// It cannot run the hints that its own compiler leaves where it inlines, and its warnings are not the app's errors.
const OPTIONS: &[u8] = b" -Dalways_inline=unused -D__always_inline__=unused -w";

/// A launch of more work-items is first run in its first and last work-group only, where most overruns are.
const SMALL_LAUNCH: u64 = 1 << 12;
const QUICK: &str = "OCLGRIND_QUICK";

/// Its race detector takes about 50 bytes for each byte of memory.
const MAX_RACE_BYTES: u64 = 32 << 20;

/// The most lines of its output that are kept from one run.
const MAX_LINES: usize = 50_000;

/// An installed Oclgrind.
pub(crate) struct Oclgrind {
    pub runner: Runner,
}

/// What Oclgrind found in one launch.
#[derive(Default)]
pub(super) struct Simulation {
    /// Its reports that establish a cause, one for each kind and line.
    pub reports: Vec<OclgrindReport>,
    /// Its reports of uninitialised values that nothing confirms. It gives many such for correct kernels.
    pub unconfirmed: Vec<OclgrindReport>,
    /// Those about scalars that remain when every private variable starts with a value. They come from local memory.
    pub unconfirmed_local: Vec<OclgrindReport>,
    pub warnings: Vec<String>,
    /// Why it did not check all of the launch.
    pub untried: Option<Untried>,
    /// Whether it ran any work-item.
    pub has_run: bool,
    pub checked_all_races: bool,
    /// The launch's results, if it ran to the end.
    pub memory: Option<RegionBytes>,
}

impl Simulation {
    pub fn not_run(why: Untried) -> Self {
        Self { untried: Some(why), ..Self::default() }
    }

    /// Drops its reports of reads out of bounds at these lines.
    pub fn drop_reads(&mut self, lines: &[SourceLine]) {
        let is_at_one = |report: &OclgrindReport| report.line.as_ref().is_some_and(|line| lines.contains(line));
        let count = self.reports.len();
        self.reports.retain(|report| report.cause != Cause::OutOfBounds || report.is_write || !is_at_one(report));
        // It reads none of a vector that is partly out of bounds, so what it computed from there on is wrong.
        if self.reports.len() < count {
            self.reports.retain(|report| report.cause != Cause::Uninitialised);
            (self.unconfirmed, self.unconfirmed_local, self.memory) = Default::default();
        }
    }
}

impl Oclgrind {
    /// Looks for it, whether or not it is registered as a driver.
    pub fn find(settings: &Settings) -> Option<Self> {
        let mut settings = Settings { recorded_binaries: false, ..settings.clone() };
        settings.build_options.0.extend(OPTIONS);
        let mut runner = Runner::new(Devices::oclgrind(&settings)?, settings).ok()?;
        runner.environment.extend(LIMITS.map(|(name, limit)| (name.into(), limit.to_string().into())));
        Some(Self { runner })
    }

    /// A launch as it is simulated. The optimiser would drop or move the very accesses that are undefined, and relaxed
    /// arithmetic would make its results no witness for those of other builds.
    pub(super) fn experiment<'a>(&self, launch: &'a IsolatedLaunch) -> Experiment<'a> {
        let separate = Experiment::new(launch, &self.runner, Placement::Separate);
        Experiment { drops_option: relaxes, ..separate }.with_options("-cl-opt-disable")
    }

    /// With `checks_unwritten`, never-written global memory counts as uninitialised.
    pub(super) fn simulate(
        &self,
        launch: &IsolatedLaunch,
        checks_unwritten: bool,
        budget: Duration,
    ) -> Result<Simulation, Error> {
        let Some(unit) = &launch.unit else { return Ok(Simulation::not_run(Untried::NoSource)) };
        if budget.is_zero() {
            return Ok(Simulation::not_run(Untried::OclgrindDisabled));
        }
        let plain = self.experiment(launch);
        let writes_images = unit.text.windows(11).any(|word| word == b"write_image");
        let mut sources = Vec::new();
        for language in Language::to_try(launch) {
            let text = language.source(&unit.text);
            if writes_images && !matches!(language, Language::Version2(_)) {
                sources.push((language, Some([include_bytes!("images.cl"), &b"#line 1\n"[..], &text].concat())));
            }
            sources.push((language, Some(text).filter(|text| *text != unit.text)));
        }
        let builds =
            sources.iter().map(|(language, text)| Experiment { source: text.as_deref(), ..language.options(&plain) });
        let is_large = work_items(launch.call.get(Key::global_work_size).numbers()) > SMALL_LAUNCH;
        let (experiment, found) = (plain.clone(), Simulation::default());
        OclgrindRuns { experiment, time_left: budget, checks_unwritten, is_large, found }.run_all(builds)
    }
}

/// The runs of one launch, which share a time budget.
struct OclgrindRuns<'a> {
    experiment: Experiment<'a>,
    time_left: Duration,
    checks_unwritten: bool,
    is_large: bool,
    found: Simulation,
}

impl<'a> OclgrindRuns<'a> {
    /// It uses the first of the `builds` in which the kernel runs.
    fn run_all(mut self, builds: impl Iterator<Item = Experiment<'a>>) -> Result<Simulation, Error> {
        let (launch, seconds) = (self.experiment.launch, self.time_left.as_secs_f64());
        let quick: &[&str] = if self.is_large { &[QUICK] } else { &[] };
        let races: &[&str] = if launch.size() <= MAX_RACE_BYTES { &["OCLGRIND_DATA_RACES"] } else { &[] };

        let mut first = RunResult::NotRun(Untried::NoSource.into());
        for build in builds {
            self.experiment = build;
            first = self.run("", &[quick, races].concat(), RunInput::Recorded)?;
            self.found.has_run = first.memory().is_some() || !self.found.reports.is_empty();
            if self.found.has_run || self.time_left.is_zero() {
                break;
            }
        }
        first.memory().map_or(Ok(()), |zeroed| self.find_uninitialised(quick, zeroed))?;
        let is_sampled = self.is_large && first.memory().is_some();
        let whole = if is_sampled { self.run("", races, RunInput::Recorded)? } else { first };
        let untried = match whole.failure() {
            Some(_) if self.time_left.is_zero() && is_sampled => Some(Untried::OclgrindSampled(seconds)),
            Some(_) if self.time_left.is_zero() => Some(Untried::OclgrindTimeout(seconds)),
            Some(why) => Some(Untried::OclgrindUnfinished(why)),
            None => races.is_empty().then_some(Untried::NoRaceDetector),
        };
        report::drop_consequences(&mut self.found.reports);
        Ok(Simulation { checked_all_races: untried.is_none(), untried, memory: whole.memory().cloned(), ..self.found })
    }

    /// Runs the launch with these build options and variables, and collects what Oclgrind says.
    fn run(&mut self, options: &str, variables: &[&str], input: RunInput) -> Result<RunResult, Error> {
        // With one thread, work-groups run in one order, so the same report comes first each time.
        let is_short = !self.is_large || variables.contains(&QUICK);
        let variables = [variables, is_short.then_some("OCLGRIND_NUM_THREADS").as_slice()].concat();
        let experiment = self.experiment.with_options(options).with_variables(&variables);
        let (started, limit, mut lines) = (Instant::now(), self.time_left, Vec::new());
        let results = experiment.run_watched(&[input], &mut |event| {
            if let Event::Said(line) = event
                && lines.len() < MAX_LINES
            {
                lines.push(line.lossy().into_owned());
            }
            match lines.last() {
                Some(line) if line.contains("suppressing further errors") => Some(Untried::OclgrindReportLimit),
                _ => (started.elapsed() > limit).then_some(Untried::OclgrindTimeout(limit.as_secs_f64())),
            }
        });
        self.time_left = self.time_left.saturating_sub(started.elapsed());
        let mut result = match results {
            // The other experiments do not need Oclgrind, so its death ends only this one.
            Err(Error::Replay(error)) => RunResult::NotRun(Untried::OclgrindError(error.to_string()).into()),
            results => results?.remove(0),
        };
        let Simulation { reports, unconfirmed, warnings, .. } = &mut self.found;
        for message in report::messages(&lines, self.experiment.launch) {
            match message {
                OclgrindMessage::Report(report) => {
                    let list = if report.cause == Cause::Uninitialised { &mut *unconfirmed } else { &mut *reports };
                    let is_new = list.iter().all(|it| (&it.message, &it.line) != (&report.message, &report.line));
                    list.extend(is_new.then_some(report));
                }
                OclgrindMessage::Warning(warning) => warnings.extend(Some(warning).filter(|it| !warnings.contains(it))),
                OclgrindMessage::Fatal(error) => result = RunResult::NotRun(Untried::OclgrindError(error).into()),
            }
        }
        Ok(result)
    }

    /// Oclgrind's private variables start as zeros. A report of an uninitialised value is confirmed if the results
    /// change when they start with a pattern instead.
    fn find_uninitialised(&mut self, quick: &[&str], zeroed: &RegionBytes) -> Result<(), Error> {
        let (known, variables) = (self.found.reports.len(), [quick, &["OCLGRIND_UNINITIALIZED"]].concat());
        self.run("", &variables, if self.checks_unwritten { RunInput::Uninitialised } else { RunInput::Recorded })?;
        if self.found.unconfirmed.is_empty() {
            return Ok(());
        }
        let unconfirmed = std::mem::take(&mut self.found.unconfirmed);
        let patterned = self.run("-ftrivial-auto-var-init=pattern", &variables, RunInput::Recorded)?;
        self.found.unconfirmed_local = std::mem::replace(&mut self.found.unconfirmed, unconfirmed);
        self.found.unconfirmed_local.retain(|report| report.is_scalar);
        // Only the first run's reports of other kinds count: these runs start from other values.
        self.found.reports.truncate(known);
        let launch = self.experiment.launch;
        if let Some(change) = patterned.memory().and_then(|it| launch.estimated_difference([zeroed, it], &[])) {
            let mut confirmed = self.found.unconfirmed.remove(0);
            confirmed.detail = format!("; giving private variables another initial value changes {change}");
            self.found.reports.push(confirmed);
        }
        Ok(())
    }
}
