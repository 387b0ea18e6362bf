//! `clreplay diff`: shows where two captures of one app differ.

use crate::exit::Exit;
use crate::output::counted;
use crate::run_flags::Comparing;
use crate::{finding, next_step, open, output, verdict};
use clreplay_format::{Text, Trace};
use clreplay_inspect::NextStep;
use clreplay_inspect::diff::{self, Diff, Divergence, Lists, Unlisted};
use clreplay_inspect::explain::Cause;
use clreplay_model::recorded_device;
use clreplay_replay::Verdict;
use serde_json::{Value, json};
use std::collections::HashSet;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

/// How many inferences are printed. Each launch that is rounded has one.
const MAX_INFERRED: usize = 8;

#[derive(clap::Args)]
pub struct Args {
    /// The first capture
    a: PathBuf,
    /// The second capture
    b: PathBuf,
    /// Show every difference, not only the first of each kind
    #[arg(long)]
    all: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    comparing: Comparing,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let (a, b) = (open::verified(&args.a)?, open::verified(&args.b)?);
    if let Some(file) = &args.comparing.suppressions_file {
        file.match_in(&a);
        file.match_names_in(&b);
        file.warn_of_unmatched(2);
    }
    let (tolerance, suppressions) = (args.comparing.tolerance(), args.comparing.suppressions());
    let compare = |all_divergences| {
        diff::diff_listing([&a, &b], &tolerance, &suppressions, Lists { all_divergences, all_inferred: args.json })
    };
    let (mut diff, mut unlisted) = compare(args.all)?;
    if args.json && unlisted.divergences > 0 && has_handled(&diff) {
        (diff, unlisted) = compare(true)?;
    }
    let mut out = BufWriter::new(io::stdout().lock());
    if args.json {
        output::json(&mut out, &as_json(&diff, args.all))?;
    } else {
        print(&mut out, &diff, unlisted, [&a, &b], &args)?;
    }
    out.flush()?;
    Ok(diff.verdict.into())
}

/// With such a divergence the JSON lists them all, as with `--all`.
fn has_handled(diff: &Diff) -> bool {
    diff.partings.iter().any(|divergence| divergence.finding.handled)
}

fn as_json(diff: &Diff, all: bool) -> Value {
    // Every `differs` has these two fields, though nothing is run again here.
    let finding = |divergence: &Divergence| {
        let mut fields = json!(divergence);
        (fields["differences"], fields["varies"]) = (json!(divergence.finding.differences), Value::Null);
        fields
    };
    let [only_a, only_b] = diff.own_kernels.each_ref().map(|names| names.iter().map(Text::lossy).collect::<Vec<_>>());
    let mut line = json!({
        "verdict": diff.verdict,
        "cause": diff.stale_binary().map(|_| Cause::StaleBinary),
        "judged": diff.judged,
        "rounded": diff.rounded,
        "skipped": diff.skipped,
        "adapted": [],
        "inferred": diff.inferred,
        "unstable": [],
        "suppressed": diff.suppressed,
        "compared_memory": diff.compared_memory,
        "kernels_only_in_a": only_a,
        "kernels_only_in_b": only_b,
    });
    if let Some(Value::Object(first)) = diff.partings.first().map(finding) {
        first.into_iter().for_each(|(name, value)| line[name] = value);
    }
    if all || has_handled(diff) {
        line["findings"] = diff.partings.iter().map(finding).collect();
    }
    line
}

fn print(out: &mut impl Write, diff: &Diff, unlisted: Unlisted, traces: [&Trace; 2], args: &Args) -> io::Result<()> {
    let (divergences, inferred) = (diff.partings.len() + unlisted.divergences, diff.inferred.len() + unlisted.inferred);
    let rounding = if diff.rounded > 0 { format!(", {} of them up to rounding", diff.rounded) } else { String::new() };
    let apart = if diff.suppressed.is_empty() { "" } else { verdict::APART_FROM_SUPPRESSED };
    let (commands, places) = (counted(diff.judged, "command"), counted(divergences as u64, "place"));
    match diff.verdict {
        Verdict::Same if !diff.compared_memory => {
            writeln!(out, "same: the calls agree{apart}, but no memory was compared")
        }
        Verdict::Same => writeln!(out, "same: the calls agree, and so does the memory of {commands}{rounding}{apart}"),
        Verdict::Differs => writeln!(out, "differs: the captures differ in {places}"),
        _ => writeln!(out, "incomplete: no difference was found, but not everything could be compared"),
    }?;
    for ((side, path), trace) in [("A", &args.a), ("B", &args.b)].into_iter().zip(traces) {
        let device =
            recorded_device(trace.summary()).map(|device| format!(", recorded on {device}")).unwrap_or_default();
        writeln!(out, "  {side}  {}{device}", output::quoted(path))?;
    }
    for (side, names) in ["A", "B"].into_iter().zip(&diff.own_kernels).filter(|(_, names)| !names.is_empty()) {
        let names: Vec<_> = names.iter().map(|name| format!("`{}`", finding::kernel_name(&name.lossy()))).collect();
        writeln!(out, "  only {side} launches {}", names.join(", "))?;
    }
    verdict::write_notes(out, "skipped", &diff.skipped)?;
    verdict::write_notes(out, "inferred", &diff.inferred[..diff.inferred.len().min(MAX_INFERRED)])?;
    if inferred > MAX_INFERRED {
        writeln!(out, "  and {} more notes of this kind; --json lists them", inferred - MAX_INFERRED)?;
    }
    verdict::write_suppressed(out, &diff.suppressed, diff.suppressed.len() as u64)?;

    let mut kinds = HashSet::new();
    let is_shown = |divergence: &&Divergence| kinds.insert((divergence.aspect, divergence.finding.handled)) || args.all;
    let shown: Vec<_> = diff.partings.iter().filter(is_shown).collect();
    for (at, divergence) in shown.iter().enumerate() {
        let Divergence { finding: found, call_b, .. } = divergence;
        let function = finding::function_with_kernel(&found.function, found.kernel.as_deref());
        let which = match at {
            0 if diff.stale_binary().is_some() => &Cause::StaleBinary.to_string(),
            0 => "first difference",
            _ => "then",
        };
        let handled = if found.handled { ", handled by the app" } else { "" };
        write!(out, "\n{which}: call {} of A, call {call_b} of B, {function}{handled}", found.call)?;
        finding::evidence(out, found, "A", "B")?;
        divergence.sides.iter().try_for_each(|[a, b]| writeln!(out, "    A: {a}\n    B: {b}"))?;
    }
    if divergences > shown.len() {
        let more = counted((divergences - shown.len()) as u64, "more difference");
        writeln!(out, "\n{more} of the same kinds; --all shows them")?;
    }
    if diff.consequences > 0 {
        let commands = counted(diff.consequences, "later command");
        writeln!(out, "\nthe memory of {commands} differs too, since their inputs already differed")?;
    }
    if let Some(Divergence { finding, call_b, .. }) = diff.stale_binary() {
        let is_in_a = finding.function == clreplay_format::functions::clCreateProgramWithBinary.name;
        let (path, call) = if is_in_a { (&args.a, finding.call) } else { (&args.b, *call_b) };
        return next_step::write(out, NextStep::ClearCache(call), path, "");
    }
    let device = recorded_device(traces[1].summary()).map(|it| format!(" --device {}", output::shell_word(&it.name())));
    let flags = device.unwrap_or_default() + &args.comparing.suppressions_flag();
    next_step::write(out, NextStep::after_diff(diff), &args.a, &flags)
}
