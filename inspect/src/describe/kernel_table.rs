//! Counts each kernel's launches, and the time that they took in the capture.

use super::{CommandTimes, DeviceTimes};
use clreplay_format::{Call, CallIndex, Text};
use rustc_hash::FxHashMap;
use serde::Serialize;

/// The launches of the kernels that have one name.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct KernelRow {
    /// As it was recorded. It is not escaped.
    pub name: String,
    /// How many there are.
    pub launches: u64,
    /// How many of them failed, at once or later, or never returned.
    pub failed: u64,
    /// How many of them have a time.
    pub timed: u64,
    /// The sum of those: the device's, or else [estimates](CommandTimes), which include capture's own work.
    pub seconds: Option<f64>,
    /// The first of them.
    pub first_call: CallIndex,
}

/// The kernels that the calls so far have launched.
#[derive(Default)]
pub struct KernelTable {
    times: CommandTimes,
    /// Each row, with its time in nanoseconds.
    rows: FxHashMap<Text, (KernelRow, u64)>,
}

impl KernelTable {
    /// Takes in the next call.
    pub fn add(&mut self, call: &Call) {
        self.add_with(call, &DeviceTimes::default());
    }

    /// The same for a trace that may have device times. If it has any, no launch's time is estimated.
    pub fn add_with(&mut self, call: &Call, device_times: &DeviceTimes) {
        let estimate = self.times.next(call).map(|ran| (ran.end.0 - ran.start.0).saturating_mul(1000));
        let Some(kernel) = call.kernel.as_ref().filter(|_| call.is_launch()) else { return };
        if !self.rows.contains_key(kernel) {
            let (name, first_call) = (kernel.lossy().into(), call.index);
            let row = KernelRow { name, launches: 0, failed: 0, timed: 0, seconds: None, first_call };
            self.rows.insert(kernel.clone(), (row, 0));
        }
        let Some((row, nanoseconds)) = self.rows.get_mut(kernel) else { return };
        row.launches += 1;
        row.failed += u64::from(call.outcome.is_none() || call.failure().is_some());
        let measured = device_times.get(call.index).map(|time| time.end - time.start);
        if let Some(time) = if device_times.is_empty() { estimate } else { measured } {
            *nanoseconds = nanoseconds.saturating_add(time);
            (row.timed, row.seconds) = (row.timed + 1, Some(*nanoseconds as f64 / 1e9));
        }
    }

    /// Those that took longest first, and then those with the most launches.
    pub fn rows(&self) -> Vec<KernelRow> {
        let mut rows = Vec::from_iter(self.rows.values());
        rows.sort_by_key(|(row, nanoseconds)| (std::cmp::Reverse((*nanoseconds, row.launches)), row.first_call));
        rows.into_iter().map(|(row, _)| row.clone()).collect()
    }
}
