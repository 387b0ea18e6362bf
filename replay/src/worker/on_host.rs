//! The parent's side of a worker that another machine supervises.

use super::received::{Received, Relayed};
use crate::Error;
use crate::heartbeat::Heartbeat;
use crate::protocol::{self, WorkerMessage};
use crate::remote::requests::{ExtraSpecs, Request, Resume, RunnerSpec};
use crate::remote::{Host, Stream};
use clreplay_format::Trace;
use std::io::Write;
use std::time::Duration;

/// How long the end of a worker is awaited, so that the next one has the device to itself.
const END_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct HostWorker {
    host: Host,
    stream: Stream,
    /// Whether the host waits for a [`Resume`].
    is_paused: bool,
    /// The bytes that the worker gets with the next one.
    pub input: Vec<u8>,
}

impl HostWorker {
    pub fn start(host: &Host, spec: RunnerSpec, extra: ExtraSpecs, trace: &Trace) -> Result<Self, Error> {
        let stream = host.open_with(&Request::Worker(spec.into(), extra.into()), trace)?;
        Ok(Self { host: host.clone(), stream, is_paused: true, input: Vec::new() })
    }

    /// Only the host can tell that a worker has died. Whatever else goes wrong is an error.
    pub fn receive(&mut self, heartbeat: &Heartbeat, timeout: Option<Duration>) -> Result<Received, Error> {
        let Self { host, stream, is_paused, input } = self;
        if std::mem::take(is_paused) {
            let input = std::mem::take(input);
            let resume = Resume { timeout, input: input.len() as u64 };
            host.exchanged(protocol::send(&*stream, &resume).and_then(|()| (&*stream).write_all(&input)))?;
        }
        let relayed: Relayed = host.answer(stream)?;
        heartbeat.set_all(&relayed.heartbeat);
        if let Some(death) = relayed.death {
            return Ok(Received::Death(death));
        }
        let message = host.exchanged(protocol::receive_message(stream))?;
        *is_paused = message.awaits_parent();
        Ok(if let WorkerMessage::Event(event, _) = message {
            Received::Event(event)
        } else {
            Received::Message(message)
        })
    }
}

impl Drop for HostWorker {
    fn drop(&mut self) {
        self.stream.close_and_wait(END_TIMEOUT);
    }
}
