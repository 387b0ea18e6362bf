//! Finds out what goes wrong in a trace and why, with or without a device.

use super::expected::Expected;
use super::smaller::{SmallerTrace, is_found_by_check};
use super::{Error, ProgramRuns, excerpt, votes};
use crate::explain::{self, Cause, Explanation, FoundCause, Selection, UNDEFINED_BEHAVIOUR};
use crate::isolated::is_seen_here;
use crate::reduce::Progress;
use crate::run::{self, RunOutcome, Scope};
use clreplay_format::{CallIndex, Device, Trace};
use clreplay_model::reasons::{ExpectedFrom, ReportNote};
use clreplay_model::{portability::is_same_model, recorded_device};
use clreplay_replay::suppress::Suppressions;
use clreplay_replay::{Event, Finding, Note, Runner, Settings, Verdict, recorded_failures};
use std::time::{Duration, Instant};

/// How long Oclgrind may take over each kernel, where no finding singles one out.
const SURVEY_TIME: Duration = Duration::from_secs(5);

/// How often, and for how long, a trace with a hidden fault is run again.
const MAX_RERUNS: usize = 5;
const RERUN_TIME: Duration = Duration::from_secs(10);

/// Sees each event of a run, with the name of the step that it belongs to.
type StageWatcher<'a> = &'a mut dyn FnMut(&'static str, &Event);

/// What is known of a trace's failure.
pub struct FailureAnalysis<'a> {
    pub(super) trace: &'a Trace,
    pub(super) settings: &'a Settings,
    pub(super) runner: Option<&'a Runner>,
    pub(super) reference: Option<&'a Runner>,
    /// The devices at hand, other than the runner's.
    pub(super) others: Vec<&'a Runner>,
    pub(super) outcome: Option<RunOutcome>,
    /// The first call that goes wrong. A failure that the app handled counts only if there is nothing else.
    pub finding: Option<Finding>,
    /// The other failures that the app handled.
    pub(super) handled: Vec<Finding>,
    /// What the suppressions kept from being a finding.
    pub suppressed: Vec<Note>,
    pub(super) explanation: Explanation,
    /// Whether the first cause is a finding of `check`.
    is_misuse: bool,
    pub(super) expected: Expected,
    /// Whether the finding's wrong values are in the recording too, so that only the expected ones show it.
    pub(super) is_also_recorded: bool,
    pub(super) reduced_source: Option<String>,
    /// What the program of its bundle did, once there is one.
    pub program_runs: Option<ProgramRuns>,
    /// The steps that could not be done, each a sentence.
    pub gaps: Vec<String>,
}

impl<'a> FailureAnalysis<'a> {
    /// Bisects the trace, and explains what that finds.
    pub fn run(
        trace: &'a Trace,
        runner: &'a Runner,
        reference: Option<&'a Runner>,
        stage: StageWatcher,
    ) -> Result<Self, Error> {
        Self::run_among(trace, runner, reference, &[], stage)
    }

    /// The same, with the other installed `devices` to say which side of a disagreement is right. If the bug shows on one
    /// of them and not on the runner's, the analysis is of that device.
    pub fn run_among(
        trace: &'a Trace,
        runner: &'a Runner,
        reference: Option<&'a Runner>,
        devices: &'a [Runner],
        stage: StageWatcher,
    ) -> Result<Self, Error> {
        let mut analysis = Self::examine(trace, runner, reference, devices, stage)?;
        analysis.expected = Expected::choose(&analysis)?;
        let recorder = analysis.recorded_device_here().filter(|it| it.target.index != runner.target.index);
        if let Some(recorder) = recorder.filter(|_| analysis.expected.blames_recording) {
            let mut swapped = Self::examine(trace, recorder, Some(runner), devices, stage)?;
            if swapped.verdict() == Verdict::Differs {
                swapped.expected = Expected { from: analysis.expected.from, ..Expected::choose(&swapped)? };
                swapped.note(ReportNote::OtherDevice(votes::name(recorder), votes::name(runner)));
                return Ok(swapped);
            }
        }
        analysis.compare_with_expected()?;
        if let Some(other) = analysis.device_that_shows_hidden_fault(stage) {
            let mut shown = Self::examine(trace, other, reference, devices, stage)?;
            if shown.verdict().is_finding() {
                shown.others.retain(|it| it.target.index != runner.target.index);
                shown.others.insert(0, runner);
                shown.expected = Expected::choose(&shown)?;
                shown.note(ReportNote::OtherDevice(votes::name(other), votes::name(runner)));
                return Ok(shown);
            }
        }
        Ok(analysis)
    }

    /// Another device on which a kernel goes wrong whose undefined behaviour does no harm on this one.
    fn device_that_shows_hidden_fault(&self, stage: StageWatcher) -> Option<&'a Runner> {
        let is_hidden = self.finding.is_none() && self.expected.from != ExpectedFrom::Zeros;
        let found =
            self.explanation.causes.first().filter(|it| is_hidden && UNDEFINED_BEHAVIOUR.contains(&it.cause))?;
        let is_that_kernel = |finding: &Finding| finding.verdict.is_finding() && finding.kernel == found.kernel;
        self.others.iter().copied().find(|other| {
            let outcome = run::bisect(self.trace, other, Scope::default(), &mut |event| stage("bisect", event));
            outcome.is_ok_and(|outcome| outcome.unhandled().is_some_and(is_that_kernel))
        })
    }

    fn examine(
        trace: &'a Trace,
        runner: &'a Runner,
        reference: Option<&'a Runner>,
        devices: &'a [Runner],
        stage: StageWatcher,
    ) -> Result<Self, Error> {
        let is_chosen =
            |it: &&Runner| [runner].into_iter().chain(reference).any(|of| of.target.index == it.target.index);
        let reference_apart = reference.filter(|it| it.target.index != runner.target.index);
        let others: Vec<_> = reference_apart.into_iter().chain(devices.iter().filter(|it| !is_chosen(it))).collect();
        let targets: Vec<_> = others.iter().chain([&runner]).map(|it| it.target.clone()).collect();
        let bisect = |stage: StageWatcher| {
            run::bisect(trace, runner, Scope { reference, ..Scope::default() }, &mut |event| stage("bisect", event))
        };
        let explain = |outcome: &RunOutcome, stage: StageWatcher| {
            let watcher = &mut |event: &Event| stage("explain", event);
            let (selection, budget) = match outcome.preferred() {
                Some(finding) if finding.handled => (Selection::Finding(finding), SURVEY_TIME),
                Some(finding) => (Selection::Finding(finding), Duration::from_secs(explain::OCLGRIND_SECONDS)),
                None => (Selection::Everything, SURVEY_TIME),
            };
            let options =
                explain::Options { oclgrind_time: budget, reference, devices: &targets, ..Default::default() };
            explain::explain_with(trace, runner, selection, options, watcher)
        };
        let mut outcome = bisect(stage)?;
        let mut explained = explain(&outcome, stage);
        let has_hidden_fault = |explained: &Explanation| {
            explained.causes.iter().any(|found| outcome.findings.iter().all(|handled| handled.call != found.call))
        };
        // A fault that is there, but did not show, may show in another run.
        if outcome.unhandled().is_none() && explained.as_ref().is_ok_and(has_hidden_fault) {
            let started = Instant::now();
            let reruns =
                (0..MAX_RERUNS).take_while(|_| started.elapsed() < RERUN_TIME).map_while(|_| bisect(stage).ok());
            if let Some(failed) = reruns.into_iter().find(|outcome| outcome.unhandled().is_some()) {
                (explained, outcome) = (explain(&failed, stage), failed);
            }
        }
        let finding = outcome.preferred().cloned();
        let (handled, suppressed) = (other_handled(&outcome.findings, finding.as_ref()), outcome.suppressed.clone());
        let gaps =
            Vec::from_iter(explained.as_ref().err().map(|it| ReportNote::NotExplained(it.to_string()).to_string()));
        let (empty, explanation) = (Self::empty(trace, &runner.settings), explained.unwrap_or_default());
        let is_misuse = explanation.causes.first().is_some_and(|found| is_found_by_check(trace, found.cause));
        let found =
            Self { outcome: Some(outcome), finding, handled, suppressed, explanation, is_misuse, gaps, ..empty };
        Ok(Self { runner: Some(runner), reference, others, ..found })
    }

    /// Makes a finding of a launch that goes wrong here as it did in the recording, and so shows none to `bisect`.
    fn compare_with_expected(&mut self) -> Result<(), Error> {
        let (Some(runner), Some(expected), Some(call)) = (self.runner, &self.expected.values, self.focus()) else {
            return Ok(());
        };
        if self.expected.blames_recording || (self.finding.is_some() && self.expected.from != ExpectedFrom::Strict) {
            return Ok(());
        }
        let outcome = run::bisect(&expected.trace, runner, Scope::default(), &mut |_| ())?;
        match outcome.unhandled().filter(|found| found.verdict == Verdict::Differs && found.call == expected.call) {
            Some(found) if self.finding.is_none() => {
                (self.finding, self.is_also_recorded) = (Some(Finding { call, launch: None, ..found.clone() }), true);
            }
            // The arithmetic that was relaxed is the recorded device's.
            None if self.finding.is_some() => self.expected.blames_recording = true,
            _ => {}
        }
        Ok(())
    }

    fn empty(trace: &'a Trace, settings: &'a Settings) -> Self {
        Self {
            trace,
            settings,
            runner: None,
            reference: None,
            others: Vec::new(),
            outcome: None,
            finding: None,
            handled: Vec::new(),
            suppressed: Vec::new(),
            explanation: Explanation::default(),
            is_misuse: false,
            expected: Expected::recorded(),
            is_also_recorded: false,
            reduced_source: None,
            program_runs: None,
            gaps: Vec::new(),
        }
    }

    /// Takes the first failure in the recording that the suppressions do not ignore. `why` says why nothing is run.
    pub fn from_recording(
        trace: &'a Trace,
        settings: &'a Settings,
        suppressions: &Suppressions,
        why: &str,
    ) -> Result<Self, Error> {
        let (mut failures, mut suppressed) = (Vec::<Finding>::new(), Vec::new());
        for failure in recorded_failures(trace, settings.timeout) {
            let failure = failure?;
            match suppressions.ignoring((&failure).into()) {
                Some(entry) => suppressed.push(entry.of_finding(&failure)),
                None => failures.push(failure),
            }
            if failures.last().is_some_and(|last| !last.handled) {
                break;
            }
        }
        let finding = failures.last().filter(|last| !last.handled).or(failures.first()).cloned();
        let handled = other_handled(&failures, finding.as_ref());
        let gaps = vec![ReportNote::NotReplayed(why.into()).to_string()];
        Ok(Self { finding, handled, suppressed, gaps, ..Self::empty(trace, settings) })
    }

    /// Reduces the source for a report to quote, if no line of it is known to be at fault. A [`Bundle`](super::Bundle)
    /// does that by itself.
    pub fn reduce_source(&mut self, budget: Duration, show: &mut dyn FnMut(Progress)) -> Result<(), Error> {
        if self.lacks_line() && self.runner.is_some() {
            self.quote(&SmallerTrace::new(self, None, budget, show)?);
        }
        Ok(())
    }

    fn lacks_line(&self) -> bool {
        let is_build = |call| self.trace.call(call).ok().flatten().is_some_and(|call| call.is_build());
        let is_in_source = |it: &Finding| it.source.is_none() && (it.kernel.is_some() || is_build(it.call));
        self.finding.as_ref().is_some_and(is_in_source) && self.explanation.causes.iter().all(|it| it.line.is_none())
    }

    pub(super) fn quote(&mut self, smaller: &SmallerTrace) {
        let reduced = smaller.trace.as_ref().filter(|_| smaller.is_reduced && self.lacks_line());
        self.reduced_source = reduced.and_then(|reduced| excerpt::reduced_source(reduced, self.trace));
    }

    /// The device that the report is about, and the reference. They are those given, unless the recorded one is wrong.
    pub fn runners(&self) -> [Option<&'a Runner>; 2] {
        [self.runner, self.reference]
    }

    /// Where the expected values come from.
    pub fn expected_from(&self) -> &ExpectedFrom {
        &self.expected.from
    }

    /// Whether the expected values are the recorded ones.
    pub fn expects_recording(&self) -> bool {
        self.expected.values.is_none()
    }

    /// Whether values differ, and nothing shows which are right.
    pub(super) fn is_undecided(&self) -> bool {
        // Devices that agree on what OpenCL leaves open are no more right than one that does not.
        let is_open = |it: &FoundCause| matches!(it.cause, Cause::Race | Cause::Uninitialised | Cause::SubGroupSize);
        let has_evidence = match self.expected.from {
            ExpectedFrom::Recording => false,
            ExpectedFrom::Majority(_) => !self.explanation.causes.first().is_some_and(is_open),
            _ => true,
        };
        self.verdict() == Verdict::Differs && !has_evidence
    }

    /// The cause, if it is a rule of `check` that the app breaks without any call failing.
    pub(super) fn host_mistake(&self) -> Option<Cause> {
        let cause = self.explanation.causes.first()?.cause;
        (self.is_misuse && self.finding.as_ref().is_none_or(|it| it.verdict == Verdict::Differs)).then_some(cause)
    }

    pub(super) fn devices_at_hand(&self) -> Vec<&'a Runner> {
        self.runner.into_iter().chain(self.others.iter().copied()).collect()
    }

    pub(super) fn recorded_device_here(&self) -> Option<&'a Runner> {
        let recorded = recorded_device(self.trace.summary())?;
        self.devices_at_hand().into_iter().find(|it| is_same_model(recorded, &it.target.device))
    }

    fn fails_here(&self) -> bool {
        self.finding.as_ref().is_none_or(is_seen_here) && !self.expected.blames_recording
    }

    /// The device on which the failure shows, if it is at hand.
    pub(super) fn failing_runner(&self) -> Option<&'a Runner> {
        if self.fails_here() { self.runner } else { self.recorded_device_here() }
    }

    pub(super) fn note(&mut self, note: ReportNote) {
        self.gaps.push(note.to_string());
    }

    /// Whether any byte of a command's results was compared.
    pub fn compared_memory(&self) -> bool {
        self.outcome.as_ref().is_some_and(|outcome| outcome.compared_memory)
    }

    pub(super) fn verdict(&self) -> Verdict {
        let unfound = self.outcome.as_ref().map_or(Verdict::Incomplete, |outcome| outcome.verdict);
        self.finding.as_ref().map_or(unfound, |finding| finding.verdict)
    }

    /// The call that the report is about.
    pub(super) fn focus(&self) -> Option<CallIndex> {
        self.finding.as_ref().map(|finding| finding.call).or(self.explanation.causes.first().map(|found| found.call))
    }

    /// The device on which the failure shows.
    pub(super) fn failing_device(&self) -> Option<&Device> {
        let here = self.runner.filter(|_| self.fails_here());
        here.map(|runner| &runner.target.device).or(recorded_device(self.trace.summary()))
    }
}

/// The handled failures other than the chosen finding.
fn other_handled(findings: &[Finding], chosen: Option<&Finding>) -> Vec<Finding> {
    findings.iter().filter(|finding| finding.handled && Some(*finding) != chosen).cloned().collect()
}
