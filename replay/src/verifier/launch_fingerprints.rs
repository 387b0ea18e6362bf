//! Compares what a launch between samples leaves with the fingerprints that the recorded device took of it.

use crate::executor::PlayResult;
use crate::pass::Pass;
use clreplay_fingerprint::whole_fingerprint;
use clreplay_format::{Call, CallIndex, LaunchFingerprint};
use rustc_hash::FxHashMap;

/// Those of the calls that the job reports on.
#[derive(Default)]
pub(super) struct RecordedFingerprints(Option<FxHashMap<CallIndex, Vec<LaunchFingerprint>>>);

impl RecordedFingerprints {
    /// Each fingerprint of a launch, with whether the device holds bytes that have it. Reading them all is costly, so only
    /// a job that watches an object does: one that looks again into a range that went wrong.
    pub fn compare(&mut self, pass: &mut Pass, launch: &Call) -> PlayResult<Vec<(LaunchFingerprint, bool)>> {
        let Some(until) = pass.job.until.filter(|_| pass.job.watch.is_some()) else { return Ok(Vec::new()) };
        let by_call = self.0.get_or_insert_with(|| {
            let mut by_call = FxHashMap::<_, Vec<_>>::default();
            let all = pass.trace.launch_fingerprints(pass.job.from..until);
            all.for_each(|fingerprint| by_call.entry(fingerprint.call).or_default().push(fingerprint));
            by_call
        });
        let mut compared = Vec::new();
        for fingerprint in by_call.remove(&launch.index).unwrap_or_default() {
            let (owner, range) = (fingerprint.object, fingerprint.range.clone());
            if !range.is_empty() && pass.state().owner_of_range(owner, &range).is_some() {
                let matches = whole_fingerprint(&pass.read(owner, range)?) == fingerprint.value;
                compared.push((fingerprint, matches));
            }
        }
        Ok(compared)
    }
}
