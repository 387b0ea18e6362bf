//! What `explain` finds. These types serialise to the fields of its JSON, and their strings are not escaped.

use clreplay_format::CallIndex;
use clreplay_replay::{SourceLine, Suspect};
use serde::Serialize;
use std::fmt;

/// A kind of reason why a call goes wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    /// The kernel reads or writes outside an object.
    OutOfBounds,
    /// Its results depend on memory that nothing wrote.
    Uninitialised,
    /// Its work-items use the same memory in no fixed order.
    Race,
    /// The compiler's optimiser changes what it does.
    Optimiser,
    /// Relaxed floating-point rules change what it does.
    FastMath,
    /// The call asks for more than a device has.
    DeviceLimit,
    /// The compiler rejects the program.
    BuildError,
    /// The compiler dies or hangs on the program.
    CompilerCrash,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A cause, with what shows it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FoundCause {
    /// Its kind.
    pub cause: Cause,
    /// What shows it: sentences, one a line.
    pub evidence: String,
    /// The number of the source line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    /// That line's file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// That line's text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// The global id of a work-item that shows it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub work_item: Option<[u64; 3]>,
    /// The call that it concerns.
    pub call: CallIndex,
    /// That call's kernel, if it is a launch.
    pub kernel: Option<String>,
}

impl FoundCause {
    pub(super) fn place(&mut self, line: Option<SourceLine>) {
        if let Some(SourceLine { file, line, text }) = line.filter(|_| self.line.is_none()) {
            (self.file, self.line, self.source) = (Some(file), Some(line), Some(text));
        }
    }
}

/// An experiment that could not be made, or not in full.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct NotTried {
    /// Which.
    pub experiment: String,
    /// Why not.
    pub reason: String,
    /// The call that it concerns.
    pub call: CallIndex,
}

/// Why calls go wrong, as far as experiments show.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Explanation {
    /// The causes, surest first.
    pub causes: Vec<FoundCause>,
    /// What could not be tried.
    pub not_tried: Vec<NotTried>,
    /// The experiments that were made.
    pub tried: Vec<String>,
    /// What was seen that establishes no cause.
    pub remarks: Vec<clreplay_replay::Note>,
    /// The calls that were looked into.
    pub calls: Vec<Suspect>,
    /// Why no experiment could run on a call that they were meant for. Finding no cause then says nothing.
    pub inconclusive: Option<String>,
}

/// Takes down what is found about one call.
pub(super) struct Diagnosis<'a> {
    pub explanation: &'a mut Explanation,
    pub subject: Suspect,
}

impl<'a> Diagnosis<'a> {
    pub fn open(explanation: &'a mut Explanation, subject: Suspect) -> Self {
        explanation.calls.push(subject.clone());
        Self { explanation, subject }
    }

    pub fn has(&self, cause: Cause) -> bool {
        self.position(cause).is_some()
    }

    /// Whether the kernel was found to do something whose outcome OpenCL leaves open.
    pub fn has_undefined_behaviour(&self) -> bool {
        [Cause::OutOfBounds, Cause::Uninitialised, Cause::Race].into_iter().any(|cause| self.has(cause))
    }

    fn position(&self, cause: Cause) -> Option<usize> {
        self.explanation.causes.iter().position(|reason| reason.cause == cause && reason.call == self.subject.call)
    }

    /// Adds evidence for a cause, which is new or known.
    pub fn blame(&mut self, cause: Cause, evidence: impl AsRef<str>) -> &mut FoundCause {
        let (known, causes) = (self.position(cause), &mut self.explanation.causes);
        if known.is_none() {
            let Suspect { call, kernel, .. } = self.subject.clone();
            let (evidence, line, file, source, work_item) = Default::default();
            causes.push(FoundCause { cause, evidence, line, file, source, work_item, call, kernel });
        }
        let at = known.unwrap_or(causes.len() - 1);
        causes[at].evidence.extend([if known.is_some() { "\n" } else { "" }, evidence.as_ref()]);
        &mut causes[at]
    }

    pub fn tried(&mut self, experiment: &str) {
        if !self.explanation.tried.iter().any(|tried| tried == experiment) {
            self.explanation.tried.push(experiment.into());
        }
    }

    pub fn not_tried(&mut self, experiment: &str, reason: impl Into<String>) {
        let not_tried = NotTried { experiment: experiment.into(), reason: reason.into(), call: self.subject.call };
        self.explanation.not_tried.push(not_tried);
    }

    /// Notes that the device died or failed in every run of the call, in this way.
    pub fn never_ran(&mut self, how: &str) {
        let call = self.subject.call;
        self.explanation.inconclusive.get_or_insert_with(|| format!("no run of call {call} finished: {how}"));
    }

    pub fn remark(&mut self, remark: impl Into<String>) {
        self.explanation
            .remarks
            .push(clreplay_replay::Note::new(self.subject.call, clreplay_model::Reason::todo(remark)));
    }
}

/// How an operand's values differ, in words: "3 values of arg 1 `dst` (index 7: 0.5, then NaN)".
pub(super) fn contrast((operand, it): &(&crate::isolated::Operand, clreplay_replay::compare::Difference)) -> String {
    let values = if it.count == 1 { "value" } else { "values" };
    format!(
        "{} {values} of {} (index {}: {}, then {})",
        it.count, operand.label, it.first_index, it.expected, it.actual
    )
}
