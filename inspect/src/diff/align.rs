//! Pairs the calls of one capture with those of the other.

use super::call::DiffCall;
use clreplay_format::ThreadId;
use rustc_hash::{FxBuildHasher, FxHashMap};
use similar::{Algorithm, DiffTag};
use std::collections::{BTreeMap, VecDeque};
use std::hash::BuildHasher;
use std::time::{Duration, Instant};

/// After this long, what is still unaligned counts as unmatched.
const TIMEOUT: Duration = Duration::from_secs(10);

pub(super) enum Aligned<'a> {
    Both(&'a DiffCall, &'a DiffCall),
    Unmatched(Unmatched<'a>),
}

/// Calls that have no counterpart.
pub(super) struct Unmatched<'a> {
    /// Each capture's own calls. One of the two may have none.
    pub own: [Vec<&'a DiffCall>; 2],
    /// Each capture's call at that place: its first own call, else its next, else its last.
    pub at: [Option<&'a DiffCall>; 2],
    /// Whether each capture's thread ends there.
    pub ends: [bool; 2],
}

/// A hash that two threads share if they are alike in some way.
type ThreadHash<'a> = &'a dyn Fn(&Vec<&DiffCall>) -> u64;

type Threads<'a> = Vec<Vec<&'a DiffCall>>;

/// The pairs and the unmatched calls, in the first capture's order.
pub(super) fn align<'a>(a: &'a [DiffCall], b: &'a [DiffCall]) -> Vec<Aligned<'a>> {
    let deadline = Instant::now() + TIMEOUT;
    let (of_a, of_b) = (threads(a.iter()), threads(b.iter()));
    let is_threaded = of_a.len().max(of_b.len()) > 1;
    let mut aligned = by_thread(of_a, of_b, deadline);
    // Threads of a pool share the work out differently in each run.
    if is_threaded && mismatches(&aligned) > 0 {
        let (identical, [rest_a, rest_b]) =
            pair_by_key(a.iter().collect(), b.iter().collect(), |call| call.fingerprint());
        let (alike, [rest_a, rest_b]) = pair_by_key(rest_a, rest_b, |call| call.key());
        let mut pooled: Vec<_> = identical.into_iter().chain(alike).map(|(a, b)| Aligned::Both(a, b)).collect();
        pooled.extend(by_thread(threads(rest_a.into_iter()), threads(rest_b.into_iter()), deadline));
        if mismatches(&pooled) < mismatches(&aligned) && !differs_in_one_thread(&aligned) {
            aligned = pooled;
        }
    }
    aligned.sort_by_key(|aligned| match aligned {
        Aligned::Both(a, _) => (a.index.0, true),
        Aligned::Unmatched(unmatched) => (unmatched.at[0].map_or(u64::MAX, |call| call.index.0), unmatched.ends[0]),
    });
    aligned
}

fn threads<'a>(calls: impl Iterator<Item = &'a DiffCall>) -> Threads<'a> {
    let mut threads = BTreeMap::<ThreadId, Vec<_>>::new();
    calls.for_each(|call| threads.entry(call.thread).or_default().push(call));
    threads.into_values().collect()
}

fn mismatches(aligned: &[Aligned]) -> usize {
    let each = aligned.iter().map(|aligned| match aligned {
        Aligned::Both(a, b) => 2 * usize::from(a.fingerprint() != b.fingerprint()),
        Aligned::Unmatched(unmatched) => unmatched.own[0].len() + unmatched.own[1].len(),
    });
    each.sum()
}

/// Whether all that differs lies within one thread, so that it is not the work of a pool.
fn differs_in_one_thread(aligned: &[Aligned]) -> bool {
    let mut differing = aligned.iter().filter_map(|aligned| match aligned {
        Aligned::Both(a, b) => (a.fingerprint() != b.fingerprint()).then_some(Some(a.thread)),
        Aligned::Unmatched(unmatched) => Some(unmatched.at[0].map(|call| call.thread)),
    });
    differing.next().is_some_and(|first| differing.all(|thread| thread == first))
}

/// Pairs items that have one key, in order. Gives the pairs, and each side's other items.
fn pair_by_key<T>(a: Vec<T>, b: Vec<T>, key: impl Fn(&T) -> u64) -> (Vec<(T, T)>, [Vec<T>; 2]) {
    let mut positions = FxHashMap::<u64, VecDeque<usize>>::default();
    b.iter().enumerate().for_each(|(at, item)| positions.entry(key(item)).or_default().push_back(at));
    let (mut b, mut pairs, mut rest): (Vec<_>, _, _) = (b.into_iter().map(Some).collect(), Vec::new(), Vec::new());
    for item in a {
        match positions.get_mut(&key(&item)).and_then(VecDeque::pop_front).and_then(|at| b[at].take()) {
            Some(other) => pairs.push((item, other)),
            None => rest.push(item),
        }
    }
    (pairs, [rest, b.into_iter().flatten().collect()])
}

/// Threads and processes start in any order, so each is paired with the one that is most like it.
fn by_thread<'a>(mut a: Threads<'a>, mut b: Threads<'a>, deadline: Instant) -> Vec<Aligned<'a>> {
    let first_upload =
        |calls: &[&DiffCall]| calls.iter().find(|call| !call.outputs.is_empty()).map_or(0, |call| call.fingerprint());
    let all = |calls: &[&DiffCall], of: fn(&DiffCall) -> u64| {
        FxBuildHasher.hash_one(calls.iter().map(|call| of(call)).collect::<Vec<_>>())
    };
    let hashes: [ThreadHash; 5] = [
        &|calls| all(calls, DiffCall::fingerprint),
        &|calls| all(calls, DiffCall::key) ^ first_upload(calls),
        &|calls| all(calls, DiffCall::key),
        &|calls| calls.first().map_or(0, |call| call.key()),
        &|_| 0,
    ];
    let mut pairs = Vec::new();
    for hash in hashes {
        let found;
        (found, [a, b]) = pair_by_key(a, b, hash);
        pairs.extend(found);
    }
    pairs.extend(a.into_iter().map(|own| (own, Vec::new())).chain(b.into_iter().map(|own| (Vec::new(), own))));
    pairs.iter().flat_map(|(a, b)| in_order(a, b, deadline)).collect()
}

fn in_order<'a>(a: &[&'a DiffCall], b: &[&'a DiffCall], deadline: Instant) -> Vec<Aligned<'a>> {
    // The common start is paired first, so that an extra call is found at its last repeat, not its first.
    let common = a.iter().zip(b).take_while(|(a, b)| a.key() == b.key()).count();
    let mut aligned: Vec<_> = a.iter().zip(b).take(common).map(|(a, b)| Aligned::Both(a, b)).collect();
    let [keys_a, keys_b] = [a, b].map(|calls| calls[common..].iter().map(|call| call.key()).collect::<Vec<_>>());
    for change in similar::capture_diff_slices_deadline(Algorithm::Myers, &keys_a, &keys_b, Some(deadline)) {
        let (tag, of_a, of_b) = change.as_tag_tuple();
        let sides = [(a, of_a), (b, of_b)].map(|(calls, range)| (calls, common + range.start..common + range.end));
        let own = sides.clone().map(|(calls, range)| calls[range].to_vec());
        if tag == DiffTag::Equal {
            aligned.extend(own[0].iter().zip(&own[1]).map(|(a, b)| Aligned::Both(a, b)));
        } else {
            let at = sides.clone().map(|(calls, range)| calls.get(range.start).or(calls.last()).copied());
            let ends = sides.map(|(calls, range)| range.start >= calls.len());
            aligned.push(Aligned::Unmatched(Unmatched { own, at, ends }));
        }
    }
    aligned
}
