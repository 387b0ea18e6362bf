//! Maps the numbers that calls have in the whole run to those that they have in the trace.

use clreplay_format::CallIndex;
use std::ops::Range;

/// Runs of calls that are consecutive in both, each with the new number of its first.
#[derive(Default)]
pub struct CallNumbers(Vec<(Range<u64>, u64)>);

impl CallNumbers {
    /// Both numbers must be higher than all so far.
    pub fn insert(&mut self, old: CallIndex, new: CallIndex) {
        match self.0.last_mut() {
            Some((run, first)) if run.end == old.0 && *first + (run.end - run.start) == new.0 => run.end += 1,
            _ => self.0.push((old.0..old.0 + 1, new.0)),
        }
    }

    /// `None` for a call that is left out.
    pub fn get(&self, old: CallIndex) -> Option<CallIndex> {
        let (run, first) = self.0.get(self.0.partition_point(|(run, _)| run.end <= old.0))?;
        run.contains(&old.0).then(|| CallIndex(first + (old.0 - run.start)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_may_be_left_out_or_put_in() {
        let mut numbers = CallNumbers::default();
        for (old, new) in [(10, 3), (11, 4), (12, 6), (14, 7)] {
            numbers.insert(CallIndex(old), CallIndex(new));
        }
        let found = Vec::from_iter((9..16).map(|old| numbers.get(CallIndex(old)).map(|new| new.0)));
        assert_eq!(found, [None, Some(3), Some(4), Some(6), None, Some(7), None]);
    }
}
