//! What the recorder passes on in a capture that has a window. Calls have their numbers in the whole run.

use clreplay_channel::Segment;
use clreplay_format::{
    Blob, Call, CallIndex, Device, Enter, Fact, Limitation, ObjectId, Process, ProcessEnd, ProcessId,
};
use clreplay_format::{Return, ThreadId};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::ops::Range;

/// A record, or something from which the start of a trace is made.
#[derive(Clone, Serialize, Deserialize)]
pub enum Entry<'a> {
    Process(Process),
    Device(ProcessId, Device),
    Limitation(Limitation),
    ProcessEnd(ProcessId, ProcessEnd),
    Enter(CallIndex, Cow<'a, Enter>),
    Return(CallIndex, Cow<'a, Return>),
    Fact(CallIndex, Cow<'a, Fact>),
    Begin(SegmentStart),
    Initial(InitialContents),
    /// A wait or a read of the shim's own, which the trace shows as if the app had made it.
    OwnCall(Caller, Call),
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
