//! The buffer that probes write to: a head that chooses the work-items, then an equal part for each of them.

use super::{Probe, ProbeRole};
use std::ops::Range;

/// The words of probe.cl's two heads: that of the log, and that of each part.
const HEAD: usize = 8;
const PART_HEAD: usize = 2;

/// Which work-items log their steps, and how many.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LogLayout {
    /// The first of them, counted from the launch's global offset.
    pub first: [u32; 3],
    /// How many there are along each axis.
    pub size: [u32; 3],
    /// How many 32-bit words they may use together.
    pub words: usize,
}

/// One value that a probe logged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    /// An index into [`ProbedKernel::probes`](super::ProbedKernel::probes).
    pub probe: u32,
    /// How many barriers the work-item had reached.
    pub barriers: u32,
    values: Range<u32>,
}

/// What one work-item logged.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WorkItemLog {
    /// Its steps, in order.
    pub steps: Vec<Step>,
    /// Whether it made more steps than there was room for.
    pub is_full: bool,
    values: Vec<u8>,
}

impl WorkItemLog {
    /// The lanes of a step's value, as they would lie in memory.
    pub fn value(&self, step: &Step) -> &[u8] {
        &self.values[step.values.start as usize..step.values.end as usize]
    }

    /// Changes the value of the step at this position, to another of the same size.
    pub fn value_mut(&mut self, position: usize) -> &mut [u8] {
        let Range { start, end } = self.steps[position].values;
        &mut self.values[start as usize..end as usize]
    }

    fn read(part: &[u32], probes: &[Probe]) -> Option<Self> {
        let (mut log, mut barriers) = (Self { is_full: *part.get(1)? == 0, ..Self::default() }, 0);
        let mut words = part.get(PART_HEAD..part[0] as usize)?;
        while let Some((&number, rest)) = words.split_first() {
            let (probe, start) = (probes.get(number as usize)?, log.values.len() as u32);
            let (size, lanes) = (probe.scalar.size(), usize::from(probe.lanes));
            let (value, rest) = rest.split_at_checked(lanes * size.div_ceil(4))?;
            log.values.extend(value.iter().flat_map(|word| word.to_le_bytes().into_iter().take(size)));
            barriers += u32::from(probe.role == ProbeRole::Barrier);
            log.steps.push(Step { probe: number, barriers, values: start..log.values.len() as u32 });
            words = rest;
        }
        Some(log)
    }
}

impl LogLayout {
    /// How many work-items it has.
    pub fn count(&self) -> usize {
        self.size.iter().map(|size| *size as usize).product()
    }

    /// The id of the work-item that has this part, counted from the launch's global offset.
    pub fn id(&self, part: usize) -> [u64; 3] {
        let (part, [x, y, _]) = (part as u64, self.size.map(|size| u64::from(size).max(1)));
        let inside = [part % x, part / x % y, part / x / y];
        std::array::from_fn(|axis| u64::from(self.first[axis]) + inside[axis])
    }

    fn part_words(&self) -> usize {
        PART_HEAD + self.words / self.count().max(1)
    }

    /// The buffer before a launch.
    pub fn empty_log(&self) -> Vec<u8> {
        let (Self { first, size, .. }, part) = (self, self.part_words());
        let mut words = vec![first[0], first[1], first[2], 0, size[0], size[1], size[2], part as u32];
        for _ in 0..self.count() {
            words.extend([PART_HEAD as u32, part as u32]);
            words.resize(words.len() + part - PART_HEAD, 0);
        }
        words.into_iter().flat_map(u32::to_le_bytes).collect()
    }

    /// What each work-item logged; `None` if the kernel has damaged the buffer.
    pub fn read(&self, log: &[u8], probes: &[Probe]) -> Option<Vec<WorkItemLog>> {
        let words: Vec<_> = log.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect();
        let parts = words.get(HEAD..).filter(|parts| parts.len() == self.count() * self.part_words())?;
        parts.chunks(self.part_words()).map(|part| WorkItemLog::read(part, probes)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::layout::Scalar;

    const LAYOUT: LogLayout = LogLayout { first: [4, 1, 0], size: [2, 3, 1], words: 60 };

    fn probes() -> Vec<Probe> {
        let probe = |(role, scalar, lanes)| {
            let (statement, text, line, is_pointer, is_approximate, variable) = Default::default();
            Probe { role, statement, text, line, scalar, lanes, is_pointer, is_approximate, variable }
        };
        let result = ProbeRole::Result;
        [(result, Scalar::Short, 2), (ProbeRole::Barrier, Scalar::Int, 1), (result, Scalar::Long, 1)].map(probe).into()
    }

    /// The log in which the second work-item has written these words, from the start of its part.
    fn log_with(words: &[u32]) -> Vec<u8> {
        let mut log = LAYOUT.empty_log();
        let bytes = Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()));
        log[4 * (HEAD + LAYOUT.part_words())..][..bytes.len()].copy_from_slice(&bytes);
        log
    }

    #[test]
    fn steps_have_their_lanes_and_count_barriers() {
        let items = LAYOUT.read(&log_with(&[10, 12, 0, 7, u32::MAX, 1, 0, 2, 5, 1]), &probes()).unwrap();
        let steps = Vec::from_iter(items[1].steps.iter().map(|step| (items[1].value(step), step.barriers)));
        assert_eq!(steps, [(&[7, 0, 255, 255][..], 0), (&[0; 4], 1), (&[5, 0, 0, 0, 1, 0, 0, 0], 1)]);
        assert!(items[0].steps.is_empty() && !items[1].is_full);
        assert_eq!([LAYOUT.id(1), LAYOUT.id(4)], [[5, 1, 0], [4, 3, 0]]);
        assert!(LAYOUT.read(&log_with(&[2, 0]), &probes()).unwrap()[1].is_full);
    }

    #[test]
    fn a_damaged_log_is_refused() {
        for words in [&[99, 12][..], &[0, 12], &[4, 12, 3, 0], &[4, 12, 2, 0]] {
            assert_eq!(LAYOUT.read(&log_with(words), &probes()), None, "{words:?}");
        }
    }
}
