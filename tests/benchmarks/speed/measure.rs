//! Measures one run of one command.

use anyhow::{Context, Result, ensure};
use std::fs::{self, File};
use std::io::{self, Seek};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

const MEMORY_INTERVAL: Duration = Duration::from_millis(50);

/// A command to measure.
pub struct Subject {
    pub label: String,
    pub command: Command,
    /// The file or folder that it writes.
    pub output: Option<PathBuf>,
}

/// What one run cost.
pub struct Sample {
    /// From the start of the command to its end.
    pub seconds: f64,
    /// One step of the app's loop, by its own clock, where it prints that.
    pub step: Option<f64>,
    /// The most that its processes held together, in bytes.
    pub memory: u64,
    /// The bytes of its output.
    pub size: Option<u64>,
}

impl Subject {
    pub fn run(&mut self) -> Result<Sample> {
        self.output.as_deref().map(remove).transpose()?;
        let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
        self.command.stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        let (running, ended) = mpsc::channel::<()>();
        let began = Instant::now();
        let mut child = self.command.spawn().with_context(|| format!("cannot run {:?}", self.command.get_program()))?;
        let id = child.id();
        let watcher = thread::spawn(move || {
            let mut peak = 0;
            while ended.recv_timeout(MEMORY_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                peak = memory_of_family(id).max(peak);
            }
            peak
        });
        let status = child.wait()?;
        let seconds = began.elapsed().as_secs_f64();
        drop(running);
        let (stdout, stderr) = (text_of(stdout)?, text_of(stderr)?);
        ensure!(status.success(), "{:?}: {status}\n{stdout}{stderr}", self.command);
        let size_of = |path: &Path| files(path)?.iter().map(|file| Ok(file.metadata()?.len())).sum::<io::Result<_>>();
        Ok(Sample {
            seconds,
            step: stdout.lines().last().and_then(|line| line.parse().ok()),
            memory: watcher.join().expect("the watcher does not panic"),
            size: self.output.as_deref().map(size_of).transpose().context("it wrote nothing")?,
        })
    }
}

fn text_of(mut file: File) -> io::Result<String> {
    file.rewind()?;
    io::read_to_string(file)
}

/// The resident memory of a process and its descendants, but for mapped files, which the system can drop. What two of
/// them share counts twice.
fn memory_of_family(root: u32) -> u64 {
    let names = fs::read_dir("/proc").into_iter().flatten().flatten().map(|entry| entry.file_name());
    // Ids mostly rise, so the few above the root's are the only ones worth opening.
    let mut later: Vec<u32> = names.filter_map(|name| name.to_str()?.parse().ok()).filter(|id| *id >= root).collect();
    later.sort_unstable();
    let (mut family, mut total) = (Vec::new(), 0);
    for id in later {
        let status = fs::read_to_string(format!("/proc/{id}/status")).unwrap_or_default();
        let field = |name| {
            let value = status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next());
            value.and_then(|value| value.parse::<u64>().ok()).unwrap_or(0)
        };
        if id == root || family.contains(&field("PPid:")) {
            family.push(id.into());
            total += field("VmRSS:").saturating_sub(field("RssFile:")) << 10;
        }
    }
    total
}

/// The file itself, or all beneath the folder.
fn files(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut found = Vec::new();
    for entry in fs::read_dir(path)? {
        found.extend(files(&entry?.path())?);
    }
    found.sort();
    Ok(found)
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
