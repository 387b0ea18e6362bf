//! `clreplay dump`: prints a trace's calls.

use crate::exit::Exit;
use crate::{message, open, output, range, save};
use anyhow::Context;
use clreplay_format::{Call, CallIndex, DeviceTime, Fact, Kind, Limitation, Text, Trace};
use clreplay_inspect::describe::{self, Describer, Description, DeviceTimes, Printable, Timeline};
use clreplay_model::shown_kernel_name;
use serde_json::{Map, json};
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufWriter, Write};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Args {
    /// The trace
    trace: PathBuf,
    /// Only these calls, both ends included: 10-20, 10- or 10
    #[arg(long, value_name = "A-B", value_parser = range::calls)]
    calls: Option<RangeInclusive<CallIndex>>,
    /// Only the launches of this kernel, each with its arguments
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,
    /// Only calls that failed, never returned, or caused a message from the driver
    #[arg(long)]
    errors: bool,
    /// Show every argument in full, and the memory recorded for each call
    #[arg(short, long)]
    verbose: bool,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
    /// Write the timed calls to FILE as Chrome trace JSON, which Perfetto opens, instead of printing them
    #[arg(long, value_name = "FILE", conflicts_with_all = ["json", "verbose"])]
    timeline: Option<PathBuf>,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let trace = open::trace(&args.trace)?;
    match &args.timeline {
        Some(path) => write_timeline(&trace, &args, path)?,
        None => print_calls(&trace, &args)?,
    }
    Ok(trace.exit())
}

fn write_timeline(trace: &Trace, args: &Args, path: &Path) -> anyhow::Result<()> {
    let output = save::OutputFile::beside(path, &[&args.trace])?;
    let write = || {
        let mut timeline = Timeline::of(BufWriter::new(output.file()?), trace)?;
        // Each command's device times help to place those of the later ones.
        let from = if trace.has_device_times() { CallIndex(0) } else { first_needed(args) };
        select(trace, args, from, |call, is_selected, _| {
            if is_selected {
                timeline.add(call)?
            } else {
                timeline.skip(call)
            }
            Ok(())
        })?;
        anyhow::Ok(timeline.finish()?)
    };
    write().with_context(|| save::cannot_write(path))?;
    output.commit()
}

fn print_calls(trace: &Trace, args: &Args) -> anyhow::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    let mut limitations: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for limitation in &trace.summary().limitations {
        limitations.entry(limitation.call).or_default().push(limitation);
    }
    let device_times = if args.json || args.verbose { DeviceTimes::of(trace) } else { DeviceTimes::default() };
    select(trace, args, first_needed(args), |call, is_selected, describer| {
        if !is_selected {
            return Ok(());
        }
        // `--kernel` hides the calls that set the arguments.
        let arguments = args.kernel.as_ref().and_then(|_| describer.launch_arguments(call));
        let limitations = limitations.remove(&Some(call.index)).unwrap_or_default();
        let (description, device_time) = (describer.describe(call), device_times.get(call.index));
        let listing = CallListing { call, description, arguments, device_time, limitations };
        if args.json { listing.print_json(&mut out) } else { Ok(listing.print(&mut out, args.verbose)?) }
    })?;
    Ok(out.flush()?)
}

/// `--kernel` needs the earlier calls too, since they set the arguments.
fn first_needed(args: &Args) -> CallIndex {
    args.calls.as_ref().filter(|_| args.kernel.is_none()).map_or(CallIndex(0), |range| *range.start())
}

/// Visits the calls from this one up to the last that was asked for, and says of each whether it was.
fn select(
    trace: &Trace,
    args: &Args,
    from: CallIndex,
    mut visit: impl FnMut(&Call, bool, &mut Describer) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let range = args.calls.clone().unwrap_or(CallIndex(0)..=CallIndex(u64::MAX));
    let (mut describer, mut kernels) = (Describer::new(trace), BTreeSet::new());
    // The trace remembers the damage at which its calls end, and warns of it.
    for index in from.0..=range.end().0 {
        let Some(call) = describer.call(CallIndex(index)) else { break };
        kernels.extend(args.kernel.as_ref().and_then(|_| call.kernel.clone()));
        let is_selected =
            args.kernel.as_ref().is_none_or(|name| call.kernel.as_ref().is_some_and(|it| is_named(it, name)));
        let is_selected = is_selected && range.contains(&call.index) && (!args.errors || describe::has_error(&call));
        visit(&call, is_selected, &mut describer)?;
    }
    let calls = trace.summary().calls;
    if args.calls.is_some() && range.start().0 >= calls {
        message::say(format_args!("the trace has {}, numbered from 0", output::counted(calls, "call")));
    } else if let Some(name) = args.kernel.as_deref().filter(|name| !kernels.iter().any(|it| is_named(it, name))) {
        let others = Printable::List(kernels.iter().map(shown_kernel_name).map(Printable::Text).collect());
        let name = Text::from(name);
        message::say(format_args!("no kernel named `{name}` is launched; the trace launches {others}"));
    }
    Ok(())
}

/// All that is printed of one call.
struct CallListing<'a> {
    call: &'a Call,
    description: Description<'a>,
    arguments: Option<Printable>,
    device_time: Option<DeviceTime>,
    limitations: Vec<&'a Limitation>,
}

/// What goes before each line below a call.
const INDENT: &str = "         ";

impl CallListing<'_> {
    fn print(&self, out: &mut impl Write, verbose: bool) -> io::Result<()> {
        let Self { call, description, .. } = self;
        write!(out, "{:>6} ", call.index.0)?;
        match (call.process.0, call.thread.0) {
            (0, 0) => {}
            (0, thread) => write!(out, "[thread {thread}] ")?,
            (process, thread) => write!(out, "[process {process}, thread {thread}] ")?,
        }
        if verbose { writeln!(out, "{description:#}") } else { writeln!(out, "{description}") }?;
        if let Some(arguments) = &self.arguments {
            writeln!(out, "{INDENT}arguments: {arguments:#}")?;
        }
        // Capture notes a command's failure each time that it sees it.
        let mut facts: Vec<_> = call.facts().collect();
        facts.dedup_by(|a, b| matches!((a, b), (Fact::Completed(a, _), Fact::Completed(b, _)) if a == b));
        facts.into_iter().try_for_each(|fact| print_fact(out, fact, verbose))?;
        if let Some(DeviceTime { queued, start, end, .. }) = self.device_time {
            writeln!(out, "{INDENT}device-time queued={queued} start={start} end={end} ({} ns)", end - start)?;
        }
        self.limitations.iter().try_for_each(|limitation| writeln!(out, "{INDENT}limitation: {}", limitation.message))
    }

    fn print_json(self, out: &mut impl Write) -> anyhow::Result<()> {
        let call = self.call;
        let object = |fields: Vec<(&str, Printable)>| -> Map<_, _> {
            fields.into_iter().map(|(name, value)| (name.to_owned(), json!(value))).collect()
        };
        let mut line = json!({
            "call": call.index.0,
            "process": call.process.0,
            "thread": call.thread.0,
            "function": call.function.name,
            "args": null,
            "status": call.status().map(|status| status.to_string()),
        });
        line["args"] = object(self.description.args).into();
        let late_failure = call.failure().filter(|_| call.succeeded());
        let facts: Vec<_> = call.facts().map(|fact| object(describe::fact(fact))).collect();
        let limitations: Vec<_> = self.limitations.iter().map(|limitation| limitation.message.lossy()).collect();
        let optional = [
            ("kernel", call.kernel.as_ref().map(|name| json!(name.lossy()))),
            ("kernel_args", self.arguments.map(|arguments| json!(arguments))),
            ("parameter", self.description.parameter.map(|name| json!(name.lossy()))),
            ("result", describe::result(call).map(|result| json!(result))),
            ("failed_later", late_failure.map(|status| status.to_string().into())),
            ("entered", call.time.map(|time| time.0.into())),
            ("returned", call.outcome.as_ref().and_then(|outcome| outcome.time).map(|time| time.0.into())),
            ("device_time", self.device_time.map(|it| json!({"queued": it.queued, "start": it.start, "end": it.end, "nanoseconds": it.end - it.start}))),
            ("facts", (!facts.is_empty()).then(|| facts.into())),
            ("limitations", (!limitations.is_empty()).then(|| json!(limitations))),
        ];
        optional.into_iter().filter_map(|(name, value)| Some((name, value?))).for_each(|(name, it)| line[name] = it);
        output::json(out, &line)
    }
}

/// How many lines of a launch's `printf` output are shown without `--verbose`.
const PRINTED_LINES: usize = 10;

fn print_output(out: &mut impl Write, text: &Text, verbose: bool) -> io::Result<()> {
    if text.is_empty() {
        return if verbose { writeln!(out, "{INDENT}printed nothing") } else { Ok(()) };
    }
    writeln!(out, "{INDENT}printed:")?;
    let mut lines = text.lines();
    let max = if verbose { usize::MAX } else { PRINTED_LINES };
    lines.by_ref().take(max).try_for_each(|line| writeln!(out, "{INDENT}| {line}"))?;
    match lines.count() as u64 {
        0 => Ok(()),
        more => writeln!(out, "{INDENT}… and {}; --verbose prints them", output::counted(more, "more line")),
    }
}

/// What the driver said is always printed, and the rest on request.
fn print_fact(out: &mut impl Write, fact: &Fact, verbose: bool) -> io::Result<()> {
    let mut quote = |heading: String, text: &Text| {
        writeln!(out, "{INDENT}{heading}")?;
        Text::from(text.trim_ascii()).lines().try_for_each(|line| writeln!(out, "{INDENT}| {line}"))
    };
    match fact {
        Fact::Built(built) if verbose || !built.succeeded || !built.log.trim_ascii().is_empty() => {
            let how = if built.succeeded { "built" } else { "the build failed" };
            quote(format!("{how} on {}", Printable::object(Kind::Device, built.device)), &built.log)
        }
        Fact::Message(text) => quote("the driver told the context's callback:".into(), text),
        Fact::Printed(text) => print_output(out, text, verbose),
        Fact::Completed(status, _) if !status.is_success() => writeln!(out, "{INDENT}failed later with {status}"),
        _ if verbose => {
            let mut fields = describe::fact(fact).into_iter();
            fields.next().map_or(Ok(()), |(_, name)| write!(out, "{INDENT}{name}"))?;
            fields.try_for_each(|(name, value)| write!(out, " {name}={value:#}"))?;
            writeln!(out)
        }
        _ => Ok(()),
    }
}

/// Whether a kernel has this name, as it was recorded or as it is shown.
fn is_named(kernel: &Text, name: &str) -> bool {
    **kernel == *name.as_bytes() || *shown_kernel_name(kernel) == *name.as_bytes()
}
