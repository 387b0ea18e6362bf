//! Prints one finding.

use clreplay_format::{CallIndex, Text};
use clreplay_inspect::extract::argument_label;
use clreplay_inspect::logs;
use clreplay_model::readable_kernel_name;
use clreplay_replay::compare::Difference;
use clreplay_replay::{Finding, SeenIn, Suspect, Verdict};
use std::io::{self, Write};

/// How many lines of a log, and how many suspects, are printed. The JSON has them all.
const MAX_LINES: usize = 30;

/// How many characters of a line of source or of a log are printed.
const MAX_LINE_LENGTH: usize = 400;

/// Text from a trace or a driver, fit for a terminal.
pub fn shown(text: &str) -> Text {
    text.into()
}

/// A kernel's name, demangled and fit for a terminal.
pub fn kernel_name(recorded: &str) -> Text {
    shown(&readable_kernel_name(recorded))
}

/// "call 412, clEnqueueNDRangeKernel `blur`".
pub fn named(call: CallIndex, function: &str, kernel: Option<&str>) -> String {
    format!("call {call}, {}", function_with_kernel(function, kernel))
}

/// "clEnqueueNDRangeKernel `blur`".
pub fn function_with_kernel(function: &str, kernel: Option<&str>) -> String {
    let kernel = kernel.map(|name| format!(" `{}`", kernel_name(name))).unwrap_or_default();
    format!("{}{kernel}", shown(function))
}

pub fn suspect(Suspect { call, function, kernel }: &Suspect) -> String {
    named(*call, function, kernel.as_deref())
}

/// What went wrong and where, in a line.
pub fn headline(finding: &Finding, launches: u64) -> String {
    let what = match finding.verdict {
        Verdict::Differs => "first difference".into(),
        verdict => verdict.to_string(),
    };
    let launch = finding.launch.map(|launch| format!(" (launch {launch} of {launches})")).unwrap_or_default();
    let handled = if finding.handled { ", handled by the app" } else { "" };
    format!("{what}: {}{launch}{handled}", named(finding.call, &finding.function, finding.kernel.as_deref()))
}

/// The evidence, after an empty line. `expected` and `actual` head the columns of values.
pub fn evidence(out: &mut impl Write, finding: &Finding, expected: &str, actual: &str) -> io::Result<()> {
    writeln!(out)?;
    let place = finding.seen_in.map_or("", |seen_in| match seen_in {
        SeenIn::Recording => "in the recording only",
        SeenIn::Replay => "on replay only",
        SeenIn::Both => "in the recording and on replay",
    });
    if let Some(status) = &finding.status {
        writeln!(out, "  {}, {place}", shown(status))?;
    }
    match &finding.reason {
        Some(reason) if finding.status.is_none() && !place.is_empty() => {
            writeln!(out, "  {}; seen {place}", shown(reason))?
        }
        Some(reason) => writeln!(out, "  {}", shown(reason))?,
        None => {}
    }
    finding.differences.iter().try_for_each(|it| difference(out, it, expected, actual))?;
    if finding.varies == Some(true) {
        writeln!(out, "  The results vary: this device gave different ones on a rerun.")?;
    }
    if let Some(source) = &finding.source {
        source_line(out, &source.file, source.line, &source.text)?;
    }
    if let Some(log) = &finding.log {
        writeln!(out, "\n  the driver said:")?;
        logs::excerpt(log, MAX_LINES)
            .try_for_each(|line| writeln!(out, "    {}", shown(&logs::clipped(line, MAX_LINE_LENGTH))))?;
    }
    if !finding.suspects.is_empty() {
        writeln!(out, "\n  may have been caused by:")?;
    }
    let (earlier, latest) = finding.suspects.split_at(finding.suspects.len().saturating_sub(MAX_LINES));
    if let [first, others @ ..] = earlier {
        writeln!(out, "    {}", suspect(first))?;
        if !others.is_empty() {
            writeln!(out, "    … {} more, of {} in all", others.len(), finding.suspects.len())?;
        }
    }
    latest.iter().try_for_each(|it| writeln!(out, "    {}", suspect(it)))
}

/// A line of source under its place, after an empty line.
pub fn source_line(out: &mut impl Write, file: &str, line: u32, text: &str) -> io::Result<()> {
    writeln!(out, "\n  {}:{line}\n    | {}", shown(file), shown(&logs::clipped(text, MAX_LINE_LENGTH)))
}

fn difference(out: &mut impl Write, difference: &Difference, expected: &str, actual: &str) -> io::Result<()> {
    let Difference { arg, name, scalar, count, total, first_index, element, .. } = difference;
    let label = arg.map_or("memory".into(), |arg| argument_label(arg, name.as_deref().map(shown).as_ref()));
    if difference.is_printed() {
        let differ = if *count == 1 { "differs" } else { "differ" };
        writeln!(out, "  {count} of {total} printed {}s {differ}", shown(scalar))?;
        let lines = difference.inferred.iter().cloned().chain(difference.largest_error_note());
        return lines.into_iter().try_for_each(|line| writeln!(out, "    {}", shown(&line)));
    }
    let element = element.as_ref().map(|element| format!(", {}", shown(element))).unwrap_or_default();
    let differ = if *count == 1 { "differs, at" } else { "differ, from" };
    writeln!(out, "  {label} ({}): {count} of {total} values {differ} index {first_index}{element}", shown(scalar))?;
    let rows =
        difference.samples.iter().map(|it| [it.index.to_string(), it.expected.to_string(), it.actual.to_string()]);
    let rows: Vec<_> = std::iter::once(["index", expected, actual].map(String::from)).chain(rows).collect();
    let [first, second, third] = [0, 1, 2].map(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0));
    rows.iter().try_for_each(|[index, expected, actual]| {
        writeln!(out, "      {index:>first$}   {expected:>second$}   {actual:>third$}")
    })?;
    difference.largest_error_note().iter().try_for_each(|line| writeln!(out, "    {line}"))?;
    difference.inferred.iter().try_for_each(|sentence| writeln!(out, "    inferred: {}", shown(sentence)))
}
