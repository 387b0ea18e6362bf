//! What the recorder passes on in a capture that has a window. Calls have their numbers in the whole run.

use super::plain_launch::PlainLaunch;
use super::short_call::ShortCall;
use clreplay_channel::Segment;
use clreplay_format::{
    Blob, Call, CallIndex, Device, Enter, Fact, Limitation, ObjectId, Process, ProcessEnd, ProcessId,
};
use clreplay_format::{Return, ThreadId, Value};
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// A record, or something from which the start of a trace is made.
#[derive(Clone, Serialize, Deserialize)]
pub enum Entry {
    Process(Box<Process>),
    Device(ProcessId, Box<Device>),
    Limitation(Limitation),
    ProcessEnd(ProcessId, ProcessEnd),
    Enter(CallIndex, Enter),
    Return(CallIndex, Return),
    /// An entry that its return followed at once, with success.
    Short(ShortCall),
    /// Likewise.
    Launch(PlainLaunch),
    Fact(CallIndex, Box<Fact>),
    /// When the command was queued, started and ended, by its device's clock.
    DeviceTime(CallIndex, [u64; 3]),
    Begin(SegmentStart),
    Initial(InitialContents),
    /// A wait or a read of the shim's own, which the trace shows as if the app had made it.
    OwnCall(Caller, Box<Call>),
}

impl Entry {
    /// About how many bytes of memory it takes.
    #[inline]
    pub fn size(&self) -> u64 {
        let of_blob = |blob: &Blob| match blob {
            Blob::Inline(bytes) => bytes.len(),
            Blob::Blocks { runs, .. } => size_of_val(&runs[..]),
        };
        let of_value = |value: &Value| {
            let inside = value.bytes().len() + size_of_val(value.numbers()) + size_of_val(value.objects());
            size_of::<Value>() + inside + value.blobs().map(of_blob).sum::<usize>()
        };
        let inside = match self {
            Self::Short(_) | Self::DeviceTime(..) => 0,
            Self::Enter(_, enter) => enter.args.iter().map(of_value).sum(),
            Self::Return(_, returned) => returned.outputs.iter().map(|(_, value)| of_value(value)).sum(),
            Self::Fact(_, fact) => match &**fact {
                Fact::Upload(blob) | Fact::Download(blob) => of_blob(blob),
                Fact::Snapshot(snapshot) => of_blob(&snapshot.data),
                Fact::Printed(text) | Fact::Message(text) => text.len(),
                _ => size_of::<Fact>(),
            },
            Self::Initial(contents) => size_of_val(&contents.parts[..]),
            _ => size_of::<Call>(),
        };
        (size_of::<Self>() + inside) as u64
    }
}

/// The thread to which synthetic calls are put down.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Caller {
    pub process: ProcessId,
    pub thread: ThreadId,
}

/// The calls of a thread's process belong to a segment from now on.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct SegmentStart {
    pub caller: Caller,
    pub segment: Segment,
    /// Whether an earlier command still waits for a semaphore.
    pub awaits_semaphore: bool,
}

/// What some memory held when a segment began.
#[derive(Clone, Serialize, Deserialize)]
pub struct InitialContents {
    pub caller: Caller,
    /// The queue of the command that is about to use it, with its context and device.
    pub queue: [ObjectId; 3],
    /// Whether that queue has commands that wait for a user event.
    pub is_blocked: bool,
    pub parts: Vec<(ObjectId, Range<u64>, InitialData)>,
}

/// As [`clreplay_channel::InitialBytes`].
#[derive(Clone, Serialize, Deserialize)]
pub enum InitialData {
    Read(Blob),
    Overwritten,
    InSnapshot { call: CallIndex, is_given_anyway: bool },
    Unavailable,
}
