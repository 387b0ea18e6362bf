//! Every reason that clreplay gives for a result: its code, its data and its sentence.
//!
//! A code is part of the JSON, and never changes. A sentence may be reworded. Neither is escaped.

use clreplay_format::{CallIndex, Text};
use serde::{Deserialize, Serialize};

macro_rules! families {
    ($($module:ident::$name:ident,)*) => {
        $(pub use $module::$name;

        impl From<$name> for Reason {
            fn from(reason: $name) -> Self {
                Self { code: reason.code().into(), sentence: reason.to_string() }
            }
        })*

        /// Every code.
        pub fn codes() -> impl Iterator<Item = &'static str> {
            [$($name::CODES),*].into_iter().flatten().copied()
        }
    };
}

mod adaptation;
mod debug_obstacle;
mod diff;
pub(crate) mod exceeded_limit;
mod expected_from;
mod experiment_remark;
mod failure;
mod gap;
mod missing_feature;
mod profile_note;
mod program_note;
mod reduce_note;
mod report_note;
mod setup_fault;
mod stand_in;
mod suppressed;
mod unplayable;
mod unprobed;
mod untried;
mod unverified;

families! {
    // The released results of a comparison hold its sentences, so that family is defined beneath this crate.
    clreplay_compare::Inference,
    adaptation::Adaptation,
    debug_obstacle::DebugObstacle,
    exceeded_limit::ExceededLimit,
    diff::DiffReason,
    expected_from::ExpectedFrom,
    experiment_remark::ExperimentRemark,
    failure::Failure,
    gap::Gap,
    missing_feature::MissingFeature,
    profile_note::ProfileNote,
    program_note::ProgramNote,
    reduce_note::ReduceNote,
    report_note::ReportNote,
    setup_fault::SetupFault,
    stand_in::StandIn,
    suppressed::Suppressed,
    unplayable::Unplayable,
    unprobed::Unprobed,
    untried::Untried,
    unverified::Unverified,
}

/// Any reason, as it crosses from a worker or goes into a result. Only the enums of this module make one.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reason {
    /// Its stable name.
    pub code: String,
    /// What the user reads.
    #[serde(rename = "reason")]
    pub sentence: String,
}

impl Reason {
    /// The same reason, about one part of its subject, such as an argument or one of two traces.
    pub fn about(self, part: impl std::fmt::Display) -> Self {
        Self { sentence: format!("{part}: {}", self.sentence), ..self }
    }

    /// The same reason, about a kernel's argument, as far as their names are known.
    pub fn about_argument(self, kernel: Option<&Text>, argument: Option<&Text>) -> Self {
        let kernel = kernel.map(crate::shown_kernel_name);
        match (kernel.as_ref().map(Text::lossy), argument.map(Text::lossy)) {
            (Some(kernel), Some(argument)) => self.about(format_args!("`{argument}` of `{kernel}`")),
            (Some(name), None) | (None, Some(name)) => self.about(format_args!("`{name}`")),
            (None, None) => self,
        }
    }
}

impl std::fmt::Display for Reason {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.sentence.fmt(f)
    }
}

/// Something that was not run, not compared, or changed to suit the device.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Note {
    /// The first call that it concerns.
    pub call: Option<CallIndex>,
    /// What, and why.
    pub reason: String,
    /// The reason's stable name.
    #[serde(default)]
    pub code: String,
}

impl Note {
    /// A note on one call, or with `None` on the whole trace.
    pub fn new(call: impl Into<Option<CallIndex>>, reason: impl Into<Reason>) -> Self {
        let Reason { code, sentence } = reason.into();
        Self { call: call.into(), reason: sentence, code }
    }
}

impl From<Note> for Reason {
    fn from(note: Note) -> Self {
        Self { code: note.code, sentence: note.reason }
    }
}
