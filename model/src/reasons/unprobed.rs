//! Reasons why probes name no statement of a kernel.

use super::Reason;

clreplay_format::coded_enum! {
    /// What stood in the way of logging or comparing statements. `how` names a build: "with -cl-opt-disable".
    Unprobed {
        "no-second-device" NoSecondDevice =>
            "no other device at hand computes what was recorded; with one, or with --reference, the statement can be found";
        "devices-compile-other-source" OtherSource =>
            "the two devices compile different kernels, since the source tests a macro that only one of them defines";
        "probes-do-not-run" NotRun(how: String, why: Reason) => "the kernel with probes does not run {how}: {why}";
        "probe-log-damaged" DamagedLog => "the kernel has damaged the buffer that its probes write to";
        "probes-change-results" ChangesResults(how: String) => "adding probes changes the kernel's results {how}";
        "difference-vanishes" Vanishes => "the difference vanishes as soon as the kernel is changed to take probes";
        "no-statement-differs" NoStatement =>
            "every statement of the work-items that store the wrong values has the same result both ways";
        "operands-differ" OperandsDiffer(line: u32) =>
            "the first result that differs is at line {line}, but what goes into it differs too, or depends on other \
            work-items";
        "too-many-steps" TooManySteps => "the work-item runs more statements than can be logged";
        "reference-takes-other-path" OtherPath(line: u32) =>
            "from line {line} on the reference takes another path, so its values are not shown";
        "nan-from-elsewhere" NanFromElsewhere => "the value is not finite already when the work-group first reads it";
        "no-nan-here" NoNan => "on this device, with probes, the launch makes no NaN or infinity";
    }
}
