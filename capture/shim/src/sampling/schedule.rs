//! Chooses the launches that get snapshots. The choice depends only on the order of the launches.

use rustc_hash::FxHashMap;

/// How many launches in a row are sampled at first.
const FIRST: u64 = 4;
/// After those, each sample comes about this many times as late as the last.
const GROWTH: u64 = 3;
/// How many shapes of one kernel get their first launches sampled. An app whose sizes keep changing would otherwise have
/// all its launches sampled.
const MAX_EARLY_SHAPES: u32 = 32;
/// How many kernels, and how many shapes, are told apart.
const MAX_ENTRIES: usize = 1 << 14;

/// A series of launches, of which fewer and fewer are sampled.
#[derive(Clone, Copy)]
struct Series {
    launches: u64,
    /// The number of the next launch to sample, from 1.
    next: u64,
    /// How many times the distance between samples has grown.
    steps: u64,
    /// The last [`Schedule::round`] in which it had a sample.
    round: u64,
}

impl Series {
    fn new(round: u64) -> Self {
        Self { launches: 0, next: 1, steps: 0, round }
    }

    /// One that lacks the first samples.
    fn late(round: u64) -> Self {
        Self { next: GROWTH * FIRST + 1, steps: 1, ..Self::new(round) }
    }

    /// Counts a launch, and says whether it is due.
    fn count(&mut self, round: u64) -> bool {
        self.launches += 1;
        self.launches >= self.next || self.round != round
    }

    /// The launch that was due has had its turn.
    fn advance(&mut self, round: u64) {
        self.round = round;
        if self.launches < self.next {
            return;
        }
        self.steps += u64::from(self.launches >= FIRST);
        // The added steps keep the samples from falling on one phase of a loop that takes turns among buffers.
        self.next = if self.steps == 0 { self.launches + 1 } else { self.launches.saturating_mul(GROWTH) + self.steps };
    }
}

struct KernelShapes {
    early: u32,
    /// The launches that are the first of a shape beyond the early ones, or whose shape has no entry.
    further: Series,
}

/// What tells launches apart.
#[derive(Clone, Copy)]
pub struct LaunchKey {
    /// A hash of the kernel's name.
    pub kernel: u64,
    /// A hash of that, its program's build, and the global and local sizes.
    pub shape: u64,
}

/// The series in which a launch is due.
#[derive(Clone, Copy)]
pub enum Turn {
    Shape(u64),
    FurtherShape(u64),
}

#[derive(Default)]
pub struct Schedule {
    kernels: FxHashMap<u64, KernelShapes>,
    shapes: FxHashMap<u64, Series>,
    /// Counts the times that each series was made due once more.
    round: u64,
}

impl Schedule {
    /// Counts a launch, and gives its turn if it is due. Launches of its series stay due until [`Self::take`].
    #[inline]
    pub fn count(&mut self, key: LaunchKey) -> Option<Turn> {
        match self.shapes.get_mut(&key.shape) {
            Some(series) => series.count(self.round).then_some(Turn::Shape(key.shape)),
            None => self.count_new_shape(key),
        }
    }

    fn count_new_shape(&mut self, LaunchKey { kernel, shape }: LaunchKey) -> Option<Turn> {
        let round = self.round;
        // Kernels for which there is no room share an entry.
        let kernel = if self.kernels.len() < MAX_ENTRIES || self.kernels.contains_key(&kernel) { kernel } else { 0 };
        let shapes = self.kernels.entry(kernel).or_insert(KernelShapes { early: 0, further: Series::new(round) });
        let has_room = self.shapes.len() < MAX_ENTRIES;
        if has_room && shapes.early < MAX_EARLY_SHAPES {
            shapes.early += 1;
            self.shapes.insert(shape, Series { launches: 1, ..Series::new(round) });
            return Some(Turn::Shape(shape));
        }
        self.shapes.extend(has_room.then_some((shape, Series { launches: 1, ..Series::late(round) })));
        shapes.further.count(round).then_some(Turn::FurtherShape(kernel))
    }

    pub fn take(&mut self, turn: Turn) {
        let series = match turn {
            Turn::Shape(shape) => self.shapes.get_mut(&shape),
            Turn::FurtherShape(kernel) => self.kernels.get_mut(&kernel).map(|shapes| &mut shapes.further),
        };
        series.into_iter().for_each(|series| series.advance(self.round));
    }

    /// Makes the next launch of each known shape due, besides those that will be anyway.
    pub fn renew(&mut self) {
        self.round += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The numbers, from 1, of the launches that are sampled. Each is given as its kernel and its shape.
    fn sampled(schedule: &mut Schedule, launches: impl Iterator<Item = (u64, u64)>) -> Vec<u64> {
        let mut is_sampled = |(kernel, shape)| schedule.count(LaunchKey { kernel, shape }).map(|it| schedule.take(it));
        (1..).zip(launches).filter_map(|(number, key)| is_sampled(key).map(|()| number)).collect()
    }

    #[test]
    fn the_first_launches_are_sampled_and_then_ever_fewer() {
        let found = sampled(&mut Schedule::default(), (0..4000).map(|_| (1, 1)));
        assert_eq!(found, [1, 2, 3, 4, 13, 41, 126, 382, 1151, 3459]);
    }

    #[test]
    fn a_kernel_or_a_shape_that_comes_late_has_its_own_first_samples() {
        let mut schedule = Schedule::default();
        sampled(&mut schedule, (0..1000).map(|_| (1, 1)));
        assert_eq!(sampled(&mut schedule, (0..10).map(|_| (1, 2))), [1, 2, 3, 4]);
        assert_eq!(sampled(&mut schedule, (0..10).map(|_| (2, 3))), [1, 2, 3, 4]);
    }

    #[test]
    fn shapes_and_kernels_that_never_repeat_cost_few_samples_and_bounded_memory() {
        let mut schedule = Schedule::default();
        assert_eq!(sampled(&mut schedule, (0..100_000).map(|at| (1, at))).len(), MAX_EARLY_SHAPES as usize + 13);
        sampled(&mut schedule, (0..100_000).map(|at| (2 + at, 100_000 + at)));
        assert_eq!((schedule.shapes.len(), schedule.kernels.len()), (MAX_ENTRIES, MAX_ENTRIES + 1));
    }

    #[test]
    fn a_further_shape_that_keeps_coming_is_sampled() {
        let mut schedule = Schedule::default();
        sampled(&mut schedule, (0..100).map(|at| (1, at)));
        assert_eq!(sampled(&mut schedule, (0..50).map(|_| (1, 100))), [13, 41]);
    }

    #[test]
    fn a_launch_that_cannot_be_sampled_leaves_its_turn_to_the_next() {
        let mut schedule = Schedule::default();
        sampled(&mut schedule, (0..12).map(|_| (1, 1)));
        assert!(schedule.count(LaunchKey { kernel: 1, shape: 1 }).is_some());
        assert_eq!(sampled(&mut schedule, (0..10).map(|_| (1, 1))), [1]);
    }

    #[test]
    fn renewing_adds_one_sample_of_each_shape() {
        let mut schedule = Schedule::default();
        sampled(&mut schedule, (0..200).map(|at| (1, at % 2)));
        schedule.renew();
        assert_eq!(sampled(&mut schedule, (0..60).map(|at| (1, at % 2))), [1, 2, 51, 52]);
    }
}
