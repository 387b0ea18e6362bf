//! Counts the votes of drivers for groups of devices that agree.

use super::device_run::CallResult;
use clreplay_format::Text;
use serde::Serialize;
use std::collections::BTreeSet;

/// Devices on which a call ends in one way.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub(super) struct Group {
    pub result: CallResult,
    /// Whether the recording is among them.
    pub recording: bool,
    pub devices: Vec<usize>,
    /// Their platforms. Each is one vote, however many of its devices and versions are here.
    #[serde(rename = "votes", serialize_with = "count")]
    pub drivers: BTreeSet<Text>,
}

fn count<S: serde::Serializer>(drivers: &BTreeSet<Text>, serializer: S) -> Result<S::Ok, S::Error> {
    drivers.len().serialize(serializer)
}

/// The group that has more than half of the drivers, at least two, and more than any other.
///
/// A driver whose versions disagree is in each of their groups, and so favours none of those. Drivers can fail for
/// unrelated reasons, so however many do, that makes no outlier of one that works.
pub(super) fn majority(groups: &[Group]) -> Option<usize> {
    let voters = BTreeSet::from_iter(groups.iter().flat_map(|group| &group.drivers)).len();
    let (at, leader) = groups.iter().enumerate().max_by_key(|(_, group)| group.drivers.len())?;
    let votes = leader.drivers.len();
    let is_alone = groups.iter().filter(|group| group.drivers.len() == votes).count() == 1;
    (is_alone && votes >= 2 && 2 * votes > voters && leader.result != CallResult::Fails).then_some(at)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word is a group, and each letter a device of that driver.
    fn majority_of(groups: &str, result: CallResult) -> Option<usize> {
        let drivers = |word: &str| word.chars().map(|letter| letter.to_string().into()).collect();
        let group = |word| Group { result, recording: false, devices: Vec::new(), drivers: drivers(word) };
        majority(&Vec::from_iter(groups.split(' ').map(group)))
    }

    #[test]
    fn a_majority_is_more_than_half_of_the_drivers() {
        let of = |groups| majority_of(groups, CallResult::OtherValues);
        assert_eq!(["a bc", "abc d e", "ab b", "bbbb ac"].map(of), [Some(1), Some(0), Some(0), Some(1)]);
        assert_eq!(["a b", "ab cd", "ab c d", "aaa b", "aa a", "ab ab", "ab bc", "a b c"].map(of), [None; 8]);
    }

    #[test]
    fn drivers_that_fail_are_never_the_majority() {
        assert_eq!(majority_of("ab c", CallResult::Fails), None);
        assert_eq!(majority_of("ab c", CallResult::Succeeds), Some(0));
    }
}
