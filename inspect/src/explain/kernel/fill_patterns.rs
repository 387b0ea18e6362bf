//! Finds out whether a launch's results depend on memory that holds no defined value, by filling that in several ways.

use crate::explain::Error;
use crate::isolated::{Area, Experiment, IsolatedLaunch, RegionBytes, RunInput, RunResult};
use clreplay_format::Ranges;
use clreplay_replay::Verdict;
use clreplay_replay::compare::Number;
use clreplay_source::Scalar;
use std::collections::BTreeMap;
use std::rc::Rc;

/// Zero; a large positive number of any type; and -1, which as a float is NaN.
const PATTERNS: [u8; 3] = [0x00, 0x4B, 0xFF];

/// The order of the patterns in each round that confirms a dependence. A value that varies can follow the patterns by
/// chance, and one that earlier runs left behind can follow any fixed order.
const ORDERS: [[usize; 3]; 8] =
    [[0, 1, 2], [2, 0, 1], [1, 0, 2], [2, 1, 0], [1, 2, 0], [0, 2, 1], [2, 1, 0], [0, 1, 2]];

/// How many of those rounds are enough to find no dependence, or a failure.
const FIRST_ROUNDS: usize = 2;

/// A round: one run for each of the patterns.
pub(in crate::explain) fn round(area: Area) -> [RunInput; 3] {
    PATTERNS.map(|byte| RunInput::Filled(area, None, byte))
}

/// What changes with the pattern in these rounds, in words that follow "filling it".
pub(in crate::explain) fn change(launch: &IsolatedLaunch, area: Area, runs: &[RunResult]) -> Option<String> {
    let described = |(at, effect): (usize, String)| format!("with 0x{:02X} instead of zeros {effect}", PATTERNS[at]);
    failing_pattern(runs.as_chunks().0).or_else(|| changing_pattern(launch, area, runs)).map(described)
}

/// The first pattern with which the launch fails in every round, although it finishes with zeros.
fn failing_pattern(rounds: &[[RunResult; 3]]) -> Option<(usize, String)> {
    (1..PATTERNS.len()).find_map(|at| {
        let RunResult::Failed(verdict, why) = &rounds.first()?[at] else { return None };
        let fails = |round: &[RunResult; 3]| round[0].memory().is_some() && matches!(round[at], RunResult::Failed(..));
        // Nothing is run after a hang.
        let rounds = if *verdict == Verdict::Hang { &rounds[..1] } else { rounds };
        rounds.iter().all(fails).then(|| (at, format!("makes the launch fail: {why}")))
    })
}

/// The first pattern that gives other results than zeros do.
///
/// Never-written global memory may be left alone or copied, so there a byte that only follows the pattern is no change.
fn changing_pattern(launch: &IsolatedLaunch, area: Area, runs: &[RunResult]) -> Option<(usize, String)> {
    let memories: Vec<_> = runs.iter().map(RunResult::memory).collect::<Option<_>>()?;
    let (varying, may_be_copied) = (varying_bytes(&memories), matches!(area, Area::Unwritten | Area::Unconfirmed));
    (1..PATTERNS.len()).find_map(|at| {
        let varied = if may_be_copied { without_copies(&memories[..3], at) } else { memories[at].clone() };
        let mut change = launch.estimated_difference([memories[0], &varied], &varying)?;
        // A computed value can have bytes that follow the pattern, and is shown with them.
        let (arg, difference) = (change.0, &mut change.1);
        let shown = Scalar::parse_vector(difference.scalar.as_bytes()).and_then(|(scalar, _)| {
            let mut values = memories[at][arg.region][arg.range.clone()].chunks_exact(scalar.size());
            Some(Number::read(scalar, values.nth(difference.first_index as usize)?))
        });
        difference.actual = shown.filter(|_| arg.buffer_type.bit_fields().is_none()).unwrap_or(difference.actual);
        Some((at, format!("changes {change}")))
    })
}

/// Like [`change`], over enough rounds to be sure of it. It fills one region, or all.
pub(in crate::explain) fn confirm(
    experiment: &Experiment,
    area: Area,
    region: Option<usize>,
) -> Result<Option<String>, Error> {
    let rounds = |orders: &[[usize; 3]]| -> Result<Vec<RunResult>, Error> {
        let runs = orders.iter().enumerate().flat_map(|(round, order)| order.map(|pattern| (round, pattern)));
        let inputs: Vec<_> = runs.clone().map(|(_, at)| RunInput::Filled(area, region, PATTERNS[at])).collect();
        Ok(BTreeMap::from_iter(runs.zip(experiment.run(&inputs)?)).into_values().collect())
    };
    let mut runs = rounds(&ORDERS[..FIRST_ROUNDS])?;
    if changing_pattern(experiment.launch, area, &runs).is_some() {
        runs.extend(rounds(&ORDERS[FIRST_ROUNDS..])?);
    }
    Ok(change(experiment.launch, area, &runs))
}

/// For each region, the bytes in which runs with the same pattern disagree.
fn varying_bytes(memories: &[&RegionBytes]) -> Vec<Ranges> {
    let mut varying = vec![Ranges::default(); memories[0].len()];
    for (earlier, later) in memories.iter().zip(memories.iter().skip(PATTERNS.len())) {
        for ((earlier, later), varying) in earlier.iter().zip(*later).zip(&mut varying).filter(|(it, _)| it.0 != it.1) {
            // A value that varies can keep some of its bytes by chance.
            let words = earlier.chunks(4).zip(later.chunks(4)).zip((0u64..).step_by(4));
            varying.extend(words.filter(|((earlier, later), _)| earlier != later).map(|(_, at)| at..at + 4));
        }
    }
    varying
}

/// The results of run `at` of a round, with zeros for the bytes that equal the pattern in every run.
fn without_copies(round: &[&RegionBytes], at: usize) -> RegionBytes {
    let each = (0..round[at].len()).map(|region| {
        let runs: [&[u8]; 3] = std::array::from_fn(|run| &round[run][region][..]);
        let mut kept = round[at][region].clone();
        for range in pattern_bytes(runs).iter() {
            Rc::make_mut(&mut kept)[range.start as usize..range.end as usize].fill(PATTERNS[0]);
        }
        kept
    });
    each.collect()
}

/// The bytes that equal the pattern in each run of a round.
pub(in crate::explain) fn pattern_bytes(runs: [&[u8]; 3]) -> Ranges {
    const STEP: usize = 256;
    let (mut found, whole) = (Ranges::default(), PATTERNS.map(|byte| [byte; STEP]));
    for start in (0..runs[0].len()).step_by(STEP) {
        let parts = runs.map(|run| &run[start..run.len().min(start + STEP)]);
        if (0..3).all(|run| *parts[run] == whole[run]) {
            found.insert(start as u64..(start + STEP) as u64);
        } else if parts[0] != parts[1] {
            let follows = |at: &usize| parts.map(|part| part[*at]) == PATTERNS;
            found.extend((0..parts[0].len()).filter(follows).map(|at| (start + at) as u64..(start + at + 1) as u64));
        }
    }
    found
}
