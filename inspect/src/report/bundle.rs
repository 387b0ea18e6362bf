//! Packs a report, the reduced trace and its C program into one zip file.

use super::expected::ExpectedRun;
use super::redact::{PrivateNames, Redacted, RedactedBundle};
use super::smaller::{SmallerTrace, without_edits};
use super::{Disclosed, Error, FailureAnalysis, ProgramRuns, Report, wording};
use crate::copy;
use crate::explain::Cause;
use crate::export::{Exported, ProgramChoices, Written, export_with, reused_bytes};
use crate::reduce::{Progress, Size};
use clreplay_format::{CallIndex, Fact, Text, Trace};
use clreplay_model::reasons::{ExpectedFrom, ReportNote};
use clreplay_replay::Runner;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::time::Duration;
use tempfile::TempDir;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

const TRACE: &str = "reduced.cltrace";

/// A bundle that is ready to be written.
pub struct Bundle<'a> {
    original: &'a Trace,
    smaller: Option<Trace>,
    /// Whether that has fewer calls than the original.
    is_cut: bool,
    program: Option<(TempDir, Exported)>,
    /// If it is redacted, what is left of the app's data too.
    redacted: Option<(&'a Redacted, String)>,
}

impl<'a> Bundle<'a> {
    /// The folder in the bundle that holds the C program.
    pub const PROGRAM: &'static str = "reproducer";

    /// Reduces the trace, exports it and runs the program. What could not be done is added to the analysis's gaps.
    ///
    /// `recorder` is the recorded device, where it is installed.
    pub fn new(
        analysis: &mut FailureAnalysis<'a>,
        recorder: Option<&Runner>,
        budget: Duration,
        show: &mut dyn FnMut(Progress),
    ) -> Result<Self, Error> {
        let smaller = SmallerTrace::new(analysis, recorder, budget, show)?;
        Self::of(analysis, smaller).with_program(analysis)
    }

    /// The same for an analysis of this redacted trace. The bundle's data and binaries are redacted too.
    pub fn redacted(
        analysis: &mut FailureAnalysis<'a>,
        redacted: &'a Redacted,
        budget: Duration,
        show: &mut dyn FnMut(Progress),
    ) -> Result<Self, Error> {
        let smaller = SmallerTrace::new(analysis, None, budget, show)?;
        let bundle = Self::of(analysis, smaller);
        let RedactedBundle { trace, can_run, data, notes } =
            redacted.for_bundle(analysis, bundle.trace(), bundle.is_cut)?;
        notes.into_iter().for_each(|note| analysis.note(note));
        let bundle = Self { smaller: Some(trace), redacted: Some((redacted, data)), ..bundle };
        if can_run { bundle.with_program(analysis) } else { Ok(bundle) }
    }

    fn of(analysis: &mut FailureAnalysis<'a>, smaller: SmallerTrace) -> Self {
        analysis.reduced_source = smaller.source_to_quote(analysis);
        analysis.gaps.extend(smaller.notes);
        Self { original: analysis.trace, smaller: smaller.trace, is_cut: smaller.is_cut, program: None, redacted: None }
    }

    fn with_program(self, analysis: &mut FailureAnalysis) -> Result<Self, Error> {
        let program = program(analysis, self.trace(), self.redacted.as_ref().map(|(redacted, _)| &redacted.names))?;
        if let Some((folder, _)) = &program {
            let reuses_sources = reuses_sources(analysis, self.trace());
            let conclude = |results: &[(&Runner, _)]| wording::conclusion(analysis, results, reuses_sources);
            analysis.program_runs = Some(ProgramRuns::new(folder.path(), analysis.devices_at_hand(), conclude)?);
        }
        Ok(Self { program, ..self })
    }

    fn trace(&self) -> &Trace {
        self.smaller.as_ref().unwrap_or(self.original)
    }

    /// All that someone who gets the bundle learns of the app and the machines.
    pub fn disclosed(&self) -> Vec<Disclosed> {
        let (trace, mut kernels, mut printed) = (self.trace(), BTreeSet::new(), 0);
        for call in trace.calls(CallIndex(0)).map_while(Result::ok) {
            printed += call.printed().map_or(0, |text| text.len());
            let name = |fact: &Fact| if let Fact::Kernel(it) = fact { Some(it.name.to_string()) } else { None };
            kernels.extend(call.facts().filter_map(name));
        }
        let (summary, Size { calls, launches, lines, .. }) = (trace.summary(), Size::of(trace));
        let (whole, origin) = (Size::of(self.original), &summary.origin);
        let files = self.program.iter().flat_map(|(_, exported)| &exported.files);
        let ending = |end| files.clone().filter(move |it| it.file.ends_with(end));
        let listed = |items: Vec<String>| if items.is_empty() { "none".into() } else { items.join(", ") };
        let joined = |words: &[Text]| words.iter().map(Text::to_string).collect::<Vec<_>>().join(" ");
        let commands = [&origin.command].into_iter().chain(summary.processes.iter().map(|it| &it.process.command));
        let share = if self.is_cut { "" } else { "all that was recorded: " };
        let data = match self.program {
            Some(_) => format!("{} bytes", ending(".bin").chain(ending(".bin.patch")).map(|it| it.bytes).sum::<u64>()),
            None => "all that the trace holds".into(),
        };
        let items = [
            ("the trace", format!("{TRACE}, {share}{calls} of {} calls, {launches} of {} launches", whole.calls, whole.launches)),
            ("the C program", listed(ending(".cl").chain(ending("main.c")).map(|it| format!("{}/{}", Self::PROGRAM, it.file)).collect())),
            ("the report", "report.md and report.html, with the call's arguments, lines of the original source, and any pictures of its output".into()),
            ("source", format!("{lines} of {} lines, with their paths and build options", whole.lines)),
            ("kernels", listed(kernels.into_iter().collect())),
            ("data", format!("{data} of the app's buffers, images and binaries")),
            ("printf output", format!("{printed} bytes")),
            ("command lines", Vec::from_iter(commands.map(|words| joined(words)).collect::<BTreeSet<_>>()).join(" ; ")),
            ("variables", listed(origin.environment.iter().map(|(name, value)| format!("{name}={value}")).collect())),
            ("machines", "the system, loader, device and driver on which it was recorded and replayed".into()),
        ];
        let items = items.into_iter().filter(|(what, _)| printed > 0 || *what != "printf output");
        let items = items.map(|(what, detail)| Disclosed { what, detail });
        let Some((redacted, data)) = &self.redacted else { return items.collect() };
        let unchanged = items.filter(|item| ["the trace", "the C program", "kernels"].contains(&item.what));
        let data = Disclosed { what: "data", detail: format!("{data}; the kernels' scalar arguments") };
        unchanged.chain([data]).chain(redacted.disclosed()).collect()
    }

    /// Refuses a redacted bundle in whose trace or program a name is left. A report searches itself.
    fn search(&self, names: &PrivateNames) -> Result<(), Error> {
        names.search_trace(TRACE, self.trace())?;
        let Some((folder, exported)) = &self.program else { return Ok(()) };
        exported.files.iter().try_for_each(|Written { file, .. }| {
            names.search_file(&format!("{}/{file}", Self::PROGRAM), &std::fs::read(folder.path().join(file))?)
        })
    }

    /// Writes the zip file.
    pub fn write(&self, report: &Report, file: File) -> Result<(), Error> {
        let texts = [("report.md", report.markdown()?), ("report.html", report.html()?)];
        self.redacted.iter().try_for_each(|(redacted, _)| self.search(&redacted.names))?;
        let mut zip = ZipWriter::new(io::BufWriter::new(file));
        let options = |size: u64| {
            let options = SimpleFileOptions::default().compression_method(CompressionMethod::Deflated);
            options.unix_permissions(0o644).large_file(size >= u32::MAX.into())
        };
        for (name, text) in texts {
            zip.start_file(name, options(0))?;
            zip.write_all(text.as_bytes())?;
        }
        let mut add = |name: &str, mut file: &File| -> Result<(), Error> {
            zip.start_file(name, options(file.metadata()?.len()))?;
            file.rewind()?;
            Ok(io::copy(&mut file, &mut zip).map(drop)?)
        };
        add(TRACE, self.trace().file())?;
        if let Some((folder, exported)) = &self.program {
            for Written { file: name, .. } in &exported.files {
                add(&format!("{}/{name}", Self::PROGRAM), &File::open(folder.path().join(name))?)?;
            }
        }
        Ok(zip.finish()?.flush()?)
    }
}

/// Whether the program for this trace repeats the app's mistake of changing the source of a write too early.
fn reuses_sources(analysis: &FailureAnalysis, trace: &Trace) -> bool {
    analysis.host_mistake() == Some(Cause::HostMemoryReused)
        && trace.calls(CallIndex(0)).map_while(Result::ok).any(|call| reused_bytes(&call).is_some())
}

/// Exports the bundle's trace.
fn program(
    analysis: &mut FailureAnalysis,
    trace: &Trace,
    names: Option<&PrivateNames>,
) -> Result<Option<(TempDir, Exported)>, Error> {
    let (folder, from) = (tempfile::tempdir()?, &analysis.expected.from);
    let public = |text: &[u8]| Text(names.map_or(text.into(), |names| names.removed_from(text)));
    let choices = ProgramChoices {
        device: analysis.failing_device().map(|device| public(&device.name())),
        expected: (*from != ExpectedFrom::Recording).then(|| public(from.to_string().as_bytes()).lossy().into()),
        leaves_unwritten: *from == ExpectedFrom::Zeros,
        reuses_sources: reuses_sources(analysis, trace),
    };
    let trusted = analysis.expected.measuring_runner().or(analysis.reference);
    let runner = analysis.runner.map(|it| without_edits(it).measuring_on(trusted.unwrap_or(&without_edits(it))));
    // What the app's mistake left in the recording is no device's result.
    let replayed = runner.as_ref().filter(|_| analysis.host_mistake().is_some());
    let replayed = replayed.map_or(Ok(None), |runner| ExpectedRun::on(runner).record(trace))?;
    let (trace, settings) = (replayed.as_ref().unwrap_or(trace), copy::without_edits(analysis.settings));
    let exported = match export_with(trace, &settings, runner.as_ref(), choices, folder.path()) {
        Err(error @ (crate::export::Error::Empty | crate::export::Error::TooLarge)) => {
            analysis.note(ReportNote::NoProgram(error.to_string()));
            return Ok(None);
        }
        exported => exported?,
    };
    if !analysis.suppressed.is_empty() {
        analysis.note(ReportNote::ProgramIgnoresSuppressions);
    }
    Ok(Some((folder, exported)))
}
