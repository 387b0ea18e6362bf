//! Runs one job's process, and follows what it says.

use crate::cache::lock;
use crate::request::Cancellation;
use anyhow::{Context, bail};
use clreplay_format::Ending;
use clreplay_model::readable_kernel_name;
use clreplay_replay::{end_group, signal_of, start_group};
use serde::Serialize;
use serde_json::Value;
use std::collections::VecDeque;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::Mutex;
use std::time::Duration;

/// On a job's standard error, this begins a line of progress: the steps done, all steps, and a message. What a driver says
/// is escaped, so it cannot pass for one.
pub const PROGRESS_MARK: char = '\x1e';

/// How many of a job's latest messages are kept, and the size of its largest result.
const MAX_MESSAGES: usize = 40;
const MAX_RESULT: u64 = 64 << 20;

#[derive(Clone, Default, Serialize)]
pub struct Progress {
    done: u64,
    total: u64,
    stage: String,
    messages: VecDeque<String>,
}

impl Progress {
    fn add(&mut self, line: &str) {
        let Some(progress) = line.strip_prefix(PROGRESS_MARK) else {
            self.messages.push_back(line.strip_prefix("clreplay: ").unwrap_or(line).into());
            self.messages.drain(..self.messages.len().saturating_sub(MAX_MESSAGES));
            return;
        };
        let mut parts = progress.splitn(3, ' ');
        [self.done, self.total] = [(); 2].map(|()| parts.next().and_then(|it| it.parse().ok()).unwrap_or(0));
        self.stage = parts.next().unwrap_or_default().into();
    }
}

/// Runs this executable, and gives the JSON that it printed. Its temporary files go into `folder`, so that they can be
/// deleted however it ends.
pub fn run(
    arguments: &[OsString],
    folder: &Path,
    progress: &Mutex<Progress>,
    stop: &Cancellation,
) -> anyhow::Result<Value> {
    let (temporary, output, errors) = (tempfile::tempdir_in(folder)?, folder.join("stdout"), folder.join("stderr"));
    let mut command = Command::new(std::env::current_exe()?);
    command.args(arguments).envs(["TMPDIR", "TMP", "TEMP"].map(|name| (name, temporary.path())));
    command.stdin(Stdio::null()).stdout(File::create(&output)?).stderr(File::create(&errors)?);
    let mut said = Lines { reader: BufReader::new(File::open(&errors)?), line: Vec::new() };
    let mut child = start_group(&mut command).context("cannot start clreplay")?;
    let mut wait = || loop {
        let status = child.try_wait()?;
        said.read(progress)?;
        stop.check()?;
        match status {
            Some(status) => return anyhow::Ok(status),
            None => std::thread::sleep(Duration::from_millis(20)),
        }
    };
    let status = wait();
    end_group(&mut child);
    result(status?, &output, progress)
}

/// Reads a file that is still being written.
struct Lines {
    reader: BufReader<File>,
    /// The start of a line whose end has not been written.
    line: Vec<u8>,
}

impl Lines {
    fn read(&mut self, progress: &Mutex<Progress>) -> io::Result<()> {
        while self.reader.read_until(b'\n', &mut self.line)? > 0 && self.line.ends_with(b"\n") {
            lock(progress).add(String::from_utf8_lossy(&self.line).trim_end());
            self.line.clear();
        }
        Ok(())
    }
}

fn result(status: ExitStatus, output: &Path, progress: &Mutex<Progress>) -> anyhow::Result<Value> {
    if let Some(ending) = signal_of(status).map(Ending::Signal) {
        let name = ending.name().map(|name| format!(" ({name})")).unwrap_or_default();
        bail!("clreplay's process for this job ended with {ending}{name}");
    }
    anyhow::ensure!(fs::metadata(output)?.len() <= MAX_RESULT, "the result is too large for a page; run the command");
    match serde_json::from_slice::<Value>(&fs::read(output)?) {
        Ok(result) if !result["error"].is_string() => Ok(with_readable_kernels(result)),
        _ => match Vec::from(std::mem::take(&mut lock(progress).messages)).join("\n") {
            said if said.is_empty() => bail!("clreplay's process for this job ended without a result: {status}"),
            said => bail!(said),
        },
    }
}

/// The commands' JSON has kernels' names as they were recorded, which may be mangled.
fn with_readable_kernels(mut value: Value) -> Value {
    let parts: Vec<_> = match &mut value {
        Value::Array(items) => items.iter_mut().map(|item| (false, item)).collect(),
        Value::Object(fields) => fields.iter_mut().map(|(name, field)| (name == "kernel", field)).collect(),
        _ => Vec::new(),
    };
    for (is_kernel, part) in parts {
        *part = match part.take() {
            Value::String(name) if is_kernel => readable_kernel_name(&name).into(),
            other => with_readable_kernels(other),
        };
    }
    value
}
