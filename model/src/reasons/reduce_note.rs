//! Reasons why `reduce` left part of a trace as it is.

clreplay_format::coded_enum! {
    /// What was not reduced, or may be wrong with the result.
    ReduceNote {
        "suppressions-use-call-numbers" CallNumbers =>
            "the suppressions select by `call`, but the reduced trace numbers its calls differently";
        "host-trace-not-reduced" HostTrace =>
            "only the calls after the failure were removed, since a `host` trace does not hold each launch's \
            results; give --reference DEVICE, or capture with --contents full";
        "not-reproduced" NotReproduced =>
            "the source was not reduced, since the failure shows only in the recording, not on this device";
        "not-reproduced-when-trimmed" NotWhenTrimmed =>
            "only the calls after the failure were removed, since no trimmed trace shows the failure";
        "reduce-needs-reference" NeedsReference =>
            "only code that the kernel cannot reach was removed; give --reference DEVICE to check a changed launch";
        "unoptimised-reference" UnoptimisedReference =>
            "the recorded results of the reduced trace are those of a build with -cl-opt-disable";
        "cause-kept" KeptCause(cause: String, evidence: String) =>
            "no result is wrong on this device, so the reduced trace keeps the cause `{cause}`: {evidence}";
        "cause-not-checkable" CauseNotCheckable =>
            "only code that the kernel cannot reach was removed, since no check finds the cause's line";
        "reference-also-fails" ReferenceFails => "the reference device fails too, so the reduced source may be invalid";
        "undefined-behaviour-unchecked" Unchecked =>
            "reducing may have added undefined behaviour: Oclgrind is not installed, or cannot run this kernel";
        "intermittent-failure" Intermittent(runs: usize) =>
            "the failure shows only sometimes, so each candidate got up to {runs} runs";
        "budget-spent" OutOfTime => "the time ran out; a larger --budget may give a smaller trace";
        "reduce-interrupted" Interrupted => "the reduction was interrupted; this is the smallest trace so far";
        "cvise-missing" CviseMissing => "C-Vise is not installed; get it with `apt install cvise`";
        "cvise-failed" CviseFailed(status: std::process::ExitStatus) => "C-Vise failed ({status})";
    }
}
