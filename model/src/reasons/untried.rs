//! Reasons why `explain` did not make an experiment on a call, or did not finish it.

use super::Reason;
use clreplay_format::CallIndex;
use std::time::Duration;

clreplay_format::coded_enum! {
    /// What stood in an experiment's way.
    Untried {
        "launch-ignored" Ignored(line: usize) => "line {line} of the suppressions ignores this launch";
        "too-many-launches" TooManyLaunches => "the trace has too many launches to examine; choose one with --call";
        "shapes-over-budget" OverBudget(left: usize, all: usize, budget: Duration) =>
            "{left} of the {all} further shapes of launch were left out after {} s; allow more with --budget",
            budget.as_secs_f64();
        "launch-not-isolated" NotIsolated(why: String) => "{why}";
        "copy-too-slow" CopyTooSlow(limit: Duration) =>
            "the kernel's copy was not built and run within {} s; try another device", limit.as_secs();
        "launch-too-slow" TooSlow => "the launch takes too long to be run many times";
        "no-reference-results" ReferenceStopped(stop: CallIndex, why: Reason) =>
            "the reference device stops at call {stop}, so the launch is examined without it: {why}";
        "inputs-not-recorded" NoInputs(stop: CallIndex) =>
            "the trace does not hold the launch's inputs, and replay on this device stops earlier, at call {stop}";
        "call-does-not-fail" NoFailure => "this call does not go wrong, and is neither a launch nor a build";
        "no-launch-suspected" NoSuspect => "this call is neither a launch nor a build, and no launch is suspected";
        "suspects-of-same-shape" SameShape(launches: usize) =>
            "{launches} of the suspects have the kernel, sizes and scalars of an earlier one; choose one with --call";
        "not-a-launch" NotALaunch(call: CallIndex, name: &'static str) => "call {call}, {name}, launches no kernel";
        "launch-too-large" TooLarge(mib: u64) => "the launch uses more than {mib} MiB of memory";
        "launch-uses-pipe" Pipe => "the launch uses a pipe, whose packets cannot be restored for another run";
        "launch-refused" Refused => "this device returns an error when the launch is enqueued";
        "earlier-run-hung" AfterHang => "the experiment was skipped, since an earlier run of the launch hung";
        "memory-not-movable" NotMovable => "images, and SVM that holds pointers, cannot be moved between guard zones";
        "earlier-writes-unknown" UnknownWrites(arg: String) =>
            "the results depend on bytes of {arg} that may never have been written; not every earlier command can \
            be run again to find out";
        "source-not-recorded" NoSource => "the kernel's source is not in the trace";
        "kernel-not-rewritten" NotRewritten(why: String) => "the kernel cannot be rewritten: {why}";
        "no-store-in-rerun" NoStore => "no work-item stores this value when the launch is run again on this device";
        "mipmap-stores-not-followed" MipmapStores => "the work-item that wrote a pixel of a mipmapped image cannot be found";
        "rerun-limit" RerunLimit(count: usize) =>
            "only the newest {count} launches were run again; allow more with --reruns";
        "barrier-diverges" Divergence => "a barrier that only some work-items reach keeps the launch from finishing";
        "undefined-behaviour-found" UndefinedBehaviour => "the kernel's undefined behaviour could explain any change";
        "results-not-repeatable" NotRepeatable => "the results vary between runs even with the same build options";
        "sub-group-size-fixed" FixedSubGroupSize => "this device cannot be told which size of sub-group to use";
        "oclgrind-missing" OclgrindMissing => "`oclgrind` is not on the PATH; {}", crate::platform::OCLGRIND_ADVICE;
        "oclgrind-disabled" OclgrindDisabled => "--oclgrind-time is 0";
        "oclgrind-timeout" OclgrindTimeout(seconds: f64) =>
            "only part of the launch was simulated in {seconds} s; allow more with --oclgrind-time";
        "oclgrind-timeout-after-sample" OclgrindSampled(seconds: f64) =>
            "in {seconds} s, Oclgrind could run only the first and last work-group; allow more with --oclgrind-time";
        "oclgrind-unfinished" OclgrindUnfinished(why: Reason) => "the simulation did not finish: {why}";
        "oclgrind-report-limit" OclgrindReportLimit => "Oclgrind reached its limit on the number of reports";
        "oclgrind-error" OclgrindError(message: String) => "{message}";
        "too-large-for-race-detector" NoRaceDetector => "the launch uses too much memory for the race detector";
    }
}
