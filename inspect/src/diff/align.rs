//! Pairs the calls of one capture with those of the other.

use super::Error;
use super::normalize::DiffTrace;
use super::store::{CallStore, Position};
use rustc_hash::{FxBuildHasher, FxHashMap};
use similar::{Algorithm, DiffTag};
use std::hash::BuildHasher;
use std::ops::Index;
use std::time::{Duration, Instant};

/// After this long, what is still unaligned counts as unmatched.
const TIMEOUT: Duration = Duration::from_secs(10);

/// No store has a call at this position.
const UNPAIRED: Position = Position::MAX;

pub(super) enum Aligned<'a> {
    Both([Position; 2]),
    Unmatched(&'a Unmatched),
}

/// Calls that have no counterpart.
pub(super) struct Unmatched {
    /// Each capture's own calls. One of the two may have none.
    pub own: [Vec<Position>; 2],
    /// Each capture's call at that place: its first own call, else its next, else its last.
    pub at: [Option<Position>; 2],
    /// Whether each capture's thread ends there.
    pub ends: [bool; 2],
}

impl Unmatched {
    /// Its place in the first capture, where a pair has `true`.
    fn place(&self) -> (Position, bool) {
        (self.at[0].unwrap_or(UNPAIRED), self.ends[0])
    }
}

pub(super) struct Alignment {
    /// For each call of the first capture, its counterpart or [`UNPAIRED`].
    counterparts: Vec<Position>,
    unmatched: Vec<Unmatched>,
}

impl Alignment {
    fn new(first: &CallStore) -> Self {
        Self { counterparts: vec![UNPAIRED; first.len() as usize], unmatched: Vec::new() }
    }

    /// The call of the second capture that is paired with one of the first.
    pub fn counterpart(&self, of: Position) -> Option<Position> {
        Some(self.counterparts[of as usize]).filter(|it| *it != UNPAIRED)
    }

    pub fn pairs(&self) -> impl Iterator<Item = [Position; 2]> {
        (0..).zip(&self.counterparts).filter(|(_, b)| **b != UNPAIRED).map(|(a, b)| [a, *b])
    }

    /// The pairs and the unmatched calls, in the first capture's order.
    pub fn iter(&self) -> impl Iterator<Item = Aligned<'_>> {
        let (mut pairs, mut unmatched) = (self.pairs().peekable(), self.unmatched.iter().peekable());
        std::iter::from_fn(move || {
            let earlier = unmatched.next_if(|it| pairs.peek().is_none_or(|[a, _]| it.place() < (*a, true)));
            earlier.map(Aligned::Unmatched).or_else(|| pairs.next().map(Aligned::Both))
        })
    }

    fn pair(&mut self, a: Position, b: Position) {
        self.counterparts[a as usize] = b;
    }
}

/// The positions of one thread's calls.
type Thread<'a> = &'a [Position];

/// A hash that two threads share if they are alike in some way. It is given the number of the thread's capture.
type ThreadHash<'a> = &'a dyn Fn(usize, Thread) -> Result<u64, Error>;

struct Aligner<'a> {
    stores: [&'a CallStore; 2],
    /// The fingerprint of each call. They are needed, and filled in, only where there are threads.
    fingerprints: [Vec<u64>; 2],
    deadline: Instant,
}

pub(super) fn align(traces: &[DiffTrace; 2]) -> Result<Alignment, Error> {
    let stores = traces.each_ref().map(|trace| &trace.calls);
    let threads = traces.each_ref().map(|trace| Vec::from_iter(trace.threads.values().map(Vec::as_slice)));
    let is_threaded = threads.iter().any(|threads| threads.len() > 1);
    let mut fingerprints = [Vec::new(), Vec::new()];
    for (fingerprints, store) in fingerprints.iter_mut().zip(stores).filter(|_| is_threaded) {
        fingerprints.reserve_exact(store.len() as usize);
        (0..store.len()).try_for_each(|at| store.get(at).map(|call| fingerprints.push(call.fingerprint())))?;
    }
    let aligner = Aligner { stores, fingerprints, deadline: Instant::now() + TIMEOUT };
    let mut aligned = Alignment::new(stores[0]);
    aligner.by_thread(&threads, &mut aligned)?;
    // Threads of a pool share the work out differently in each run.
    if is_threaded && aligner.mismatches(&aligned) > 0 && !aligner.differs_in_one_thread(&aligned)? {
        let pooled = aligner.pooled(&threads)?;
        if aligner.mismatches(&pooled) < aligner.mismatches(&aligned) {
            aligned = pooled;
        }
    }
    aligned.unmatched.sort_by_key(Unmatched::place);
    Ok(aligned)
}

impl Aligner<'_> {
    fn key(&self, side: usize, at: Position) -> u64 {
        self.stores[side].class(at).key
    }

    fn fingerprint(&self, side: usize, at: Position) -> u64 {
        self.fingerprints[side][at as usize]
    }

    fn differing_pairs(&self, aligned: &Alignment) -> impl Iterator<Item = [Position; 2]> {
        aligned.pairs().filter(|[a, b]| self.fingerprint(0, *a) != self.fingerprint(1, *b))
    }

    fn mismatches(&self, aligned: &Alignment) -> usize {
        let unmatched: usize = aligned.unmatched.iter().flat_map(|it| &it.own).map(Vec::len).sum();
        2 * self.differing_pairs(aligned).count() + unmatched
    }

    /// Whether all that differs lies within one thread, so that it is not the work of a pool.
    fn differs_in_one_thread(&self, aligned: &Alignment) -> Result<bool, Error> {
        let (paired, mut first) = (self.differing_pairs(aligned).map(|[a, _]| Some(a)), None);
        for at in paired.chain(aligned.unmatched.iter().map(|it| it.at[0])) {
            let thread = at.map(|at| self.stores[0].get(at)).transpose()?.map(|call| call.thread);
            if *first.get_or_insert(thread) != thread {
                return Ok(false);
            }
        }
        Ok(first.is_some())
    }

    /// Pairs calls whichever threads make them: first the identical ones, and then those that are alike.
    fn pooled(&self, threads: &[Vec<Thread>; 2]) -> Result<Alignment, Error> {
        let (mut aligned, all) = (Alignment::new(self.stores[0]), self.stores.map(|it| (0..it.len()).collect()));
        let rest = pair_by_key(all, |side, at| self.fingerprint(side, at), |a, b| aligned.pair(a, b));
        let rest = pair_by_key(rest, |side, at| self.key(side, at), |a, b| aligned.pair(a, b));
        let rest = [0, 1].map(|side| -> Vec<Vec<_>> {
            let is_left = |at: &Position| rest[side].binary_search(at).is_ok();
            threads[side].iter().map(|calls| calls.iter().copied().filter(is_left).collect()).collect()
        });
        let threads = rest.each_ref().map(|all| all.iter().map(Vec::as_slice).filter(|it| !it.is_empty()).collect());
        self.by_thread(&threads, &mut aligned).map(|()| aligned)
    }

    /// Threads and processes start in any order, so each is paired with the one that is most like it.
    fn by_thread(&self, threads: &[Vec<Thread>; 2], aligned: &mut Alignment) -> Result<(), Error> {
        let all = |side, calls: Thread, of: fn(&Self, usize, Position) -> u64| {
            calls.iter().fold(0, |hash, at| FxBuildHasher.hash_one((hash, of(self, side, *at))))
        };
        let hashes: [ThreadHash; 4] = [
            &|side, calls| Ok(all(side, calls, Self::fingerprint)),
            &|side, calls| Ok(all(side, calls, Self::key) ^ self.first_upload(side, calls)?),
            &|side, calls| Ok(all(side, calls, Self::key)),
            &|side, calls| Ok(calls.first().map_or(0, |at| self.key(side, *at))),
        ];
        let (mut pairs, mut rest) = (Vec::new(), threads.each_ref().map(|all| Vec::from_iter(0..all.len() as u32)));
        for hash in hashes {
            if rest.iter().all(|left| left.len() <= 1) {
                break;
            }
            let left = [0, 1].into_iter().flat_map(|side| rest[side].iter().map(move |thread| (side, *thread)));
            let keys = left.map(|(side, thread)| Ok(((side, thread), hash(side, threads[side][thread as usize])?)));
            let keys: FxHashMap<_, _> = keys.collect::<Result<_, Error>>()?;
            rest = pair_by_key(rest, |side, thread| keys[&(side, thread)], |a, b| pairs.push([Some(a), Some(b)]));
        }
        let others = (0..rest[0].len().max(rest[1].len())).map(|at| rest.each_ref().map(|left| left.get(at).copied()));
        for pair in pairs.into_iter().chain(others) {
            self.in_order([0, 1].map(|side| pair[side].map_or(&[][..], |it| threads[side][it as usize])), aligned);
        }
        Ok(())
    }

    fn first_upload(&self, side: usize, calls: Thread) -> Result<u64, Error> {
        for &at in calls {
            if !self.stores[side].get(at)?.outputs.is_empty() {
                return Ok(self.fingerprint(side, at));
            }
        }
        Ok(0)
    }

    fn in_order(&self, [a, b]: [Thread; 2], aligned: &mut Alignment) {
        // The common start is paired first, so that an extra call is found at its last repeat, not its first.
        let common = a.iter().zip(b).take_while(|(a, b)| self.key(0, **a) == self.key(1, **b)).count();
        a.iter().zip(b).take(common).for_each(|(a, b)| aligned.pair(*a, *b));
        let (keys_a, keys_b) = (Keys(self.stores[0], &a[common..]), Keys(self.stores[1], &b[common..]));
        let (rest_a, rest_b, deadline) = (0..keys_a.1.len(), 0..keys_b.1.len(), Some(self.deadline));
        for change in similar::capture_diff_deadline(Algorithm::Myers, &keys_a, rest_a, &keys_b, rest_b, deadline) {
            let (tag, of_a, of_b) = change.as_tag_tuple();
            let sides = [(a, of_a), (b, of_b)].map(|(calls, range)| (calls, common + range.start..common + range.end));
            let own = sides.clone().map(|(calls, range)| &calls[range]);
            if tag == DiffTag::Equal {
                own[0].iter().zip(own[1]).for_each(|(a, b)| aligned.pair(*a, *b));
            } else {
                let at = sides.clone().map(|(calls, range)| calls.get(range.start).or(calls.last()).copied());
                let ends = sides.map(|(calls, range)| range.start >= calls.len());
                aligned.unmatched.push(Unmatched { own: own.map(<[_]>::to_vec), at, ends });
            }
        }
    }
}

/// The keys of some calls, without a copy of them.
struct Keys<'a>(&'a CallStore, Thread<'a>);

impl Index<usize> for Keys<'_> {
    type Output = u64;

    fn index(&self, at: usize) -> &u64 {
        &self.0.class(self.1[at]).key
    }
}

/// Pairs the items of two sides that have one key, in order. Gives each side's other items, in order.
fn pair_by_key(
    mut items: [Vec<u32>; 2],
    key: impl Fn(usize, u32) -> u64,
    mut pair: impl FnMut(u32, u32),
) -> [Vec<u32>; 2] {
    for (side, items) in items.iter_mut().enumerate() {
        items.sort_unstable_by_key(|item| (key(side, *item), *item));
    }
    let ([of_a, of_b], mut rest) = (items, [Vec::new(), Vec::new()]);
    let mut of_b = of_b.into_iter().peekable();
    for a in of_a {
        rest[1].extend(std::iter::from_fn(|| of_b.next_if(|b| key(1, *b) < key(0, a))));
        match of_b.next_if(|b| key(1, *b) == key(0, a)) {
            Some(b) => pair(a, b),
            None => rest[0].push(a),
        }
    }
    rest[1].extend(of_b);
    rest.iter_mut().for_each(|items| items.sort_unstable());
    rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_with_one_key_are_paired_in_order() {
        let (keys, mut pairs) = ([&[7, 3, 7, 9, 7][..], &[1, 7, 3, 7, 3]], Vec::new());
        let all = [(0..5).collect(), (0..5).collect()];
        let rest = pair_by_key(all, |side, item| keys[side][item as usize], |a, b| pairs.push((a, b)));
        pairs.sort();
        assert_eq!((pairs, rest), (vec![(0, 1), (1, 2), (2, 3)], [vec![3, 4], vec![0, 4]]));
    }
}
