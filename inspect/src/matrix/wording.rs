//! Puts a matrix into sentences, for the terminal and for a report. They are not escaped.

use super::device_run::CallResult;
use super::versions::Versions;
use super::votes::Group;
use super::{Disagreement, Matrix};
use clreplay_format::Text;
use clreplay_replay::Target;
use std::collections::{BTreeMap, BTreeSet};

/// What must be said wherever an outlier is named.
pub const OUTLIER_CAVEAT: &str = "A correct driver can be an outlier if the kernel's behaviour is undefined";

const RECORDING: &str = "the recording";

/// What the device at this position is called in a table: A to Z, then AA. A number would be taken for its index.
pub fn column_name(position: usize) -> String {
    let letter = char::from(b'A' + (position % 26) as u8);
    (position / 26).checked_sub(1).map(column_name).unwrap_or_default() + &letter.to_string()
}

/// "A, B and the recording".
fn listed(names: impl IntoIterator<Item = String>) -> String {
    match &Vec::from_iter(names)[..] {
        [rest @ .., last] if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        names => names.concat(),
    }
}

fn members(devices: impl IntoIterator<Item = usize>, has_recording: bool) -> String {
    listed(devices.into_iter().map(column_name).chain(has_recording.then(|| RECORDING.into())))
}

impl Group {
    fn line(&self, is_majority: bool) -> String {
        let result = match self.result {
            CallResult::AsRecorded => "the recorded values",
            CallResult::OtherValues => "other values",
            CallResult::Varies => "values that vary from run to run",
            CallResult::Succeeds => "success",
            CallResult::Fails => "a failure",
        };
        let votes = if self.drivers.len() == 1 { "1 vote".into() } else { format!("{} votes", self.drivers.len()) };
        let majority = if is_majority { ", the majority" } else { "" };
        format!("{}: {result} ({votes}{majority})", members(self.devices.iter().copied(), self.recording))
    }
}

impl Disagreement {
    /// A line for each group of devices, then for each driver of which several versions were run.
    pub fn lines(&self, targets: &[&Target]) -> Vec<String> {
        let groups = self.groups.iter().enumerate().map(|(at, group)| group.line(self.majority == Some(at)));
        let absent = Vec::from_iter((0..targets.len()).filter(|at| self.group_of(*at).is_none()));
        let absent = (!absent.is_empty()).then(|| format!("{}: not compared here (no vote)", members(absent, false)));
        groups.chain(absent).chain(self.versions.iter().flat_map(|it| self.version_lines(it, targets))).collect()
    }

    fn version_lines(&self, versions: &Versions, targets: &[&Target]) -> Vec<String> {
        let line = |&at: &usize| {
            let state = match (self.is_bad(at), self.group_of(at)) {
                _ if versions.last_good == Some(at) => "good, the last good one",
                _ if versions.first_bad == Some(at) && versions.last_good.is_some() => "bad, the first bad one",
                _ if versions.fixed == Some(at) => "good again",
                (Some(true), _) => "bad",
                (Some(false), _) => "good",
                (None, Some(0)) => "as recorded",
                (None, Some(_)) => "not as recorded",
                (None, None) => "not compared",
            };
            format!("  {}, {}: {state}", column_name(at), targets[at].device.driver().lossy().trim())
        };
        [format!("versions of {}:", versions.platform.trim())]
            .into_iter()
            .chain(versions.devices.iter().map(line))
            .collect()
    }
}

impl Matrix {
    /// Who the outliers are, or that there is no majority; `None` if nothing disagrees.
    pub fn conclusion(&self, targets: &[&Target]) -> Option<String> {
        let (outliers, has_recording) = (self.outliers(), self.is_recording_outlier());
        let mut by_driver = BTreeMap::<_, Vec<_>>::new();
        outliers.iter().for_each(|at| by_driver.entry(targets[*at].device.platform_name()).or_default().push(*at));
        let named =
            |(platform, devices): (Text, _)| format!("{} ({})", platform.lossy().trim(), members(devices, false));
        let names = listed(by_driver.into_iter().map(named).chain(has_recording.then(|| RECORDING.into())));
        let open = Vec::from_iter(self.disagreements.iter().filter(|it| !it.has_majority()));
        let calls = || listed(open.iter().map(|it| it.call.to_string()));
        Some(match (outliers.len() + usize::from(has_recording), open.len()) {
            (0, 0) => return None,
            (0, _) => "no majority: the results disagree, but too few drivers agree to say which are right".into(),
            (count, open) => {
                let rest = match open {
                    0 => String::new(),
                    1 => format!("; no majority at call {}", calls()),
                    _ => format!("; no majority at calls {}", calls()),
                };
                let groups = self.disagreements.iter().filter(|it| it.has_majority()).flat_map(|it| &it.groups);
                let varying =
                    groups.filter(|group| group.result == CallResult::Varies).flat_map(|it| it.devices.clone());
                let varies = match BTreeSet::from_iter(varying) {
                    varying if varying.is_empty() => String::new(),
                    varying => format!(
                        "; results vary on {}, as after a race or an overrun in the kernel",
                        members(varying, false)
                    ),
                };
                format!("outlier{}: {names}{varies}{rest}", if count == 1 { "" } else { "s" })
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_are_named_as_in_a_spreadsheet() {
        assert_eq!([0, 25, 26, 27, 701, 702].map(column_name), ["A", "Z", "AA", "AB", "ZZ", "AAA"]);
    }
}
