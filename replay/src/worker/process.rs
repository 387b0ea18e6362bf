//! One worker process, from its start to its end.

use super::Runner;
use super::chatter::is_diagnostics_count;
use super::stall::Stall;
use crate::heartbeat::{Counter, Heartbeat};
use crate::platform::{self, Channel, Process, Start, Stream};
use crate::protocol::{self, WorkerConfig, WorkerMessage};
use crate::{Error, Event, Job, Settings, Verdict};
use clreplay_format::{Device, Text, Trace, signal_name};
use clreplay_model::reasons::Failure;
use std::collections::VecDeque;
use std::env;
use std::io::{self, BufRead, BufReader, PipeReader, Read};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, LazyLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// How often the worker's heartbeat is read.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// How long a dead worker's standard error is awaited. A compiler that the driver started can keep it open.
const STDERR_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_STDERR_LINES: usize = 12;
const MAX_STDERR_LINE: u64 = 4096;

/// Setting this flag, as a signal handler may, ends every job with [`Error::Interrupted`], so that scratch folders are
/// cleared away. A worker that has the terminal goes on.
pub fn interruption() -> &'static Arc<AtomicBool> {
    static FLAG: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
    &FLAG
}

/// A crash or a hang of the worker.
pub(super) struct DriverDeath {
    pub verdict: Verdict,
    pub signal: Option<i32>,
    pub reason: Failure,
}

pub(super) enum Received {
    Event(Event),
    Message(WorkerMessage),
    Death(DriverDeath),
}

pub(super) struct WorkerProcess {
    /// It comes first, so that the worker is ended before its channel closes.
    child: Process,
    pub heartbeat: Heartbeat,
    /// How long one call into the driver may take.
    pub timeout: Option<Duration>,
    /// How long the worker may take in all, and from when.
    time_limit: Option<(Duration, Instant)>,
    /// When it was seen to have ended.
    ended: Option<Instant>,
    /// A worker that cannot take a message has died, which [`Self::receive`] will tell.
    pub channel: Channel,
    /// The thread that reads the channel to its end.
    reader: JoinHandle<()>,
    messages: Receiver<WorkerMessage>,
    /// The count of driver transitions at the last poll, and when it last changed.
    transitions: (u64, Instant),
    last_poll: Instant,
    stall: Stall,
    stderr: VecDeque<Text>,
    /// Whether the worker has said that it is done, so that only its last lines are awaited.
    done: bool,
}

/// Layers are put on by the worker itself, so that they work under a loader that has none, and so that one which
/// fails to load is an error.
pub(super) fn layers() -> Vec<PathBuf> {
    let list = env::var_os("OPENCL_LAYERS").unwrap_or_default();
    let layers = env::split_paths(&list).filter(|layer| !layer.as_os_str().is_empty());
    let mut seen = rustc_hash::FxHashSet::default();
    layers
        .map(|layer| dunce::canonicalize(&layer).ok().filter(|_| layer.components().count() > 1).unwrap_or(layer))
        // As loaders do: a layer that lay on top of itself would call itself for ever.
        .filter(|layer| seen.insert(layer.clone()))
        .collect()
}

/// The driver's own folders, then the user's library path, such that a relative folder in it still holds in the worker's.
fn library_path(runner: &Runner) -> Option<(&'static str, std::ffi::OsString)> {
    let own = runner.target.files.iter().flat_map(|files| files.library_folders.clone());
    let list = env::join_paths(own.chain(platform::libraries::library_path())).ok()?;
    (!list.is_empty()).then_some((platform::LIBRARY_PATH, list))
}

/// Shows a process's loader the runner's driver alone, and lets that find its libraries.
pub(super) fn choose_driver(runner: &Runner, command: &mut Command) {
    if runner.target.driver.is_some() {
        command.env_remove("OCL_ICD_FILENAMES").envs(runner.loader_variables.iter().cloned());
    }
    command.envs(library_path(runner));
}

pub(super) fn command(runner: &Runner) -> Result<Command, Error> {
    let (program, scratch) = (env::current_exe()?.into_os_string(), runner.scratch());
    let mut words = runner.debugger.iter().flatten().chain([&program]);
    let mut command = Command::new(words.next().unwrap_or(&program));
    command.args(words).arg("worker").current_dir(scratch).env_remove("OPENCL_LAYERS");
    choose_driver(runner, &mut command);
    if runner.settings.sandbox {
        command.envs(platform::CACHE_VARIABLES.map(|name| (name, scratch)));
    }
    // Two builds of a driver can have one version, and so share the entries of its cache.
    if let Some(builds) = runner.builds_folder().or(runner.target.files.is_some().then(|| scratch.to_owned())) {
        command.envs(platform::BUILD_CACHE_VARIABLES.iter().map(|name| (name, &builds)));
    }
    command.envs(runner.environment.iter().cloned());
    Ok(command)
}

/// A worker's standard streams, with the pipe from which its errors can be read, if they are the parent's to read.
fn streams(runner: &Runner) -> io::Result<([Stream; 3], Option<PipeReader>)> {
    Ok(if runner.debugger.is_none() {
        let (errors, its_errors) = io::pipe()?;
        let printed = platform::printed_file(runner.scratch())?;
        ([Stream::Null, Stream::File(printed), Stream::Writer(its_errors)], Some(errors))
    } else if let Some((input, output)) = runner.console.as_deref() {
        let output = || output.try_clone().map(Stream::Writer);
        ([Stream::Reader(input.try_clone()?), output()?, output()?], None)
    } else {
        ([Stream::Inherited, Stream::Inherited, Stream::Inherited], None)
    })
}

/// The only folders in which the runner's workers may write, if they are confined.
pub(super) fn writable(runner: &Runner) -> Option<Vec<PathBuf>> {
    runner.settings.sandbox.then(|| [runner.scratch().to_owned()].into_iter().chain(runner.builds_folder()).collect())
}

pub(super) fn config(runner: &Runner, job: Option<&Job>, reruns_for: Option<&Device>) -> WorkerConfig {
    let (layers, text) = (layers(), |path: &Path| Text::from(path.as_os_str().as_encoded_bytes()));
    let folders = runner.target.files.iter().flat_map(|files| files.root.iter().chain(&files.library_folders));
    let libraries = runner.target.driver.iter().chain(folders).chain(&layers).cloned().collect();
    let readable = if runner.settings.sandbox { platform::grants(libraries) } else { Vec::new() };
    WorkerConfig {
        job: job.map(|job| (runner.target.slot, job.clone())),
        settings: runner.settings.clone(),
        suppressions: runner.suppressions().clone(),
        reruns_for: reruns_for.cloned(),
        skips_launches: runner.skips_launches,
        keeps_own_rounding: runner.keeps_own_rounding,
        driver: runner.target.driver.as_deref().map(text),
        layers: layers.iter().map(|path| text(path)).collect(),
        readable: readable.iter().map(|path| text(path)).collect(),
        writable: writable(runner).iter().flatten().map(|path| text(path)).collect(),
        home: env::home_dir().as_deref().map(text),
        on_terminal: runner.debugger.is_some(),
        program: None,
    }
}

impl WorkerProcess {
    /// Without `work`, the worker lists its driver's devices.
    pub fn start(runner: &Runner, work: Option<(&Trace, &Job)>, reruns_for: Option<&Device>) -> Result<Self, Error> {
        let on_terminal = runner.debugger.is_some();
        let (channel, far_end) = Channel::pair()?;
        let page = tempfile::tempfile_in(runner.scratch())?;
        let (heartbeat, (streams, errors)) = (Heartbeat::on(&page)?, streams(runner)?);
        let files = far_end.iter().chain([&page]).chain(work.map(|(trace, _)| trace.file())).collect();
        let child =
            Process::start(command(runner)?, Start { streams, files, on_terminal, writable: writable(runner) })?;
        drop(far_end);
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
        _ = protocol::send(&channel, &config(runner, work.map(|(_, job)| job), reruns_for));
        let (timeout, last_poll) = ((!on_terminal).then_some(runner.settings.timeout), Instant::now());
        let (transitions, (ended, stall, stderr, done)) = ((0, last_poll), Default::default());
        Ok(Self {
            heartbeat,
            timeout,
            time_limit: None,
            child,
            ended,
            channel,
            reader,
            messages,
            transitions,
            last_poll,
            stall,
            stderr,
            done,
        })
    }

    /// Makes it a hang if the worker is not done after this time, in the driver or outside it.
    pub fn end_after(&mut self, limit: Duration) {
        self.time_limit = Some((limit, Instant::now()));
    }

    /// Waits for the worker's next message, or for its death.
    pub fn receive(&mut self) -> Result<Received, Error> {
        loop {
            if self.last_poll.elapsed() >= POLL_INTERVAL {
                self.last_poll = Instant::now();
                if self.timeout.is_some() && interruption().load(Ordering::Relaxed) {
                    return Err(Error::Interrupted);
                }
                if let Some(reason) = self.hang() {
                    if self.done {
                        return Ok(Received::Message(WorkerMessage::Done));
                    }
                    return Ok(Received::Death(DriverDeath { verdict: Verdict::Hang, signal: None, reason }));
                }
                if let Some(call) = self.heartbeat.call() {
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
                Ok(WorkerMessage::Event(event, _)) => {
                    if let Event::Said(line) = &event {
                        self.stderr.push_back(line.clone());
                        self.stderr.drain(..self.stderr.len().saturating_sub(MAX_STDERR_LINES));
                    }
                    return Ok(Received::Event(event));
                }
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
        Ok(Received::Death(DriverDeath { verdict: Verdict::Crash, signal, reason }))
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
    fn hang(&mut self) -> Option<Failure> {
        if let Some((limit, _)) = self.time_limit.filter(|(limit, since)| since.elapsed() > *limit) {
            return Some(Failure::DriverTimeout(limit));
        }
        let transitions = self.heartbeat.get(Counter::DriverTransitions);
        if transitions != self.transitions.0 {
            (self.transitions, self.stall) = ((transitions, Instant::now()), Stall::default());
        }
        let has_started = self.heartbeat.call().is_some();
        let least = if has_started { Duration::ZERO } else { Settings::default().timeout };
        let timeout = self.timeout.filter(|_| self.ended.is_none())?.max(least);
        match self.is_in_driver() {
            true => (self.transitions.1.elapsed() > timeout).then_some(Failure::DriverTimeout(timeout)),
            false => self.stall.exceeded(timeout).filter(|_| has_started || self.done).map(Failure::WorkerStalled),
        }
    }

    /// The last lines of its standard error.
    pub fn stderr(&self) -> String {
        self.stderr.iter().map(Text::lossy).collect::<Vec<_>>().join("\n")
    }

    /// The same, escaped and indented, to follow a message.
    pub fn indented_stderr(&self) -> String {
        self.stderr.iter().map(|line| format!("\n  {line}")).collect()
    }
}
