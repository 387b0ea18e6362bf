//! Reasons why `replay` or `bisect` did not run, compare or list something.

use super::Reason;
use clreplay_format::{CallIndex, ObjectId, Status, Text};

clreplay_format::coded_enum! {
    /// What was skipped, and why.
    Unverified {
        "command-cancelled" Cancelled => "the app cancelled this command, by setting a user event to an error";
        "stray-write-in-both" StrayWriteInBoth(object: ObjectId, shown_by: CallIndex) =>
            "a command wrote to mem{object}, outside the memory that it was given, and so did one in the recording; \
             those bytes are compared at call {shown_by}";
        "user-event-never-set" UserEventNeverSet =>
            "this command waits for a user event that the app never set, or a semaphore that it never signalled";
        "call-never-returned" NeverReturned => "this call never returned in the recording, and the trace does not say why";
        "left-by-exception" LeftByException =>
            "this call never returned in the recording, since a C++ exception or a `longjmp` left it";
        "app-crashed-elsewhere" AppCrashedElsewhere => "this call was still waiting when the app crashed elsewhere";
        "app-ended-first" AppEndedFirst => "the app ended before this call completed, so there is nothing to compare";
        "failed-call-not-replayed" FailedCallNotReplayed(why: Reason) =>
            "this call failed in the recording, and cannot be replayed: {why}";
        "device-list-error" DeviceListError =>
            "this call failed in the recording because of its device list. Replay uses one device, so the result is not compared";
        "failed-during-exit" FailedDuringExit(status: Status) =>
            "this call failed with {status} in the recording, but a DLL made it while the app was exiting, when Windows may \
             have unloaded the driver; the result is not compared";
        "other-error" OtherError(here: Status, recorded: Status) =>
            "this call fails with {here} on this device, and failed with {recorded} in the recording";
        "earlier-call-fails" EarlierCallFails => "this call fails on this device, and later calls may depend on it";
        "cannot-undo" CannotUndo => "the recorded driver rejected this command, but this device ran it, and it cannot be undone";
        "finish-failed" FinishFailed(status: Status) => "waiting for the queues at this call gave {status}";
        "own-transfer-failed" OwnTransferFailed(object: ObjectId, status: Status) =>
            "a read or write of mem{object} that clreplay adds at this call failed with {status}; the app did not make it";
        "own-transfer-died" OwnTransferDied(how: String) =>
            "in a read or write that clreplay adds at this call, {how}; that happens without the app's kernels too";
        "concurrent-commands" Concurrent =>
            "other commands used this command's memory while it ran, so only their combined result is compared";
        "earlier-launches-missing" EarlierLaunchesMissing(kernel: Text) =>
            "kernel `{}` gave different results, but the trace is missing earlier launches that may have written its inputs",
            crate::readable_kernel_name(&kernel.lossy());
        "memory-differs-after-gap" MemoryAfterGap =>
            "this command's memory differs, but the cause may be earlier work that was not recorded or not run";
        "printf-differs-after-gap" PrintfAfterGap =>
            "the kernel's printf output differs, but the cause may be earlier work that was not recorded or not run";
        "printf-not-recorded" PrintfNotRecorded => "the kernel's printf output is not compared, since the trace does not hold it";
        "unwritten-bytes" UnwrittenBytes(count: u64) => "{count} bytes are not compared, since nothing is known to have written them";
        "uninitialised-inputs" UninitialisedInputs =>
            "the values that this call reads were computed from uninitialised memory, which only a `full` trace holds";
        "stores-may-be-dropped" StoresMayBeDropped(count: u64, object: ObjectId) =>
            "{count} bytes of mem{object} stay unwritten on this device, but may have been written in the recording; capture with \
             --contents full, or use --reference, to tell whether the driver dropped stores";
        "stores-depend-on-optimiser" StoresDependOnOptimiser =>
            "this device writes some of the values only if programs are built with -cl-opt-disable, and they still differ then";
        "rounding-between-samples" RoundingBetweenSamples(why: String) =>
            "this command's memory differs, but the rounding of the launches before it cannot be measured, since {why}; \
             use --reference to verify each of them";
        "only-with-recorded-rounding" OnlyWithRecordedRounding(verdict: String) =>
            "this call gives `{verdict}` only if samples restore the recorded values, which may no longer fit a count or indexes \
             that this device made; to tell whether it is a fault, capture it with `full` contents, by --start or --last";
        "sample-in-other-order" SampleInOtherOrder =>
            "rounding or the order of atomic functions changed this sample's inputs, and it cannot be run twice, so it is not \
             verified alone";
        "app-crashed-during-launches" AppCrashedDuringLaunches(signal: String, launches: usize) =>
            "the app died of {signal} outside any OpenCL call, before it had seen this launch end{}; a kernel may have crashed it",
            if *launches > 1 { " or the ones after it" } else { "" };
        "reference-stopped" ReferenceStopped(verdict: String, why: String) =>
            "the reference device stopped at this call ({verdict}), so later calls are not compared: {why}";
        "simulator-cannot-run" SimulatorCannotRun(verdict: String) =>
            "this call gives `{verdict}` in the simulator, which is slow and lacks much of OpenCL; it says nothing of the app";
        "run-stopped" RunStopped => "no call after this one was run";
        "too-many-handled-failures" TooManyHandled => "further failures that the app handled are not listed";
        "too-much-printf" TooMuchPrintf => "further printf output is not shown";
    }
}
