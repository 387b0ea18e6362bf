//! Tests whether a failure is still there after something was left out of its trace.

use crate::explain::{self, Cause, Checker, Selection, first_launches};
use crate::isolated::is_seen_here;
use crate::report::expected::ExpectedRun;
use crate::report::smaller::is_found_by_check;
use crate::report::{Error, FailureAnalysis};
use crate::run::{self, Scope};
use clreplay_format::{CallIndex, Trace};
use clreplay_replay::{Finding, Runner, Verdict};
use std::time::Duration;

/// How many runs a failure gets to show, since it may be intermittent.
const MAX_RUNS: usize = 3;
const OCLGRIND_TIME: Duration = Duration::from_secs(5);
/// Made-up data can make a loop endless.
const MAX_CALL_TIME: Duration = Duration::from_secs(30);

fn first_finding(trace: &Trace, runner: &Runner, reference: Option<&Runner>) -> Result<Option<Finding>, Error> {
    let outcome = run::bisect(trace, runner, Scope { reference, ..Scope::default() }, &mut |_| ())?;
    Ok(outcome.preferred().cloned())
}

/// Whether two traces of the same calls go wrong in the same call, or both in none. With `is_strict`, as many values
/// must differ: a string that is data changes the results of a kernel that was wrong anyway.
pub(super) fn fail_alike(
    traces: [&Trace; 2],
    runner: &Runner,
    reference: Option<&Runner>,
    is_strict: bool,
) -> Result<bool, Error> {
    let counts = |it: &Finding| Vec::from_iter(it.differences.iter().map(|difference| difference.count));
    let are_alike = |a: &Option<Finding>, b: &Option<Finding>| match (a, b) {
        (Some(a), Some(b)) => {
            let has_same_values = counts(a) == counts(b) || a.varies == Some(true) || b.varies == Some(true);
            (a.verdict, a.call, a.code) == (b.verdict, b.call, b.code) && (has_same_values || !is_strict)
        }
        _ => a == b,
    };
    let (mut before, mut after) = (Vec::new(), Vec::new());
    for _ in 0..MAX_RUNS {
        before.push(first_finding(traces[0], runner, reference)?);
        after.push(first_finding(traces[1], runner, reference)?);
        if before.iter().any(|a| after.iter().any(|b| are_alike(a, b))) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The kinds that each kernel's first launch has; `None` unless all of those can be checked.
fn undefined_behaviour(checker: &Checker, trace: &Trace) -> Option<Vec<Cause>> {
    let mut causes = Vec::new();
    for launch in first_launches(trace, CallIndex(u64::MAX)).ok()? {
        let checked = checker.check(trace, launch.call, OCLGRIND_TIME).ok().filter(|it| it.is_whole)?;
        causes.extend(checked.faults.iter().map(|fault| fault.cause));
    }
    Some(causes)
}

/// What shows that a trace with other data has the same fault.
enum Symptom<'a> {
    Finding(&'a Finding),
    Misuse(Cause),
    HiddenFault(Cause),
}

/// Tries a bundle's trace with other data.
pub(super) struct FailureTest<'a> {
    runner: Runner,
    symptom: Symptom<'a>,
    /// Gives the results that the changed trace is to hold, if it needs any.
    expected: Option<ExpectedRun>,
    /// Oclgrind, with the kinds of undefined behaviour that the app's own data causes.
    oclgrind: Option<(Checker, Vec<Cause>)>,
}

impl<'a> FailureTest<'a> {
    /// `None` if the failure does not show here, or nothing can say which values are right for other data.
    pub fn new(analysis: &'a FailureAnalysis, trace: &Trace) -> Option<Self> {
        let (mut runner, mut expected) = (analysis.runner?.clone(), analysis.expected.run.clone());
        if analysis.verdict() != Verdict::Hang {
            runner.settings.timeout = runner.settings.timeout.min(MAX_CALL_TIME);
        }
        let symptom = match (analysis.host_mistake(), &analysis.finding) {
            (Some(cause), _) => Symptom::Misuse(cause),
            (_, Some(finding)) if analysis.expected.blames_recording || !is_seen_here(finding) => return None,
            (_, Some(finding)) if finding.verdict == Verdict::Differs && expected.is_none() => return None,
            (_, Some(finding)) => Symptom::Finding(finding),
            (_, None) => {
                expected.get_or_insert_with(|| ExpectedRun::on(&runner));
                Symptom::HiddenFault(analysis.explanation.causes.first()?.cause)
            }
        };
        expected.iter_mut().for_each(|it| it.runner.settings.timeout = it.runner.settings.timeout.min(MAX_CALL_TIME));
        if let Some(measuring) = analysis.expected.measuring_runner() {
            runner = runner.measuring_on(measuring);
        }
        let known = |it: Checker| undefined_behaviour(&it, trace).map(|causes| (it, causes));
        Some(Self { oclgrind: Checker::oclgrind(&runner).and_then(known), runner, symptom, expected })
    }

    /// Gives the trace with its expected results, if it still fails and has no new kind of undefined behaviour.
    pub fn still_fails(&self, candidate: Trace) -> Result<Option<Trace>, Error> {
        let trace = match &self.expected {
            Some(expected) => expected.record(&candidate)?,
            None => Some(candidate),
        };
        let Some(trace) = trace else { return Ok(None) };
        let is_defined = || {
            self.oclgrind.as_ref().is_none_or(|(oclgrind, known)| {
                let found = undefined_behaviour(oclgrind, &trace);
                found.is_some_and(|causes| causes.iter().all(|cause| known.contains(cause)))
            })
        };
        Ok((self.has_symptom(&trace)? && is_defined()).then_some(trace))
    }

    fn has_symptom(&self, trace: &Trace) -> Result<bool, Error> {
        match self.symptom {
            Symptom::Misuse(cause) => Ok(is_found_by_check(trace, cause)),
            Symptom::HiddenFault(cause) => {
                let explained =
                    explain::explain(trace, &self.runner, Selection::Everything, OCLGRIND_TIME, &mut |_| ());
                Ok(explained.is_ok_and(|it| it.causes.iter().any(|found| found.cause == cause)))
            }
            Symptom::Finding(original) => {
                let kind = |it: &Finding| (it.verdict, it.function.clone(), it.kernel.clone(), it.code);
                for _ in 0..if original.varies == Some(true) { MAX_RUNS } else { 1 } {
                    if first_finding(trace, &self.runner, None)?
                        .is_some_and(|it| is_seen_here(&it) && kind(&it) == kind(original))
                    {
                        return Ok(true);
                    }
                }
                Ok(false)
            }
        }
    }
}
