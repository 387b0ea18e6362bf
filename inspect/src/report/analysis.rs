//! Finds out what goes wrong in a trace and why, with or without a device.

use super::Error;
use crate::explain::{self, Explanation, Selection};
use crate::isolated::is_seen_here;
use crate::run::{self, RunOutcome, Scope};
use clreplay_format::{CallIndex, Device, Trace};
use clreplay_model::{reasons::ReportNote, recorded_device};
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
    pub(super) outcome: Option<RunOutcome>,
    /// The first call that goes wrong. A failure that the app handled counts only if there is nothing else.
    pub finding: Option<Finding>,
    /// The other failures that the app handled.
    pub(super) handled: Vec<Finding>,
    /// What the suppressions kept from being a finding.
    pub suppressed: Vec<Note>,
    pub(super) explanation: Explanation,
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
            explain::explain(trace, runner, selection, budget, watcher)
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
        let (settings, explanation) = (&runner.settings, explained.unwrap_or_default());
        let (runner, outcome) = (Some(runner), Some(outcome));
        Ok(Self { trace, settings, runner, reference, outcome, finding, handled, suppressed, explanation, gaps })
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
        let (runner, reference, outcome, explanation) = Default::default();
        let gaps = vec![ReportNote::NotReplayed(why.into()).to_string()];
        Ok(Self { trace, settings, runner, reference, outcome, finding, handled, suppressed, explanation, gaps })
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
        let is_here = self.finding.as_ref().is_none_or(is_seen_here);
        self.runner.filter(|_| is_here).map(|runner| &runner.target.device).or(recorded_device(self.trace.summary()))
    }
}

/// The handled failures other than the chosen finding.
fn other_handled(findings: &[Finding], chosen: Option<&Finding>) -> Vec<Finding> {
    findings.iter().filter(|finding| finding.handled && Some(*finding) != chosen).cloned().collect()
}
