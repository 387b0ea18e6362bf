//! Puts the causes in order, the most fundamental first, and drops those that another one accounts for.

use super::host::relevance::Relevance;
use super::{Cause, Error, Explanation, FoundCause, Selection};
use clreplay_format::Trace;
use clreplay_model::reasons::ExperimentRemark;
use clreplay_replay::{Finding, Suspect};

/// What sort of thing a cause is. One of an earlier sort can bring about those of the later ones.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    /// The host gave the kernel something else than the app meant to.
    HostMistake,
    /// A fault of the kernel, of the driver or of the device.
    Fault,
    /// A result that the app cannot have wanted.
    BadResult,
    /// Arithmetic that is less exact than the kernel needs.
    Precision,
    /// A misuse that most drivers let pass without effect.
    Flags,
    /// The call failed, for no deeper cause that was found.
    Failure,
}

fn level(cause: Cause) -> Level {
    use Cause::*;
    match cause {
        StructLayout | SharedKernel | HostMemoryReused | UnorderedAccess | UseAfterRelease | StillMapped
        | NotAcquired => Level::HostMistake,
        Nan | UnwrittenOutput => Level::BadResult,
        FastMath | NativePrecision => Level::Precision,
        AccessFlags => Level::Flags,
        FailedCall => Level::Failure,
        _ => Level::Fault,
    }
}

/// Whether `check` finds it anywhere in a trace. The experiments run only on calls that bear on the selection.
fn is_from_check(cause: Cause) -> bool {
    matches!(cause, Cause::Nan | Cause::AccessFlags | Cause::FailedCall) || level(cause) == Level::HostMistake
}

/// Whether the host's mistake leaves the results of this call undefined, so that they show nothing about a driver.
fn excuses_driver(found: &FoundCause, call: &Suspect) -> bool {
    match found.cause {
        // The recorded arguments of any of its launches may not be those that the driver used.
        Cause::SharedKernel => found.kernel == call.kernel,
        cause => level(cause) == Level::HostMistake && found.call == call.call,
    }
}

pub(super) fn ordered(trace: &Trace, selection: Selection, mut explanation: Explanation) -> Result<Explanation, Error> {
    let Explanation { causes, remarks, calls, .. } = &mut explanation;
    let is_excused = |call: &&Suspect| causes.iter().any(|found| excuses_driver(found, call));
    let excused: Vec<_> = calls.iter().filter(is_excused).map(|call| call.call).collect();
    let suspicions = [ExperimentRemark::SuspectThisDriver.code(), ExperimentRemark::SuspectRecordedDriver.code()];
    remarks.retain(|it| !suspicions.contains(&&*it.code) || it.call.is_none_or(|call| !excused.contains(&call)));

    let is_deeper = |found: &&FoundCause| found.cause != Cause::FailedCall;
    let explained: Vec<_> = causes.iter().filter(is_deeper).map(|found| found.call).collect();
    let is_shared = |found: &&FoundCause| found.cause == Cause::SharedKernel;
    let shared: Vec<_> = causes.iter().filter(is_shared).map(|found| found.kernel.clone()).collect();
    causes.retain(|found| match found.cause {
        // A launch with another thread's buffer races with that thread's own.
        Cause::UnorderedAccess => !shared.contains(&found.kernel),
        Cause::Driver | Cause::Optimiser => !excused.contains(&found.call),
        Cause::FailedCall => !explained.contains(&found.call),
        _ => true,
    });
    if causes.len() < 2 {
        return Ok(explanation);
    }
    let relevance = Relevance::of(trace, selection)?;
    let finding = if let Selection::Finding(finding) = selection { Some(finding) } else { None };
    causes.sort_by_key(|found| {
        let shares_kernel = found.cause == Cause::SharedKernel && finding.is_some_and(|it| it.kernel == found.kernel);
        let is_unrelated = is_from_check(found.cause) && !relevance.has(found.call) && !shares_kernel;
        // An app that ignores a refused struct launches the kernel without it, which is no probing.
        let is_handled = matches!(finding, Some(Finding { handled: true, call, .. }) if *call == found.call)
            && found.cause != Cause::StructLayout;
        (is_handled || is_unrelated, level(found.cause))
    });
    Ok(explanation)
}
