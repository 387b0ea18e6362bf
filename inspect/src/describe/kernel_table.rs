//! Counts each kernel's launches, and the time that they took in the capture.

use super::CommandTimes;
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
    /// How many of them were seen to complete, and so have a time.
    pub timed: u64,
    /// The sum of those [times](CommandTimes), which include capture's own work.
    pub seconds: Option<f64>,
    /// The first of them.
    pub first_call: CallIndex,
}

/// The kernels that the calls so far have launched.
#[derive(Default)]
pub struct KernelTable {
    times: CommandTimes,
    /// Each row, with its time in microseconds.
    rows: FxHashMap<Text, (KernelRow, u64)>,
}

impl KernelTable {
    /// Takes in the next call.
    pub fn add(&mut self, call: &Call) {
        let ran = self.times.next(call);
        let Some(kernel) = call.kernel.as_ref().filter(|_| call.is_launch()) else { return };
        if !self.rows.contains_key(kernel) {
            let (name, first_call) = (kernel.lossy().into(), call.index);
            let row = KernelRow { name, launches: 0, failed: 0, timed: 0, seconds: None, first_call };
            self.rows.insert(kernel.clone(), (row, 0));
        }
        let Some((row, microseconds)) = self.rows.get_mut(kernel) else { return };
        row.launches += 1;
        row.failed += u64::from(call.outcome.is_none() || call.failure().is_some());
        if let Some(ran) = ran {
            *microseconds = microseconds.saturating_add(ran.end.0 - ran.start.0);
            (row.timed, row.seconds) = (row.timed + 1, Some(*microseconds as f64 / 1e6));
        }
    }

    /// Those that took longest first, and then those with the most launches.
    pub fn rows(&self) -> Vec<KernelRow> {
        let mut rows = Vec::from_iter(self.rows.values());
        rows.sort_by_key(|(row, microseconds)| (std::cmp::Reverse((*microseconds, row.launches)), row.first_call));
        rows.into_iter().map(|(row, _)| row.clone()).collect()
    }
}
