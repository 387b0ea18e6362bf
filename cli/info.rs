//! `clreplay info`: shows where a trace comes from and what it holds.

use crate::exit::Exit;
use crate::output::{self, command_line, counted};
use crate::{kernel_table, open};
use clreplay_format::{Contents, Device, Ending, Info, Limitation, ProcessSummary, Summary, Text, Trace};
use clreplay_inspect::describe;
use serde_json::{Value, json};
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

/// More processes than this are counted, unless all are asked for.
const MAX_PROCESSES: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// The trace
    trace: PathBuf,
    /// Check every byte of the file, not only its start and its index
    #[arg(long)]
    verify: bool,
    /// Also show every process and the result of every device query, and list the kernels of a trace of any length
    #[arg(short, long)]
    verbose: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let trace = if args.verify { open::verified(&args.trace) } else { open::trace(&args.trace) }?;
    let mut out = BufWriter::new(io::stdout().lock());
    // The calls are read first, so that damage among them is shown.
    let kernels = kernel_table::read(&trace, args.verbose);
    if args.json {
        let mut line = to_json(&trace, args.verbose);
        line["kernels"] = json!(kernels);
        output::json(&mut out, &line)?;
    } else {
        let mut rows = rows(&trace, args.verbose);
        rows.push(("kernels", kernel_table::lines(kernels.as_deref(), args.verbose)));
        for (label, lines) in rows {
            let labels = std::iter::once(label).chain(std::iter::repeat(""));
            labels.zip(lines).try_for_each(|(label, line)| writeln!(out, "{label:<13}{line}"))?;
        }
    }
    out.flush()?;
    Ok(trace.exit())
}

/// The value of `capture --contents` that it was made with, and what that means.
fn contents(trace: &Trace) -> (&'static str, &'static str) {
    match trace.summary().origin.contents {
        Contents::Full => ("full", "transfers between host and device, and memory before and after each launch"),
        Contents::Host if trace.selection().is_sampled => {
            ("sampled", "transfers between host and device, and memory before and after some launches")
        }
        Contents::Host => ("host", "only transfers between host and device"),
    }
}

/// What a trace lacks, for this command's JSON and for `capture`'s.
pub fn limitations(summary: &Summary) -> Value {
    let fields =
        |it: &Limitation| json!({"call": it.call, "message": it.message.lossy(), "shapes_results": it.shapes_results});
    summary.limitations.iter().map(fields).collect()
}

fn to_json(trace: &Trace, verbose: bool) -> Value {
    let (summary, origin) = (trace.summary(), &trace.summary().origin);
    let texts = |texts: &[Text]| Value::from_iter(texts.iter().map(Text::lossy));
    let ended = |ending| match ending {
        Ending::Exit(status) => json!({"exit": status}),
        Ending::Signal(code @ ..0) => {
            json!({"signal": code, "exception": format!("{code:#010X}"), "exception_name": ending.name()})
        }
        Ending::Signal(signal) => json!({"signal": signal}),
    };
    let processes = summary.processes.iter().map(|ProcessSummary { process, end, last_call }| {
        json!({
            "process": process.id, "pid": process.pid, "forked_from": process.forked_from,
            "command": texts(&process.command), "loader": process.loader.lossy(), "last_call": last_call,
            "ended": end.and_then(|end| end.ending).map(ended),
        })
    });
    let devices = devices(trace).map(|(device, is_used)| {
        let mut shown = describe::device(device);
        shown["used"] = is_used.into();
        if verbose {
            shown["info"] = json!(describe::Printable::Fields(answers(device).collect()));
        }
        shown
    });
    let sizes = summary.sizes;
    json!({
        "format_version": summary.format_version,
        "calls": summary.calls,
        "launches": summary.launches,
        "contents": contents(trace).0,
        "device_times": trace.has_device_times(),
        "window": trace.selection().first_launch.map(|first| json!({"first_launch": first})),
        "limitations": limitations(summary),
        "ended": summary.end.and_then(|end| end.ending).map(ended),
        "complete": trace.is_complete(),
        "damage": trace.damage().map(|at| json!({"offset": at.offset, "call": at.call, "message": at.to_string()})),
        "command": texts(&origin.command),
        "tool": origin.tool.lossy(),
        "system": origin.system.lossy(),
        "started": origin.started,
        "environment": Value::from_iter(origin.environment.iter().map(|(name, value)| (name.lossy(), value.lossy()))),
        "derivation": texts(&origin.derivation),
        "processes": Value::from_iter(processes),
        "devices": Value::from_iter(devices),
        "bytes": {
            "file": sizes.file, "records": sizes.records,
            "contents": sizes.contents, "contents_unpacked": sizes.contents_unpacked,
        },
    })
}

/// Each device, with whether the app used it. Those that it did come first.
fn devices(trace: &Trace) -> impl Iterator<Item = (&Device, bool)> {
    let summary = trace.summary();
    let ranks: std::collections::HashMap<_, usize> = summary.used_devices.iter().zip(0..).collect();
    let mut devices: Vec<_> = summary.devices.iter().map(|device| (device, ranks.get(&device.id).copied())).collect();
    devices.sort_by_key(|(_, rank)| rank.unwrap_or(usize::MAX));
    devices.into_iter().map(|(device, rank)| (device, rank.is_some()))
}

fn answers(device: &Device) -> impl Iterator<Item = (String, describe::Printable)> {
    let (Info(platform), Info(own)) = (&device.platform, &device.info);
    let name_of = |name: u32| clreplay_format::Family::Constant.name_of(name.into());
    platform.iter().chain(own).map(move |(name, bytes)| (name_of(*name), describe::answer(*name, bytes)))
}

/// Each label with its lines, of which it may have none. They are safe to print.
pub fn rows(trace: &Trace, verbose: bool) -> Vec<(&'static str, Vec<String>)> {
    let (summary, origin, sizes) = (trace.summary(), &trace.summary().origin, trace.summary().sizes);
    let mut rows = Vec::new();
    // A file that is cut within its first frame has no origin.
    if *origin != Default::default() {
        rows.push(("command", vec![command_line(&origin.command)]));
        let started = i64::try_from(origin.started).ok().and_then(|at| jiff::Timestamp::from_second(at).ok());
        let started = started.map(|at| at.strftime("%F %T UTC, ").to_string()).unwrap_or_default();
        rows.push(("captured", vec![format!("{started}on {}", origin.system)]));
        rows.push((
            "written by",
            vec![format!("clreplay {}, in format version {}", origin.tool, summary.format_version)],
        ));
        rows.push(("derived by", Vec::from_iter(origin.derivation.iter().map(Text::to_string))));
        rows.push((
            "environment",
            Vec::from_iter(origin.environment.iter().map(|(name, value)| format!("{name}={value}"))),
        ));
        let (name, meaning) = contents(trace);
        rows.push(("contents", vec![format!("{name}: {meaning}")]));
        let times = "recorded, by the device's own clock";
        rows.push(("device times", Vec::from_iter(trace.has_device_times().then(|| times.into()))));
        let window = |first| format!("begins at launch {first} of the app's run, counted from 0");
        rows.push(("window", Vec::from_iter(trace.selection().first_launch.map(window))));
    }
    let loaders: std::collections::BTreeSet<_> = summary.processes.iter().map(|each| &each.process.loader).collect();
    rows.push(("loader", Vec::from_iter(loaders.into_iter().filter(|loader| !loader.is_empty()).map(Text::to_string))));
    for (device, is_used) in devices(trace) {
        let answers = answers(device).filter(|_| verbose).map(|(name, value)| format!("  {name} = {value:#}"));
        rows.push((
            if is_used { "device" } else { "not used" },
            Vec::from_iter(std::iter::once(device.to_string()).chain(answers)),
        ));
    }
    if summary.processes.len() > 1 || verbose {
        let shown = if verbose { usize::MAX } else { MAX_PROCESSES };
        let rest = summary.processes.len().saturating_sub(shown);
        let rest = (rest > 0).then(|| format!("and {rest} more, which --verbose lists"));
        rows.push(("processes", Vec::from_iter(summary.processes.iter().take(shown).map(process_line).chain(rest))));
    }
    rows.push(("calls", vec![format!("{}, with {}", summary.calls, counted(summary.launches, "launch"))]));
    let [file, records, contents, unpacked] =
        [sizes.file, sizes.records, sizes.contents, sizes.contents_unpacked].map(output::size);
    rows.push((
        "size",
        vec![format!("{file}: {records} of calls, {contents} of memory and programs ({unpacked} unpacked)")],
    ));
    rows.push(("ended", ending(trace)));
    let limitations = summary.limitations.iter().map(|limitation| match limitation.call {
        Some(call) => format!("call {call}: {}", limitation.message),
        None => limitation.message.to_string(),
    });
    rows.push((
        "limitations",
        Vec::from_iter(limitations.chain(summary.limitations.is_empty().then(|| "none".into()))),
    ));
    rows
}

fn ending_words(ending: Ending) -> String {
    ending.name().map_or(ending.to_string(), |name| format!("{ending} ({name})"))
}

fn process_line(ProcessSummary { process, end, .. }: &ProcessSummary) -> String {
    let forked = process.forked_from.map(|parent| format!(", forked from {}", parent.0)).unwrap_or_default();
    let ended = end.and_then(|end| end.ending).map(|how| format!(", {}", ending_words(how))).unwrap_or_default();
    format!("{}: {} (pid {}{forked}{ended})", process.id.0, command_line(&process.command), process.pid)
}

/// How the command ended, the calls that its processes were in, and any damage.
fn ending(trace: &Trace) -> Vec<String> {
    let summary = trace.summary();
    let how = summary.end.and_then(|end| end.ending).map_or("not known".into(), ending_words);
    let mut lines = Vec::from_iter(summary.end.map(|end| match end.time.0 {
        0 => how,
        time => format!("{how}, after {:.2} s", time as f64 / 1e6),
    }));
    let abrupt = summary.processes.iter().filter(|each| each.end.and_then(|end| end.ending) != Some(Ending::Exit(0)));
    let last_calls = abrupt.take(MAX_PROCESSES).filter_map(|process| trace.call(process.last_call?).ok()?);
    let unfinished = last_calls.filter(|call| call.outcome.is_none());
    let how = if summary.end.is_some() { "never returned" } else { "has no return in the trace" };
    lines.extend(unfinished.map(|call| format!("call {}, {}, {how}", call.index, call.function.name)));
    match trace.damage() {
        Some(damage) => lines.push(damage.to_string()),
        None if !trace.is_complete() => lines.push("the trace is incomplete: not every call was recorded".into()),
        None => {}
    }
    lines
}
