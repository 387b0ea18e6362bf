//! Reasons why a report counts one side's values as right.

clreplay_format::coded_enum! {
    /// Where the values come from that a reproducer expects.
    ExpectedFrom {
        "expected-as-recorded" Recording =>
            "Nothing shows which values are right, so this report blames neither side. Its reproducer expects the recorded ones";
        "expected-from-reference" Reference(device: String) => "The expected values are those of the reference, {device}";
        "expected-from-unoptimised" Unoptimised => "The expected values are those of a build with -cl-opt-disable";
        "expected-from-strict" Strict => "The expected values are those of a build without relaxed arithmetic";
        "expected-from-precise" Precise => "The expected values are those of a build with precise functions in place of native_ and half_ ones";
        "expected-from-sub-group-size" SubGroupSize(size: u32) =>
            "The expected values are those of sub-groups of {size}. Nothing shows which size is right, only that the results depend on it";
        "expected-from-fresh-build" FreshBuild => "The expected values are those of a fresh build of the binary's source";
        "expected-from-majority" Majority(names: String) => "The expected values are those on which {names} agree";
        "expected-from-simulator" Simulator => "The expected values are those of Oclgrind, which drops accesses out of bounds";
        "expected-from-zeros" Zeros => "The expected values are those that the launch gives if never-written memory holds zeros";
    }
}
