//! Finds which places exchange their values when work-items run in another order.

use crate::array::Array;
use crate::unordered_records::{ElementRef, UnorderedSet};
use clreplay_format::Ranges;
use rustc_hash::{FxHashMap, FxHasher};
use std::collections::BTreeMap;
use std::hash::Hasher;
use std::ops::Range;

/// How many runs are kept, to learn from them which elements move together.
const KEPT_RUNS: usize = 8;

/// The most elements of one array that are tried as one record.
const MAX_RECORD_WIDTH: usize = 16;

/// How many values are remembered in any case. Beyond those, there are as many as the kept runs can show. The nodes of
/// a linked list have new values in every run, and remembering them all would take far more memory than the list.
const MIN_VALUES: usize = 1 << 20;

/// Two places belong together once the same value has been seen to come to, or leave, both.
pub(crate) struct SetFinder<'a> {
    arrays: &'a [Array],
    /// The first has the usual order.
    runs: Vec<Vec<Vec<u8>>>,
    changes: Vec<ChangedPlaces>,
    /// A union-find forest, with one tree for each set.
    parents: Vec<usize>,
    /// The values that all arrays remember.
    values: usize,
}

/// What has changed in one array. It is empty until something has.
#[derive(Default)]
struct ChangedPlaces {
    /// The bytes of an element that are not padding.
    value_bytes: Vec<Range<usize>>,
    /// Where the first whole element starts.
    first: usize,
    /// For each element that has changed, its entry of the forest.
    entries: Vec<Option<usize>>,
    /// An entry of a place that has held each value, by its hash.
    holders: FxHashMap<u64, usize>,
}

impl ChangedPlaces {
    /// For an array in which an element starts here.
    fn new(array: &Array, start: usize) -> Self {
        let size = array.element_size();
        let scalars = array.slots(start..start + size).map(|it| (it.at - start) as u64..(it.end() - start) as u64);
        let value_bytes = Ranges::from_iter(scalars).iter().map(|it| it.start as usize..it.end as usize).collect();
        Self { value_bytes, first: start % size, entries: vec![None; array.len / size], holders: FxHashMap::default() }
    }

    fn hash(&self, bytes: &[u8], start: usize) -> u64 {
        let mut hasher = FxHasher::default();
        self.value_bytes.iter().for_each(|part| hasher.write(&bytes[start + part.start..start + part.end]));
        hasher.finish()
    }
}

/// Where each whole element starts that differs between two versions.
fn changed_elements(array: &Array, a: &[u8], b: &[u8]) -> Vec<usize> {
    let (mut starts, mut from) = (Vec::new(), 0);
    while let Some(slot) = array.differing_within(a, b, from..array.len).next() {
        let start = array.element_at(slot.at);
        from = start.map_or(slot.end(), |start| start + array.element_size());
        starts.extend(start);
    }
    starts
}

impl<'a> SetFinder<'a> {
    pub fn new(arrays: &'a [Array], usual: Vec<Vec<u8>>) -> Self {
        let changes = arrays.iter().map(|_| ChangedPlaces::default()).collect();
        Self { arrays, runs: vec![usual], changes, parents: Vec::new(), values: 0 }
    }

    fn root(&mut self, mut entry: usize) -> usize {
        while self.parents[entry] != entry {
            self.parents[entry] = self.parents[self.parents[entry]];
            entry = self.parents[entry];
        }
        entry
    }

    /// Adds a run in another order, and says whether it showed anything new.
    pub fn add(&mut self, run: Vec<Vec<u8>>) -> bool {
        let (places, mut has_joined) = (self.parents.len(), false);
        for (at, array) in self.arrays.iter().enumerate().filter(|(_, array)| array.buffer_type.order.is_some()) {
            let changed = changed_elements(array, &self.runs[0][at], &run[at]);
            if let Some(&start) = changed.first().filter(|_| !self.has_changed(at)) {
                self.changes[at] = ChangedPlaces::new(array, start);
            }
            // The values that have left their places come first, so that they are known wherever they arrive.
            let entries: Vec<_> = changed.iter().map(|start| self.entry((at, *start))).collect();
            for (start, entry) in changed.into_iter().zip(entries) {
                let value = self.changes[at].hash(&run[at], start);
                let has_room = self.values < MIN_VALUES.max(KEPT_RUNS * self.parents.len());
                has_joined |= self.join(entry, at, value, has_room);
            }
        }
        self.runs.extend((self.runs.len() < KEPT_RUNS).then_some(run));
        has_joined || self.parents.len() > places
    }

    /// The entry of a place that has changed. A new one holds the place's usual value.
    fn entry(&mut self, (array, start): ElementRef) -> usize {
        let (fresh, changes) = (self.parents.len(), &mut self.changes[array]);
        let entry = *changes.entries[start / self.arrays[array].element_size()].get_or_insert(fresh);
        if entry == fresh {
            let usual = changes.hash(&self.runs[0][array], start);
            self.parents.push(entry);
            self.join(entry, array, usual, true);
        }
        entry
    }

    /// Joins a place with those that have held a value of its array, and says whether they were apart.
    fn join(&mut self, entry: usize, array: usize, value: u64, remembers: bool) -> bool {
        let holders = &mut self.changes[array].holders;
        let Some(&holder) = holders.get(&value) else {
            holders.extend(remembers.then_some((value, entry)));
            self.values += usize::from(remembers);
            return false;
        };
        let (own, other) = (self.root(entry), self.root(holder));
        self.parents[own] = other;
        own != other
    }

    /// Whether any place of this array has changed.
    pub fn has_changed(&self, array: usize) -> bool {
        !self.changes[array].entries.is_empty()
    }

    /// The places that have changed, in order, each with its entry.
    fn places(&self) -> Vec<(ElementRef, usize)> {
        let each = self.changes.iter().zip(self.arrays).enumerate().flat_map(|(at, (changes, array))| {
            let starts = (changes.first..).step_by(array.element_size());
            changes.entries.iter().zip(starts).filter_map(move |(entry, start)| Some(((at, start), (*entry)?)))
        });
        each.collect()
    }

    /// The sets whose records every run had, and the others. Unless they may `span` arrays, each lies in one.
    pub fn sets(mut self, span: bool) -> [Vec<UnorderedSet>; 2] {
        let (mut sets, mut changing) = (Vec::new(), Vec::new());
        for cells in self.groups() {
            let set = UnorderedSet { cells, width: 1 };
            match set.keeps_its_records(self.arrays, &self.runs) {
                true => sets.push(self.widened(set)),
                false => changing.push(set),
            }
        }
        if span {
            sets = self.joined(sets);
            // The records that one array lacks may be in another, as the heads of linked lists are.
            let all = UnorderedSet { cells: changing.iter().flat_map(|set| set.cells.clone()).collect(), width: 1 };
            let element = |cell: &ElementRef| self.arrays[cell.0].buffer_type.element();
            let is_uniform =
                all.cells.windows(2).all(|two| two[0].0 == two[1].0 || element(&two[0]) == element(&two[1]));
            if changing.len() > 1 && is_uniform && all.keeps_its_records(self.arrays, &self.runs) {
                sets.push(all);
                changing.clear();
            }
        }
        [sets, changing].map(|sets| sets.into_iter().filter(|set| set.len() > 1).collect())
    }

    /// The places of each tree, in order. A place between them that holds one of their values belongs with them too:
    /// where many records are equal, some places are never seen to change.
    fn groups(&mut self) -> Vec<Vec<ElementRef>> {
        let mut groups: BTreeMap<usize, Vec<ElementRef>> = BTreeMap::new();
        let places = self.places();
        for (at, &(cell, entry)) in places.iter().enumerate() {
            let root = self.root(entry);
            let mut cells = vec![cell];
            let is_joined =
                |this: &mut Self, next: &(ElementRef, usize)| next.0.0 == cell.0 && this.root(next.1) == root;
            if let Some(((_, next), _)) = places.get(at + 1).filter(|next| is_joined(self, next)) {
                let starts = (cell.1..*next).step_by(self.arrays[cell.0].element_size());
                for between in starts.skip(1).map(|start| (cell.0, start)) {
                    let changes = &self.changes[cell.0];
                    let holder = changes.holders.get(&changes.hash(&self.runs[0][cell.0], between.1)).copied();
                    cells.extend(holder.filter(|holder| self.root(*holder) == root).map(|_| between));
                }
            }
            groups.entry(root).or_default().extend(cells);
        }
        let mut groups: Vec<_> = groups.into_values().collect();
        groups.sort_by_key(|cells| cells[0]);
        groups
    }

    /// The one call of an atomic function that picks the places of a set. With several, a CPU's order could keep
    /// together what a GPU's does not.
    fn counter(&self, set: &UnorderedSet) -> Option<u32> {
        self.arrays[set.cells[0].0].buffer_type.order.map(|order| order.counters).filter(|it| it.is_power_of_two())
    }

    /// The set with the shortest records of several neighbouring elements that the runs keep whole, if there are any.
    fn widened(&self, set: UnorderedSet) -> UnorderedSet {
        let array = &self.arrays[set.cells[0].0];
        let is_scaled = self.counter(&set).is_some() && array.buffer_type.order.is_some_and(|order| order.scaled);
        let are_neighbours =
            |cells: &[ElementRef]| cells[cells.len() - 1].1 - cells[0].1 == (cells.len() - 1) * array.element_size();
        let widths = (2..=MAX_RECORD_WIDTH).filter(|width| is_scaled && set.len().is_multiple_of(*width));
        let widths = widths.filter(|width| set.cells.chunks(*width).all(are_neighbours));
        let mut wide = widths.map(|width| UnorderedSet { cells: set.cells.clone(), width });
        wide.find(|it| it.keeps_its_records(self.arrays, &self.runs)).unwrap_or(set)
    }

    /// Joins the sets whose records the runs keep side by side, such as a list of keys and a list of their values.
    fn joined(&self, sets: Vec<UnorderedSet>) -> Vec<UnorderedSet> {
        let mut joined: Vec<UnorderedSet> = Vec::new();
        // The sets of each counter and length, by the index of their first place in their list.
        let mut candidates: FxHashMap<(u32, usize, usize), Vec<usize>> = FxHashMap::default();
        for set in sets {
            let stride = if set.len() > 1 { set.place(1)[0].1 - set.place(0)[0].1 } else { 1 };
            let key = self.counter(&set).map(|counter| (counter, set.len(), set.cells[0].1 / stride));
            let earlier = key.map(|key| candidates.entry(key).or_default());
            let with = |at: &usize| {
                let other = &joined[*at];
                let cells = (0..set.len()).flat_map(|index| other.place(index).iter().chain(set.place(index)));
                let both = UnorderedSet { cells: cells.copied().collect(), width: other.width + set.width };
                both.keeps_its_records(self.arrays, &self.runs).then_some((*at, both))
            };
            match earlier.as_ref().and_then(|earlier| earlier.iter().take(MAX_RECORD_WIDTH).find_map(with)) {
                Some((at, both)) => joined[at] = both,
                None => {
                    earlier.into_iter().for_each(|earlier| earlier.push(joined.len()));
                    joined.push(set);
                }
            }
        }
        joined
    }
}
