//! Pairs up the elements of a list whose order an atomic counter decided.

use super::mismatch::{Mismatch, in_place};
use super::number::{bits, rank};
use super::{Compared, Subject};
use clreplay_source::Place;
use std::cmp::Ordering;

/// Larger elements are compared in place.
const LARGEST_ELEMENT: u64 = 1 << 16;

pub(super) struct Unmatched {
    /// Whether any element was paired with one from another place.
    pub reordered: bool,
    /// How the elements without an equal partner differ, once both lists are sorted.
    pub mismatches: Vec<Mismatch>,
}

/// `None` if the memory is not made of whole elements.
pub(super) fn unmatched(memory: &Compared, subject: &Subject) -> Option<Unmatched> {
    let size = Some(subject.element.size()).filter(|&size| size <= LARGEST_ELEMENT)?;
    // Integers sort first, since rounding cannot disturb their order.
    let mut fields: Vec<Place> = (0..size).filter_map(|offset| subject.element.scalar_at(offset)).collect();
    fields.dedup();
    fields.sort_by_key(|field| field.scalar.is_float());

    // An element that is equal in place is its own partner.
    let mut starts: Vec<u64> = Vec::new();
    for mismatch in in_place(memory, subject) {
        let start =
            subject.element_start(mismatch.offset).filter(|&start| memory.at(start, size as usize).is_some())?;
        starts.extend(Some(start).filter(|start| starts.last() != Some(start)));
    }
    let read = |bytes: &[u8], start: u64, field: &Place| {
        bits(&bytes[(start - memory.offset + field.offset) as usize..][..field.scalar.size()])
    };
    let order = |a: (&[u8], u64), b: (&[u8], u64)| {
        let key = |(bytes, start), field: &Place| rank(field.scalar, read(bytes, start, field));
        fields.iter().map(|field| key(a, field)).cmp(fields.iter().map(|field| key(b, field)))
    };
    let [expected, actual] = [memory.expected, memory.actual].map(|bytes| {
        let mut sorted = starts.clone();
        sorted.sort_by(|&a, &b| order((bytes, a), (bytes, b)));
        sorted
    });

    let (mut expected, mut actual) = (expected.into_iter().peekable(), actual.into_iter().peekable());
    let (mut lost, mut gained, mut reordered) = (Vec::new(), Vec::new(), false);
    while let Some((&a, &b)) = expected.peek().zip(actual.peek()) {
        match order((memory.expected, a), (memory.actual, b)) {
            Ordering::Less => lost.extend(expected.next()),
            Ordering::Greater => gained.extend(actual.next()),
            Ordering::Equal => reordered |= expected.next() != actual.next(),
        }
    }
    let mut mismatches = Vec::new();
    for (a, b) in lost.into_iter().chain(expected).zip(gained.into_iter().chain(actual)) {
        reordered |= a != b;
        let pair = |field: &Place| Mismatch {
            offset: b + field.offset,
            scalar: field.scalar,
            expected: read(memory.expected, a, field),
            actual: read(memory.actual, b, field),
        };
        mismatches.extend(fields.iter().map(pair).filter(|pair| pair.expected != pair.actual));
    }
    Some(Unmatched { reordered, mismatches })
}
