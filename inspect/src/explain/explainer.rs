//! Decides which calls are examined, in which order, and in which recording.

use super::explanation::Diagnosis;
use super::failed_call::FailedCalls;
use super::host::watchdog::Suspicion;
use super::host::{misuse, stale_binary};
use super::launch::{self, LaunchExaminer};
use super::shapes::{self, KernelId, Survey};
use super::{Cause, EVERY_EXPERIMENT, Error, Explanation, NotTried, Oclgrind, Options, Selection};
use super::{alone, cause_order, limits, repeated_causes};
use crate::isolated::{self, IsolatedLaunch, failure_reason};
use crate::run::long_launch::LongLaunch;
use crate::run::{Rerecording, Watcher};
use crate::trim;
use clreplay_format::{Call, CallIndex, Trace};
use clreplay_model::Reason;
use clreplay_model::reasons::{ExperimentRemark, Untried};
use clreplay_replay::suppress::CallOrArgument;
use clreplay_replay::{Event, Finding, Runner, Suspect};
use rustc_hash::FxHashMap;
use std::cell::OnceCell;
use std::time::{Duration, Instant};

/// The most launches that are examined outside the budget.
const MAX_LAUNCHES: usize = 100;

/// Oclgrind's share of the budget for one further shape.
const OCLGRIND_SHARE: u32 = 30;

/// A recording that holds a launch's inputs, with the means to examine it there.
#[derive(Clone, Copy)]
struct Recording<'a> {
    trace: &'a Trace,
    runner: &'a Runner,
    options: Options<'a>,
}

pub(super) struct Explainer<'a> {
    trace: &'a Trace,
    runner: &'a Runner,
    options: Options<'a>,
    /// The trace as the reference device ran it.
    by_reference: Option<&'a Rerecording>,
    failed: FailedCalls<'a>,
    explanation: Explanation,
    oclgrind: OnceCell<Option<Oclgrind>>,
    /// The kernel of each launch that was examined.
    kernels: FxHashMap<CallIndex, KernelId>,
    /// How long each kernel's first examined launch took alone, with its build.
    times: FxHashMap<KernelId, Duration>,
}

impl<'a> Explainer<'a> {
    pub fn new(
        trace: &'a Trace,
        runner: &'a Runner,
        options: Options<'a>,
        by_reference: Option<&'a Rerecording>,
    ) -> Self {
        let failed = FailedCalls::new(trace, runner, options.reference.zip(by_reference));
        let (explanation, oclgrind, kernels, times) = Default::default();
        Self { trace, runner, options, by_reference, failed, explanation, oclgrind, kernels, times }
    }

    pub fn explain(mut self, selection: Selection, watcher: Watcher) -> Result<Explanation, Error> {
        let Survey { first: mut launches, mut further } = match selection {
            Selection::Everything => Survey::default(),
            Selection::Finding(finding) => self.follow(finding.call, Some(finding), watcher)?,
            Selection::Call(call) => self.follow(call, None, watcher)?,
        };
        if matches!(selection, Selection::Everything | Selection::Finding(Finding { handled: true, .. })) {
            let survey = shapes::survey(self.trace, CallIndex(u64::MAX))?;
            launches.extend(survey.first);
            further = survey.further;
        }
        launches.splice(0..0, misuse::blame(self.trace, self.runner, selection, &mut self.explanation)?);

        let lacking =
            launches.iter().chain(&further).map(|it| it.call).filter(|call| !self.has_reference_results(*call));
        let last = lacking.filter(|call| !isolated::is_sample(self.trace, *call)).max();
        let own = last.map(|_| isolated::rerecord_host_trace(self.trace, self.runner, watcher)).transpose()?.flatten();
        let stop = own.as_ref().and_then(|(_, stop)| stop.as_ref()).filter(|stop| Some(stop.call) < last);
        // The call that ends the new recording too early needs explaining as well, and comes first.
        if let Some(stop) = stop.filter(|stop| self.explanation.calls.iter().all(|it| it.call != stop.call)) {
            launches.splice(0..0, self.follow(stop.call, Some(stop), watcher)?.first);
        }
        let mut planned = rustc_hash::FxHashSet::default();
        launches.retain(|launch| planned.insert(launch.call));
        further.retain(|it| planned.insert(it.call) && self.obstacle(it, stop).is_none());

        let own = own.as_ref().map_or(self.trace, |(trace, _)| trace);
        for (count, launch) in launches.iter().enumerate() {
            watcher(&Event::Progress(launch.call));
            match self.obstacle(launch, stop).or((count >= MAX_LAUNCHES).then_some(Untried::TooManyLaunches)) {
                Some(why) => self.leave_out(launch, why),
                None => self.examine_in(own, launch, None)?,
            }
        }
        self.examine_further(own, &further, watcher)?;
        if !launches.is_empty() {
            stale_binary::blame(own, self.runner, self.options.sources, &mut self.explanation)?;
        }
        cause_order::ordered(self.trace, selection, self.concluded())
    }

    fn follow(&mut self, call: CallIndex, finding: Option<&Finding>, watcher: Watcher) -> Result<Survey, Error> {
        self.failed.follow(call, finding, &mut self.explanation, watcher)
    }

    fn has_reference_results(&self, call: CallIndex) -> bool {
        self.by_reference.is_some_and(|(_, stop)| stop.as_ref().is_none_or(|stop| call < stop.call))
    }

    /// Why a launch cannot be examined. `stop` ends this device's own recording of a `host` trace.
    fn obstacle(
        &self,
        &Suspect { call, ref function, ref kernel }: &Suspect,
        stop: Option<&Finding>,
    ) -> Option<Untried> {
        let named = CallOrArgument { call, function, kernel: kernel.as_deref().map(str::as_bytes), arg: None };
        let ignored = self.runner.suppressions().ignoring(named).map(|entry| Untried::Ignored(entry.line));
        let stop = stop.filter(|stop| stop.call < call && !self.has_reference_results(call));
        let stop = stop.filter(|_| !isolated::is_sample(self.trace, call));
        ignored.or(stop.map(|stop| Untried::NoInputs(stop.call)))
    }

    fn leave_out(&mut self, launch: &Suspect, why: Untried) {
        let diagnosis = &mut Diagnosis::new(&mut self.explanation, launch.clone());
        if let Untried::NoInputs(_) = why {
            diagnosis.never_ran(&why);
        }
        diagnosis.not_tried(EVERY_EXPERIMENT, why);
    }

    /// Examines further shapes of known kernels, until the budget is spent.
    fn examine_further(&mut self, own: &Trace, launches: &[Suspect], watcher: Watcher) -> Result<(), Error> {
        let (started, budget) = (Instant::now(), self.options.budget);
        for (count, launch) in launches.iter().enumerate() {
            if started.elapsed() >= budget {
                let why = Untried::OverBudget(launches.len() - count, launches.len(), budget);
                let (Reason { code, sentence: reason, .. }, experiment) = (why.into(), "further shapes".into());
                self.explanation.not_tried.push(NotTried { experiment, reason, code, call: launch.call });
                break;
            }
            watcher(&Event::Progress(launch.call));
            match self.examine_in(own, launch, Some(budget / OCLGRIND_SHARE)) {
                Err(Error::Trim(why @ (trim::Error::NeverRan(_) | trim::Error::NoContents(_)))) => {
                    self.leave_out(launch, Untried::NotIsolated(why.to_string()));
                }
                examined => examined?,
            }
        }
        Ok(())
    }

    /// Examines a launch in the reference's recording if that has its results, else in this device's `own`.
    /// `further` is Oclgrind's time for a launch that is only a further shape.
    fn examine_in(&mut self, own: &Trace, launch: &Suspect, further: Option<Duration>) -> Result<(), Error> {
        let mut options = self.options;
        options.oclgrind_time = options.oclgrind_time.min(further.unwrap_or(Duration::MAX));
        match self.by_reference.zip(options.reference) {
            Some(((trace, _), reference)) if self.has_reference_results(launch.call) => {
                let runner = &self.runner.clone().measuring_on(reference);
                self.examine(Recording { trace, runner, options }, launch, further.is_some())
            }
            reference => {
                let options = Options { reference: None, ..options };
                let own = if isolated::is_sample(self.trace, launch.call) { self.trace } else { own };
                self.examine(Recording { trace: own, runner: self.runner, options }, launch, further.is_some())?;
                if let Some(stop) = reference.and_then(|((_, stop), _)| stop.as_ref()) {
                    let why = Untried::ReferenceStopped(stop.call, failure_reason(stop));
                    Diagnosis::new(&mut self.explanation, launch.clone()).not_tried("the reference", why);
                }
                Ok(())
            }
        }
    }

    /// Runs a launch alone, then makes the experiments that its outcome calls for.
    fn examine(&mut self, recording: Recording, examined: &Suspect, is_further: bool) -> Result<(), Error> {
        let Recording { trace, runner, options } = recording;
        let trimmed = trim::trim(trace, &[examined.call].into())?;
        let own = trimmed.chosen.last().copied().unwrap_or_default();
        let (call, state) = (&trimmed.calls[own], &isolated::state_after(&trimmed.calls[..own]));
        let kernel = state.kernel_of(call).map(KernelId::of);
        self.kernels.extend(kernel.map(|kernel| (examined.call, kernel)));
        let diagnosis = &mut Diagnosis::new(&mut self.explanation, examined.clone());

        // `bisect` has run a further shape already, and found nothing.
        let (finding, took) = match kernel.and_then(|kernel| self.times.get(&kernel)).filter(|_| is_further) {
            Some(first) => {
                limits::compare((trace, call, state), self.trace, runner, None, diagnosis)?;
                (None, *first + recorded_time(self.trace.call(examined.call)?))
            }
            None => alone::run(&trimmed, [trace, self.trace], runner, diagnosis)?,
        };
        let finding = finding.as_ref();
        if let Some(kernel) = kernel.filter(|_| finding.is_none()) {
            self.times.entry(kernel).or_insert(took);
        }
        let launch = match IsolatedLaunch::new(trace, &trimmed, &runner.settings)? {
            Ok(launch) => launch.compared_on(runner),
            Err(why) => {
                diagnosis.not_tried(EVERY_EXPERIMENT, why);
                return Ok(());
            }
        };
        let oclgrind = self.oclgrind.get_or_init(|| Oclgrind::find(&runner.settings)).as_ref();
        let experiment = launch::guarded_experiment(&launch, runner, finding, took);
        let mut examiner = LaunchExaminer { launch: &launch, experiment, finding, diagnosis };
        let long = self.failed.long_launches.iter().find(|long| long.launch.call == examined.call);
        let suspicion = Suspicion::new(self.trace, long, &runner.target, finding, took);
        match suspicion.map(|it| examiner.examine_slow_launch(it, oclgrind, options)).transpose()? {
            Some(true) => Ok(()),
            _ => examiner.run(oclgrind, options),
        }
    }

    fn concluded(self) -> Explanation {
        let Self { mut explanation, failed, kernels, .. } = self;
        let causes = &mut explanation.causes;
        // A later launch that goes out of bounds before the failure shows explains it without any watchdog.
        let wild = Vec::from_iter(causes.iter().filter(|it| it.cause == Cause::OutOfBounds).map(|it| it.call));
        let is_explained =
            |long: &&LongLaunch| wild.iter().any(|call| (long.launch.call..=long.failed.call).contains(call));
        let explained = Vec::from_iter(failed.long_launches.iter().filter(is_explained).map(|long| long.launch.call));
        causes.retain(|found| found.cause != Cause::Watchdog || !explained.contains(&found.call));
        let faults = causes.iter().filter(|found| matches!(found.cause, Cause::OutOfBounds | Cause::Watchdog));
        if let Some(first_fault) = faults.map(|found| found.call).min() {
            causes.retain(|found| found.call < first_fault || !failed.provisional.contains(&(found.cause, found.call)));
        }
        // In a `host` trace, the quick launches before the slow one were suspects too.
        if causes.iter().any(|found| found.cause == Cause::Watchdog) {
            explanation
                .remarks
                .retain(|it| it.code != ExperimentRemark::QuickHere(Duration::ZERO, Duration::ZERO).code());
        }
        repeated_causes::merge(causes, &kernels);
        let mut listed = rustc_hash::FxHashSet::default();
        explanation.calls.retain(|it| listed.insert(it.call));
        explanation
    }
}

/// How long a launch took in a `full` recording.
fn recorded_time(launch: Option<Call>) -> Duration {
    let micros = launch.and_then(|it| it.completion()?.0.checked_sub(it.time?.0));
    Duration::from_micros(micros.unwrap_or(0).min(u32::MAX.into()))
}
