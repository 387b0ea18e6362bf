//! Chooses the launches to examine when none is known to go wrong: one of each shape, the most suspect first.
//!
//! A shape is a list of numbers: the range, the sizes of the memory arguments, and the scalars. Bugs hide at the ends
//! of their ranges, and where one size does not divide another. So a shape scores for each number of which it has the
//! lowest or highest value, and for each that is the first of its [class](classes). The 500th value of a step counter
//! scores nothing.

use clreplay_format::{Blob, Call, CallIndex, Code, Damage, Kernel, Key, Program, State, Trace, Value};
use clreplay_model::{Cursor, limits::work_items};
use clreplay_replay::Suspect;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use std::cmp::Reverse;
use std::hash::BuildHasher;
use std::ops::Range;

/// How many 4-byte words of a by-value argument are scored. All of its bytes count towards the shape.
const MAX_WORDS: usize = 16;

/// Kernels of one name, code and options have the same id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct KernelId(u64);

impl KernelId {
    pub fn of(kernel: &Kernel) -> Self {
        fn part(program: &Program) -> (&[Blob], Option<&[u8]>) {
            let code = match &program.code {
                Code::Source(blobs) | Code::Binaries(blobs, _) => &blobs[..],
                Code::Il(blob) => std::slice::from_ref(blob),
                _ => &[],
            };
            (code, program.build.as_ref().map(|build| &build.options[..]))
        }
        let mut parts: Vec<_> = kernel.program.sources().into_iter().map(part).collect();
        parts.extend(parts.is_empty().then(|| part(&kernel.program)));
        Self(FxBuildHasher.hash_one((&kernel.info.name, parts)))
    }
}

/// The launches that stand for all those of a trace.
#[derive(Default)]
pub(super) struct Survey {
    /// The first launch of each kernel.
    pub first: Vec<Suspect>,
    /// The first launch of each other shape, in the order in which to examine them.
    pub further: Vec<Suspect>,
}

/// Surveys the launches before a call.
pub(super) fn survey(trace: &Trace, before: CallIndex) -> Result<Survey, Damage> {
    survey_range(trace, CallIndex(0)..before)
}

/// Surveys the launches among some calls.
pub(super) fn survey_range(trace: &Trace, calls: Range<CallIndex>) -> Result<Survey, Damage> {
    let (mut cursor, mut kernels) = (Cursor::recorded(trace), FxHashMap::<_, KernelShapes<Suspect>>::default());
    // Hashing a program's code for each launch would be slow.
    let mut ids = FxHashMap::default();
    while let Some(call) = cursor.next().transpose()?.filter(|call| call.index < calls.end) {
        let is_chosen = call.index >= calls.start && call.is_launch() && !call.returned_error();
        if let Some(kernel) = cursor.state().kernel_of(&call).filter(|_| is_chosen) {
            let id = *ids.entry(kernel.info.id).or_insert_with(|| KernelId::of(kernel));
            kernels.entry(id).or_default().add(&Shape::of(&call, kernel, cursor.state()), || Suspect::from(&*call));
        }
    }
    // Kernels take turns, so that one with many shapes does not use up the budget.
    let mut launches: Vec<_> = kernels.into_values().flat_map(|it| it.in_order().into_iter().enumerate()).collect();
    launches.sort_by_key(|(turn, launch)| (*turn, launch.call));
    let further = launches.split_off(launches.partition_point(|(turn, _)| *turn == 0));
    let [first, further] = [launches, further].map(|it| it.into_iter().map(|(_, launch)| launch).collect());
    Ok(Survey { first, further })
}

#[derive(Default, Hash)]
struct Shape<'a> {
    global: &'a [u64],
    local: &'a [u64],
    /// The sizes of the memory arguments, and the offsets into them and into the range.
    sizes: Vec<u64>,
    scalars: Vec<&'a [u8]>,
}

impl<'a> Shape<'a> {
    fn of(call: &'a Call, kernel: &'a Kernel, state: &State) -> Self {
        let [global, local] = [Key::global_work_size, Key::local_work_size].map(|key| call.get(key).numbers());
        let sizes = in_three_dimensions(call.get(Key::global_work_offset).numbers()).collect();
        let mut shape = Self { global, local, sizes, scalars: Vec::new() };
        for (_, argument) in kernel.arguments() {
            match (&argument.value, argument.object().and_then(|id| state.memory(id))) {
                (Value::Bytes(bytes), _) => shape.scalars.push(bytes),
                (value, Some(memory)) => {
                    let offset = value.pointers().first().map_or(0, |pointer| pointer.offset);
                    shape.sizes.push(memory.size().saturating_sub(offset));
                    shape.sizes.extend(memory.image().into_iter().flat_map(|image| image.extent));
                }
                _ => shape.sizes.push(argument.size),
            }
        }
        shape
    }

    /// Its numbers, each with the weight of its score. They are in the same order for every launch of a kernel.
    fn numbers(&self) -> impl Iterator<Item = (i64, u32)> {
        let range = in_three_dimensions(self.global).chain(in_three_dimensions(self.local));
        // The launch with the fewest bytes for each work-item is the likeliest to run past them.
        let items = u128::from(work_items(self.global).max(1));
        let per_item = self.sizes.iter().map(move |size| ((u128::from(*size) << 20) / items).min(1 << 62) as u64);
        let sizes = range.chain(self.sizes.iter().copied()).chain(per_item).map(|size| (size as i64, 2));
        let words = self.scalars.iter().flat_map(|bytes| bytes.chunks(4).take(MAX_WORDS));
        let word = |bytes: &[u8]| bytes.iter().rev().fold(0, |word, byte| word << 8 | i32::from(*byte));
        sizes.chain(words.map(move |bytes| (word(bytes).into(), 1)))
    }
}

fn in_three_dimensions(sizes: &[u64]) -> impl Iterator<Item = u64> {
    (0..3).map(|axis| sizes.get(axis).copied().unwrap_or(0))
}

/// The ways in which a number can be special: how odd it is, its sign, and whether the range covers it exactly.
fn classes(number: i64, items: u64) -> [(u8, i8); 3] {
    let oddness = [2, 4, 32, 256].into_iter().take_while(|divisor| number % divisor == 0).count();
    [(0, oddness as i8), (1, number.signum() as i8), (2, i128::from(number).cmp(&items.into()) as i8)]
}

struct ScoredLaunch<T> {
    launch: T,
    score: u32,
    /// Whether it differs from all earlier shapes in more than its scalars.
    has_new_sizes: bool,
}

/// The lowest and the highest value of one number, each with the position of the first shape that has it.
struct Extremes {
    lowest: (i64, usize),
    highest: (i64, Reverse<usize>),
    weight: u32,
}

/// The distinct shapes of one kernel's launches.
struct KernelShapes<T> {
    launches: Vec<ScoredLaunch<T>>,
    /// The hashes of the shapes, and of their sizes alone.
    seen: [FxHashSet<u64>; 2],
    classes: FxHashSet<(usize, (u8, i8))>,
    extremes: Vec<Extremes>,
}

impl<T> Default for KernelShapes<T> {
    fn default() -> Self {
        Self { launches: Vec::new(), seen: Default::default(), classes: FxHashSet::default(), extremes: Vec::new() }
    }
}

impl<T> KernelShapes<T> {
    fn add(&mut self, shape: &Shape, launch: impl FnOnce() -> T) {
        if !self.seen[0].insert(FxBuildHasher.hash_one(shape)) {
            return;
        }
        let has_new_sizes = self.seen[1].insert(FxBuildHasher.hash_one((shape.global, shape.local, &shape.sizes)));
        let (position, items, mut score) = (self.launches.len(), work_items(shape.global), 0);
        for (at, (number, weight)) in shape.numbers().enumerate() {
            let is_new = |class: &_| self.classes.insert((at, *class));
            score += weight * classes(number, items).into_iter().filter(is_new).count() as u32;
            let (lowest, highest) = ((number, position), (number, Reverse(position)));
            match self.extremes.get_mut(at) {
                Some(known) => (known.lowest, known.highest) = (known.lowest.min(lowest), known.highest.max(highest)),
                None => self.extremes.push(Extremes { lowest, highest, weight }),
            }
        }
        self.launches.push(ScoredLaunch { launch: launch(), score, has_new_sizes });
    }

    /// The first launch, then the others by falling score. Those without a score are spread evenly over the run.
    fn in_order(mut self) -> Vec<T> {
        for Extremes { lowest: (_, lowest), highest: (_, Reverse(highest)), weight } in self.extremes {
            [lowest, highest].into_iter().for_each(|position| self.launches[position].score += 2 * weight);
        }
        self.launches.last_mut().into_iter().for_each(|last| last.score += 1);
        let mut launches: Vec<_> = self.launches.into_iter().enumerate().collect();
        launches.sort_by_key(|(at, it)| (*at != 0, Reverse(it.score), !it.has_new_sizes, at.reverse_bits()));
        launches.into_iter().map(|(_, it)| it.launch).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The order for launches that are each a range, a buffer's size and a scalar.
    fn order(launches: impl Iterator<Item = (u64, u64, i32)>) -> Vec<usize> {
        let mut shapes = KernelShapes::default();
        for (at, (items, bytes, scalar)) in launches.enumerate() {
            let (global, scalar) = ([items], scalar.to_le_bytes());
            shapes.add(&Shape { global: &global, local: &[], sizes: vec![bytes], scalars: vec![&scalar] }, || at);
        }
        shapes.in_order()
    }

    #[test]
    fn a_shape_counts_once() {
        assert_eq!(order([(64, 256, 1), (64, 256, 1), (64, 256, 2), (64, 256, 1)].into_iter()), [0, 2]);
    }

    #[test]
    fn an_odd_size_and_the_last_step_come_before_the_other_steps() {
        let order = order((0..1000).map(|step| (1024, if step == 617 { 4092 } else { 4096 }, step)));
        assert_eq!((&order[..3], order.len()), (&[0, 617, 999][..], 1000));
    }

    #[test]
    fn the_tightest_buffer_comes_early_among_many_sizes() {
        let launch = |step: u64| (256 * step, 1024 * step - if step == 333 { 1024 } else { 0 }, 7);
        assert!(order((1..1000).map(launch))[..4].contains(&332));
    }
}
