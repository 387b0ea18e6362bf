//! What a host can be asked. Each request opens a stream, on which every answer is a `Result` with a `String` for its error.

use super::Host;
use crate::protocol::WorkerConfig;
use crate::{Error, Job};
use clreplay_format::Text;
use serde::{Deserialize, Serialize};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// A new listing of its drivers, with those at these paths.
    Drivers {
        sandbox: bool,
        paths: Vec<Text>,
    },
    /// The devices that a driver gives only outside the sandbox.
    ShutOut(Listed),
    /// See [`HostChecks`](super::HostChecks).
    Doctor(Duration),
    Compiler(Listed, Duration),
    /// To start a worker on the trace that follows, and to relay its messages.
    Worker(Box<RunnerSpec>, Box<ExtraSpecs>),
    /// To unpack the cached builds of the trace that follows, and to take [`BuildsRequest`]s.
    Builds(Box<RunnerSpec>),
    /// To run the exported program of this name, whose folder follows.
    Exported(Box<RunnerSpec>, Text, Duration),
    /// To delete a scratch folder. It has no answer.
    EndScratch(u64),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum BuildsRequest {
    VouchesFor(Option<String>),
    Empty,
    Save(String),
}

/// A driver or a device, by its place in one of a host's listings.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Listed {
    pub listing: usize,
    pub place: usize,
}

/// A runner, as its host makes it again.
#[derive(Serialize, Deserialize)]
pub(crate) struct RunnerSpec {
    pub target: Listed,
    /// The number of the scratch folder that it shares with its clones.
    pub scratch: u64,
    pub environment: Vec<(Text, Text)>,
    /// All else that a worker is told. The host adds its own paths.
    pub config: WorkerConfig,
}

/// Those of a worker's [`ExtraWorkers`](crate::ExtraWorkers) that run on its own host. The host answers with them by
/// itself, so the bytes of reruns do not cross the network.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct ExtraSpecs {
    pub noise: Option<RunnerSpec>,
    /// By [`OtherRun`](crate::job::OtherRun).
    pub read_backs: [Option<(RunnerSpec, Job)>; 3],
}

/// Sent when a worker has started, and whenever it [awaits its parent](crate::protocol::WorkerMessage::awaits_parent).
/// Until then the host does not wait for it, and so does not take it for stalled.
#[derive(Serialize, Deserialize)]
pub(crate) struct Resume {
    pub timeout: Option<Duration>,
    /// How many bytes for the worker follow.
    pub input: u64,
}

/// A scratch folder on a host, which makes it when it is first needed.
#[derive(Debug)]
pub(crate) struct HostScratch {
    host: Host,
    pub number: u64,
}

impl HostScratch {
    pub fn new(host: Host) -> Self {
        static MADE: AtomicU64 = AtomicU64::new(0);
        Self { host, number: MADE.fetch_add(1, Ordering::Relaxed) }
    }
}

impl Drop for HostScratch {
    fn drop(&mut self) {
        self.host.open(&Request::EndScratch(self.number));
    }
}

impl Host {
    /// What its [`HostChecks::doctor`](super::HostChecks::doctor) gives.
    pub fn doctor(&self, timeout: Duration) -> Result<serde_json::Value, Error> {
        self.ask(&Request::Doctor(timeout))
    }
}
