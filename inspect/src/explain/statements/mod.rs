//! Bisects inside a kernel: from a wrong value to the first statement that two builds compute differently.
//!
//! 1. The work-item that stored the value is found, and both builds log the results of its statements.
//! 2. If the probes make the difference vanish, the faulty build gets fewer of them at a time ([`Search::faulty_runs`]).
//! 3. Both builds log the operands of the first statements whose results differ (`blamed.rs`). A statement is blamed
//!    only if those agree.

mod blamed;
mod evidence;

pub(super) use blamed::{BlamedStatement, Fault};
pub(super) use evidence::listed;

use super::Error;
use crate::isolated::{ArgDifference, IsolatedLaunch, RegionBytes};
use crate::probed::{
    Build, LOG_WORDS, ProbedRun, ProbedSource, Rounding, Stop, WorkItems, aligned, because, differing, split,
};
use clreplay_model::Reason;
use clreplay_model::reasons::Unprobed;
use clreplay_replay::Runner;
use clreplay_source::{ProbePlan, ProbedStatement};
use std::collections::{BTreeMap, BTreeSet, VecDeque};

pub(super) const EXPERIMENT: &str = "probes";

/// If the largest log is full before anything differs, the statements that ran this often in one work-item lose their probes, a few times over.
const MANY_STEPS: usize = 64;
const MAX_THINNINGS: usize = 3;

/// The most builds with fewer probes.
const MAX_BUILDS: usize = 48;

/// How many work-items are logged if none is known to store a wrong value.
const FIRST_WORK_ITEMS: u64 = 256;

/// Relaxed arithmetic changes many statements a little. The one to name changes by more than this fraction, if any does.
const LARGE_ERROR: f64 = 1.0 / 1024.0;

/// How two builds are meant to differ.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Variation {
    /// They must agree up to rounding.
    None,
    /// Only one has options that relax arithmetic.
    FastMath,
    /// Only one calls `native_` and `half_` functions.
    Precision,
}

impl Variation {
    /// How their results differ. Measuring would vary the same thing as the experiment does, and so excuse it.
    pub fn difference<'l>(self, launch: &'l IsolatedLaunch, runs: [&RegionBytes; 2]) -> Option<ArgDifference<'l>> {
        if self == Self::None { launch.difference(runs[0], runs[1]) } else { launch.estimated_difference(runs, &[]) }
    }

    fn can_affect(self, statement: &ProbedStatement) -> bool {
        self != Self::Precision || statement.is_approximate
    }
}

/// A build, and its results without probes.
#[derive(Clone, Copy)]
pub(super) struct Side<'a> {
    pub build: &'a Build<'a>,
    pub results: &'a RegionBytes,
}

/// Two builds of one launch whose results differ.
pub(super) struct Search<'a> {
    /// The one that counts as right.
    pub expected: Side<'a>,
    pub actual: Side<'a>,
    pub variation: Variation,
}

/// The runs of one attempt.
struct Runs<'r> {
    source: &'r ProbedSource<'r>,
    /// The plan of `expected`.
    plan: ProbePlan,
    words: usize,
    expected: ProbedRun<'r>,
    /// Runs in which the difference is still there, each with its plan. No two have the same probes of results.
    actual: Vec<(ProbePlan, ProbedRun<'r>)>,
    /// The statements that none of those has probes for.
    unseen: BTreeSet<usize>,
}

impl<'a> Search<'a> {
    /// The inner error says why no statement can be named.
    pub fn run(&self) -> Result<Result<BlamedStatement, Reason>, Error> {
        split(self.in_any_source())
    }

    pub fn launch(&self) -> &'a IsolatedLaunch<'a> {
        self.actual.build.experiment.launch
    }

    pub fn difference(&self, results: &RegionBytes) -> Option<ArgDifference<'a>> {
        self.variation.difference(self.launch(), [self.expected.results, results])
    }

    /// The app's own text comes first, since a miscompile is most likely to survive there.
    fn in_any_source(&self) -> Result<BlamedStatement, Stop> {
        let builds = [self.actual.build, self.expected.build];
        let (source, mut work_items) = (ProbedSource::new(&builds)?, Vec::new());
        let found = split(self.in_source(&source, &mut work_items))?;
        let may_improve = found.as_ref().map_or(true, |blamed| blamed.is_in_macro);
        let expanded = source.expanded(&builds).filter(|_| may_improve);
        let better = expanded.map(|source| split(self.in_source(&source, &mut work_items))).transpose()?;
        better.and_then(Result::ok).map_or(found, Ok).map_err(Stop::Because)
    }

    /// Looks round the writers of the first and the worst wrong value, then at the first work-items. `known` keeps
    /// those that have been found.
    fn in_source(&self, source: &ProbedSource, known: &mut Vec<Option<WorkItems>>) -> Result<BlamedStatement, Stop> {
        let Some(change @ ArgDifference(arg, difference)) = &self.difference(self.actual.results) else {
            return Err(because(Unprobed::NoStatement));
        };
        let size = change.scalar_size();
        let indexes = [difference.first_index, difference.max_index].map(|index| index as usize * size);
        let mut why = None;
        for attempt in 0..=indexes.len() {
            if known.len() == attempt {
                known.push(match indexes.get(attempt) {
                    Some(_) if attempt > 0 && indexes[0] == indexes[1] => None,
                    Some(&start) => {
                        let on = |side: Side| side.build.experiment.writer_of(arg, start..start + size).map(Result::ok);
                        let writer = on(self.expected)?
                            .flatten()
                            .map_or_else(|| on(self.actual).map(Option::flatten), |it| Ok(Some(it)))?;
                        writer.map(|writer| WorkItems::around(self.launch(), writer.work_item))
                    }
                    None => Some(WorkItems::first(self.launch(), FIRST_WORK_ITEMS)),
                });
            }
            let Some(work_items) = known[attempt].filter(|_| !known[..attempt].contains(&known[attempt])) else {
                continue;
            };
            match self.among(source, work_items)? {
                Ok(blamed) => return Ok(blamed),
                Err(reason) => _ = why.get_or_insert(reason),
            }
        }
        Err(because(why.unwrap_or(Unprobed::NoStatement)))
    }

    /// Looks at some work-items, with a larger log or fewer probes if it fills before anything differs. The inner
    /// error says why other work-items should be tried.
    fn among(&self, source: &ProbedSource, work_items: WorkItems) -> Result<Result<BlamedStatement, Unprobed>, Stop> {
        let mut plan = ProbePlan::default();
        for words in LOG_WORDS.into_iter().chain([LOG_WORDS[1]; MAX_THINNINGS]) {
            let runs = self.both(source, plan.clone(), work_items, words)?;
            match self.judge(&runs)? {
                Err(Unprobed::NoStatement) if runs.expected.is_full() => {}
                found => return Ok(found),
            }
            if words == LOG_WORDS[1] {
                plan.left_out.extend(frequent_statements(&runs.expected));
            }
        }
        Ok(Err(Unprobed::TooManySteps))
    }

    fn both<'r>(
        &self,
        source: &'r ProbedSource<'r>,
        plan: ProbePlan,
        work_items: WorkItems,
        words: usize,
    ) -> Result<Runs<'r>, Stop>
    where
        'a: 'r,
    {
        let mut expected = source.run(self.expected.build, &plan, work_items, words)?;
        // The build that counts as right may in truth be the faulty one.
        if self.difference(&expected.memory).is_some() {
            expected =
                source.run(self.expected.build, &ProbePlan { inlined: true, ..plan.clone() }, work_items, words)?;
        }
        if self.difference(&expected.memory).is_some() {
            return Err(because(Unprobed::ChangesResults(self.expected.build.how.clone())));
        }
        let mut runs = Runs { source, plan, words, expected, actual: Vec::new(), unseen: BTreeSet::new() };
        self.faulty_runs(&mut runs)?;
        Ok(runs)
    }

    /// Runs the faulty build with every probe. Where probes make the difference vanish, it tries each half of them,
    /// down to one statement's at a time.
    fn faulty_runs<'r>(&self, runs: &mut Runs<'r>) -> Result<(), Stop>
    where
        'a: 'r,
    {
        let Runs { source, words, expected: ProbedRun { work_items, .. }, .. } = *runs;
        let run = |plan: ProbePlan| -> Result<_, Stop> {
            let run = source.run(self.actual.build, &ProbePlan { inlined: true, ..plan.clone() }, work_items, words)?;
            Ok(self.difference(&run.memory).is_some().then_some((plan, run)))
        };
        if let Some(whole) = run(runs.plan.clone())? {
            runs.actual.push(whole);
            return Ok(());
        }
        let only = |kept: &[usize]| {
            let left_out = (0..source.kernel.statements.len()).filter(|statement| !kept.contains(statement)).collect();
            ProbePlan { left_out, ..ProbePlan::default() }
        };
        run(only(&[]))?.ok_or(because(Unprobed::Vanishes))?;
        runs.unseen =
            runs.expected.all_steps().map(|at| runs.expected.probe(at).statement).filter(|it| *it > 0).collect();
        let executed = Vec::from_iter(runs.unseen.iter().copied());
        let (first, second) = executed.split_at(executed.len() / 2);
        let (mut open, mut builds) = (VecDeque::from([first, second]), 0..MAX_BUILDS);
        while let Some((kept, _)) = open.pop_front().zip(builds.next()) {
            match run(only(kept))? {
                Some(found) => {
                    runs.unseen.retain(|statement| !kept.contains(statement));
                    runs.actual.push(found);
                }
                None if kept.len() > 1 => open.extend(<[_; 2]>::from(kept.split_at(kept.len() / 2))),
                None => {}
            }
        }
        Ok(())
    }

    /// The runner on which rounding is measured: the one that counts as right, unless that is the slow simulator.
    fn noise_runner(&self) -> Runner {
        let [expected, actual] = [self.expected, self.actual].map(|side| &side.build.experiment.runner);
        actual.clone().measuring_on(if expected.target.is_oclgrind() { actual } else { expected })
    }

    fn judge(&self, runs: &Runs) -> Result<Result<BlamedStatement, Unprobed>, Stop> {
        let pairs = Vec::from_iter(runs.actual.iter().flat_map(|(plan, run)| aligned(&runs.expected, run, plan)));
        let (runner, mut found) = (self.noise_runner(), Err(Unprobed::NoStatement));
        let large = (self.variation != Variation::None).then_some(Rounding::Relative(LARGE_ERROR));
        for rounding in large.into_iter().chain([Rounding::Measured(&runner)]) {
            let mut differences = differing(&runs.expected, &pairs, rounding);
            differences.retain(|(pair, _)| self.variation.can_affect(runs.expected.statement(pair.expected)));
            if !differences.is_empty() {
                found = self.blamed(runs, &differences, rounding)?;
            }
            if found.is_ok() {
                break;
            }
        }
        Ok(found)
    }
}

/// The statements that a work-item ran many times.
fn frequent_statements(run: &ProbedRun) -> impl Iterator<Item = usize> {
    let mut counts = BTreeMap::<_, usize>::new();
    run.all_steps().for_each(|at| *counts.entry((at.item, run.step(at).probe)).or_default() += 1);
    let frequent = counts.into_iter().filter(|(_, count)| *count >= MANY_STEPS);
    frequent.map(|((_, probe), _)| run.kernel.probes[probe as usize].statement)
}
