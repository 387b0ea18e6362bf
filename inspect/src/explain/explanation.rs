//! What `explain` finds. These types serialise to the fields of its JSON, and their strings are not escaped.

use crate::probed::ExpressionValue;
use clreplay_format::CallIndex;
use clreplay_model::{Note, Reason, SourceLine};
use clreplay_replay::Suspect;
use serde::Serialize;
use std::fmt;

/// A kind of fault that makes a call go wrong.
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
    /// Two drivers compute one statement differently from the same operands, and OpenCL does not allow that.
    Driver,
    /// The kernel makes a NaN or an infinity from finite inputs, and the app reads it.
    Nan,
    /// A `native_` or `half_` function is too inexact on this device.
    NativePrecision,
    /// The kernel's results depend on the size of its sub-groups.
    SubGroupSize,
    /// The app reads back bytes of a kernel's output that nothing wrote.
    UnwrittenOutput,
    /// The host lays a struct out otherwise than the kernel.
    StructLayout,
    /// The app's objects fill the device's memory.
    OutOfMemory,
    /// The driver ends a launch that runs too long.
    Watchdog,
    /// A cached binary behaves otherwise than a fresh build of its source.
    StaleBinary,
    /// Two builds differ in a statement for which OpenCL defines no result, such as one that overflows an `int`.
    UndefinedBehaviour,
    /// A call breaks a rule of the API. This cause and those below are findings of `check`.
    FailedCall,
    /// Two commands use the same memory, one of them writes it, and nothing orders them.
    UnorderedAccess,
    /// An object is used after its last release.
    UseAfterRelease,
    /// A command uses memory that is mapped.
    StillMapped,
    /// Memory is used in a way that its flags forbid.
    AccessFlags,
    /// An object of another API is used without being acquired.
    NotAcquired,
    /// The source of a non-blocking write changes before the app can know that the write is complete.
    HostMemoryReused,
    /// Threads set the arguments of one kernel without taking turns.
    SharedKernel,
}

/// Stands for an experiment's name where none at all was made.
pub(super) const EVERY_EXPERIMENT: &str = "every experiment";

pub(crate) const UNDEFINED_BEHAVIOUR: [Cause; 3] = [Cause::OutOfBounds, Cause::Uninitialised, Cause::Race];

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A cause that was found, with its evidence.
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
    /// The values that went into the statement at that line.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub operands: Vec<Operand>,
    /// That statement's result on the reference device, or in the safer build.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expected: Option<ExpressionValue>,
    /// Its result in the launch that goes wrong.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub actual: Option<ExpressionValue>,
}

/// A value that goes into a statement.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Operand {
    /// How the source names it.
    pub text: String,
    /// Its value.
    pub value: ExpressionValue,
}

impl FoundCause {
    /// Gives it this source line, unless it has one.
    pub(super) fn place(&mut self, line: Option<SourceLine>) {
        if let Some(SourceLine { file, line, text }) = line.filter(|_| self.line.is_none()) {
            (self.file, self.line, self.source) = (Some(file), Some(line), Some(text));
        }
    }
}

/// An experiment that could not be made, or not in full.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct NotTried {
    /// Its name.
    pub experiment: String,
    /// Why not.
    pub reason: String,
    /// The reason's stable name.
    pub code: String,
    /// The call that it concerns.
    pub call: CallIndex,
}

impl From<&NotTried> for Note {
    fn from(NotTried { experiment, reason, code, call }: &NotTried) -> Self {
        Self { call: Some(*call), reason: format!("{experiment}: {reason}"), code: code.clone() }
    }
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
    pub remarks: Vec<Note>,
    /// The calls that were examined.
    pub calls: Vec<Suspect>,
    /// Why no experiment could run on a call that they were meant for. Finding no cause then says nothing.
    pub inconclusive: Option<String>,
}

/// Adds what is found about one call to an explanation.
pub(super) struct Diagnosis<'a> {
    explanation: &'a mut Explanation,
    examined: Suspect,
}

impl<'a> Diagnosis<'a> {
    pub fn new(explanation: &'a mut Explanation, examined: Suspect) -> Self {
        if explanation.calls.iter().all(|known| known.call != examined.call) {
            explanation.calls.push(examined.clone());
        }
        Self { explanation, examined }
    }

    pub fn has(&self, cause: Cause) -> bool {
        self.position(cause).is_some()
    }

    pub fn has_undefined_behaviour(&self) -> bool {
        UNDEFINED_BEHAVIOUR.into_iter().any(|cause| self.has(cause))
    }

    /// The causes that the call has so far.
    pub fn causes(&self) -> impl Iterator<Item = Cause> {
        self.explanation.causes.iter().filter(|found| found.call == self.examined.call).map(|found| found.cause)
    }

    pub fn has_any_cause(&self) -> bool {
        self.causes().next().is_some()
    }

    fn position(&self, cause: Cause) -> Option<usize> {
        self.explanation.causes.iter().position(|found| found.cause == cause && found.call == self.examined.call)
    }

    /// Adds evidence for a cause, which is new or known.
    pub fn blame(&mut self, cause: Cause, evidence: impl AsRef<str>) -> &mut FoundCause {
        let (known, causes) = (self.position(cause), &mut self.explanation.causes);
        if known.is_none() {
            let Suspect { call, kernel, .. } = self.examined.clone();
            let (evidence, line, file, source, work_item, operands, expected, actual) = Default::default();
            causes.push(FoundCause {
                cause,
                evidence,
                line,
                file,
                source,
                work_item,
                call,
                kernel,
                operands,
                expected,
                actual,
            });
        }
        let at = known.unwrap_or(causes.len() - 1);
        causes[at].evidence.extend([if known.is_some() { "\n" } else { "" }, evidence.as_ref()]);
        &mut causes[at]
    }

    /// Takes a cause back.
    pub fn withdraw(&mut self, cause: Cause) -> Option<FoundCause> {
        self.position(cause).map(|at| self.explanation.causes.remove(at))
    }

    /// Whether an experiment on any call was not made for the reason that has this code.
    pub fn has_met(&self, code: &str) -> bool {
        self.explanation.not_tried.iter().any(|it| it.code == code)
    }

    pub fn tried(&mut self, experiment: &str) {
        if !self.explanation.tried.iter().any(|tried| tried == experiment) {
            self.explanation.tried.push(experiment.into());
        }
    }

    pub fn not_tried(&mut self, experiment: &str, reason: impl Into<Reason>) {
        let (Reason { code, sentence: reason, .. }, call) = (reason.into(), self.examined.call);
        self.explanation.not_tried.push(NotTried { experiment: experiment.into(), reason, code, call });
    }

    /// Notes that no run of the call finished, so that finding no cause says nothing.
    pub fn never_ran(&mut self, why: impl fmt::Display) {
        self.explanation.inconclusive.get_or_insert(format!("no run of call {} finished: {why}", self.examined.call));
    }

    /// Notes that some run died in each experiment on the call.
    pub fn no_experiment_finished(&mut self, why: impl fmt::Display) {
        let call = self.examined.call;
        self.explanation.inconclusive.get_or_insert(format!("no experiment on call {call} finished: {why}"));
    }

    /// Takes [`Self::never_ran`] back, since a copy of the call's kernel has finished and shown a cause.
    pub fn has_run(&mut self) {
        let start = format!("no run of call {} finished", self.examined.call);
        self.explanation.inconclusive.take_if(|why| why.starts_with(&start));
    }

    pub fn remark(&mut self, remark: impl Into<Reason>) {
        self.explanation.remarks.push(Note::new(self.examined.call, remark));
    }
}
