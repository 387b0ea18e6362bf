//! Repeats the trace on each side in turn, until the times are steady and each suspected slowdown is decided.

use super::change::{self, Change, Comparison};
use super::recorded::RecordedTimes;
use super::series::{ROUNDS_TO_BE_SURE, Series, median};
use super::side::{Side, Stop};
use super::table::Row;
use crate::run::{Error, Watcher};
use clreplay_format::Trace;
use clreplay_replay::Note;
use clreplay_replay::timing::{Subject, Timing};
use std::time::{Duration, Instant};

/// How many rounds are made even if the budget is spent.
const MIN_ROUNDS: usize = 3;

/// How many are made at most.
const MAX_ROUNDS: usize = 50;

/// How many times the budget may be spent to decide whether a kernel is slower.
const SUSPECT_BUDGETS: f64 = 4.0;

/// A kernel with less than this share of the time need not be steady.
const MINOR_SHARE: f64 = 0.02;

pub(super) struct Rounds<'a> {
    trace: &'a Trace,
    pub here: Side,
    pub other: Option<Side>,
    /// The baseline, if there is no other side.
    pub recorded: RecordedTimes,
    /// From which ratio on a kernel counts as slower.
    threshold: f64,
    /// Whether the capture's waits stand in for recorded device times that are missing or cannot be used.
    pub uses_waits: bool,
    /// Whether there must be enough rounds to show a speed-up too.
    pub seeks_speed_up: bool,
    pub count: usize,
    /// Present if the host's clock is used, with the reason.
    pub host_clock: Option<Note>,
}

impl<'a> Rounds<'a> {
    pub fn new(trace: &'a Trace, here: Side, other: Option<Side>, recorded: RecordedTimes, threshold: f64) -> Self {
        let (uses_waits, seeks_speed_up, count, host_clock) = Default::default();
        Self { trace, here, other, recorded, threshold, uses_waits, seeks_speed_up, count, host_clock }
    }

    pub fn sides(&self) -> impl Iterator<Item = &Side> {
        [&self.here].into_iter().chain(&self.other)
    }

    /// Says whether the rounds came to their end. If not, one side's outcome has a finding.
    pub fn run(&mut self, budget: Duration, on_round: &dyn Fn(usize), watcher: Watcher) -> Result<bool, Error> {
        loop {
            match self.run_with_one_clock(budget, on_round, watcher) {
                Ok(()) => return Ok(true),
                Err(Stop::Failure) => return Ok(false),
                Err(Stop::Error(error)) => return Err(error),
                Err(Stop::BadTimestamps(note)) if self.host_clock.is_some() => {
                    return Err(clreplay_replay::Error::Worker(note.reason).into());
                }
                // Times compare only with those of the same kind of clock.
                Err(Stop::BadTimestamps(note)) => {
                    (self.host_clock, self.recorded) = (Some(note), Default::default());
                    if self.uses_waits {
                        self.recorded.add_waits(self.trace)?;
                    }
                }
            }
        }
    }

    fn run_with_one_clock(&mut self, budget: Duration, on_round: &dyn Fn(usize), watcher: Watcher) -> Result<(), Stop> {
        let mut timing = Timing::default();
        (timing.by_host_clock, timing.measures_load) = (self.host_clock.is_some(), !self.recorded.is_empty());
        self.count = 0;
        on_round(0);
        for side in [&mut self.here].into_iter().chain(&mut self.other) {
            side.warm_up(self.trace, timing, watcher)?;
        }
        // Reading inputs changes what the device's caches hold, so it is done only if needed, and then on both sides.
        timing.restores_inputs = self.sides().any(|side| side.had_other_inputs);
        let started = Instant::now();
        while self.wants_another(started.elapsed().div_duration_f64(budget)) {
            on_round(self.count + 1);
            let mut sides = Vec::from_iter([&mut self.here].into_iter().chain(&mut self.other));
            if self.count % 2 == 1 {
                sides.reverse();
            }
            sides.into_iter().try_for_each(|side| side.round(self.trace, timing, &self.recorded, watcher))?;
            self.count += 1;
        }
        Ok(())
    }

    /// `spent` is the share of the budget that the rounds have taken.
    fn wants_another(&self, spent: f64) -> bool {
        let has_suspect = || {
            let mut compared = self.here.table.kernels().filter_map(|(subject, row)| self.compare(subject, row));
            compared.any(|it| it.change == Change::Unclear)
        };
        match self.count {
            ..MIN_ROUNDS => true,
            MIN_ROUNDS..ROUNDS_TO_BE_SURE => spent < 1.0 || self.seeks_speed_up || has_suspect(),
            ROUNDS_TO_BE_SURE..MAX_ROUNDS => {
                (spent < SUSPECT_BUDGETS && has_suspect()) || (spent < 1.0 && !self.is_steady())
            }
            _ => false,
        }
    }

    /// Whether every kernel that matters has steady times, on each side.
    pub fn is_steady(&self) -> bool {
        self.sides().all(|side| {
            let all = Vec::from_iter(side.table.kernels().map(|(_, row)| row.series()));
            let total: f64 = all.iter().map(Series::seconds).sum();
            all.iter().all(|series| series.seconds() < MINOR_SHARE * total || series.is_steady())
        })
    }

    /// The share of the CPU that the rounds had. It is 1 where that was not measured.
    pub fn free_share(&self) -> f64 {
        if self.here.free_shares.is_empty() { 1.0 } else { median(self.here.free_shares.iter().copied()) }
    }

    /// The same calls on the other side.
    pub fn other_row(&self, subject: &Subject, row: &Row) -> Option<&Row> {
        let other = self.other.as_ref()?.table.rows.get(subject)?;
        (other.count == row.count || matches!(subject, Subject::Build(_))).then_some(other)
    }

    pub fn compare(&self, subject: &Subject, row: &Row) -> Option<Comparison> {
        match self.other_row(subject, row) {
            Some(other) => change::with_other_side(&row.series(), &other.series(), self.threshold),
            None => {
                // A time that is below an upper bound shows neither a speed-up nor that load has cost nothing.
                let is_exact = |subject| !self.recorded.is_upper_bound(subject);
                let others = self.here.table.kernels().filter(|(other, _)| *other != subject && is_exact(other));
                let cores = self.here.runner.target.device.info.number(opencl_sys::CL_DEVICE_MAX_COMPUTE_UNITS);
                let load = (self.free_share(), cores.unwrap_or(1).max(1) as f64);
                let mut compared = change::with_recording(row, others.map(|(_, row)| row), load, self.threshold)?;
                if compared.change == Change::Faster && !is_exact(subject) {
                    compared.change = Change::Same;
                }
                Some(compared)
            }
        }
    }
}
