//! Reasons why two captures differ, or were not compared in full.

use clreplay_format::{CallIndex, Ending, Text};

clreplay_format::coded_enum! {
    /// What `diff` found at one call.
    DiffReason {
        "calls-only-in-a" OnlyInA => "the first capture makes calls here that the second does not";
        "calls-only-in-b" OnlyInB => "the second capture makes calls here that the first does not";
        "different-calls" Calls => "the captures make different calls here";
        "different-source" Source(part: Text, line: usize) => "{part} differs, from line {line}";
        "different-program-parts" ProgramParts => "the programs are built from different files or kinds of code";
        "different-options" Options => "the build options differ";
        "different-argument" Argument(name: String) => "{name} differs";
        "different-scalar-arguments" Scalars => "the kernel's scalar arguments have different values";
        "different-argument-object" ArgumentObject(index: u32) => "arg {index} is a different memory object";
        "different-transfer-object" TransferObject => "this command uses a different memory object in each capture";
        "different-status" Status => "this call ends with a different status";
        "different-printf-output" Printed => "the kernel prints different lines";
        "different-outputs" Outputs => "the kernel gives different results from the same inputs";
        "different-inputs-and-outputs" InputsAndOutputs =>
            "the kernel gives different results, but its inputs were not identical; `bisect` verifies it alone";
        "stale-binary" StaleBinary(side: &'static str, kernel: Text, call: CallIndex, others: usize) =>
            "the {side} capture loads a cached binary here, and its kernel `{}` gives other results than the fresh build \
            in the other capture, on the same driver; that shows at call {call} of the {side}{}",
            crate::readable_kernel_name(&kernel.lossy()), if *others > 0 { ", which also depends on other cached binaries" } else { "" };
        "different-transfer-data" TransferData => "this call transfers different data";
        "different-app-ending" AppEnding(a: Ending, b: Ending) =>
            "the app ended with {a} in the first capture and with {b} in the second; that is not compared";
        "concurrent-write-in-capture" Overlapped =>
            "this command's memory is not compared, since another command may have written to it at the same time";
        "kernel-outputs-not-captured" HostTrace =>
            "kernel output is not compared, since a `host` trace holds only what the app read back";
        "kernel-outputs-sampled" SampledTrace =>
            "kernel output is compared only for the launches of which both traces hold snapshots";
    }
}
