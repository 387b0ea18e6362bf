//! Compares records that may come in any order, by sorting them.
//!
//! Sorting moves no value further than noise has moved any, so a spread can be measured on sorted records and applied
//! to sorted records.

use crate::array::{Array, ScalarSlot};
use crate::mismatch::{Allowed, Mismatch, Pair};
use crate::number::rank;
use std::borrow::Borrow;
use std::cmp::Ordering;

/// An element of one of several arrays: the array's index, and where in it the element starts.
pub(crate) type ElementRef = (usize, usize);

/// Places that hold the same records in any order. A record is one element, or a few that always move together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnorderedSet {
    /// The elements of each place, in order of the places.
    pub(crate) cells: Vec<ElementRef>,
    /// How many each has.
    pub(crate) width: usize,
}

/// A scalar of a record: which of its elements has it, and its place from the start of that.
type RecordField = (usize, ScalarSlot);

impl UnorderedSet {
    /// Every whole element of an array.
    pub(crate) fn of_all(array: &Array) -> Option<Self> {
        let first = (0..array.len).find_map(|at| array.element_at(at))?;
        let starts = (first..=array.len - array.element_size()).step_by(array.element_size());
        Some(Self { cells: starts.map(|start| (0, start)).collect(), width: 1 })
    }

    /// For a set within one array: how many elements make a record, and where each element of each record starts.
    pub fn elements(&self) -> (usize, impl Iterator<Item = usize>) {
        (self.width, self.cells.iter().map(|cell| cell.1))
    }

    pub(crate) fn len(&self) -> usize {
        self.cells.len() / self.width
    }

    pub(crate) fn place(&self, index: usize) -> &[ElementRef] {
        &self.cells[index * self.width..][..self.width]
    }

    /// The scalars of a record, in the order by which records sort. Integers come first, since rounding cannot disturb
    /// their order.
    fn fields(&self, arrays: &[impl Borrow<Array>]) -> Vec<RecordField> {
        let of_element = |(which, &(array, start)): (usize, &ElementRef)| {
            let array: &Array = arrays[array].borrow();
            let slots = array.slots(start..start + array.element_size());
            slots.map(move |slot| (which, ScalarSlot { at: slot.at - start, ..slot }))
        };
        let mut fields: Vec<_> = self.place(0).iter().enumerate().flat_map(of_element).collect();
        fields.sort_by_key(|field| field.1.scalar.is_float());
        fields
    }

    fn slot(&self, index: usize, (which, slot): RecordField) -> (usize, ScalarSlot) {
        let (array, start) = self.place(index)[which];
        (array, ScalarSlot { at: start + slot.at, ..slot })
    }

    fn value(&self, index: usize, field: RecordField, data: &[impl AsRef<[u8]>]) -> u64 {
        let (array, slot) = self.slot(index, field);
        slot.get(data[array].as_ref())
    }

    fn order(
        &self,
        fields: &[RecordField],
        a: (usize, &[impl AsRef<[u8]>]),
        b: (usize, &[impl AsRef<[u8]>]),
    ) -> Ordering {
        let each = fields.iter().map(|&field| {
            rank(field.1.scalar, self.value(a.0, field, a.1)).cmp(&rank(field.1.scalar, self.value(b.0, field, b.1)))
        });
        each.into_iter().find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    }

    /// Its places, in the order of the records that they hold.
    fn sorted(&self, fields: &[RecordField], data: &[impl AsRef<[u8]>]) -> Vec<usize> {
        let mut places: Vec<_> = (0..self.len()).collect();
        places.sort_by(|&a, &b| self.order(fields, (a, data), (b, data)));
        places
    }

    /// Moves the record at the first place of each pair to the second.
    fn rearrange(&self, arrays: &[&Array], data: &mut [Vec<u8>], moves: impl Iterator<Item = (usize, usize)> + Clone) {
        let bytes = |&(array, start): &ElementRef| (array, start..start + arrays[array].element_size());
        let sources = moves.clone().flat_map(|(from, _)| self.place(from)).map(bytes);
        let moved: Vec<u8> = sources.flat_map(|(array, range)| &data[array][range]).copied().collect();
        let mut rest = &moved[..];
        for (array, range) in moves.flat_map(|(_, to)| self.place(to)).map(bytes) {
            let element;
            (element, rest) = rest.split_at(range.len());
            data[array][range].copy_from_slice(element);
        }
    }

    /// Whether all runs have the same records in it.
    pub(crate) fn keeps_its_records(&self, arrays: &[Array], runs: &[Vec<Vec<u8>>]) -> bool {
        let Some((first, others)) = runs.split_first() else { return true };
        let fields = self.fields(arrays);
        let order = self.sorted(&fields, first);
        others.iter().all(|run| {
            let mut pairs = order.iter().zip(self.sorted(&fields, run));
            pairs.all(|(&a, b)| self.order(&fields, (a, first), (b, run)).is_eq())
        })
    }
}

/// Sorts the records of each set.
pub(crate) fn sort(sets: &[UnorderedSet], arrays: &[Array], mut data: Vec<Vec<u8>>) -> Vec<Vec<u8>> {
    let arrays: Vec<_> = arrays.iter().collect();
    for set in sets {
        let order = set.sorted(&set.fields(&arrays), &data);
        set.rearrange(&arrays, &mut data, order.iter().copied().zip(0..));
    }
    data
}

/// Moves each recorded record, and the errors that its sorted place is allowed, to where the other run has its partner.
/// Records without one are paired in order, so one wrong record is one difference. Gives the recorded arrays.
pub(crate) fn pair_up(sets: &[UnorderedSet], pairs: &[Pair], errors: &mut [Vec<u8>]) -> Vec<Vec<u8>> {
    let mut expected: Vec<_> = pairs.iter().map(|pair| pair.expected.to_vec()).collect();
    let (arrays, actual): (Vec<_>, Vec<_>) = pairs.iter().map(|pair| (pair.array, pair.actual)).unzip();
    errors.iter_mut().zip(&arrays).for_each(|(errors, array)| errors.resize(array.len, 0));
    for set in sets {
        let fields = set.fields(&arrays);
        let (order, replayed) = (set.sorted(&fields, &expected), set.sorted(&fields, &actual));
        let agree = |rank: usize, place: usize| {
            fields.iter().all(|&field| {
                let (array, slot) = set.slot(rank, field);
                let (expected, actual) = (set.value(order[rank], field, &expected), set.value(place, field, &actual));
                let (value, Pair { array: of, tolerance, .. }) = (Mismatch { slot, expected, actual }, pairs[array]);
                let allowed = Allowed::read(&errors[array], of, slot);
                expected == actual || value.check(of, tolerance, allowed).is_none_or(|it| it.passes)
            })
        };
        // Each is a rank among the recorded records, with the place of its partner.
        let (mut partners, mut lost, mut gained) = (Vec::new(), Vec::new(), Vec::new());
        let (mut ranks, mut places) = ((0..set.len()).peekable(), replayed.iter().copied().peekable());
        while let Some((&rank, &place)) = ranks.peek().zip(places.peek()) {
            if agree(rank, place) {
                partners.extend(ranks.next().zip(places.next()));
            } else if set.order(&fields, (order[rank], &expected), (place, &actual)).is_lt() {
                lost.extend(ranks.next());
            } else {
                gained.extend(places.next());
            }
        }
        partners.extend(lost.into_iter().chain(ranks).zip(gained.into_iter().chain(places)));
        set.rearrange(&arrays, &mut expected, partners.iter().map(|&(rank, place)| (order[rank], place)));
        set.rearrange(&arrays, errors, partners.iter().copied());
    }
    expected
}
