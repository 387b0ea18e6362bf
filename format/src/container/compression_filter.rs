//! Reversible rearrangements that help arrays of numbers and pixels to compress.
//!
//! A filter takes bytes for integers of some width, replaces each by its difference from an earlier one, and stores
//! their first bytes together, then their second, and so on. Nothing says what memory holds, so it is tried on a sample.

use super::compressor::{Compressor, Effort};
use super::error::Flaw;
use std::sync::LazyLock;

/// The width of the integers in bytes, and how far back the one lies that is subtracted; 0 if none is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Filter(pub [u8; 2]);

/// Fills the second slice from the first, which is as long.
type FilterFn = fn(&[u8], &mut [u8]);

/// Each filter gets loops of its own, so that the width and the lag are constants in them.
macro_rules! filter {
    ($unsigned:ty, $signed:ty, $lag:literal) => {{
        const WIDTH: usize = size_of::<$unsigned>();
        const LAG: usize = $lag;

        fn apply(bytes: &[u8], out: &mut [u8]) {
            let (items, tail) = bytes.as_chunks::<WIDTH>();
            let (planes, out_tail) = out.split_at_mut(items.len() * WIDTH);
            out_tail.copy_from_slice(tail);
            let head = if LAG == 0 { 0 } else { LAG.min(items.len()) };
            let coded = |item: &[u8; WIDTH], earlier: &[u8; WIDTH]| {
                let item = <$signed>::from_le_bytes(*item);
                let change = item.wrapping_sub(<$signed>::from_le_bytes(*earlier));
                (if LAG == 0 { item } else { change << 1 ^ change >> (<$signed>::BITS - 1) }) as $unsigned
            };
            let mut rest = planes;
            let planes: [&mut [u8]; WIDTH] =
                std::array::from_fn(|_| rest.split_off_mut(..items.len()).expect("each item has a byte in each plane"));
            for (at, item) in items[..head].iter().enumerate() {
                (0..WIDTH).for_each(|byte| planes[byte][at] = (coded(item, &[0; WIDTH]) >> (8 * byte)) as u8);
            }
            // The items are read once, since they usually lie in another core's cache.
            let planes = planes.map(|plane| &mut plane[head..items.len()]);
            for (at, (item, earlier)) in items[head..].iter().zip(items).enumerate() {
                let value = coded(item, earlier);
                for byte in 0..WIDTH {
                    planes[byte][at] = (value >> (8 * byte)) as u8;
                }
            }
        }

        fn undo(bytes: &[u8], out: &mut [u8]) {
            let (items, out_tail) = out.as_chunks_mut::<WIDTH>();
            let count = items.len();
            out_tail.copy_from_slice(&bytes[count * WIDTH..]);
            let planes: [&[u8]; WIDTH] = std::array::from_fn(|byte| &bytes[byte * count..][..count]);
            let mut earlier = [0; LAG];
            for (at, item) in items.iter_mut().enumerate() {
                let mut value = <$unsigned>::from_le_bytes(std::array::from_fn(|byte| planes[byte][at]));
                if let Some(&oldest) = earlier.first() {
                    value = (value >> 1 ^ (value & 1).wrapping_neg()).wrapping_add(oldest);
                    earlier = std::array::from_fn(|place| *earlier.get(place + 1).unwrap_or(&value));
                }
                *item = value.to_le_bytes();
            }
        }

        (Filter([WIDTH as u8, $lag]), apply, undo)
    }};
}

/// Every filter that the format has, with its two directions. Lags of 3 and 4 suit pixels and vectors.
const FILTERS: [(Filter, FilterFn, FilterFn); 10] = [
    filter!(u8, i8, 1),
    filter!(u8, i8, 3),
    filter!(u8, i8, 4),
    filter!(u16, i16, 1),
    filter!(u16, i16, 4),
    filter!(u32, i32, 0),
    filter!(u32, i32, 1),
    filter!(u32, i32, 3),
    filter!(u32, i32, 4),
    filter!(u64, i64, 1),
];

/// The bytes on which every filter is estimated, and those on which the best one is then compressed.
const ESTIMATED: usize = 3 << 10;
const TESTED: usize = 8 << 10;

/// The bytes that are estimated together, which never straddle those of two places in an integer.
const WINDOW: usize = ESTIMATED / 8;

impl Filter {
    /// Leaves bytes as they are.
    pub const NONE: Self = Self([0, 0]);

    /// The filter that suits these bytes.
    pub fn choose(bytes: &[u8], compressor: &mut Compressor, effort: Effort) -> Self {
        if bytes.len() < TESTED {
            return Self::NONE;
        }
        let sample = |size: usize| &bytes[(bytes.len() - size) / 16 * 8..][..size];
        let mut scratch = [0; TESTED];
        let estimates = FILTERS.map(|(filter, apply, _)| {
            apply(sample(ESTIMATED), &mut scratch[..ESTIMATED]);
            (estimate(&scratch[..ESTIMATED]), filter, apply)
        });
        let plain = estimate(sample(ESTIMATED));
        let best = estimates.into_iter().min_by_key(|(estimate, ..)| *estimate);
        let Some((_, filter, apply)) = best.filter(|(estimate, ..)| *estimate < plain - plain / 32) else {
            return Self::NONE;
        };
        // The estimate does not see short repeats, which compress better as they are. A quick effort finds none.
        if effort == Effort::Quick {
            return filter;
        }
        apply(sample(TESTED), &mut scratch);
        let mut packed = Vec::new();
        let mut size =
            |bytes: &[u8]| compressor.compress(bytes, effort, &mut packed).map_or(usize::MAX, |()| packed.len());
        if size(&scratch) < size(sample(TESTED)) { filter } else { Self::NONE }
    }

    /// Rearranges the bytes into `out`, which is as long.
    pub fn apply(self, bytes: &[u8], out: &mut [u8]) {
        match FILTERS.iter().find(|(filter, ..)| *filter == self) {
            Some((_, apply, _)) => apply(bytes, out),
            None => out.copy_from_slice(bytes),
        }
    }

    /// Gives the bytes back as they were.
    pub fn undo(self, bytes: &mut [u8]) -> Result<(), Flaw> {
        if self != Self::NONE {
            let (_, _, undo) = FILTERS.iter().find(|(filter, ..)| *filter == self).ok_or(Flaw::Unknown)?;
            undo(&Vec::from(&*bytes), bytes);
        }
        Ok(())
    }
}

/// The bits that these bytes need if each is coded by its frequency among them.
fn entropy(bytes: &[u8; WINDOW]) -> u32 {
    static BITS: LazyLock<[u32; WINDOW + 1]> =
        LazyLock::new(|| std::array::from_fn(|count| (count as f32 * (WINDOW as f32 / count as f32).log2()) as u32));
    let (mut counts, bits) = ([0u16; 256], &*BITS);
    bytes.iter().for_each(|&byte| counts[usize::from(byte)] += 1);
    counts.iter().map(|&count| bits[usize::from(count)]).sum()
}

fn estimate(sample: &[u8]) -> u32 {
    sample.as_chunks().0.iter().map(entropy).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_filter_is_undone_at_every_length() {
        let mut random = fastrand::Rng::with_seed(1);
        for ((filter, ..), size) in FILTERS.iter().flat_map(|filter| (0..70).map(move |size| (filter, size))) {
            let original: Vec<u8> = (0..size).map(|_| random.u8(..)).collect();
            let mut bytes = vec![0; size];
            filter.apply(&original, &mut bytes);
            filter.undo(&mut bytes).unwrap();
            assert_eq!(bytes, original, "{filter:?}");
        }
    }

    #[test]
    fn the_example_in_the_specification_holds() {
        let mut bytes = [0; 7];
        Filter([2, 1]).apply(&[0x00, 0x01, 0x02, 0x01, 0x01, 0x01, 0xAA], &mut bytes);
        assert_eq!(bytes, [0x00, 0x04, 0x01, 0x02, 0x00, 0x00, 0xAA]);
    }

    #[test]
    fn the_choice_follows_the_data() {
        let (mut random, mut compressor) = (fastrand::Rng::with_seed(1), Compressor::new().unwrap());
        let mut choose = |bytes: Vec<u8>| Filter::choose(&bytes, &mut compressor, Effort::Normal);
        let wave = |at: u32| (at as f32 / 900.0).sin();
        let pixel = |at: u32| [40.0, 120.0, 200.0].map(|level| (level + 30.0 * wave(at * 9)) as u8 + random.u8(..3));
        assert_eq!(choose((0..9000).flat_map(pixel).collect()), Filter([1, 3]));
        assert_eq!(choose((0..9000).flat_map(|at| wave(at).to_le_bytes()).collect()), Filter([4, 1]));
        assert_eq!(choose((0..30000).map(|_| random.u8(..)).collect()), Filter::NONE);
    }
}
