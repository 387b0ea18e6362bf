//! Follows a call that goes wrong to the launches that may be to blame, and explains what needs no launch.

use super::explanation::Diagnosis;
use super::host::{out_of_memory, stale_binary};
use super::shapes::{self, Survey};
use super::{Cause, EVERY_EXPERIMENT, Error, Explanation, alone, limits};
use crate::isolated::{failure_reason, is_seen_here};
use crate::run::long_launch::{self, LongLaunch};
use crate::run::suspects::MAX_SUSPECTS;
use crate::run::{self, Rerecording, Scope, Watcher};
use clreplay_format::{Call, CallIndex, State, Trace};
use clreplay_model::SeekIndex;
use clreplay_model::reasons::{ExperimentRemark, Untried};
use clreplay_model::samples::is_sampled;
use clreplay_replay::{Finding, Runner, Suspect, Verdict, recorded_failure};

pub(super) struct FailedCalls<'a> {
    trace: &'a Trace,
    runner: &'a Runner,
    /// The reference device, and the trace as that ran it.
    reference: Option<(&'a Runner, &'a Rerecording)>,
    /// The launches that the recording's times put under suspicion.
    pub long_launches: Vec<LongLaunch>,
    /// Causes whose symptoms a kernel that goes out of bounds has too. They stand only if none is found.
    pub provisional: Vec<(Cause, CallIndex)>,
}

impl<'a> FailedCalls<'a> {
    pub fn new(trace: &'a Trace, runner: &'a Runner, reference: Option<(&'a Runner, &'a Rerecording)>) -> Self {
        Self { trace, runner, reference, long_launches: Vec::new(), provisional: Vec::new() }
    }

    /// Without a `finding`, the user has chosen the call.
    pub fn follow(
        &mut self,
        index: CallIndex,
        finding: Option<&Finding>,
        explanation: &mut Explanation,
        watcher: Watcher,
    ) -> Result<Survey, Error> {
        let (trace, runner) = (self.trace, self.runner);
        let call = trace.call(index)?.ok_or(crate::trim::Error::NoSuchCall(index, trace.summary().calls))?;
        if call.is_build() {
            return self.follow_build(&call, finding, explanation);
        }
        let mut cursor = SeekIndex::open(trace).seek(index)?;
        cursor.advance_to(index)?;
        let state = cursor.state();
        let found = if finding.is_some() { finding.cloned() } else { self.find(&call, state, watcher)? };

        let mut launches = Vec::new();
        if found.as_ref().is_none_or(|it| matches!(it.verdict, Verdict::Error | Verdict::Hang | Verdict::Crash)) {
            let mut long = long_launch::at(trace, index)?;
            long.retain(|long| long.status.is_none() || found.as_ref().is_none_or(|it| it.verdict != Verdict::Crash));
            // A launch that the user has chosen is examined by itself.
            launches.extend(long.iter().filter(|_| finding.is_some() || !call.is_launch()).map(|it| it.launch.clone()));
            self.long_launches.extend(long);
        }
        let (mut survey, repeated) = found.as_ref().map_or(Ok(Default::default()), |it| self.choose_suspects(it))?;
        survey.first.splice(0..0, launches);
        survey.first.extend(call.is_launch().then(|| Suspect::from(&call)));

        let diagnosis = &mut Diagnosis::new(explanation, Suspect::from(&call));
        if repeated > 0 {
            diagnosis.not_tried("repeated launches", Untried::SameShape(repeated));
        }
        let may_differ = found.as_ref().is_none_or(|it| it.verdict == Verdict::Differs);
        if let Some(time) = long_launch::time_past_tdr(trace, &call).filter(|_| may_differ) {
            diagnosis.remark(ExperimentRemark::TdrPossible(time));
        }
        let Some(finding) = found else {
            if !call.is_launch() {
                diagnosis.not_tried(EVERY_EXPERIMENT, Untried::NoFailure);
            }
            return Ok(survey);
        };
        // A launch is compared with the limits when it is examined.
        let is_valid = match call.is_launch() {
            true => limits::are_kept((trace, &call, state), runner, &finding),
            false => limits::compare((trace, &call, state), trace, runner, Some(&finding), diagnosis)?,
        };
        if is_valid {
            out_of_memory::blame((trace, &call, state), &finding, &runner.target.device, diagnosis)?;
        }
        if diagnosis.has(Cause::OutOfMemory) && out_of_memory::is_explicit(&finding) {
            return Ok(Survey::default());
        }
        self.provisional.push((Cause::OutOfMemory, index));
        if stale_binary::has_unknown_binary(&call, state) {
            diagnosis.remark(ExperimentRemark::BinaryWithoutSource);
        }
        // Any earlier kernel may have produced the wrong bytes that the app read back.
        if survey.first.is_empty() && finding.verdict == Verdict::Differs && call.download().is_some() {
            survey = shapes::survey(trace, index)?;
        }
        if survey.first.is_empty() && !diagnosis.has_any_cause() {
            diagnosis.not_tried(EVERY_EXPERIMENT, Untried::NoSuspect);
            if matches!(finding.verdict, Verdict::Crash | Verdict::Hang | Verdict::Unsupported)
                && is_seen_here(&finding)
            {
                diagnosis.never_ran(failure_reason(&finding));
            }
        }
        Ok(survey)
    }

    /// The suspects to examine, and how many others are left out. In a long range, one launch stands for all of its shape.
    fn choose_suspects(&self, finding: &Finding) -> Result<(Survey, usize), Error> {
        let launches: Vec<_> = finding.suspects.iter().filter(|it| it.kernel.is_some()).cloned().collect();
        let is_long = launches.len() > MAX_SUSPECTS || (is_sampled(self.trace) && finding.verdict == Verdict::Differs);
        let calls = || launches.iter().map(|launch| launch.call);
        let Some((first, last)) = calls().min().zip(calls().max()).filter(|_| is_long) else {
            return Ok((Survey { first: launches, further: Vec::new() }, 0));
        };
        let mut survey = shapes::survey_range(self.trace, first..CallIndex(last.0.saturating_add(1)))?;
        // A launch that fails mostly stops the app soon after.
        if finding.verdict != Verdict::Differs && !is_sampled(self.trace) {
            let latest = &launches[launches.len() - MAX_SUSPECTS..];
            let earlier = std::mem::take(&mut survey.first).into_iter().chain(std::mem::take(&mut survey.further));
            survey = Survey { first: latest.into(), further: earlier.filter(|it| it.call < latest[0].call).collect() };
        }
        let repeated = launches.len().saturating_sub(survey.first.len() + survey.further.len());
        Ok((survey, repeated))
    }

    /// How a call that the user has chosen goes wrong, as far as running it alone would not show.
    fn find(&self, call: &Call, state: &State, watcher: Watcher) -> Result<Option<Finding>, Error> {
        let Self { trace, runner, reference, .. } = *self;
        // Memory runs out only after all the earlier commands.
        let may_be_full = out_of_memory::is_possible(trace, call, state, &runner.target.device);
        if call.is_launch() && !may_be_full {
            return Ok(recorded_failure(call, trace.summary(), runner.settings.timeout));
        }
        let from = if may_be_full && call.failure().is_none() { CallIndex(0) } else { call.index };
        let scope = Scope { from, reference: reference.map(|it| it.0), ..Scope::default() };
        let outcome = run::bisect_rerecorded(trace, reference.map(|it| it.1), runner, scope, watcher)?;
        Ok(outcome.findings.into_iter().find(|finding| finding.call == call.index))
    }

    /// A crash in a build that does not happen again when the build runs alone may be a kernel's: one that was still
    /// running, or that had overwritten the process's memory.
    fn follow_build(
        &mut self,
        build: &Call,
        finding: Option<&Finding>,
        explanation: &mut Explanation,
    ) -> Result<Survey, Error> {
        let (trace, runner) = (self.trace, self.runner);
        let (trimmed, diagnosis) =
            (crate::trim::trim(trace, &[build.index].into())?, &mut Diagnosis::new(explanation, build.into()));
        let (alone, _) = alone::run(&trimmed, [trace, trace], runner, diagnosis)?;
        let recorded = || recorded_failure(build, trace.summary(), runner.settings.timeout);
        let crash = finding.cloned().or_else(recorded).filter(|finding| finding.verdict == Verdict::Crash);
        if crash.is_none() || alone.as_ref().is_some_and(is_seen_here) {
            return Ok(Survey::default());
        }
        self.provisional.push((Cause::CompilerCrash, build.index));
        Ok(shapes::survey(trace, build.index)?)
    }
}
