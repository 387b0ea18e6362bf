//! Starts jobs, and keeps them with their files.

use super::process::{self, Progress};
use super::request::{ACTUAL, EXPECTED, JobRequest, SOURCES, Work};
use crate::cache::lock;
use crate::commands::Commands;
use crate::edits::{EditedFiles, Edits};
use crate::request::Cancellation;
use anyhow::{Context, bail, ensure};
use clreplay_compare::Difference;
use clreplay_format::{CallIndex, Trace};
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::mem::discriminant;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant, SystemTime};
use tempfile::TempDir;

/// How many jobs may run at once, and how many of each kind are kept with their files.
const MAX_RUNNING: usize = 4;
const MAX_KEPT: usize = 20;

pub struct Job {
    id: u64,
    request: JobRequest,
    /// The user's edits when it began, if it was to build whichever there were.
    edits: Option<EditedFiles>,
    folder: TempDir,
    started: Instant,
    cancellation: Cancellation,
    progress: Mutex<Progress>,
    /// Its result or its error, with how long it took.
    end: OnceLock<(Result<Value, String>, Duration)>,
}

pub struct Jobs {
    trace: PathBuf,
    /// The size and time of that file when it was opened. Jobs open it again.
    stamp: (u64, SystemTime),
    all: Mutex<BTreeMap<u64, Arc<Job>>>,
}

/// What a job has recorded on a device.
pub struct Recordings {
    pub is_rerun: bool,
    /// The reference device's, with the number that the call has there.
    pub expected: Option<(Arc<Trace>, CallIndex)>,
    /// This device's, likewise.
    pub actual: (Arc<Trace>, CallIndex),
    pub differences: Vec<Difference>,
}

fn stamp(path: &Path) -> io::Result<(u64, SystemTime)> {
    fs::metadata(path).and_then(|file| Ok((file.len(), file.modified()?)))
}

impl Jobs {
    pub fn new(trace: &Path) -> io::Result<Self> {
        Ok(Self { trace: std::path::absolute(trace)?, stamp: stamp(trace)?, all: Mutex::default() })
    }

    pub fn get(&self, id: u64) -> anyhow::Result<Arc<Job>> {
        lock(&self.all).get(&id).cloned().with_context(|| format!("run {id} is no longer kept; start it again"))
    }

    pub fn start(&self, mut request: JobRequest, current: &Edits) -> anyhow::Result<Arc<Job>> {
        let is_same_file = stamp(&self.trace).is_ok_and(|stamp| stamp == self.stamp);
        ensure!(
            is_same_file,
            "the trace's file has been changed or moved since it was opened; start `clreplay view` again"
        );
        let edits = request.edited.then(|| current.all());
        request.edited = edits.as_ref().is_some_and(|edits| !edits.is_empty());
        let mut all = lock(&self.all);
        // A double click, or a key that is held, starts one run.
        if let Some(same) = all.values().find(|job| job.is_running() && job.request == request && job.edits == edits) {
            return Ok(same.clone());
        }
        let running = all.values().filter(|job| job.is_running()).count();
        ensure!(running < MAX_RUNNING, "{running} runs are under way; wait for one, or cancel it under Run");
        let is_alike =
            |job: &&Arc<Job>| job.end.get().is_some() && discriminant(&job.request.work) == discriminant(&request.work);
        let oldest = all.values().rev().filter(is_alike).nth(MAX_KEPT - 1).map(|job| job.id);
        let id = all.keys().last().map_or(1, |last| last + 1);
        let (cancellation, progress, end) = Default::default();
        let folder = folder_with(edits.as_ref()).context("cannot write to a temporary folder")?;
        let job = Arc::new(Job { id, request, edits, folder, started: Instant::now(), cancellation, progress, end });
        let (own, arguments) = (job.clone(), job.request.arguments(&self.trace, job.folder.path()));
        std::thread::Builder::new().spawn(move || {
            let result = process::run(&arguments, own.folder.path(), &own.progress, &own.cancellation);
            own.end.get_or_init(|| (result.map_err(|error| format!("{error:#}")), own.started.elapsed()));
        })?;
        all.retain(|id, _| Some(*id) != oldest);
        Ok(all.entry(id).or_insert(job).clone())
    }

    pub fn newest_first(&self) -> Vec<Arc<Job>> {
        lock(&self.all).values().rev().cloned().collect()
    }

    /// Cancels them, and deletes their files.
    pub fn end_all(&self) {
        let all = std::mem::take(&mut *lock(&self.all));
        all.values().for_each(|job| job.cancellation.cancel());
        for job in all.values() {
            job.end.wait();
            _ = fs::remove_dir_all(job.folder.path());
        }
    }

    /// What a job has recorded of this call.
    pub fn recordings(&self, id: u64, call: CallIndex) -> anyhow::Result<Recordings> {
        let job = self.get(id)?;
        let Some((Ok(result), _)) = job.end.get() else { bail!("run {id} has no result") };
        let actual_call = result["actual_call"].as_u64().with_context(|| format!("run {id} has left no values"))?;
        let open = |name| Trace::open(&job.folder.path().join(name)).map(Arc::new);
        let is_rerun = matches!(job.request.work, Work::Rerun { .. });
        // Of a sampled trace, only the one call is recorded.
        let is_whole = !is_rerun && result["is_whole"] == true;
        let is_its_call =
            matches!(job.request.work, Work::Rerun { call: own } | Work::Compute { call: own } if own == call.0);
        ensure!(is_whole || is_its_call, "run {id} has no values for call {call}");
        Ok(Recordings {
            is_rerun,
            expected: result["expected_call"]
                .as_u64()
                .map(|call| open(EXPECTED).map(|it| (it, CallIndex(call))))
                .transpose()?,
            actual: (open(ACTUAL)?, if is_whole { call } else { CallIndex(actual_call) }),
            differences: Vec::deserialize(&result["outcome"]["differences"]).unwrap_or_default(),
        })
    }
}

impl Job {
    pub fn cancel(&self) {
        if self.end.get().is_none() {
            self.cancellation.cancel();
        }
    }

    /// One of the files that it has written.
    pub fn open(&self, name: &str) -> io::Result<File> {
        File::open(self.folder.path().join(name))
    }

    fn is_running(&self) -> bool {
        self.end.get().is_none() && !self.cancellation.is_cancelled()
    }

    pub fn result(&self) -> Option<&Value> {
        self.end.get()?.0.as_ref().ok()
    }

    /// All but its result.
    pub fn describe(&self, commands: &Commands, current: &Edits) -> Value {
        let (state, error) = match self.end.get() {
            None => ("running", None),
            Some((Ok(_), _)) => ("done", None),
            Some(_) if self.cancellation.is_cancelled() => ("cancelled", None),
            Some((Err(error), _)) => ("failed", Some(error)),
        };
        let verdict = |result: &Value| [&result["verdict"], &result["outcome"]["verdict"]].map(Value::clone);
        json!({
            "id": self.id, "request": self.request, "state": state, "error": error,
            "edited": Vec::from_iter(self.edits.iter().flatten().map(|(_, file)| &file.title)),
            "is_outdated": self.edits.as_ref().is_some_and(|edits| !current.are(edits)),
            "verdict": self.result().and_then(|result| verdict(result).into_iter().find(Value::is_string)),
            "seconds": self.end.get().map_or_else(|| self.started.elapsed(), |(_, took)| *took).as_secs_f64(),
            "progress": *lock(&self.progress),
            "commands": self.request.commands(commands, self.result()),
        })
    }
}

fn folder_with(edits: Option<&EditedFiles>) -> io::Result<TempDir> {
    let folder = crate::platform::private_folder("clreplay-view-")?;
    for (path, file) in edits.into_iter().flatten() {
        let path = folder.path().join(SOURCES).join(path);
        path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&path, &file.text))?;
    }
    Ok(folder)
}
