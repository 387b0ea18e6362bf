//! Prints the outcome of a run as a compiler prints a diagnostic: what, where, evidence, next step.

use crate::finding::{self, shown};
use crate::output::counted;
use clreplay_format::{CallIndex, Ending, Text, Trace};
use clreplay_inspect::run::RunOutcome;
use clreplay_model::recorded_device;
use clreplay_replay::{Finding, Note, Verdict, signal_name};
use std::collections::BTreeMap;
use std::io::{self, Write};

/// How many call numbers stand beside one note.
const MAX_CALL_NUMBERS: usize = 4;

/// Follows a statement that things agree.
pub const APART_FROM_SUPPRESSED: &str = ", apart from what is suppressed";

/// The last call, if it failed while the app exited. An app may abort over that.
fn failed_during_exit(trace: &Trace) -> Option<CallIndex> {
    let last = trace.call(CallIndex(trace.summary().calls.checked_sub(1)?)).ok()??;
    (last.is_during_exit() && last.returned_error()).then_some(last.index)
}

pub fn write(out: &mut impl Write, outcome: &RunOutcome, trace: &Trace) -> io::Result<()> {
    let summary = trace.summary();
    write_printed(out, outcome, trace)?;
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
        write_findings(out, first, outcome, summary.launches)?;
    } else if let Some(Ending::Signal(signal)) = summary.end.and_then(|end| end.ending)
        && (outcome.verified_alone.is_none() || !outcome.is_lacking())
    {
        let cause = match failed_during_exit(trace) {
            Some(call) => format!("after call {call} had failed during its exit; `clreplay check` says why"),
            None => "and no OpenCL call caused that".into(),
        };
        writeln!(out, "  The app was ended by {}, {cause}.", signal_name(signal))?;
    }
    if let Some(alone) = outcome.verified_alone {
        // Runs of command buffers are verified too, but are not counted among the trace's launches.
        let launches = match alone <= summary.launches {
            true => format!("{alone} of its {}", counted(summary.launches, "launch")),
            false => counted(alone, "launch"),
        };
        writeln!(
            out,
            "  The trace is sampled: {launches} {} verified alone.",
            if alone == 1 { "was" } else { "were" }
        )?;
    }
    write_notes(out, "skipped", &outcome.skipped)?;
    write_notes(out, "adapted", &outcome.adapted)?;
    write_notes(out, "inferred", &outcome.inferred)?;
    write_notes(out, "unstable", &outcome.unstable)?;
    write_suppressed(out, &outcome.suppressed, outcome.suppressed_count)
}

/// The evidence for the first finding and, if the app handled that, for the next one that it did not.
fn write_findings(out: &mut impl Write, first: &Finding, outcome: &RunOutcome, launches: u64) -> io::Result<()> {
    let expected = if outcome.reference.is_some() { "reference" } else { "recorded" };
    finding::evidence(out, first, expected, "replayed")?;
    writeln!(out)?;
    let unhandled = outcome.unhandled();
    if first.handled {
        writeln!(out, "  The app launched kernels after this failure, so the replay continued too.")?;
        let others = outcome.findings.iter().filter(|it| it.handled && *it != first);
        write_notes(out, "also handled", &others.map(Finding::status_note).collect::<Vec<_>>())?;
        match unhandled {
            Some(next) => {
                write!(out, "\n{}", finding::headline(next, launches))?;
                finding::evidence(out, next, expected, "replayed")?;
                writeln!(out)?;
            }
            None if outcome.is_lacking() => {
                writeln!(out, "  Nothing else was found, but not everything could be checked.")?;
            }
            None => return writeln!(out, "  Nothing else was found: {}.", agreement(outcome.judged, "", outcome)),
        }
    }
    if outcome.findings.iter().filter(|it| !it.handled || !first.handled).count() > 1 {
        return by_kernel(out, &outcome.findings);
    }
    let differing = unhandled.is_some_and(|finding| finding.verdict == Verdict::Differs);
    match outcome.judged.saturating_sub(differing.into()) {
        others if others > 0 && outcome.compared_memory => writeln!(out, "  {}.", agreement(others, "other ", outcome)),
        _ => Ok(()),
    }
}

/// Counts what was suppressed, and lists it.
pub fn write_suppressed(out: &mut impl Write, notes: &[Note], count: u64) -> io::Result<()> {
    if count > 0 {
        writeln!(out, "  {} suppressed:", counted(count, "finding"))?;
    }
    by_reason(notes).try_for_each(|(calls, reason)| writeln!(out, "    {}: {reason}", calls.unwrap_or_default()))
}

fn write_printed(out: &mut impl Write, outcome: &RunOutcome, trace: &Trace) -> io::Result<()> {
    // Finding one call unpacks its whole frame, so the kernels are all named in one pass.
    let mut kernels: BTreeMap<_, Text> = outcome.printed.iter().map(|it| (it.call, Text::default())).collect();
    if let Some((&first, &last)) = kernels.keys().next().zip(kernels.keys().next_back()) {
        for call in trace.calls(first).map_while(Result::ok).take_while(|call| call.index <= last) {
            kernels.entry(call.index).and_modify(|name| *name = call.kernel.unwrap_or_default());
        }
    }
    for printed in &outcome.printed {
        writeln!(out, "call {}, `{}` printed:", printed.call, finding::kernel_name(&kernels[&printed.call].lossy()))?;
        printed.text.lines().try_for_each(|line| writeln!(out, "    {}", shown(line)))?;
    }
    Ok(())
}

fn agreement(commands: u64, which: &str, outcome: &RunOutcome) -> String {
    let agree =
        format!("{} {}", counted(commands, &format!("{which}command")), if commands == 1 { "agrees" } else { "agree" });
    let agreement = match outcome.rounded.min(commands) {
        _ if !outcome.compared_memory => "every status agrees, but no memory was compared".into(),
        0 => agree,
        rounded => format!("{agree}, {rounded} of them up to rounding"),
    };
    agreement + if outcome.suppressed_count > 0 { APART_FROM_SUPPRESSED } else { "" }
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
    let more = calls.len().saturating_sub(MAX_CALL_NUMBERS);
    let list = format!("call{} {}", if calls.len() == 1 { "" } else { "s" }, calls[..calls.len() - more].join(", "));
    if more == 0 { list } else { format!("{list} and {more} more") }
}

fn by_kernel(out: &mut impl Write, findings: &[Finding]) -> io::Result<()> {
    writeln!(out, "  {} in all:", counted(findings.len() as u64, "finding"))?;
    let groups = grouped(findings, |it| (it.kernel.as_ref().unwrap_or(&it.function), it.verdict, it.handled));
    for ((name, verdict, handled), group) in groups {
        let handled = if handled { " (handled)" } else { "" };
        let calls = numbers(group.iter().map(|it| it.call.to_string()).collect());
        writeln!(out, "    `{}`: {verdict}{handled}, {calls}", finding::kernel_name(name))?;
    }
    Ok(())
}

pub fn write_notes(out: &mut impl Write, label: &str, notes: &[Note]) -> io::Result<()> {
    for (calls, reason) in by_reason(notes) {
        writeln!(out, "  {label}{}: {reason}", calls.map(|calls| format!(" ({calls})")).unwrap_or_default())?;
    }
    Ok(())
}

/// Each reason once, after the calls that it is about.
fn by_reason(notes: &[Note]) -> impl Iterator<Item = (Option<String>, Text)> {
    grouped(notes, |note| &note.reason).into_iter().map(|(reason, group)| {
        let calls: Vec<_> = group.iter().filter_map(|note| Some(note.call?.to_string())).collect();
        ((!calls.is_empty()).then(|| numbers(calls)), shown(reason))
    })
}
