//! What `explain` is asked to look into, and with what means.

use clreplay_format::{CallIndex, Text};
use clreplay_replay::{Finding, Runner, Target};
use std::time::Duration;

/// How long Oclgrind may take over one launch, unless the user says otherwise.
pub const OCLGRIND_SECONDS: u64 = 20;

/// How long further shapes of launch are examined, unless the user says otherwise.
pub const BUDGET_SECONDS: u64 = 60;

/// What to explain.
#[derive(Clone, Copy)]
pub enum Selection<'a> {
    /// This call, whether or not it goes wrong.
    Call(CallIndex),
    /// The call of a finding, or the launches that it leads back to. After a failure that the app handled, also
    /// everything else, as if nothing had been found.
    Finding(&'a Finding),
    /// The first launch of each kernel, then other shapes of launch within the budget.
    Everything,
}

/// What the experiments may use.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Options<'a> {
    /// Oclgrind's time for each launch.
    pub oclgrind_time: Duration,
    /// A device whose results count as right, in place of the recorded ones.
    pub reference: Option<&'a Runner>,
    /// The installed devices. One that computes what was recorded can stand in for a reference.
    pub devices: &'a [Target],
    /// The time for launches of other shapes, once one launch of each kernel has been examined.
    pub budget: Duration,
    /// Sources from outside the trace, from which to build afresh the kernels that the app loaded from binaries.
    pub sources: &'a [Text],
}

impl Default for Options<'_> {
    fn default() -> Self {
        let [oclgrind_time, budget] = [OCLGRIND_SECONDS, BUDGET_SECONDS].map(Duration::from_secs);
        Self { oclgrind_time, reference: None, devices: &[], budget, sources: &[] }
    }
}
