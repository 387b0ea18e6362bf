//! Holds what is known of a trace's failure, and answers the report's questions about it.

use super::device_table::DeviceTable;
use super::expected::Expected;
use super::program_runs::ProgramRuns;
use crate::explain::{Cause, Explanation, FoundCause};
use crate::isolated::is_seen_here;
use crate::run::RunOutcome;
use clreplay_format::{CallIndex, Device, Trace};
use clreplay_model::reasons::{ExpectedFrom, ReportNote};
use clreplay_model::{portability::is_same_model, recorded_device};
use clreplay_replay::{Finding, Note, Runner, Settings, Verdict};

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
    pub(super) is_misuse: bool,
    pub(super) expected: Expected,
    /// Whether the finding's wrong values are in the recording too, so that only the expected ones show it.
    pub(super) is_also_recorded: bool,
    pub(super) reduced_source: Option<String>,
    pub(super) device_table: Option<DeviceTable>,
    /// What the program of its bundle did, once there is one.
    pub program_runs: Option<ProgramRuns>,
    /// The steps that could not be done, each a sentence.
    pub gaps: Vec<String>,
}

impl<'a> FailureAnalysis<'a> {
    pub(super) fn empty(trace: &'a Trace, settings: &'a Settings) -> Self {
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
            device_table: None,
            program_runs: None,
            gaps: Vec::new(),
        }
    }

    /// Whether the failure is in a kernel or a build, and no line of it is known to be at fault.
    pub(super) fn lacks_line(&self) -> bool {
        let is_build = |call| self.trace.call(call).ok().flatten().is_some_and(|call| call.is_build());
        let is_in_source = |it: &Finding| it.source.is_none() && (it.kernel.is_some() || is_build(it.call));
        self.finding.as_ref().is_some_and(is_in_source) && self.explanation.causes.iter().all(|it| it.line.is_none())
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
            ExpectedFrom::Recording | ExpectedFrom::SubGroupSize(_) => false,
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
