//! Guesses the rows of a buffer from the launch that uses it.

use super::CallState;
use clreplay_format::Key;
use clreplay_source::{TypeLayout, TypeShape};

/// Apps round the size of a range up to a multiple of a work-group's, which is rarely larger than this.
const ROUNDED_UP_BY: u64 = 64;

impl CallState<'_> {
    /// For a buffer of `count` elements: how many pixels a row has, and how many elements a pixel has.
    pub fn guess_shape(&self, element: &TypeLayout, count: u64) -> Option<(u64, u64)> {
        let (row, across) = (count / self.guess_rows(count)?, self.call.get(Key::global_work_size).numbers().first());
        // Three or four scalars for each work-item are taken for the channels of a pixel.
        let fits = |channels: &u64| across.and_then(|across| across.checked_mul(*channels)) == Some(row);
        let channels = (3..=4).find(fits).filter(|_| matches!(element.shape(), TypeShape::Vector(_, 1))).unwrap_or(1);
        Some((row / channels, channels))
    }

    /// A 2D launch has about one work-item for each row, and an integer argument often has the exact number. For a 1D
    /// launch, two integer arguments must give both sides.
    fn guess_rows(&self, count: u64) -> Option<u64> {
        let arguments = self.state.kernel_of(&self.call)?.arguments();
        let integers: Vec<u64> = arguments
            .filter_map(|(_, it)| Some(u32::from_le_bytes(it.value.bytes().try_into().ok()?).into()))
            .collect();
        let divides = |rows: &u64| *rows > 1 && count.is_multiple_of(*rows) && count / rows > 1;
        match *self.call.get(Key::global_work_size).numbers() {
            [_, height, ref depth @ ..] if height > 1 => {
                let is_near = |rows: &u64| *rows <= height && height - rows < ROUNDED_UP_BY.min(*rows);
                let near = integers.iter().copied().filter(is_near);
                let all = height.saturating_mul(depth.first().copied().unwrap_or(1));
                let exact = Some(all).filter(|all| integers.contains(all));
                exact.into_iter().chain(near).chain([all]).chain(integers.iter().copied()).find(divides)
            }
            _ => integers.iter().rev().copied().filter(divides).find(|rows| integers.contains(&(count / rows))),
        }
    }
}
