//! What a parent gets when it waits for a worker.

use crate::protocol::WorkerMessage;
use crate::{Event, Verdict};
use clreplay_model::Reason;
use serde::{Deserialize, Serialize};

/// A crash or a hang of the worker.
#[derive(Serialize, Deserialize)]
pub(super) struct DriverDeath {
    pub verdict: Verdict,
    pub signal: Option<i32>,
    pub reason: Reason,
}

pub(super) enum Received {
    Event(Event),
    Message(WorkerMessage),
    Death(DriverDeath),
}

/// What a host sends for each of those. Unless the worker has died, its message follows.
#[derive(Serialize, Deserialize)]
pub(super) struct Relayed {
    pub heartbeat: Vec<u64>,
    pub death: Option<DriverDeath>,
}
