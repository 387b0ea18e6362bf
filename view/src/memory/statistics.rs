//! Finds the range of an array's values, and how many have each mark.

use super::array::Array;
use super::contents::Marks;
use super::values::Pane;
use crate::request::Cancellation;

/// Of the [ordinary](super::values::Run::is_ordinary) values of a channel.
#[derive(Clone, Copy)]
pub struct Extent {
    pub min: f64,
    pub max: f64,
    pub sum: f64,
    pub count: u64,
}

impl Extent {
    pub const EMPTY: Self = Self { min: f64::INFINITY, max: f64::NEG_INFINITY, sum: 0.0, count: 0 };

    pub fn joined(self, other: Self) -> Self {
        let min = if other.min < self.min { other.min } else { self.min };
        let max = if other.max > self.max { other.max } else { self.max };
        Self { min, max, sum: self.sum + other.sum, count: self.count + other.count }
    }
}

pub struct Summary {
    /// For each channel: of the values that a kernel or the app has written, or that are 0; and of the others. Those are
    /// likely garbage, which must not set the scale of a picture.
    pub channels: Vec<[Extent; 2]>,
    /// How many values have each combination of marks.
    marked: [u64; 256],
}

impl Summary {
    pub fn new(array: &Array, pane: Pane, cancellation: &Cancellation) -> anyhow::Result<Self> {
        let width = array.element.channels.len();
        let (mut channels, mut marked) = (vec![[Extent::EMPTY; 2]; width], [0; 256]);
        for run in array.runs(pane, 0..array.count, cancellation) {
            let run = run?;
            for (first, extents) in channels.iter_mut().enumerate() {
                let [mut written, mut garbage] = *extents;
                for at in (first..run.values.len()).step_by(width).filter(|at| run.is_ordinary(*at)) {
                    let single = Extent { min: run.values[at], max: run.values[at], sum: run.values[at], count: 1 };
                    match run.marks[at].contains(Marks::STILL_NEW) && single.sum != 0.0 {
                        true => garbage = garbage.joined(single),
                        false => written = written.joined(single),
                    }
                }
                *extents = [written, garbage];
            }
            for same in run.marks.chunk_by(|a, b| a == b) {
                marked[usize::from(same[0].bits())] += same.len() as u64;
            }
        }
        Ok(Self { channels, marked })
    }

    pub fn count(&self, mark: Marks) -> u64 {
        let has = |bits: usize| {
            let marks = Marks::from_bits_retain(bits as u8);
            // Memory that nothing wrote is not something that the trace lacks.
            marks.contains(mark) && !(mark == Marks::MISSING && marks.contains(Marks::NEVER_WRITTEN))
        };
        self.marked.iter().enumerate().filter(|(bits, _)| has(*bits)).map(|(_, count)| count).sum()
    }
}
