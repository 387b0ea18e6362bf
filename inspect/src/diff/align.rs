//! Decides which step of one capture stands for which of the other.

use super::step::Step;
use clreplay_format::ThreadId;
use rustc_hash::{FxBuildHasher, FxHashMap};
use similar::{Algorithm, DiffTag};
use std::collections::{BTreeMap, VecDeque};
use std::hash::BuildHasher;
use std::time::{Duration, Instant};

/// After this long, what is still unaligned is taken as one gap.
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) enum Aligned<'a> {
    Both(&'a Step, &'a Step),
    Gap(Gap<'a>),
}

/// Steps that have no counterpart.
pub(super) struct Gap<'a> {
    /// Each capture's own steps. One of the two may have none.
    pub own: [Vec<&'a Step>; 2],
    /// Where each capture stands there: at its first own step, else at its next, else at its last.
    pub at: [Option<&'a Step>; 2],
    /// Whether each capture's thread ends there.
    pub ends: [bool; 2],
}

/// A hash that two threads share if they are alike in some way.
type Likeness<'a> = &'a dyn Fn(&Vec<&Step>) -> u64;

type Threads<'a> = Vec<Vec<&'a Step>>;

/// The pairs and gaps, in the first capture's order.
pub(super) fn align<'a>(a: &'a [Step], b: &'a [Step]) -> Vec<Aligned<'a>> {
    let deadline = Instant::now() + PATIENCE;
    let (of_a, of_b) = (threads(a.iter()), threads(b.iter()));
    let is_threaded = of_a.len().max(of_b.len()) > 1;
    let mut aligned = by_thread(of_a, of_b, deadline);
    // Threads of a pool share the work out differently in each run.
    if is_threaded && mismatches(&aligned) > 0 {
        let (twins, [rest_a, rest_b]) = pair_up(a.iter().collect(), b.iter().collect(), |step| step.fingerprint());
        let (alike, [rest_a, rest_b]) = pair_up(rest_a, rest_b, |step| step.key());
        let mut pooled: Vec<_> = twins.into_iter().chain(alike).map(|(a, b)| Aligned::Both(a, b)).collect();
        pooled.extend(by_thread(threads(rest_a.into_iter()), threads(rest_b.into_iter()), deadline));
        if mismatches(&pooled) < mismatches(&aligned) && !keeps_threads(&aligned) {
            aligned = pooled;
        }
    }
    aligned.sort_by_key(|aligned| match aligned {
        Aligned::Both(a, _) => (a.index.0, true),
        Aligned::Gap(gap) => (gap.at[0].map_or(u64::MAX, |step| step.index.0), gap.ends[0]),
    });
    aligned
}

fn threads<'a>(steps: impl Iterator<Item = &'a Step>) -> Threads<'a> {
    let mut threads = BTreeMap::<ThreadId, Vec<_>>::new();
    steps.for_each(|step| threads.entry(step.thread).or_default().push(step));
    threads.into_values().collect()
}

fn mismatches(aligned: &[Aligned]) -> usize {
    let each = aligned.iter().map(|aligned| match aligned {
        Aligned::Both(a, b) => 2 * usize::from(a.fingerprint() != b.fingerprint()),
        Aligned::Gap(gap) => gap.own[0].len() + gap.own[1].len(),
    });
    each.sum()
}

/// Whether all that differs lies within one thread, so that it is not the work of a pool.
fn keeps_threads(aligned: &[Aligned]) -> bool {
    let mut differing = aligned.iter().filter_map(|aligned| match aligned {
        Aligned::Both(a, b) => (a.fingerprint() != b.fingerprint()).then_some(Some(a.thread)),
        Aligned::Gap(gap) => Some(gap.at[0].map(|step| step.thread)),
    });
    differing.next().is_some_and(|first| differing.all(|thread| thread == first))
}

/// Pairs items that have one key, in order. Gives the pairs, and each side's other items.
fn pair_up<T>(a: Vec<T>, b: Vec<T>, key: impl Fn(&T) -> u64) -> (Vec<(T, T)>, [Vec<T>; 2]) {
    let mut places = FxHashMap::<u64, VecDeque<usize>>::default();
    b.iter().enumerate().for_each(|(at, item)| places.entry(key(item)).or_default().push_back(at));
    let (mut b, mut pairs, mut rest): (Vec<_>, _, _) = (b.into_iter().map(Some).collect(), Vec::new(), Vec::new());
    for item in a {
        match places.get_mut(&key(&item)).and_then(VecDeque::pop_front).and_then(|at| b[at].take()) {
            Some(other) => pairs.push((item, other)),
            None => rest.push(item),
        }
    }
    (pairs, [rest, b.into_iter().flatten().collect()])
}

/// Threads and processes start in any order, so each is paired with the one that is most like it.
fn by_thread<'a>(mut a: Threads<'a>, mut b: Threads<'a>, deadline: Instant) -> Vec<Aligned<'a>> {
    let first_upload =
        |steps: &[&Step]| steps.iter().find(|step| !step.outputs.is_empty()).map_or(0, |step| step.fingerprint());
    let all = |steps: &[&Step], of: fn(&Step) -> u64| {
        FxBuildHasher.hash_one(steps.iter().map(|step| of(step)).collect::<Vec<_>>())
    };
    let likenesses: [Likeness; 5] = [
        &|steps| all(steps, Step::fingerprint),
        &|steps| all(steps, Step::key) ^ first_upload(steps),
        &|steps| all(steps, Step::key),
        &|steps| steps.first().map_or(0, |step| step.key()),
        &|_| 0,
    ];
    let mut pairs = Vec::new();
    for likeness in likenesses {
        let found;
        (found, [a, b]) = pair_up(a, b, likeness);
        pairs.extend(found);
    }
    pairs.extend(a.into_iter().map(|own| (own, Vec::new())).chain(b.into_iter().map(|own| (Vec::new(), own))));
    pairs.iter().flat_map(|(a, b)| in_order(a, b, deadline)).collect()
}

fn in_order<'a>(a: &[&'a Step], b: &[&'a Step], deadline: Instant) -> Vec<Aligned<'a>> {
    // The common start is paired as it stands, so that a call too many is found at its last repeat, not its first.
    let common = a.iter().zip(b).take_while(|(a, b)| a.key() == b.key()).count();
    let mut aligned: Vec<_> = a.iter().zip(b).take(common).map(|(a, b)| Aligned::Both(a, b)).collect();
    let [keys_a, keys_b] = [a, b].map(|steps| steps[common..].iter().map(|step| step.key()).collect::<Vec<_>>());
    for change in similar::capture_diff_slices_deadline(Algorithm::Myers, &keys_a, &keys_b, Some(deadline)) {
        let (tag, of_a, of_b) = change.as_tag_tuple();
        let sides = [(a, of_a), (b, of_b)].map(|(steps, range)| (steps, common + range.start..common + range.end));
        let own = sides.clone().map(|(steps, range)| steps[range].to_vec());
        if tag == DiffTag::Equal {
            aligned.extend(own[0].iter().zip(&own[1]).map(|(a, b)| Aligned::Both(a, b)));
        } else {
            let at = sides.clone().map(|(steps, range)| steps.get(range.start).or(steps.last()).copied());
            aligned.push(Aligned::Gap(Gap { own, at, ends: sides.map(|(steps, range)| range.start >= steps.len()) }));
        }
    }
    aligned
}
