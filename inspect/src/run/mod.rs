//! Runs a trace on a device, and comes to a verdict. Start reading at `bisect.rs`.

mod app_mistakes;
mod bisect;
mod call_lookup;
mod contradictions;
pub(crate) mod long_launch;
mod outcome;
mod repeats;
mod rerecord;
mod rerun;
mod samples;
pub(crate) mod suspects;
mod value_pair;

pub use crate::compat::run::*;
pub use bisect::{Scope, bisect, replay};
pub(crate) use bisect::{bisect_all, bisect_rerecorded, rerecord_and_bisect};
pub use call_lookup::CallLookup;
pub use outcome::{Printed, RunOutcome};
pub(crate) use repeats::find_in_repeats;
pub(crate) use rerecord::Rerecording;
pub use rerecord::{rerecord, rerecord_for};
pub use rerun::{Inputs, Rerun, rerun};
pub(crate) use value_pair::{Agreement, ValuePair};

use clreplay_format::Damage;
use clreplay_replay::{Event, Runner};

/// Why a run came to no verdict.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The device could not be used.
    #[error(transparent)]
    Replay(#[from] clreplay_replay::Error),
    /// The trace could not be read.
    #[error(transparent)]
    Damage(#[from] Damage),
    /// A new trace could not be written.
    #[error("cannot write a new recording")]
    Write(#[from] std::io::Error),
    /// A new trace could not be read.
    #[error("cannot read a new recording")]
    Reopen(#[from] clreplay_format::OpenError),
}

/// Sees progress, and what the driver says, as a run goes on.
pub type Watcher<'a> = &'a mut dyn FnMut(&Event);

/// A runner for the trace that these calls make, in which they have other numbers.
pub(crate) fn renumbered(runner: &Runner, trimmed: &crate::trim::Trimmed) -> Runner {
    runner.clone().with_suppressions(runner.suppressions().renumbered(trimmed.calls.iter().map(|call| call.index)))
}
