//! Finds out whether a launch's results depend on memory that holds no defined value, by filling that in several ways.

use super::Error;
use super::explanation::contrast;
use crate::isolated::{Area, Bench, Memory, Trial, Variation};
use clreplay_format::Ranges;
use clreplay_replay::Verdict;
use clreplay_replay::compare::Number;
use clreplay_source::Scalar;
use std::collections::BTreeMap;
use std::rc::Rc;

/// Zero; a large positive number of any type; and -1, which as a float is NaN.
pub(super) const PATTERNS: [u8; 3] = [0x00, 0x4B, 0xFF];

/// The order of the patterns in each round that confirms a dependence. A value that varies can follow the patterns by
/// chance, and one that earlier runs left behind can follow any fixed order.
const ORDERS: [[usize; 3]; 8] =
    [[0, 1, 2], [2, 0, 1], [1, 0, 2], [2, 1, 0], [1, 2, 0], [0, 2, 1], [2, 1, 0], [0, 1, 2]];

/// How many of those rounds are enough to find no dependence, or a failure.
const FIRST_ROUNDS: usize = 2;

/// One run for each of the patterns.
pub(super) fn round(area: Area, region: Option<usize>) -> [Variation; 3] {
    PATTERNS.map(|byte| Variation::Filled(area, region, byte))
}

/// What changes with the pattern in these rounds of trials, in words that follow "filling it ...".
///
/// Never-written global memory may be left alone or copied, so there a byte that only follows the pattern is no change.
pub(super) fn change(bench: &Bench, area: Area, trials: &[Trial]) -> Option<String> {
    let (rounds, _) = trials.as_chunks::<3>();
    for (at, byte) in PATTERNS.iter().enumerate().skip(1) {
        let fails = |round: &[Trial; 3]| matches!((&round[0], &round[at]), (Trial::Ran(_), Trial::Failed(_)));
        // Nothing is run after a hang.
        let hangs = matches!(&rounds.first()?[at], Trial::Failed(finding) if finding.verdict == Verdict::Hang);
        if rounds.iter().take(if hangs { 1 } else { usize::MAX }).all(fails) {
            return Some(format!(
                "with 0x{byte:02X} instead of zeros makes the launch fail: {}",
                rounds[0][at].trouble()?
            ));
        }
    }
    let memories: Vec<_> = trials.iter().map(Trial::memory).collect::<Option<_>>()?;
    let noise = noise(&memories);
    let (zeros, may_be_copied) = (memories[0], matches!(area, Area::Untouched | Area::Doubtful));
    (1..PATTERNS.len()).find_map(|at| {
        let varied = if may_be_copied { without_copies(&memories[..3], at) } else { memories[at].clone() };
        let (operand, mut difference) = bench.specimen.change([zeros, &varied], &noise, &bench.runner.settings)?;
        // A computed value can have bytes that follow the pattern, and is shown with them.
        let shown = Scalar::parse_vector(difference.scalar.as_bytes()).and_then(|(scalar, _)| {
            let mut values = memories[at][operand.region][operand.range.clone()].chunks_exact(scalar.size());
            Some(Number::read(scalar, values.nth(difference.first_index as usize)?))
        });
        difference.actual = shown.filter(|_| operand.subject.bit_fields().is_none()).unwrap_or(difference.actual);
        Some(format!("with 0x{:02X} instead of zeros changes {}", PATTERNS[at], contrast(&(operand, difference))))
    })
}

/// Makes sure of a change that one round showed, for one region or for all.
pub(super) fn confirm(bench: &Bench, area: Area, region: Option<usize>) -> Result<Option<String>, Error> {
    let rounds = |orders: &[[usize; 3]]| -> Result<Vec<Trial>, Error> {
        let runs = orders.iter().enumerate().flat_map(|(round, order)| order.map(|pattern| (round, pattern)));
        let variations: Vec<_> = runs.clone().map(|(_, at)| Variation::Filled(area, region, PATTERNS[at])).collect();
        let trials: BTreeMap<_, _> = runs.zip(bench.run(&variations)?).collect();
        Ok(trials.into_values().collect())
    };
    let mut trials = rounds(&ORDERS[..FIRST_ROUNDS])?;
    if trials.iter().all(|trial| trial.memory().is_some()) && change(bench, area, &trials).is_some() {
        trials.extend(rounds(&ORDERS[FIRST_ROUNDS..])?);
    }
    Ok(change(bench, area, &trials))
}

/// For each region, the bytes in which runs with the same pattern disagree.
fn noise(memories: &[&Memory]) -> Vec<Ranges> {
    let mut noise = vec![Ranges::default(); memories[0].len()];
    for (earlier, later) in memories.iter().zip(memories.iter().skip(PATTERNS.len())) {
        for ((earlier, later), noise) in earlier.iter().zip(*later).zip(&mut noise).filter(|(it, _)| it.0 != it.1) {
            // A value that varies can keep some of its bytes by chance.
            let words = earlier.chunks(4).zip(later.chunks(4)).zip((0u64..).step_by(4));
            noise.extend(words.filter(|((earlier, later), _)| earlier != later).map(|(_, at)| at..at + 4));
        }
    }
    noise
}

/// What run `at` of a round left, with zeros for the bytes that equal the pattern in every run.
fn without_copies(round: &[&Memory], at: usize) -> Memory {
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
pub(super) fn pattern_bytes(runs: [&[u8]; 3]) -> Ranges {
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
