//! A worker's job, and the events that it sends back.

use crate::Finding;
use clreplay_format::{CallIndex, Moment, ObjectId, Status, Text};
use clreplay_model::Note;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// How a worker goes through a trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    /// Waits only where the app did, and verifies statuses and what the app read back.
    Free,
    /// Waits for each command, and verifies it. In a `full` trace, each starts from its recorded inputs.
    Judge,
    /// Waits for each command, and compares nothing: reports the memory before and after it, and each status that
    /// is not as recorded.
    Observe,
    /// Waits only where the app did, and compares nothing: reports what the app reads back.
    ReadBack,
}

/// One pass over a trace.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    /// How.
    pub mode: Mode,
    /// Nothing is reported before this call. In a `full` trace, earlier commands are not even run.
    pub from: CallIndex,
    /// The last call.
    pub until: Option<CallIndex>,
    /// Whether to go on after a finding. A pass always goes on after a failure that the app handled.
    pub all: bool,
    /// Calls to leave out, since they killed an earlier worker.
    pub avoid: Vec<CallIndex>,
    /// The byte with which new memory is filled, where the trace does not hold what was there.
    pub fill: u8,
    /// An object to check for damage after every command, however large it is.
    pub watch: Option<ObjectId>,
    /// Whether to reach memory through maps, since the device's reads or writes are wrong.
    pub by_maps: bool,
}

impl Job {
    /// A pass over the whole trace, up to the first finding.
    pub fn new(mode: Mode) -> Self {
        // As a float this fill is finite and huge, and as an index it is far out of range.
        let fill = 0xCD;
        Self { mode, from: CallIndex(0), until: None, all: false, avoid: Vec::new(), fill, watch: None, by_maps: false }
    }
}

/// Bytes that a command found, left or gave the app.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ObservedBytes {
    /// The command.
    pub call: CallIndex,
    /// The owner and offset of the bytes, and when they were taken; `None` for bytes that the app read back.
    pub place: Option<(ObjectId, u64, Moment)>,
    /// The bytes, which are sent after the message.
    #[serde(skip)]
    pub bytes: Vec<u8>,
}

/// What a worker reports.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Event {
    /// A call went wrong.
    Finding(Box<Finding>),
    /// A command found memory other than it was recorded, though nothing was seen to go wrong since the given call.
    /// The finding is about the command that noticed.
    WrongInput(Box<Finding>, ObjectId, CallIndex),
    /// The device does not give back what is written to it, as this call showed. The job ends, and nothing that it
    /// found can be trusted; one with [`Job::by_maps`] can.
    WrongTransfers(CallIndex),
    /// Something was not run or not compared, which cannot hide a fault.
    Skipped(Note),
    /// Something that can change the results was not run or not compared.
    Lacking(Note),
    /// Something was changed to suit the device, with its meaning kept.
    Adapted(Note),
    /// Something agreed only by an inference, which is given.
    Excused(Note),
    /// A command's values agreed only up to rounding.
    Rounded(CallIndex),
    /// What a launch printed.
    Printed(CallIndex, Text),
    /// A line of the worker's standard error, or a message to a context callback.
    Said(Text),
    /// In [`Mode::Observe`]: memory.
    Memory(ObservedBytes),
    /// In [`Mode::Observe`]: a call ended otherwise than recorded.
    Returned(CallIndex, Status),
    /// In [`Mode::Observe`]: the log of a build that fails here, as it did in the recording.
    Logged(CallIndex, String),
    /// The worker has reached this call.
    Progress(CallIndex),
    /// An entry of the suppressions kept something from being a finding.
    Suppressed(Note),
    /// A command's results have been compared in at least one byte. A worker sends it once.
    ComparedMemory,
    /// Some values that differ cannot be compared, since rounding or order moves them by as much as their size.
    Unstable(Note),
}

/// The results of a command that a rerun with noise is to give.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum RerunTarget {
    /// What it leaves in these bytes of these owners, when it runs by itself from its recorded inputs.
    Memory(CallIndex, Vec<(ObjectId, Range<u64>)>),
    /// What it prints, likewise.
    Printed(CallIndex),
    /// What it reads back, with its rows packed, or leaves in imported memory, when every launch so far has noise.
    ReadBack {
        /// The read.
        call: CallIndex,
        /// How many reads at the start of the run had the recorded bits, and so get no noise.
        exact_reads: u64,
    },
}

/// Which of the [`ExtraWorkers`](crate::ExtraWorkers) is asked for the bytes of a read, in their order.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum OtherRun {
    Repeated,
    ZeroFilled,
    Unoptimised,
}
