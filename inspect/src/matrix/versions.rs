//! Puts the versions of a driver in order, and finds where they go from good to bad.

use clreplay_format::Text;
use clreplay_replay::Target;
use serde::Serialize;
use std::collections::BTreeMap;

/// What two or more versions of one driver do with a call, on one model of device.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(super) struct Versions {
    pub platform: String,
    /// The devices, the oldest version first.
    pub devices: Vec<usize>,
    /// The last good one before `first_bad`.
    pub last_good: Option<usize>,
    pub first_bad: Option<usize>,
    /// The one from which on all are good again.
    pub fixed: Option<usize>,
}

/// The numbers of a version, as in "Oclgrind 21.10" or "7.1-pre main-0-g3fa2". What follows them does not order builds.
fn numbers(version: &str) -> Vec<u64> {
    let from_first_digit = version.trim_start_matches(|it: char| !it.is_ascii_digit());
    let dotted = from_first_digit.split(|it: char| !it.is_ascii_digit() && it != '.').next().unwrap_or_default();
    dotted.split('.').map_while(|number| number.parse().ok()).collect()
}

/// The positions of the devices that differ only in their driver's version or build. Builds of one version stay in
/// their order.
pub(super) fn series(targets: &[&Target]) -> Vec<Vec<usize>> {
    let build = |at: &usize| (targets[*at].device.driver(), targets[*at].driver_path());
    let mut series = BTreeMap::<(Text, Option<Text>, usize), Vec<usize>>::new();
    for (at, target) in targets.iter().enumerate() {
        // PoCL's name for a CPU changes between its versions, so CPU devices go by their order in the driver.
        let model =
            |at: usize| (targets[at].device.platform_name(), targets[at].is_gpu().then(|| targets[at].device.name()));
        let is_sibling =
            |it: &usize| model(*it) == model(at) && build(it) == build(&at) && targets[*it].host() == target.host();
        let (platform, name) = model(at);
        series.entry((platform, name, (0..at).filter(is_sibling).count())).or_default().push(at);
    }
    let mut series = Vec::from_iter(series.into_values().filter(|it| it.iter().any(|at| build(at) != build(&it[0]))));
    series.iter_mut().for_each(|it| it.sort_by_key(|at| numbers(&targets[*at].device.driver().lossy())));
    series
}

impl Versions {
    /// `is_bad` gives `None` for a device of which that is not known.
    pub fn new(platform: String, devices: Vec<usize>, is_bad: impl Fn(usize) -> Option<bool>) -> Self {
        let known = Vec::from_iter(devices.iter().filter_map(|at| Some((*at, is_bad(*at)?))));
        let (first, last) = (known.iter().position(|it| it.1), known.iter().rposition(|it| it.1));
        let device = |place: Option<usize>| Some(known.get(place?)?.0);
        let (last_good, fixed) = (device(first.and_then(|it| it.checked_sub(1))), device(last.map(|it| it + 1)));
        Self { platform, devices, last_good, first_bad: device(first), fixed }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_go_by_their_numbers() {
        let ordered = ["3.1+debian", "7.1-pre main-0-g9", "7.1.1", "7.10", "Oclgrind 21.10", "2021.13.11.0.23_160000"];
        assert!(ordered.windows(2).all(|pair| numbers(pair[0]) < numbers(pair[1])));
        assert_eq!(numbers("7.1-pre main-0-g9"), numbers("7.1-pre main-0-g1"));
        assert!(numbers("unknown").is_empty() && numbers("99999999999999999999999.1").is_empty());
    }

    #[test]
    fn a_version_that_cannot_tell_is_neither_good_nor_bad() {
        let changes = |states: &str| {
            let is_bad = |at: usize| (&states[at..=at] != "?").then(|| &states[at..=at] == "b");
            let found = Versions::new(String::new(), (0..states.len()).collect(), is_bad);
            [found.last_good, found.first_bad, found.fixed]
        };
        assert_eq!(changes("gg?bb"), [Some(1), Some(3), None]);
        assert_eq!(changes("bgb?gg"), [None, Some(0), Some(4)]);
        assert_eq!([changes("gg"), changes("??")], [[None; 3]; 2]);
    }
}
