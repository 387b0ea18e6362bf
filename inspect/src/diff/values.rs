//! Compares the values that two captures have in the same memory.

use super::call::Operand;
use super::normalize::DiffTrace;
use clreplay_compare::{Allowance, Array, BufferType, Comparison, Pair, Tolerance};
use clreplay_format::Damage;

/// Compares two operands as this type, by the static rule.
pub(super) fn compare(
    traces @ [of_a, of_b]: &[DiffTrace; 2],
    [a, b]: [&Operand; 2],
    buffer_type: &BufferType,
    tolerance: &Tolerance,
) -> Result<Comparison, Damage> {
    if a.data.hash == b.data.hash || a.data.len() != b.data.len() {
        return Ok(Comparison::Equal);
    }
    let (expected, mut actual) = (a.data.read(of_a.trace)?, b.data.read(of_b.trace)?);
    if let Some((before_a, before_b)) = a.before.as_ref().zip(b.before.as_ref()).filter(|(a, b)| a.hash != b.hash) {
        // A value that the command left unchanged in both captures is not one of its results.
        let size = buffer_type.element().uniform().map_or(4, |scalar| scalar.size());
        let (before_a, before_b) = (before_a.read(of_a.trace)?, before_b.read(of_b.trace)?);
        let befores = before_a.chunks(size).zip(before_b.chunks(size));
        for ((expected, actual), before) in expected.chunks(size).zip(actual.chunks_mut(size)).zip(befores) {
            if before == (expected, actual) {
                actual.copy_from_slice(expected);
            }
        }
    }
    if !of_a.allocations.is_empty() {
        equate_pointers(traces, &expected, &mut actual);
    }
    if expected == actual {
        return Ok(Comparison::Equal);
    }
    let ignored = a.unwritten_in_both(b);
    let array = &Array { buffer_type: buffer_type.clone(), offset: a.offset, len: expected.len() }.under(tolerance);
    let pair = Pair { array, expected: &expected, actual: &actual, ignored: &ignored, tolerance };
    let allowance = Allowance::estimated(array, &expected, "nothing is run on a device");
    let mut comparison = clreplay_compare::compare(pair, &allowance);
    if let (Comparison::Differs(difference), Some((index, name))) = (&mut comparison, &a.arg) {
        (difference.arg, difference.name) = (Some(*index), name.as_ref().map(|name| name.lossy().into()));
    }
    Ok(comparison)
}

/// Words that point equally far into allocations of one size are the same pointer.
fn equate_pointers([of_a, of_b]: &[DiffTrace; 2], expected: &[u8], actual: &mut [u8]) {
    let offset_and_size = |trace: &DiffTrace, word: [u8; 8]| {
        let address = u64::from_le_bytes(word);
        let (&start, &size) = trace.allocations.range(1..=address.max(1)).next_back()?;
        Some((address.checked_sub(start).filter(|offset| *offset <= size)?, size))
    };
    for (a, b) in expected.as_chunks().0.iter().zip(actual.as_chunks_mut().0) {
        if a != b && offset_and_size(of_a, *a).is_some_and(|place| offset_and_size(of_b, *b) == Some(place)) {
            *b = *a;
        }
    }
}
