//! The messages between a worker and its parent. Each is a line of JSON, then any raw bytes that it announces.

use crate::Settings;
use crate::driver::NoDevices;
use crate::job::{Event, Job, OtherRun, RerunTarget};
use crate::suppress::Suppressions;
use crate::timing::{Report, Timing};
use clreplay_compare::{Basis, Rerun, Unmeasured, Variation};
use clreplay_format::{CallIndex, Device, Text};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::io::{self, BufRead, Read, Write};

/// A worker runs untrusted code, so its parent does not take a line of any length.
const MAX_LINE: u64 = 256 << 20;

/// The first line from the parent to its worker.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct WorkerConfig {
    /// The device, by its place among the driver's, with the job; `None` to list the devices.
    pub job: Option<(usize, Job)>,
    pub settings: Settings,
    pub suppressions: Suppressions,
    /// If set, the worker takes [`RerunRequest`]s in place of its job, to measure the rounding of this device.
    pub reruns_for: Option<Device>,
    /// Whether the job is done without its launches, and reports nothing.
    pub skips_launches: bool,
    /// See [`Runner::keeping_own_rounding`](crate::Runner::keeping_own_rounding).
    pub keeps_own_rounding: bool,
    /// If set, the job is timed, and compares nothing.
    pub timing: Option<Timing>,
    /// The driver's library, unless the loader chooses.
    pub driver: Option<Text>,
    /// The loader layers to put on top of the driver, the lowest first.
    pub layers: Vec<Text>,
    /// Files and folders that a confined worker may read, beyond the system's.
    pub readable: Vec<Text>,
    /// The only folders in which a confined worker may write.
    pub writable: Vec<Text>,
    /// The user's home folder, which a confined worker never gets whole.
    pub home: Option<Text>,
    /// Whether the user's terminal is the worker's standard input and output.
    pub on_terminal: bool,
    /// If set, the worker becomes this exported program once it is confined, for the device at this place.
    pub program: Option<(Text, usize)>,
}

/// A line from the worker to its parent.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum WorkerMessage {
    /// An event, with the number of raw bytes that follow.
    Event(Event, u64),
    /// Asks what this call reads back in another run.
    ReadBack(CallIndex, OtherRun),
    /// Asks for a rerun with noise.
    Rerun(RerunTarget, Variation),
    /// From the worker that makes those: one has ended.
    RerunEnded(RerunEnd),
    /// From a job that is timed.
    Timed(Report),
    /// The driver's devices.
    Devices(Vec<Device>),
    /// Why it has none.
    NoDevices(NoDevices),
    /// The job cannot be done.
    Failed(String),
    /// The job is done.
    Done,
}

impl WorkerMessage {
    /// Whether the worker does nothing after this until its parent writes to it.
    pub fn awaits_parent(&self) -> bool {
        matches!(self, Self::ReadBack(..) | Self::Rerun(..) | Self::RerunEnded(_))
    }
}

/// A line from the parent to the worker that reruns commands with noise. The bytes come back as [`Event::Memory`].
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct RerunRequest {
    pub target: RerunTarget,
    /// With [`RerunTarget::ReadBack`], the later reads up to this call are wanted too.
    pub until: CallIndex,
    pub variation: Variation,
}

pub(crate) type RerunEnd = Result<Basis, Unmeasured>;

pub(crate) fn send(mut to: impl Write, line: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(line)?;
    line.push(b'\n');
    to.write_all(&line)
}

pub(crate) fn receive<T: DeserializeOwned>(from: &mut impl BufRead) -> io::Result<T> {
    let mut line = Vec::new();
    from.take(MAX_LINE).read_until(b'\n', &mut line)?;
    Ok(serde_json::from_slice(&line)?)
}

pub(crate) fn receive_bytes(from: &mut impl BufRead, len: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    from.take(len).read_to_end(&mut bytes)?;
    if bytes.len() as u64 == len { Ok(bytes) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}

pub(crate) fn send_event(mut to: impl Write, mut event: Event) -> io::Result<()> {
    let bytes = if let Event::Memory(observed) = &mut event { std::mem::take(&mut observed.bytes) } else { Vec::new() };
    send(&mut to, &WorkerMessage::Event(event, bytes.len() as u64))?;
    to.write_all(&bytes)
}

pub(crate) fn receive_message(from: &mut impl BufRead) -> io::Result<WorkerMessage> {
    let mut message = receive(from)?;
    if let WorkerMessage::Event(Event::Memory(observed), len) = &mut message {
        observed.bytes = receive_bytes(from, *len)?;
    }
    Ok(message)
}

/// Answers a [`WorkerMessage::ReadBack`] or a [`WorkerMessage::Rerun`].
pub(crate) fn send_answer(mut to: impl Write, answer: &Result<Rerun, Unmeasured>) -> io::Result<()> {
    send(&mut to, &answer.as_ref().map(|it| (&it.basis, it.arrays.iter().map(Vec::len).collect::<Vec<_>>())))?;
    answer.iter().flat_map(|rerun| &rerun.arrays).try_for_each(|bytes| to.write_all(bytes))
}

pub(crate) fn receive_answer(from: &mut impl BufRead) -> io::Result<Result<Rerun, Unmeasured>> {
    let (basis, lens): (Basis, Vec<u64>) = match receive(from)? {
        Ok(announced) => announced,
        Err(unmeasured) => return Ok(Err(unmeasured)),
    };
    let arrays = lens.into_iter().map(|len| receive_bytes(from, len)).collect::<io::Result<_>>()?;
    Ok(Ok(Rerun { arrays, basis }))
}
