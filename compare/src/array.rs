//! Finds the scalars in some bytes of a memory object.

use crate::number::bits;
use crate::{BufferType, Tolerance};
use clreplay_source::Scalar;
use std::ops::Range;

/// Equal runs are skipped this many bytes at a time.
const STRIDE: usize = 256;

/// What some consecutive bytes of an object hold. An image's rows are packed.
#[derive(Clone, Debug)]
pub struct Array {
    /// The types of the object's values.
    pub buffer_type: BufferType,
    /// Where in the object the bytes start.
    pub offset: u64,
    /// How many there are.
    pub len: usize,
}

/// The place of one scalar.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ScalarSlot {
    /// From the start of the array.
    pub at: usize,
    pub scalar: Scalar,
}

impl ScalarSlot {
    pub fn get(self, bytes: &[u8]) -> u64 {
        bits(&bytes[self.at..self.end()])
    }

    pub fn set(self, bytes: &mut [u8], value: u64) {
        bytes[self.at..self.end()].copy_from_slice(&value.to_le_bytes()[..self.scalar.size()]);
    }

    pub fn end(self) -> usize {
        self.at + self.scalar.size()
    }
}

impl Array {
    /// The same, with the [type](Tolerance::effective_type) that the user's tolerance gives it.
    pub fn under(&self, tolerance: &Tolerance) -> Self {
        Self { buffer_type: tolerance.effective_type(&self.buffer_type).into_owned(), ..*self }
    }

    /// The scalar that holds a byte, or `None` for padding. What is here of one that an end cuts counts as bytes.
    pub(crate) fn slot(&self, at: usize) -> Option<ScalarSlot> {
        let place = self.buffer_type.place(self.offset.checked_add(at as u64)?)?;
        let whole =
            place.offset.checked_sub(self.offset).map(|at| ScalarSlot { at: at as usize, scalar: place.scalar });
        Some(whole.filter(|slot| slot.end() <= self.len).unwrap_or(ScalarSlot { at, scalar: Scalar::UChar }))
    }

    /// The scalars in these bytes, in order.
    pub(crate) fn slots(&self, bytes: std::ops::Range<usize>) -> impl Iterator<Item = ScalarSlot> {
        let mut from = bytes.start;
        std::iter::from_fn(move || {
            let slot = (from..bytes.end).find_map(|at| self.slot(at))?;
            from = slot.end();
            Some(slot)
        })
    }

    /// The scalars whose bits differ between two versions, in order.
    pub(crate) fn differing<'a>(&'a self, a: &'a [u8], b: &'a [u8]) -> impl Iterator<Item = ScalarSlot> + 'a {
        self.differing_within(a, b, 0..a.len().min(b.len()))
    }

    /// Those of them that differ within some bytes.
    pub(crate) fn differing_within<'a>(
        &'a self,
        a: &'a [u8],
        b: &'a [u8],
        Range { start: mut from, end }: Range<usize>,
    ) -> impl Iterator<Item = ScalarSlot> + 'a {
        std::iter::from_fn(move || {
            loop {
                let at = next_difference(a.get(from..end)?, b.get(from..end)?)? + from;
                let slot = self.slot(at);
                from = slot.map_or(at + 1, ScalarSlot::end);
                if slot.is_some() {
                    return slot;
                }
            }
        })
    }

    /// The start of the element that holds a byte, if all of it is here.
    pub(crate) fn element_at(&self, at: usize) -> Option<usize> {
        let within = self.offset.checked_add(at as u64)?.checked_sub(self.buffer_type.origin)?;
        let start = (at as u64).checked_sub(within % self.buffer_type.element.size())?;
        (start.checked_add(self.buffer_type.element.size())? <= self.len as u64).then_some(start as usize)
    }

    /// The size of an element, where [`Self::element_at`] has found one.
    pub(crate) fn element_size(&self) -> usize {
        self.buffer_type.element.size() as usize
    }

    /// Moves floats by up to 4 ULP, as the commonest built-in functions may. Those that equal their versions in `keep`
    /// stay, and so do short numbers, which may be counts, and extreme ones, which may be bits or sentinels.
    pub fn perturb(&self, bytes: &mut [u8], seed: u32, keep: Option<&[u8]>) {
        for slot in self.slots(0..self.len).filter(|slot| slot.scalar.is_float()) {
            let value = slot.get(bytes);
            let is_short = value.trailing_zeros() as usize >= 3 * slot.scalar.size();
            let is_moderate = (1e-30..1e30).contains(&crate::number::real(slot.scalar, value).abs());
            if is_moderate && !is_short && keep.is_none_or(|kept| slot.get(kept) != value) {
                let key = (u64::from(seed) << 32 | 0x9E37_79B9).wrapping_mul(0xD6E8_FEB8_6659_FD93) | 1;
                let offset = ((value ^ value >> 29 ^ key >> 17).wrapping_mul(key) >> 32) % 9;
                slot.set(bytes, (value + offset).wrapping_sub(4));
            }
        }
    }

    /// Puts back from `original` each scalar that is still as in `perturbed`.
    pub fn unperturb(&self, bytes: &mut [u8], original: &[u8], perturbed: &[u8]) {
        for slot in self.differing(original, perturbed) {
            if slot.get(bytes) == slot.get(perturbed) {
                slot.set(bytes, slot.get(original));
            }
        }
    }
}

fn next_difference(a: &[u8], b: &[u8]) -> Option<usize> {
    let in_stride = |a: &[u8], b: &[u8]| a.iter().zip(b).position(|(a, b)| a != b);
    // Where one value differs, the next is likely to.
    let near = in_stride(&a[..a.len().min(16)], b);
    near.or_else(|| {
        let (index, (a, b)) = a.chunks(STRIDE).zip(b.chunks(STRIDE)).enumerate().find(|(_, (a, b))| a != b)?;
        Some(index * STRIDE + in_stride(a, b)?)
    })
}
