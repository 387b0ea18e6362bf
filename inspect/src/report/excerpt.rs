//! Chooses the lines of source that a report shows: the failing kernel, and never the whole program.

use super::FailureAnalysis;
use crate::extract::CallState;
use crate::reduce::Size;
use clreplay_format::{Text, Trace};
use clreplay_model::{TranslationUnit, recorded_device};
use serde::Serialize;

/// A kernel is shown whole up to this many lines.
const MAX_LINES: u32 = 80;
/// Otherwise this many are shown on each side of the marked one.
const CONTEXT: u32 = 10;
const MAX_LINE_LENGTH: usize = 400;

#[derive(Serialize)]
pub(super) struct SourceExcerpt {
    file: String,
    /// The line that is to blame.
    marked: Option<u32>,
    lines: Vec<(u32, String)>,
    pub options: String,
}

pub(super) fn clipped(line: &str) -> String {
    crate::logs::clipped(line, MAX_LINE_LENGTH)
}

/// The source of a reduced trace, if it is short enough to quote, and shorter than the original's.
pub(super) fn reduced_source(reduced: &Trace, original: &Trace) -> Option<String> {
    let texts = crate::sources::gather(reduced).ok()?.texts;
    let lines = texts.iter().flat_map(|source| source.text.lines()).filter(|line| !line.is_empty());
    let lines: Vec<_> = lines.map(|line| clipped(&line.lossy())).collect();
    let is_reduced = Size::of(reduced).lines < Size::of(original).lines;
    (is_reduced && (1..=MAX_LINES as usize).contains(&lines.len())).then(|| lines.join("\n"))
}

impl SourceExcerpt {
    pub fn new(analysis: &FailureAnalysis) -> Option<Self> {
        let (trace, settings) = (analysis.trace, analysis.settings);
        let placed = analysis.explanation.causes.iter().find(|found| found.line.is_some());
        let at_call = CallState::at(trace, placed.map(|found| found.call).or(analysis.focus())?).ok()?;
        let (call, state) = (&at_call.call, &at_call.state);
        let (start, unit) = match state.kernel_of(call) {
            Some(kernel) => {
                let (unit, program) =
                    TranslationUnit::defining(trace, kernel, settings, recorded_device(trace.summary())?)?;
                let place = program.location(&kernel.info.name)?;
                (unit.line(&Text::from(place.file).lossy(), place.line), unit)
            }
            None => (None, TranslationUnit::of_call(trace, call, state, settings).ok()??),
        };
        let finding = analysis.finding.as_ref();
        let marked = placed.and_then(|found| unit.line(found.file.as_deref().unwrap_or_default(), found.line?));
        let marked = marked.or_else(|| finding?.source.clone()).or_else(|| unit.first_error(finding?.log.as_ref()?));
        let read = |file: &str, numbers: std::ops::RangeInclusive<u32>| {
            let lines = numbers.filter_map(|number| unit.line(file, number)).filter(|line| line.file == file);
            lines.map(|line| (line.line, clipped(&line.text))).collect::<Vec<_>>()
        };
        let start = start.or_else(|| unit.line("", 1).filter(|_| marked.is_none()));
        let from_start = start.map(|start| {
            let mut lines = read(&start.file, start.line..=start.line.saturating_add(MAX_LINES - 1));
            let end = lines.iter().position(|(_, text)| text.starts_with('}')).filter(|_| call.is_launch());
            lines.truncate(end.map_or(usize::MAX, |end| end + 1));
            (start.file, lines)
        });
        // The kernel is shown from its start if that includes the marked line. Otherwise the lines around that are.
        let around = |line: u32| line.saturating_sub(CONTEXT)..=line.saturating_add(CONTEXT);
        let (file, lines) = match (from_start.unwrap_or_default(), &marked) {
            ((file, lines), Some(mark)) if file != mark.file || lines.iter().all(|it| it.0 != mark.line) => {
                (mark.file.clone(), read(&mark.file, around(mark.line)))
            }
            (from_start, _) => from_start,
        };
        let options = Text(unit.options.to_bytes()).lossy().into();
        Some(Self { file, marked: marked.map(|mark| mark.line), lines, options })
    }
}
