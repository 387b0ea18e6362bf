//! Finds out what goes wrong in a trace and why, with or without a device.

use super::device_table::DeviceTable;
use super::expected::{Expected, driver_name};
use super::smaller::{SmallerTrace, is_found_by_check};
use super::{Error, FailureAnalysis, evidence};
use crate::explain::{self, Explanation, Selection, UNDEFINED_BEHAVIOUR};
use crate::reduce::Progress;
use crate::run::{self, RunOutcome, Scope};
use clreplay_format::{CallIndex, Text, Trace};
use clreplay_model::reasons::{ExpectedFrom, ReportNote};
use clreplay_replay::suppress::Suppressions;
use clreplay_replay::{Event, Finding, Runner, Settings, Verdict, recorded_failures};
use std::time::{Duration, Instant};

/// How long Oclgrind may take over each kernel, where no finding singles one out.
const SURVEY_TIME: Duration = Duration::from_secs(5);

/// How often, and for how long, a trace with a hidden fault is run again.
const MAX_RERUNS: usize = 5;
const RERUN_TIME: Duration = Duration::from_secs(10);

/// Sees each event of a run, with the name of the step that it belongs to.
type StageWatcher<'a> = &'a mut dyn FnMut(&'static str, &Event);

impl<'a> FailureAnalysis<'a> {
    /// Bisects the trace, and explains what that finds.
    pub fn run(
        trace: &'a Trace,
        runner: &'a Runner,
        reference: Option<&'a Runner>,
        stage: StageWatcher,
    ) -> Result<Self, Error> {
        Self::run_among(trace, runner, reference, &[], &[], stage)
    }

    /// The same, with the other installed `devices` to say which side of a disagreement is right. If the bug shows on one
    /// of them and not on the runner's, the analysis is of that device. `sources` are for the kernels that the app
    /// loaded from binaries.
    pub fn run_among(
        trace: &'a Trace,
        runner: &'a Runner,
        reference: Option<&'a Runner>,
        devices: &'a [Runner],
        sources: &[Text],
        stage: StageWatcher,
    ) -> Result<Self, Error> {
        let devices = &Vec::from_iter([runner].into_iter().chain(devices));
        let mut analysis = Self::of_failing_device(trace, runner, reference, devices, sources, stage)?;
        let is_listed = |it: &&Runner| devices.iter().any(|device| device.target.index == it.target.index);
        let all = Vec::from_iter(devices.iter().copied().chain(reference.filter(|it| !is_listed(it))));
        stage("matrix", &Event::Progress(CallIndex(0)));
        analysis.device_table = DeviceTable::new(trace, &all, analysis.finding.as_ref().map(Finding::last_call))?;
        Ok(analysis)
    }

    fn of_failing_device(
        trace: &'a Trace,
        runner: &'a Runner,
        reference: Option<&'a Runner>,
        devices: &[&'a Runner],
        sources: &[Text],
        stage: StageWatcher,
    ) -> Result<Self, Error> {
        let analysis = Self::weigh(trace, runner, reference, devices, sources, stage)?;
        // A driver that goes wrong in the same way every time agrees with its own recording.
        let Some(other) = analysis.device_that_disagrees(stage) else { return Ok(analysis) };
        let mut disputed = Self::weigh(trace, other, None, devices, sources, stage)?;
        if disputed.failing_runner().is_none_or(|it| !it.target.is(&runner.target)) {
            return Ok(analysis);
        }
        disputed.gaps.retain(|it| *it != ReportNote::OtherDevice(driver_name(runner), driver_name(other)).to_string());
        Ok(disputed)
    }

    /// Where nothing was found: another device whose results differ from the recorded ones.
    fn device_that_disagrees(&self, stage: StageWatcher) -> Option<&'a Runner> {
        let is_needed = self.focus().is_none() && self.reference.is_none();
        is_needed.then(|| self.other_device_with(|finding| finding.verdict == Verdict::Differs, stage)).flatten()
    }

    /// The first other device on which `bisect` has such a finding, which the app did not handle.
    fn other_device_with(&self, is_wanted: impl Fn(&Finding) -> bool, stage: StageWatcher) -> Option<&'a Runner> {
        self.others.iter().copied().find(|other| {
            let outcome = run::bisect(self.trace, other, Scope::default(), &mut |event| stage("bisect", event));
            outcome.is_ok_and(|outcome| outcome.unhandled().is_some_and(&is_wanted))
        })
    }

    fn weigh(
        trace: &'a Trace,
        runner: &'a Runner,
        reference: Option<&'a Runner>,
        devices: &[&'a Runner],
        sources: &[Text],
        stage: StageWatcher,
    ) -> Result<Self, Error> {
        let mut analysis = Self::examine(trace, runner, reference, devices, sources, stage)?;
        analysis.expected = evidence::expected(&analysis, sources)?;
        let recorder = analysis.recorded_device_here().filter(|it| !it.target.is(&runner.target));
        if let Some(recorder) = recorder.filter(|_| analysis.expected.blames_recording) {
            let mut swapped = Self::examine(trace, recorder, Some(runner), devices, sources, stage)?;
            if swapped.verdict() == Verdict::Differs {
                swapped.expected = Expected { from: analysis.expected.from, ..evidence::expected(&swapped, sources)? };
                swapped.note(ReportNote::OtherDevice(driver_name(recorder), driver_name(runner)));
                return Ok(swapped);
            }
        }
        analysis.compare_with_expected()?;
        if let Some(other) = analysis.device_that_shows_hidden_fault(stage) {
            let mut shown = Self::examine(trace, other, reference, devices, sources, stage)?;
            if shown.verdict().is_finding() {
                shown.expected = evidence::expected(&shown, sources)?;
                shown.note(ReportNote::OtherDevice(driver_name(other), driver_name(runner)));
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
        self.other_device_with(|finding| finding.verdict.is_finding() && finding.kernel == found.kernel, stage)
    }

    fn examine(
        trace: &'a Trace,
        runner: &'a Runner,
        reference: Option<&'a Runner>,
        devices: &[&'a Runner],
        sources: &[Text],
        stage: StageWatcher,
    ) -> Result<Self, Error> {
        let is_chosen = |it: &&Runner| [runner].into_iter().chain(reference).any(|of| of.target.is(&it.target));
        let reference_apart = reference.filter(|it| !it.target.is(&runner.target));
        let others: Vec<_> =
            reference_apart.into_iter().chain(devices.iter().copied().filter(|it| !is_chosen(it))).collect();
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
                explain::Options { oclgrind_time: budget, reference, devices: &targets, sources, ..Default::default() };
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
        let Some((runner, call)) = self.runner.zip(self.expected.launch.or(self.focus())) else { return Ok(()) };
        let is_settled = self.finding.is_some() && self.expected.from != ExpectedFrom::Strict;
        if self.expects_recording() || self.expected.blames_recording || is_settled {
            return Ok(());
        }
        match self.expected.difference_on(runner)? {
            Some(found) if self.finding.is_none() => {
                (self.finding, self.is_also_recorded) = (Some(Finding { call, launch: None, ..found }), true);
            }
            // The arithmetic that was relaxed is the recorded device's.
            None if self.finding.is_some() => self.expected.blames_recording = true,
            _ => {}
        }
        Ok(())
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
            self.reduced_source = SmallerTrace::new(self, None, budget, show)?.source_to_quote(self);
        }
        Ok(())
    }
}

/// The handled failures other than the chosen finding.
fn other_handled(findings: &[Finding], chosen: Option<&Finding>) -> Vec<Finding> {
    findings.iter().filter(|finding| finding.handled && Some(*finding) != chosen).cloned().collect()
}
