//! Prints a profile: what changed, then the tables.

use crate::finding::{kernel_name, shown};
use crate::output::{counted, size};
use crate::verdict;
use clreplay_format::Trace;
use clreplay_inspect::profile::{Baseline, Change, KernelTime, Profile, Time};
use clreplay_model::recorded_device;
use std::io::{self, Write};

/// How many kernels are listed, and how many launches and builds, unless all are asked for.
const MAX_KERNELS: usize = 20;
const MAX_CALLS: usize = 5;

/// A time with three digits, in the unit that suits it.
fn duration(seconds: f64) -> String {
    let units = [("s", 1.0), ("ms", 1e-3), ("us", 1e-6)];
    let (unit, scale) = units.into_iter().find(|(_, scale)| seconds >= scale * 0.9995).unwrap_or(("ns", 1e-9));
    let amount = seconds / scale;
    let decimals = usize::from(amount < 99.95) + usize::from(amount < 9.995);
    format!("{amount:.decimals$} {unit}")
}

fn percent(fraction: f64) -> String {
    format!("{:.0}%", if fraction.is_finite() { 100.0 * fraction } else { 0.0 })
}

/// The baseline as a column's heading, and as the end of a comparison.
fn names(baseline: Option<Baseline>) -> (&'static str, &'static str) {
    match baseline {
        Some(Baseline::Reference) => ("reference", "on the reference"),
        Some(Baseline::Unedited) => ("unedited", "without the edit"),
        _ => ("recorded", "in the recording"),
    }
}

pub fn write(out: &mut impl Write, profile: &Profile, trace: &Trace, all: bool) -> io::Result<()> {
    writeln!(out, "{}", headline(profile))?;
    let reference = profile.other_run.as_ref().map(|run| &run.device);
    match (profile.baseline, reference, recorded_device(trace.summary())) {
        (Some(Baseline::Reference), Some(reference), _) => writeln!(out, "  reference    {reference}")?,
        (.., Some(recorded)) => writeln!(out, "  recorded on  {recorded}")?,
        _ => {}
    }
    writeln!(out, "  timed on     {}, in {}", profile.run.device, counted(profile.rounds as u64, "round"))?;
    write_changes(out, profile)?;
    write_tables(out, profile, all)?;
    let other_skipped = profile.other_run.iter().flat_map(|run| &run.skipped);
    let other_skipped = Vec::from_iter(other_skipped.filter(|note| !profile.run.skipped.contains(note)).cloned());
    writeln!(out)?;
    verdict::write_notes(out, "note", &profile.notes)?;
    verdict::write_notes(out, "skipped", &profile.run.skipped)?;
    verdict::write_notes(out, &format!("skipped {}", names(profile.baseline).1), &other_skipped)?;
    verdict::write_notes(out, "adapted", &profile.run.adapted)?;
    let Some(edit) = profile.edit.as_ref().filter(|edit| edit.unhandled().is_none()) else { return Ok(()) };
    if edit.is_lacking() {
        verdict::write_notes(out, "not checked", &edit.skipped)?;
    }
    verdict::write_notes(out, "unstable", &edit.unstable)?;
    verdict::write_suppressed(out, &edit.suppressed, edit.suppressed_count)
}

fn headline(profile: &Profile) -> String {
    let (total, kernels, baseline) = (profile.total, &profile.figures.kernels, names(profile.baseline).1);
    let slower = match Vec::from_iter(profile.slower())[..] {
        [] => None,
        [only] => Some(format!("slower: `{}`", kernel_name(&only.name))),
        ref several => Some(format!("slower: {} of {} kernels", several.len(), kernels.len())),
    };
    let launches = counted(kernels.iter().map(|kernel| kernel.launches).sum(), "launch");
    let timed = format!("{launches} in {}", duration(total.seconds));
    if let Some(edit) = &profile.edit {
        let results = match edit.unhandled() {
            Some(_) if profile.is_edit_less_precise => "LESS PRECISE",
            Some(finding) if finding.verdict.is_finding() => "WRONG",
            None if edit.is_lacking() || !edit.compared_memory => "not known to be right",
            None if !edit.unstable.is_empty() || edit.suppressed_count > 0 => "right where it can be compared",
            None if edit.rounded > 0 => "still right, up to rounding",
            None => "still right",
            Some(_) => "not known to be right",
        };
        let speed = match (profile.total_change, total.ratio()) {
            _ if profile.baseline != Some(Baseline::Unedited) => String::new(),
            (Some(Change::Faster), Some(ratio)) => format!("{:.2} times as fast, and ", 1.0 / ratio),
            (Some(Change::Slower), Some(ratio)) => format!("{ratio:.2} times as slow, and "),
            _ => "not clearly faster or slower in all, and ".into(),
        };
        let slower = slower.map(|slower| format!("; {slower}")).unwrap_or_default();
        return format!("the edit is {speed}{results}: {timed}{slower}");
    }
    slower.unwrap_or_else(|| match profile.baseline {
        None => format!("timed: {timed}"),
        Some(_) => format!("timed: {timed}; no kernel is clearly {} times as slow as {baseline}", profile.threshold),
    })
}

/// A sentence for each kernel whose time has changed, or may have.
fn write_changes(out: &mut impl Write, profile: &Profile) -> io::Result<()> {
    let (total, baseline) = (profile.total.seconds, names(profile.baseline).1);
    let sentence = |KernelTime { name, time, change, .. }: &KernelTime| {
        let (name, ratio, lost) = (kernel_name(name), time.ratio()?, time.lost_seconds());
        let longer = format!("`{name}` takes {ratio:.2} times as long as {baseline}");
        match (*change)? {
            Change::Slower => Some(format!(
                "{longer}: {} more, which is {} of all launches' time",
                duration(lost),
                percent(lost / total)
            )),
            Change::Unclear => Some(format!("{longer}, but noise can explain that")),
            Change::Faster if profile.baseline == Some(Baseline::Unedited) => {
                Some(format!("`{name}` is {:.2} times as fast as {baseline}: {} less", 1.0 / ratio, duration(-lost)))
            }
            _ => None,
        }
    };
    let sentences = Vec::from_iter(profile.figures.kernels.iter().filter_map(sentence));
    if !sentences.is_empty() {
        writeln!(out)?;
    }
    sentences.iter().try_for_each(|sentence| writeln!(out, "  {sentence}."))
}

fn write_tables(out: &mut impl Write, profile: &Profile, all: bool) -> io::Result<()> {
    let (figures, baseline) = (&profile.figures, names(profile.baseline).0);
    let limit = |most| if all { usize::MAX } else { most };
    let row = |time: &Time, rest: Vec<String>| {
        let (reference, ratio) = (time.reference_seconds.map(duration), time.ratio().map(|it| format!("{it:.2}")));
        let common =
            [duration(time.seconds), percent(time.spread), reference.unwrap_or_default(), ratio.unwrap_or_default()];
        common.into_iter().chain(rest).collect::<Vec<_>>()
    };
    let headings = |first, rest: &[&'static str]| [&[first, "spread", baseline, "ratio"], rest].concat();

    let kernels = figures.kernels.iter().map(|it| {
        let (share, each) = (it.time.seconds / profile.total.seconds, it.time.seconds / it.launches as f64);
        row(&it.time, vec![percent(share), it.launches.to_string(), duration(each), kernel_name(&it.name).to_string()])
    });
    table(out, &headings("time", &["share", "launches", "each", "kernel"]), kernels, limit(MAX_KERNELS))?;

    let launches = figures.launches.iter().map(|it| {
        let others =
            if it.count > 1 { format!(", with {} near it", counted(it.count - 1, "launch")) } else { "".into() };
        row(&it.time, vec![format!("call {}, `{}`{others}", it.call, kernel_name(&it.kernel))])
    });
    table(out, &headings("time", &["launch"]), launches, limit(MAX_CALLS))?;

    let transfers = figures.transfers.iter().map(|it| {
        let bandwidth = it.bytes_per_second.map(|rate| format!("{}/s", size(rate as u64))).unwrap_or_default();
        row(&it.time, vec![it.count.to_string(), size(it.bytes), bandwidth, shown(&it.function).to_string()])
    });
    table(out, &headings("time", &["count", "bytes", "bandwidth", "transfer"]), transfers, usize::MAX)?;

    let builds = figures.builds.iter().map(|it| {
        let on_reference = it.reference_first_seconds.map(duration).unwrap_or_default();
        row(&it.time, vec![duration(it.first_seconds), on_reference, format!("call {}, {}", it.call, it.function)])
    });
    table(out, &headings("again", &["first", "reference", "build"]), builds, limit(MAX_CALLS))
}

/// Writes up to `limit` rows after an empty line, without the columns that are empty. The last column is a name.
fn table(
    out: &mut impl Write,
    headings: &[&str],
    rows: impl ExactSizeIterator<Item = Vec<String>>,
    limit: usize,
) -> io::Result<()> {
    let (more, rows) = (rows.len().saturating_sub(limit), Vec::from_iter(rows.take(limit)));
    if rows.is_empty() {
        return Ok(());
    }
    let width = |column: usize| {
        let widest = rows.iter().map(|row| row[column].len()).max().filter(|widest| *widest > 0);
        widest.map(|widest| widest.max(headings[column].len()))
    };
    let widths = Vec::from_iter((0..headings.len() - 1).map(width));
    writeln!(out)?;
    for row in [&Vec::from_iter(headings.iter().map(|heading| heading.to_string()))].into_iter().chain(&rows) {
        for (cell, width) in row.iter().zip(&widths) {
            width.iter().try_for_each(|width| write!(out, "  {cell:>width$}"))?;
        }
        writeln!(out, "  {}", row[widths.len()])?;
    }
    if more > 0 { writeln!(out, "  and {more} more, which --all lists") } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_time_has_three_digits_in_any_unit() {
        let shown = [0.0, 4.2e-8, 9.996e-6, 0.000_999_9, 0.0123, 1234.0].map(super::duration);
        assert_eq!(shown, ["0.00 ns", "42.0 ns", "10.0 us", "1.00 ms", "12.3 ms", "1234 s"]);
    }
}
