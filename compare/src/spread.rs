//! The range that each value of an array takes over many runs.

use crate::array::{Array, ScalarSlot};
use crate::mismatch::{Allowed, Mismatch};
use crate::number::{channel, rank, real, ulp};
use Stability::{Constant, Exchanged, FollowsOrder, NonFinite, Racy, Varies};

/// How many times its spread a value may be off. Noise moves a value both ways, so this is three times what it moves
/// it in one. An integer that takes two neighbouring values may be off by just 1, and a float by 2 ULP.
pub(crate) const MARGIN: f64 = 1.5;

/// How one value has behaved over the runs.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stability {
    /// Every run gave the same bits.
    Constant,
    Varies,
    /// It was NaN or infinite in some runs, and otherwise in others.
    NonFinite,
    /// It is an integer in a set whose records change with the order. Another order may give it a value like any of the
    /// array's, so its spread is that of them all.
    Exchanged,
    /// It follows the order of work-items, and is not a quantity. Another device's order may give any other value.
    FollowsOrder,
    /// Two runs with the same noise disagreed. That is a race, which earns no allowance.
    Racy,
}

pub(crate) struct Spread<'a> {
    array: &'a Array,
    /// The run without noise.
    first: Vec<u8>,
    /// The least and the greatest finite value in each place.
    ends: [Vec<u8>; 2],
    /// The bits that have changed, if packed integers are compared by those. Otherwise it is empty.
    changed: Vec<u8>,
    /// At the first byte of each value.
    states: Vec<Stability>,
    /// What the runs of an earlier build allow, as [`errors`](Self::errors) gave it.
    earlier: Vec<u8>,
    /// Whether it has a set whose records change with the order, as the links of a list do.
    has_changing_records: bool,
    /// If so, the ranks of the least and the greatest integer that it has held anywhere.
    integer_ends: [i128; 2],
    /// How many values have moved.
    pub moved: u64,
}

fn including([low, high]: [i128; 2], value: i128) -> [i128; 2] {
    [low.min(value), high.max(value)]
}

impl<'a> Spread<'a> {
    pub fn new(array: &'a Array, first: Vec<u8>, has_changing_records: bool, by_bits: bool) -> Self {
        let integers =
            array.slots(0..if has_changing_records { array.len } else { 0 }).filter(|it| !it.scalar.is_float());
        let integer_ends =
            integers.map(|slot| rank(slot.scalar, slot.get(&first))).fold([i128::MAX, i128::MIN], including);
        Self {
            array,
            has_changing_records,
            integer_ends,
            ends: [first.clone(), first.clone()],
            first,
            states: vec![Constant; array.len],
            earlier: Vec::new(),
            changed: vec![0; if by_bits && array.buffer_type.packed { array.len } else { 0 }],
            moved: 0,
        }
    }

    /// Continues with another build, whose run without noise this is. Builds that disagree show a fault, and no spread.
    pub fn next_build(&mut self, first: Vec<u8>) {
        self.earlier = self.errors();
        (self.ends, self.first) = ([first.clone(), first.clone()], first);
    }

    /// Adds a second run without noise. It shows nothing of values that depend on the order of atomics.
    pub fn repeat_first(&mut self, again: &[u8]) {
        if !self.array.buffer_type.depends_on_order() {
            self.array.differing(&self.first, again).for_each(|slot| self.states[slot.at] = Racy);
        }
    }

    /// Adds two runs with the same noise. Only the order of atomics may make them disagree.
    pub fn add(&mut self, [run, again]: [&[u8]; 2]) {
        let (array, order) = (self.array, self.array.buffer_type.order);
        for slot in array.differing(run, again) {
            match order {
                None => self.states[slot.at] = Racy,
                Some(_) if self.has_changing_records && !slot.scalar.is_float() => self.mark_exchanged(slot),
                Some(_) => {}
            }
        }
        self.widen(run);
        order.into_iter().for_each(|_| self.widen(again));
    }

    fn mark_exchanged(&mut self, slot: ScalarSlot) {
        // Addresses have another range in each run.
        if self.array.buffer_type.addresses > 0 || self.states[slot.at] == FollowsOrder {
            return self.allow_any(slot);
        }
        self.moved += u64::from(self.states[slot.at] == Constant);
        self.states[slot.at] = Exchanged;
    }

    /// Lets a value be anything, since it follows the order of work-items.
    pub fn allow_any(&mut self, slot: ScalarSlot) {
        self.moved += u64::from(self.states[slot.at] == Constant);
        self.states[slot.at] = FollowsOrder;
    }

    fn widen(&mut self, run: &[u8]) {
        self.changed.iter_mut().zip(self.first.iter().zip(run)).for_each(|(changed, (a, b))| *changed |= a ^ b);
        let [low, high] = &mut self.ends;
        for slot in self.array.differing(&self.first, run) {
            let (value, scalar, state) = (slot.get(run), slot.scalar, &mut self.states[slot.at]);
            let [is_finite, had_finite] = [value, slot.get(low)].map(|bits| real(scalar, bits).is_finite());
            self.moved += u64::from(*state == Constant);
            if self.has_changing_records && !scalar.is_float() {
                self.integer_ends = including(self.integer_ends, rank(scalar, value));
            }
            *state = match *state {
                Constant | Varies if is_finite && had_finite => Varies,
                kept @ (Racy | Exchanged | FollowsOrder) => kept,
                _ => NonFinite,
            };
            for (end, is_low) in [(&mut *low, true), (&mut *high, false)].into_iter().filter(|_| is_finite) {
                let outer = |old: u64, new: u64| {
                    if !had_finite || (rank(scalar, new) < rank(scalar, old)) == is_low { new } else { old }
                };
                let old = slot.get(end);
                let channels = self.array.buffer_type.channels(scalar).unwrap_or(&[(0, 64)]);
                let masks = channels.iter().map(|(shift, width)| u64::MAX >> (64 - width) << shift);
                slot.set(end, masks.map(|mask| outer(old & mask, value & mask)).sum());
            }
        }
    }

    /// The bits of a packed integer that runs have changed. Its fields may change in any combination.
    fn changed_bits(&self, slot: ScalarSlot) -> Option<u64> {
        let is_packed = !self.changed.is_empty() && !slot.scalar.is_float() && self.states[slot.at] == Varies;
        is_packed.then(|| slot.get(&self.changed))
    }

    /// Whether a packed integer differs in a bit that no run has changed.
    pub fn differs_in_constant_bits(&self, Mismatch { slot, expected, actual }: Mismatch) -> bool {
        self.changed_bits(slot).is_some_and(|changed| (expected ^ actual) & !changed != 0)
    }

    pub fn allowed(&self, slot: ScalarSlot) -> Allowed {
        let (state, scalar) = (self.states[slot.at], slot.scalar);
        let [low, high] = self.ends.each_ref().map(|end| slot.get(end));
        let spread = match self.array.buffer_type.channels(scalar) {
            _ if state == FollowsOrder => f64::INFINITY,
            _ if state == Exchanged => self.integer_ends[1].abs_diff(self.integer_ends[0]) as f64,
            _ if matches!(state, Constant | Racy) || low == high => 0.0,
            Some(channels) => channels.iter().map(|it| channel(high - low, it)).max().unwrap_or(0) as f64,
            None if scalar.is_float() => real(scalar, high) - real(scalar, low),
            None => rank(scalar, high).abs_diff(rank(scalar, low)) as f64,
        };
        let error = match scalar.is_float() && spread > 0.0 {
            true => (MARGIN * spread).max(spread + ulp(scalar, low).max(ulp(scalar, high))),
            false => (MARGIN * spread).floor().max(self.changed_bits(slot).unwrap_or(0) as f64),
        };
        let earlier = if state == Racy { 0.0 } else { Allowed::read(&self.earlier, self.array, slot).error };
        Allowed { error: error.max(earlier), may_be_special: matches!(state, NonFinite | FollowsOrder) }
    }

    /// As [`Allowance::errors`](crate::Allowance::errors) has them.
    pub fn errors(&self) -> Vec<u8> {
        let mut errors = vec![0; if self.moved > 0 { self.array.len } else { 0 }];
        let moved = (0..errors.len()).filter(|at| self.states[*at] != Constant).filter_map(|at| self.array.slot(at));
        moved.for_each(|slot| self.allowed(slot).write(self.array, slot, &mut errors));
        errors
    }
}
