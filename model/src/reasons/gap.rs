//! Reasons why a trace cannot show everything.

use clreplay_format::{Damage, Text};

clreplay_format::coded_enum! {
    /// What a trace lacks.
    Gap {
        "trace-damaged" Damaged(damage: Damage) => "{damage}";
        "trace-empty" NoCalls => "the trace holds no call";
        "calls-lost" CallsLost => "the trace is missing calls that the app made";
        "no-device-recorded" NoDevice => "the app never got an OpenCL device, so nothing ran";
        "trace-limitation" Limitation(message: Text) => "{}", message.lossy();
    }
}
