//! Prints a matrix: its devices, kernels against devices, who agrees with whom, and the outliers.

use crate::finding::{self, kernel_name, shown};
use crate::output::counted;
use crate::verdict;
use clreplay_format::{Contents, Trace};
use clreplay_inspect::matrix::{Cell, Matrix, OUTLIER_CAVEAT, column_name};
use clreplay_inspect::run::RunOutcome;
use clreplay_model::{recorded_device, samples::is_sampled};
use clreplay_replay::{Target, Verdict};
use std::io::{self, Write};

/// More disagreements than this are only counted. The JSON has them all.
const MAX_DISAGREEMENTS: usize = 10;

pub fn write(out: &mut impl Write, matrix: &Matrix, targets: &[&Target], trace: &Trace) -> io::Result<()> {
    let width = column_name(targets.len().saturating_sub(1)).len();
    recorded_device(trace.summary()).map_or(Ok(()), |device| writeln!(out, "recorded on {device}"))?;
    for (at, (target, outcome)) in targets.iter().zip(&matrix.outcomes).enumerate() {
        writeln!(out, "{:<width$}  {target}", column_name(at))?;
        why_unchecked(outcome).iter().try_for_each(|line| writeln!(out, "{:<width$}  {}", "", shown(line)))?;
    }
    write_table(out, matrix, targets.len())?;
    if trace.summary().origin.contents == Contents::Host && !is_sampled(trace) {
        writeln!(out, "  The trace holds only what the app read back, so no kernel is compared by itself.")?;
    }
    for it in matrix.disagreements.iter().take(MAX_DISAGREEMENTS) {
        writeln!(out, "\n{}", finding::named(it.call, &it.function, it.kernel.as_deref()))?;
        it.lines(targets).iter().try_for_each(|line| writeln!(out, "  {}", shown(line)))?;
    }
    if let more @ 1.. = matrix.disagreements.len().saturating_sub(MAX_DISAGREEMENTS) {
        writeln!(out, "\nand {more} more, which --json lists")?;
    }
    writeln!(out, "\n{}", shown(&conclusion(matrix, targets)))?;
    if matrix.disagreements.iter().any(|it| it.has_majority()) {
        writeln!(out, "  {OUTLIER_CAVEAT}; `explain` tells.")?;
    }
    if !matrix.disagreements.iter().all(|it| it.has_majority()) {
        writeln!(out, "  For a majority, add a device of another driver with --device or --driver.")?;
    }
    Ok(())
}

/// The line that sums it up.
pub fn conclusion(matrix: &Matrix, targets: &[&Target]) -> String {
    let outcomes = || matrix.outcomes.iter().flatten();
    let findings = || outcomes().flat_map(|outcome| &outcome.findings).filter(|it| it.verdict.is_finding());
    let same = outcomes().filter(|outcome| outcome.verdict == Verdict::Same).count();
    let suppressed = outcomes().any(|outcome| outcome.suppressed_count > 0);
    let suppressed = if suppressed { verdict::APART_FROM_SUPPRESSED } else { "" };
    let agree = format!("{} with the recording{suppressed}", if same == 1 { "agrees" } else { "agree" });
    matrix.conclusion(targets).unwrap_or_else(|| match same {
        _ if findings().any(|it| !it.handled) => {
            "no outlier: each device that got there fails as the recording did; another driver may not".into()
        }
        _ if findings().next().is_some() => "no outlier: the only failures are those that the app handled".into(),
        _ if same < targets.len() => {
            format!("incomplete: {same} of {} {agree}", counted(targets.len() as u64, "device"))
        }
        _ if !outcomes().any(|outcome| outcome.compared_memory) => {
            "same: every status agrees, but no memory was compared".into()
        }
        _ => format!("same: {} {agree}", counted(same as u64, "device")),
    })
}

/// Why a device's column lacks something.
fn why_unchecked(outcome: &Result<RunOutcome, String>) -> Vec<String> {
    let why = match outcome {
        Err(error) => Some(format!("not run: {error}")),
        Ok(outcome) => match outcome.findings.iter().find(|it| !it.verdict.is_finding()) {
            Some(it) => {
                Some(format!("{} at call {}: {}", it.verdict, it.call, it.reason.as_deref().unwrap_or_default()))
            }
            None => outcome.skipped.last().filter(|_| outcome.is_lacking()).map(|it| format!("skipped: {}", it.reason)),
        },
    };
    let unstable = outcome.iter().filter_map(|outcome| outcome.unstable.first());
    let unstable = unstable.map(|it| format!("unstable, first at call {}: {}", it.call.unwrap_or_default(), it.reason));
    Vec::from_iter(why.into_iter().chain(unstable)).iter().flat_map(|text| text.lines()).map(String::from).collect()
}

fn write_table(out: &mut impl Write, matrix: &Matrix, devices: usize) -> io::Result<()> {
    let (rows, left_out) = matrix.shown_rows();
    if rows.is_empty() {
        return Ok(());
    }
    let cell = |it: &Cell| format!("{}{}", it.result, if it.outlier { "*" } else { "" });
    let heading = ["calls".to_owned()].into_iter().chain((0..devices).map(column_name)).chain(["kernel".into()]);
    // The name comes last, since it may be of any length and in any script.
    let lines = rows.iter().map(|row| {
        let cells = [row.calls.to_string()].into_iter().chain(row.devices.iter().map(cell));
        Vec::from_iter(cells.chain([kernel_name(&row.name).to_string()]))
    });
    let lines = Vec::from_iter([heading.collect()].into_iter().chain(lines));
    let widths = Vec::from_iter((0..=devices).map(|at| lines.iter().map(|line| line[at].len()).max().unwrap_or(0)));
    writeln!(out)?;
    for line in &lines {
        write!(out, "  {:>width$}", line[0], width = widths[0])?;
        line.iter().zip(&widths).skip(1).try_for_each(|(text, width)| write!(out, "  {text:<width$}"))?;
        writeln!(out, "  {}", line[devices + 1])?;
    }
    if left_out > 0 {
        writeln!(out, "  and {} that agree everywhere", counted(left_out as u64, "more kernel"))?;
    }
    let marks = if matrix.outliers().is_empty() { "" } else { "; * marks an outlier" };
    writeln!(out, "  Each device is compared with the recording{marks}.")
}
