//! `clreplay trim`: cuts a trace down to one call or a range of them.

use crate::exit::Exit;
use crate::{open, output, range, save};
use anyhow::Context;
use clreplay_format::CallIndex;
use clreplay_inspect::trim;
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
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let trace = open::trace(&args.trace)?;
    let output = save::Output::beside(&args.output, &[&args.trace])?;
    let (first, last) = match &args.calls {
        Some(range) => (range.start().0, range.end().0),
        None => (args.call.unwrap_or_default(), args.call.unwrap_or_default()),
    };
    let last = last.min(trace.summary().calls.saturating_sub(1)).max(first);
    let chosen = (first..=last).map(CallIndex).collect();
    let which = if first == last { format!("call {first}") } else { format!("calls {first}-{last}") };

    let trimmed = trim::trim(&trace, &chosen)?;
    let written = trimmed.write(&trace, output.file()?, &format!("trimmed to {which}"));
    let summary = written.with_context(|| save::cannot_write(&args.output))?;
    let size = output.file()?.metadata()?.len();
    output.commit()?;

    let mut out = io::stdout().lock();
    let ends = trimmed.chosen.first().zip(trimmed.chosen.last());
    let (new_first, new_last) = ends.map_or((0, 0), |(first, last)| (*first, *last));
    if args.json {
        let (calls, launches, file) = (summary.calls, summary.launches, args.output.to_string_lossy());
        let line = json!({"output": file, "calls": calls, "launches": launches, "bytes": size, "call": new_first, "last_call": new_last});
        output::json(&mut out, &line)?;
        return Ok(Exit::CLEAN);
    }
    let (calls, launches) = (output::counted(summary.calls, "call"), output::counted(summary.launches, "launch"));
    writeln!(out, "wrote {}: {calls}, {launches}, {}", args.output.display(), indicatif::HumanBytes(size))?;
    if first == last {
        writeln!(out, "{which} is call {new_last} there")?;
    } else {
        writeln!(out, "{which} lie between calls {new_first} and {new_last} there")?;
    }
    Ok(Exit::CLEAN)
}
