//! The lines of source that a report shows: the kernel in question, and never the whole program.

use super::FailureAnalysis;
use crate::extract::CallState;
use clreplay_format::{Kind, Text};
use clreplay_model::{TranslationUnit, recorded_device};
use serde::Serialize;

/// A kernel is shown whole up to this many lines.
const MOST_LINES: u32 = 80;
/// Otherwise this many are shown on each side of the marked one.
const CONTEXT: u32 = 10;
const LONGEST_LINE: usize = 400;

#[derive(Serialize)]
pub(super) struct Excerpt {
    file: String,
    /// The line that is to blame.
    marked: Option<u32>,
    lines: Vec<(u32, String)>,
    pub options: String,
}

pub(super) fn clipped(line: &str) -> String {
    crate::logs::clipped(line, LONGEST_LINE)
}

impl Excerpt {
    pub fn new(analysis: &FailureAnalysis) -> Option<Self> {
        let (trace, settings) = (analysis.trace, analysis.settings);
        let placed = analysis.explanation.causes.iter().find(|reason| reason.line.is_some());
        let at_call = CallState::at(trace, placed.map(|reason| reason.call).or(analysis.focus())?).ok()?;
        let (unit, start) = match at_call.state.kernel_of(&at_call.call) {
            Some(kernel) => {
                let (unit, program) =
                    TranslationUnit::defining(trace, kernel, settings, recorded_device(trace.summary())?)?;
                let place = program.location(&kernel.info.name)?;
                let start = unit.line(&Text::from(place.file).lossy(), place.line);
                (unit, start)
            }
            None => {
                let program = at_call.state.program(at_call.call.handle(Kind::Program)?)?;
                (TranslationUnit::new(trace, program, &at_call.state.new_build(&at_call.call)?, settings).ok()??, None)
            }
        };
        let finding = analysis.finding.as_ref();
        let marked = placed.and_then(|reason| unit.line(reason.file.as_deref().unwrap_or_default(), reason.line?));
        let marked = marked.or_else(|| finding?.source.clone()).or_else(|| unit.first_error(finding?.log.as_ref()?));
        let read = |file: &str, numbers: std::ops::RangeInclusive<u32>| {
            let lines = numbers.filter_map(|number| unit.line(file, number)).filter(|line| line.file == file);
            lines.map(|line| (line.line, clipped(&line.text))).collect::<Vec<_>>()
        };
        let start = start.or_else(|| unit.line("", 1).filter(|_| marked.is_none()));
        let from_start = start.map(|start| {
            let mut lines = read(&start.file, start.line..=start.line.saturating_add(MOST_LINES - 1));
            let end = lines.iter().position(|(_, text)| text.starts_with('}')).filter(|_| at_call.call.is_launch());
            lines.truncate(end.map_or(usize::MAX, |end| end + 1));
            (start.file, lines)
        });
        let (file, lines) = match (from_start, &marked) {
            (Some((file, lines)), Some(mark)) if file == mark.file && lines.iter().any(|it| it.0 == mark.line) => {
                (file, lines)
            }
            (_, Some(mark)) => (
                mark.file.clone(),
                read(&mark.file, mark.line.saturating_sub(CONTEXT)..=mark.line.saturating_add(CONTEXT)),
            ),
            (from_start, None) => from_start.unwrap_or_default(),
        };
        let options = Text(unit.options.to_bytes()).lossy().into();
        Some(Self { file, marked: marked.map(|mark| mark.line), lines, options })
    }
}
