//! Keeps one side's times from each round, in memory that does not grow with the number of launches.

use super::recorded::RecordedTimes;
use super::series::Series;
use clreplay_format::CallIndex;
use clreplay_replay::timing::{CallTime, Subject};
use rustc_hash::FxHashMap;

/// How many calls are kept one by one. Beyond that, consecutive calls of a subject are added up.
const MAX_GROUPS: u64 = 20_000;

/// One call, or consecutive ones of a subject.
#[derive(Clone, Default)]
pub(super) struct Group {
    /// Its slowest call, in the round that was least disturbed.
    pub call: CallIndex,
    pub count: u64,
    /// The seconds of all its calls in the recording. Either all have them, or none.
    pub recorded: Option<f64>,
    /// Their seconds in each round.
    pub rounds: Vec<f64>,
}

/// A group in the round that is under way.
#[derive(Clone, Default)]
struct OpenGroup {
    slowest: (u64, CallIndex),
    count: u64,
    recorded: Option<f64>,
    seconds: f64,
}

/// The calls of one subject.
#[derive(Default)]
pub(super) struct Row {
    pub first_call: CallIndex,
    /// The calls in a round, and the bytes that they move.
    pub count: u64,
    pub bytes: u64,
    seen: u64,
    /// Two for each run of calls: those without a recorded time, and those with one.
    groups: Vec<Group>,
    open: Vec<OpenGroup>,
}

impl Row {
    #[cfg(test)]
    pub fn of(groups: Vec<Group>) -> Self {
        Self { groups, ..Self::default() }
    }

    pub fn groups(&self) -> impl Iterator<Item = &Group> {
        self.groups.iter().filter(|group| group.count > 0)
    }

    pub fn series(&self) -> Series<'_> {
        Series(self.groups().map(|group| &group.rounds[..]).collect())
    }
}

#[derive(Default)]
pub(super) struct Table {
    pub rows: FxHashMap<Subject, Row>,
}

impl Table {
    /// Takes in times of the warm-up, which only tells how many calls each subject has.
    pub fn count(&mut self, subject: Subject, times: &[CallTime]) {
        let Some(first) = times.first() else { return };
        let row = self.rows.entry(subject).or_insert_with(|| Row { first_call: first.call, ..Row::default() });
        row.count += times.len() as u64;
        row.bytes = times.iter().fold(row.bytes, |bytes, time| bytes.saturating_add(time.bytes));
    }

    /// Takes in the next times of a round.
    pub fn add(&mut self, subject: &Subject, times: &[CallTime], recorded: &RecordedTimes) {
        let groups_per_row = (MAX_GROUPS / self.rows.len().max(1) as u64).max(1);
        let Some(row) = self.rows.get_mut(subject) else { return };
        let width = row.count.div_ceil(groups_per_row);
        row.open.resize(2 * row.count.div_ceil(width) as usize, OpenGroup::default());
        for time in times {
            let recorded = recorded.seconds(time);
            if let Some(open) = row.open.get_mut(2 * (row.seen / width) as usize + usize::from(recorded.is_some())) {
                open.slowest = open.slowest.max((time.nanoseconds, time.call));
                open.count += 1;
                open.recorded = recorded.map(|seconds| seconds + open.recorded.unwrap_or(0.0));
                open.seconds += time.nanoseconds as f64 / 1e9;
            }
            row.seen += 1;
        }
    }

    /// Ends a round. A subject that had other calls than in the warm-up gets no times from it; gives the first call of
    /// any such kernel.
    pub fn end_round(&mut self) -> Result<(), CallIndex> {
        for (subject, row) in &mut self.rows {
            let (open, seen) = (std::mem::take(&mut row.open), std::mem::take(&mut row.seen));
            match subject {
                _ if seen == row.count => row.groups.resize(open.len(), Group::default()),
                Subject::Kernel(_) => return Err(row.first_call),
                _ => continue,
            }
            for (group, open) in row.groups.iter_mut().zip(open).filter(|(_, open)| open.count > 0) {
                if group.rounds.iter().all(|seconds| *seconds > open.seconds) {
                    (group.call, group.count, group.recorded) = (open.slowest.1, open.count, open.recorded);
                }
                group.rounds.push(open.seconds);
            }
        }
        Ok(())
    }

    /// The rows of kernels.
    pub fn kernels(&self) -> impl Iterator<Item = (&Subject, &Row)> {
        self.rows.iter().filter(|(subject, _)| matches!(subject, Subject::Kernel(_)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn launches(count: u64, nanoseconds: impl Fn(u64) -> u64) -> Vec<CallTime> {
        let time = |call| serde_json::json!({"call": call, "nanoseconds": nanoseconds(call)});
        (0..count).map(|call| serde_json::from_value(time(call)).unwrap()).collect()
    }

    #[test]
    fn many_launches_share_groups_and_the_slowest_is_still_named() {
        let (mut table, kernel) = (Table::default(), Subject::Kernel("k".into()));
        let times = launches(5 * MAX_GROUPS + 1, |call| if call == 77_777 { 1_000_000_000 } else { 1000 });
        table.count(kernel.clone(), &times);
        times.chunks(999).for_each(|batch| table.add(&kernel, batch, &RecordedTimes::one(CallIndex(3), 500)));
        assert_eq!(table.end_round(), Ok(()));

        let row = &table.rows[&kernel];
        assert!(row.groups().count() as u64 <= MAX_GROUPS);
        assert_eq!(row.groups().map(|group| group.count).sum::<u64>(), row.count);
        assert!((row.series().seconds() - 1.1).abs() < 1e-9);
        assert_eq!(row.groups().find(|group| group.rounds[0] > 1.0).unwrap().call, CallIndex(77_777));
        let recorded = Vec::from_iter(row.groups().filter_map(|it| Some((it.call, it.count, it.recorded?))));
        assert_eq!(recorded, [(CallIndex(3), 1, 5e-7)]);
    }

    #[test]
    fn a_round_that_lacks_a_launch_does_not_pass_for_a_fast_one() {
        let (mut table, kernel) = (Table::default(), Subject::Kernel("k".into()));
        table.count(kernel.clone(), &launches(3, |_| 1000));
        table.add(&kernel, &launches(2, |_| 1000), &RecordedTimes::default());
        assert_eq!(table.end_round(), Err(CallIndex(0)));
    }
}
