//! Compares values, under an allowance that is measured when their bits differ.

use crate::pass::{Pass, imported_outputs, samples, suppressing::AppliedEntry};
use crate::{Event, RerunTarget};
use clreplay_compare::{Allowance, Array, Comparison, Difference, Measured, Pair, Rerun, Tolerance, Unmeasured};
use clreplay_compare::{Variation, compare, measure};
use clreplay_format::{Access, Call, CallIndex, Layout, Memory, ObjectId, Ranges};
use clreplay_model::{Reason, phase};
use std::borrow::Cow;
use std::ops::Range;

/// The expected and the actual bytes of a range of an owner.
#[derive(Clone, Copy)]
pub(super) struct ComparedBytes<'a> {
    pub owner: ObjectId,
    /// Where they start in the owner.
    pub start: u64,
    pub expected: &'a [u8],
    pub actual: &'a [u8],
    pub tolerance: Tolerance,
}

/// A part of those that one command wrote, and so has one type.
#[derive(Clone)]
pub(super) struct TypedPart<'a> {
    pub bytes: ComparedBytes<'a>,
    pub written_by: CallIndex,
    /// The kernel's argument under which it is shown.
    pub arg: Option<u32>,
    pub array: Array,
    pub ignored: Ranges,
}

/// Differences, each with the owner that it is in.
pub(super) type Differences = Vec<(ObjectId, Difference)>;

/// How the current command can be run again with noise.
#[derive(Clone, Copy)]
pub(super) enum RerunMethod<'a> {
    /// By itself, from its recorded inputs.
    Isolated,
    /// After all the calls before it. It reads back these bytes, and so many reads at the start were exact.
    FromStart(&'a Layout, u64),
    /// Likewise, for what it leaves in [imported memory](imported_outputs).
    ImportsFromStart(u64),
    /// It cannot, for this reason.
    Impossible(&'static str),
}

/// Between isolated commands, only what concurrent commands wrote can differ by rounding.
pub(super) const CONCURRENT: RerunMethod = RerunMethod::Impossible("concurrent commands wrote the values");

/// Packed rows, laid out as they lie in their object, with zeros between them.
pub(super) fn unpack_rows<'a>(packed: &'a [u8], layout: &Layout) -> Cow<'a, [u8]> {
    if layout.is_packed() {
        return packed.into();
    }
    let span = layout.span();
    let mut bytes = vec![0; (span.end - span.start) as usize];
    for (at, row) in layout.rows_in_slice(span.start) {
        bytes[row.clone()].copy_from_slice(&packed[at as usize..][..row.len()]);
    }
    bytes.into()
}

impl<'a> ComparedBytes<'a> {
    /// Where a range of the owner lies in `expected` and `actual`.
    pub fn indexes(&self, range: &Range<u64>) -> Range<usize> {
        (range.start - self.start) as usize..(range.end - self.start) as usize
    }

    /// Cuts some `ranges` of the owner by their last writers. Indexes count from the start of `object`.
    pub fn parts(self, pass: &Pass, ranges: Ranges, ignored: &Ranges, object: &Memory) -> Vec<TypedPart<'a>> {
        let base = object.range.start;
        let from_base = |part: Range<u64>| part.start.saturating_sub(base)..part.end.saturating_sub(base);
        let parts = pass.lineage.parts(self.owner, ranges, object).into_iter().map(|write| {
            let (phase, start) = (phase(write.origin, base, &write.subject), write.range.start);
            let (expected, actual) =
                (&self.expected[self.indexes(&write.range)], &self.actual[self.indexes(&write.range)]);
            let (buffer_type, offset) = (write.subject.starting_at(phase), start.saturating_sub(base));
            let array = Array { buffer_type, offset, len: expected.len() };
            let ignored = ignored.within(write.range).map(from_base).collect();
            let bytes = Self { start, expected, actual, ..self };
            TypedPart { bytes, written_by: write.by, arg: None, array, ignored }
        });
        parts.collect()
    }
}

impl TypedPart<'_> {
    fn range(&self) -> Range<u64> {
        self.bytes.start..self.bytes.start + self.array.len as u64
    }

    fn pair(&self) -> Pair<'_> {
        let Self { array, bytes: ComparedBytes { expected, actual, tolerance, .. }, ignored, .. } = self;
        Pair { array, expected, actual, ignored, tolerance }
    }

    /// Whether a kernel computed the values, and the user's tolerance does not say how far they may differ.
    fn is_measurable(&self) -> bool {
        self.array.buffer_type.is_computed() && !self.bytes.tolerance.decides(&self.array.buffer_type)
    }

    /// Whether a value that counts has other bits.
    fn differs(&self) -> bool {
        self.pair().differs()
    }

    fn estimated(&self, why: &str) -> Allowance {
        let ComparedBytes { expected, tolerance, .. } = &self.bytes;
        if tolerance.exact {
            Allowance::default()
        } else {
            Allowance::estimated(&self.array.under(tolerance), expected, why)
        }
    }
}

/// The differences that are larger than is allowed. It sends notes on the others.
pub(super) fn compare_parts(pass: &mut Pass, call: &Call, parts: Vec<TypedPart>, method: RerunMethod) -> Differences {
    let (mut plain, mut results) = (Vec::new(), Vec::new());
    for part in parts {
        match pass.applied.of(part.bytes.owner, part.written_by, &part.range()).filter(|_| part.differs()).cloned() {
            Some(applied) => results.push((compare_under_entry(pass, call, &part, &applied, method), part)),
            None => plain.push(part),
        }
    }
    results.extend(comparisons(pass, call, &plain, method).into_iter().zip(plain));
    let each = results.into_iter().map(|(it, part)| Some((part.bytes.owner, unexcused(pass, call, part.arg, it)?)));
    each.flatten().collect()
}

/// Compares a part as an entry of the suppressions says, and marks the entry as used if the part needs it. An entry that
/// has been needed once is taken to be needed again, since showing that takes many reruns.
fn compare_under_entry(
    pass: &mut Pass,
    call: &Call,
    part: &TypedPart,
    applied: &AppliedEntry,
    method: RerunMethod,
) -> Comparison {
    let (entry, compare) = (applied.entry, |part| comparisons(pass, call, &[part], method).remove(0));
    if !entry.ignore {
        let array = Array { buffer_type: entry.buffer_type(&part.array.buffer_type).into_owned(), ..part.array };
        let bytes = ComparedBytes { tolerance: entry.tolerance.unwrap_or(part.bytes.tolerance), ..part.bytes };
        if let own @ Comparison::Differs(_) = compare(TypedPart { array, bytes, ..part.clone() }) {
            return own;
        }
    }
    let usual = (!pass.applied.was_used(applied)).then(|| compare(part.clone()));
    usual.filter(|usual| !matches!(usual, Comparison::Differs(_))).unwrap_or_else(|| {
        pass.applied.mark_used(applied);
        Comparison::Equal
    })
}

/// Compares each part. One series of reruns measures the allowances of all that need one.
fn comparisons(pass: &Pass, call: &Call, parts: &[TypedPart], method: RerunMethod) -> Vec<Comparison> {
    let differs = |it: &TypedPart| it.bytes.expected != it.bytes.actual && !it.bytes.tolerance.exact && it.differs();
    let parts: Vec<_> = parts.iter().map(|part| (part, differs(part))).collect();
    // A list that came out the same may still have to be paired with one that did not.
    let has_order = parts.iter().any(|(part, differs)| *differs && part.array.buffer_type.depends_on_order());
    let is_measured = |(part, differs): (&TypedPart, bool)| {
        part.is_measurable() && (differs || (has_order && part.array.buffer_type.depends_on_order()))
    };
    let chosen: Vec<_> = parts.iter().filter(|it| is_measured(**it)).map(|it| it.0).collect();
    let measured = match method {
        _ if chosen.is_empty() => Ok(Vec::new()),
        _ if !pass.is_reporting() => Err(String::new()),
        RerunMethod::Impossible(why) => Err(why.into()),
        _ => {
            let pairs: Vec<_> = chosen.iter().map(|part| part.pair()).collect();
            measure(Measured::Pairs(&pairs), &mut |variation| rerun(pass, call, &chosen, method, variation))
        }
    };
    let mut measured = measured.map(Vec::into_iter);
    let comparison = |(part, differs): (&TypedPart, bool)| {
        let allowance = match (&mut measured, is_measured((part, differs))) {
            (Ok(measured), true) => measured.next().unwrap_or_default(),
            (Err(why), true) => part.estimated(why),
            _ if differs => part.estimated("no kernel wrote the values"),
            _ => Allowance::default(),
        };
        compare(part.pair(), &allowance)
    };
    parts.into_iter().map(comparison).collect()
}

/// What a rerun leaves in the place of each part.
fn rerun(
    pass: &Pass,
    call: &Call,
    parts: &[&TypedPart],
    method: RerunMethod,
    variation: Variation,
) -> Result<Rerun, Unmeasured> {
    if let RerunMethod::ImportsFromStart(exact_reads) = method {
        let Rerun { arrays, basis } =
            pass.sink.rerun(RerunTarget::ReadBack { call: call.index, exact_reads }, variation)?;
        let own =
            |part: &&TypedPart| imported_outputs::find(pass, call, arrays.first()?, part.bytes.owner, part.range());
        return Ok(Rerun { arrays: parts.iter().filter_map(own).map(<[u8]>::to_vec).collect(), basis });
    }
    let RerunMethod::FromStart(layout, exact_reads) = method else {
        let places = parts.iter().map(|part| (part.bytes.owner, part.range()));
        return pass.sink.rerun(RerunTarget::Memory(call.index, places.collect()), variation);
    };
    let Rerun { arrays, basis } =
        pass.sink.rerun(RerunTarget::ReadBack { call: call.index, exact_reads }, variation)?;
    let packed = arrays.first().zip(parts.first());
    let packed = packed.map(|(all, part)| samples::part_read(call, part.bytes.owner, layout.span().start, all));
    let packed = packed.filter(|packed| packed.len() as u64 == layout.size());
    let (bytes, start) = (packed.map(|packed| unpack_rows(packed, layout)), layout.span().start);
    let own = |part: &&TypedPart| bytes.as_ref()?.get((part.bytes.start - start) as usize..)?.get(..part.array.len);
    Ok(Rerun { arrays: parts.iter().filter_map(own).map(<[u8]>::to_vec).collect(), basis })
}

/// The difference, if it is larger than is allowed. Otherwise it sends notes that say why the values may differ.
pub(super) fn unexcused(pass: &mut Pass, call: &Call, arg: Option<u32>, comparison: Comparison) -> Option<Difference> {
    match comparison {
        Comparison::Equal => {}
        Comparison::Differs(difference) => {
            let name = pass.argument_name(call, arg).map(|name| name.lossy().into_owned());
            return Some(Difference { arg, name, ..*difference });
        }
        Comparison::Excused(excuse) => {
            let name = pass.argument_name(call, arg);
            let about = |inference| Reason::from(inference).about_argument(call.kernel.as_ref(), name.as_ref());
            excuse.inferences.iter().for_each(|it| pass.note(Event::Excused, about(it.clone())));
            excuse.unstable_note().into_iter().for_each(|it| pass.note(Event::Unstable, about(it)));
            if excuse.rounding && pass.is_reporting() {
                pass.sink.send(Event::Rounded(call.index));
            }
        }
    }
    None
}

/// The bytes of one transfer, laid out as they lie in their owner.
#[derive(Clone, Copy)]
pub(super) struct ComparedTransfer<'a> {
    pub call: &'a Call,
    pub access: &'a Access,
    pub bytes: ComparedBytes<'a>,
    pub method: RerunMethod<'a>,
}

impl<'a> ComparedTransfer<'a> {
    /// `sides` are the expected and the actual bytes.
    pub fn new(call: &'a Call, access: &'a Access, sides: [&'a [u8]; 2], tolerance: Tolerance) -> Self {
        let (owner, start, [expected, actual]) = (access.owner, access.layout.span().start, sides);
        Self { call, access, bytes: ComparedBytes { owner, start, expected, actual, tolerance }, method: CONCURRENT }
    }

    /// The same transfer, with the bytes of another run.
    pub fn with_actual(self, actual: &'a [u8]) -> Self {
        Self { bytes: ComparedBytes { actual, ..self.bytes }, ..self }
    }

    pub fn differences(&self, pass: &mut Pass, ignored: &Ranges) -> Vec<Difference> {
        let actual = &self.actual_with_recorded_pointers(pass);
        let parts = self.with_actual(actual).parts(pass, ignored);
        compare_parts(pass, self.call, parts, self.method).into_iter().map(|(_, difference)| difference).collect()
    }

    /// Whether a value that counts has other bits. Unlike [`Self::differences`], this measures nothing.
    pub fn has_other_bits(&self, pass: &Pass, ignored: &Ranges) -> bool {
        let actual = &self.actual_with_recorded_pointers(pass);
        self.with_actual(actual).parts(pass, ignored).iter().any(TypedPart::differs)
    }

    fn actual_with_recorded_pointers(&self, pass: &Pass) -> Cow<'a, [u8]> {
        let ComparedBytes { owner, start, expected, actual, .. } = self.bytes;
        pass.player.fix_stale_pointers(owner, start, expected, actual)
    }

    fn parts(self, pass: &Pass, ignored: &Ranges) -> Vec<TypedPart<'a>> {
        let Some(object) = pass.state().memory(self.access.object) else { return Vec::new() };
        self.bytes.parts(pass, self.access.layout.span().into(), ignored, object)
    }
}
