//! Decides which reruns to make, and turns their results into allowances.

use crate::allowance::{Allowance, Basis};
use crate::array::Array;
use crate::exchanges::Exchanges;
use crate::sets::{self, UnorderedSet};
use crate::spread::Spread;
use crate::verdict::{Mismatch, Pair};
use clreplay_source::Seeds;
use serde::{Deserialize, Serialize};
use std::time::{Duration, Instant};

/// The most seeds that are tried, for orders and for each kind of noise.
const MOST_SEEDS: u32 = 256;

/// Measuring ends after this many seeds in a row that show nothing new. A value next to a branch or a rounding boundary
/// moves in about one run of four.
const QUIET_SEEDS: u32 = 48;

/// The same for orders and for subnormal numbers, which show sooner.
const FEW_QUIET_SEEDS: u32 = 16;

/// Slow runs get fewer: measuring also ends once the number of such seeds, times the time that they took, is this.
const SLOW: Duration = Duration::from_secs(400);

/// After this many runs that fail or hang, noise is taken to break the kernel.
const MOST_FAILURES: u32 = 3;

/// What one rerun varies. The default varies nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Variation {
    rounding: u32,
    order: u32,
    /// Whether subnormal numbers and the signs of zeros vary too.
    pub near_zero: bool,
    /// It tells a second run from a first that is otherwise the same, so that no stored result stands in for it.
    is_repeat: bool,
}

impl Variation {
    /// For the kernel with noise.
    pub fn seeds(self) -> Seeds {
        Seeds { rounding: self.rounding, order: self.order }
    }
}

/// What a rerun left.
#[derive(Clone, Debug)]
pub struct Rerun {
    /// The bytes of each array.
    pub arrays: Vec<Vec<u8>>,
    /// How the noise got in.
    pub basis: Basis,
}

/// Why a rerun left nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unmeasured {
    /// The kernel has nothing that this variation would vary.
    NoNoise,
    /// It could not be made, for this reason, which can follow "since".
    Failed(String),
}

/// Runs a command again from the same inputs.
pub type Reruns<'a> = &'a mut dyn FnMut(Variation) -> Result<Rerun, Unmeasured>;

/// What allowances are measured for.
#[derive(Clone, Copy)]
pub enum Measured<'a> {
    /// To judge these pairs and no others. Measuring ends as soon as all their values pass.
    Pairs(&'a [Pair<'a>]),
    /// To judge whatever a later run leaves in these arrays.
    Arrays(&'a [Array]),
}

struct Measurement<'a> {
    arrays: &'a [Array],
    pairs: &'a [Pair<'a>],
    reruns: Reruns<'a>,
    failures: u32,
    sets: Vec<UnorderedSet>,
    spreads: Vec<Spread<'a>>,
    /// For each pair, the values that do not pass yet, once its sets are sorted.
    open: Vec<Vec<Mismatch>>,
}

/// An allowance for each array. The error says why there can be no reruns.
pub fn measure(measured: Measured, reruns: Reruns) -> Result<Vec<Allowance>, String> {
    let (arrays, pairs) = match measured {
        Measured::Pairs(pairs) => (pairs.iter().map(|pair| pair.array.under(pair.tolerance)).collect(), pairs),
        Measured::Arrays(arrays) => (arrays.to_vec(), &[][..]),
    };
    let pairs: Vec<_> = pairs.iter().zip(&arrays).map(|(pair, array)| Pair { array, ..*pair }).collect();
    let (sets, spreads, open) = Default::default();
    let mut this = Measurement { arrays: &arrays, pairs: &pairs, reruns, failures: 0, sets, spreads, open };
    let mut basis = None;
    for near_zero in [false, true] {
        if basis.is_some() && this.count_open() == 0 {
            break;
        }
        match (this.run(Variation { near_zero, ..Variation::default() }), &basis) {
            (Ok(first), None) => basis = Some(this.begin(first, near_zero)),
            (Ok(first), Some(_)) => {
                let arrays = this.sorted(first.arrays);
                this.spreads.iter_mut().zip(arrays).for_each(|(spread, first)| spread.rebuild(first));
            }
            (Err(Unmeasured::Failed(why)), None) => return Err(why),
            (Err(_), _) => continue,
        }
        this.add_noise(near_zero)?;
    }
    Ok(this.allowances(basis.unwrap_or_default()))
}

impl Measurement<'_> {
    fn run(&mut self, variation: Variation) -> Result<Rerun, Unmeasured> {
        let rerun = (self.reruns)(variation)?;
        let fits = rerun.arrays.iter().map(Vec::len).eq(self.arrays.iter().map(|array| array.len));
        if fits { Ok(rerun) } else { Err(Unmeasured::Failed("a rerun left memory of another size".into())) }
    }

    fn depends_on_order(&self) -> bool {
        self.arrays.iter().any(|array| array.buffer_type.order.is_some())
    }

    fn sorted(&self, mut data: Vec<Vec<u8>>) -> Vec<Vec<u8>> {
        sets::sort(&self.sets, self.arrays, &mut data);
        data
    }

    /// Finds the sets, and the values that need an allowance.
    fn begin(&mut self, first: Rerun, near_zero: bool) -> Basis {
        let (mut changing, mut free) = (Vec::new(), Vec::new());
        if self.depends_on_order() {
            let (mut exchanges, mut quiet) = (Exchanges::new(self.arrays, first.arrays.clone()), 0);
            for order in 1..=MOST_SEEDS / 2 {
                let Ok(run) = self.run(Variation { order, near_zero, ..Variation::default() }) else { break };
                quiet = if exchanges.add(run.arrays) { 0 } else { quiet + 1 };
                if quiet == FEW_QUIET_SEEDS {
                    break;
                }
            }
            // Permuting work-items shows that these depend on the order, but not how others may share out the work.
            let is_shared_out =
                |at: &usize| self.arrays[*at].buffer_type.order.is_some_and(|order| order.follows_schedule);
            free.extend((0..self.arrays.len()).filter(is_shared_out).filter(|at| exchanges.has_changed(*at)));
            let [conserved, others] = exchanges.sets(!self.pairs.is_empty());
            changing.extend(others.iter().map(|set| set.cells[0].0));
            self.sets = [conserved, others].concat();
        }
        // An allowance that is kept for later holds only sizes of errors.
        let by_bits = !self.pairs.is_empty();
        let arrays = self.arrays.iter().zip(self.sorted(first.arrays)).enumerate();
        self.spreads =
            arrays.map(|(at, (array, first))| Spread::new(array, first, changing.contains(&at), by_bits)).collect();
        for at in free {
            self.arrays[at].slots(0..self.arrays[at].len).for_each(|slot| self.spreads[at].free(slot));
        }
        if self.pairs.is_empty() {
            return first.basis;
        }
        let expected = self.sorted(self.pairs.iter().map(|pair| pair.expected.to_vec()).collect());
        let actual = self.sorted(self.pairs.iter().map(|pair| pair.actual.to_vec()).collect());
        let sorted = self.pairs.iter().zip(expected.iter().zip(&actual));
        self.open = sorted
            .map(|(pair, (expected, actual))| Pair { expected, actual, ..*pair }.mismatches(&mut 0).collect())
            .collect();
        first.basis
    }

    /// How many values do not pass yet; without pairs, how many have not moved yet.
    fn count_open(&mut self) -> u64 {
        if self.pairs.is_empty() {
            return u64::MAX - self.spreads.iter().map(|spread| spread.moved).sum::<u64>();
        }
        for ((open, pair), spread) in self.open.iter_mut().zip(self.pairs).zip(&self.spreads) {
            open.retain(|value| {
                let judged = value.judge(pair.array, pair.tolerance, spread.allowed(value.slot));
                judged.is_some_and(|it| !it.passes || spread.is_in_a_still_field(*value))
            });
        }
        self.open.iter().map(|open| open.len() as u64).sum()
    }

    fn add_noise(&mut self, near_zero: bool) -> Result<(), String> {
        // What was open at the last seed that showed something new, and when that was.
        let (mut mark, mut quiet) = ((self.count_open(), Instant::now()), 0);
        let (at_first, mut open) = (mark.0, mark.0);
        for seed in 1..=MOST_SEEDS {
            let is_brief = near_zero || (self.pairs.is_empty() && seed > 2 * FEW_QUIET_SEEDS);
            let patience = match () {
                () if is_brief => FEW_QUIET_SEEDS,
                // Among many values that noise explains, a few need a rare combination of errors.
                () if open < at_first / 16 => MOST_SEEDS,
                () => QUIET_SEEDS,
            };
            if open == 0 || quiet >= patience || (quiet > 2 && mark.1.elapsed() * quiet > SLOW) {
                break;
            }
            // The repeat has the usual order, so memory that no atomic function reaches gains nothing from the other.
            let repeat = Variation { rounding: seed, order: 0, near_zero, is_repeat: true };
            let variation =
                Variation { order: if self.depends_on_order() { seed } else { 0 }, is_repeat: false, ..repeat };
            match self.run(variation).and_then(|run| Ok([run, self.run(repeat)?])) {
                Ok(runs) => {
                    let [run, again] = runs.map(|run| self.sorted(run.arrays));
                    self.spreads.iter_mut().enumerate().for_each(|(at, spread)| spread.add([&run[at], &again[at]]));
                }
                Err(Unmeasured::NoNoise) => break,
                Err(Unmeasured::Failed(why)) => {
                    self.failures += 1;
                    if self.failures >= MOST_FAILURES {
                        return if near_zero { Ok(()) } else { Err(why) };
                    }
                }
            }
            open = self.count_open();
            // Under a fault that is a little too large, a few more values pass with each seed.
            let is_new = open < mark.0 && (self.pairs.is_empty() || mark.0 - open >= mark.0 / 16);
            (mark, quiet) = if is_new { ((open, Instant::now()), 0) } else { (mark, quiet + 1) };
        }
        Ok(())
    }

    fn allowances(self, basis: Basis) -> Vec<Allowance> {
        let mut errors: Vec<_> = self.spreads.iter().map(Spread::errors).collect();
        for ((open, spread), errors) in
            self.open.iter().zip(&self.spreads).zip(&mut errors).filter(|it| !it.1.is_empty())
        {
            open.iter().filter(|value| spread.is_in_a_still_field(**value)).for_each(|value| value.slot.set(errors, 0));
        }
        errors.resize(self.arrays.len(), Vec::new());
        let mut paired = vec![None; self.arrays.len()];
        if !self.pairs.is_empty() && !self.sets.is_empty() {
            let mut expected: Vec<_> = self.pairs.iter().map(|pair| pair.expected.to_vec()).collect();
            sets::pair_up(&self.sets, self.pairs, &mut expected, &mut errors);
            paired = expected.into_iter().map(Some).collect();
        }
        let allowance = |(at, (errors, paired))| {
            let own = self.sets.iter().filter(|set| self.pairs.is_empty() && set.cells[0].0 == at);
            let sets =
                own.map(|set| UnorderedSet { cells: set.cells.iter().map(|cell| (0, cell.1)).collect(), ..*set });
            Allowance { errors, sets: sets.collect(), basis: basis.clone(), paired }
        };
        errors.into_iter().zip(paired).enumerate().map(allowance).collect()
    }
}
