//! `clreplay view-job`: what the viewer runs in a process of its own, so that it can be cancelled at any moment.

use crate::exit::Exit;
use crate::run_flags::Running;
use crate::{finding, open, output, progress};
use clreplay_format::{CallIndex, Trace};
use clreplay_inspect::{describe, run};
use clreplay_replay::{Finding, Runner, SeenIn, Settings, Verdict};
use serde_json::json;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Seek};
use std::path::{Path, PathBuf};

#[derive(clap::Subcommand)]
pub enum Job {
    /// Record the memory that a `host` or `sampled` trace lacks at a call
    Compute(Args),
    /// Run one call again, and record what it leaves
    Rerun(Args),
    /// Any public subcommand
    #[command(external_subcommand)]
    Subcommand(Vec<OsString>),
}

#[derive(clap::Args)]
pub struct Args {
    trace: PathBuf,
    #[arg(long)]
    call: u64,
    /// Where to write this device's recording
    #[arg(long)]
    actual: PathBuf,
    #[arg(long, requires = "expected")]
    reference: Option<String>,
    /// Where to write the reference's recording
    #[arg(long)]
    expected: Option<PathBuf>,
    #[command(flatten)]
    running: Running,
}

pub fn run(job: Job, run_words: fn(&[OsString]) -> Exit) -> anyhow::Result<Exit> {
    progress::write_for_viewer();
    let (args, work): (_, fn(_, _, _) -> _) = match &job {
        Job::Compute(args) => (args, compute),
        Job::Rerun(args) => (args, rerun),
        Job::Subcommand(words) => return Ok(run_words(words)),
    };
    let trace = open::verified(&args.trace)?;
    let result = work(args, &trace, args.running.runner(&trace)?)?;
    crate::hosts::check()?;
    output::json(&mut io::stdout(), &result).map(|()| Exit::CLEAN)
}

fn compute(args: &Args, trace: &Trace, runner: Runner) -> anyhow::Result<serde_json::Value> {
    let bar = progress::bar("compute", trace.summary().calls);
    let (recording, stop) = run::rerecord_for(trace, &runner, CallIndex(args.call), &mut progress::watcher(&bar))?;
    save(&recording, &args.actual)?;
    if let Some(stop) = stop.filter(|finding| finding.call.0 < args.call) {
        let headline = finding::headline(&stop, trace.summary().launches);
        anyhow::bail!("the replay stops before call {} on this device: {headline}", args.call);
    }
    let device = describe::device(&runner.target.device);
    Ok(json!({"device": device, "actual_call": args.call, "is_whole": !trace.selection().is_sampled}))
}

fn rerun(args: &Args, trace: &Trace, runner: Runner) -> anyhow::Result<serde_json::Value> {
    let reference = args.reference.as_ref().map(|wanted| args.running.other_runner(wanted, &runner)).transpose()?;
    let bar = progress::bar("rerun", 0);
    let rerun = |runner: &Runner, reference: Option<&Runner>| {
        run::rerun(trace, CallIndex(args.call), runner, reference, &mut progress::watcher(&bar))
    };
    bar.set_message("running the call");
    let found = rerun(&runner, reference.as_ref())?;
    if let Some(((recording, _), path)) = found.expected.as_ref().zip(args.expected.as_ref()) {
        save(recording, path)?;
    }
    found.actual.iter().try_for_each(|(recording, _)| save(recording, &args.actual))?;

    // A call that works says something of the user's changes only if it goes wrong without them.
    let is_changed = !runner.settings.edits.is_empty() || !runner.settings.build_options.is_empty();
    let mut unchanged_verdict = None;
    if is_changed && verdict_here(&found.outcome) == Verdict::Same {
        bar.set_message("running the call without your changes");
        let (runner, reference) = (without_changes(&runner), reference.as_ref().map(without_changes));
        let mut verdict = verdict_here(&rerun(&runner, reference.as_ref())?.outcome);
        // What crashes here may have stopped the reference too, before this device had its turn.
        if verdict == Verdict::Incomplete && reference.is_some() {
            verdict = verdict_here(&rerun(&runner, None)?.outcome);
        }
        unchanged_verdict = Some(verdict);
    }
    Ok(json!({
        "outcome": found.outcome,
        "inputs": found.inputs,
        "runs": found.runs,
        "expected_call": found.expected.map(|(_, call)| call),
        "actual_call": found.actual.map(|(_, call)| call),
        "differing": found.differing,
        "unchanged_verdict": unchanged_verdict,
    }))
}

/// The verdict, apart from a failure that only the recording has.
fn verdict_here(outcome: &run::RunOutcome) -> Verdict {
    let is_past = |finding: &Finding| finding.seen_in == Some(SeenIn::Recording);
    match outcome.findings.iter().find(|finding| !is_past(finding)) {
        Some(finding) => finding.verdict,
        None if outcome.findings.is_empty() => outcome.verdict,
        None => Verdict::Same,
    }
}

fn without_changes(runner: &Runner) -> Runner {
    let mut runner = runner.clone();
    runner.settings = Settings { edits: Vec::new(), build_options: Default::default(), ..runner.settings };
    runner
}

fn save(trace: &Trace, path: &Path) -> io::Result<()> {
    let mut file = trace.file();
    file.rewind()?;
    io::copy(&mut file, &mut File::create(path)?).map(drop)
}
