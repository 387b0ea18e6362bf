//! Watches a worker process on this machine: takes in its messages, and notices when it crashes or hangs.

use super::chatter::is_diagnostics_count;
use super::received::{DriverDeath, Received};
use super::stall::Stall;
use crate::heartbeat::{Counter, Heartbeat};
use crate::platform::{self, Channel, Process};
use crate::protocol::{self, WorkerMessage};
use crate::{Error, Event, Settings, Verdict, interruption};
use clreplay_format::{Text, signal_name};
use clreplay_model::reasons::Failure;
use std::io::{BufRead, BufReader, PipeReader, Read};
use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// How often the worker's heartbeat is read.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// How long a dead worker's standard error is awaited. A compiler that the driver started can keep it open.
const STDERR_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_STDERR_LINE: u64 = 4096;

pub(super) struct LocalWorker {
    /// It comes first, so that the worker is ended before its channel closes.
    child: Process,
    /// How long the worker may take in all, and from when.
    time_limit: Option<(Duration, Instant)>,
    /// When it was seen to have ended.
    ended: Option<Instant>,
    pub channel: Channel,
    /// The thread that reads the channel to its end.
    reader: JoinHandle<()>,
    messages: Receiver<WorkerMessage>,
    /// The count of driver transitions at the last poll, and when it last changed.
    transitions: (u64, Instant),
    last_poll: Instant,
    stall: Stall,
    /// Whether the worker has said that it is done, so that only its last lines are awaited.
    done: bool,
}

impl LocalWorker {
    /// `errors` is the worker's standard error, if that is the parent's to read.
    pub fn new(child: Process, channel: Channel, errors: Option<PipeReader>) -> Result<Self, Error> {
        // With no room in the queue, a worker waits for its parent, and no more than one snapshot piles up.
        let (sender, messages) = mpsc::sync_channel(0);
        if let Some(errors) = errors {
            let (sender, mut errors) = (sender.clone(), BufReader::new(errors));
            let next_line = move || {
                let mut line = Vec::new();
                errors.by_ref().take(MAX_STDERR_LINE).read_until(b'\n', &mut line).ok().filter(|len| *len > 0)?;
                Some(Text::from(line.trim_ascii_end()))
            };
            let mut said = std::iter::from_fn(next_line).filter(|line| !is_diagnostics_count(line)).map(Event::Said);
            thread::spawn(move || said.try_for_each(|line| sender.send(WorkerMessage::Event(line, 0))));
        }
        let mut incoming = BufReader::new(channel.try_clone()?);
        let next_message = move || protocol::receive_message(&mut incoming).ok();
        let reader = thread::spawn(move || _ = std::iter::from_fn(next_message).try_for_each(|it| sender.send(it)));
        let (last_poll, (time_limit, ended, stall, done)) = (Instant::now(), Default::default());
        Ok(Self {
            child,
            time_limit,
            ended,
            channel,
            reader,
            messages,
            transitions: (0, last_poll),
            last_poll,
            stall,
            done,
        })
    }

    /// Makes it a hang if the worker is not done after this time, in the driver or outside it.
    pub fn end_after(&mut self, limit: Duration) {
        self.time_limit = Some((limit, Instant::now()));
    }

    /// Waits for the worker's next message, or for its death.
    pub fn receive(&mut self, heartbeat: &Heartbeat, timeout: Option<Duration>) -> Result<Received, Error> {
        loop {
            if self.last_poll.elapsed() >= POLL_INTERVAL {
                self.last_poll = Instant::now();
                if timeout.is_some() && interruption().load(Ordering::Relaxed) {
                    return Err(Error::Interrupted);
                }
                if let Some(reason) = self.hang(heartbeat, timeout) {
                    if self.done {
                        return Ok(Received::Message(WorkerMessage::Done));
                    }
                    return Ok(Received::Death(DriverDeath {
                        verdict: Verdict::Hang,
                        signal: None,
                        reason: reason.into(),
                    }));
                }
                if let Some(call) = heartbeat.call() {
                    return Ok(Received::Event(Event::Progress(call)));
                }
            }
            let received = self.messages.recv_timeout(POLL_INTERVAL);
            match &received {
                Ok(WorkerMessage::Event(Event::Said(_), _)) => {}
                Err(_) if !self.is_in_driver() => self.stall.add(POLL_INTERVAL, self.child.activity()),
                _ => self.stall = Stall::default(),
            }
            match received {
                Ok(WorkerMessage::Failed(reason)) => return Err(Error::Worker(Text::from(reason).to_string())),
                Ok(WorkerMessage::Done) => self.done = true,
                Ok(WorkerMessage::Event(event, _)) => return Ok(Received::Event(event)),
                Ok(message) => return Ok(Received::Message(message)),
                Err(RecvTimeoutError::Timeout) if !self.is_drained()? => {}
                Err(_) => return self.wait(),
            }
        }
    }

    fn wait(&mut self) -> Result<Received, Error> {
        let status = self.child.wait()?;
        let signal = platform::signal_of(status);
        let reason = match signal {
            _ if self.done => return Ok(Received::Message(WorkerMessage::Done)),
            Some(signal) => Failure::DriverCrashed(signal_name(signal)),
            None => Failure::DriverExited(status.code().unwrap_or_default()),
        };
        Ok(Received::Death(DriverDeath { verdict: Verdict::Crash, signal, reason: reason.into() }))
    }

    /// Whether the worker has ended and each of its messages was received. Silence alone does not show that: on a busy
    /// machine, a worker that ended well would pass for one that died.
    fn is_drained(&mut self) -> Result<bool, Error> {
        if self.ended.is_none() && self.child.try_wait()?.is_some() {
            self.ended = Some(Instant::now());
            self.channel.stop_receiving()?;
        }
        Ok(self.reader.is_finished() && self.ended.is_some_and(|ended| ended.elapsed() > STDERR_TIMEOUT))
    }

    fn is_in_driver(&self) -> bool {
        self.transitions.0 % 2 == 1
    }

    /// How the worker hangs, if it does. A driver's start gets the default timeout at least.
    fn hang(&mut self, heartbeat: &Heartbeat, timeout: Option<Duration>) -> Option<Failure> {
        if let Some((limit, _)) = self.time_limit.filter(|(limit, since)| since.elapsed() > *limit) {
            return Some(Failure::DriverTimeout(limit));
        }
        let transitions = heartbeat.get(Counter::DriverTransitions);
        if transitions != self.transitions.0 {
            (self.transitions, self.stall) = ((transitions, Instant::now()), Stall::default());
        }
        let has_started = heartbeat.call().is_some();
        let least = if has_started { Duration::ZERO } else { Settings::default().timeout };
        let timeout = timeout.filter(|_| self.ended.is_none())?.max(least);
        match self.is_in_driver() {
            true => (self.transitions.1.elapsed() > timeout).then_some(Failure::DriverTimeout(timeout)),
            false => self.stall.exceeded(timeout).filter(|_| has_started || self.done).map(Failure::WorkerStalled),
        }
    }
}
