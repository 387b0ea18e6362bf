//! Finds out why a call goes wrong, by running it alone with one thing varied at a time.

mod alone;
mod builds;
mod cause_order;
mod compiler;
mod explainer;
mod explanation;
mod failed_call;
mod host;
mod kernel;
mod launch;
mod limits;
mod oclgrind;
mod repeated_causes;
mod request;
mod shapes;
mod statements;

pub use crate::compat::explain::*;
pub use crate::isolated::Error;
pub use crate::probed::ExpressionValue;
pub(crate) use compiler::sub_groups::SIZES as SUB_GROUP_SIZES;
use explanation::EVERY_EXPERIMENT;
pub use explanation::{Cause, Explanation, FoundCause, NotTried, Operand};
pub(crate) use host::fresh_build::cached_and_fresh;
pub(crate) use kernel::undefined_behaviour::{CheckedLaunch, Checker, Fault, without_line_numbers};
pub(crate) use launch::REPEATS;
pub(crate) use oclgrind::{Language, Oclgrind};
pub use request::{BUDGET_SECONDS, OCLGRIND_SECONDS, Options, Selection};
pub(crate) use {compiler::build_options::relaxes, explanation::UNDEFINED_BEHAVIOUR};

use crate::run::{self, RunOutcome, Scope, Watcher};
use clreplay_format::{CallIndex, Damage, Trace};
use clreplay_replay::{Runner, Suspect};
use explainer::Explainer;
use std::time::Duration;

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
    let by_reference = options.reference.map(|reference| run::rerecord(trace, reference, watcher)).transpose()?;
    Explainer::new(trace, runner, options, by_reference.as_ref()).explain(selection, watcher)
}

/// Bisects a trace, then explains its finding, or everything if there is none. A reference runs the trace only once.
pub fn bisect_and_explain(
    trace: &Trace,
    runner: &Runner,
    options: Options,
    watcher: Watcher,
) -> Result<(RunOutcome, Explanation), Error> {
    let scope = Scope { reference: options.reference, ..Scope::default() };
    let (outcome, by_reference) = run::rerecord_and_bisect(trace, runner, scope, watcher)?;
    let selection = outcome.preferred().map_or(Selection::Everything, Selection::Finding);
    let explanation = Explainer::new(trace, runner, options, by_reference.as_ref()).explain(selection, watcher)?;
    Ok((outcome, explanation))
}

/// The first launch of each kernel before a call.
pub(crate) fn first_launches(trace: &Trace, before: CallIndex) -> Result<Vec<Suspect>, Damage> {
    Ok(shapes::survey(trace, before)?.first)
}

/// The first launch of each kernel, then that of each other shape.
pub(crate) fn distinct_launches(trace: &Trace) -> Result<Vec<Suspect>, Damage> {
    let survey = shapes::survey(trace, CallIndex(u64::MAX))?;
    Ok([survey.first, survey.further].concat())
}
