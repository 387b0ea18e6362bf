//! Reasons why a trace runs on another device than it was recorded on, though the user named none.

clreplay_format::coded_enum! {
    /// Which device stands in for the recorded one.
    StandIn {
        "recorded-device-absent" OtherDevice(recorded: String, device: String) =>
            "the recorded device, {recorded}, is not available; {device} stands in for it";
        "recorded-driver-absent" OtherDriver(recorded_driver: String, device: String) =>
            "the recorded driver version, {recorded_driver}, is not available; {device} stands in for it";
    }
}
