//! Turns a trace into a bug report: Markdown, one HTML page, or a bundle with a reproducer.

mod analysis;
mod bundle;
mod device_table;
mod differences;
mod disclosed;
mod error;
mod evidence;
mod excerpt;
mod expected;
mod investigation;
mod machines;
mod pictures;
mod program_runs;
mod redact;
mod render;
mod smaller;
mod timeline;
mod values;
mod votes;
mod wording;

pub use crate::compat::report::*;
pub use analysis::FailureAnalysis;
pub use bundle::Bundle;
pub use disclosed::Disclosed;
pub use error::Error;
pub use machines::Machine;
pub use program_runs::ProgramRuns;
pub use redact::Redacted;

use crate::{check, describe, explain, logs};
use clreplay_format::{CallIndex, Limitation};
use clreplay_model::{KernelCache, reasons::Gap};
use clreplay_replay::{Finding, Note, Verdict};
use serde::Serialize;
use std::collections::BTreeMap;

/// How many lines of a log are shown.
const MAX_LOG_LINES: usize = 60;
/// How many misuses, suspects and remarks are listed.
const MAX_LISTED: usize = 20;

/// Commands that reproduce the finding, with what they do.
#[derive(Clone, Debug, Serialize)]
pub struct ReproCommands {
    /// A sentence.
    pub purpose: String,
    /// The commands, one a line.
    pub commands: String,
}

/// All that a report says. Its strings are not escaped: the templates do that.
#[derive(Serialize)]
pub struct Report {
    /// What went wrong, in a line.
    pub title: String,
    /// The verdict.
    pub verdict: Verdict,
    /// How to reproduce it.
    pub recipes: Vec<ReproCommands>,
    /// What its bundle discloses.
    pub disclosed: Vec<Disclosed>,
    version: &'static str,
    /// The opening sentences.
    lead: Vec<String>,
    finding: Option<Finding>,
    /// How many suspects there are and where, if not all are listed.
    all_suspects: Option<String>,
    /// The call, as `dump` shows it, with a launch's arguments.
    call: Vec<String>,
    /// The heading of the right values.
    expected: &'static str,
    values: Vec<differences::DifferenceView>,
    causes: Vec<explain::FoundCause>,
    excerpt: Option<excerpt::SourceExcerpt>,
    /// Stands in for a line, where no cause has one.
    reduced_source: Option<String>,
    /// What the bundle's program did on each device, then what that shows.
    program_runs: Vec<String>,
    program_conclusion: Option<String>,
    misuses: Vec<String>,
    device_table: Option<device_table::DeviceTable>,
    timeline: timeline::TimelineChart,
    setups: machines::MachineTable,
    remarks: Vec<String>,
    /// The names that it must not hold, if it is redacted.
    #[serde(skip)]
    private_names: Option<redact::PrivateNames>,
}

impl Report {
    /// Gathers the evidence for what an analysis found. `here` is the machine that ran it.
    pub fn new(analysis: &FailureAnalysis, here: &Machine) -> Result<Self, Error> {
        let (trace, finding) = (analysis.trace, analysis.finding.as_ref());
        let focus = analysis.focus();
        let at_call = focus.and_then(|call| crate::extract::CallState::at(trace, call).ok());
        let kernel = at_call.as_ref().and_then(|it| it.state.kernel_of(&it.call).filter(|_| it.call.is_launch()));
        let call = at_call.iter().map(|it| describe::Description::of(&it.call).to_string());
        let arguments = kernel.map(|kernel| describe::launch_arguments(kernel, &mut KernelCache::recorded(trace)));
        let excerpt = excerpt::SourceExcerpt::new(analysis);
        let options = excerpt.as_ref().map(|excerpt| excerpt.options.as_str());
        let misuses = check::check(trace).findings;
        let misuses = misuses.iter().filter(|misuse| finding.is_none_or(|finding| finding.call != misuse.call));
        let misuses = misuses.take(MAX_LISTED).map(|it| format!("Call {}, `{}`: {}", it.call, it.rule, it.message));
        Ok(Self {
            title: wording::title(analysis),
            verdict: analysis.verdict(),
            recipes: Vec::new(),
            disclosed: Vec::new(),
            version: env!("CARGO_PKG_VERSION"),
            lead: wording::lead(analysis),
            finding: finding.cloned().map(shortened),
            all_suspects: finding.filter(|it| it.suspects.len() > MAX_LISTED).and_then(wording::all_suspects),
            call: call.chain(arguments.map(|arguments| format!("arguments: {arguments}"))).collect(),
            expected: match analysis.reference {
                Some(_) if !analysis.is_also_recorded => "reference",
                _ if analysis.expected.values.is_some() && !analysis.expected.blames_recording => "expected",
                _ => "recorded",
            },
            values: differences::describe(analysis, at_call.as_ref()),
            causes: analysis.explanation.causes.iter().take(MAX_LISTED).cloned().collect(),
            reduced_source: analysis.reduced_source.clone(),
            program_runs: analysis.program_runs.iter().flat_map(ProgramRuns::lines).collect(),
            program_conclusion: analysis.program_runs.as_ref().map(|runs| runs.conclusion.clone()),
            misuses: misuses.collect(),
            device_table: analysis.device_table.clone(),
            timeline: timeline::TimelineChart::around(trace, focus)?,
            setups: machines::MachineTable::new(analysis, here, options),
            remarks: remarks(analysis),
            excerpt,
            private_names: None,
        })
    }

    /// For a report that was made from this trace: leaves out what this machine has added to it, and its pictures.
    pub fn redact(&mut self, redacted: &Redacted) {
        self.setups.leave_out_paths();
        self.values.iter_mut().for_each(|difference| difference.pictures = None);
        self.private_names = Some(redacted.names.clone());
    }
}

fn shortened(mut finding: Finding) -> Finding {
    finding.log = finding.log.map(|log| {
        let is_long = log.lines().count() > MAX_LOG_LINES;
        let lines = logs::excerpt(&log, MAX_LOG_LINES).map(excerpt::clipped);
        lines.chain(is_long.then(|| "[shortened]".into())).collect::<Vec<_>>().join("\n")
    });
    if finding.suspects.len() > MAX_LISTED {
        finding.suspects.drain(MAX_LISTED / 2..finding.suspects.len() - MAX_LISTED / 2);
    }
    finding
}

/// Whatever was skipped, adapted, inferred, suppressed, handled or not tried.
fn remarks(analysis: &FailureAnalysis) -> Vec<String> {
    let mut grouped = BTreeMap::<String, Vec<CallIndex>>::new();
    let mut add = |label: &str, notes: &[Note]| {
        notes.iter().for_each(|note| grouped.entry(format!("{label}: {}", note.reason)).or_default().extend(note.call));
    };
    let limitation = |it: &Limitation| Note::new(it.call, Gap::Limitation(it.message.clone()));
    let limitations: Vec<_> = analysis.trace.summary().limitations.iter().map(limitation).collect();
    add("Not recorded", &limitations);
    if let Some(outcome) = &analysis.outcome {
        let skipped: Vec<_> = outcome.skipped.iter().filter(|note| !limitations.contains(note)).cloned().collect();
        add("Skipped", &skipped);
        add("Adapted", &outcome.adapted);
        add("Inferred", &outcome.inferred);
        add("Unstable", &outcome.unstable);
    }
    add("Suppressed", &analysis.suppressed);
    add("Handled by the app", &Vec::from_iter(analysis.handled.iter().map(Finding::status_note)));
    let explanation = &analysis.explanation;
    add("Seen", &explanation.remarks);
    add("Not tried", &Vec::from_iter(explanation.not_tried.iter().map(Note::from)));
    let tried = (!explanation.tried.is_empty()).then(|| format!("Tried: {}", explanation.tried.join(", ")));
    let listed = grouped.into_iter().take(2 * MAX_LISTED).map(|(remark, calls)| match &calls[..] {
        [] => remark,
        [call] => format!("{remark} (call {call})"),
        [first, rest @ ..] => format!("{remark} (call {first} and {} more)", rest.len()),
    });
    analysis.gaps.iter().cloned().chain(tried).chain(listed).collect()
}
