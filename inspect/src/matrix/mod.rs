//! Bisects a trace on many devices, and says which of them disagree with the majority.
//!
//! 1. Each device is compared with the recording (`schedule`, `device_run`).
//! 2. At a call where some go another way, those with other values are compared with each other (`agreement`).
//! 3. Each driver votes for the groups that its devices are in (`votes`).

mod agreement;
mod device_run;
mod disagreement;
mod rows;
mod schedule;
mod versions;
mod votes;
mod wording;

pub(crate) use agreement::{gives_results_of, shares_a_change};
pub use disagreement::Disagreement;
pub use rows::{Cell, Row};
pub use wording::{OUTLIER_CAVEAT, column_name};

use crate::run::{Error, RunOutcome};
use clreplay_format::{CallIndex, Trace};
use clreplay_replay::{Event, Finding, Runner};
use std::collections::BTreeSet;
use std::time::Duration;

/// How many rows a table has before those that agree are only counted.
const MAX_ROWS: usize = 30;

/// Sees the events of every run, with the position of the run's device.
pub type Watcher<'a> = &'a (dyn Fn(usize, &Event) + Sync);

/// What several devices do with one trace. A device is known by its position among the runners.
#[derive(Debug)]
#[non_exhaustive]
pub struct Matrix {
    /// What `bisect --all` finds on each device, or why that could not be run.
    pub outcomes: Vec<Result<RunOutcome, String>>,
    /// How long that took on each.
    pub times: Vec<Duration>,
    /// Each kernel that is compared, and each other function with a finding, by its first call.
    pub rows: Vec<Row>,
    /// The calls at which the devices and the recording do not all agree, in order. Those at which one kernel parts
    /// them in the same way make one entry.
    pub disagreements: Vec<Disagreement>,
}

impl Matrix {
    /// Runs the trace on each runner, at the same time where their devices do not compete.
    pub fn run(trace: &Trace, runners: &[&Runner], watcher: Watcher) -> Result<Self, Error> {
        Self::run_until(trace, runners, None, watcher)
    }

    /// The same for the calls up to `until`.
    pub(crate) fn run_until(
        trace: &Trace,
        runners: &[&Runner],
        until: Option<CallIndex>,
        watcher: Watcher,
    ) -> Result<Self, Error> {
        let run = |at: usize| device_run::DeviceRun::new(trace, runners[at], until, &mut |event| watcher(at, event));
        let mut runs = schedule::each(runners, run)?.into_iter().collect::<Result<Vec<_>, _>>()?;
        let disagreements = disagreement::find(trace, runners, &mut runs)?;
        let rows = rows::of(trace, &runs, until, &disagreements);
        let (outcomes, times) = runs.into_iter().map(|run| (run.outcome, run.time)).unzip();
        Ok(Self { outcomes, times, rows, disagreements })
    }

    /// The devices that disagree with a majority at any call.
    pub fn outliers(&self) -> BTreeSet<usize> {
        self.disagreements.iter().flat_map(Disagreement::outliers).collect()
    }

    /// Whether the recording does.
    pub fn is_recording_outlier(&self) -> bool {
        self.disagreements.iter().any(Disagreement::is_recording_outlier)
    }

    /// Whether a device has findings, and the majority is on its side in each of them.
    pub fn is_cleared(&self, device: usize) -> bool {
        let Ok(outcome) = &self.outcomes[device] else { return false };
        let upheld = self.disagreements.iter().filter(|it| it.references().contains(&device));
        let upheld = BTreeSet::from_iter(upheld.flat_map(|it| &it.calls));
        let is_upheld = |finding: &Finding| upheld.contains(&finding.call);
        !outcome.findings.is_empty() && !outcome.is_lacking() && outcome.findings.iter().all(is_upheld)
    }

    /// The rows to show, with how many are left out: those that are the same everywhere, once the table is long.
    pub fn shown_rows(&self) -> (Vec<&Row>, usize) {
        let mut room = MAX_ROWS.saturating_sub(self.rows.iter().filter(|row| !row.is_same_everywhere()).count());
        let mut has_room = || room.checked_sub(1).inspect(|left| room = *left).is_some();
        let shown = Vec::from_iter(self.rows.iter().filter(|row| !row.is_same_everywhere() || has_room()));
        let left_out = self.rows.len() - shown.len();
        (shown, left_out)
    }

    /// The disagreement to look into: the first with a majority, or else the first.
    pub fn preferred(&self) -> Option<&Disagreement> {
        self.disagreements.iter().find(|it| it.has_majority()).or(self.disagreements.first())
    }
}
