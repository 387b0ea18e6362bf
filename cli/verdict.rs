//! Prints the outcome of a run as a compiler prints a diagnostic: what, where, evidence, next step.

use crate::finding::{self, shown};
use crate::output::{counted, quoted};
use clreplay_format::{Contents, Ending, Text, Trace};
use clreplay_inspect::run::Outcome;
use clreplay_replay::{Finding, Note, Verdict, recorded_device, signal_name};
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

/// How many call numbers stand beside one remark.
const MOST_NUMBERS: usize = 4;

/// What the user asked for.
pub struct Asked<'a> {
    pub command: &'static str,
    pub path: &'a Path,
    pub trace: &'a Trace,
    /// The flags that a next command should repeat.
    pub flags: String,
}

pub fn write(out: &mut impl Write, outcome: &Outcome, asked: &Asked) -> io::Result<()> {
    let summary = asked.trace.summary();
    write_printed(out, outcome, asked.trace)?;
    match outcome.first() {
        Some(first) => writeln!(out, "{}", finding::headline(first, summary.launches))?,
        None if outcome.verdict == Verdict::Same => writeln!(out, "same: {}", agreement(outcome.judged, "", outcome))?,
        None => writeln!(out, "incomplete: nothing was found, but not everything could be checked")?,
    }
    match (&outcome.reference, recorded_device(summary)) {
        (Some(reference), _) => writeln!(out, "  reference    {reference}")?,
        (None, Some(recorded)) => writeln!(out, "  recorded on  {recorded}")?,
        (None, None) => {}
    }
    writeln!(out, "  replayed on  {}", outcome.device)?;
    if let Some(first) = outcome.first() {
        finding::evidence(out, first, if outcome.reference.is_some() { "reference" } else { "recorded" }, "replayed")?;
        writeln!(out)?;
        if outcome.findings.len() > 1 {
            by_kernel(out, &outcome.findings)?;
        } else if let Some(others) =
            outcome.judged.checked_sub((first.verdict == Verdict::Differs).into()).filter(|n| *n > 0)
        {
            writeln!(out, "  {}.", agreement(others, "other ", outcome))?;
        }
    } else if let Some(Ending::Signal(signal)) = summary.end.and_then(|end| end.ending) {
        writeln!(out, "  The app ended by {}, for which no call is to blame.", signal_name(signal))?;
    }
    for (label, notes) in
        [("skipped", &outcome.skipped), ("adapted", &outcome.adapted), ("inferred", &outcome.inferred)]
    {
        write_notes(out, label, notes)?;
    }
    outcome
        .first()
        .and_then(|first| next_step(first, outcome, asked))
        .map_or(Ok(()), |next| writeln!(out, "next: {next}"))
}

fn write_printed(out: &mut impl Write, outcome: &Outcome, trace: &Trace) -> io::Result<()> {
    // Finding one call unpacks its whole frame, so the kernels are all named in one pass.
    let mut kernels: BTreeMap<_, Text> = outcome.printed.iter().map(|it| (it.call, Text::default())).collect();
    if let Some((&first, &last)) = kernels.keys().next().zip(kernels.keys().next_back()) {
        for call in trace.calls(first).map_while(Result::ok).take_while(|call| call.index <= last) {
            kernels.entry(call.index).and_modify(|name| *name = call.kernel.unwrap_or_default());
        }
    }
    for printed in &outcome.printed {
        writeln!(out, "call {}, `{}` printed:", printed.call, kernels[&printed.call])?;
        printed.text.lines().try_for_each(|line| writeln!(out, "    {}", shown(line)))?;
    }
    Ok(())
}

fn agreement(commands: u64, which: &str, outcome: &Outcome) -> String {
    let agree =
        format!("{} {}", counted(commands, &format!("{which}command")), if commands == 1 { "agrees" } else { "agree" });
    match (commands, outcome.rounded.min(commands)) {
        (0, _) => "every status agrees, and there is no memory to compare".into(),
        (_, 0) => agree,
        (_, rounded) => format!("{agree}, {rounded} of them up to rounding"),
    }
}

/// Groups items by a key, in the order in which keys first come.
fn grouped<'a, T, K: Eq + std::hash::Hash + Clone>(items: &'a [T], key: impl Fn(&'a T) -> K) -> Vec<(K, Vec<&'a T>)> {
    let (mut groups, mut places) = (Vec::<(K, Vec<&T>)>::new(), std::collections::HashMap::new());
    for item in items {
        let place = *places.entry(key(item)).or_insert_with_key(|key| {
            groups.push((key.clone(), Vec::new()));
            groups.len() - 1
        });
        groups[place].1.push(item);
    }
    groups
}

fn numbers(calls: Vec<String>) -> String {
    let more = calls.len().saturating_sub(MOST_NUMBERS);
    let list = format!("call{} {}", if calls.len() == 1 { "" } else { "s" }, calls[..calls.len() - more].join(", "));
    if more == 0 { list } else { format!("{list} and {more} more") }
}

fn by_kernel(out: &mut impl Write, findings: &[Finding]) -> io::Result<()> {
    writeln!(out, "  {} in all:", counted(findings.len() as u64, "finding"))?;
    for ((name, verdict), group) in grouped(findings, |it| (it.kernel.as_ref().unwrap_or(&it.function), it.verdict)) {
        writeln!(
            out,
            "    `{}`: {verdict}, {}",
            shown(name),
            numbers(group.iter().map(|it| it.call.to_string()).collect())
        )?;
    }
    Ok(())
}

pub fn write_notes(out: &mut impl Write, label: &str, notes: &[Note]) -> io::Result<()> {
    for (reason, group) in grouped(notes, |note| &note.reason) {
        let calls: Vec<_> = group.iter().filter_map(|note| Some(note.call?.to_string())).collect();
        let place = if calls.is_empty() { String::new() } else { format!(" ({})", numbers(calls)) };
        writeln!(out, "  {label}{place}: {}", shown(reason))?;
    }
    Ok(())
}

fn next_step(first: &Finding, outcome: &Outcome, asked: &Asked) -> Option<String> {
    let (trace, call, flags) = (quoted(asked.path), first.call, &asked.flags);
    let is_build = ["clBuildProgram", "clCompileProgram", "clLinkProgram"].contains(&&*first.function);
    let is_host = asked.trace.summary().origin.contents == Contents::Host && outcome.reference.is_none();
    Some(match first.verdict {
        _ if asked.command == "replay" => format!("clreplay bisect {trace}{flags}"),
        _ if first.kernel.is_some() || is_build => format!("clreplay explain {trace} --call {call}{flags}"),
        Verdict::Unsupported => "clreplay devices".into(),
        Verdict::Differs if is_host => {
            format!("clreplay bisect {trace}{flags} --reference DEVICE, to find the launch")
        }
        _ if is_host && !first.suspects.is_empty() => "capture again with --contents full, to find the launch".into(),
        Verdict::Error => format!("clreplay check {trace}"),
        _ => format!("clreplay dump {trace} --calls {}-{call}", call.0.saturating_sub(10)),
    })
}
