//! Runs the timed passes of one device, or of one version of the programs.

use super::recorded::RecordedTimes;
use super::table::Table;
use crate::run::{Error, RunOutcome, Watcher};
use clreplay_format::{CallIndex, Trace};
use clreplay_model::reasons::ProfileNote;
use clreplay_replay::timing::{Report, Subject, Timing};
use clreplay_replay::{Event, Job, Mode, Note, Runner};
use rustc_hash::FxHashMap;

/// Why the rounds cannot go on as they are.
pub(super) enum Stop {
    /// A call failed on one side, whose outcome has the finding.
    Failure,
    /// Only the host's clock can be used, as the note says.
    BadTimestamps(Note),
    Error(Error),
}

impl<E: Into<Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Error(error.into())
    }
}

pub(super) struct Side {
    pub runner: Runner,
    pub table: Table,
    /// What the warm-up skipped and adapted, or what went wrong in the pass that failed.
    pub outcome: RunOutcome,
    /// The seconds of each build when it was first made, before the driver's cache held it.
    pub first_builds: FxHashMap<CallIndex, f64>,
    /// Whether any command needed its recorded inputs restored.
    pub had_other_inputs: bool,
    /// The share of the CPU that was free, after each round in which that was measured.
    pub free_shares: Vec<f64>,
}

impl Side {
    pub fn new(runner: Runner) -> Self {
        let (table, outcome, first_builds, had_other_inputs, free_shares) = Default::default();
        Self { runner, table, outcome, first_builds, had_other_inputs, free_shares }
    }

    /// A pass whose times do not count. It fills the driver's cache, and shows a failure at the command that causes it.
    pub fn warm_up(&mut self, trace: &Trace, mut timing: Timing, watcher: Watcher) -> Result<(), Stop> {
        (timing.waits, timing.restores_inputs, timing.measures_load) = (true, true, false);
        let (mut table, mut builds, mut had_other_inputs) = (Table::default(), FxHashMap::default(), false);
        let ran = self.pass(trace, timing, watcher, |report| match report {
            Report::Times(subject, times) => {
                if let Subject::Build(call) = subject {
                    *builds.entry(call).or_default() += times.iter().map(|it| it.nanoseconds as f64 / 1e9).sum::<f64>();
                }
                table.count(subject, &times);
            }
            Report::InputsRestored => had_other_inputs = true,
            _ => {}
        });
        if self.first_builds.is_empty() {
            self.first_builds = builds;
        }
        (self.outcome, self.table, self.had_other_inputs) = (ran?, table, had_other_inputs);
        Ok(())
    }

    /// A pass whose times count.
    pub fn round(
        &mut self,
        trace: &Trace,
        timing: Timing,
        recorded: &RecordedTimes,
        watcher: Watcher,
    ) -> Result<(), Stop> {
        let (mut table, mut free_share) = (std::mem::take(&mut self.table), None);
        // The warm-up has shown what the driver says.
        let quiet = &mut |event: &Event| matches!(event, Event::Progress(_)).then(|| watcher(event)).unwrap_or(());
        let outcome = self.pass(trace, timing, quiet, |report| match report {
            Report::Times(subject, times) => table.add(&subject, &times, recorded),
            Report::FreeShare(share) => free_share = Some(share),
            _ => {}
        })?;
        if outcome.is_lacking() && !self.outcome.is_lacking() {
            self.outcome = outcome;
        }
        table.end_round().map_err(|call| {
            let message = format!("the kernel of call {call} ran a different number of times in two rounds");
            clreplay_replay::Error::Worker(message)
        })?;
        self.table = table;
        self.free_shares.extend(free_share);
        Ok(())
    }

    fn pass(
        &mut self,
        trace: &Trace,
        timing: Timing,
        watcher: Watcher,
        mut on_report: impl FnMut(Report),
    ) -> Result<RunOutcome, Stop> {
        let device = &self.runner.target.device;
        let (mut outcome, mut bad_timestamps) = (RunOutcome::new(device.clone(), &Job::new(Mode::Free)), None);
        let on_event = &mut |event| {
            watcher(&event);
            if !matches!(event, Event::Printed(..)) {
                outcome.add_event(event);
            }
        };
        let end = self.runner.run_timed(trace, timing, on_event, &mut |report| match report {
            Report::BadTimestamps(call, why) => {
                bad_timestamps = Some(Note::new(call, ProfileNote::HostClock(device.name().lossy().into(), why)))
            }
            report => on_report(report),
        })?;
        outcome.findings.extend(end.death);
        let outcome = outcome.concluded(trace);
        if !outcome.findings.is_empty() {
            self.outcome = outcome;
            return Err(Stop::Failure);
        }
        bad_timestamps.map_or(Ok(outcome), |note| Err(Stop::BadTimestamps(note)))
    }
}
