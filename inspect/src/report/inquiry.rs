//! Finds out what goes wrong in a trace and why, with or without a device.

use super::Error;
use crate::explain::{self, Explanation, Subject};
use crate::run::{self, Outcome, Scope};
use clreplay_format::{CallIndex, Device, Trace};
use clreplay_replay::{Event, Finding, Rig, SeenIn, Settings, Verdict, recorded_device, recorded_failure};
use std::time::{Duration, Instant};

/// How long Oclgrind may take over each kernel, where no finding singles one out.
const SURVEY_TIME: Duration = Duration::from_secs(5);

/// How often, and for how long, a trace with a hidden fault is run again.
const MOST_RERUNS: usize = 5;
const RERUN_TIME: Duration = Duration::from_secs(10);

/// Sees each event of a run, with the name of the step that it belongs to.
type Stage<'a> = &'a mut dyn FnMut(&'static str, &Event);

/// What is known of a trace's failure.
pub struct Inquiry<'a> {
    pub(super) trace: &'a Trace,
    pub(super) settings: &'a Settings,
    pub(super) rig: Option<&'a Rig>,
    pub(super) reference: Option<&'a Rig>,
    pub(super) outcome: Option<Outcome>,
    /// The first call that goes wrong.
    pub finding: Option<Finding>,
    pub(super) explanation: Explanation,
    /// The steps that could not be taken, each a sentence.
    pub gaps: Vec<String>,
}

impl<'a> Inquiry<'a> {
    /// Bisects the trace, and explains what that finds.
    pub fn run(trace: &'a Trace, rig: &'a Rig, reference: Option<&'a Rig>, stage: Stage) -> Result<Self, Error> {
        let bisect = |stage: Stage| {
            run::bisect(trace, rig, Scope { reference, ..Scope::default() }, &mut |event| stage("bisect", event))
        };
        let explain = |outcome: &Outcome, stage: Stage| {
            let watcher = &mut |event: &Event| stage("explain", event);
            let (subject, budget) = match outcome.first() {
                Some(finding) => (Subject::Finding(finding), Duration::from_secs(explain::OCLGRIND_SECONDS)),
                None => (Subject::Everything, SURVEY_TIME),
            };
            explain::explain(trace, rig, subject, budget, watcher)
        };
        let mut outcome = bisect(stage)?;
        let mut explained = explain(&outcome, stage);
        // A fault that is there, but did not show, may show in another run.
        if outcome.first().is_none() && explained.as_ref().is_ok_and(|explained| !explained.causes.is_empty()) {
            let started = Instant::now();
            let reruns =
                (0..MOST_RERUNS).take_while(|_| started.elapsed() < RERUN_TIME).map_while(|_| bisect(stage).ok());
            if let Some(failed) = reruns.into_iter().find(|outcome| outcome.first().is_some()) {
                (explained, outcome) = (explain(&failed, stage), failed);
            }
        }
        let finding = outcome.first().cloned();
        let gaps = Vec::from_iter(explained.as_ref().err().map(|error| format!("No cause was looked for: {error}")));
        let (settings, explanation) = (&rig.settings, explained.unwrap_or_default());
        Ok(Self { trace, settings, rig: Some(rig), reference, outcome: Some(outcome), finding, explanation, gaps })
    }

    /// Takes the first failure that the trace itself shows. `why` says why nothing is run.
    pub fn without_device(trace: &'a Trace, settings: &'a Settings, why: &str) -> Result<Self, Error> {
        let mut finding = None;
        for call in trace.calls(CallIndex(0)) {
            let call = call?;
            let matters = |found: &Finding| found.verdict != Verdict::Error || !call.function.fails_harmlessly();
            finding = recorded_failure(&call, trace.summary(), settings.timeout).filter(matters);
            if finding.is_some() {
                break;
            }
        }
        let (explanation, gaps) = (Explanation::default(), vec![format!("Not replayed: {why}")]);
        Ok(Self { trace, settings, rig: None, reference: None, outcome: None, finding, explanation, gaps })
    }

    pub(super) fn verdict(&self) -> Verdict {
        let unfound = self.outcome.as_ref().map_or(Verdict::Incomplete, |outcome| outcome.verdict);
        self.finding.as_ref().map_or(unfound, |finding| finding.verdict)
    }

    /// The call that the report is about.
    pub(super) fn focus(&self) -> Option<CallIndex> {
        self.finding.as_ref().map(|finding| finding.call).or(self.explanation.causes.first().map(|reason| reason.call))
    }

    /// The device on which the failure shows.
    pub(super) fn failing_device(&self) -> Option<&Device> {
        let is_live = self.finding.as_ref().is_none_or(|finding| finding.seen_in != Some(SeenIn::Recording));
        self.rig.filter(|_| is_live).map(|rig| &rig.target.device).or(recorded_device(self.trace.summary()))
    }
}
