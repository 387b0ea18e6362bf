//! Decides whether some launches got slower or faster than their baseline, beyond the noise.

use super::series::{ROUNDS_TO_BE_SURE, Series};
use super::table::Row;
use serde::Serialize;

/// By how much a recorded time may be below one that nothing disturbed, since it was taken once and in another process.
const RECORDED_MARGIN: f64 = 1.25;

/// The seconds that each command may take beyond that, since an app that keeps a device busy spares it a wake-up.
const RECORDED_SLACK: f64 = 5e-6;

/// How a time compares with its baseline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Change {
    /// Slower by the threshold or more, and beyond the noise.
    Slower,
    /// Slower by the threshold or more, but noise or the machine's load can explain that.
    Unclear,
    /// Neither slower nor faster by that much.
    Same,
    /// Faster by the threshold or more, and beyond the noise.
    Faster,
}

/// Some launches beside their baseline.
#[derive(Clone, Copy, Debug)]
pub(super) struct Comparison {
    /// How many times as long they take.
    pub ratio: f64,
    pub change: Change,
}

fn classify(ratio: f64, threshold: f64, is_surely_slower: bool, is_surely_faster: bool) -> Option<Comparison> {
    let change = match ratio >= threshold {
        true if is_surely_slower => Change::Slower,
        true => Change::Unclear,
        false if ratio * threshold <= 1.0 && is_surely_faster => Change::Faster,
        false => Change::Same,
    };
    (ratio.is_finite() && ratio > 0.0).then_some(Comparison { ratio, change })
}

/// With times that were taken in turn with these, so that the machine's load was the same.
pub(super) fn with_other_side(here: &Series, other: &Series, threshold: f64) -> Option<Comparison> {
    classify(here.seconds() / other.seconds(), threshold, here.is_slower_than(other), other.is_slower_than(here))
}

/// The calls of a row whose times the recording has: their times here, with their recorded seconds and their number.
fn recorded_part(row: &Row) -> (Series<'_>, (f64, u64)) {
    let timed = || row.groups().filter(|group| group.recorded.is_some());
    let (seconds, count) = (timed().filter_map(|group| group.recorded).sum(), timed().map(|group| group.count).sum());
    (Series(timed().map(|group| &group.rounds[..]).collect()), (seconds, count))
}

/// With the recording, for the launches whose times it has. It may have had the whole CPU where the rounds had only
/// `free_share` of it.
///
/// Load delays long launches most. So if other kernels have launches about as long or longer, it has cost these no more
/// than it has cost the worst hit of those.
pub(super) fn with_recording<'a>(
    row: &Row,
    other_kernels: impl Iterator<Item = &'a Row>,
    free_share: f64,
    threshold: f64,
) -> Option<Comparison> {
    let (here, recorded) = recorded_part(row);
    let plain = against_one_time(&here, recorded, free_share, threshold)?;
    if plain.change != Change::Unclear {
        return Some(plain);
    }
    let each = |(seconds, count): (f64, u64)| seconds / count as f64;
    let alike = other_kernels.map(recorded_part).filter(|(_, other)| each(*other) >= each(recorded) / 2.0);
    let kept_speed = alike.map(|(other, (seconds, _))| seconds / other.seconds()).reduce(f64::min).unwrap_or(0.0);
    against_one_time(&here, recorded, kept_speed.min(1.0).max(free_share), threshold)
}

/// `count` commands took `recorded` seconds in all.
fn against_one_time(
    here: &Series,
    (recorded, count): (f64, u64),
    free_share: f64,
    threshold: f64,
) -> Option<Comparison> {
    let is_sure = here.0.iter().all(|rounds| rounds.len() >= ROUNDS_TO_BE_SURE);
    let is_slower =
        here.at(0.0) * free_share > recorded * RECORDED_MARGIN.min(threshold) + count as f64 * RECORDED_SLACK;
    classify(here.seconds() / recorded, threshold, is_sure && is_slower, here.at(0.75) < recorded)
}

#[cfg(test)]
mod tests {
    use super::super::table::Group;
    use super::*;

    #[test]
    fn a_change_needs_both_the_threshold_and_a_lead_over_the_noise() {
        let (steady, noisy) = ([3.0; 7], [0.9, 3.0, 3.0, 3.0, 3.0, 3.0, 3.0]);
        let change = |here: &[f64], other: &[f64], threshold| {
            with_other_side(&Series(vec![here]), &Series(vec![other]), threshold).map(|it| it.change)
        };
        assert_eq!(change(&steady, &[1.0; 7], 2.0), Some(Change::Slower));
        assert_eq!(change(&steady, &[1.0; 7], 4.0), Some(Change::Same));
        assert_eq!(change(&noisy, &[1.0; 7], 2.0), Some(Change::Unclear));
        assert_eq!(change(&[1.0; 7], &steady, 2.0), Some(Change::Faster));
        assert_eq!(change(&steady, &[0.0; 7], 2.0), None);
    }

    #[test]
    fn a_busy_cpu_is_not_taken_for_a_slower_kernel() {
        let change = |free_share| against_one_time(&Series(vec![&[3.0; 7]]), (1.0, 1), free_share, 2.0).unwrap().change;
        assert_eq!([1.0, 0.33].map(change), [Change::Slower, Change::Unclear]);
    }

    #[test]
    fn a_kernel_that_load_has_not_delayed_shows_that_it_delayed_no_shorter_one() {
        let row = |recorded, seconds| {
            Row::of(Group { count: 1, recorded: Some(recorded), rounds: vec![seconds; 7], ..Group::default() })
        };
        let change = |other: Row| with_recording(&row(1.0, 3.0), [&other].into_iter(), 0.2, 2.0).unwrap().change;
        let others = [row(2.0, 2.2), row(2.0, 6.0), row(0.1, 0.1)];
        assert_eq!(others.map(change), [Change::Slower, Change::Unclear, Change::Unclear]);
    }

    #[test]
    fn a_few_microseconds_more_than_recorded_show_nothing() {
        let change = |count| against_one_time(&Series(vec![&[3e-3; 7]]), (1e-3, count), 1.0, 2.0).unwrap().change;
        assert_eq!([100, 1000].map(change), [Change::Slower, Change::Unclear]);
    }
}
