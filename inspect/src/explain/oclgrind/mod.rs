//! Runs a launch in Oclgrind's simulator, which sees every access, within a time budget.

mod report;

pub(super) use report::Report;

use super::{Cause, Error};
use crate::isolated::{self, Bench, Housing, IsolatedLaunch, Memory, Staging, Trial, Variation};
use clreplay_format::{CallIndex, Trace};
use clreplay_replay::{Devices, Event, Runner, Settings};
use report::Message;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

pub(super) const EXPERIMENT: &str = "Oclgrind";

/// What to tell a user who lacks it.
pub(crate) const MISSING: &str =
    "Oclgrind is not installed; get it with `apt install oclgrind`, and see that `oclgrind` is on the PATH";

/// Its own limits are those of a small GPU. These take any launch that a real device does.
const LIMITS: [(&str, u64); 4] = [
    ("OCLGRIND_MAX_WGSIZE", 8192),
    ("OCLGRIND_LOCAL_MEM_SIZE", 4 << 20),
    ("OCLGRIND_CONSTANT_MEM_SIZE", 1 << 30),
    ("OCLGRIND_GLOBAL_MEM_SIZE", 1 << 31),
];

/// It cannot run the hints that its own compiler leaves where it inlines, and its warnings are not the app's errors.
const OPTIONS: &[u8] = b" -Dalways_inline=unused -D__always_inline__=unused -w";

/// A launch of more work-items is first run in its first and last work-group only, where most overruns are.
const SMALL: u64 = 1 << 12;
const QUICK: &str = "OCLGRIND_QUICK";

/// Its race detector takes about 50 bytes for each byte of memory.
const MOST_RACE_BYTES: u64 = 32 << 20;

/// The most lines of its output that are kept from one run.
const MOST_LINES: usize = 50_000;

/// An installed Oclgrind.
pub(crate) struct Oclgrind {
    pub runner: Runner,
}

/// What Oclgrind found.
#[derive(Default)]
pub(super) struct Examined {
    /// Its reports that establish a cause, one for each kind and line.
    pub reports: Vec<Report>,
    /// Its reports of uninitialised values that nothing confirms. It gives many such for correct kernels.
    pub doubts: Vec<Report>,
    /// What else it objects to.
    pub remarks: Vec<String>,
    /// What it did not get through, and why.
    pub gap: Option<String>,
    /// The doubts about scalars that remain when every private variable starts with a value. They come from local memory.
    pub local_doubts: Vec<Report>,
    /// Whether it ran any work-item.
    pub has_run: bool,
    pub saw_all_races: bool,
    /// The launch's results, if it ran to the end.
    pub left: Option<Memory>,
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

    /// The kinds of undefined behaviour in the first launch of each of a `full` trace's kernels; `None` if it cannot run
    /// all of each within the budget.
    pub fn faults(&self, trace: &Trace, budget: Duration) -> Option<Vec<Cause>> {
        let mut causes = Vec::new();
        for launch in super::first_launches(trace, CallIndex(u64::MAX)).ok()? {
            let specimen =
                IsolatedLaunch::new(trace, &isolated::isolate(trace, launch.call).ok()?, &self.runner.settings).ok()?;
            let examined = self.run(&specimen, false, budget).ok().filter(|examined| examined.gap.is_none())?;
            causes.extend(examined.reports.iter().map(|report| report.cause));
        }
        Some(causes)
    }

    /// Examines one launch. With `minds_untouched`, never-written global memory counts as uninitialised.
    pub(super) fn run(
        &self,
        specimen: &IsolatedLaunch,
        minds_untouched: bool,
        budget: Duration,
    ) -> Result<Examined, Error> {
        let gap = |reason: &str| Ok(Examined { gap: Some(reason.into()), ..Examined::default() });
        let Some(unit) = &specimen.unit else { return gap("the kernel's source is not in the trace") };
        if budget.is_zero() {
            return gap("it was given no time");
        }
        let writes_images = unit.text.windows(11).any(|word| word == b"write_image");
        let checked = [include_bytes!("images.cl"), &b"#line 1\n"[..], &unit.text].concat();
        let source = (writes_images && !specimen.has_program_variables()).then_some(&checked[..]);
        // The optimiser would drop or move the very accesses that are undefined.
        let bench = Bench {
            specimen,
            runner: self.runner.clone(),
            staging: Staging { source, housing: Housing::Apart, ..Staging::default() },
        };
        let mut session =
            Session { bench: bench.with_options("-cl-opt-disable"), left: budget, found: Examined::default() };
        let is_large = specimen.items() > SMALL;
        let quick: &[&str] = if is_large { &[QUICK] } else { &[] };
        let races: &[&str] = if specimen.size() <= MOST_RACE_BYTES { &["OCLGRIND_DATA_RACES"] } else { &[] };

        let mut first = session.pass("", &[quick, races].concat(), Variation::AsRecorded)?;
        if first.memory().is_none() && source.is_some() && !session.left.is_zero() && session.found.reports.is_empty() {
            session.bench.staging.source = None;
            first = session.pass("", &[quick, races].concat(), Variation::AsRecorded)?;
        }
        session.found.has_run = first.memory().is_some() || !session.found.reports.is_empty();
        if let Some(zeroed) = first.memory() {
            session.seek_uninitialised(quick, minds_untouched, zeroed)?;
        }
        let goes_on = is_large && first.memory().is_some();
        let whole = if goes_on { session.pass("", races, Variation::AsRecorded)? } else { first };
        let mut found = session.found;
        found.left = whole.memory().cloned();
        found.saw_all_races = found.left.is_some() && !races.is_empty();
        found.gap = match whole.trouble() {
            Some(_) if session.left.is_zero() => Some(format!(
                "it ran {} of the launch in its {} s; --oclgrind-time gives it more",
                if goes_on { "the first and last work-group, but not all" } else { "only part" },
                budget.as_secs_f64(),
            )),
            Some(trouble) => Some(format!("it did not finish the launch: {trouble}")),
            None => races.is_empty().then(|| "the launch has too much memory for its race detector".into()),
        };
        report::drop_consequences(&mut found.reports);
        Ok(found)
    }
}

struct Session<'a> {
    bench: Bench<'a>,
    /// The rest of the budget.
    left: Duration,
    found: Examined,
}

impl Session<'_> {
    /// Runs the launch with these build options and switches, and takes in what Oclgrind says.
    fn pass(&mut self, options: &str, switches: &[&str], variation: Variation) -> Result<Trial, Error> {
        let (mut bench, started, mut lines) = (self.bench.with_options(options), Instant::now(), Vec::new());
        // With one thread, work-groups run in one order, so the same report comes first each time.
        let is_short = self.bench.specimen.items() <= SMALL || switches.contains(&QUICK);
        let switches = switches.iter().chain(is_short.then_some(&"OCLGRIND_NUM_THREADS"));
        bench.runner.environment.extend(switches.map(|name| (name.into(), "1".into())));
        let trials = bench.run_watched(&[variation], &mut |event| {
            if let Event::Said(line) = event
                && lines.len() < MOST_LINES
            {
                lines.push(line.lossy().into_owned());
            }
            match lines.last() {
                Some(line) if line.contains("suppressing further errors") => {
                    ControlFlow::Break("it gave all the reports that it will")
                }
                _ if started.elapsed() > self.left => ControlFlow::Break("its time is up"),
                _ => ControlFlow::Continue(()),
            }
        });
        self.left = self.left.saturating_sub(started.elapsed());
        let mut trial = match trials {
            // The simulator is only a witness, so its own death ends nothing else.
            Err(Error::Replay(error)) => Trial::NotRun(error.to_string()),
            trials => trials?.remove(0),
        };
        for message in report::messages(&lines, self.bench.specimen) {
            let (list, report) = match message {
                Message::Report(report) if report.cause == Cause::Uninitialised => (&mut self.found.doubts, report),
                Message::Report(report) => (&mut self.found.reports, report),
                Message::Remark(remark) => {
                    self.found.remarks.extend(Some(remark).filter(|it| !self.found.remarks.contains(it)));
                    continue;
                }
                Message::GaveUp(reason) => {
                    trial = Trial::NotRun(reason);
                    continue;
                }
            };
            if list.iter().all(|known| (&known.message, &known.line) != (&report.message, &report.line)) {
                list.push(report);
            }
        }
        Ok(trial)
    }

    /// Its variables start as zeros. A doubt about them is confirmed if the results change when they start otherwise.
    fn seek_uninitialised(&mut self, quick: &[&str], minds_untouched: bool, zeroed: &Memory) -> Result<(), Error> {
        let variation = if minds_untouched { Variation::Unstored } else { Variation::AsRecorded };
        // Only the first run's reports of other kinds count: these runs start from other values.
        let known = self.found.reports.len();
        let switches = [quick, &["OCLGRIND_UNINITIALIZED"]].concat();
        self.pass("", &switches, variation)?;
        if !self.found.doubts.is_empty() {
            let doubts = std::mem::take(&mut self.found.doubts);
            let patterned = self.pass("-ftrivial-auto-var-init=pattern", &switches, Variation::AsRecorded)?;
            self.found.local_doubts = std::mem::replace(&mut self.found.doubts, doubts);
            self.found.local_doubts.retain(|doubt| doubt.is_scalar);
            self.found.reports.truncate(known);
            let (specimen, settings) = (self.bench.specimen, &self.bench.runner.settings);
            if let Some(difference) = patterned.memory().and_then(|it| specimen.change([zeroed, it], &[], settings)) {
                let mut confirmed = self.found.doubts.remove(0);
                let change = super::explanation::contrast(&difference);
                confirmed.detail = format!("; giving private variables another first value changes {change}");
                self.found.reports.push(confirmed);
            }
        }
        Ok(())
    }
}
