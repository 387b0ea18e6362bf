//! Reasons that tell what `explain` saw, where that establishes no cause.

use super::Reason;
use std::time::Duration;

clreplay_format::coded_enum! {
    /// What an experiment showed. `values` names the values that differ, with an example.
    ExperimentRemark {
        "results-vary" ResultsVary(runs: usize, values: String) =>
            "{runs} runs from the same inputs disagree in {values}";
        "results-vary-with-atomics" WithAtomics(runs: Reason) => "{runs}; atomics in the kernel may be the reason";
        "results-vary-without-race" WithoutRace(runs: Reason) =>
            "{runs}, but Oclgrind finds no race: suspect the driver or the hardware";
        "build-changes-results" BuildChangesResults(options: String, values: String) =>
            "building {options} changes {values}, but nothing shows which build is right";
        "fault-only-in-this-build" OnlyInThisBuild(fault: String, other: String) =>
            "{fault}; but that does not happen {other}, so the compiler may be the cause";
        "type-punning" TypePunning(difference: String, write: u32, other: u32) =>
            "{difference}; line {write} writes memory as one type and line {other} uses it as another, which a compiler \
            may assume not to happen; use as_type() or a union";
        "possible-global-race" PossibleGlobalRace(difference: String, write: u32, read: u32) =>
            "{difference}; but line {read} reads global memory that line {write} may write in another work-item, and \
            only Oclgrind can rule out that race";
        "group-size-left-open" OpenGroupSize(difference: String) =>
            "{difference}; but the app leaves the size of the work-groups to the driver, and the kernel may depend on it";
        "sub-group-size-queried" SubGroupSizeIsQueried(change: String) =>
            "{change}, but the app asks the driver for that size, and may allow for it";
        "runs-died" RunsDied(died: usize, runs: usize, why: Reason) =>
            "{died} of {runs} runs from the same inputs did not finish: {why}";
        "memory-not-full" MemoryNotFull(amount: String) =>
            "the app holds only {amount}; other programs may hold the rest";
        "launch-quick-here" QuickHere(recorded: Duration, here: Duration) =>
            "the launch was enqueued {:.1} s before the recorded failure, but takes only {:.3} s on this device, so \
            nothing shows that a watchdog ended it", recorded.as_secs_f64(), here.as_secs_f64();
        "tdr-possible" TdrPossible(recorded: Duration) =>
            "in the recording the launch runs for {:.1} s, and Windows resets a GPU that is busy for 2 s (TDR). Some drivers \
            then report success with partial results, so also try shorter launches or a greater TdrDelay", recorded.as_secs_f64();
        "binary-without-source" BinaryWithoutSource =>
            "the app loads a program binary whose source is not in the trace, so a stale binary from its cache cannot \
            be told from a good one; compare it with a fresh build, by `diff` or with the source in --sources";
        "oclgrind-warning" OclgrindWarning(message: String) => "Oclgrind reports: {message}";
        "oclgrind-unconfirmed" Unconfirmed(report: String) => "Oclgrind reports {report}, but no result depends on it";
        "unused-read-out-of-bounds" UnusedRead(read: String) => "{read}, but no result depends on what it reads there";
        "read-partly-out-of-bounds" PartialRead(read: String) =>
            "{read}; the read is partly inside, and the kernel may use only that part";
        "suspect-this-driver" SuspectThisDriver => "Oclgrind agrees with the recording: suspect this device's driver";
        "suspect-recorded-driver" SuspectRecordedDriver =>
            "Oclgrind agrees with this device: suspect the recorded driver, and run `explain` with that driver";
        "approximate-functions" ApproximateFunctions =>
            "the kernel may call native_ or half_ functions, whose accuracy differs between devices";
        "limit-not-enforced" LimitNotEnforced(limit: String) => "this device runs the call, although {limit}";
        "invalid-on-any-device" InvalidOnAnyDevice(rule: String) => "the call is invalid on any device: {rule}";
    }
}
