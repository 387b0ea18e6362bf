//! Decides whether some launches got slower or faster than their baseline, beyond the noise.

use super::series::{ROUNDS_TO_BE_SURE, Series, median};
use super::table::{Group, Row};
use serde::Serialize;

/// By how much a recorded time may be below one that nothing disturbed, since it was taken once and in another process.
const RECORDED_MARGIN: f64 = 1.25;

/// The seconds that each command may take beyond that, since an app that keeps a device busy spares it a wake-up.
const RECORDED_SLACK: f64 = 5e-6;

/// A difference of fewer seconds than this, in all, may be one thread's wake-up, however many rounds show it.
const LEAST_DIFFERENCE: f64 = 10e-6;

/// Launches of a kernel whose times here are within this ratio are taken to do the same work.
const ALIKE: f64 = 1.25;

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
    let is_slower = |a: &Series, b: &Series| a.seconds() - b.seconds() >= LEAST_DIFFERENCE && a.is_slower_than(b);
    classify(here.seconds() / other.seconds(), threshold, is_slower(here, other), is_slower(other, here))
}

/// The calls of a row whose times the recording has: their times here, with their recorded seconds and their number.
///
/// The recording has one time for each call, which a delay or a compiler's run may have multiplied. So calls that take
/// about as long as each other here are all given the middle one of their ratios.
fn recorded_part(row: &Row) -> (Series<'_>, (f64, u64)) {
    let timed = || row.groups().filter(|group| group.recorded.is_some());
    let pair = |group: &Group| Some((median(group.rounds.iter().copied()), group.recorded?));
    let mut pairs = Vec::from_iter(timed().filter_map(pair).filter(|(here, _)| *here > 0.0));
    pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (mut seconds, mut rest) = (0.0, &mut pairs[..]);
    while let Some(&(shortest, _)) = rest.first() {
        let alike;
        (alike, rest) = rest.split_at_mut(rest.partition_point(|(here, _)| *here <= shortest * ALIKE));
        alike.sort_by(|a, b| (a.1 / a.0).total_cmp(&(b.1 / b.0)));
        let (here, recorded) = alike[(alike.len() - 1) / 2];
        seconds += alike.iter().map(|(here, _)| here).sum::<f64>() * recorded / here;
    }
    let count = timed().map(|group| group.count).sum();
    (Series(timed().map(|group| &group.rounds[..]).collect()), (seconds, count))
}

/// With the recording, for the launches whose times it has. It may have had the whole CPU where the rounds had only
/// `free_share` of it.
///
/// Load delays long launches most. So if other kernels have launches about as long or longer, it has cost these no more
/// than it has cost the worst hit of those; or all but one of the `cores`, since those may never have used more.
pub(super) fn with_recording<'a>(
    row: &Row,
    other_kernels: impl Iterator<Item = &'a Row>,
    (free_share, cores): (f64, f64),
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
    against_one_time(&here, recorded, kept_speed.min(1.0 / cores).max(free_share), threshold)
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
    use super::*;

    /// Each with its time in the recording, and here.
    fn launches(times: &[(f64, f64)]) -> Row {
        let group =
            |&(recorded, here)| Group { count: 1, recorded: Some(recorded), rounds: vec![here; 7], ..Group::default() };
        Row::of(times.iter().map(group).collect())
    }

    #[test]
    fn a_delay_in_the_recording_hides_no_slowdown_and_unlike_launches_count_in_full() {
        let ratio = |times: &[_]| with_recording(&launches(times), [].into_iter(), (1.0, 1.0), 2.0).unwrap().ratio;
        assert_eq!(ratio(&[(40.0, 3.0), (1.0, 3.0)]), 3.0);
        assert_eq!(ratio(&[(40.0, 1.0), (1.0, 1.0), (0.5, 1.0)]), 1.0);
        assert_eq!(ratio(&[(1.0, 1.0), (1.0, 1.0), (1.0, 1.0), (1.0, 9.0)]), 3.0);
        assert_eq!(ratio(&[(1.0, 3.0), (1.0, 3.0), (1.0, 3.0), (21.0, 21.0)]), 1.25);
    }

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
        assert_eq!(change(&[8e-6; 7], &[1e-6; 7], 2.0), Some(Change::Unclear));
    }

    #[test]
    fn a_busy_cpu_is_not_taken_for_a_slower_kernel() {
        let change = |free_share| against_one_time(&Series(vec![&[3.0; 7]]), (1.0, 1), free_share, 2.0).unwrap().change;
        assert_eq!([1.0, 0.33].map(change), [Change::Slower, Change::Unclear]);
    }

    #[test]
    fn a_kernel_that_load_has_not_delayed_shows_that_it_delayed_no_shorter_one() {
        let row = |recorded, seconds| launches(&[(recorded, seconds)]);
        let change = |other: Row| with_recording(&row(1.0, 3.0), [&other].into_iter(), (0.2, 2.0), 2.0).unwrap().change;
        let others = [row(2.0, 2.2), row(2.0, 6.0), row(0.1, 0.1)];
        assert_eq!(others.map(change), [Change::Slower, Change::Unclear, Change::Unclear]);
        let on_one_of_two_cores = with_recording(&row(1.0, 2.1), [&row(1.0, 1.0)].into_iter(), (0.3, 2.0), 2.0);
        assert_eq!(on_one_of_two_cores.unwrap().change, Change::Unclear);
    }

    #[test]
    fn a_few_microseconds_more_than_recorded_show_nothing() {
        let change = |count| against_one_time(&Series(vec![&[3e-3; 7]]), (1e-3, count), 1.0, 2.0).unwrap().change;
        assert_eq!([100, 1000].map(change), [Change::Slower, Change::Unclear]);
    }
}
