//! Decides whether a candidate still fails in the same way, and keeps the best one.

use super::{Error, Plan, Progress, Size, calls};
use crate::explain::{Cause, Oclgrind};
use crate::run::{self, Scope, rerecord};
use crate::trim::{self, Trimmed};
use clreplay_format::{Fact, Moment, Trace};
use clreplay_replay::suppress::Suppressions;
use clreplay_replay::{Finding, Runner, SeenIn, Verdict, interruption};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

/// How often a failure that comes and goes is given the chance to show.
const MOST_TRIES: usize = 12;

/// How long Oclgrind gets for one candidate.
const SIMULATION: Duration = Duration::from_secs(20);

/// Why no more candidates are tried.
pub(super) enum Halt {
    OutOfTime,
    Interrupted,
    Failed(Error),
}

impl From<run::Error> for Halt {
    fn from(error: run::Error) -> Self {
        match error {
            run::Error::Replay(clreplay_replay::Error::Interrupted) => Self::Interrupted,
            error => Self::Failed(error.into()),
        }
    }
}

impl From<trim::Error> for Halt {
    fn from(error: trim::Error) -> Self {
        Self::Failed(error.into())
    }
}

impl From<std::io::Error> for Halt {
    fn from(error: std::io::Error) -> Self {
        Self::Failed(error.into())
    }
}

/// A failed build's errors, without their places.
fn complaints(finding: &Finding) -> Vec<String> {
    let lines = finding.log.iter().filter(|_| finding.verdict == Verdict::Error).flat_map(|log| log.lines());
    let is_place = |word: &&str| word.contains(|c: char| c.is_ascii_digit()) && word.contains(':');
    let placeless = |line: &str| line.split_whitespace().filter(|word| !is_place(word)).collect::<Vec<_>>().join(" ");
    lines.filter(|line| line.contains("error:")).map(placeless).collect()
}

/// Any broken source fails with one status, so a build must also keep its first error, and gain none.
fn is_same_failure(original: &Finding, found: &Finding) -> bool {
    let kind = |it: &Finding| (it.verdict, it.function.clone(), it.kernel.clone(), it.code, it.signal);
    let (then, now) = (complaints(original), complaints(found));
    kind(original) == kind(found) && then.first() == now.first() && now.iter().all(|error| then.contains(error))
}

pub(super) struct Oracle<'a> {
    /// The trace whose blobs the candidates use.
    pub base: &'a Trace,
    pub runner: Runner,
    /// The failure, under its number in `base`.
    pub failure: Finding,
    pub stage: &'static str,
    reference: Option<Runner>,
    /// Whether candidates differ from the recording in more than which calls they have.
    is_changing: bool,
    /// Oclgrind, with the kinds of undefined behaviour that it found before anything was changed.
    referee: Option<(Oclgrind, Vec<Cause>)>,
    /// How many runs a candidate gets.
    tries: usize,
    tried: u64,
    best: (Trace, Finding),
    /// The suppressions, with the call numbers of `base`. The runners have those of the best trace.
    suppressions: Suppressions,
    size: Size,
    deadline: Instant,
    show: &'a mut dyn FnMut(Progress),
}

impl<'a> Oracle<'a> {
    /// `runs` is how many it took for the failure to show.
    pub(super) fn new(
        base: &'a Trace,
        plan: Plan,
        failure: Finding,
        runs: usize,
        deadline: Instant,
        show: &'a mut dyn FnMut(Progress),
    ) -> Result<Self, Error> {
        let best = calls::up_to(base, failure.last_call())?;
        Ok(Self {
            base,
            runner: plan.rig.clone(),
            stage: "calls",
            reference: plan.reference.cloned(),
            is_changing: false,
            referee: None,
            tries: if runs > 1 { MOST_TRIES } else { 1 },
            tried: 0,
            size: Size::of(&best),
            best: (best, failure.clone()),
            suppressions: plan.rig.suppressions().clone(),
            failure,
            deadline,
            show,
        })
    }

    pub(super) fn tried(&self) -> u64 {
        self.tried
    }

    pub(super) fn has_referee(&self) -> bool {
        self.referee.is_some()
    }

    /// The failure in one run of a trace, if it is the same one, and shows on the device.
    fn shows_in(&self, trace: &Trace) -> Result<Option<Finding>, run::Error> {
        let runner = self.runner.clone().measuring_on(self.reference.as_ref().unwrap_or(&self.runner));
        let outcome = run::bisect(trace, &runner, Scope::default(), &mut |_| ())?;
        let is_same = |it: &&Finding| it.seen_in != Some(SeenIn::Recording) && is_same_failure(&self.failure, it);
        let mut candidates = outcome.findings.iter().filter(|it| self.failure.handled || !it.handled);
        Ok(candidates.find(is_same).cloned())
    }

    /// Gives the runners these suppressions, which suit the trace that is run next.
    fn suppress(&mut self, suppressions: Suppressions) {
        self.reference = self.reference.take().map(|runner| runner.with_suppressions(suppressions.clone()));
        self.runner = self.runner.clone().with_suppressions(suppressions);
    }

    fn renumber_for(&mut self, candidate: &Trimmed) {
        self.suppress(self.suppressions.renumbered(candidate.calls.iter().map(|call| call.index)));
    }

    /// Runs the best trace a few more times, to learn whether the failure shows only sometimes.
    pub(super) fn calibrate(&mut self) -> Result<(), Halt> {
        let started = Instant::now();
        for _ in 0..5 {
            if self.tries > 1 || started.elapsed() > Duration::from_secs(10) {
                break;
            }
            self.check_time()?;
            self.tries = if self.shows_in(&self.best.0)?.is_some() { 1 } else { MOST_TRIES };
        }
        Ok(())
    }

    pub(super) fn check_time(&self) -> Result<(), Halt> {
        match interruption().load(Ordering::Relaxed) {
            true => Err(Halt::Interrupted),
            false if Instant::now() > self.deadline => Err(Halt::OutOfTime),
            false => Ok(()),
        }
    }

    /// From here on recorded outputs mean nothing, and a candidate must be no less sound than the original.
    pub(super) fn begin_changes(&mut self, kept: &mut Trimmed, notes: &mut Vec<String>) -> Result<(), Halt> {
        for call in &mut kept.calls {
            call.facts.retain(|(_, fact)| match fact {
                Fact::Snapshot(snapshot) => matches!(snapshot.moment, Moment::Given | Moment::Effect),
                fact => !matches!(fact, Fact::Download(_) | Fact::Printed(_)),
            });
        }
        let unchanged = kept.to_trace(self.base, "reduced")?;
        if let Some(reference) = self.reference.as_ref().filter(|_| self.failure.verdict != Verdict::Differs)
            && !runs_on(reference, &unchanged)?
        {
            notes.push("the reference device fails too, so the cut source need not build there".into());
            self.reference = None;
        }
        self.is_changing = true;
        Ok(())
    }

    /// From here on Oclgrind must find no new kind of undefined behaviour in a candidate.
    pub(super) fn call_referee(&mut self, kept: &Trimmed, notes: &mut Vec<String>) -> Result<(), Halt> {
        if self.failure.kernel.is_some() {
            let unchanged = kept.to_trace(self.base, "reduced")?;
            if let Some(oclgrind) = Oclgrind::find(&self.runner.settings) {
                self.referee = oclgrind.faults(&unchanged, SIMULATION).map(|known| (oclgrind, known));
            }
            if self.referee.is_none() {
                notes.push("cuts may have brought in undefined behaviour: Oclgrind (Debian `oclgrind`) is not installed, or cannot run this kernel".into());
            }
        }
        Ok(())
    }

    /// The user's edits and options are in the candidates from now on.
    pub(super) fn forget_edits(&mut self) {
        for runner in [Some(&mut self.runner), self.reference.as_mut()].into_iter().flatten() {
            (runner.settings.edits, runner.settings.build_options) = Default::default();
        }
    }

    pub(super) fn accepts(&mut self, candidate: &Trimmed) -> Result<bool, Halt> {
        let of_best = self.runner.suppressions().clone();
        self.renumber_for(candidate);
        let accepted = self.try_candidate(candidate);
        if !matches!(accepted, Ok(true)) {
            self.suppress(of_best);
        }
        accepted
    }

    fn try_candidate(&mut self, candidate: &Trimmed) -> Result<bool, Halt> {
        self.check_time()?;
        self.tried += 1;
        (self.show)(Progress { stage: self.stage, tried: self.tried, best: self.size });
        let mut trace = candidate.to_trace(self.base, "reduced")?;
        let reference = self.reference.as_ref().filter(|_| self.is_changing);
        if let Some(reference) = reference.filter(|_| self.failure.verdict == Verdict::Differs) {
            let (recorded, None) = rerecord(&trace, &self.impatient(reference), &mut |_| ())? else { return Ok(false) };
            trace = recorded;
        }
        let mut runs = (0..self.tries).map(|_| self.check_time().and_then(|()| Ok(self.shows_in(&trace)?)));
        let Some(finding) = runs.find_map(Result::transpose).transpose()? else { return Ok(false) };
        if let Some(reference) = reference {
            // A result that the reference does not repeat is no result.
            let is_sound = match self.failure.verdict {
                Verdict::Differs => {
                    let outcome = run::bisect(&trace, reference, Scope::default(), &mut |_| ())?;
                    outcome.unhandled().is_none() && !outcome.is_lacking()
                }
                _ => runs_on(&self.impatient(reference), &trace)?,
            };
            if !is_sound {
                return Ok(false);
            }
        }
        if let Some((oclgrind, known)) = &self.referee
            && !oclgrind.faults(&trace, SIMULATION).is_some_and(|found| found.iter().all(|cause| known.contains(cause)))
        {
            return Ok(false);
        }
        self.size = Size::of(&trace);
        self.best = (trace, finding);
        Ok(true)
    }

    /// A cut can make a loop endless, and that candidate should not use up the budget.
    fn impatient(&self, runner: &Runner) -> Runner {
        let mut runner = runner.clone();
        runner.settings.timeout = runner.settings.timeout.min(self.runner.settings.timeout);
        runner
    }

    /// Allows a candidate's calls ten times as long as a whole run of the original took.
    pub(super) fn limit_calls_to(&mut self, run: Duration) {
        if self.failure.verdict != Verdict::Hang {
            self.runner.settings.timeout = self.runner.settings.timeout.min((run * 10).max(Duration::from_secs(5)));
        }
    }

    /// The best trace. For a crash, hang or error, it is recorded afresh, so that it holds the failure.
    pub(super) fn finish(self, notes: &mut Vec<String>) -> Result<(Trace, Finding), Error> {
        if self.tries > 1 {
            notes.push(format!("the failure shows only sometimes, so each candidate got up to {} runs", self.tries));
        }
        // A second interruption ends this too.
        interruption().store(false, Ordering::Relaxed);
        for _ in 0..if self.failure.verdict == Verdict::Differs { 0 } else { 3 * self.tries } {
            let Ok((fresh, stopped)) = rerecord(&self.best.0, &self.runner, &mut |_| ()) else { break };
            let failed = || fresh.call(self.best.1.call).ok().flatten().and_then(|call| call.failure());
            let is_same = |finding: Finding| is_same_failure(&self.failure, &finding);
            if stopped.map_or_else(|| failed().is_some(), is_same) {
                return Ok((fresh, Finding { seen_in: Some(SeenIn::Both), ..self.best.1 }));
            }
        }
        Ok(self.best)
    }
}

/// Whether nothing goes wrong on a device, whatever went wrong in the recording.
fn runs_on(runner: &Runner, trace: &Trace) -> Result<bool, run::Error> {
    let outcome = run::bisect(trace, runner, Scope::default(), &mut |_| ())?;
    Ok(outcome.unhandled().is_none_or(|finding| finding.seen_in == Some(SeenIn::Recording)))
}
