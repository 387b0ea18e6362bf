//! What is measured, and against which targets.

use crate::bench::{App, BISECT, Bench, FULL, HOST, MIB, REPLAY};
use crate::growth::growth;
use crate::long_runs::{last, openmm, processor, stencil, tiny, window};
use crate::measure::{Subject, size_after_zstd};
use crate::table::{MB, Table};
use crate::viewer::{browse, view};
use anyhow::Result;

/// When a row runs without being named.
#[derive(PartialEq)]
enum DefaultOn {
    Cpu,
    Gpu,
    /// It takes minutes, or needs a rare package.
    Neither,
}

/// How a row gets its programs into the driver's cache.
#[derive(PartialEq)]
pub enum WarmUp {
    /// The whole row first runs with hardly any work.
    SmallRun,
    /// It sees to that itself.
    Own,
}

pub struct Row {
    pub name: &'static str,
    pub measure: fn(&Bench) -> Result<Table>,
    pub warm_up: WarmUp,
    default_on: DefaultOn,
}

impl Row {
    pub fn is_default(&self, on_gpu: bool) -> bool {
        self.default_on == if on_gpu { DefaultOn::Gpu } else { DefaultOn::Cpu }
    }
}

macro_rules! rows {
    ($($device:ident, $warm_up:ident: $($name:ident)*;)*) => {
        &[$($(Row {
            name: stringify!($name),
            measure: $name,
            warm_up: WarmUp::$warm_up,
            default_on: DefaultOn::$device,
        },)*)*]
    };
}

pub const ALL: &[Row] = rows! {
    Cpu, SmallRun: call launches processor threads pipeline caches uploads sparse transfers chain open seek check;
    Cpu, SmallRun: last window;
    Cpu, Own: sandbox;
    Gpu, Own: stencil tiny gibibyte huge;
    Neither, Own: openmm growth clpeak view browse;
};

/// Every way of logging an app's calls.
fn loggers(bench: &Bench, app: &App) -> impl Iterator<Item = Subject> {
    let ours = [bench.bare("bare", app), bench.logged("log line", app), bench.captured("capture", HOST, app)];
    let peers = [bench.intercepted("peer", &[], app), bench.intercepted("peer, crash-safe", &["FlushFiles"], app)];
    ours.into_iter().chain(peers.into_iter().flatten())
}

fn call(bench: &Bench) -> Result<Table> {
    let count = bench.scaled(2_000_000);
    let app = bench.app("calls", count, 1);
    let mut table = bench.compare(format!("{count} calls of clSetKernelArg, `host`"), loggers(bench, &app))?;
    let added = |label| Some((table.get(label)?.seconds - table["bare"].seconds) * 1e9 / count as f64);
    let costs = ["capture", "log line", "peer", "peer, crash-safe"].map(|label| (label, added(label)));
    for (label, cost) in costs.into_iter().filter_map(|(label, cost)| Some((label, cost?))) {
        table.figure(&format!("ns added to a call, {label}"), cost);
    }
    for ((label, theirs), target) in [(costs[1], 0.15), (costs[2], 0.1)] {
        if let Some((ours, theirs)) = costs[0].1.zip(theirs) {
            table.target(&format!("capture / {label}"), ours / theirs, target);
        }
    }
    table.target("bytes a call", table["capture"].size / count as f64, 8.0);
    Ok(table)
}

fn launches(bench: &Bench) -> Result<Table> {
    let count = bench.scaled(200_000);
    let app = bench.app("launches", count, 1000);
    let replays =
        [bench.on_trace("replay", REPLAY, "capture"), bench.on_trace("replay, sandboxed", "replay", "capture")];
    let mut table = bench.compare(format!("{count} tiny launches, `host`"), loggers(bench, &app).chain(replays))?;
    table.target("capture / bare", table.ratio("capture", "bare"), 1.25);
    table.target("replay / bare", table.ratio("replay", "bare"), 1.25);
    Ok(table)
}

fn threads(bench: &Bench) -> Result<Table> {
    let (count, cores) = (bench.scaled(4_000_000), std::thread::available_parallelism()?.get() as u64);
    let counts: Vec<_> = (0..=cores.ilog2()).map(|power| 1 << power).collect();
    let subjects = counts.iter().flat_map(|threads| {
        let app = bench.app("calls", count.div_ceil(*threads), *threads);
        [bench.bare(&format!("bare, {threads}"), &app), bench.captured(&format!("capture, {threads}"), HOST, &app)]
    });
    let mut table = bench.compare(format!("{count} calls of clSetKernelArg shared among threads, `host`"), subjects)?;
    for threads in counts {
        let rate = threads as f64 / table[&format!("capture, {threads}")].step / 1e6;
        table.figure(&format!("million calls a second on {threads} threads"), rate);
    }
    Ok(table)
}

fn pipeline(bench: &Bench) -> Result<Table> {
    let frames = bench.scaled(20).max(2);
    let app = bench.pipeline(frames);
    // The peer needs buffers before each launch too if a launch is to be run again. Without them it is hardest to beat.
    let dumps = ["DumpProgramSource", "DumpBuffersAfterEnqueue", "DumpBuffersBeforeEnqueue"];
    let peers = [("peer", &dumps[..]), ("peer, after only", &dumps[..2])];
    let ours =
        [bench.bare("bare", &app), bench.captured("capture", FULL, &app), bench.on_trace("bisect", BISECT, "capture")];
    let subjects =
        ours.into_iter().chain(peers.iter().filter_map(|(label, dumps)| bench.intercepted(label, dumps, &app)));
    let mut table = bench.compare(format!("an OpenCV pipeline on {frames} frames of 1920×1080, `full`"), subjects)?;
    table.target("bisect / capture", table.ratio("bisect", "capture"), 3.0);
    for (label, _) in peers {
        if table.get(label).is_some() {
            let theirs = size_after_zstd(&bench.output(label))? as f64;
            table.target(&format!("capture / {label}"), table.ratio("capture", label), 1.0);
            table.figure("MB of its output after zstd", theirs / MB);
            table.target("trace / that", table["capture"].size / theirs, 0.5);
        }
    }
    Ok(table)
}

fn caches(bench: &Bench) -> Result<Table> {
    let app = bench.pipeline(2);
    let subjects = [bench.captured("caches kept", FULL, &app), bench.captured("caches bypassed", "", &app)];
    let mut table = bench.compare("the OpenCV pipeline on 2 frames, with a warm program cache".into(), subjects)?;
    table.figure("seconds added", table["caches bypassed"].seconds - table["caches kept"].seconds);
    Ok(table)
}

fn sandbox(bench: &Bench) -> Result<Table> {
    bench.captured("capture", "", &bench.pipeline(2)).run()?;
    let mut subjects =
        [bench.on_trace("no sandbox", BISECT, "capture"), bench.on_trace("sandbox", "bisect", "capture")];
    subjects[0].run()?;
    let first = subjects[1].run()?.seconds;
    let mut table = bench.compare("`bisect` of the OpenCV pipeline on 2 frames, after a first one".into(), subjects)?;
    table.figure("seconds for the first in the sandbox", first);
    table.target("sandbox / no sandbox", table.ratio("sandbox", "no sandbox"), 1.3);
    Ok(table)
}

/// Runs an app bare, captures it with `full` contents, and runs the trace with each of the commands.
fn round_trip(bench: &Bench, title: String, app: &App, commands: &[(&str, &str)]) -> Result<Table> {
    let runs = commands.iter().map(|(label, words)| bench.on_trace(label, words, "capture"));
    bench.compare(title, [bench.bare("bare", app), bench.captured("capture", FULL, app)].into_iter().chain(runs))
}

fn uploads(bench: &Bench) -> Result<Table> {
    let (count, size) = (bench.scaled(50), 32 * MIB);
    let title = format!("the same random 32 MiB uploaded {count} times");
    let mut table = round_trip(bench, title, &bench.app("uploads", count, size), &[])?;
    table.target("trace / buffer", table["capture"].size / size as f64, 1.05);
    Ok(table)
}

fn sparse(bench: &Bench) -> Result<Table> {
    let (count, size) = (bench.scaled(100), 32 * MIB);
    let title = format!("{count} launches that each change 256 bytes of a random 32 MiB, `full`");
    let mut table = round_trip(bench, title, &bench.app("bytes", count, size), &[("bisect", BISECT)])?;
    table.target("trace / buffer", table["capture"].size / size as f64, 1.25);
    table.target("bisect / capture", table.ratio("bisect", "capture"), 3.0);
    Ok(table)
}

fn transfers(bench: &Bench) -> Result<Table> {
    let (count, size) = (bench.scaled(32), 32 * MIB);
    let title = format!("{:.1} GB of transfers: new random bytes go up and come back", (2 * count * size) as f64 / 1e9);
    let commands = [("replay", REPLAY), ("bisect", BISECT)];
    let mut table = round_trip(bench, title, &bench.app("transfers", count, size), &commands)?;
    for label in ["capture", "replay", "bisect"] {
        table.target(&format!("MB beyond the app, {label}"), table.extra_memory(label, "bare"), 300.0);
    }
    Ok(table)
}

fn chain(bench: &Bench) -> Result<Table> {
    let count = bench.scaled(200);
    let title = format!("a chain of {count} launches on 1 MiB of floats, `full`");
    let mut table = round_trip(bench, title, &bench.app("chain", count, MIB), &[("bisect", BISECT)])?;
    table.target("bisect / capture", table.ratio("bisect", "capture"), 3.0);
    Ok(table)
}

fn open(bench: &Bench) -> Result<Table> {
    let sizes = [("small", 10_000), ("large", bench.scaled(10_000_000))];
    let mut subjects = Vec::new();
    for (name, count) in sizes {
        bench.captured(name, HOST, &bench.app("calls", count, 1)).run()?;
        let dump = format!("dump --calls {}-{}", count / 2, count / 2 + 9);
        subjects.push(bench.on_trace(&format!("info, {name}"), "info", name));
        subjects.push(bench.on_trace(&format!("dump, {name}"), &dump, name));
    }
    let title = format!("`info`, and `dump` of ten calls, on {} and on {} calls", sizes[0].1, sizes[1].1);
    let mut table = bench.compare(title, subjects)?;
    table.target("info, large / small", table.ratio("info, large", "info, small"), 2.0);
    table.target("dump, large / small", table.ratio("dump, large", "dump, small"), 2.0);
    Ok(table)
}

fn seek(bench: &Bench) -> Result<Table> {
    let calls = bench.scaled(5_000_000);
    let app = bench.app("mixed", calls, 100);
    bench.captured_by_release("trace", &app).unwrap_or_else(|| bench.captured("trace", FULL, &app)).run()?;
    let [first, last] = bench.first_and_last_launch("trace")?;
    let extract = |label, call| bench.on_trace(label, &format!("extract --arg 0 --call {call}"), "trace");
    let first_use = extract("last launch", last).run()?.seconds;
    let subjects = [extract("first launch", first), extract("last launch", last)];
    let mut table = bench.compare(format!("`extract` on {calls} calls, one in 100 a launch, `full`"), subjects)?;
    table.figure("seconds for the last launch, on the first use", first_use);
    table.target("last / first", table.ratio("last launch", "first launch"), 3.0);
    table.target("files beside the trace", (std::fs::read_dir(bench.output(""))?.count() - 1) as f64, 0.0);
    Ok(table)
}

fn check(bench: &Bench) -> Result<Table> {
    let calls = bench.scaled(1_000_000);
    let mut subjects = Vec::new();
    for (name, calls) in [("a tenth", calls / 10), ("all", calls)] {
        bench.captured(name, HOST, &bench.app("launches", calls.div_ceil(2), 1000)).run()?;
        subjects.push(bench.on_trace(name, "check", name));
    }
    let mut table = bench.compare(format!("`check` on {calls} calls, half of them launches"), subjects)?;
    table.figure("time for ten times the calls", table.ratio("all", "a tenth"));
    Ok(table)
}

fn gibibyte(bench: &Bench) -> Result<Table> {
    let (count, size) = (bench.scaled(500), 1024 * MIB);
    let app = bench.app("mebibyte", count, size);
    let subjects = [
        bench.bare("bare", &app),
        bench.bare("pinned, a tenth", &bench.app("pinned", count.div_ceil(10), size)),
        bench.captured("capture", FULL, &app),
        bench.on_trace("bisect", BISECT, "capture"),
    ];
    let title = format!("{count} launches that each change 1 MiB of a random 1 GiB, `full`");
    let mut table = bench.compare(title, subjects)?;
    let (ours, pinned) = (table["capture"].step, table["pinned, a tenth"].step);
    table.figure("ms a launch, reading it all through pinned memory", pinned * 1e3);
    table.figure("ms a launch, captured", ours * 1e3);
    table.target("captured / pinned", ours / pinned, 0.1);
    table.target("bisect / capture", table.ratio("bisect", "capture"), 3.0);
    Ok(table)
}

fn huge(bench: &Bench) -> Result<Table> {
    let app = bench.app("mebibyte", bench.scaled(10), 4608 * MIB);
    round_trip(bench, "launches on a buffer of 4.5 GiB, `full`".into(), &app, &[("bisect", BISECT)])
}

fn clpeak(bench: &Bench) -> Result<Table> {
    let app = "clpeak -p 0 -d 0 --transfer-bandwidth".split(' ').map(Into::into).collect();
    let mut table = round_trip(bench, "clpeak --transfer-bandwidth on the first device".into(), &app, &[])?;
    table.target("MB beyond the app", table.extra_memory("capture", "bare"), 1000.0);
    Ok(table)
}
