//! Finds the calls at which devices disagree, and groups the devices at each.

use super::agreement::{Comparisons, shares_a_change};
use super::device_run::{CallResult, DeviceRun, runs_alone};
use super::versions::{self, Versions};
use super::votes::{self, Group};
use crate::run::Error;
use clreplay_format::{CallIndex, Trace};
use clreplay_model::recorded_device;
use clreplay_replay::{Finding, Runner};
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

/// A call that does not end in one way on all devices and in the recording. Devices are known by their positions.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Disagreement {
    /// The first such call.
    pub call: CallIndex,
    /// All the calls of its kernel or function that part the devices in this way, in order.
    #[serde(skip)]
    pub calls: Vec<CallIndex>,
    /// Its function.
    pub function: String,
    /// Its kernel.
    pub kernel: Option<String>,
    /// The first holds the recording. A device that could not be compared here is in none.
    pub(super) groups: Vec<Group>,
    /// The place of a group.
    pub(super) majority: Option<usize>,
    pub(super) versions: Vec<Versions>,
}

impl Disagreement {
    /// Whether most drivers agree.
    pub fn has_majority(&self) -> bool {
        self.majority.is_some()
    }

    /// The devices that disagree with the majority, if there is one.
    pub fn outliers(&self) -> impl Iterator<Item = usize> {
        let minorities = self.groups.iter().enumerate().filter(|(at, _)| self.majority.is_some_and(|it| it != *at));
        minorities.flat_map(|(_, group)| group.devices.iter().copied())
    }

    /// Whether the recording disagrees with a majority.
    pub fn is_recording_outlier(&self) -> bool {
        self.majority.is_some_and(|at| !self.groups[at].recording)
    }

    /// The devices of the majority.
    pub fn references(&self) -> &[usize] {
        self.majority.map_or(&[], |at| &self.groups[at].devices)
    }

    /// The devices on which the call does not end as it did in the recording.
    pub fn unlike_recording(&self) -> impl Iterator<Item = usize> {
        self.groups[1..].iter().flat_map(|group| group.devices.iter().copied())
    }

    pub(super) fn group_of(&self, device: usize) -> Option<usize> {
        self.groups.iter().position(|group| group.devices.contains(&device))
    }

    /// Without a majority, only a failure shows which side is the bad one.
    pub(super) fn is_bad(&self, device: usize) -> Option<bool> {
        let at = self.group_of(device)?;
        let mut succeeding = self.groups.iter().enumerate().filter(|(_, group)| group.result != CallResult::Fails);
        let only_success = succeeding.next().filter(|_| succeeding.next().is_none()).map(|(at, _)| at);
        self.majority.or(only_success).map(|good| good != at)
    }
}

/// A device on which a further run fails gets that as its outcome, and the votes are counted again without it.
pub(super) fn find(trace: &Trace, runners: &[&Runner], runs: &mut [DeviceRun]) -> Result<Vec<Disagreement>, Error> {
    loop {
        let mut comparisons = Comparisons::new(trace, runners, runs);
        let found = count_votes(trace, runners, runs, &mut comparisons)?;
        // A host that is lost fails the runs of the devices whose rounding it measures too.
        let loss = |at: usize| Some((at, runners[at].target.host()?.check().err()?.to_string()));
        let lost = BTreeMap::from_iter((0..runs.len()).filter(|at| runs[*at].outcome.is_ok()).filter_map(loss));
        let failures = if lost.is_empty() { comparisons.failures } else { lost };
        if failures.is_empty() {
            return Ok(found);
        }
        failures.into_iter().for_each(|(at, why)| runs[at].outcome = Err(why));
    }
}

fn count_votes(
    trace: &Trace,
    runners: &[&Runner],
    runs: &[DeviceRun],
    comparisons: &mut Comparisons,
) -> Result<Vec<Disagreement>, Error> {
    // The app expected a failure that it handled, so a device that has what the app probed for is no outlier.
    let findings = runs.iter().flat_map(DeviceRun::findings).filter(|it| it.verdict.is_finding() && !it.handled);
    let mut by_call = BTreeMap::<CallIndex, Finding>::new();
    for finding in findings {
        // Only a finding that is seen in the recording tells how that ended.
        if !by_call.contains_key(&finding.call) || CallResult::recorded(finding) == CallResult::Fails {
            by_call.insert(finding.call, finding.clone());
        }
    }
    let targets = Vec::from_iter(runners.iter().map(|runner| &runner.target));
    let series = versions::series(&targets);
    let (mut places, mut found) = (FxHashMap::default(), Vec::<Disagreement>::new());
    for (call, finding) in by_call {
        let (is_alone, recorded) = (runs_alone(trace, call), CallResult::recorded(&finding));
        let voters = runs.iter().enumerate().filter_map(|(at, run)| Some((at, run.result(call, is_alone)?)));
        let groups = group(trace, call, recorded, voters.collect(), runners, comparisons)?;
        if groups.len() == 1 {
            continue;
        }
        let Finding { function, kernel, .. } = finding;
        let at = *places.entry((function.clone(), kernel.clone(), groups.clone())).or_insert(found.len());
        if at == found.len() {
            let is_only_changed = groups[0].devices.is_empty() && runners.iter().any(|it| shares_a_change(it));
            let (majority, (calls, versions)) =
                (votes::majority(&groups).filter(|_| !is_only_changed), Default::default());
            let mut new = Disagreement { call, calls, function, kernel, groups, majority, versions };
            let versions = series.iter().map(|devices| {
                let platform = targets[devices[0]].device.platform_name().lossy().into();
                Versions::new(platform, devices.clone(), |at| new.is_bad(at))
            });
            new.versions = versions.collect();
            found.push(new);
        }
        found[at].calls.push(call);
    }
    Ok(found)
}

/// The recording's group, then the others.
fn group(
    trace: &Trace,
    call: CallIndex,
    recorded: CallResult,
    mut voters: Vec<(usize, CallResult)>,
    runners: &[&Runner],
    comparisons: &mut Comparisons,
) -> Result<Vec<Group>, Error> {
    let drivers = recorded_device(trace.summary()).map(|device| device.platform_name()).into_iter().collect();
    let mut groups = vec![Group { result: recorded, recording: true, devices: Vec::new(), drivers }];
    // The first of a group gives its values, and measures their rounding.
    voters.sort_by_key(|(at, _)| runners[*at].target.is_oclgrind());
    // The groups with other values that were not shown to differ from some other such group.
    let mut doubts = Vec::new();
    for (device, result) in voters {
        let (mut home, mut undecided) = (None, Vec::new());
        for (at, group) in groups.iter().enumerate().filter(|(_, group)| group.result == result) {
            let agrees = match result {
                CallResult::OtherValues => comparisons.agree(call, group.devices[0], device)?,
                result => Some(result != CallResult::Varies),
            };
            match agrees {
                Some(true) => {
                    home = Some(at);
                    break;
                }
                Some(false) => {}
                None => undecided.push(at),
            }
        }
        let home = home.unwrap_or_else(|| {
            doubts.extend(undecided.into_iter().map(|at| [at, groups.len()]));
            groups.push(Group { result, recording: false, devices: Vec::new(), drivers: BTreeSet::new() });
            groups.len() - 1
        });
        groups[home].devices.push(device);
        groups[home].drivers.insert(runners[device].target.device.platform_name());
    }
    // A device that may agree with the majority is no outlier.
    let majority = votes::majority(&groups);
    let is_doubtful = |at: usize| majority.is_some_and(|it| it != at && doubts.contains(&[it.min(at), it.max(at)]));
    let mut groups = Vec::from_iter(groups.into_iter().enumerate().filter(|(at, _)| !is_doubtful(*at)).map(|it| it.1));
    groups.iter_mut().for_each(|group| group.devices.sort_unstable());
    Ok(groups)
}
