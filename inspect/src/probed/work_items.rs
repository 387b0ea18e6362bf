//! Chooses the work-items whose statements are logged.

use crate::isolated::IsolatedLaunch;
use clreplay_format::Key;
use clreplay_source::LogLayout;

/// A log of this many words holds what the start of a kernel writes.
pub(super) const FEW: usize = 1 << 12;

/// The most work-items that share a log.
const MAX_COUNT: u64 = 8192;

/// A box of work-items, and the one among them that is of interest.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct WorkItems {
    /// The launch's global offset, from which the others count.
    offset: [u64; 3],
    first: [u64; 3],
    size: [u64; 3],
    chosen: [u64; 3],
}

impl WorkItems {
    /// The work-item that has this global id.
    pub fn one(launch: &IsolatedLaunch, id: [u64; 3]) -> Self {
        let offset = launch.axes(Key::global_work_offset, 0);
        let chosen = [0, 1, 2].map(|axis| id[axis].wrapping_sub(offset[axis]));
        Self { offset, first: chosen, size: [1; 3], chosen }
    }

    /// The same, with the rest of its work-group if they may pass values to it.
    pub fn around(launch: &IsolatedLaunch, id: [u64; 3]) -> Self {
        let (one, size) = (Self::one(launch, id), launch.axes(Key::local_work_size, 1).map(|size| size.max(1)));
        let count = size.iter().fold(1u64, |count, size| count.saturating_mul(*size));
        if count > MAX_COUNT || !launch.may(|kernel| kernel.depends_on_group_size) {
            return one;
        }
        Self { first: [0, 1, 2].map(|axis| one.chosen[axis] / size[axis] * size[axis]), size, ..one }
    }

    /// The first work-items of the launch: its first work-group, or else about `count`.
    pub fn first(launch: &IsolatedLaunch, count: u64) -> Self {
        let id = launch.axes(Key::global_work_offset, 0);
        match Self::around(launch, id) {
            group if count > 1 && group.size != [1; 3] => group,
            _ => Self {
                size: [count.min(launch.axes(Key::global_work_size, 1)[0]).max(1), 1, 1],
                ..Self::one(launch, id)
            },
        }
    }

    pub(super) fn layout(&self, words: usize) -> LogLayout {
        let narrow = |values: [u64; 3]| values.map(|value| u32::try_from(value).unwrap_or(u32::MAX));
        LogLayout { first: narrow(self.first), size: narrow(self.size), words }
    }

    /// The global id of the work-item that has this part of a log.
    pub fn id(&self, part: usize) -> [u64; 3] {
        let inside = self.layout(0).id(part);
        [0, 1, 2].map(|axis| self.offset[axis].wrapping_add(inside[axis]))
    }

    /// The part of a log that the work-item of interest has.
    pub fn chosen(&self) -> usize {
        let [x, y, z] = [0, 1, 2].map(|axis| self.chosen[axis] - self.first[axis]);
        ((z * self.size[1] + y) * self.size[0] + x) as usize
    }
}
