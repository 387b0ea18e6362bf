//! Another machine, from connecting to it until the connection ends.

use super::connection::{Connection, MAX_SILENCE, POLL_INTERVAL, Stream};
use super::executable::{self, Step};
use super::ssh::Ssh;
use crate::interruption::interruption;
use crate::{Error, protocol};
use clreplay_format::Text;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::io::{self, BufReader, PipeReader, PipeWriter};
use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};
use std::{fmt, thread};

/// How long the user may take to log in. A server gives up sooner.
const MAX_LOGIN_TIME: Duration = Duration::from_secs(300);

/// What the user should learn of a host while a command runs.
#[derive(Debug)]
#[non_exhaustive]
pub enum HostNotice {
    /// A line that `ssh`, or the host, wrote to standard error.
    Said(Text),
    /// So many bytes of all have been sent. The last notice of a transfer has the two equal.
    Sending(u64, u64),
    /// This executable, of so many bytes, was sent to this path.
    SentExecutable(u64, Text),
    /// From now on [`Host::check`] fails, with this message.
    Lost(String),
}

/// What on a machine can affect OpenCL, and what a report must not disclose of it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct HostMachine {
    /// The operating system, kernel and processor architecture.
    pub system: Text,
    /// See [`loader_path`](crate::loader_path).
    pub loader: Text,
    /// The environment variables that are known to affect OpenCL.
    pub variables: Vec<(Text, Text)>,
    /// See [`identity`](crate::identity).
    pub identity: Vec<Text>,
    /// See [`sandbox_gaps`](crate::sandbox_gaps).
    pub sandbox_gap: Option<String>,
}

/// Another machine, on which clreplay is running through the user's `ssh`. Its clones share the connection, which ends
/// when the last is dropped.
#[derive(Clone)]
pub struct Host(Arc<Session>);

struct Session {
    name: String,
    machine: HostMachine,
    connection: Arc<Connection>,
    ssh: Mutex<Ssh>,
    notify: Arc<dyn Fn(HostNotice) + Send + Sync>,
    /// Why the first exchange that failed did so.
    lost: OnceLock<String>,
}

impl Drop for Session {
    fn drop(&mut self) {
        self.connection.end("the command has ended");
    }
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Host").field(&self.0.name).finish()
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Text::from(self.name()).fmt(f)
    }
}

/// Hosts are equal if they share their connection.
impl PartialEq for Host {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Host {
    /// Connects to `[USER@]HOST`, as `ssh` takes it. The executable's argument `host-server` must lead to
    /// [`serve_host`](crate::serve_host), and with `--identify` after it to a line with [`build_identity`](crate::build_identity).
    pub fn connect(name: &str, notify: impl Fn(HostNotice) + Send + Sync + 'static) -> Result<Self, Error> {
        let notify = Arc::new(notify);
        let failed = |error| unless_interrupted(format!("cannot run on {}: {error}", Text::from(name)));
        let say = notify.clone();
        let (ssh, input, output) = Ssh::start(name, move |line| say(HostNotice::Said(line))).map_err(failed)?;
        let connected = start_server(input, output, &*notify).and_then(|connection| {
            // The server answers the first stream unasked.
            let machine = protocol::receive(&mut connection.open()).inspect_err(|_| connection.end("it failed"))?;
            Ok((connection, machine))
        });
        let (connection, machine) = connected.inspect_err(|_| ssh.await_last_lines()).map_err(failed)?;
        let (name, ssh, lost) = (name.into(), Mutex::new(ssh), OnceLock::new());
        Ok(Self(Arc::new(Session { name, machine, connection, ssh, notify, lost })))
    }

    /// Its name, as it was given.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// What it said of itself.
    pub fn machine(&self) -> &HostMachine {
        &self.0.machine
    }

    /// It is an error if any exchange with it has failed. Some callers take a run that fails for one that shows nothing,
    /// so a command must ask this before it gives a result.
    pub fn check(&self) -> Result<(), Error> {
        self.0.lost.get().map_or(Ok(()), |why| Err(unless_interrupted(self.loss(why))))
    }

    fn loss(&self, why: &str) -> String {
        format!("the connection to {self} was lost: {}", Text::from(why))
    }

    pub(super) fn notify(&self, notice: HostNotice) {
        (self.0.notify)(notice);
    }

    /// Opens a stream that begins with this request. If the connection has ended, the next read tells.
    pub(crate) fn open(&self, request: &impl Serialize) -> Stream {
        let stream = self.0.connection.open();
        _ = protocol::send(&stream, request);
        stream
    }

    /// The answer to a request that has only one.
    pub(crate) fn ask<T: DeserializeOwned>(&self, request: &impl Serialize) -> Result<T, Error> {
        self.answer(&mut self.open(request))
    }

    /// The next answer on a stream, or why the host could not give it.
    pub(crate) fn answer<T: DeserializeOwned>(&self, stream: &mut Stream) -> Result<T, Error> {
        let answer: Result<T, String> = self.exchanged(protocol::receive(stream))?;
        answer.map_err(|why| Error::Worker(format!("on {self}: {why}")))
    }

    /// Every result of a stream passes through here, so that no failure is forgotten.
    pub(crate) fn exchanged<T>(&self, result: io::Result<T>) -> Result<T, Error> {
        result.map_err(|error| {
            if interruption().load(Ordering::Relaxed) {
                return Error::Interrupted;
            }
            let why = self.0.lost.get_or_init(|| {
                let is_closed = error.kind() == io::ErrorKind::UnexpectedEof;
                let why = if is_closed { "clreplay stopped there".into() } else { error.to_string() };
                self.0.connection.end(&why);
                self.0.ssh.lock().unwrap_or_else(PoisonError::into_inner).await_last_lines();
                self.notify(HostNotice::Lost(self.loss(&why)));
                why
            });
            unless_interrupted(self.loss(why))
        })
    }
}

/// Ctrl-C ends `ssh` too.
fn unless_interrupted(message: String) -> Error {
    if interruption().load(Ordering::Relaxed) { Error::Interrupted } else { Error::Worker(message) }
}

/// Another thread talks to the shell, so that this one can give up.
fn start_server(mut input: PipeWriter, output: PipeReader, notify: &dyn Fn(HostNotice)) -> io::Result<Arc<Connection>> {
    let (sender, steps) = mpsc::channel();
    let starting = thread::spawn(move || {
        let mut output = BufReader::new(output);
        executable::start_server(&mut input, &mut output, &|step| _ = sender.send(step)).map(|()| (input, output))
    });
    let (mut last_step, mut limit) = (Instant::now(), MAX_LOGIN_TIME);
    while !interruption().load(Ordering::Relaxed) && last_step.elapsed() < limit {
        match steps.recv_timeout(POLL_INTERVAL) {
            Ok(Step::Answered) => {}
            Ok(Step::Sending(sent, size)) => notify(HostNotice::Sending(sent, size)),
            Ok(Step::Sent(size, path)) => {
                notify(HostNotice::Sending(size, size));
                notify(HostNotice::SentExecutable(size, path.into()));
            }
            Err(RecvTimeoutError::Timeout) => continue,
            Err(RecvTimeoutError::Disconnected) => {
                let (input, output) = starting.join().expect("starting a server does not panic")?;
                return Ok(Connection::start(output, input));
            }
        }
        (last_step, limit) = (Instant::now(), MAX_SILENCE);
    }
    Err(io::Error::other(format!("nothing came for {} s", limit.as_secs())))
}
