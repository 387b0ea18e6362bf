//! Chooses what to suggest that the user do after a command.

use crate::diff::{Aspect, Diff};
use crate::explain::{Cause, Explanation, REPEATS};
use crate::run::RunOutcome;
use clreplay_format::{Action, CallIndex, Contents, Function, Trace};
use clreplay_model::reasons::ExperimentRemark;
use clreplay_replay::{Finding, Verdict};
use std::ops::RangeInclusive;

/// How many calls before a finding are worth listing.
const EARLIER_CALLS: u64 = 10;

/// The codes of the reasons that put a difference down to a finding of `check`.
const APP_MISTAKES: [&str; 2] = ["kernel-shared", "host-memory-reused"];

/// The suggestion that ends a command's output. It is about the trace or folder that the command read or wrote.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NextStep {
    /// Run `bisect`.
    Bisect,
    /// Run `bisect` on the device on which the other trace of a `diff` was recorded.
    BisectOnOtherDevice,
    /// Run `bisect` with a reference device.
    BisectWithReference,
    /// Capture again with the app's program cache empty, and run `diff`.
    CaptureCold,
    /// Capture a `full` trace, or let `explain` make one.
    CaptureFull,
    /// Run `check`.
    Check,
    /// Delete the cached binary that this call loads or runs.
    ClearCache(CallIndex),
    /// Run `debug --values` on this launch and, if one is known to go wrong, this work-item.
    Debug(CallIndex, Option<[u64; 3]>),
    /// List these calls.
    Dump(RangeInclusive<CallIndex>),
    /// Extract the sources, to edit them.
    EditSources,
    /// Run `explain` on this call.
    Explain(CallIndex),
    /// Run `explain`, or suppress a failure that the app expects.
    ExplainOrSuppress,
    /// Look for another device.
    ListDevices,
    /// Run `reduce`.
    Reduce,
    /// Release the objects that fill the device's memory.
    ReleaseObjects,
    /// Run `report`.
    Report,
    /// Change the app, so that it keeps within the device's limit.
    RespectLimit,
    /// Build and run an exported program.
    RunExported,
    /// Split this launch into shorter ones.
    SplitLaunch(CallIndex),
}

impl NextStep {
    /// After `replay` or `bisect`.
    pub fn after_run(outcome: &RunOutcome, trace: &Trace) -> Option<Self> {
        let contents = if outcome.reference.is_some() { Contents::Full } else { trace.summary().origin.contents };
        let finding = outcome.preferred()?;
        Some(if outcome.is_replay { Self::Bisect } else { Self::after_bisect(finding, contents) })
    }

    fn after_bisect(finding: &Finding, contents: Contents) -> Self {
        let action = Function::by_name(&finding.function).map(|function| function.action);
        let is_build = matches!(action, Some(Action::Build | Action::Compile | Action::Link));
        let is_host = contents == Contents::Host;
        match finding.verdict {
            _ if finding.handled => Self::ExplainOrSuppress,
            _ if finding.reason_code.as_deref().is_some_and(|code| APP_MISTAKES.contains(&code)) => Self::Check,
            _ if finding.kernel.is_some() || is_build => Self::Explain(finding.call),
            Verdict::Unsupported => Self::ListDevices,
            Verdict::Differs if is_host => Self::BisectWithReference,
            _ if is_host && !finding.suspects.is_empty() => Self::CaptureFull,
            _ if finding.code == Some(opencl_sys::CL_MEM_OBJECT_ALLOCATION_FAILURE) => Self::Explain(finding.call),
            Verdict::Error => Self::Check,
            _ => Self::dump_up_to(finding.call),
        }
    }

    fn dump_up_to(call: CallIndex) -> Self {
        Self::Dump(CallIndex(call.0.saturating_sub(EARLIER_CALLS))..=call)
    }

    /// After `explain`. It follows from the first cause, which is the most certain.
    pub fn after_explain(explanation: &Explanation) -> Option<Self> {
        let lacks_source = explanation.remarks.iter().any(|it| it.code == ExperimentRemark::BinaryWithoutSource.code());
        let for_cause = explanation.causes.first().map(|first| {
            // A launch that does not finish here leaves no values to print.
            let finishes = explanation.not_tried.iter().all(|it| it.call != first.call || it.experiment != REPEATS);
            Self::for_cause(first.cause, first.call, first.work_item.filter(|_| finishes))
        });
        for_cause.or(lacks_source.then_some(Self::CaptureCold))
    }

    /// The same step, if `bisect` has this finding. Without one there may be nothing to reduce, but there is something
    /// to report.
    pub fn given(self, finding: Option<&Finding>) -> Self {
        if self == Self::Reduce && finding.is_none() { Self::Report } else { self }
    }

    /// A work-item is known only for a kernel whose source can be followed, which `debug` needs too.
    fn for_cause(cause: Cause, call: CallIndex, work_item: Option<[u64; 3]>) -> Self {
        use Cause::*;
        match cause {
            OutOfBounds | Uninitialised | Race | UnwrittenOutput | Nan | UndefinedBehaviour if work_item.is_none() => {
                Self::dump_up_to(call)
            }
            OutOfBounds | Uninitialised | Race | UnwrittenOutput | Nan | UndefinedBehaviour => {
                Self::Debug(call, work_item)
            }
            Optimiser | CompilerCrash | Driver => Self::Reduce,
            FastMath | BuildError | NativePrecision | SubGroupSize | StructLayout => Self::EditSources,
            DeviceLimit => Self::RespectLimit,
            OutOfMemory => Self::ReleaseObjects,
            Watchdog => Self::SplitLaunch(call),
            StaleBinary => Self::ClearCache(call),
            FailedCall | SharedKernel => Self::dump_up_to(call),
            HostMemoryReused | UnorderedAccess | UseAfterRelease | StillMapped | AccessFlags | NotAcquired => {
                Self::Check
            }
        }
    }

    /// After `diff`, which cannot tell a wrong launch from one whose inputs differ by rounding.
    pub fn after_diff(diff: &Diff) -> Option<Self> {
        diff.partings.iter().any(|it| it.aspect == Aspect::Contents).then_some(Self::BisectOnOtherDevice)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use clreplay_format::{Call, functions as f};

    fn finding(verdict: Verdict, function: &'static Function) -> Finding {
        Finding { call: CallIndex(14), ..Finding::new(verdict, &Call::synthetic(function, [])) }
    }

    #[test]
    fn a_kernel_or_a_build_is_explained() {
        let launch = Finding { kernel: Some("blur".into()), ..finding(Verdict::Differs, &f::clEnqueueNDRangeKernel) };
        let builds =
            [&f::clBuildProgram, &f::clCompileProgram, &f::clLinkProgram].map(|it| finding(Verdict::Error, it));
        for finding in builds.iter().chain([&launch]) {
            assert_eq!(NextStep::after_bisect(finding, Contents::Host), NextStep::Explain(CallIndex(14)));
        }
        let handled = Finding { handled: true, ..launch };
        assert_eq!(NextStep::after_bisect(&handled, Contents::Full), NextStep::ExplainOrSuppress);
    }

    #[test]
    fn a_host_trace_needs_more_evidence_to_find_the_launch() {
        let read = finding(Verdict::Differs, &f::clEnqueueReadBuffer);
        assert_eq!(NextStep::after_bisect(&read, Contents::Host), NextStep::BisectWithReference);
        assert_eq!(NextStep::after_bisect(&read, Contents::Full), NextStep::Dump(CallIndex(4)..=CallIndex(14)));

        let mut wait = finding(Verdict::Error, &f::clFinish);
        assert_eq!(NextStep::after_bisect(&wait, Contents::Host), NextStep::Check);
        wait.suspects.push((&Call::synthetic(&f::clEnqueueNDRangeKernel, [])).into());
        assert_eq!(NextStep::after_bisect(&wait, Contents::Host), NextStep::CaptureFull);
        assert_eq!(NextStep::after_bisect(&wait, Contents::Full), NextStep::Check);
    }

    #[test]
    fn a_missing_feature_leads_to_other_devices() {
        let image = finding(Verdict::Unsupported, &f::clCreateImage);
        assert_eq!(NextStep::after_bisect(&image, Contents::Full), NextStep::ListDevices);
    }

    #[test]
    fn a_fault_of_the_kernel_is_debugged_and_one_of_the_compiler_is_reduced() {
        let next = |cause| NextStep::for_cause(cause, CallIndex(3), Some([7, 0, 0]));
        assert_eq!(next(Cause::Race), NextStep::Debug(CallIndex(3), Some([7, 0, 0])));
        assert_eq!(next(Cause::Optimiser), NextStep::Reduce);
        assert_eq!(next(Cause::Optimiser).given(None), NextStep::Report);
        assert_eq!(next(Cause::BuildError), NextStep::EditSources);
        assert_eq!(next(Cause::DeviceLimit), NextStep::RespectLimit);
    }
}
