//! Measures one run of one command.

use crate::usage::{self, files};
use anyhow::{Context, Result, ensure};
use std::fs::{self, File};
use std::io::{self, Seek};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

const MEMORY_INTERVAL: Duration = Duration::from_millis(50);
/// Temporary files come and go much faster than memory does.
const DISK_INTERVAL: Duration = Duration::from_millis(5);

/// A command to measure.
pub struct Subject {
    pub label: String,
    pub command: Command,
    /// The file or folder that it writes.
    pub output: Option<PathBuf>,
    /// Whether one run is enough, however many the others get.
    pub runs_once: bool,
    watches_disk: bool,
    allows_findings: bool,
    timeout: Duration,
}

/// What one run cost.
pub struct Sample {
    /// From the start of the command to its end.
    pub seconds: f64,
    /// The user and system seconds of all its processes.
    pub processor: f64,
    /// One step of the app's loop, by its own clock, where it prints that.
    pub step: Option<f64>,
    pub peaks: Peaks,
    /// The bytes of its output.
    pub size: Option<u64>,
}

/// The most that a command held at once, in bytes. It is 0 if it was never looked at.
#[derive(Default)]
pub struct Peaks {
    pub memory: u64,
    pub disk: u64,
}

impl Subject {
    pub fn new(label: &str, command: Command, timeout: Duration) -> Self {
        let (output, runs_once, watches_disk, allows_findings) = Default::default();
        Self { label: label.into(), command, output, runs_once, watches_disk, allows_findings, timeout }
    }

    pub fn writing(self, output: PathBuf) -> Self {
        Self { output: Some(output), ..self }
    }

    pub fn once(self) -> Self {
        Self { runs_once: true, ..self }
    }

    pub fn watching_disk(self) -> Self {
        Self { watches_disk: true, ..self }
    }

    /// Lets it exit with 1.
    pub fn allowing_findings(self) -> Self {
        Self { allows_findings: true, ..self }
    }

    pub fn run(&mut self) -> Result<Sample> {
        self.output.as_deref().map(remove).transpose()?;
        let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
        self.command.stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        let (running, ended) = mpsc::channel();
        let began = Instant::now();
        let child = self.command.spawn().with_context(|| format!("cannot run {:?}", self.command.get_program()))?;
        let (id, deadline, watched) =
            (child.id(), began + self.timeout, self.output.clone().filter(|_| self.watches_disk));
        let watcher = thread::spawn(move || watch(id, watched.as_deref(), deadline, &ended));
        let (status, processor) = wait(child)?;
        let seconds = began.elapsed().as_secs_f64();
        drop(running);
        let peaks = watcher.join().expect("the watcher does not panic");
        let mut peaks = peaks.with_context(|| format!("`{}` was killed after {seconds:.0} s", self.label))?;
        let (stdout, stderr) = (text_of(stdout)?, text_of(stderr)?);
        let has_passed = status.success() || self.allows_findings && status.code() == Some(1);
        ensure!(has_passed, "`{}` ended with {status}\n{stdout:.2000}{stderr:.2000}", self.label);
        let size_of = |path: &Path| files(path)?.iter().map(|file| Ok(file.metadata()?.len())).sum::<io::Result<_>>();
        let size = self.output.as_deref().map(size_of).transpose().context("it wrote nothing")?;
        peaks.disk = peaks.disk.max(size.unwrap_or(0));
        let step = stdout.lines().last().and_then(|line| line.parse().ok());
        Ok(Sample { seconds, processor, step, peaks, size })
    }
}

/// Looks at a command until it has ended. At the deadline it kills it, and gives `None`.
fn watch(root: u32, output: Option<&Path>, deadline: Instant, ended: &Receiver<()>) -> Option<Peaks> {
    let interval = if output.is_some() { DISK_INTERVAL } else { MEMORY_INTERVAL };
    let mut peaks = Peaks::default();
    while ended.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
        let family = usage::family(root);
        if Instant::now() > deadline {
            // SAFETY: the call takes no pointer.
            family.iter().for_each(|(id, _)| _ = unsafe { libc::kill(id.cast_signed(), libc::SIGKILL) });
            return None;
        }
        peaks.memory = peaks.memory.max(family.iter().map(|(_, memory)| memory).sum());
        peaks.disk = peaks.disk.max(output.map_or(0, |output| usage::disk(root, output)));
    }
    Some(peaks)
}

/// Gives how a child ended, and the processor seconds of it and of all that it waited for.
fn wait(child: Child) -> io::Result<(ExitStatus, f64)> {
    let mut status = 0;
    // SAFETY: zeros are valid for the structure, and both pointers outlive the call.
    let spent = unsafe {
        let mut spent: libc::rusage = std::mem::zeroed();
        if libc::wait4(child.id().cast_signed(), &raw mut status, 0, &raw mut spent) < 0 {
            return Err(io::Error::last_os_error());
        }
        spent
    };
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    Ok((ExitStatus::from_raw(status), seconds(spent.ru_utime) + seconds(spent.ru_stime)))
}

fn text_of(mut file: File) -> io::Result<String> {
    file.rewind()?;
    io::read_to_string(file)
}

/// The size of a folder's files as one stream, after zstd at its default level.
pub fn size_after_zstd(folder: &Path) -> io::Result<u64> {
    let mut encoder = zstd::Encoder::new(tempfile::tempfile()?, zstd::DEFAULT_COMPRESSION_LEVEL)?;
    for file in files(folder)? {
        io::copy(&mut File::open(file)?, &mut encoder)?;
    }
    encoder.finish()?.stream_position()
}

/// Removes a file or a folder, if it exists.
pub fn remove(path: &Path) -> io::Result<()> {
    match path.metadata() {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}
