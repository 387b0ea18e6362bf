//! Keeps a reduction from bringing in undefined behaviour, or from losing the undefined behaviour that it is about.

use super::Error;
use crate::explain::{Cause, CheckedLaunch, Checker, Fault, FoundCause, distinct_launches};
use crate::isolated::RegionBytes;
use crate::trim;
use clreplay_format::Trace;
use clreplay_replay::Runner;
use std::ops::Range;
use std::time::{Duration, Instant};

/// How long a checker gets for one launch. A change can make a loop endless, so a candidate gets a few times what
/// the original took, within these bounds.
const TIME: Range<Duration> = Duration::from_secs(3)..Duration::from_secs(20);

pub(super) struct KernelChecks {
    checker: Checker,
    time: Duration,
    /// What it saw in each distinct launch, before the source or data were changed.
    original: Vec<CheckedLaunch>,
    kept: Option<KeptFault>,
}

struct KeptFault {
    fault: Fault,
    /// Whether the same work-items show it in every run.
    is_repeatable: bool,
    /// The launch's results, of which a candidate must compute some and change none. Then what remains of the kernel
    /// still does a part of its work, with the same addresses and conditions.
    results: Option<RegionBytes>,
}

impl KernelChecks {
    fn with(checker: Checker, trace: &Trace) -> Result<Self, Error> {
        let (mut checks, started) =
            (Self { checker, time: TIME.end, original: Vec::new(), kept: None }, Instant::now());
        checks.original = checks.check(trace)?;
        checks.time = (started.elapsed() * 4).clamp(TIME.start, TIME.end);
        Ok(checks)
    }

    /// `None` unless Oclgrind can run all of each kernel.
    pub fn new(trace: &Trace, runner: &Runner) -> Result<Option<Self>, Error> {
        let checks = Checker::oclgrind(runner).map(|checker| Self::with(checker, trace)).transpose()?;
        Ok(checks.filter(|checks| checks.original.iter().all(|launch| launch.is_whole)))
    }

    /// Checks that also require this cause of the trace's one launch. `None` if no checker sees it.
    pub fn keeping(cause: &FoundCause, trace: &Trace, runner: &Runner) -> Result<Option<Self>, Error> {
        let wanted = Fault::from(cause);
        for checker in Checker::oclgrind(runner).into_iter().chain([Checker::Device(runner.clone())]) {
            let checks = Self::with(checker, trace)?;
            let of_kind = faults(&checks.original).filter(|fault| fault.cause == wanted.cause && fault.line.is_some());
            // Checkers may name different lines of one race.
            let Some(fault) = of_kind.min_by_key(|fault| fault.line != wanted.line).cloned() else { continue };
            let is_repeatable = faults(&checks.check(trace)?).any(|again| *again == fault);
            return Ok(Some(Self { kept: Some(KeptFault { fault, is_repeatable, results: None }), ..checks }));
        }
        Ok(None)
    }

    /// Takes the results of this trace's launch as those to keep, if it has any and repeats them.
    pub fn fix_results(&mut self, trace: &Trace) -> Result<(), Error> {
        let run = || Ok::<_, Error>(self.check(trace)?.pop().and_then(|launch| launch.memory));
        let (first, second) = (run()?, run()?);
        let repeated = first.filter(|first| second.as_ref() == Some(first));
        if let Some(kept) = &mut self.kept {
            kept.results = repeated.filter(|[before, after]| before != after).map(|[_, after]| after);
        }
        Ok(())
    }

    fn check(&self, trace: &Trace) -> Result<Vec<CheckedLaunch>, Error> {
        let launches = distinct_launches(trace).map_err(trim::Error::from)?;
        launches.iter().map(|launch| Ok(self.checker.check(trace, launch.call, self.time)?)).collect()
    }

    /// Whether the original has this kind of undefined behaviour.
    pub fn has_found(&self, cause: Cause) -> bool {
        faults(&self.original).any(|fault| fault.cause == cause)
    }

    /// Whether a candidate is no less valid than the original, and has the fault that is kept.
    pub fn accept(&self, candidate: &Trace) -> Result<bool, Error> {
        let checked = self.check(candidate)?;
        let is_known = |new: &Fault| faults(&self.original).any(|old| (old.cause, &old.line) == (new.cause, &new.line));
        // Results that the checker no longer shares with the reference come from something that it does not report.
        let stays_sound = |(old, new): (&CheckedLaunch, &CheckedLaunch)| {
            (new.is_whole || !old.is_whole)
                && (old.uses_uninitialised || !new.uses_uninitialised)
                && (old.matches_recording, new.matches_recording) != (Some(true), Some(false))
        };
        Ok(faults(&checked).all(is_known)
            && self.original.iter().zip(&checked).all(stays_sound)
            && self.kept.as_ref().is_none_or(|kept| checked.iter().any(|launch| kept.is_in(launch))))
    }
}

fn faults(launches: &[CheckedLaunch]) -> impl Iterator<Item = &Fault> {
    launches.iter().flat_map(|launch| &launch.faults)
}

impl KeptFault {
    fn is_in(&self, launch: &CheckedLaunch) -> bool {
        let is_same = |fault: &Fault| {
            (fault.cause, &fault.line) == (self.fault.cause, &self.fault.line)
                && (!self.is_repeatable || fault.description == self.fault.description)
        };
        let keeps_results = |results| launch.memory.as_ref().is_some_and(|memory| computes_part_of(results, memory));
        launch.faults.iter().any(is_same) && self.results.as_ref().is_none_or(keeps_results)
    }
}

/// Whether a launch changes some memory, and each 32-bit word that it changes is as in `results`.
fn computes_part_of(results: &RegionBytes, [before, after]: &[RegionBytes; 2]) -> bool {
    let mut regions = results.iter().zip(before).zip(after);
    before != after
        && regions.all(|((results, before), after)| {
            let mut words = results.chunks(4).zip(before.chunks(4)).zip(after.chunks(4));
            words.all(|((result, before), after)| after == before || after == result)
        })
}
