//! Starts one worker process, on this machine or on a host, and gives one interface to both.

use super::Runner;
use super::local::LocalWorker;
use super::on_host::HostWorker;
pub(super) use super::received::Received;
use crate::heartbeat::Heartbeat;
use crate::platform::{self, Channel, Process, Start, Stream};
use crate::protocol::{self, WorkerConfig};
use crate::remote::requests::{ExtraSpecs, RunnerSpec};
use crate::{Error, Event, Host, Job};
use clreplay_format::{Device, Text, Trace};
use std::collections::VecDeque;
use std::env;
use std::fs::File;
use std::io::{self, PipeReader, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

const MAX_STDERR_LINES: usize = 12;

enum Place {
    Here(LocalWorker),
    OnHost(HostWorker),
}

pub(super) struct WorkerProcess {
    place: Place,
    /// For a worker on a host, it is a copy that comes with each message.
    pub heartbeat: Heartbeat,
    /// How long one call into the driver may take.
    pub timeout: Option<Duration>,
    stderr: VecDeque<Text>,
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

/// Shows a process's loader the runner's driver alone, and lets that find its libraries. Every process that is started
/// here for a runner passes through this, so no driver of this machine ever runs in the place of a host's.
pub(super) fn choose_driver(runner: &Runner, command: &mut Command) -> Result<(), Error> {
    if runner.target.host().is_some() {
        return Err(Error::Worker("a debugger or a test app cannot be run on another machine".into()));
    }
    if runner.target.driver.is_some() {
        command.env_remove("OCL_ICD_FILENAMES").envs(runner.loader_variables.iter().cloned());
    }
    command.envs(library_path(runner));
    Ok(())
}

pub(super) fn command(runner: &Runner) -> Result<Command, Error> {
    let (program, scratch) = (env::current_exe()?.into_os_string(), runner.scratch());
    let mut words = runner.debugger.iter().flatten().chain([&program]);
    let mut command = Command::new(words.next().unwrap_or(&program));
    command.args(words).arg("worker").current_dir(scratch).env_remove("OPENCL_LAYERS");
    choose_driver(runner, &mut command)?;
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

/// All that a worker is told, but for its job and the paths on its machine.
fn portable_config(runner: &Runner) -> WorkerConfig {
    WorkerConfig {
        job: None,
        settings: runner.settings.clone(),
        suppressions: runner.suppressions().clone(),
        reruns_for: None,
        skips_launches: runner.skips_launches,
        keeps_own_rounding: runner.keeps_own_rounding,
        timing: runner.timing,
        driver: None,
        layers: Vec::new(),
        readable: Vec::new(),
        writable: Vec::new(),
        home: None,
        on_terminal: runner.debugger.is_some(),
        program: None,
    }
}

pub(super) fn config(runner: &Runner, job: Option<&Job>, reruns_for: Option<&Device>) -> WorkerConfig {
    let (layers, text) = (layers(), |path: &Path| Text::from(path.as_os_str().as_encoded_bytes()));
    let folders = runner.target.files.iter().flat_map(|files| files.root.iter().chain(&files.library_folders));
    let libraries = runner.target.driver.iter().chain(folders).chain(&layers).cloned().collect();
    let readable = if runner.settings.sandbox { platform::grants(libraries) } else { Vec::new() };
    WorkerConfig {
        job: job.map(|job| (runner.target.slot, job.clone())),
        reruns_for: reruns_for.cloned(),
        driver: runner.target.driver.as_deref().map(text),
        layers: layers.iter().map(|path| text(path)).collect(),
        readable: readable.iter().map(|path| text(path)).collect(),
        writable: writable(runner).iter().flatten().map(|path| text(path)).collect(),
        home: env::home_dir().as_deref().map(text),
        ..runner.relayed.as_deref().cloned().unwrap_or_else(|| portable_config(runner))
    }
}

/// How a runner is described to its host, if that is `host`.
pub(super) fn spec_for(runner: &Runner, host: &Host) -> Option<RunnerSpec> {
    let (_, target) = runner.target.on_host.as_ref().filter(|(own, _)| own == host)?;
    let text = |word: &std::ffi::OsString| Text::from(word.as_encoded_bytes());
    Some(RunnerSpec {
        target: *target,
        scratch: runner.host_scratch.as_ref()?.number,
        environment: runner.environment.iter().map(|(name, value)| (text(name), text(value))).collect(),
        config: portable_config(runner),
    })
}

fn start_here(
    runner: &Runner,
    work: Option<(&Trace, &Job)>,
    reruns_for: Option<&Device>,
    page: &File,
) -> Result<LocalWorker, Error> {
    let ((channel, far_end), (streams, errors)) = (Channel::pair()?, streams(runner)?);
    let files = far_end.iter().chain([page]).chain(work.map(|(trace, _)| trace.file())).collect();
    let start = Start { streams, files, on_terminal: runner.debugger.is_some(), writable: writable(runner) };
    let child = Process::start(command(runner)?, start)?;
    drop(far_end);
    let worker = LocalWorker::new(child, channel, errors)?;
    _ = protocol::send(&worker.channel, &config(runner, work.map(|(_, job)| job), reruns_for));
    Ok(worker)
}

impl WorkerProcess {
    /// Without `work`, the worker lists its driver's devices.
    pub fn start(runner: &Runner, work: Option<(&Trace, &Job)>, reruns_for: Option<&Device>) -> Result<Self, Error> {
        Self::start_with(runner, work, reruns_for, |_| ExtraSpecs::default())
    }

    /// The same, where a host answers the worker's requests by itself as far as it can with `extra`.
    pub fn start_with(
        runner: &Runner,
        work: Option<(&Trace, &Job)>,
        reruns_for: Option<&Device>,
        extra: impl FnOnce(&Host) -> ExtraSpecs,
    ) -> Result<Self, Error> {
        let page = tempfile::tempfile_in(runner.scratch())?;
        let heartbeat = Heartbeat::on(&page)?;
        let host = runner.target.host().filter(|_| runner.debugger.is_none());
        let place = match (host.and_then(|host| Some((host, spec_for(runner, host)?))), work) {
            (Some((host, mut spec)), Some((trace, job))) => {
                (spec.config.job, spec.config.reruns_for) = (Some((0, job.clone())), reruns_for.cloned());
                Place::OnHost(HostWorker::start(host, spec, extra(host), trace)?)
            }
            _ => Place::Here(start_here(runner, work, reruns_for, &page)?),
        };
        let timeout = runner.debugger.is_none().then_some(runner.settings.timeout);
        Ok(Self { place, heartbeat, timeout, stderr: VecDeque::new() })
    }

    /// Makes it a hang if a worker on this machine is not done after this time, in the driver or outside it.
    pub fn end_after(&mut self, limit: Duration) {
        if let Place::Here(worker) = &mut self.place {
            worker.end_after(limit);
        }
    }

    /// The way to the worker. One that cannot take a message has died, which [`Self::receive`] will tell.
    pub fn input(&mut self) -> Box<dyn Write + '_> {
        match &mut self.place {
            Place::Here(worker) => Box::new(&worker.channel),
            Place::OnHost(worker) => Box::new(&mut worker.input),
        }
    }

    /// Waits for the worker's next message, or for its death.
    pub fn receive(&mut self) -> Result<Received, Error> {
        let received = match &mut self.place {
            Place::Here(worker) => worker.receive(&self.heartbeat, self.timeout),
            Place::OnHost(worker) => worker.receive(&self.heartbeat, self.timeout),
        }?;
        if let Received::Event(Event::Said(line)) = &received {
            self.stderr.push_back(line.clone());
            self.stderr.drain(..self.stderr.len().saturating_sub(MAX_STDERR_LINES));
        }
        Ok(received)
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
