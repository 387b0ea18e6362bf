//! Turns a trace into a bug report: Markdown, one HTML page, or a bundle with a reproducer.

mod analysis;
mod bundle;
mod differences;
mod excerpt;
mod machines;
mod pictures;
mod render;
mod timeline;
mod values;

pub use crate::compat::report::*;
pub use analysis::FailureAnalysis;
pub use bundle::{Bundle, Disclosed};
pub use machines::Machine;

use crate::{check, describe, explain, logs};
use clreplay_format::{CallIndex, Damage, Limitation};
use clreplay_model::{KernelCache, reasons::Gap};
use clreplay_replay::{Finding, Note, SeenIn, Verdict};
use serde::Serialize;
use std::collections::BTreeMap;

/// How many lines of a log are shown.
const MAX_LOG_LINES: usize = 60;
/// How many misuses, suspects and remarks are listed.
const MAX_LISTED: usize = 20;

/// Why there is no report.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The trace cannot be run.
    #[error(transparent)]
    Run(#[from] crate::run::Error),
    /// The trace cannot be read.
    #[error(transparent)]
    Damage(#[from] Damage),
    /// The C program cannot be written.
    #[error(transparent)]
    Export(#[from] crate::export::Error),
    /// A file cannot be written.
    #[error(transparent)]
    Write(#[from] std::io::Error),
    /// The bundle cannot be packed.
    #[error(transparent)]
    Zip(#[from] zip::result::ZipError),
    /// A template is at fault.
    #[error(transparent)]
    Template(#[from] minijinja::Error),
}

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
    /// The call, as `dump` shows it, with a launch's arguments.
    call: Vec<String>,
    /// The heading of the right values.
    expected: &'static str,
    values: Vec<differences::DifferenceView>,
    causes: Vec<explain::FoundCause>,
    excerpt: Option<excerpt::SourceExcerpt>,
    misuses: Vec<String>,
    timeline: timeline::TimelineChart,
    setups: machines::MachineTable,
    remarks: Vec<String>,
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
            title: title(analysis),
            verdict: analysis.verdict(),
            recipes: Vec::new(),
            disclosed: Vec::new(),
            version: env!("CARGO_PKG_VERSION"),
            lead: lead(analysis),
            finding: finding.cloned().map(shortened),
            call: call.chain(arguments.map(|arguments| format!("arguments: {arguments}"))).collect(),
            expected: if analysis.reference.is_some() { "reference" } else { "recorded" },
            values: differences::describe(analysis, at_call.as_ref()),
            causes: analysis.explanation.causes.iter().take(MAX_LISTED).cloned().collect(),
            misuses: misuses.collect(),
            timeline: timeline::TimelineChart::around(trace, focus)?,
            setups: machines::MachineTable::new(analysis, here, options),
            remarks: remarks(analysis),
            excerpt,
        })
    }
}

fn title(analysis: &FailureAnalysis) -> String {
    let Some(finding) = &analysis.finding else {
        return match (analysis.explanation.causes.first(), analysis.verdict()) {
            (Some(explain::FoundCause { kernel, cause, .. }), _) => {
                format!("Kernel `{}` has a hidden fault: {cause}", kernel.as_deref().unwrap_or_default())
            }
            (None, Verdict::Same) if !analysis.compared_memory() => {
                "No call fails on this device, but no memory was compared".into()
            }
            (None, Verdict::Same) => "No failure shows on this device".into(),
            (None, _) => "Nothing was found, but not everything was checked".into(),
        };
    };
    let subject =
        finding.kernel.as_ref().map_or(format!("`{}`", finding.function), |kernel| format!("Kernel `{kernel}`"));
    let what = match finding.verdict {
        Verdict::Differs if finding.damaged.is_some() => "changes memory that it was not given".into(),
        Verdict::Differs => "gives wrong values".into(),
        Verdict::Error => format!("fails with {}", finding.status.as_deref().unwrap_or_default()),
        Verdict::Crash => "crashes".into(),
        Verdict::Hang => "hangs".into(),
        _ => "cannot run".into(),
    };
    let device = analysis.failing_device().map(|device| format!(" on {}", device.platform_name().lossy()));
    format!("{subject} {what}{}", device.unwrap_or_default())
}

fn lead(analysis: &FailureAnalysis) -> Vec<String> {
    let (summary, finding) = (analysis.trace.summary(), analysis.finding.as_ref());
    let (calls, launches) = (summary.calls, summary.launches);
    let place = finding.map_or(format!("The trace has {calls} calls, {launches} of them launches."), |finding| {
        let launch = finding.launch.map(|launch| format!(", launch {launch} of {launches}")).unwrap_or_default();
        let which = match finding.handled || analysis.handled.is_empty() {
            true => "The first call that goes wrong",
            false => "Apart from failures that the app handled, the first call that goes wrong",
        };
        format!("{which} is call {} of {calls}: `{}`{launch}.", finding.call, finding.function)
    });
    let handled =
        finding.filter(|it| it.handled).map(|_| "The app handled the failure, and went on to launch kernels.");
    let seen = finding.and_then(|finding| finding.seen_in).map(|seen_in| match seen_in {
        _ if analysis.runner.is_none() => "The failure shows in the recording.",
        SeenIn::Recording => "The failure shows in the recording, but not on replay.",
        SeenIn::Replay => "The failure shows on replay, but not in the recording.",
        SeenIn::Both => "The failure shows in the recording and on replay.",
    });
    let varies =
        finding.filter(|it| it.varies == Some(true)).map(|_| "The results vary from run to run on this device.");
    let differing = finding.is_some_and(|finding| finding.verdict == Verdict::Differs);
    let agreed = analysis.outcome.as_ref().filter(|it| it.compared_memory).and_then(|outcome| {
        Some(match (outcome.judged.saturating_sub(differing.into()), outcome.rounded) {
            (0, _) => return None,
            (1, _) => "The results of 1 command agree.".into(),
            (all, 0) => format!("The results of {all} commands agree."),
            (all, rounded) => format!("The results of {all} commands agree, {} up to rounding.", rounded.min(all)),
        })
    });
    let unrun =
        analysis.runner.is_none().then_some("The trace was not replayed, so this report covers only the recording.");
    let reason = finding.and_then(|finding| finding.reason.as_deref()).map(sentence);
    let plain = [seen, handled, varies, unrun].into_iter().flatten().map(String::from);
    [place].into_iter().chain(reason).chain(plain).chain(agreed).collect()
}

fn sentence(clause: &str) -> String {
    let mut chars = clause.chars();
    chars.next().into_iter().flat_map(char::to_uppercase).chain(chars).chain(['.']).collect()
}

fn shortened(mut finding: Finding) -> Finding {
    finding.log = finding.log.map(|log| {
        let is_long = log.lines().count() > MAX_LOG_LINES;
        let lines = logs::excerpt(&log, MAX_LOG_LINES).map(excerpt::clipped);
        lines.chain(is_long.then(|| "[shortened]".into())).collect::<Vec<_>>().join("\n")
    });
    finding.suspects.drain(..finding.suspects.len().saturating_sub(MAX_LISTED));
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
