//! One worker process, from its start to its death.

use super::text_of;
use crate::heartbeat::{Counter, Heartbeat};
use crate::job::{Message, Order};
use crate::platform::{self, Channel};
use crate::rerun::Request;
use crate::suppress::Suppressions;
use crate::{Error, Event, Job, Settings, wire};
use clreplay_compare::{Rerun, Unmeasured};
use clreplay_format::{Device, Text, Trace};
use std::collections::VecDeque;
use std::ffi::OsString;
use std::io::{BufRead, BufReader, PipeReader, PipeWriter, Read};
use std::net::Shutdown;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{env, fmt};

/// How often the worker's heartbeat is taken.
const BEAT: Duration = Duration::from_millis(50);
/// How long a dead worker's standard error is awaited. A compiler that the driver started can keep it open.
const LAST_WORDS: Duration = Duration::from_secs(1);
const LAST_LINES: usize = 12;
const LONGEST_SAID: u64 = 4096;

pub(super) struct Launch<'a> {
    pub driver: Option<&'a Path>,
    pub settings: &'a Settings,
    pub suppressions: &'a Suppressions,
    pub reruns_for: Option<&'a Device>,
    pub scratch: &'a Path,
    pub environment: &'a [(OsString, OsString)],
    pub debugger: Option<&'a [OsString]>,
    pub console: Option<&'a (PipeReader, PipeWriter)>,
    pub work: Option<(&'a Trace, usize, &'a Job)>,
}

pub(super) enum Death {
    Ended(ExitStatus),
    Hung(Duration),
}

impl fmt::Display for Death {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Hung(timeout) => write!(f, "did not return within {} s", timeout.as_secs_f64()),
            Self::Ended(status) => match platform::signal_of(*status) {
                Some(signal) => write!(f, "died of {}", platform::signal_name(signal)),
                None => write!(f, "called exit({})", status.code().unwrap_or_default()),
            },
        }
    }
}

pub(super) enum Heard {
    Message(Message),
    Death(Death),
}

pub(super) struct Process {
    child: Child,
    /// When it was seen to have ended.
    ended: Option<Instant>,
    channel: Channel,
    /// The thread that reads the channel to its end.
    reader: JoinHandle<()>,
    messages: Receiver<Message>,
    heartbeat: Heartbeat,
    timeout: Option<Duration>,
    /// The count of crossings last seen, and since when it has stood.
    crossings: (u64, Instant),
    last_beat: Instant,
    said: VecDeque<Text>,
    /// Whether the worker has said that it is done, so that only its last lines are awaited.
    done: bool,
}

impl Launch<'_> {
    /// Layers are put on by the worker itself, so that they work under a loader that has none, and so that one which
    /// fails to load is an error.
    fn layers() -> Vec<PathBuf> {
        let list = env::var_os("OPENCL_LAYERS").unwrap_or_default();
        let layers = env::split_paths(&list).filter(|layer| !layer.as_os_str().is_empty());
        let mut seen = rustc_hash::FxHashSet::default();
        layers
            .map(|layer| layer.canonicalize().ok().filter(|_| layer.components().count() > 1).unwrap_or(layer))
            // As loaders do: a layer that lay on top of itself would call itself for ever.
            .filter(|layer| seen.insert(layer.clone()))
            .collect()
    }

    fn command(&self) -> Result<Command, Error> {
        let program = env::current_exe()?.into_os_string();
        let mut words = self.debugger.unwrap_or_default().iter().chain([&program]);
        let mut command = Command::new(words.next().unwrap_or(&program));
        command.args(words).arg("worker").current_dir(self.scratch).env_remove("OPENCL_LAYERS");
        if self.driver.is_some() {
            command.env("OCL_ICD_VENDORS", self.scratch.join(super::VENDORS)).env_remove("OCL_ICD_FILENAMES");
        }
        if self.settings.sandbox {
            command.envs(platform::CACHE_VARIABLES.map(|name| (name, self.scratch)));
        }
        command.envs(self.environment.iter().cloned());
        Ok(command)
    }

    fn order(&self) -> Order {
        let layers = Self::layers();
        let libraries = ["LD_LIBRARY_PATH", "LD_PRELOAD"].map(|name| env::var_os(name).unwrap_or_default());
        let readable =
            libraries.iter().flat_map(env::split_paths).chain(layers.clone()).chain(self.driver.map(Into::into));
        Order {
            job: self.work.map(|(_, slot, job)| (slot, job.clone())),
            settings: self.settings.clone(),
            suppressions: self.suppressions.clone(),
            reruns_for: self.reruns_for.cloned(),
            layers: layers.iter().map(text_of).collect(),
            readable: readable.filter(|path| path.is_absolute()).map(text_of).collect(),
            scratch: text_of(self.scratch),
            home: env::home_dir().map(text_of),
            on_terminal: self.debugger.is_some(),
        }
    }
}

impl Process {
    pub(super) fn start(launch: &Launch) -> Result<Self, Error> {
        let on_terminal = launch.debugger.is_some();
        let (channel, far_end) = Channel::pair()?;
        let page = tempfile::tempfile_in(launch.scratch)?;
        let heartbeat = Heartbeat::on(&page)?;
        let mut command = launch.command()?;
        if !on_terminal {
            let printed = tempfile::Builder::new().append(true).tempfile_in(launch.scratch)?.into_file();
            command.stdin(Stdio::null()).stdout(printed).stderr(Stdio::piped());
        } else if let Some((input, output)) = launch.console {
            command.stdin(input.try_clone()?).stdout(output.try_clone()?).stderr(output.try_clone()?);
        }
        let mut child = match launch.work {
            Some((trace, ..)) => platform::spawn(&mut command, &[&far_end, &page, trace.file()], on_terminal),
            None => platform::spawn(&mut command, &[&far_end, &page], on_terminal),
        }?;
        drop(far_end);
        // With no room in the queue, a worker waits for its parent, and no more than one snapshot piles up.
        let (sender, messages) = mpsc::sync_channel(0);
        if let Some(errors) = child.stderr.take() {
            let (sender, mut errors) = (sender.clone(), BufReader::new(errors));
            let next_line = move || {
                let mut line = Vec::new();
                errors.by_ref().take(LONGEST_SAID).read_until(b'\n', &mut line).ok().filter(|len| *len > 0)?;
                Some(Message::Event(Event::Said(line.trim_ascii_end().into()), 0))
            };
            thread::spawn(move || std::iter::from_fn(next_line).try_for_each(|line| sender.send(line)));
        }
        let mut incoming = BufReader::new(channel.try_clone()?);
        let next_message = move || wire::receive_message(&mut incoming).ok();
        let reader = thread::spawn(move || _ = std::iter::from_fn(next_message).try_for_each(|it| sender.send(it)));
        // A worker that cannot take its order has died, which listening will tell.
        _ = wire::send(&channel, &launch.order(), &[]);
        let (timeout, now) = ((!on_terminal).then_some(launch.settings.timeout), Instant::now());
        let (crossings, said) = ((0, now), VecDeque::new());
        Ok(Self {
            child,
            ended: None,
            channel,
            reader,
            messages,
            heartbeat,
            timeout,
            crossings,
            last_beat: now,
            said,
            done: false,
        })
    }

    pub(super) fn heartbeat(&self) -> &Heartbeat {
        &self.heartbeat
    }

    /// Answers a request for a second opinion.
    pub(super) fn answer(&mut self, bytes: &[u8]) {
        _ = wire::send(&self.channel, &bytes.len(), bytes);
    }

    /// Answers a request for a rerun.
    pub(super) fn answer_rerun(&mut self, rerun: &Result<Rerun, Unmeasured>) {
        _ = wire::send_rerun(&self.channel, rerun);
    }

    /// Asks a worker that makes reruns for one.
    pub(super) fn request(&mut self, request: &Request) {
        _ = wire::send(&self.channel, request, &[]);
    }

    pub(super) fn set_timeout(&mut self, timeout: Duration) {
        self.timeout = Some(timeout);
    }

    /// Waits for the next thing that the worker says or suffers.
    pub(super) fn listen(&mut self) -> Result<Heard, Error> {
        loop {
            if self.last_beat.elapsed() >= BEAT {
                self.last_beat = Instant::now();
                if self.timeout.is_some() && super::interruption().load(Ordering::Relaxed) {
                    return Err(Error::Interrupted);
                }
                if let Some(timeout) = self.overdue() {
                    return Ok(Heard::Death(Death::Hung(timeout)));
                }
                if let Some(call) = self.heartbeat.call() {
                    return Ok(Heard::Message(Message::Event(Event::Progress(call), 0)));
                }
            }
            match self.messages.recv_timeout(BEAT) {
                Ok(Message::Failed(reason)) => return Err(Error::Worker(Text::from(reason).to_string())),
                Ok(Message::Done) => self.done = true,
                Ok(message) => {
                    if let Message::Event(Event::Said(line), _) = &message {
                        self.said.push_back(line.clone());
                        self.said.drain(..self.said.len().saturating_sub(LAST_LINES));
                    }
                    return Ok(Heard::Message(message));
                }
                Err(RecvTimeoutError::Timeout) if !self.has_said_all()? => {}
                Err(_) => {
                    let status = self.child.wait()?;
                    return Ok(if self.done {
                        Heard::Message(Message::Done)
                    } else {
                        Heard::Death(Death::Ended(status))
                    });
                }
            }
        }
    }

    /// Whether the worker has ended and each of its messages was heard. Silence alone does not show that: on a busy
    /// machine, a worker that ended well would pass for one that died.
    fn has_said_all(&mut self) -> Result<bool, Error> {
        if self.ended.is_none() && self.child.try_wait()?.is_some() {
            self.ended = Some(Instant::now());
            // What was sent can still be read, and then the channel ends, whoever else holds it open.
            self.channel.shutdown(Shutdown::Read)?;
        }
        Ok(self.reader.is_finished() && self.ended.is_some_and(|ended| ended.elapsed() > LAST_WORDS))
    }

    /// The timeout, if one call into the driver has outlasted it.
    fn overdue(&mut self) -> Option<Duration> {
        let crossings = self.heartbeat.get(Counter::DriverTransitions);
        if crossings != self.crossings.0 {
            self.crossings = (crossings, Instant::now());
        }
        let timeout = if self.heartbeat.call().is_some() {
            self.timeout?
        } else {
            self.timeout?.max(Settings::default().timeout)
        };
        (crossings % 2 == 1 && self.ended.is_none() && self.crossings.1.elapsed() > timeout).then_some(timeout)
    }

    /// The last lines of its standard error.
    pub(super) fn last_words(&self) -> String {
        self.said.iter().map(Text::lossy).collect::<Vec<_>>().join("\n")
    }

    /// The same, escaped and indented, to follow a message.
    pub(super) fn last_words_below(&self) -> String {
        self.said.iter().map(|line| format!("\n  {line}")).collect()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        platform::end_group(&mut self.child);
    }
}
