//! Applies the user's suppressions to two captures. Entries pick by the first capture's calls.

use super::align::Gap;
use super::parting::Pair;
use super::step::{Content, Step};
use super::{Diff, Parting};
use clreplay_format::{CallIndex, Damage};
use clreplay_model::reasons::Suppressed;
use clreplay_replay::Note;
use clreplay_replay::compare::{BufferType, Comparison, Tolerance};
use clreplay_replay::suppress::{CallOrArgument, Suppression};

impl Pair<'_> {
    /// Compares two contents of `step`, under the entry that applies to them or to the launch that wrote them.
    pub(super) fn contents_under_entry(
        &self,
        [a, b]: [&Content; 2],
        step: &Step,
        diff: &mut Diff,
    ) -> Result<Comparison, Damage> {
        let arg = a.arg.as_ref().map(|(index, name)| (*index, name.as_deref()));
        let places =
            [CallOrArgument { arg, ..step.place() }].into_iter().chain(a.writer.as_ref().map(|writer| writer.place()));
        let found = places.filter_map(|place| Some((self.suppressions.find(place)?, place)));
        let Some((entry, place)) = found.min_by_key(|(entry, _)| !entry.ignore) else {
            return self.contents([a, b]);
        };
        let compare = |subject: &BufferType, tolerance: &Tolerance| {
            Pair { tolerance, ..*self }.contents([&Content { subject: subject.clone(), ..a.clone() }, b])
        };
        Ok(entry.compare(&a.subject, self.tolerance, compare)?.unwrap_or_else(|| {
            diff.suppressed.push(Note::new(step.index, entry.of_values(place)));
            Comparison::Equal
        }))
    }

    /// Adds a place where two steps part, unless an entry ignores their call.
    pub(super) fn add(&self, parting: Parting, diff: &mut Diff) {
        add_unless(self.suppressions.ignoring((&parting.finding).into()), parting, diff);
    }

    /// Adds a gap, unless entries ignore each of its launches, or each of its calls if it has no launch.
    pub(super) fn add_gap(&self, gap: &Gap, diff: &mut Diff) {
        let Some(parting) = self.gap(gap) else { return };
        let has_launch = gap.own.iter().flatten().any(|step| step.is_launch());
        let of_second =
            gap.own[1].iter().map(|step| (step, CallOrArgument { call: CallIndex(u64::MAX), ..step.place() }));
        let places = gap.own[0].iter().map(|step| (step, step.place())).chain(of_second);
        let entries = places.filter(|(step, _)| step.is_launch() || !has_launch);
        let entries: Option<Vec<_>> = entries.map(|(_, place)| self.suppressions.ignoring(place)).collect();
        add_unless(entries.and_then(|entries| entries.first().copied()), parting, diff);
    }
}

fn add_unless(ignoring: Option<Suppression>, parting: Parting, diff: &mut Diff) {
    let Some(entry) = ignoring else { return diff.partings.push(parting) };
    let reason = Suppressed::Divergence(parting.finding.reason.unwrap_or_default(), entry.line);
    diff.suppressed.push(Note::new(parting.finding.call, reason));
}
