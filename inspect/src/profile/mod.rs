//! Times a trace's launches, transfers and builds on a device, and says what got slower.
//!
//! A **round** is one timed pass over the trace on each **side**: this device and, if there is one, the reference device
//! or the unedited programs. Each pass has a worker of its own, so what differs between processes counts as noise.

mod change;
mod figures;
mod recorded;
mod rounds;
mod series;
mod side;
mod table;

pub use change::Change;
pub use figures::{BuildTime, Figures, KernelTime, LaunchTime, Time, TransferTime};

use crate::run::{self, RunOutcome, Scope, Watcher};
use clreplay_format::Trace;
use clreplay_model::reasons::ProfileNote;
use clreplay_replay::{Note, Runner, Verdict};
use recorded::RecordedTimes;
use rounds::Rounds;
use serde::Serialize;
use series::Series;
use side::Side;
use std::time::Duration;

/// The ratio from which a kernel is named by default, where the other side is timed in turn with this one.
const THRESHOLD: f64 = 1.1;

/// The same against the recording, which is one run, made at another time.
const RECORDED_THRESHOLD: f64 = 2.0;

/// With less than this share of the CPU free, the profile says so.
const BUSY: f64 = 0.8;

/// Upper bounds show nothing if every kernel takes less than this share of its own.
const TIGHT_BOUND: f64 = 0.25;

/// Why there is no profile.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A threshold was given, and no baseline.
    #[error(
        "--slower-than needs times to compare with, and the trace has none: give --reference DEVICE, or capture again \
         with --device-times"
    )]
    NoBaseline,
    /// The trace could not be run.
    #[error(transparent)]
    Run(#[from] run::Error),
}

/// What to compare with, and for how long to measure.
#[derive(Clone, Copy, Default)]
#[non_exhaustive]
pub struct Plan<'a> {
    /// A device whose times are the baseline.
    pub reference: Option<&'a Runner>,
    /// The ratio from which a kernel counts as slower, in place of the default.
    pub slower_than: Option<f64>,
    /// After this time, no more rounds are made than the figures need.
    pub budget: Duration,
}

/// What the times are compared with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Baseline {
    /// Another device.
    Reference,
    /// The same device, with the programs as they were recorded.
    Unedited,
    /// The times in the trace.
    Recording,
}

/// What came of timing a trace.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Profile {
    /// What was skipped and adapted on this device. With a finding, the trace could not be timed.
    pub run: RunOutcome,
    /// The same on the other side, if there is one.
    pub other_run: Option<RunOutcome>,
    /// What the times are compared with.
    pub baseline: Option<Baseline>,
    /// The ratio from which a kernel counts as slower.
    pub threshold: f64,
    /// The figures. There are none if a call failed on either side.
    pub figures: Figures,
    /// The time of all launches. It has a baseline only if every kernel has.
    pub total: Time,
    /// How that compares with the other side, by any amount.
    pub total_change: Option<Change>,
    /// How many rounds were timed.
    pub rounds: usize,
    /// Whether the figures were steady by then.
    pub is_steady: bool,
    /// Whether the times are the host's, since a driver's timestamps cannot be used.
    pub by_host_clock: bool,
    /// What `bisect` says of the edited programs, if there are any.
    pub edit: Option<RunOutcome>,
    /// Whether its results differ only by more rounding than the unedited programs have.
    pub is_edit_less_precise: bool,
    /// What the figures must be read with.
    pub notes: Vec<Note>,
}

/// Times a trace on the runner's device. `on_round` is told of each round as it starts, and of the warm-up as 0.
pub fn profile(
    trace: &Trace,
    runner: &Runner,
    plan: Plan,
    on_round: &dyn Fn(usize),
    watcher: Watcher,
) -> Result<Profile, Error> {
    let unedited = unedited(runner);
    // The reference has the edits too, so on the same device it would be the edit's own baseline.
    let reference = plan.reference.filter(|it| unedited.is_none() || !it.target.is(&runner.target));
    let other = reference.or(unedited.as_ref());
    let mut recorded = match other {
        Some(_) => RecordedTimes::default(),
        None => RecordedTimes::of(trace).map_err(run::Error::from)?,
    };
    let uses_waits = other.is_none() && plan.slower_than.is_some();
    if uses_waits {
        recorded.add_waits(trace).map_err(run::Error::from)?;
    }
    let (baseline, threshold) = match other {
        Some(_) if reference.is_some() => (Some(Baseline::Reference), THRESHOLD),
        Some(_) => (Some(Baseline::Unedited), THRESHOLD),
        None if recorded.is_empty() && plan.slower_than.is_some() => return Err(Error::NoBaseline),
        None => ((!recorded.is_empty()).then_some(Baseline::Recording), RECORDED_THRESHOLD),
    };
    let threshold = plan.slower_than.unwrap_or(threshold);
    let mut rounds = Rounds::new(trace, Side::new(runner.clone()), other.cloned().map(Side::new), recorded, threshold);
    (rounds.uses_waits, rounds.seeks_speed_up) = (uses_waits, baseline == Some(Baseline::Unedited));
    let mut profile = Profile { baseline, threshold, ..Profile::default() };
    if rounds.run(plan.budget, on_round, watcher)? {
        profile.add_figures(trace, &rounds);
        profile.add_notes(&rounds);
        // This comes last, since `bisect` gives the runner the builds that earlier commands have cached.
        if let Some(unedited) = &unedited {
            profile.check_edit(trace, runner, unedited, watcher)?;
        }
    }
    (profile.run, profile.other_run) = (rounds.here.outcome, rounds.other.map(|side| side.outcome));
    Ok(profile)
}

/// The same device without the runner's edits and added build options, if it has any.
fn unedited(runner: &Runner) -> Option<Runner> {
    let mut unedited = runner.clone().caching_builds_like(runner);
    let (edits, options) = (&mut unedited.settings.edits, &mut unedited.settings.build_options);
    let is_edited = !std::mem::take(edits).is_empty() | !std::mem::take(options).is_empty();
    is_edited.then_some(unedited)
}

impl Profile {
    /// The kernels that got slower, beyond the noise.
    pub fn slower(&self) -> impl Iterator<Item = &KernelTime> {
        self.figures.kernels.iter().filter(|kernel| kernel.change == Some(Change::Slower))
    }

    fn add_figures(&mut self, trace: &Trace, rounds: &Rounds) {
        for (subject, row) in &rounds.here.table.rows {
            self.figures.add(subject, row, rounds.other_row(subject, row), rounds.compare(subject, row));
        }
        // The unedited programs share this device's cache, so their first builds did not find it empty.
        let reference = rounds.other.as_ref().filter(|_| self.baseline == Some(Baseline::Reference));
        self.figures.complete(trace, &rounds.here, reference);

        fn all_launches(side: &Side) -> Series<'_> {
            Series(side.table.kernels().flat_map(|(_, row)| row.series().0).collect())
        }
        let (here, kernels) = (all_launches(&rounds.here), &self.figures.kernels);
        let reference_seconds: Option<f64> = kernels.iter().map(|kernel| kernel.time.reference_seconds).sum();
        self.total = Time::new(&here, reference_seconds.filter(|_| !kernels.is_empty()));
        let other = rounds.other.as_ref().filter(|_| reference_seconds.is_some()).map(all_launches);
        self.total_change = other.and_then(|other| change::with_other_side(&here, &other, 1.0)).map(|it| it.change);
        (self.rounds, self.is_steady) = (rounds.count, rounds.is_steady());
        self.by_host_clock = rounds.host_clock.is_some();
    }

    fn add_notes(&mut self, rounds: &Rounds) {
        let launches = |is_counted: fn(&LaunchTime) -> bool| -> u64 {
            self.figures.launches.iter().filter(|it| is_counted(it)).map(|it| it.count).sum()
        };
        let (all, compared) = (launches(|_| true), launches(|it| it.time.reference_seconds.is_some()));
        let (is_recording, free) = (self.baseline == Some(Baseline::Recording), rounds.free_share());
        let is_uncomparable = is_recording && self.by_host_clock && compared == 0;
        let ratios = Vec::from_iter(rounds.here.table.kernels().filter_map(|(kernel, row)| {
            Some((rounds.compare(kernel, row)?.ratio, rounds.recorded.is_upper_bound(kernel)))
        }));
        let has_bounds = ratios.iter().any(|(_, is_bound)| *is_bound);
        let shows_nothing = ratios.iter().all(|(ratio, is_bound)| *is_bound && *ratio < TIGHT_BOUND);
        let notes = [
            (is_uncomparable, ProfileNote::RecordedNotComparable),
            (is_recording && !is_uncomparable && compared < all, ProfileNote::PartlyRecorded(compared, all)),
            (has_bounds && !shows_nothing, ProfileNote::RecordedWaits),
            (has_bounds && shows_nothing, ProfileNote::RecordedWaitsTooLong),
            (rounds.sides().any(|side| side.runner.target.is_oclgrind()), ProfileNote::Simulated),
            (!self.is_steady, ProfileNote::NotSteady(self.rounds)),
            (free < BUSY, ProfileNote::Busy((100.0 * (1.0 - free)) as u32)),
            (!rounds.here.runner.settings.sandbox && !self.figures.builds.is_empty(), ProfileNote::OwnCache),
        ];
        self.notes.extend(rounds.host_clock.clone());
        self.notes.extend(notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| Note::new(None, note)));
        self.baseline.take_if(|_| is_recording && shows_nothing);
    }

    /// An edit is right if it gives the recorded results or, where the unedited programs do not give those on this
    /// device, theirs. Only their rounding is allowed for, or a careless edit would widen its own allowance.
    fn check_edit(
        &mut self,
        trace: &Trace,
        edited: &Runner,
        unedited: &Runner,
        watcher: Watcher,
    ) -> Result<(), run::Error> {
        let mut outcome = run::bisect(trace, edited, Scope::default(), watcher)?;
        if outcome.unhandled().is_some()
            && run::bisect(trace, unedited, Scope::default(), watcher)?.unhandled().is_some()
        {
            outcome = run::bisect(trace, edited, Scope { reference: Some(unedited), ..Scope::default() }, watcher)?;
            self.notes.push(Note::new(None, ProfileNote::ComparedWithUnedited));
        } else if outcome.unhandled().is_none() && (outcome.rounded > 0 || !outcome.unstable.is_empty()) {
            outcome = run::bisect(trace, &edited.clone().measuring_on(unedited), Scope::default(), watcher)?;
            self.is_edit_less_precise = outcome.unhandled().is_some_and(|it| it.verdict == Verdict::Differs);
            self.notes.extend(self.is_edit_less_precise.then(|| Note::new(None, ProfileNote::LessPrecise)));
        }
        self.edit = Some(outcome);
        Ok(())
    }
}
