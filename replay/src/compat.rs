//! The released names that the rest of the crate no longer uses.

use clreplay_format::{Call, Device, Summary};
use clreplay_model as model;

impl crate::Finding {
    /// The same, with a reason that has no code.
    #[deprecated = "use `with_reason`"]
    pub fn because(self, reason: impl Into<String>) -> Self {
        Self { reason: Some(reason.into()), reason_code: None, ..self }
    }
}

/// Where the bytes of each owner come from.
#[deprecated = "moved to `clreplay_model`"]
pub type Lineage = model::Lineage;

/// Reads the sources of a trace's kernels.
#[deprecated = "moved to `clreplay_model::KernelCache`"]
pub type Readings<'a> = model::KernelCache<'a>;

/// A source with its includes in place.
#[deprecated = "moved to `clreplay_model::TranslationUnit`"]
pub type Unit = model::TranslationUnit;

/// Bytes of an owner, with what was last written there.
#[deprecated = "moved to `clreplay_model::WrittenRange`"]
pub type Write = model::WrittenRange;

/// A device, with all that a worker needs to run on it.
#[deprecated = "renamed to `Runner`"]
pub type Rig = crate::Runner;

/// Bytes that a command found, left or gave the app.
#[deprecated = "renamed to `ObservedBytes`"]
pub type Seen = crate::ObservedBytes;

/// How much a worker has done.
#[deprecated = "renamed to `JobCounts`"]
pub type Tally = crate::JobCounts;

/// How a job ended.
#[deprecated = "renamed to `JobEnd`"]
pub type Ran = crate::JobEnd;

/// The device on which a trace was recorded.
#[deprecated = "moved to `clreplay_model`"]
pub fn recorded_device(summary: &Summary) -> Option<&Device> {
    model::recorded_device(summary)
}

/// Whether the trace ends before the call does.
#[deprecated = "moved to `clreplay_model::gaps`"]
pub fn is_unfinished(call: &Call, summary: &Summary) -> bool {
    model::gaps::is_unfinished(call, summary)
}

pub(crate) mod compare {
    #[allow(deprecated)]
    pub use clreplay_compare::Rule;

    /// What memory holds, and how it was computed.
    #[deprecated = "renamed to `BufferType`"]
    pub type Subject = clreplay_compare::BufferType;
}
