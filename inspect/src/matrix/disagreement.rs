//! Finds the calls at which devices disagree, and groups the devices at each.

use super::agreement::{DeviceResults, shares_a_change};
use super::device_run::{CallResult, DeviceRun, of_one_device, runs_alone};
use super::versions::{self, Versions};
use super::votes::{self, Group};
use crate::run::Error;
use clreplay_format::{CallIndex, Trace};
use clreplay_model::recorded_device;
use clreplay_replay::{Finding, Runner};
use rustc_hash::FxHashSet;
use serde::Serialize;
use std::collections::BTreeMap;

/// A call that does not end in one way on all devices and in the recording. Devices are known by their positions.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Disagreement {
    /// The call.
    pub call: CallIndex,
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

    /// The devices of the majority, if that has results to compare others with.
    pub fn references(&self) -> &[usize] {
        let majority = self.majority.map(|at| &self.groups[at]).filter(|group| !group.result.is_failure());
        majority.map_or(&[], |group| &group.devices)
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
        let mut succeeding = self.groups.iter().enumerate().filter(|(_, group)| !group.result.is_failure());
        let only_success = succeeding.next().filter(|_| succeeding.next().is_none()).map(|(at, _)| at);
        self.majority.or(only_success).map(|good| good != at)
    }
}

/// A device on which a further run fails gets that as its outcome.
pub(super) fn find(trace: &Trace, runners: &[&Runner], runs: &mut [DeviceRun]) -> Result<Vec<Disagreement>, Error> {
    // The app expected a failure that it handled, so a device that has what the app probed for is no outlier.
    let findings = runs.iter().flat_map(DeviceRun::findings).filter(|it| it.verdict.is_finding() && !it.handled);
    let mut by_call = BTreeMap::<CallIndex, Finding>::new();
    for finding in findings {
        // Only a finding that is seen in the recording tells how that ended.
        if !by_call.contains_key(&finding.call) || CallResult::recorded(finding).is_failure() {
            by_call.insert(finding.call, finding.clone());
        }
    }
    let targets = Vec::from_iter(runners.iter().map(|runner| &runner.target));
    let (series, mut seen, mut found) = (versions::series(&targets), FxHashSet::default(), Vec::new());
    for (call, finding) in by_call {
        let (is_alone, recorded) = (runs_alone(trace, call), CallResult::recorded(&finding));
        let results = Vec::from_iter(runs.iter().map(|run| run.result(call, is_alone)));
        let Finding { function, kernel, .. } = finding;
        let is_disputed = results.iter().flatten().any(|result| *result != recorded);
        if !is_disputed || !seen.insert((function.clone(), kernel.clone(), results.clone())) {
            continue;
        }
        let groups = group(trace, call, recorded, &results, runners, runs)?;
        let is_only_changed = groups[0].devices.is_empty() && runners.iter().any(|runner| shares_a_change(runner));
        let majority = votes::majority(&groups).filter(|_| !is_only_changed);
        let mut disagreement = Disagreement { call, function, kernel, groups, majority, versions: Vec::new() };
        let versions = series.iter().map(|devices| {
            let platform = targets[devices[0]].device.platform_name().lossy().into();
            Versions::new(platform, devices.clone(), |at| disagreement.is_bad(at))
        });
        disagreement.versions = versions.collect();
        found.push(disagreement);
    }
    Ok(found)
}

fn group(
    trace: &Trace,
    call: CallIndex,
    recorded: CallResult,
    results: &[Option<CallResult>],
    runners: &[&Runner],
    runs: &mut [DeviceRun],
) -> Result<Vec<Group>, Error> {
    let drivers = recorded_device(trace.summary()).map(|device| device.platform_name()).into_iter().collect();
    let mut groups = vec![Group { result: recorded, recording: true, devices: Vec::new(), drivers }];
    let mut voters = Vec::from_iter(results.iter().enumerate().filter_map(|(at, result)| Some((at, (*result)?))));
    // The first of a group gives its values, and measures their rounding.
    voters.sort_by_key(|(at, _)| runners[*at].target.is_oclgrind());
    while !voters.is_empty() {
        let (first, result) = voters.remove(0);
        let mut alike = Vec::from_iter(voters.iter().filter(|it| it.1 == result).map(|it| it.0));
        match result {
            CallResult::Varies => alike.clear(),
            CallResult::OtherValues if !alike.is_empty() => {
                alike = with_values_of(trace, call, first, &alike, runners, runs)?;
            }
            _ => {}
        }
        voters.retain(|(at, _)| !alike.contains(at) && runs[*at].outcome.is_ok());
        let mut devices = Vec::from_iter([first].into_iter().chain(alike).filter(|at| runs[*at].outcome.is_ok()));
        devices.sort_unstable();
        let drivers = devices.iter().map(|at| runners[*at].target.device.platform_name());
        if result == recorded {
            groups[0].drivers.extend(drivers);
            groups[0].devices = devices;
        } else if !devices.is_empty() {
            groups.push(Group { result, recording: false, drivers: drivers.collect(), devices });
        }
    }
    Ok(groups)
}

/// Those of the `others` that give a call the values that the `first` device gives it.
fn with_values_of(
    trace: &Trace,
    call: CallIndex,
    first: usize,
    others: &[usize],
    runners: &[&Runner],
    runs: &mut [DeviceRun],
) -> Result<Vec<usize>, Error> {
    let values = of_one_device(DeviceResults::of(trace, call, runners[first]))?;
    let Some(values) = values.map_err(|error| runs[first].outcome = Err(error)).ok().flatten() else {
        return Ok(Vec::new());
    };
    let mut alike = Vec::new();
    for &at in others {
        match of_one_device(values.are_given_by(runners[at]))? {
            Ok(agrees) => alike.extend(agrees.then_some(at)),
            Err(error) => runs[at].outcome = Err(error),
        }
    }
    Ok(alike)
}
