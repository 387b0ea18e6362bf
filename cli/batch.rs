//! Runs `replay` or `bisect` over several traces.

use crate::exit::Exit;
use crate::junit::{JunitFile, TestCase};
use crate::platform::shell;
use crate::run_flags::Running;
use crate::shard::Shard;
use crate::{message, next_step, open, output, progress, verdict};
use clreplay_format::Trace;
use clreplay_inspect::run::{RunOutcome, Watcher};
use clreplay_inspect::{NextStep, doctor};
use clreplay_model::recorded_device;
use clreplay_replay::{Problem, Runner};
use indicatif::ProgressBar;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::io::Write;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError, mpsc};
use std::time::{Duration, Instant};

#[derive(clap::Args)]
pub struct Batch {
    /// The traces
    #[arg(required = true, value_name = "TRACE")]
    traces: Vec<PathBuf>,
    /// Run this many traces at a time; results still come in the order of the arguments
    #[arg(short, long, value_name = "N", default_value = "1")]
    jobs: NonZero<usize>,
    /// Run only the Kth of N parts of the traces, from 1. The parts cost about the same, and are the same on any machine
    #[arg(long, value_name = "K/N")]
    shard: Option<Shard>,
    /// Also write the results to this file as JUnit XML, one test case for each trace
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Print JSON, one object for each trace
    #[arg(long)]
    json: bool,
}

type TraceCommand<'a> = &'a (dyn Fn(&Trace, &Runner, Watcher) -> anyhow::Result<RunOutcome> + Sync);

/// What came of one trace: its outcome with the text that tells it, or why there is none.
type TraceResult = anyhow::Result<(RunOutcome, String)>;

#[derive(serde::Serialize)]
struct OutcomeLine<'a> {
    trace: std::borrow::Cow<'a, str>,
    #[serde(flatten)]
    outcome: &'a RunOutcome,
}

impl Batch {
    pub fn expand_wildcards(&mut self) {
        self.traces = shell::expanded(&self.traces);
    }

    /// `reference` is the device that `verify` compares with, as the user named it.
    pub fn run(
        &self,
        command: &'static str,
        running: &Running,
        reference: Option<&str>,
        verify: TraceCommand,
    ) -> anyhow::Result<Exit> {
        let listed: Vec<_> = self.traces.iter().map(PathBuf::as_path).collect();
        let junit = self.junit.as_deref().map(|path| JunitFile::create(path, &listed)).transpose()?;
        let inputs = self.shard.map_or(listed.clone(), |shard| shard.select(&listed));
        let jobs = self.jobs.get().min(inputs.len());
        let all = (jobs > 1).then(|| progress::bar(command, inputs.len() as u64));
        let (mut highest, mut cases) = (Exit::CLEAN, Vec::new());
        let recorded_devices = Mutex::new(BTreeMap::new());
        let run_one = |path: &Path| {
            let trace = open::verified(path)?;
            running.comparing.suppressions_file.iter().for_each(|file| file.match_in(&trace));
            let device = recorded_device(trace.summary()).cloned();
            recorded_devices.lock().unwrap_or_else(PoisonError::into_inner).insert(path.to_owned(), device);
            let runner = running.runner(&trace)?;
            if reference.is_none() {
                running.check_driver_is_used(&runner)?;
            }
            // Where several traces run at once, one bar counts them all, and none has its own.
            let bar = if all.is_some() { ProgressBar::hidden() } else { progress::bar(command, trace.summary().calls) };
            let outcome = verify(&trace, &runner, &mut progress::watcher(&bar))?;
            if let Some(finding) = outcome.unhandled()
                && let Some(Problem { subject, message, advice, .. }) = doctor::compiler_shut_out(finding, &runner)?
            {
                anyhow::bail!("{subject} builds no program in the sandbox: {message}\nnext: {advice}");
            }
            crate::hosts::check()?;
            let mut text = Vec::new();
            verdict::write(&mut text, &outcome, &trace)?;
            let (step, reference) = match NextStep::after_run(&outcome, &trace) {
                Some(NextStep::BisectWithReference) => match running.index_of_another_device(&trace, &runner)? {
                    Some(index) => (Some(NextStep::BisectWithReference), Some(index)),
                    None => (Some(NextStep::CaptureFull), None),
                },
                step => (step, reference.map(String::from)),
            };
            let flags = running.flags(&runner) + &next_step::reference_flag(reference.as_deref());
            next_step::write(&mut text, step, path, &flags)?;
            Ok((outcome, String::from_utf8(text)?))
        };
        in_order(&inputs, jobs, run_one, |path, result, time| {
            let exit = result.as_ref().map_or(Exit::TROUBLE, |(outcome, _)| outcome.verdict.into());
            highest = highest.max(exit);
            cases.extend(junit.is_some().then(|| test_case(path, &result, time)));
            all.iter().for_each(|bar| bar.inc(1));
            let recorded = recorded_devices.lock().unwrap_or_else(PoisonError::into_inner).get(path).cloned().flatten();
            let complete = |line| running.with_fields(line, recorded.as_ref());
            all.clone().unwrap_or_else(ProgressBar::hidden).suspend(|| self.print(path, result, complete))
        })?;
        // An entry may be for a trace of another shard.
        let suppressions = running.comparing.suppressions_file.iter().filter(|_| inputs.len() == listed.len());
        suppressions.for_each(|file| file.warn_of_unmatched(inputs.len()));
        junit.map_or(Ok(()), |junit| junit.write(command, &cases))?;
        Ok(highest)
    }

    /// `complete` adds to the JSON how the device was chosen.
    fn print(&self, path: &Path, result: TraceResult, complete: impl Fn(Value) -> Value) -> anyhow::Result<()> {
        let (mut out, trace) = (std::io::stdout().lock(), path.to_string_lossy());
        match result {
            Ok((outcome, _)) if self.json => {
                output::json(&mut out, &complete(json!(OutcomeLine { trace, outcome: &outcome })))
            }
            Ok((_, text)) if self.traces.len() > 1 => Ok(write!(out, "{}:\n{text}", output::quoted(path))?),
            Ok((_, text)) => Ok(write!(out, "{text}")?),
            Err(error) => {
                message::say(format_args!("{error:#}"));
                let line = json!({"trace": trace, "verdict": null, "error": format!("{error:#}")});
                if self.json { output::json(&mut out, &complete(line)) } else { Ok(()) }
            }
        }
    }
}

fn test_case(path: &Path, result: &TraceResult, time: Duration) -> TestCase {
    let result = result.as_ref().map(|(outcome, text)| (outcome, &text[..])).map_err(|error| format!("{error:#}"));
    TestCase::new(&path.to_string_lossy(), result.as_ref().copied().map_err(String::as_str), time)
}

/// Works on several paths at a time, and hands each result over as soon as all before it have been.
fn in_order(
    paths: &[&Path],
    jobs: usize,
    work: impl Fn(&Path) -> TraceResult + Sync,
    mut take: impl FnMut(&Path, TraceResult, Duration) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let (next, (sender, receiver)) = (AtomicUsize::new(0), mpsc::sync_channel(0));
    std::thread::scope(|scope| {
        for sender in vec![sender; jobs] {
            let (next, work) = (&next, &work);
            let run = move || {
                for at in std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)) {
                    let (Some(path), start) = (paths.get(at), Instant::now()) else { break };
                    // Once a result cannot be printed, the receiver is gone and no more work begins.
                    if sender.send((at, (work(path), start.elapsed()))).is_err() {
                        break;
                    }
                }
            };
            // As much stack as the main thread has, since sources are parsed by recursion.
            std::thread::Builder::new().stack_size(8 << 20).spawn_scoped(scope, run)?;
        }
        let (mut early, mut due) = (BTreeMap::new(), 0);
        for (at, timed) in receiver {
            early.insert(at, timed);
            while let Some((result, time)) = early.remove(&due) {
                take(paths[due], result, time)?;
                due += 1;
            }
        }
        Ok(())
    })
}
