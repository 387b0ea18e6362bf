//! `clreplay trim`: cuts a trace down to one call or a range of them.

use crate::exit::Exit;
use crate::run_flags::Running;
use crate::{finding, message, open, output, progress, range, save};
use anyhow::Context;
use clreplay_format::{CallIndex, Trace};
use clreplay_inspect::{run, trim};
use serde_json::json;
use std::io::{self, Write};
use std::ops::RangeInclusive;
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("which").required(true).args(["call", "calls"])))]
pub struct Args {
    /// The trace
    trace: PathBuf,
    /// The call to keep: a launch, a build or any other
    #[arg(long, value_name = "N")]
    call: Option<u64>,
    /// The calls to keep, both ends included: 10-20, 10- or -20
    #[arg(long, value_name = "A-B", value_parser = range::calls, allow_hyphen_values = true)]
    calls: Option<RangeInclusive<CallIndex>>,
    /// The trace to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    running: Running,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let trace = open::trace(&args.trace)?;
    let output = save::OutputFile::beside(&args.output, &[&args.trace])?;
    let (first, last) = match &args.calls {
        Some(range) => (range.start().0, range.end().0),
        None => (args.call.unwrap_or_default(), args.call.unwrap_or_default()),
    };
    let last = last.min(trace.summary().calls.saturating_sub(1)).max(first);
    let chosen = (first..=last).map(CallIndex).collect();
    let which = if first == last { format!("call {first}") } else { format!("calls {first}-{last}") };

    let (mut trimmed, full) = match trim::trim_for_stray_writes(&trace, &chosen) {
        Err(trim::Error::NoContents(_)) => {
            let full = make_full(&trace, &args.running, CallIndex(first)..=CallIndex(last))?;
            (trim::trim_for_stray_writes(&full, &chosen)?, Some(full))
        }
        trimmed => (trimmed?, None),
    };
    if let Some(launch) = trimmed.launch_without_inputs() {
        let runner = args.running.runner(&trace)?;
        let device = &runner.target.device;
        message::say(format_args!("call {launch} is not among the samples, so its inputs come from a run on {device}"));
        if !trimmed.add_inputs(&trace, &runner, &mut progress::watcher(&progress::bar("trim", launch.0)))? {
            message::warn("that run gave none, so the launch has only the inputs that the trace holds");
        }
    }
    crate::hosts::check()?;
    let written = trimmed.write(full.as_ref().unwrap_or(&trace), output.file()?, &format!("trimmed to {which}"));
    let summary = written.with_context(|| save::cannot_write(&args.output))?;
    let size = output.size()?;
    output.commit()?;
    summary.limitations.iter().for_each(|limitation| message::warn(&limitation.message));

    let mut out = io::stdout().lock();
    let ends = trimmed.chosen.first().zip(trimmed.chosen.last());
    let (new_first, new_last) = ends.map_or((0, 0), |(first, last)| (*first, *last));
    if args.json {
        let line = json!({
            "output": args.output.to_string_lossy(), "calls": summary.calls, "launches": summary.launches,
            "bytes": size, "call": new_first, "last_call": new_last,
        });
        output::json(&mut out, &args.running.with_device_fields(line, &trace))?;
        return Ok(Exit::CLEAN);
    }
    let (calls, launches) = (output::counted(summary.calls, "call"), output::counted(summary.launches, "launch"));
    writeln!(out, "wrote {}: {calls}, {launches}, {}", output::quoted(&args.output), output::size(size))?;
    if first == last {
        writeln!(out, "{which} is call {new_last} in the new trace")?;
    } else {
        writeln!(out, "{which} lie between calls {new_first} and {new_last} in the new trace")?;
    }
    Ok(Exit::CLEAN)
}

/// Records the memory before and after each command of a `host` trace, on a device, at least for the `chosen` calls.
fn make_full(trace: &Trace, running: &Running, chosen: RangeInclusive<CallIndex>) -> anyhow::Result<Trace> {
    let needed = *chosen.end();
    let runner = running.runner(trace)?;
    let why = if trace.selection().is_sampled {
        "the samples do not cover these calls, so the trace"
    } else {
        "this is a `host` trace, so it"
    };
    message::say(format_args!(
        "{why} is run on {} first; the trimmed trace holds that device's results",
        runner.target.device
    ));
    let bar = progress::bar("trim", trace.summary().calls);
    let watcher = &mut progress::watcher(&bar);
    let (full, stopped) = match *chosen.start() == needed {
        true => run::rerecord_for(trace, &runner, needed, watcher)?,
        false => run::rerecord(trace, &runner, watcher)?,
    };
    if let Some(stop) = stopped.filter(|finding| finding.call < needed) {
        let headline = finding::headline(&stop, trace.summary().launches);
        anyhow::bail!("the replay stops before call {needed} on this device: {headline}");
    }
    Ok(full)
}
