//! Reasons why a report or its bundle lacks a part.

clreplay_format::coded_enum! {
    /// What `report` could not do.
    ReportNote {
        "report-not-replayed" NotReplayed(error: String) => "The trace was not replayed: {error}";
        "explain-failed" NotExplained(error: String) => "The search for a cause failed: {error}";
        "export-failed" NoProgram(error: String) => "There is no C program: {error}";
        "program-ignores-suppressions" ProgramIgnoresSuppressions => "The C program does not apply the suppressions";
        "call-renumbered" Renumbered(call: clreplay_format::CallIndex) =>
            "In the reduced trace and the C program, the failing call is call {call}";
        "nothing-to-reduce" NothingToReduce => "The trace was not reduced, since no failure shows on a device here";
        "build-error-needs-reference" NeedsReference =>
            "The source was not reduced: that needs a device that can build it, so give --reference DEVICE";
        "reduce-failed" ReduceFailed(error: String) => "The trace was not reduced: {error}";
        "trimmed-to-one-call" Trimmed => "The bundle's trace is trimmed to the one call that this report is about";
        "report-of-other-device" OtherDevice(failing: String, given: String) =>
            "This report is about {failing}, since the bug shows there and not on {given}";
        "redacted-binary" BinaryLeftOut =>
            "The bundle cannot be run: it needs a driver's binary, which may hold paths and is left out. Capture again \
             with the app's program cache emptied";
        "redacted-text-in-data" TextOverwritten =>
            "Text in the app's data was overwritten, so the expected values may no longer be right for those inputs";
        "redacted-printf" PrintfLeftOut => "The recorded printf output is left out, so a fault that shows only there is not found";
        "trimmed-with-earlier-calls" TrimmedWithEarlierCalls =>
            "The bundle's trace ends with the call that this report is about, and keeps the earlier ones that lead to it";
        "trimmed-to-misuse" TrimmedToMisuse => "The bundle's trace is trimmed to the calls around the mistake";
        "host-mistake-not-reduced" HostMistakeNotReduced => "The trace was not reduced, since the mistake is in no kernel";
        "reducing-changes-failure" ReducingChangesFailure =>
            "The trace was not reduced, since a smaller launch may not fail for the same reason";
    }
}
