//! Turns a trace into a bug report: Markdown, one HTML page, or a bundle with a reproducer.

mod bundle;
mod excerpt;
mod inquiry;
mod pictures;
mod render;
mod setup;
mod timeline;
mod values;

pub use bundle::{Bundle, Disclosed};
pub use inquiry::Inquiry;
pub use setup::Machine;

use crate::{check, explain, logs};
use clreplay_format::{CallIndex, Damage, Text};
use clreplay_replay::{Finding, Note, SeenIn, Verdict};
use serde::Serialize;
use std::collections::BTreeMap;

/// How many lines of a log are shown.
const MOST_LOG_LINES: usize = 60;
/// How many misuses, suspects and remarks are listed.
const MOST_LISTED: usize = 20;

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
pub struct Recipe {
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
    pub recipes: Vec<Recipe>,
    /// What travels with it, in a bundle.
    pub disclosed: Vec<Disclosed>,
    version: &'static str,
    /// Sentences that set the scene.
    lead: Vec<String>,
    finding: Option<Finding>,
    /// The call, as `dump` shows it, with a launch's arguments.
    call: Vec<String>,
    /// What the right values are called.
    expected: &'static str,
    values: Vec<values::Compared>,
    causes: Vec<explain::Reason>,
    excerpt: Option<excerpt::Excerpt>,
    misuses: Vec<String>,
    timeline: timeline::Timeline,
    setups: setup::Table,
    remarks: Vec<String>,
}

impl Report {
    /// Gathers the evidence for what an inquiry found. `here` is the machine that ran it.
    pub fn new(inquiry: &Inquiry, here: &Machine) -> Result<Self, Error> {
        let (trace, finding) = (inquiry.trace, inquiry.finding.as_ref());
        let focus = inquiry.focus();
        let at_call = focus.and_then(|call| crate::extract::CallState::at(trace, call).ok());
        let kernel = at_call
            .as_ref()
            .and_then(|at_call| at_call.state.kernel_of(&at_call.call).filter(|_| at_call.call.is_launch()));
        let call = at_call.iter().map(|at_call| crate::describe::Description::of(&at_call.call).to_string());
        let arguments = kernel.map(|kernel| format!("arguments: {}", crate::describe::launch_arguments(trace, kernel)));
        let excerpt = excerpt::Excerpt::new(inquiry);
        let options = excerpt.as_ref().map(|excerpt| excerpt.options.as_str());
        let misuses = check::check(trace).findings;
        let misuses = misuses.iter().filter(|misuse| finding.is_none_or(|finding| finding.call != misuse.call));
        Ok(Self {
            title: title(inquiry),
            verdict: inquiry.verdict(),
            recipes: Vec::new(),
            disclosed: Vec::new(),
            version: env!("CARGO_PKG_VERSION"),
            lead: lead(inquiry),
            finding: finding.cloned().map(shortened),
            call: call.chain(arguments).collect(),
            expected: if inquiry.reference.is_some() { "reference" } else { "recorded" },
            values: values::gather(inquiry),
            causes: inquiry.explanation.causes.iter().take(MOST_LISTED).cloned().collect(),
            misuses: misuses
                .take(MOST_LISTED)
                .map(|it| format!("Call {}, `{}`: {}", it.call, it.rule, it.message))
                .collect(),
            timeline: timeline::Timeline::round(trace, focus)?,
            setups: setup::Table::new(inquiry, here, options),
            remarks: remarks(inquiry),
            excerpt,
        })
    }
}

fn title(inquiry: &Inquiry) -> String {
    let Some(finding) = &inquiry.finding else {
        return match (inquiry.explanation.causes.first(), inquiry.verdict()) {
            (Some(reason), _) => format!(
                "Kernel `{}` has a hidden fault: {}",
                reason.kernel.as_deref().unwrap_or_default(),
                reason.cause
            ),
            (None, Verdict::Same) if !inquiry.compared_memory() => {
                "No call fails on this device, but no memory was compared".into()
            }
            (None, Verdict::Same) => "No failure shows on this device".into(),
            (None, _) => "Nothing was found, but not everything was checked".into(),
        };
    };
    let subject =
        finding.kernel.as_ref().map_or(format!("`{}`", finding.function), |kernel| format!("Kernel `{kernel}`"));
    let what = match finding.verdict {
        Verdict::Differs if finding.damaged.is_some() => "changes memory that is not its own".into(),
        Verdict::Differs => "gives wrong values".into(),
        Verdict::Error => format!("fails with {}", finding.status.as_deref().unwrap_or_default()),
        Verdict::Crash => "crashes".into(),
        Verdict::Hang => "hangs".into(),
        _ => "cannot run".into(),
    };
    let device = inquiry.failing_device().map(|device| format!(" on {}", device.platform_name().lossy()));
    format!("{subject} {what}{}", device.unwrap_or_default())
}

fn lead(inquiry: &Inquiry) -> Vec<String> {
    let (summary, finding) = (inquiry.trace.summary(), inquiry.finding.as_ref());
    let (calls, launches) = (summary.calls, summary.launches);
    let place = finding.map_or(format!("The trace has {calls} calls, {launches} of them launches."), |finding| {
        let launch = finding.launch.map(|launch| format!(", launch {launch} of {launches}")).unwrap_or_default();
        let which = match finding.handled || inquiry.handled.is_empty() {
            true => "The first call that goes wrong",
            false => "Apart from failures that the app handled, the first call that goes wrong",
        };
        format!("{which} is call {} of {calls}: `{}`{launch}.", finding.call, finding.function)
    });
    let handled =
        finding.filter(|it| it.handled).map(|_| "The app handled the failure, and went on to launch kernels.");
    let seen = finding.and_then(|finding| finding.seen_in).map(|seen_in| match seen_in {
        _ if inquiry.runner.is_none() => "It shows in the recording.",
        SeenIn::Recording => "It shows in the recording, but not on replay.",
        SeenIn::Replay => "It shows on replay, but not in the recording.",
        SeenIn::Both => "It shows in the recording and on replay.",
    });
    let varies =
        finding.filter(|it| it.varies == Some(true)).map(|_| "It varies: on a rerun the device disagrees with itself.");
    let differing = finding.is_some_and(|finding| finding.verdict == Verdict::Differs);
    let agreed =
        inquiry.outcome.as_ref().map(|outcome| (outcome.judged.saturating_sub(differing.into()), outcome.rounded));
    let agreed = agreed.filter(|(agreed, _)| *agreed > 0 && inquiry.compared_memory()).map(|counts| match counts {
        (1, _) => "Compared and found to agree: 1 command.".into(),
        (all, 0) => format!("Compared and found to agree: {all} commands."),
        (all, rounded) => {
            format!("Compared and found to agree: {all} commands, {} of them up to rounding.", rounded.min(all))
        }
    });
    let unrun =
        inquiry.runner.is_none().then_some("The trace was not replayed, so this is only what it shows by itself.");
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
        let is_long = log.lines().count() > MOST_LOG_LINES;
        let lines = logs::excerpt(&log, MOST_LOG_LINES).map(excerpt::clipped);
        lines.chain(is_long.then(|| "[shortened]".into())).collect::<Vec<_>>().join("\n")
    });
    finding.suspects.drain(..finding.suspects.len().saturating_sub(MOST_LISTED));
    finding
}

/// Whatever was skipped, adapted, inferred, suppressed, handled or not tried.
fn remarks(inquiry: &Inquiry) -> Vec<String> {
    let mut grouped = BTreeMap::<String, Vec<CallIndex>>::new();
    let mut add = |label: &str, notes: &[Note]| {
        notes.iter().for_each(|note| grouped.entry(format!("{label}: {}", note.reason)).or_default().extend(note.call));
    };
    let limitations = inquiry.trace.summary().limitations.iter();
    let limitations: Vec<_> =
        limitations.map(|it| Note::new(it.call, clreplay_model::Reason::todo(Text::to_string(&it.message)))).collect();
    add("Not recorded", &limitations);
    if let Some(outcome) = &inquiry.outcome {
        let skipped: Vec<_> = outcome.skipped.iter().filter(|note| !limitations.contains(note)).cloned().collect();
        add("Skipped", &skipped);
        add("Adapted", &outcome.adapted);
        add("Inferred", &outcome.inferred);
        add("Unstable", &outcome.unstable);
    }
    add("Suppressed", inquiry.suppressed());
    for Finding { call, function, status, .. } in &inquiry.handled {
        let reason = format!("`{function}` fails with {}", status.as_deref().unwrap_or_default());
        add("Handled by the app", &[Note::new(*call, clreplay_model::Reason::todo(reason))]);
    }
    let explanation = &inquiry.explanation;
    add("Seen", &explanation.remarks);
    for it in &explanation.not_tried {
        add(
            "Not tried",
            &[Note::new(it.call, clreplay_model::Reason::todo(format!("{}: {}", it.experiment, it.reason)))],
        );
    }
    let tried = (!explanation.tried.is_empty()).then(|| format!("Tried: {}", explanation.tried.join(", ")));
    let listed = grouped.into_iter().take(2 * MOST_LISTED).map(|(remark, calls)| match &calls[..] {
        [] => remark,
        [call] => format!("{remark} (call {call})"),
        [first, rest @ ..] => format!("{remark} (call {first} and {} more)", rest.len()),
    });
    inquiry.gaps.iter().cloned().chain(tried).chain(listed).collect()
}
