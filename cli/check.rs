//! `clreplay check`: finds misuse of the API, without a device.

use crate::exit::Exit;
use crate::{finding, message, open, output};
use clreplay_format::Trace;
use clreplay_inspect::check::{self, CheckReport, Remark};
use serde_json::json;
use std::collections::HashMap;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

/// How many remarks of one rule on one function or kernel are printed.
const MAX_SIMILAR: u64 = 3;

#[derive(clap::Args)]
pub struct Args {
    /// The traces
    #[arg(required = true, value_name = "TRACE")]
    traces: Vec<PathBuf>,
    /// Print every finding and note, not only the first three of each kind
    #[arg(long)]
    all: bool,
    /// Print one JSON object for each trace
    #[arg(long)]
    json: bool,
}

pub fn run(mut args: Args) -> anyhow::Result<Exit> {
    args.traces = crate::platform::shell::expanded(&args.traces);
    let (mut out, mut highest) = (BufWriter::new(io::stdout().lock()), Exit::CLEAN);
    for path in &args.traces {
        let exit = match open::verified(path) {
            Ok(trace) => check_one(&mut out, &trace, path, &args)?,
            Err(error) if args.traces.len() == 1 => return Err(error),
            Err(error) => {
                message::say(format_args!("{error:#}"));
                if args.json {
                    output::json(&mut out, &json!({"trace": path.to_string_lossy(), "error": format!("{error:#}")}))?;
                }
                Exit::TROUBLE
            }
        };
        out.flush()?;
        highest = highest.max(exit);
    }
    Ok(highest)
}

fn check_one(out: &mut impl Write, trace: &Trace, path: &Path, args: &Args) -> anyhow::Result<Exit> {
    let CheckReport { findings, notes } = check::check(trace);
    let calls = trace.summary().calls;
    let is_complete = trace.is_complete() && calls > 0;
    let exit = match (findings.is_empty(), is_complete) {
        (false, _) => Exit::FINDING,
        (true, true) => Exit::CLEAN,
        (true, false) => Exit::TROUBLE,
    };
    if args.json {
        let trace = path.to_string_lossy();
        let line =
            json!({"trace": trace, "calls": calls, "complete": is_complete, "findings": findings, "notes": notes});
        return output::json(out, &line).map(|()| exit);
    }
    let max = if args.all { u64::MAX } else { MAX_SIMILAR };
    print(out, &findings, "", max)?;
    print(out, &notes, "note: ", max)?;
    let [findings, notes, calls] = [(findings.len() as u64, "finding"), (notes.len() as u64, "note"), (calls, "call")]
        .map(|(count, noun)| output::counted(count, noun));
    let caveat = if is_complete { "" } else { "; the trace is empty or incomplete, so there may be more" };
    writeln!(out, "{}: {findings} and {notes} in {calls}{caveat}", output::path(path))?;
    Ok(exit)
}

fn print(out: &mut impl Write, remarks: &[Remark], prefix: &str, max: u64) -> io::Result<()> {
    // For each kind of remark: how many there are, and how many have been printed or skipped.
    let mut counts = HashMap::<_, (u64, u64)>::new();
    remarks.iter().for_each(|remark| counts.entry((remark.rule, remark.function, &remark.kernel)).or_default().0 += 1);
    for Remark { rule, call, function, kernel, message, .. } in remarks {
        let (all, seen) = counts.entry((*rule, function, kernel)).or_default();
        *seen += 1;
        if *seen <= max {
            writeln!(out, "{prefix}{rule}: {}\n  {message}", finding::named(*call, function, kernel.as_deref()))?;
        }
        if *seen == max && *all > max {
            writeln!(out, "  … and {} more like it; --all prints them", *all - max)?;
        }
    }
    Ok(())
}
