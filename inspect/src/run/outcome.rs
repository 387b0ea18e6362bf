//! All that a run found, skipped and adapted.

use clreplay_format::{CallIndex, Device, Trace};
use clreplay_model::reasons::Unverified;
use clreplay_replay::{Event, Finding, Job, Mode, Note, Verdict};
use rustc_hash::FxHashSet;
use serde::Serialize;

/// How many notes of each sort are kept one by one. After that, only new reasons are.
const MAX_NOTES: usize = 10_000;

/// How much `printf` output is kept.
const MAX_PRINTED: usize = 16 << 20;

/// What one launch printed.
#[derive(Clone, Debug, Serialize)]
pub struct Printed {
    /// The launch.
    pub call: CallIndex,
    /// Its output.
    pub text: String,
}

/// The result of `replay` or `bisect`. It serialises to their JSON.
#[derive(Clone, Debug, Default)]
pub struct RunOutcome {
    /// The verdict.
    pub verdict: Verdict,
    /// The device.
    pub device: Device,
    /// The device whose results counted as right, if the recorded ones did not.
    pub reference: Option<Device>,
    /// How many commands were compared.
    pub judged: u64,
    /// How many of them agreed only up to rounding.
    pub rounded: u64,
    /// What was not run or not compared.
    pub skipped: Vec<Note>,
    /// What was changed to suit the device.
    pub adapted: Vec<Note>,
    /// What agreed only by an inference.
    pub inferred: Vec<Note>,
    /// The values that differ and cannot be compared.
    pub unstable: Vec<Note>,
    /// What launches printed.
    pub printed: Vec<Printed>,
    /// What the suppressions kept from being a finding.
    pub suppressed: Vec<Note>,
    /// How many such things there were, of which only the first are listed.
    pub suppressed_count: u64,
    /// Whether any byte of a command's results was compared.
    pub compared_memory: bool,
    /// The findings, by call. Without `all`, they are the failures that the app handled, and the first other finding.
    pub findings: Vec<Finding>,
    /// In a sampled trace: how many launches were run from their recorded inputs, and agreed.
    pub verified_alone: Option<u64>,
    pub(crate) is_replay: bool,
    /// The calls on which something was noted as lacking.
    pub(crate) unverified: FxHashSet<CallIndex>,
    /// All the calls of `unstable` and of `suppressed`, however many there are.
    pub(crate) unstable_calls: FxHashSet<CallIndex>,
    pub(crate) suppressed_calls: FxHashSet<CallIndex>,
    wants_all: bool,
    is_lacking: bool,
    last_rounded: Option<CallIndex>,
    printed_bytes: usize,
}

fn add(notes: &mut Vec<Note>, note: Note) {
    let is_new = || notes.len() < 2 * MAX_NOTES && notes[MAX_NOTES..].iter().all(|old| old.reason != note.reason);
    if notes.last() != Some(&note) && (notes.len() < MAX_NOTES || is_new()) {
        notes.push(note);
    }
}

impl RunOutcome {
    pub(crate) fn new(device: Device, job: &Job) -> Self {
        Self { device, is_replay: job.mode == Mode::Free, wants_all: job.all, ..Self::default() }
    }

    /// The finding that gives the verdict: the first, though a fault goes before something that the device lacks.
    pub fn first(&self) -> Option<&Finding> {
        self.findings.iter().find(|finding| finding.verdict.is_finding()).or(self.findings.first())
    }

    /// The first finding that is not a failure which the app handled, with the same order as [`Self::first`].
    pub fn unhandled(&self) -> Option<&Finding> {
        let mut unhandled = self.findings.iter().filter(|finding| !finding.handled);
        unhandled.clone().find(|finding| finding.verdict.is_finding()).or(unhandled.next())
    }

    /// The finding to look into: the first that the app did not handle, or else the first.
    pub fn preferred(&self) -> Option<&Finding> {
        self.unhandled().or(self.first())
    }

    /// Whether something that could hide a fault was not recorded or not run.
    pub fn is_lacking(&self) -> bool {
        self.is_lacking
    }

    pub(crate) fn add_event(&mut self, event: Event) {
        match event {
            Event::Finding(finding) if finding.handled && !self.wants_all && self.findings.len() >= MAX_NOTES => {
                add(&mut self.skipped, Note::new(None, Unverified::TooManyHandled))
            }
            Event::Suppressed(note) => {
                self.suppressed_count += 1;
                self.suppressed_calls.extend(note.call);
                add(&mut self.suppressed, note);
            }
            Event::ComparedMemory => self.compared_memory = true,
            Event::Finding(finding) => self.findings.push(*finding),
            Event::Skipped(note) => add(&mut self.skipped, note),
            Event::Lacking(note) => self.note_lacking(note),
            Event::Adapted(note) => add(&mut self.adapted, note),
            Event::Unstable(note) => {
                self.unstable_calls.extend(note.call);
                add(&mut self.unstable, note);
            }
            Event::Excused(note) => add(&mut self.inferred, note),
            Event::Rounded(call) => self.rounded += u64::from(self.last_rounded.replace(call) != Some(call)),
            Event::Printed(call, text) => {
                self.printed_bytes += text.len();
                match self.printed_bytes {
                    ..=MAX_PRINTED => self.printed.push(Printed { call, text: text.lossy().into() }),
                    _ => add(&mut self.skipped, Note::new(None, Unverified::TooMuchPrintf)),
                }
            }
            _ => {}
        }
    }

    pub(super) fn note_lacking(&mut self, note: Note) {
        self.is_lacking = true;
        self.unverified.extend(note.call);
        add(&mut self.skipped, note);
    }

    /// Adds what the trace itself lacks, and comes to the verdict.
    pub(crate) fn concluded(mut self, trace: &Trace) -> Self {
        for gap in clreplay_model::gaps::of(trace) {
            if !self.skipped.contains(&gap) {
                self.note_lacking(gap);
            }
        }
        clreplay_model::gaps::unchecked(trace).for_each(|note| add(&mut self.skipped, note));
        let without_finding = if self.is_lacking { Verdict::Incomplete } else { Verdict::Same };
        self.verdict = self.first().map_or(without_finding, |finding| finding.verdict);
        self
    }
}

impl Serialize for RunOutcome {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use serde_json::json;
        let named = crate::describe::device;
        let Self { verdict, judged, rounded, skipped, adapted, inferred, printed, suppressed, compared_memory, .. } =
            self;
        let lists_findings = self.wants_all || self.findings.iter().any(|finding| finding.handled);
        let parts = [
            json!({"verdict": verdict, "device": named(&self.device), "judged": judged, "skipped": skipped, "adapted": adapted}),
            json!(self.first()),
            json!({"rounded": rounded, "inferred": inferred, "printed": printed}),
            json!({"unstable": self.unstable, "suppressed": suppressed, "compared_memory": compared_memory}),
            json!(self.verified_alone.map(|count| json!({"verified_alone": count}))),
            json!(self.reference.as_ref().map(|device| json!({"reference": named(device)}))),
            json!(lists_findings.then(|| json!({"findings": self.findings}))),
        ];
        let fields: serde_json::Map<_, _> =
            parts.iter().filter_map(|part| part.as_object().cloned()).flatten().collect();
        fields.serialize(serializer)
    }
}
