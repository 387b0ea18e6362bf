//! Reasons why a profile's figures say less than they seem to.

clreplay_format::coded_enum! {
    /// What a reader of `profile`'s figures must know.
    ProfileNote {
        "timed-by-host" HostClock(device: String, why: String) =>
            "the timestamps of {device} cannot be used ({why}), so all times are the host's, and include the cost of \
             enqueuing and waiting";
        "times-not-steady" NotSteady(rounds: usize) =>
            "the times were not steady after {rounds} rounds; stop other work on this machine, or raise --budget";
        "machine-busy" Busy(percent: u32) =>
            "other processes took {percent}% of this CPU, so only a slowdown that they cannot explain is named";
        "simulated-times" Simulated => "Oclgrind is a simulator, so its times say nothing about any hardware";
        "builds-may-be-cached" OwnCache =>
            "without the sandbox the driver has its own cache, so even a first build may come from that";
        "recorded-times-unusable" RecordedNotComparable =>
            "the host's times cannot be compared with the recorded device times";
        "recorded-times-partial" PartlyRecorded(timed: u64, all: u64) =>
            "the trace has times for {timed} of {all} launches, and only those are compared";
        "recorded-times-are-waits" RecordedWaits =>
            "where the trace has no device times to compare with, a recorded time is how long the capture waited for the \
             launch, which is longer and can hide a slowdown; --reference or `capture --device-times` is exact";
        "recorded-waits-too-long" RecordedWaitsTooLong =>
            "the trace has no device times to compare with, and the capture waited so much longer than the launches take \
             that no slowdown would show; give --reference DEVICE, or capture again with --device-times";
        "edit-less-precise" LessPrecise =>
            "the edit's own rounding explains its results, but the unedited program's does not; --rtol or --ulp accepts that";
        "edit-compared-with-unedited" ComparedWithUnedited =>
            "the unedited program does not give the recorded results here either, so the edit's were compared with its";
    }
}
