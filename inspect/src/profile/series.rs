//! The statistics of repeated times. Pure: times in, figures out.
//!
//! Other work on a machine adds to a few times a lot, and takes from none. So all figures are ranks, never means.

/// The chance with which equal sides may pass [`Series::is_slower_than`] by one of its two rank tests.
const CHANCE: f64 = 0.001;

/// The fewest rounds with which a rank test can be as sure as that.
pub(super) const ROUNDS_TO_BE_SURE: usize = 7;

/// How far the figures from two halves of the rounds may differ, if they are steady.
const STEADY: f64 = 0.05;

/// The times of some calls: for each call, its seconds in each round.
#[derive(Clone, Default)]
pub(super) struct Series<'a>(pub Vec<&'a [f64]>);

fn sorted(times: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut times = Vec::from_iter(times);
    times.sort_by(f64::total_cmp);
    times
}

fn quantile(sorted: &[f64], fraction: f64) -> f64 {
    let place = fraction * sorted.len().saturating_sub(1) as f64;
    let at = |index: f64| sorted.get(index as usize).copied().unwrap_or_default();
    at(place.floor()) + place.fract() * (at(place.ceil()) - at(place.floor()))
}

pub(super) fn median(times: impl Iterator<Item = f64>) -> f64 {
    quantile(&sorted(times), 0.5)
}

/// Of two equal sides with so many rounds each: how many of the fastest times are hardly ever all one side's.
fn telling_count(rounds: usize) -> usize {
    let mut chance = 1.0;
    let is_telling = |count: &usize| {
        chance *= (rounds + 1 - count) as f64 / (2 * rounds + 1 - count) as f64;
        chance <= CHANCE
    };
    (1..=rounds).find(is_telling).unwrap_or(rounds)
}

impl Series<'_> {
    fn rounds(&self) -> usize {
        self.0.iter().map(|times| times.len()).min().unwrap_or(0)
    }

    /// The sum of each call's quantile: 0 for its fastest time, 1 for its slowest.
    pub fn at(&self, fraction: f64) -> f64 {
        self.0.iter().fold(0.0, |sum, times| sum + quantile(&sorted(times.iter().copied()), fraction))
    }

    /// The sum of each call's median.
    pub fn seconds(&self) -> f64 {
        self.at(0.5)
    }

    /// The distance between the quartiles, as a fraction of the median.
    pub fn spread(&self) -> f64 {
        Some((self.at(0.75) - self.at(0.25)) / self.seconds()).filter(|it| it.is_finite()).unwrap_or(0.0)
    }

    /// Whether the earlier rounds agree with the later ones, and the odd with the even.
    pub fn is_steady(&self) -> bool {
        let (half, allowed) = (self.rounds() / 2, STEADY * self.seconds());
        let of = |is_chosen: &dyn Fn(usize) -> bool| -> f64 {
            let chosen = |times: &&[f64]| median((0..times.len()).filter(|at| is_chosen(*at)).map(|at| times[at]));
            self.0.iter().map(chosen).sum()
        };
        let agree = |split: &dyn Fn(usize) -> bool| (of(split) - of(&|round| !split(round))).abs() <= allowed;
        agree(&|round| round < half) && agree(&|round| round % 2 == 0)
    }

    /// Whether even its fastest time is above more of the other's than chance explains.
    ///
    /// That is asked of each call's times, summed, which a few long delays do not move; and of each round's total, in
    /// which the small changes of many calls cancel.
    pub fn is_slower_than(&self, other: &Self) -> bool {
        let rounds = self.rounds().min(other.rounds());
        if rounds < ROUNDS_TO_BE_SURE {
            return false;
        }
        let rank = (telling_count(rounds) - 1) as f64 / (rounds - 1) as f64;
        let totals = |side: &Self| sorted((0..rounds).map(|round| side.0.iter().map(|times| times[round]).sum()));
        self.at(0.0) > other.at(rank) || totals(self)[0] > quantile(&totals(other), rank)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn one(times: &[f64]) -> Series<'_> {
        Series(vec![times])
    }

    #[test]
    fn one_long_delay_in_each_round_moves_no_figure() {
        let series =
            Series(vec![&[90.0, 1.0, 1.0, 1.0, 1.0], &[2.0, 90.0, 2.0, 2.0, 2.0], &[3.0, 3.0, 90.0, 3.0, 3.0]]);
        assert_eq!((series.seconds(), series.at(0.0), series.spread()), (6.0, 6.0, 0.0));
        assert_eq!(one(&[5.0, 1.0, 2.0, 4.0, 3.0]).spread(), 2.0 / 3.0);
    }

    #[test]
    fn a_drift_and_an_alternation_are_not_steady() {
        assert!(one(&[1.0, 1.01, 0.99, 1.0, 9.0, 1.02]).is_steady());
        assert!(!one(&[2.0, 2.0, 2.0, 2.0, 1.0, 1.0, 1.0, 1.0]).is_steady());
        assert!(!one(&[2.0, 1.0, 2.0, 1.0, 2.0, 1.0, 2.0, 1.0]).is_steady());
    }

    #[test]
    fn too_few_rounds_show_nothing() {
        assert!(!one(&[9.0; ROUNDS_TO_BE_SURE - 1]).is_slower_than(&one(&[1.0; ROUNDS_TO_BE_SURE - 1])));
        assert!(one(&[9.0; ROUNDS_TO_BE_SURE]).is_slower_than(&one(&[1.0; ROUNDS_TO_BE_SURE])));
        assert_eq!([7, 10, 30].map(telling_count), [7, 8, 9]);
    }

    #[test]
    fn equal_sides_are_hardly_ever_told_apart_on_a_busy_machine_and_unequal_ones_are() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut side = |seconds: f64| {
            let delay = |random: &mut fastrand::Rng| if random.u8(..4) == 0 { 20.0 * random.f64() } else { 0.0 };
            Vec::from_iter((0..20).map(|_| seconds * (1.0 + random.f64()) + delay(&mut random)))
        };
        let mut named = |seconds| (0..2000).filter(|_| one(&side(seconds)).is_slower_than(&one(&side(1.0)))).count();
        assert!(named(1.0) <= 6);
        assert!(named(3.0) >= 1990);
    }
}
