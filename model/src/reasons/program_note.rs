//! Reasons why a bundle's C program does or does not show the bug.

clreplay_format::coded_enum! {
    /// What the runs of the program show.
    ProgramNote {
        "program-shows-bug" ShowsBug(device: String) =>
            "The C program fails on {device}, where the bug shows, and passes on another device";
        "program-shows-disagreement" ShowsDisagreement(device: String) =>
            "The C program fails on {device} and passes on another device. That shows that they disagree, and not which is right";
        "program-fails-here" NoneToPass(device: String) =>
            "The C program fails on {device}, where the bug shows. No other device here could run it";
        "program-fails-on-some" FailsOnSome => "The C program fails where the results are not the expected ones";
        "program-fails-everywhere" FailsEverywhere =>
            "The C program fails on every device here that can run it, so it does not tell a good one from a bad one";
        "program-does-not-fail" DoesNotFail(device: String) =>
            "The C program does NOT fail on {device}, where the bug showed, so it does not reproduce the bug";
        "program-device-absent" FailingDeviceAbsent =>
            "The device on which the bug shows is not installed here, so the C program is not known to reproduce the bug";
        "program-fault-hidden" FaultStaysHidden(cause: String) =>
            "The C program does NOT show the fault ({cause}): it only compares results, and no device here gives other \
             ones. `clreplay explain` shows the fault in the bundle's trace";
        "program-fails-where-dirty" FailsWhereDirty =>
            "The C program fails where new memory does not hold zeros. OpenCL does not promise zeros, so that is a fault \
             of the app, and of no driver";
        "program-fails-where-read-late" FailsWhereReadLate =>
            "The C program changes the source of a non-blocking write too early, as the app does. It fails where the driver \
             reads that memory after the call has returned. OpenCL allows that, so it is a fault of the app, and of no driver";
        "program-lacks-host-mistake" HostMistake(cause: String) =>
            "The C program does NOT show the mistake ({cause}), which is in the app's own code and no driver's: it makes \
             the calls from one thread, and waits for each. `clreplay check` shows the mistake in the bundle's trace";
        "program-has-host-layout" HostLayout =>
            "No device is right or wrong here: the C program gives the kernel the bytes as the app laid them out, and what the \
             app meant is not in the trace. It fails only where the results vary, as they may if the kernel reads past \
             those bytes. `clreplay explain` shows the mistake in the bundle's trace";
        "program-nothing-to-show" NothingToShow => "The C program fails on no device here, and no bug was found for it to show";
        "program-no-device" NoDevice => "The C program was not run, since there is no device here";
        "c-program-not-built" NotBuilt(error: String) => "The C program was not run, since it could not be built: {error}";
    }
}
