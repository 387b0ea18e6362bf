//! What a run finds. These types serialise to the fields of the command line's JSON.

use clreplay_compare::Difference;
use clreplay_format::{Call, CallIndex, Ending, ObjectId, Status};
use clreplay_model::{Note, Reason, SourceLine, reasons::Failure};
use serde::{Deserialize, Serialize};
use std::fmt;

/// The answer to a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// Everything recorded was run, and agreed.
    Same,
    /// Memory differs beyond the tolerance.
    Differs,
    /// A call failed.
    Error,
    /// A call killed its process.
    Crash,
    /// A call outlasted the timeout.
    Hang,
    /// The device lacks something.
    Unsupported,
    /// Nothing was found, but something was not recorded or not run.
    #[default]
    Incomplete,
}

impl Verdict {
    /// Whether it says that something went wrong in a call.
    pub fn is_finding(self) -> bool {
        matches!(self, Self::Differs | Self::Error | Self::Crash | Self::Hang)
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Where a failure shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SeenIn {
    /// Only in the trace.
    Recording,
    /// Only on this device.
    Replay,
    /// In the trace and on this device.
    Both,
}

/// One call that went wrong. Its strings come from a trace or a driver, and are not escaped.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    /// What went wrong.
    pub verdict: Verdict,
    /// The call.
    pub call: CallIndex,
    /// Its function.
    pub function: String,
    /// The kernel that is blamed.
    pub kernel: Option<String>,
    /// The call failed in the recording, and the app went on to launch kernels.
    #[serde(default)]
    pub handled: bool,
    /// Which launch it is, from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub launch: Option<u64>,
    /// With `differs`: what differs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub differences: Vec<Difference>,
    /// With `differs`: whether the device disagrees with itself on a rerun.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub varies: Option<bool>,
    /// With `error`: the status, by name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<String>,
    /// With `error`: the status, as a number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<i32>,
    /// With `differs`: an object that was changed by a command which does not name it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub damaged: Option<ObjectId>,
    /// With `differs`: the later call at which it showed, if not at this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub noticed_at: Option<CallIndex>,
    /// With `crash`: the signal, unless the driver called `exit`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signal: Option<i32>,
    /// Where that stands for a Windows exception: its code, such as `0xC0000005`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exception: Option<String>,
    /// That exception's name, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exception_name: Option<String>,
    /// With `error`, `crash` and `hang`: where it shows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seen_in: Option<SeenIn>,
    /// What happened, or what the device lacks, in a sentence.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The reason's stable name. Elsewhere that is called `code`, but here `code` is the status.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason_code: Option<String>,
    /// Earlier commands that may have caused it, where none can be singled out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub suspects: Vec<Suspect>,
    /// The build log, or what the driver said last.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log: Option<String>,
    /// The line of a build's first error.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<SourceLine>,
}

impl Finding {
    /// The last call that it takes to show.
    pub fn last_call(&self) -> CallIndex {
        self.noticed_at.unwrap_or(self.call)
    }

    /// A finding about this call, with no evidence yet.
    pub fn new(verdict: Verdict, call: &Call) -> Self {
        let Suspect { call, function, kernel } = Suspect::from(call);
        Self { verdict, call, function, kernel, ..Self::default() }
    }

    /// The finding that this call left other values, on a device that is not known to vary.
    pub(crate) fn differs(call: &Call, differences: Vec<Difference>) -> Self {
        Self { differences, varies: Some(false), ..Self::new(Verdict::Differs, call) }
    }

    /// The finding that this call failed with this status.
    pub fn error(call: &Call, status: Status, seen_in: SeenIn) -> Self {
        let finding = Self::new(Verdict::Error, call);
        Self { status: Some(status.to_string()), code: Some(status.0), seen_in: Some(seen_in), ..finding }
    }

    /// A failed call's function and status, as a note.
    pub fn status_note(&self) -> Note {
        Note::new(self.call, Failure::CallFailed(self.function.clone(), self.status.clone().unwrap_or_default()))
    }

    /// The same finding, of a process that this signal or exception ended.
    pub(crate) fn with_signal(self, signal: Option<i32>) -> Self {
        let exception = signal.filter(|code| *code < 0);
        let exception_name = exception.and_then(|code| Ending::Signal(code).name()).map(String::from);
        Self { signal, exception: exception.map(|code| format!("{code:#010X}")), exception_name, ..self }
    }

    /// The same finding with this reason.
    pub fn with_reason(self, reason: impl Into<Reason>) -> Self {
        let reason = reason.into();
        Self { reason: Some(reason.sentence), reason_code: Some(reason.code), ..self }
    }
}

/// A command that may have caused a later failure.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Suspect {
    /// The call.
    pub call: CallIndex,
    /// Its function.
    pub function: String,
    /// Its kernel, if it is a launch.
    pub kernel: Option<String>,
}

impl From<&Call> for Suspect {
    fn from(call: &Call) -> Self {
        let kernel = call.kernel.as_ref().map(|name| name.lossy().into_owned());
        Self { call: call.index, function: call.function.name.to_owned(), kernel }
    }
}
