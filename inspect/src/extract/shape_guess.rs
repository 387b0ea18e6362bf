//! Guesses the rows of a buffer from the launch that uses it.

use super::CallState;
use clreplay_format::Key;
use clreplay_source::{TypeLayout, TypeShape};

/// Apps round the size of a range up to a multiple of a work-group's, which is rarely larger than this.
const ROUNDED_UP_BY: u64 = 64;

/// A pool of buffers, such as OpenCV's, hands out one that is larger than is needed by up to an eighth and a page.
const POOL_SHARE: u64 = 8;
const PAGE: u64 = 4096;

/// What a launch says of the sides of its arrays.
struct Clues<'a> {
    range: &'a [u64],
    /// The arguments of 4 bytes. Those that follow the buffer come first, since they most likely describe it.
    integers: Vec<u64>,
    /// How many elements the buffer holds, and their size.
    count: u64,
    size: u64,
}

impl CallState<'_> {
    /// For an argument of `count` elements: how many pixels a row has, and how many elements a pixel has.
    pub fn guess_shape(&self, arg: u32, element: &TypeLayout, count: u64) -> Option<(u64, u64)> {
        let mut arguments = Vec::from_iter(self.state.kernel_of(&self.call)?.arguments());
        arguments.sort_by_key(|(index, _)| *index < arg);
        let integers = arguments.iter().filter_map(|(_, it)| it.value.bytes().try_into().ok().map(u32::from_le_bytes));
        let (range, integers) = (self.call.get(Key::global_work_size).numbers(), integers.map(u64::from).collect());
        let clues = Clues { range, integers, count, size: element.size() };
        let row = clues.row()?;
        let channels = clues.channels(row).filter(|_| matches!(element.shape(), TypeShape::Vector(_, 1))).unwrap_or(1);
        Some((row / channels, channels))
    }
}

impl Clues<'_> {
    /// The integers that may have been rounded up to a side of the range.
    fn near(&self, side: u64) -> impl Iterator<Item = u64> {
        self.integers.iter().copied().filter(move |it| *it <= side && side - it < ROUNDED_UP_BY.min(*it))
    }

    /// The elements in each of this many rows, if they fill the buffer.
    fn filling(&self, rows: u64) -> Option<u64> {
        (rows > 1 && self.count.is_multiple_of(rows)).then(|| self.count / rows).filter(|row| *row > 1)
    }

    /// The row that an integer gives, in elements or in bytes, if this many of them nearly fill the buffer.
    fn pitch(&self, integer: u64, rows: u64) -> Option<u64> {
        let fits = |row: &u64| {
            let used = row.saturating_mul(rows);
            let is_most = || {
                (self.count - used).saturating_mul(self.size)
                    < (used / POOL_SHARE * self.size + PAGE).min(used * self.size)
            };
            *row > 1 && rows > 1 && used <= self.count && is_most()
        };
        [Some(integer), integer.is_multiple_of(self.size).then(|| integer / self.size)].into_iter().flatten().find(fits)
    }

    /// A 2D launch has about one work-item for each row, and an integer often has the exact number. Otherwise two integers
    /// must give both sides.
    fn row(&self) -> Option<u64> {
        let integers = || self.integers.iter().copied();
        let by_pitch = |rows: u64| integers().find_map(|integer| self.pitch(integer, rows));
        let after_buffer = || integers().skip(1).find_map(|rows| self.pitch(*self.integers.first()?, rows));
        match *self.range {
            [_, height, ref depth @ ..] if height > 1 => {
                let all = height.saturating_mul(depth.first().copied().unwrap_or(1));
                let stated =
                    || Some(all).filter(|all| self.integers.contains(all)).into_iter().chain(self.near(height));
                (stated().find_map(|rows| self.filling(rows)))
                    .or_else(|| stated().find_map(by_pitch))
                    .or_else(after_buffer)
                    .or_else(|| [all].into_iter().chain(integers()).find_map(|rows| self.filling(rows)))
            }
            _ => integers()
                .rev()
                .filter_map(|rows| self.filling(rows))
                .find(|row| self.integers.contains(row))
                .or_else(after_buffer),
        }
    }

    /// Three or four scalars for each work-item are the channels of a pixel, unless the launch says that each is a pixel.
    fn channels(&self, row: u64) -> Option<u64> {
        let across = *self.range.first()?;
        let is_pixels = |pixels: u64| {
            self.near(across).any(|it| it == pixels) || (across == pixels && !self.integers.contains(&row))
        };
        (3..=4).find(|channels| row.is_multiple_of(*channels) && is_pixels(row / channels))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn guess(range: &[u64], integers: &[u64], count: u64, size: u64) -> Option<(u64, Option<u64>)> {
        let clues = Clues { range, integers: integers.into(), count, size };
        clues.row().map(|row| (row, clues.channels(row)))
    }

    #[test]
    fn rows_follow_from_the_range_or_from_two_integers() {
        assert_eq!(guess(&[64, 32], &[], 2048, 4), Some((64, None)));
        assert_eq!(guess(&[64, 32], &[48, 30], 1440, 4), Some((48, None)), "a range that is rounded up");
        assert_eq!(guess(&[64, 32], &[], 6144, 1), Some((192, Some(3))));
        assert_eq!(guess(&[1440], &[48, 30], 1440, 4), Some((48, None)));
        assert_eq!(guess(&[1440], &[1440, 2], 1440, 4), None);
        assert_eq!(guess(&[1000], &[7, 9], 1000, 1), None);
    }

    #[test]
    fn a_buffer_from_a_pool_has_the_pitch_that_follows_it() {
        // The step, the offset, the rows and the columns, as OpenCV passes them.
        assert_eq!(guess(&[320, 256], &[320, 0, 240, 320], 77_824, 1), Some((320, None)));
        assert_eq!(guess(&[80, 64], &[320, 0, 240, 320], 77_824, 1), Some((320, None)), "several pixels each");
        assert_eq!(guess(&[320, 240], &[960, 0, 240, 320], 233_472, 1), Some((960, Some(3))));
        assert_eq!(guess(&[320, 60], &[1280, 0, 240, 320], 77_824, 4), Some((320, None)), "a step in bytes");
    }
}
