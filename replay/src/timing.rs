//! A pass that times a trace's launches, transfers and builds: what it is asked, and what it reports.

use clreplay_format::{CallIndex, Text};
use serde::{Deserialize, Serialize};

/// How a pass is timed. Its commands never overlap, so that a slow one cannot make another look slow.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Timing {
    /// Whether to wait for each command, so that a failure shows at the command that causes it. A CPU device is always
    /// waited for, since the worker would otherwise take cores from its kernels.
    pub waits: bool,
    /// Whether to use the host's clock, from a command's call to its end, in place of the device's timestamps.
    pub by_host_clock: bool,
    /// Whether to compare each command's inputs with those in a `full` trace, and restore the ones that differ.
    pub restores_inputs: bool,
    /// Whether to report [`Report::FreeShare`], if the device is a CPU.
    pub measures_load: bool,
}

/// What calls are grouped by.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Subject {
    /// The launches of the kernels of this name.
    Kernel(Text),
    /// The transfers by this function.
    Transfer(String),
    /// The builds that this call of the trace leads to.
    Build(CallIndex),
}

/// How long one call's work took.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CallTime {
    /// The call.
    pub call: CallIndex,
    /// Its time.
    pub nanoseconds: u64,
    /// The bytes that a transfer moved.
    #[serde(default, skip_serializing_if = "is_default")]
    pub bytes: u64,
    /// Whether it is only a part of the app's call, as a command buffer's launches are.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_part: bool,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// What a timed pass reports, beside its events.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Report {
    /// The next times of one subject, in run order.
    Times(Subject, Vec<CallTime>),
    /// Some command would not have had its recorded inputs without [`Timing::restores_inputs`].
    InputsRestored,
    /// The device's timestamps of this launch cannot be used, for this reason. The pass's times are void.
    BadTimestamps(CallIndex, String),
    /// The share of the cores' time, from 0 to 1, that other processes left to this one just after the pass.
    FreeShare(f64),
}
