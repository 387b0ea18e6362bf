//! Finds the NaNs and infinities among the recorded values of some memory.

use clreplay_compare::{BufferType, Number};
use clreplay_format::{Blob, BlockId, Trace};
use clreplay_source::{Scalar, TypeLayout, TypeShape};
use rustc_hash::FxHashMap;
use std::ops::{ControlFlow, Range};

const BLOCK: u64 = Blob::BLOCK_SIZE as u64;

/// Beyond this many blocks, what is known of them is forgotten.
const MAX_KNOWN: usize = 1 << 20;

/// An array of values that hold floats, within an owner.
#[derive(Clone)]
pub(super) struct FloatArray {
    pub of: BufferType,
    pub bytes: Range<u64>,
    /// The types of float that an element holds.
    floats: Vec<Scalar>,
}

/// A NaN or an infinity.
#[derive(Clone, Copy)]
pub(super) struct NonFinite {
    /// Where it lies in its owner.
    pub offset: u64,
    pub value: f64,
}

/// Recorded bytes, with where in their owner they begin.
pub(super) type Placed<'a> = (&'a Blob, u64);

impl FloatArray {
    /// `None` if the type holds no floats.
    pub fn new(of: BufferType, bytes: Range<u64>) -> Option<Self> {
        let floats = [Scalar::Half, Scalar::Float, Scalar::Double].into_iter().filter(|it| holds(of.element(), *it));
        let floats: Vec<_> = floats.collect();
        (!floats.is_empty()).then_some(Self { of, bytes, floats })
    }

    /// The value at this offset of the owner, if it is a float of this type that is not finite.
    fn non_finite_at(&self, offset: u64, scalar: Scalar, bytes: &[u8]) -> Option<NonFinite> {
        let within = offset.checked_sub(self.bytes.start).filter(|_| offset < self.bytes.end)?;
        self.of.element().scalar_at(within).filter(|place| place.scalar == scalar && place.offset == within)?;
        // Small negative integers have the bits of NaNs, but not of those that arithmetic makes.
        let is_integer =
            self.of.holds_integers() && bytes.last() == Some(&0xFF) && bytes[0] | bytes[bytes.len() / 2 - 1] != 0;
        (!is_integer).then(|| NonFinite { offset, value: Number::real(scalar, bytes) })
    }
}

fn holds(layout: &TypeLayout, float: Scalar) -> bool {
    match (layout.uniform(), layout.shape()) {
        (Some(scalar), _) => scalar == float,
        (_, TypeShape::Array(element, _)) => holds(element, float),
        // The size bounds the search, which a type that is built from many copies of another would make endless.
        (_, TypeShape::Struct(fields)) => layout.size() <= BLOCK && fields.iter().any(|it| holds(&it.layout, float)),
        _ => false,
    }
}

/// Whether any of these floats has all the bits of its exponent set. It has no early exit, so that it is vectorised.
fn any_non_finite(bytes: &[u8], scalar: Scalar) -> bool {
    fn any<const N: usize>(bytes: &[u8], exponent: u16) -> bool {
        let top = |value: &[u8; N]| u16::from_le_bytes([value[N - 2], value[N - 1]]);
        bytes.as_chunks().0.iter().fold(false, |any, value| any | (top(value) & exponent == exponent))
    }
    match scalar {
        Scalar::Half => any::<2>(bytes, 0x7C00),
        Scalar::Float => any::<4>(bytes, 0x7F80),
        _ => any::<8>(bytes, 0x7FF0),
    }
}

/// Searches blobs, and reads a block again only if it may hold what is sought.
#[derive(Default)]
pub(super) struct Scanner {
    is_finite: FxHashMap<(BlockId, Scalar), bool>,
}

impl Scanner {
    /// Passes on the array's non-finite values in `data`, but for those that `earlier` holds at the same place.
    pub fn scan(
        &mut self,
        trace: &Trace,
        array: &FloatArray,
        (data, start): Placed,
        earlier: Option<&Blob>,
        mut take: impl FnMut(NonFinite) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        if self.is_finite.len() > MAX_KNOWN {
            self.is_finite.clear();
        }
        let (mut ids, mut earlier_ids) = (data.blocks(), earlier.into_iter().flat_map(Blob::blocks));
        for block in (0..data.len()).step_by(Blob::BLOCK_SIZE).map(|at| at..data.len().min(at + BLOCK)) {
            let (id, earlier_id, in_owner) = (ids.next(), earlier_ids.next(), start.saturating_add(block.start));
            let is_outside = in_owner >= array.bytes.end || in_owner.saturating_add(BLOCK) <= array.bytes.start;
            if is_outside || (id.is_some() && id == earlier_id) {
                continue;
            }
            for &scalar in &array.floats {
                let Some(bytes) = self.unless_finite(trace, data, block.clone(), id, scalar) else { continue };
                let old = earlier.and_then(|it| trace.read_part(it, block.clone()).ok()).unwrap_or_default();
                for (value, at) in bytes.chunks_exact(scalar.size()).zip((0..).step_by(scalar.size())) {
                    if any_non_finite(value, scalar) && old.get(at..at + value.len()) != Some(value) {
                        let found = array.non_finite_at(in_owner.saturating_add(at as u64), scalar, value);
                        found.map_or(ControlFlow::Continue(()), &mut take)?;
                    }
                }
            }
        }
        ControlFlow::Continue(())
    }

    /// The first of the array's non-finite values in `data` that passes the test.
    pub fn find(
        &mut self,
        trace: &Trace,
        array: &FloatArray,
        data: Placed,
        counts: impl Fn(NonFinite) -> bool,
    ) -> Option<NonFinite> {
        let mut found = None;
        _ = self.scan(trace, array, data, None, |value| {
            found = Some(value).filter(|value| counts(*value));
            if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        found
    }

    /// A block's bytes, unless all are finite as floats of this type.
    fn unless_finite(
        &mut self,
        trace: &Trace,
        data: &Blob,
        block: Range<u64>,
        id: Option<BlockId>,
        scalar: Scalar,
    ) -> Option<Vec<u8>> {
        if id.is_some_and(|id| self.is_finite.get(&(id, scalar)) == Some(&true)) {
            return None;
        }
        let bytes = trace.read_part(data, block).ok()?;
        let is_finite = !any_non_finite(&bytes, scalar);
        self.is_finite.extend(id.map(|id| ((id, scalar), is_finite)));
        (!is_finite).then_some(bytes)
    }
}

/// Whether a value of this type, as a kernel takes it by value, holds a NaN or an infinity.
pub(super) fn is_in_value(layout: &TypeLayout, bytes: &[u8]) -> bool {
    let places = (0..bytes.len() as u64).filter_map(|at| layout.scalar_at(at).filter(|place| place.offset == at));
    places.filter(|place| place.scalar.is_float()).any(|place| {
        let value = bytes[place.offset as usize..].get(..place.scalar.size());
        value.is_some_and(|value| any_non_finite(value, place.scalar))
    })
}
