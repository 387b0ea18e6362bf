//! `clreplay reduce`: finds the smallest trace that fails the same way.

use crate::exit::Exit;
use crate::output::{self, counted, quoted};
use crate::run_flags::{self, Running};
use crate::{finding, majority, next_step, open, progress, save};
use anyhow::Context;
use clreplay_inspect::NextStep;
use clreplay_inspect::reduce::{Plan, Size, reduce};
use serde_json::json;
use std::io::{self, Seek, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

#[derive(clap::Args)]
pub struct Args {
    /// The trace, which is never changed
    trace: PathBuf,
    /// The trace to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// A device that runs the trace correctly. It lets a kernel with wrong results be reduced, and must still build the
    /// reduced source. Without one, a build with optimisation off stands in where it can. `majority` picks a device as
    /// `matrix` does
    #[arg(long, value_name = "DEVICE")]
    reference: Option<String>,
    /// Stop after this long, with the best trace so far, as Ctrl-C does
    #[arg(long, value_name = "SECONDS", default_value = "600", value_parser = run_flags::seconds)]
    budget: Duration,
    /// Reduce the source further with C-Vise, which parses it outside the sandbox
    #[arg(long)]
    cvise: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    running: Running,
}

fn describe(size: Size) -> String {
    let Size { calls, launches, lines, bytes } = size;
    let counts = [counted(calls, "call"), counted(launches, "launch"), counted(lines, "line")].join(", ");
    format!("{counts} of source, {}", output::size(bytes))
}

pub fn run(mut args: Args) -> anyhow::Result<Exit> {
    anyhow::ensure!(
        !args.cvise || crate::platform::HAS_GDB_AND_CVISE,
        "--cvise works only on Linux; leave it out, or copy the trace to Linux"
    );
    let trace = open::verified(&args.trace)?;
    let output = save::OutputFile::beside(&args.output, &[&args.trace])?;
    args.running.comparing.warn_of_unmatched(&trace);
    majority::resolve(&mut args.reference, &mut args.running, &trace, None)?;
    let runner = args.running.runner(&trace)?;
    let reference = args.reference.as_ref().map(|wanted| args.running.other_runner(wanted, &runner)).transpose()?;
    let plan = Plan { rig: &runner, reference: reference.as_ref(), budget: args.budget, cvise: args.cvise };

    let (bar, started) = (progress::bar("reduce", args.budget.as_secs()), Instant::now());
    bar.set_message("finding the failure");
    bar.enable_steady_tick(Duration::from_millis(500));
    let reduced = reduce(&trace, plan, &mut |now| {
        bar.set_position(started.elapsed().as_secs());
        bar.set_message(format!("{}, try {}: {}", now.stage, now.tried, describe(now.best)));
    })?;
    drop(bar);
    crate::hosts::check()?;
    let mut file = reduced.trace.file();
    file.rewind()
        .and_then(|()| io::copy(&mut file, &mut output.file()?))
        .with_context(|| save::cannot_write(&args.output))?;
    output.commit()?;

    let (before, after, mut out) = (Size::of(&trace), Size::of(&reduced.trace), io::stdout().lock());
    if args.json {
        let line = json!({
            "output": args.output.to_string_lossy(), "finding": reduced.finding, "before": before, "after": after,
            "tried": reduced.tried, "finished": reduced.finished, "notes": reduced.notes,
            "note_codes": reduced.note_codes,
        });
        return output::json(&mut out, &args.running.with_device_fields(line, &trace)).map(|()| Exit::CLEAN);
    }
    writeln!(out, "wrote {}: {}", quoted(&args.output), describe(after))?;
    writeln!(out, "  from {}, after trying {}", describe(before), counted(reduced.tried, "candidate"))?;
    let kept = &reduced.finding;
    if kept.verdict.is_finding() {
        writeln!(out, "  {}", finding::headline(kept, after.launches))?;
    } else {
        writeln!(out, "  {}", finding::named(kept.call, &kept.function, kept.kernel.as_deref()))?;
    }
    reduced.notes.iter().try_for_each(|note| writeln!(out, "  note: {}", finding::shown(note)))?;
    let flags = args.running.flags(&runner) + &next_step::reference_flag(args.reference.as_deref());
    next_step::write(&mut out, NextStep::Report, &args.output, &flags)?;
    Ok(Exit::CLEAN)
}
