//! What a worker is asked to do, and what it says back.

use crate::rerun::{Reply, RerunTarget};
use crate::suppress::Suppressions;
use crate::{Finding, Note, Settings};
use clreplay_compare::Variation;
use clreplay_format::{CallIndex, Device, Moment, ObjectId, Status, Text};
use serde::{Deserialize, Serialize};

/// How a worker goes through a trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    /// Runs freely, and checks statuses and what the app read back.
    Free,
    /// Waits for each command, judges it alone, and restores what was recorded.
    Judge,
    /// Waits for each command, and compares nothing: reports the memory round it, and each status that is not as
    /// recorded.
    Observe,
    /// Runs freely, and compares nothing: reports what the app reads back.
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
    /// The byte with which fresh memory is filled, where the trace does not hold what was there.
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
    /// The bytes, which travel behind the message.
    #[serde(skip)]
    pub bytes: Vec<u8>,
}

/// What a worker says.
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
    /// Something that shapes the results was not run or not compared.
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
    /// A command's results have been compared in at least one byte. A worker says it once.
    ComparedMemory,
    /// Some values that differ cannot be judged, since rounding or order moves them by as much as their size.
    Unstable(Note),
}

/// A line from the worker to its parent.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Message {
    /// An event, with the number of raw bytes that follow.
    Event(Event, u64),
    /// Asks what this call reads back in another run, whose fresh memory holds this byte.
    SecondOpinion(CallIndex, u8),
    /// Asks what this call reads back in another run, whose programs are built with `-cl-opt-disable`.
    Unoptimised(CallIndex),
    /// Asks for a rerun with noise.
    Rerun(RerunTarget, Variation),
    /// From the worker that makes those: one is over.
    Reran(Reply),
    /// The driver's devices.
    Devices(Vec<Device>),
    /// The job cannot be done.
    Failed(String),
    /// The job is done.
    Done,
}

/// The first line from the parent to its worker.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Order {
    /// The device, by its place among the driver's, with the job; `None` to list the devices.
    pub job: Option<(usize, Job)>,
    pub settings: Settings,
    pub suppressions: Suppressions,
    /// If set, the worker takes requests for reruns with noise in place of its job, to judge this device's results.
    pub reruns_for: Option<Device>,
    /// The loader layers to put on top of the driver, the lowest first.
    pub layers: Vec<Text>,
    /// Files and folders that a confined worker may read, beyond the system's.
    pub readable: Vec<Text>,
    /// The only folder in which a confined worker may write.
    pub scratch: Text,
    /// The user's home folder, which a confined worker never gets whole.
    pub home: Option<Text>,
    /// Whether the user's terminal is the worker's standard input and output.
    pub on_terminal: bool,
}
