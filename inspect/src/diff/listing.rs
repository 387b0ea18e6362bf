//! Collects the results of a comparison, and only counts those that will not be shown.

use super::{Aspect, Diff, Divergence};
use clreplay_format::{CallIndex, Trace};
use clreplay_model::reasons::Note;
use clreplay_replay::recorded_failures;
use rustc_hash::FxHashMap;
use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::time::Duration;

/// How many divergences of each kind, and how many inferences, a short list has.
const MAX_LISTED: usize = 1000;

/// Which of a [`Diff`]'s lists are complete. Two long captures can differ at every call, so the others have only
/// their first thousand entries of each kind.
#[derive(Clone, Copy, Debug)]
pub struct Lists {
    /// [`Diff::partings`], whose kinds are the aspects, each handled or not.
    pub all_divergences: bool,
    /// [`Diff::inferred`].
    pub all_inferred: bool,
}

/// How many entries were left out of a [`Diff`]'s lists.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Unlisted {
    /// Of [`Diff::partings`].
    pub divergences: usize,
    /// Of [`Diff::inferred`].
    pub inferred: usize,
}

pub(super) struct Listing<'a> {
    pub diff: Diff,
    pub unlisted: Unlisted,
    lists: Lists,
    /// How many divergences of each kind there are.
    counts: FxHashMap<(Aspect, bool), usize>,
    traces: [&'a Trace; 2],
    /// For each call that failed in each capture, whether the app went on to launch kernels.
    failures: OnceCell<[BTreeMap<CallIndex, bool>; 2]>,
}

impl<'a> Listing<'a> {
    pub fn new(traces: [&'a Trace; 2], diff: Diff, lists: Lists) -> Self {
        let (unlisted, counts, failures) = Default::default();
        Self { diff, unlisted, lists, counts, traces, failures }
    }

    /// Whether any divergence has this aspect.
    pub fn has(&self, aspect: Aspect) -> bool {
        self.counts.keys().any(|kind| kind.0 == aspect)
    }

    pub fn add(&mut self, mut found: Divergence) {
        found.finding.handled = found.aspect == Aspect::Status && self.is_handled([found.finding.call, found.call_b]);
        let count = self.counts.entry((found.aspect, found.finding.handled)).or_default();
        *count += 1;
        match self.lists.all_divergences || *count <= MAX_LISTED {
            true => self.diff.partings.push(found),
            false => self.unlisted.divergences += 1,
        }
    }

    pub fn add_inferred(&mut self, note: Note) {
        match self.lists.all_inferred || self.diff.inferred.len() < MAX_LISTED {
            true => self.diff.inferred.push(note),
            false => self.unlisted.inferred += 1,
        }
    }

    /// Whether the app went on to launch kernels in each capture in which its call fails.
    fn is_handled(&self, calls: [CallIndex; 2]) -> bool {
        let failures = self.failures.get_or_init(|| {
            let failures = self.traces.map(|trace| recorded_failures(trace, Duration::ZERO).map_while(Result::ok));
            failures.map(|failures| failures.map(|it| (it.call, it.handled)).collect())
        });
        let sides = [0, 1].map(|side| failures[side].get(&calls[side]));
        sides.contains(&Some(&true)) && !sides.contains(&Some(&false))
    }
}
