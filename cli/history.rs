//! `clreplay history`: lists the commands that changed one value.

use crate::exit::Exit;
use crate::run_flags::Running;
use crate::{extract, finding, message, open, output};
use clreplay_format::{CallIndex, Contents, ObjectId, Text};
use clreplay_inspect::extract::CallState;
use clreplay_inspect::history::{Change, History, Scalar, ValueIndex, history, object_history};
use clreplay_replay::compare::Number;
use std::io::{self, Write};
use std::path::PathBuf;

/// How many changes are printed, unless JSON is asked for.
const SHOWN: usize = 40;

#[derive(clap::Args)]
pub struct Args {
    /// The trace
    trace: PathBuf,
    /// The launch's call number, as `dump` and `bisect` show it; with --object, that of any call
    #[arg(long, value_name = "N")]
    call: u64,
    /// The kernel's argument that holds the value
    #[arg(long, value_name = "INDEX|NAME", required_unless_present = "object")]
    arg: Option<String>,
    /// In place of an argument: the buffer, image or allocation that holds it, by its name in `dump`
    #[arg(long, value_name = "NAME", value_parser = extract::object, conflicts_with = "arg", requires = "scalar")]
    object: Option<ObjectId>,
    /// The value's index, as a finding gives it
    #[arg(long, value_name = "I")]
    index: u64,
    /// The value's type, such as float, whatever the kernel declares
    #[arg(long = "type", value_name = "TYPE", value_parser = scalar)]
    scalar: Option<Scalar>,
    /// Run at most this many launches again, the newest first, to find the work-item and the line; 0 needs no device
    #[arg(long, value_name = "N", default_value_t = 8)]
    reruns: usize,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    running: Running,
}

pub fn scalar(name: &str) -> Result<Scalar, &'static str> {
    let scalar = Scalar::parse_vector(name.as_bytes()).filter(|(_, lanes)| *lanes == 1);
    Ok(scalar.ok_or("give a scalar type of OpenCL C, such as uchar, int or float")?.0)
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let trace = open::verified(&args.trace)?;
    let runner = match (args.reruns > 0).then(|| args.running.runner(&trace)).transpose() {
        Err(error) if !args.running.names_a_device() && args.running.devices().is_err() => {
            let why = error.to_string();
            message::say(format_args!("work-items and lines are left out: {}", why.lines().next().unwrap_or_default()));
            None
        }
        runner => runner?,
    };
    let (call, index, scalar) = (CallIndex(args.call), args.index, args.scalar);
    let found = match args.object.zip(scalar) {
        Some((object, scalar)) => {
            let memory = CallState::at(&trace, call)?.object_memory(object)?;
            object_history(&trace, call, (&memory, index, scalar), runner.as_ref(), args.reruns)?
        }
        None => {
            let value = ValueIndex { arg: args.arg.as_deref().unwrap_or_default(), index, scalar };
            history(&trace, call, value, runner.as_ref(), args.reruns)?
        }
    };
    crate::hosts::check()?;
    if let Some(runner) = runner.filter(|_| trace.summary().origin.contents != Contents::Full) {
        let device = &runner.target.device;
        message::say(format_args!("the trace lacks what kernels wrote, so these values are from a run on {device}"));
    }
    let out = &mut io::stdout().lock();
    if args.json {
        let mut line = args.running.with_device_fields(&found, &trace);
        line["arg"] = args.object.is_none().then_some(found.arg).into();
        output::json(out, &line)?
    } else {
        print(out, &found, args.call)?
    }
    Ok(trace.exit())
}

fn print(out: &mut impl Write, found: &History, last: u64) -> io::Result<()> {
    let History { label, index, scalar, changes, notes, .. } = found;
    let count = output::counted(changes.len() as u64, "change");
    writeln!(out, "{label}, index {index} ({scalar}): {count} up to call {last}")?;
    for change in changes.iter().take(SHOWN) {
        print_change(out, change)?;
        for note in notes.iter().filter(|note| note.call == Some(change.call) && change.by_command) {
            writeln!(out, "      {}", Text::from(&note.reason[..]))?;
        }
    }
    if changes.len() > SHOWN {
        writeln!(out, "  … and {} older; --json lists all", changes.len() - SHOWN)?;
    }
    Ok(())
}

fn print_change(out: &mut impl Write, change: &Change) -> io::Result<()> {
    let shown = |value: Option<Number>| value.map_or("unknown".into(), |value| value.to_string());
    let call = finding::named(change.call, change.function, change.kernel.as_deref());
    let who = if change.by_command { call } else { format!("without a command, before {call}") };
    writeln!(out, "  {who}: {} -> {}", shown(change.before), shown(change.after))?;
    if let Change { work_item: Some([x, y, z]), line: Some(line), file: Some(file), source: Some(source), .. } = change
    {
        let (file, source) = (Text::from(&file[..]), Text::from(source.trim()));
        writeln!(out, "      work-item ({x},{y},{z}) at {file}:{line}: {source}")?;
    }
    Ok(())
}
