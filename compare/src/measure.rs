//! Decides which reruns to make, and turns their results into allowances.

use crate::allowance::{Allowance, Basis};
use crate::array::Array;
use crate::mismatch::{Mismatch, Pair};
use crate::reordering::SetFinder;
use crate::spread::Spread;
use crate::unordered_records::{self, UnorderedSet};
use crate::{Comparison, compare};
use clreplay_source::Seeds;
use serde::{Deserialize, Serialize};
use std::time::{Duration, Instant};

/// The most seeds that are tried, for orders and for each kind of noise.
const MAX_SEEDS: u32 = 256;

/// Measuring ends after this many seeds in a row that show nothing new. A value next to a branch or a rounding boundary
/// moves in about one run of four.
const IDLE_SEEDS: u32 = 48;

/// The same for orders and for subnormal numbers, which show sooner.
const FEW_IDLE_SEEDS: u32 = 16;

/// Slow runs get fewer seeds: measuring also ends once the number of seeds in a row that show nothing new, times the
/// time that they took, exceeds this.
const MAX_IDLE_COST: Duration = Duration::from_secs(400);

/// After this many runs that fail or hang, noise is assumed to break the kernel.
const MAX_FAILURES: u32 = 3;

/// What one rerun varies. The default varies nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Variation {
    rounding: u32,
    order: u32,
    /// Whether subnormal numbers and the signs of zeros vary too.
    pub near_zero: bool,
    /// It tells a second run from a first that is otherwise the same, so that no stored result stands in for it.
    is_repeat: bool,
    /// It does the same for a whole measurement that is made again.
    round: u8,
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
    /// Where the noise was added.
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
    /// To compare these pairs and no others. Measuring ends as soon as all their values pass.
    Pairs(&'a [Pair<'a>]),
    /// To compare whatever a later run leaves in these arrays.
    Arrays(&'a [Array]),
}

struct Measurement<'a> {
    arrays: &'a [Array],
    /// `None` if the allowances are kept for a later run. Then each must stand alone, and hold only sizes of errors.
    pairs: Option<Vec<Pair<'a>>>,
    reruns: Reruns<'a>,
    round: u8,
    failures: u32,
    sets: Vec<UnorderedSet>,
    spreads: Vec<Spread<'a>>,
    /// For each pair, the values that do not pass yet, once its sets are sorted.
    failing: Vec<Vec<Mismatch>>,
    /// Whether a value that depends on the order of work-items differs even so.
    needs_order_spread: bool,
}

/// The result of one measurement.
struct Round {
    allowances: Vec<Allowance>,
    needs_order_spread: bool,
}

/// An allowance for each array. The error says why there can be no reruns.
///
/// The device may go wrong in a rerun as it did in the run that is compared, and that must not excuse it. So each run is
/// made twice, and a value on which the two disagree gets no allowance. Values that depend on the order of work-items may
/// disagree by right. A spread excuses those only if two measurements of three do, since one wrong run is in only one.
pub fn measure(measured: Measured, reruns: Reruns) -> Result<Vec<Allowance>, String> {
    let Round { allowances, needs_order_spread } = measure_once(measured, reruns, 0)?;
    let Measured::Pairs(pairs) = measured else { return Ok(allowances) };
    let all_pass = |allowances: &[Allowance]| {
        pairs.iter().zip(allowances).all(|(pair, it)| !matches!(compare(*pair, it), Comparison::Differs(_)))
    };
    if !needs_order_spread || !all_pass(&allowances) {
        return Ok(allowances);
    }
    let second = measure_once(measured, reruns, 1)?.allowances;
    Ok(if all_pass(&second) { second } else { measure_once(measured, reruns, 2)?.allowances })
}

fn measure_once(measured: Measured, reruns: Reruns, round: u8) -> Result<Round, String> {
    let (arrays, pairs): (Vec<_>, _) = match measured {
        Measured::Pairs(pairs) => (pairs.iter().map(|pair| pair.array.under(pair.tolerance)).collect(), Some(pairs)),
        Measured::Arrays(arrays) => (arrays.to_vec(), None),
    };
    let pairs = pairs.map(|pairs| pairs.iter().zip(&arrays).map(|(pair, array)| Pair { array, ..*pair }).collect());
    let (failures, sets, spreads, failing, needs_order_spread) = Default::default();
    let mut this =
        Measurement { arrays: &arrays, pairs, reruns, round, failures, sets, spreads, failing, needs_order_spread };
    let mut basis = None;
    for near_zero in [false, true] {
        if basis.is_some() && this.count_failing() == 0 {
            break;
        }
        match (this.run(Variation { near_zero, ..Variation::default() }), &basis) {
            (Ok(first), None) => basis = Some(this.begin(first, near_zero)),
            (Ok(first), Some(_)) => {
                let arrays = this.sorted(first.arrays);
                this.spreads.iter_mut().zip(arrays).for_each(|(spread, first)| spread.next_build(first));
            }
            (Err(Unmeasured::Failed(why)), None) => return Err(why),
            (Err(_), _) => continue,
        }
        this.repeat_without_noise(near_zero);
        this.add_noise(near_zero)?;
    }
    Ok(Round { needs_order_spread: this.needs_order_spread, allowances: this.allowances(basis.unwrap_or_default()) })
}

impl Measurement<'_> {
    fn run(&mut self, variation: Variation) -> Result<Rerun, Unmeasured> {
        let rerun = (self.reruns)(Variation { round: self.round, ..variation })?;
        let fits = rerun.arrays.iter().map(Vec::len).eq(self.arrays.iter().map(|array| array.len));
        if fits { Ok(rerun) } else { Err(Unmeasured::Failed("a rerun left memory of another size".into())) }
    }

    fn has_order(&self) -> bool {
        self.arrays.iter().any(|array| array.buffer_type.depends_on_order())
    }

    fn sorted(&self, data: Vec<Vec<u8>>) -> Vec<Vec<u8>> {
        unordered_records::sort(&self.sets, self.arrays, data)
    }

    /// Finds the sets by running work-items in other orders. Gives the arrays in which records change with the order,
    /// and those that may hold anything.
    fn find_sets(&mut self, first: &Rerun, near_zero: bool) -> [Vec<usize>; 2] {
        let (mut finder, mut idle) = (SetFinder::new(self.arrays, first.arrays.clone()), 0);
        for order in 1..=MAX_SEEDS / 2 {
            let Ok(run) = self.run(Variation { order, near_zero, ..Variation::default() }) else { break };
            idle = if finder.add(run.arrays) { 0 } else { idle + 1 };
            if idle == FEW_IDLE_SEEDS {
                break;
            }
        }
        // Permuting work-items shows that these depend on the order, but not how another device would schedule them.
        let follows_schedule = |at: usize| self.arrays[at].buffer_type.order.is_some_and(|it| it.follows_schedule);
        let arbitrary = (0..self.arrays.len()).filter(|&at| follows_schedule(at) && finder.has_changed(at)).collect();
        let [kept, changing] = finder.sets(self.pairs.is_some());
        self.sets = [&kept[..], &changing].concat();
        [changing.iter().map(|set| set.cells[0].0).collect(), arbitrary]
    }

    /// Starts the spreads from the run without noise, and finds the values that need an allowance.
    fn begin(&mut self, first: Rerun, near_zero: bool) -> Basis {
        let [changing, arbitrary] = if self.has_order() { self.find_sets(&first, near_zero) } else { [vec![], vec![]] };
        for (at, (array, first)) in self.arrays.iter().zip(self.sorted(first.arrays)).enumerate() {
            let mut spread = Spread::new(array, first, changing.contains(&at), self.pairs.is_some());
            array.slots(0..array.len).take_while(|_| arbitrary.contains(&at)).for_each(|slot| spread.allow_any(slot));
            self.spreads.push(spread);
        }
        if let Some(pairs) = &self.pairs {
            let expected = self.sorted(pairs.iter().map(|pair| pair.expected.to_vec()).collect());
            let actual = self.sorted(pairs.iter().map(|pair| pair.actual.to_vec()).collect());
            let sorted = |at: usize| Pair { expected: &expected[at], actual: &actual[at], ..pairs[at] };
            self.failing = (0..pairs.len()).map(|at| sorted(at).mismatches(&mut 0).collect()).collect();
        }
        let mut each = self.failing.iter().zip(self.arrays);
        self.needs_order_spread =
            each.any(|(failing, array)| !failing.is_empty() && array.buffer_type.depends_on_order());
        first.basis
    }

    /// Makes the run without noise again, since every spread starts from it.
    fn repeat_without_noise(&mut self, near_zero: bool) {
        if self.arrays.iter().all(|array| array.buffer_type.depends_on_order()) || self.count_failing() == 0 {
            return;
        }
        if let Ok(again) = self.run(Variation { near_zero, is_repeat: true, ..Variation::default() }) {
            self.spreads.iter_mut().zip(again.arrays).for_each(|(spread, again)| spread.repeat_first(&again));
        }
    }

    /// How many values do not pass yet; without pairs, how many have not moved yet.
    fn count_failing(&mut self) -> u64 {
        let Some(pairs) = &self.pairs else { return u64::MAX - self.spreads.iter().map(|it| it.moved).sum::<u64>() };
        for ((failing, pair), spread) in self.failing.iter_mut().zip(pairs).zip(&self.spreads) {
            failing.retain(|value| {
                let checked = value.check(pair.array, pair.tolerance, spread.allowed(value.slot));
                checked.is_some_and(|it| !it.passes || spread.differs_in_constant_bits(*value))
            });
        }
        self.failing.iter().map(|failing| failing.len() as u64).sum()
    }

    fn add_noise(&mut self, near_zero: bool) -> Result<(), String> {
        // How many failed at the last seed that showed something new, and when that was.
        let (mut last_new, mut idle) = ((self.count_failing(), Instant::now()), 0);
        let (at_first, mut failing) = (last_new.0, last_new.0);
        for seed in 1..=MAX_SEEDS {
            let is_brief = near_zero || (self.pairs.is_none() && seed > 2 * FEW_IDLE_SEEDS);
            let max_idle = match () {
                () if is_brief => FEW_IDLE_SEEDS,
                // Among many values that noise explains, a few need a rare combination of errors.
                () if failing < at_first / 16 => MAX_SEEDS,
                () => IDLE_SEEDS,
            };
            if failing == 0 || idle >= max_idle || (idle > 2 && last_new.1.elapsed() * idle > MAX_IDLE_COST) {
                break;
            }
            // The repeat has the usual order, so memory that no atomic function reaches gains nothing from the other.
            let repeat = Variation { rounding: seed, order: 0, near_zero, is_repeat: true, ..Variation::default() };
            let variation = Variation { order: if self.has_order() { seed } else { 0 }, is_repeat: false, ..repeat };
            match self.run(variation).and_then(|run| Ok([run, self.run(repeat)?])) {
                Ok(runs) => {
                    let [run, again] = runs.map(|run| self.sorted(run.arrays));
                    self.spreads.iter_mut().enumerate().for_each(|(at, spread)| spread.add([&run[at], &again[at]]));
                }
                Err(Unmeasured::NoNoise) => break,
                Err(Unmeasured::Failed(why)) => {
                    self.failures += 1;
                    if self.failures >= MAX_FAILURES {
                        return if near_zero { Ok(()) } else { Err(why) };
                    }
                }
            }
            failing = self.count_failing();
            // Under a fault that is a little too large, a few more values pass with each seed.
            let is_new = failing < last_new.0 && (self.pairs.is_none() || last_new.0 - failing >= last_new.0 / 16);
            (last_new, idle) = if is_new { ((failing, Instant::now()), 0) } else { (last_new, idle + 1) };
        }
        Ok(())
    }

    fn allowances(self, basis: Basis) -> Vec<Allowance> {
        let mut errors: Vec<_> = self.spreads.iter().map(Spread::errors).collect();
        let failing = self.failing.iter().zip(&self.spreads).zip(&mut errors).filter(|it| !it.1.is_empty());
        for ((failing, spread), errors) in failing {
            failing.iter().filter(|it| spread.differs_in_constant_bits(**it)).for_each(|it| it.slot.set(errors, 0));
        }
        errors.resize(self.arrays.len(), Vec::new());
        let mut paired = vec![None; self.arrays.len()];
        if let Some(pairs) = self.pairs.as_ref().filter(|_| !self.sets.is_empty()) {
            paired = unordered_records::pair_up(&self.sets, pairs, &mut errors).into_iter().map(Some).collect();
        }
        let allowance = |(at, (errors, paired))| {
            let own = self.sets.iter().filter(|set| self.pairs.is_none() && set.cells[0].0 == at);
            let sets =
                own.map(|set| UnorderedSet { cells: set.cells.iter().map(|cell| (0, cell.1)).collect(), ..*set });
            Allowance { errors, sets: sets.collect(), basis: basis.clone(), paired }
        };
        errors.into_iter().zip(paired).enumerate().map(allowance).collect()
    }
}
