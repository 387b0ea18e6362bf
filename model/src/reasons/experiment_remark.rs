//! Reasons that tell what `explain` saw, where that establishes no cause.

use super::Reason;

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
        "sub-group-size-queried" SubGroupSizeIsQueried(change: String) =>
            "{change}, but the app asks the driver for that size, and may allow for it";
        "oclgrind-warning" OclgrindWarning(message: String) => "Oclgrind reports: {message}";
        "oclgrind-unconfirmed" Unconfirmed(report: String) => "Oclgrind reports {report}, but no result depends on it";
        "suspect-this-driver" SuspectThisDriver => "Oclgrind agrees with the recording: suspect this device's driver";
        "suspect-recorded-driver" SuspectRecordedDriver =>
            "Oclgrind agrees with this device: suspect the recorded driver, and run `explain` with that driver";
        "approximate-functions" ApproximateFunctions =>
            "the kernel may call native_ or half_ functions, whose accuracy differs between devices";
        "limit-not-enforced" LimitNotEnforced(limit: String) => "this device runs the call, although {limit}";
        "invalid-on-any-device" InvalidOnAnyDevice(rule: String) => "the call is invalid on any device: {rule}";
    }
}
