//! Finds out whether two devices that both differ from the recording agree with each other.

use super::device_run::{CallResult, DeviceRun, of_one_device, runs_alone};
use crate::run::{self, Error, Scope};
use crate::{copy, trim};
use clreplay_format::{Blob, CallIndex, Fact, Moment, Trace};
use clreplay_replay::{Event, Job, Mode, Runner, Verdict};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::time::Duration;

/// A trace in which some calls have the values that one device gives them, from the inputs that they had in the recording.
struct DeviceResults {
    trace: Trace,
    /// What it is made of, unless that is the whole first trace.
    cut: Option<trim::Trimmed>,
    /// Each of those calls, with its number in this trace.
    calls: BTreeMap<CallIndex, CallIndex>,
}

fn bisect(trace: &Trace, runner: &Runner, until: Option<CallIndex>) -> Result<DeviceRun, Error> {
    Ok(DeviceRun::of(trace, Ok(run::bisect_all(trace, runner, until, &mut |_| ())?), Duration::ZERO))
}

impl DeviceResults {
    /// It leaves out the commands that do not differ from the recording once they are cut out.
    fn of_commands(trace: &Trace, calls: &BTreeSet<CallIndex>, source: &Runner) -> Result<Option<Self>, Error> {
        let Ok(mut cut) = trim::trim(trace, calls) else { return Ok(None) };
        // A new recording would otherwise feed each command with what the one before it left on this device.
        for (_, fact) in cut.calls.iter_mut().flat_map(|call| &mut call.facts) {
            match fact {
                Fact::Snapshot(snapshot) if snapshot.moment == Moment::Before => snapshot.moment = Moment::Given,
                _ => {}
            }
        }
        let (alone, runner) = (cut.to_trace(trace, "trimmed for a matrix")?, run::renumbered(source, &cut));
        let again = bisect(&alone, &runner, None)?;
        let (trace, stopped) = run::rerecord(&alone, &runner, &mut |_| ())?;
        let has_values = |(_, number): &(CallIndex, CallIndex)| {
            again.result(*number, true) == Some(CallResult::OtherValues)
                && stopped.as_ref().is_none_or(|finding| *number < finding.call)
        };
        let calls =
            cut.chosen.iter().map(|at| (cut.calls[*at].index, CallIndex(*at as u64))).filter(has_values).collect();
        Ok(Some(Self { trace, cut: Some(cut), calls }))
    }

    /// Recording every launch again could take thousands of times the room of a `host` trace, so only the read is replaced.
    fn of_read(trace: &Trace, call: CallIndex, source: &Runner) -> Result<Option<Self>, Error> {
        let (job, mut read) = (Job { from: call, until: Some(call), all: true, ..Job::new(Mode::ReadBack) }, None);
        source.run_job(trace, &job, None, &mut |event| {
            if let Event::Memory(observed) = event {
                read = Some(observed.bytes).filter(|_| observed.call == call);
            }
            ControlFlow::Continue(())
        })?;
        let recorded = trace.call(call)?.and_then(|it| it.download().map(|blob| trace.read(blob))).transpose()?;
        let Some((read, _)) = read.zip(recorded).filter(|(read, recorded)| read != recorded) else { return Ok(None) };
        let trace = copy::changed(trace, trace.summary(), |it| {
            for (_, fact) in it.facts.iter_mut().filter(|_| it.index == call) {
                if let Fact::Download(blob) = fact {
                    *blob = Blob::Inline(read.clone());
                }
            }
            Ok(())
        })?;
        Ok(Some(Self { trace, cut: None, calls: [(call, call)].into() }))
    }

    /// For each call at which that can be told, whether another device gives these values too.
    fn compare(&self, source: &Runner, other: &Runner) -> Result<Vec<(CallIndex, bool)>, Error> {
        let Some(&last) = self.calls.values().max() else { return Ok(Vec::new()) };
        let other = self.cut.as_ref().map_or_else(|| other.clone(), |cut| run::renumbered(other, cut));
        // A device must not measure its own allowance, and the simulator is too slow to measure another's.
        let other = if source.target.is_oclgrind() { other } else { other.measuring_on(source) };
        let run = bisect(&self.trace, &other, Some(last))?;
        let agrees = |(call, number): (&CallIndex, &CallIndex)| match run.result(*number, self.cut.is_some())? {
            CallResult::AsRecorded => Some((*call, true)),
            CallResult::OtherValues => Some((*call, false)),
            _ => None,
        };
        Ok(self.calls.iter().filter_map(agrees).collect())
    }
}

/// Compares devices with each other. Each pair runs once, for all the commands at which both differ from the recording.
pub(super) struct Comparisons<'a> {
    trace: &'a Trace,
    runners: &'a [&'a Runner],
    /// For each device, the calls at which it and some other device have other values than the recording.
    shared: Vec<BTreeSet<CallIndex>>,
    /// By the device that gives the values and, unless they are its commands', the read that does.
    results: FxHashMap<(usize, Option<CallIndex>), Option<DeviceResults>>,
    answers: FxHashMap<(usize, Option<CallIndex>, usize), FxHashMap<CallIndex, bool>>,
    /// The devices that could not be run, with why.
    pub failures: BTreeMap<usize, String>,
}

impl<'a> Comparisons<'a> {
    pub fn new(trace: &'a Trace, runners: &'a [&'a Runner], runs: &[DeviceRun]) -> Self {
        let differs = |run: &DeviceRun, call| run.result(call, true) == Some(CallResult::OtherValues);
        let is_shared = |call: &CallIndex| runs.iter().filter(|run| differs(run, *call)).count() > 1;
        let shared = |run: &DeviceRun| {
            let calls = run.findings().iter().map(|finding| finding.call);
            calls.filter(|call| differs(run, *call) && is_shared(call) && runs_alone(trace, *call)).collect()
        };
        let (results, answers, failures) = Default::default();
        Self { trace, runners, shared: runs.iter().map(shared).collect(), results, answers, failures }
    }

    /// Whether `other` gives a call the values that `source` gives it; `None` if that cannot be told.
    pub fn agree(&mut self, call: CallIndex, source: usize, other: usize) -> Result<Option<bool>, Error> {
        let read = (!self.shared[source].contains(&call)).then_some(call);
        if !self.results.contains_key(&(source, read)) {
            let made = match read {
                Some(read) => DeviceResults::of_read(self.trace, read, self.runners[source]),
                None => DeviceResults::of_commands(self.trace, &self.shared[source], self.runners[source]),
            };
            let results = self.unless_failed(source, made)?;
            self.results.insert((source, read), results);
        }
        if !self.answers.contains_key(&(source, read, other)) {
            let Some(results) = &self.results[&(source, read)] else { return Ok(None) };
            let compared = results.compare(self.runners[source], self.runners[other]);
            let answers = self.unless_failed(other, compared)?;
            self.answers.insert((source, read, other), answers.into_iter().collect());
        }
        Ok(self.answers[&(source, read, other)].get(&call).copied())
    }

    fn unless_failed<T: Default>(&mut self, device: usize, result: Result<T, Error>) -> Result<T, Error> {
        Ok(of_one_device(result)?.map_err(|why| self.failures.insert(device, why)).unwrap_or_default())
    }
}

/// Whether a device gives a trace's values; `None` if it fails, varies or cannot be compared.
pub(crate) fn gives_results_of(trace: &Trace, runner: &Runner) -> Result<Option<bool>, Error> {
    let outcome = run::bisect(trace, runner, Scope::default(), &mut |_| ())?;
    Ok(match outcome.unhandled() {
        Some(found) => (found.verdict == Verdict::Differs && found.varies != Some(true)).then_some(false),
        None => (outcome.compared_memory && !outcome.is_lacking()).then_some(true),
    })
}

/// Whether a layer or an edit applies to every device. Unless one of them still gives the recorded results, that may be
/// all that they agree on.
pub(crate) fn shares_a_change(runner: &Runner) -> bool {
    runner.target.has_layers() || !runner.settings.edits.is_empty() || !runner.settings.build_options.is_empty()
}
