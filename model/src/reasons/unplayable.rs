//! Reasons why a call cannot be replayed, other than a feature that the device lacks.

use clreplay_format::Status;

clreplay_format::coded_enum! {
    /// Why replay or an exported program cannot make a call.
    Unplayable {
        "object-not-alive" DeadObject => "the call uses an object that was released, or that no recorded call created";
        "object-of-wrong-kind" WrongKind => "the call uses an object of the wrong kind";
        "object-not-created" ObjectNotCreated => "the call uses an object that could not be created on this device";
        "argument-not-recorded" MissingArgument => "one of the call's arguments was not recorded";
        "kernel-not-recorded" MissingKernel => "the launch uses a kernel that is not in the trace";
        "host-pointer-argument" HostPointerArgument
            => "the kernel argument points to the app's own memory, which is not in the trace";
        "external-property" ExternalProperty => "the call's properties refer to an object that is not in the trace";
        "transfer-out-of-bounds" OutOfBounds
            => "the call accesses bytes outside its memory object, or the image's format is unknown";
        "host-memory-size-invalid" InvalidHostSize
            => "the call needs too much host memory, or the image's format is unknown";
        "data-size-mismatch" DataSizeMismatch => "the size of the recorded data does not match the call's arguments";
        "snapshot-size-mismatch" SnapshotSizeMismatch => "a recorded snapshot does not fit its memory object";
        "map-pitches-overlap" OverlappingMapPitches => "the driver returned pitches that make the mapped rows overlap";
        "map-pointer-missing" MissingMapPointer => "there is no pointer for the mapped region";
        "device-copies-wrong" WrongCopies(len: u64)
            => "replay must copy {len} bytes between buffers, but this device's copies change the bytes";
        "own-call-failed" OwnCallFailed(function: &'static str, status: Status)
            => "a {function} that clreplay adds at this call failed with {status}; the app did not make it";
        "kernel-keeps-state" KernelKeepsState => "the kernel keeps values from one launch to the next";
        "program-not-built" ProgramNotBuilt => "the kernel's program cannot be built";
        "command-not-reached" CommandNotReached => "the trace ends before the command";
    }
}
