//! Finds out why a call goes wrong, by running it alone with one thing varied at a time.

mod access_checks;
mod build_options;
mod builds;
mod cause_order;
mod compiler;
mod driver;
mod earlier_launches;
mod explanation;
mod fill_patterns;
mod first_nan;
mod host_layouts;
mod launch;
mod limits;
mod misuse;
mod oclgrind;
mod other_devices;
mod read_back;
mod relevance;
mod skipped_values;
mod statements;
mod struct_layout;
mod sub_groups;
mod undefined_behaviour;
mod unwritten_output;

pub use crate::compat::explain::*;
pub use crate::isolated::Error;
pub use crate::probed::ExpressionValue;
pub use explanation::{Cause, Explanation, FoundCause, NotTried, Operand};
pub(crate) use oclgrind::Oclgrind;
pub(crate) use undefined_behaviour::{CheckedLaunch, Checker, Fault, without_line_numbers};
pub(crate) use {build_options::relaxes, explanation::UNDEFINED_BEHAVIOUR};

use crate::isolated::{self, IsolatedLaunch, is_seen_here};
use crate::run::{self, Scope, Watcher};
use clreplay_format::{CallIndex, Code, Damage, Trace};
use clreplay_model::{Cursor, SeekIndex, reasons::Untried};
use clreplay_replay::suppress::CallOrArgument;
use clreplay_replay::{Event, Finding, Runner, Suspect, Target, Verdict};
use explanation::Diagnosis;
use launch::LaunchExaminer;
use rustc_hash::FxHashSet;
use std::time::{Duration, Instant};

/// How long Oclgrind may take over one launch, unless the user says otherwise.
pub const OCLGRIND_SECONDS: u64 = 20;

/// The most launches that one call of [`explain`] examines.
const MAX_LAUNCHES: usize = 100;

/// What to explain.
#[derive(Clone, Copy)]
pub enum Selection<'a> {
    /// This call, whether or not it goes wrong.
    Call(CallIndex),
    /// The call of a finding, or the launches that it leads back to. After a failure that the app handled, also the
    /// first launch of each kernel, as if nothing had been found.
    Finding(&'a Finding),
    /// The first launch of each kernel.
    Everything,
}

/// Stands for an experiment's name where none at all was made.
const EVERY_EXPERIMENT: &str = "every experiment";

/// What the experiments may use.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Options<'a> {
    /// Oclgrind's time for each launch.
    pub oclgrind_time: Duration,
    /// A device whose results count as right, in place of the recorded ones.
    pub reference: Option<&'a Runner>,
    /// The installed devices. One that computes what was recorded can stand in for a reference.
    pub devices: &'a [Target],
}

impl Default for Options<'_> {
    fn default() -> Self {
        Self { oclgrind_time: Duration::from_secs(OCLGRIND_SECONDS), reference: None, devices: &[] }
    }
}

/// [`explain_with`] the default options, but for Oclgrind's time.
pub fn explain(
    trace: &Trace,
    runner: &Runner,
    selection: Selection,
    budget: Duration,
    watcher: Watcher,
) -> Result<Explanation, Error> {
    explain_with(trace, runner, selection, Options { oclgrind_time: budget, ..Options::default() }, watcher)
}

/// Runs the experiments that suit the selected calls.
pub fn explain_with(
    trace: &Trace,
    runner: &Runner,
    selection: Selection,
    options: Options,
    watcher: Watcher,
) -> Result<Explanation, Error> {
    let runner = &options.reference.map_or_else(|| runner.clone(), |it| runner.clone().measuring_on(it));
    let mut explainer = Explainer { trace, runner, options, oclgrind: Default::default() };
    let mut explanation = Explanation::default();
    let mut launches = match selection {
        Selection::Everything => Vec::new(),
        Selection::Finding(finding) => explainer.follow(finding.call, Some(finding), &mut explanation, watcher)?,
        Selection::Call(call) => explainer.follow(call, None, &mut explanation, watcher)?,
    };
    if matches!(selection, Selection::Everything | Selection::Finding(Finding { handled: true, .. })) {
        let mut others = first_launches(trace, CallIndex(u64::MAX))?;
        others.retain(|launch| !launches.contains(launch));
        launches.extend(others);
    }
    let making_nans = misuse::blame(trace, runner, selection, &mut explanation)?;
    launches.retain(|launch| !making_nans.contains(launch));
    launches.splice(0..0, making_nans);
    let Some(last) = launches.iter().map(|launch| launch.call).max() else {
        return cause_order::ordered(trace, selection, explanation);
    };
    let rerecorded = match options.reference {
        Some(reference) => Some(run::rerecord(trace, reference, watcher)?),
        None => isolated::rerecord_host_trace(trace, runner, watcher)?,
    };
    let (full, stop) = rerecorded.unzip();
    let stop = stop.flatten().filter(|stop| stop.call < last);
    // The call that ends the new recording too early needs explaining as well, and comes first.
    if let Some(stop) = &stop {
        let mut earlier = explainer.follow(stop.call, Some(stop), &mut explanation, watcher)?;
        earlier.retain(|it| launches.iter().all(|launch| launch.call != it.call));
        launches.splice(0..0, earlier);
    }
    explainer.trace = full.as_ref().unwrap_or(trace);
    for (count, launch) in launches.into_iter().enumerate() {
        let Suspect { call, ref function, ref kernel } = launch;
        watcher(&Event::Progress(call));
        let named = CallOrArgument { call, function, kernel: kernel.as_deref().map(str::as_bytes), arg: None };
        let ignoring = runner.suppressions().ignoring(named);
        let diagnosis = &mut Diagnosis::new(&mut explanation, launch);
        if let Some(entry) = ignoring {
            diagnosis.not_tried(EVERY_EXPERIMENT, Untried::Ignored(entry.line));
        } else if let Some(stop) = stop.as_ref().filter(|stop| stop.call < call) {
            diagnosis.never_ran(Untried::NoInputs(stop.call));
            diagnosis.not_tried(EVERY_EXPERIMENT, Untried::NoInputs(stop.call));
        } else if count >= MAX_LAUNCHES {
            diagnosis.not_tried(EVERY_EXPERIMENT, Untried::TooManyLaunches);
        } else {
            explainer.examine(call, diagnosis)?;
        }
    }
    cause_order::ordered(trace, selection, explanation)
}

struct Explainer<'a> {
    trace: &'a Trace,
    runner: &'a Runner,
    options: Options<'a>,
    oclgrind: std::cell::OnceCell<Option<Oclgrind>>,
}

impl Explainer<'_> {
    /// Gives the launches that may be to blame for a call. If the call is no launch, it is explained on the way.
    fn follow(
        &self,
        index: CallIndex,
        finding: Option<&Finding>,
        explanation: &mut Explanation,
        watcher: Watcher,
    ) -> Result<Vec<Suspect>, Error> {
        let call = self.trace.call(index)?.ok_or(crate::trim::Error::NoSuchCall(index, self.trace.summary().calls))?;
        if call.is_launch() && finding.is_none_or(|finding| finding.suspects.is_empty()) {
            return Ok(vec![Suspect::from(&call)]);
        }
        let diagnosis = &mut Diagnosis::new(explanation, Suspect::from(&call));
        if call.is_build() {
            return self.examine(index, diagnosis).map(|()| Vec::new());
        }
        let scope = Scope { from: index, ..Scope::default() };
        let outcome = finding.is_none().then(|| run::bisect(self.trace, self.runner, scope, watcher)).transpose()?;
        let finding = finding.or(outcome.iter().flat_map(|it| &it.findings).find(|finding| finding.call == index));
        let Some(finding) = finding else {
            diagnosis.not_tried(EVERY_EXPERIMENT, Untried::NoFailure);
            return Ok(Vec::new());
        };
        let mut cursor = SeekIndex::open(self.trace).seek(index)?;
        cursor.advance_to(index)?;
        limits::compare(&call, cursor.state(), self.trace, self.runner, Some(finding), diagnosis);
        let mut launches: Vec<_> = finding.suspects.iter().filter(|it| it.kernel.is_some()).cloned().collect();
        launches.extend(call.is_launch().then(|| Suspect::from(&call)));
        // Any earlier kernel may have produced the wrong bytes that the app read back.
        if launches.is_empty() && finding.verdict == Verdict::Differs && call.download().is_some() {
            launches = first_launches(self.trace, index)?;
        }
        if launches.is_empty() && !diagnosis.has(Cause::DeviceLimit) {
            diagnosis.not_tried(EVERY_EXPERIMENT, Untried::NoSuspect);
            if matches!(finding.verdict, Verdict::Crash | Verdict::Hang) && is_seen_here(finding) {
                diagnosis.never_ran(finding.reason.as_deref().unwrap_or_default());
            }
        }
        Ok(launches)
    }

    /// Runs a launch or a build alone, then makes the experiments that its outcome calls for.
    fn examine(&self, index: CallIndex, diagnosis: &mut Diagnosis) -> Result<(), Error> {
        let Self { trace, runner, .. } = *self;
        let trimmed = crate::trim::trim(trace, &[index].into())?;
        let (alone, renumbered) =
            (trimmed.to_trace(trace, "trimmed for an experiment")?, run::renumbered(runner, &trimmed));
        let started = Instant::now();
        let outcome = run::bisect(&alone, &renumbered, Scope::default(), &mut |_| {})?;
        // The call that goes wrong may be an earlier one that this call needs, such as its build.
        let (finding, own) = (outcome.preferred(), trimmed.chosen.last().copied().unwrap_or_default());
        let at = finding.map_or(own, |finding| (finding.call.0 as usize).min(own));
        let call = &trimmed.calls[at];
        limits::compare(call, &isolated::state_after(&trimmed.calls[..at]), trace, runner, finding, diagnosis);
        if call.is_build() {
            builds::read_log(finding, &alone, &renumbered, diagnosis)?;
        }
        if !trimmed.calls[own].is_launch() {
            return Ok(());
        }
        match IsolatedLaunch::new(trace, &trimmed, &runner.settings)?.map(|launch| launch.compared_on(runner)) {
            Ok(launch) => {
                let oclgrind = self.oclgrind.get_or_init(|| Oclgrind::find(&runner.settings)).as_ref();
                let experiment = launch::guarded_experiment(&launch, runner, finding, started.elapsed());
                LaunchExaminer { launch: &launch, experiment, finding, diagnosis }.run(oclgrind, self.options)?;
            }
            Err(why) => diagnosis.not_tried(EVERY_EXPERIMENT, why),
        }
        Ok(())
    }
}

/// The first launch of each kernel before a call. Kernels of one name, source and options count as one.
pub(crate) fn first_launches(trace: &Trace, before: CallIndex) -> Result<Vec<Suspect>, Damage> {
    let (mut cursor, mut seen, mut launches) = (Cursor::recorded(trace), FxHashSet::default(), Vec::new());
    while let Some(call) = cursor.next().transpose()?.filter(|call| call.index < before) {
        if let Some(kernel) = cursor.state().kernel_of(&call).filter(|_| call.is_launch() && !call.returned_error()) {
            let parts = kernel.program.sources().into_iter().map(|part| {
                let strings = if let Code::Source(strings) = &part.code { strings.clone() } else { Vec::new() };
                (strings, part.build.as_ref().map(|build| build.options.clone()))
            });
            if seen.insert((kernel.info.name.clone(), parts.collect::<Vec<_>>())) {
                launches.push(Suspect::from(&*call));
            }
        }
    }
    Ok(launches)
}
