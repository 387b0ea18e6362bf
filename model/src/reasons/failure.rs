//! Reasons that a finding gives for its verdict.

use clreplay_format::{CallIndex, ObjectId};
use std::time::Duration;

clreplay_format::coded_enum! {
    /// What went wrong in a call.
    Failure {
        "app-crashed" AppCrashed(signal: String) => "the app died of {signal} during this call";
        "exception-raised" ExceptionRaised(exception: String) => "this call raised {exception}, and the app caught it";
        "app-exited" AppExited(status: i32) => "the app exited with status {status} during this call";
        "app-killed" AppKilled(time: Duration) => "this call had run for {:.1} s when the app was killed", time.as_secs_f64();
        "driver-crashed" DriverCrashed(signal: String) => "the driver died of {signal}";
        "driver-exited" DriverExited(status: i32) => "the driver called exit({status})";
        "driver-timeout" DriverTimeout(time: Duration) => "the driver did not return within {} s", time.as_secs_f64();
        "worker-stalled" WorkerStalled(time: Duration) =>
            "the worker made no progress for {} s after this call; this or an earlier kernel may have overwritten its memory",
            time.as_secs_f64();
        "long-launch" LongLaunch(launch: CallIndex, time: Duration) =>
            "the launch at call {launch} was enqueued {:.1} s before the failure, so the driver's watchdog may have ended it",
            time.as_secs_f64();
        "accepted-on-replay" AcceptedHere => "this call failed in the recording, but succeeds on this device";
        "call-failed" CallFailed(function: String, status: String) => "{function} gave {status}";
        "printf-differs" PrintfDiffers => "the kernel's printf output differs";
        "upload-wrong" UploadWrong => "the memory object does not hold the bytes that this call wrote to it";
        "stray-write" StrayWrite(object: ObjectId) => "this command wrote to mem{object}, outside the memory that it was given";
        "stray-write-among" StrayWriteAmong(object: ObjectId) =>
            "one of the commands listed below wrote to mem{object}, outside the memory that it was given; none did so when they ran again";
        "migration-changed-bytes" MigrationChangedBytes(object: ObjectId) => "this migration changed the contents of mem{object}";
        "differs-outside-arguments" OutsideArguments =>
            "memory outside the kernel's arguments differs: the kernel wrote there, on this device or in the recording";
        "group-size-unspecified" GroupSizeUnspecified =>
            "the app lets the driver choose the work-group size, and the kernel's results may depend on that size";
        "stores-dropped" StoresDropped =>
            "stores were dropped: this device writes the recorded values only if programs are built with -cl-opt-disable";
        "concurrent-writers" ConcurrentWriters(noticed: CallIndex, is_cut: bool) =>
            "this command ran at the same time as others, and call {noticed} finds their combined result wrong{}",
            if *is_cut { "; only the first of them are listed" } else { "" };
        "read-differs" ReadOrEarlierDamage => "this read returned wrong bytes, or an earlier command damaged them";
        "only-possible-writer" OnlyPossibleWriter(object: ObjectId, noticed: CallIndex) =>
            "call {noticed} finds mem{object} wrong, and this is the only command that can have changed it";
        "inputs-already-wrong" InputsAlreadyWrong =>
            "this command's inputs were wrong before it ran, and no command was seen to change them on this device";
        "wrong-between-samples" BetweenSamples(first: CallIndex, last: CallIndex, launches: u64, noticed: CallIndex, is_read: bool) =>
            "call {noticed} finds its memory wrong. The cause lies {}between calls {first} and {last}, where the trace lacks \
             the results of {launches} launch{}",
            if *is_read { "in this read itself, or " } else { "" }, if *launches == 1 { "" } else { "es" };
        "first-other-fingerprint" FirstOtherFingerprint(noticed: CallIndex) =>
            "call {noticed} finds its memory wrong, and this is the first launch that leaves other bits than it did in the \
             recording, going by its fingerprint";
        "kernel-shared" KernelShared(kernel: String, call: CallIndex) =>
            "the app's threads share kernel `{}` without a lock, from call {call} on, so the recorded launches may have \
             run with other arguments than the trace holds; this difference shows no fault of a driver",
            crate::readable_kernel_name(kernel);
        "host-memory-reused" HostMemoryReused(write: CallIndex) =>
            "the app reused the host memory of call {write} too early, so the recorded device may have got other bytes than \
             the trace holds; this difference shows no fault of a driver";
        "recorded-reads-wrong" RecordedReadsWrong(object: ObjectId, offset: u64, sources: [ByteSource; 2], has_suspects: bool) =>
            "in the trace, {} and {} disagree about byte {offset} of mem{object}, though no command between them has it as \
             an output. So the recorded driver's reads are wrong{}",
            source(sources[0]), source(sources[1]), if *has_suspects { ", or a command between them damaged it" } else { "" };
    }
}

/// "upload", "read" or "snapshot", with the call that holds it.
type ByteSource = (&'static str, CallIndex);

fn source((kind, call): ByteSource) -> String {
    format!("the {kind} of call {call}")
}
