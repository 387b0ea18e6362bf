//! The times that commands took in the recording.

use clreplay_format::{CallIndex, Damage, Text, Trace};
use clreplay_replay::timing::{CallTime, Subject};
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Default)]
pub(super) struct RecordedTimes {
    /// The nanoseconds of commands, sorted by call.
    times: Vec<(CallIndex, u64)>,
    /// The kernels whose times are those of the capture's waits.
    waited_for: FxHashSet<Subject>,
}

impl RecordedTimes {
    /// By the device's clock. No command takes a nanosecond or less: such times come from a driver that answers with
    /// constants.
    pub fn of(trace: &Trace) -> Result<Self, Damage> {
        let times = clreplay_model::recorded_device_times(trace)?.into_iter();
        let times = times.map(|(call, span)| (call, span.end - span.start)).filter(|(_, time)| *time > 1).collect();
        Ok(Self { times, ..Self::default() })
    }

    #[cfg(test)]
    pub fn one(call: CallIndex, nanoseconds: u64) -> Self {
        Self { times: vec![(call, nanoseconds)], ..Self::default() }
    }

    /// Gives each kernel that has no times those from its launches' calls until the capture saw them end. The launches
    /// themselves took at most that long.
    pub fn add_waits(&mut self, trace: &Trace) -> Result<(), Damage> {
        let (mut timed, mut waits) = (FxHashSet::<Text>::default(), FxHashMap::<Text, Vec<_>>::default());
        for call in trace.calls(CallIndex(0)) {
            let call = call?;
            let wait = call.time.zip(call.completion()).filter(|(entered, ended)| entered < ended);
            match (call.kernel, wait) {
                (Some(kernel), _) if self.nanoseconds(call.index).is_some() => _ = timed.insert(kernel),
                (Some(kernel), Some((entered, ended))) => {
                    waits.entry(kernel).or_default().push((call.index, (ended.0 - entered.0).saturating_mul(1000)))
                }
                _ => {}
            }
        }
        for (kernel, waits) in waits.into_iter().filter(|(kernel, _)| !timed.contains(kernel)) {
            self.waited_for.insert(Subject::Kernel(kernel));
            self.times.extend(waits);
        }
        self.times.sort_unstable();
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.times.is_empty()
    }

    /// Whether a subject's calls may have taken much less than their times.
    pub fn is_upper_bound(&self, subject: &Subject) -> bool {
        self.waited_for.contains(subject)
    }

    fn nanoseconds(&self, call: CallIndex) -> Option<u64> {
        Some(self.times[self.times.binary_search_by_key(&call, |(call, _)| *call).ok()?].1)
    }

    pub fn seconds(&self, time: &CallTime) -> Option<f64> {
        Some(self.nanoseconds(time.call).filter(|_| !time.is_part)? as f64 / 1e9)
    }
}
