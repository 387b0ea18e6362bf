//! Replaces the app's data in a bundle's trace with made-up values, as far as the failure survives that.

use super::names::PrivateNames;
use super::survival::FailureTest;
use crate::copy;
use crate::export::never_written;
use crate::report::Error;
use clreplay_compare::BufferType;
use clreplay_format::{Blob, Call, Damage, Fact, Kind, Moment, ObjectId, Trace};
use clreplay_model::{Cursor, KernelCache};
use clreplay_source::{Scalar, TypeLayout};
use memchr::memmem;
use std::collections::{BTreeMap, BTreeSet};

/// How many objects are tried one by one, if they cannot all be replaced at once.
const MAX_TRIED: usize = 8;
/// A shorter run of printable bytes is more likely a number than a text.
const MIN_TEXT_LENGTH: usize = 6;
const MAX_PATH_LENGTH: usize = 4096;

/// A trace, with how much of the app's data is left in it.
pub(super) struct ReplacedData {
    pub trace: Trace,
    /// The bytes of inputs that are made up, and of those that are still the app's.
    pub replaced: u64,
    pub remaining: u64,
    /// Whether text was overwritten in inputs whose results could not be computed again.
    pub may_be_stale: bool,
}

/// The bytes that a fact brings into the trace from outside, with their object and their offset in it.
fn input(object: ObjectId, fact: &mut Fact) -> Option<(ObjectId, u64, &mut Blob)> {
    match fact {
        Fact::Upload(blob) => Some((object, 0, blob)),
        Fact::Snapshot(it) if matches!(it.moment, Moment::Given | Moment::Effect) => {
            Some((it.object, it.offset, &mut it.data))
        }
        _ => None,
    }
}

/// The object that a call's upload goes to.
fn destination(call: &Call) -> ObjectId {
    let allocation = || call.uses().find(|(kind, _)| *kind == Some(Kind::Allocation)).map(|(_, id)| id);
    call.handle(Kind::Mem).or(call.result()).or_else(allocation).unwrap_or_default()
}

struct Inputs<'a> {
    trace: &'a Trace,
    names: &'a PrivateNames,
    /// How many bytes come into each object, other than zeros.
    sizes: BTreeMap<ObjectId, u64>,
    /// What the kernels take each object's elements for.
    types: BTreeMap<ObjectId, TypeLayout>,
}

/// `test` is absent if the failure cannot be tried here.
pub(super) fn replaced(trace: &Trace, names: &PrivateNames, test: Option<&FailureTest>) -> Result<ReplacedData, Error> {
    let inputs = Inputs::of(trace, names)?;
    let all: BTreeSet<_> = inputs.sizes.keys().copied().collect();
    let result = |trace, objects: &BTreeSet<ObjectId>, may_be_stale| {
        let replaced = objects.iter().map(|object| inputs.sizes[object]).sum();
        ReplacedData { trace, replaced, remaining: inputs.sizes.values().sum::<u64>() - replaced, may_be_stale }
    };
    let attempt = |objects: &BTreeSet<ObjectId>, hides_text| match test.filter(|_| !all.is_empty()) {
        Some(test) => test.still_fails(inputs.with_made_up(objects, hides_text)?),
        None => Ok(None),
    };
    let mut best = attempt(&all, true)?.map(|trace| (trace, all.clone()));
    for hides_text in [true, false] {
        if best.is_some() {
            break;
        }
        let Some(mut found) = attempt(&BTreeSet::new(), hides_text)?.map(|it| (it, BTreeSet::new())) else { continue };
        for object in all.iter().filter(|_| all.len() > 1).take(MAX_TRIED) {
            let more = found.1.iter().chain([object]).copied().collect();
            found = attempt(&more, hides_text)?.map_or(found, |trace| (trace, more));
        }
        best = Some(found);
    }
    Ok(match best {
        Some((trace, objects)) => result(overwritten(&trace, names, false)?.0, &objects, false),
        None => {
            let (trace, has_changed) = overwritten(trace, names, true)?;
            result(trace, &BTreeSet::new(), has_changed)
        }
    })
}

impl<'a> Inputs<'a> {
    fn of(trace: &'a Trace, names: &'a PrivateNames) -> Result<Self, Damage> {
        let (mut sizes, mut types) = (BTreeMap::new(), BTreeMap::new());
        let (mut cursor, mut kernels) = (Cursor::recorded(trace), KernelCache::recorded(trace));
        while let Some(Ok(call)) = cursor.next() {
            let (state, object) = (cursor.state(), destination(&call));
            for (object, _, blob) in call.facts.clone().iter_mut().filter_map(|(_, fact)| input(object, fact)) {
                if trace.read(blob)?.iter().any(|byte| *byte != 0) {
                    *sizes.entry(object).or_default() += blob.len();
                }
            }
            let Some(kernel) = state.kernel_of(&call).filter(|_| call.is_launch()) else { continue };
            let kernel = kernels.of(kernel);
            for (access, arg) in state.accesses(&call).iter().filter_map(|access| Some((access, access.arg?))) {
                let image = state.memory(access.object).and_then(|memory| memory.image());
                let buffer_type = BufferType::argument(kernel.as_deref(), arg as usize, image.as_ref());
                types.entry(access.owner).or_insert_with(|| buffer_type.element().clone());
            }
        }
        Ok(Self { trace, names, sizes, types })
    }

    /// The calls with made-up inputs for these objects, no names in the others, and none of their recorded results.
    fn with_made_up(&self, objects: &BTreeSet<ObjectId>, hides_text: bool) -> Result<Trace, Error> {
        let made_up = copy::changed(self.trace, self.trace.summary(), |call| {
            let (destination, unwritten) = (destination(call), never_written(call));
            call.facts.retain(|(_, fact)| match fact {
                Fact::Snapshot(snapshot) => matches!(snapshot.moment, Moment::Given | Moment::Effect),
                fact => !matches!(fact, Fact::Download(_)),
            });
            for (object, offset, blob) in call.facts.iter_mut().filter_map(|(_, fact)| input(destination, fact)) {
                let mut bytes = self.trace.read(blob)?;
                if objects.contains(&object) {
                    make_up(&mut bytes, offset, self.types.get(&object), object.0);
                    let unwritten = unwritten
                        .get(&object)
                        .into_iter()
                        .flat_map(|it| it.within(offset..offset.saturating_add(blob.len())));
                    unwritten.for_each(|it| bytes[(it.start - offset) as usize..(it.end - offset) as usize].fill(0));
                } else {
                    overwrite(&mut bytes, self.names, hides_text);
                }
                *blob = Blob::Inline(bytes);
            }
            Ok(())
        })?;
        Ok(made_up)
    }
}

/// Fills bytes with small values of their type, which are safe as indexes and as counts, and exact as floats.
fn make_up(bytes: &mut [u8], offset: u64, element: Option<&TypeLayout>, seed: u64) {
    bytes.fill(0);
    let mut at = 0;
    while at < bytes.len() {
        let place = offset.wrapping_add(at as u64);
        let scalar =
            element.map_or(Some(Scalar::UInt), |it| Some(it.scalar_at(place).filter(|it| it.offset == place)?.scalar));
        let number = ((place ^ seed << 40).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 58) + 1;
        let bits = match scalar {
            Some(Scalar::Half) => 0x3800 + 0x40 * number,
            Some(Scalar::Float) => (number as f32 / 16.0).to_bits().into(),
            Some(Scalar::Double) => (number as f64 / 16.0).to_bits(),
            Some(Scalar::Char | Scalar::UChar) => number,
            Some(_) => number % 16,
            None => 0,
        };
        let size = scalar.map_or(1, Scalar::size).min(bytes.len() - at);
        bytes[at..at + size].copy_from_slice(&bits.to_le_bytes()[..size]);
        at += size;
    }
}

/// Overwrites the names and, with `hides_text`, whatever looks like a C string: it may hold names that are not known.
pub(super) fn overwrite(bytes: &mut [u8], names: &PrivateNames, hides_text: bool) {
    names.overwrite_in_data(bytes);
    let is_text = |run: &&mut [u8]| {
        // A Windows path may be in any code page.
        let is_path = || memmem::find(run, br":\").is_some() && !run.iter().any(u8::is_ascii_control);
        let Ok(text) = std::str::from_utf8(run) else { return run.len() <= MAX_PATH_LENGTH && is_path() };
        let letters: BTreeSet<_> = text.chars().take(64).filter(|c| c.is_alphabetic()).collect();
        letters.len() >= 4 && text.chars().all(|c| !c.is_control() || c.is_ascii_whitespace())
    };
    let runs = bytes.split_mut(|byte| *byte == 0).filter(|run| hides_text && run.len() >= MIN_TEXT_LENGTH);
    runs.filter(is_text).for_each(|run| run.fill(b'x'));
    if hides_text {
        overwrite_wide_paths(bytes);
    }
}

/// Overwrites each path in UTF-16 that has a drive, from there to its end.
fn overwrite_wide_paths(bytes: &mut [u8]) {
    let has_drive = |colon: &usize| matches!(bytes[..*colon], [.., letter, 0] if letter.is_ascii_alphabetic());
    for colon in Vec::from_iter(memmem::find_iter(bytes, b":\0\\\0").filter(has_drive)) {
        let units = bytes[colon..].chunks_exact_mut(2).take(MAX_PATH_LENGTH);
        units.take_while(|unit| !matches!(unit, [..b' ', 0])).for_each(|unit| unit.copy_from_slice(b"x\0"));
    }
}

/// The trace with that done to all of its memory, and whether any byte changed.
fn overwritten(trace: &Trace, names: &PrivateNames, hides_text: bool) -> Result<(Trace, bool), Error> {
    let mut has_changed = false;
    let copied = copy::changed(trace, trace.summary(), |call| {
        clreplay_format::try_for_each_blob(call, |blob, is_program| {
            if !is_program {
                let recorded = trace.read(blob)?;
                let mut bytes = recorded.clone();
                overwrite(&mut bytes, names, hides_text);
                has_changed |= bytes != recorded;
                *blob = Blob::Inline(bytes);
            }
            Ok(())
        })
    })?;
    Ok((copied, has_changed))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_paths_go_in_any_encoding_and_numbers_stay() {
        let overwritten = |bytes: &[u8]| {
            let mut bytes = bytes.to_vec();
            overwrite(&mut bytes, &PrivateNames::default(), true);
            bytes
        };
        let wide = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
        assert_eq!(overwritten(b"\x01\0C:\\M\xFCller\\a\0\x02"), b"\x01\0xxxxxxxxxxx\0\x02");
        assert_eq!(overwritten(&wide("C:\\Иван\\a\0\u{7}")), wide("Cxxxxxxxx\0\u{7}"));
        let numbers = b"\xF0\xF1:\\\x03\xF4\xF5\0\x01\0:\0\\\0\x09\0";
        assert_eq!(overwritten(numbers), numbers);
    }
}
