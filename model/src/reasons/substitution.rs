//! Reasons why `replay` or `bisect` used something else in place of what was recorded.

use clreplay_format::Status;

reasons! {
    /// What a run put in place of a recorded call, value or status.
    Substitution {
        "source-for-binary" SourceForBinary => "the program is built from its source, in place of the recorded binary";
        "plain-for-shared" PlainForShared => "a plain memory object replaces one that was shared with OpenGL";
        "native-kernel-effect" NativeKernelEffect => "a native kernel cannot be replayed, so its recorded results are copied in";
        "separate-commands" SeparateCommands => "the command buffer's commands are enqueued one by one";
        "host-memory-changed" HostMemoryChanged =>
            "the app changed the host memory that a memory object uses, and the change is copied in";
        "zeros-assumed" ZerosAssumed =>
            "the values that this call reads were computed from uninitialised memory, and agree if that holds zeros";
        "include-found" IncludeFound => "the recorded driver could not find an included file, but the trace holds it";
        "transfers-by-maps" TransfersByMaps =>
            "this device's reads, writes or copies change the bytes, so clreplay accesses memory through maps";
        "other-error" OtherError(here: Status, recorded: Status) =>
            "this call fails with {here} on this device, and failed with {recorded} in the recording";
    }
}
