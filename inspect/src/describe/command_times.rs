//! Tells when each call and command ran, as far as a capture saw it.

use clreplay_format::{Call, ObjectId, Summary, Time};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// From a timed call's entry to its return. One that never returned lasts as long as its process.
pub fn time_in_call(call: &Call, summary: &Summary) -> Option<Range<Time>> {
    let (entered, process_end) = (call.time?, || summary.process(call.process)?.end.map(|end| end.time));
    Some(entered..call.outcome.as_ref().map_or_else(process_end, |outcome| outcome.time).unwrap_or(entered))
}

/// For each queue, when its latest command completed.
#[derive(Default)]
pub struct CommandTimes(FxHashMap<ObjectId, Time>);

impl CommandTimes {
    /// When the next call's command ran, if its completion was recorded. Its start is not recorded, so it counts from
    /// when it was enqueued, or else from when the one before it ended.
    pub fn next(&mut self, call: &Call) -> Option<Range<Time>> {
        let (entered, completed) = (call.time?, call.completion()?);
        let idle_from = self.0.entry(call.queue()?).or_insert(entered);
        let start = entered.max(*idle_from).min(completed);
        *idle_from = completed.max(*idle_from);
        Some(start..completed)
    }
}
