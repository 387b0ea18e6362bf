//! Remembers which commands of a sampled trace can have made an object wrong since it was last seen to be right.

use crate::Suspect;
use clreplay_format::{Call, CallIndex, ObjectId, Ranges, Text};
use clreplay_model::samples::runs_kernels;
use rustc_hash::FxHashMap;
use std::ops::Range;

/// How many suspects the first finding lists. Those in the middle of a longer range are left out.
const MAX_SUSPECTS: usize = 100_000;
/// The same for later findings, most of which follow from the first.
const MAX_LATER_SUSPECTS: usize = 64;

/// A command that wrote memory. A long run has millions.
struct Writer {
    call: CallIndex,
    /// Its place in [`UnverifiedCommands::names`].
    name: u32,
    /// How many launches that are no samples came before it.
    launches: u64,
}

/// Positions are those in [`UnverifiedCommands::writers`].
struct OwnerPast {
    /// The first command since its bytes were known to be right. Any launch from there on may have damaged it.
    since: usize,
    /// The first command from whose results the bytes in `written` were computed.
    source: usize,
    /// The bytes that were written since, and have not been compared.
    written: Ranges,
}

#[derive(Default)]
pub(super) struct UnverifiedCommands {
    writers: Vec<Writer>,
    /// Each function, with its kernel if it is a launch.
    names: Vec<(String, Option<String>)>,
    places: FxHashMap<(&'static str, Option<Text>), u32>,
    launches: u64,
    owners: FxHashMap<ObjectId, OwnerPast>,
    has_reported: bool,
}

/// The commands that can have made an object wrong.
pub(super) struct SuspectRange {
    /// At least the first and the last, in order; none if no command can have.
    pub suspects: Vec<Suspect>,
    /// How many launches the range holds that were not verified alone.
    pub launches: u64,
}

impl UnverifiedCommands {
    fn past(&mut self, owner: ObjectId) -> &mut OwnerPast {
        let now = self.writers.len();
        self.owners.entry(owner).or_insert(OwnerPast { since: now, source: now, written: Ranges::default() })
    }

    pub fn add_object(&mut self, owner: ObjectId) {
        self.past(owner);
    }

    pub fn forget(&mut self, owner: ObjectId) {
        self.owners.remove(&owner);
    }

    /// Adds a command whose results were not compared. It computed the bytes that it `writes` from the owners that it `uses`.
    pub fn add(&mut self, call: &Call, uses: impl Iterator<Item = ObjectId>, writes: &[(ObjectId, Range<u64>)]) {
        let unverified = uses.filter_map(|owner| self.owners.get(&owner)).filter(|past| !past.written.is_empty());
        let source = unverified.map(|past| past.source).min().unwrap_or(self.writers.len());
        for (owner, range) in writes {
            let past = self.past(*owner);
            past.source = if past.written.is_empty() { source } else { source.min(past.source) };
            past.written.insert(range.clone());
        }
        self.push(call, false);
    }

    /// Adds a launch that was verified alone. It may still have written outside its arguments.
    pub fn add_sample(&mut self, call: &Call) {
        self.push(call, true);
    }

    fn push(&mut self, call: &Call, is_sample: bool) {
        let name = *self.places.entry((call.function.name, call.kernel.clone())).or_insert_with(|| {
            let Suspect { function, kernel, .. } = call.into();
            self.names.push((function, kernel));
            self.names.len() as u32 - 1
        });
        self.writers.push(Writer { call: call.index, name, launches: self.launches });
        self.launches += u64::from(runs_kernels(call) && !is_sample);
    }

    /// Notes that some bytes of an owner are as recorded. `is_whole` says whether they are all that it has.
    pub fn verified(&mut self, owner: ObjectId, range: Range<u64>, is_whole: bool) {
        let (now, past) = (self.writers.len(), self.past(owner));
        past.written.remove(range);
        if is_whole {
            past.since = now;
        }
    }

    /// Whether a command has written bytes of an owner that have not been compared since.
    pub fn is_written(&self, owner: ObjectId) -> bool {
        self.owners.get(&owner).is_some_and(|past| !past.written.is_empty())
    }

    pub fn suspects_for(&mut self, owner: ObjectId) -> SuspectRange {
        let past = self.past(owner);
        let first = if past.written.is_empty() { past.since } else { past.since.min(past.source) };
        self.suspects_from(first)
    }

    /// The commands from whose results an owner's unverified bytes were computed, and those between them.
    pub fn sources_of(&mut self, owner: ObjectId) -> SuspectRange {
        let first = self.past(owner).source;
        self.suspects_from(first)
    }

    fn suspects_from(&mut self, first: usize) -> SuspectRange {
        let limit = if std::mem::replace(&mut self.has_reported, true) { MAX_LATER_SUSPECTS } else { MAX_SUSPECTS };
        let range = &self.writers[first..];
        let (head, rest) = range.split_at(range.len().min(limit / 2));
        let listed = head.iter().chain(&rest[rest.len().saturating_sub(limit / 2)..]);
        let suspects = listed.map(|writer| {
            let (function, kernel) = self.names[writer.name as usize].clone();
            Suspect { call: writer.call, function, kernel }
        });
        let launches = range.first().map_or(0, |first| self.launches - first.launches);
        SuspectRange { suspects: suspects.collect(), launches }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use clreplay_format::functions::clEnqueueNDRangeKernel;

    const OWNERS: [ObjectId; 3] = [ObjectId(1), ObjectId(2), ObjectId(3)];

    fn launch(index: u64) -> Call {
        Call { index: CallIndex(index), ..Call::synthetic(&clEnqueueNDRangeKernel, []) }
    }

    fn computes(commands: &mut UnverifiedCommands, index: u64, from: ObjectId, to: ObjectId) {
        commands.add(&launch(index), [from, to].into_iter(), &[(to, 0..8)]);
    }

    fn suspects(commands: &mut UnverifiedCommands, owner: ObjectId) -> Vec<u64> {
        commands.suspects_for(owner).suspects.iter().map(|suspect| suspect.call.0).collect()
    }

    #[test]
    fn a_range_goes_back_to_the_launch_that_wrote_an_input_which_nothing_compared() {
        let ([a, b, c], commands) = (OWNERS, &mut UnverifiedCommands::default());
        computes(commands, 10, a, b);
        computes(commands, 11, a, c);
        commands.add_sample(&launch(12));
        commands.verified(c, 0..8, true);
        computes(commands, 13, a, c);
        assert_eq!(suspects(commands, c), [13]);
        computes(commands, 14, b, c);
        assert_eq!(suspects(commands, c), [10, 11, 12, 13, 14]);
    }

    #[test]
    fn any_launch_may_have_damaged_an_object_that_none_wrote() {
        let ([a, b, c], commands) = (OWNERS, &mut UnverifiedCommands::default());
        computes(commands, 10, a, b);
        commands.add_object(c);
        commands.add_sample(&launch(11));
        computes(commands, 12, a, b);
        assert_eq!(suspects(commands, c), [11, 12]);
    }

    #[test]
    fn a_long_range_keeps_its_ends_and_its_count() {
        let ([a, b, _], commands) = (OWNERS, &mut UnverifiedCommands::default());
        (0..1000).for_each(|index| computes(commands, index, a, b));
        assert_eq!(suspects(commands, b).len(), 1000);
        let SuspectRange { suspects, launches } = commands.suspects_for(b);
        assert_eq!((suspects.len(), suspects[0].call.0, suspects[63].call.0, launches), (64, 0, 999, 1000));
    }
}
