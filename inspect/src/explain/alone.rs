//! Runs one launch or build with only the calls that it needs, and explains a failure that needs no experiment.

use super::explanation::Diagnosis;
use super::host::stale_binary;
use super::{Error, builds, limits};
use crate::isolated::{self, failure_reason};
use crate::run::{self, Scope};
use crate::trim::Trimmed;
use clreplay_format::Trace;
use clreplay_model::reasons::ExperimentRemark;
use clreplay_replay::{Finding, Runner, Verdict};
use std::time::{Duration, Instant};

/// Gives what goes wrong, and how long the run took. The calls are cut from `trace`, which is the app's `original`
/// recording or a new one of it.
pub(super) fn run(
    trimmed: &Trimmed,
    [trace, original]: [&Trace; 2],
    runner: &Runner,
    diagnosis: &mut Diagnosis,
) -> Result<(Option<Finding>, Duration), Error> {
    let (alone, renumbered) = (trimmed.to_trace(trace, "trimmed for an experiment")?, run::renumbered(runner, trimmed));
    let started = Instant::now();
    let outcome = run::bisect(&alone, &renumbered, Scope::default(), &mut |_| {})?;
    let took = started.elapsed();
    // The call that goes wrong may be an earlier one that this call needs, such as its build.
    let (finding, own) = (outcome.preferred(), trimmed.chosen.last().copied().unwrap_or_default());
    let at = finding.map_or(own, |finding| (finding.call.0 as usize).min(own));
    let (call, state) = (&trimmed.calls[at], &isolated::state_after(&trimmed.calls[..at]));
    limits::compare((trace, call, state), original, runner, finding, diagnosis)?;
    // A driver that rejects a binary has compiled nothing.
    if finding.is_some() && stale_binary::has_unknown_binary(call, state) {
        diagnosis.remark(ExperimentRemark::BinaryWithoutSource);
    } else if call.is_build() {
        builds::read_log(finding, &alone, &renumbered, diagnosis)?;
    }
    if let Some(lack) = finding.filter(|finding| finding.verdict == Verdict::Unsupported) {
        diagnosis.never_ran(failure_reason(lack));
    }
    Ok((finding.cloned(), took))
}
