//! Writes the `EXPECT` statements that compare some memory with its recorded bytes.
//!
//! There is one for each part that holds values of its own type. They share one file of each kind.

use super::allowances::{RecordedValues, encoded_sets};
use super::file_contents::FileContents;
use super::{Error, Translator};
use clreplay_compare::{Allowance, Array, BufferType, Tolerance};
use clreplay_format::{Access, Blob, CallIndex, Ranges};
use clreplay_model::WrittenRange;
use clreplay_replay::RerunTarget;
use std::ops::Range;

/// More neighbouring parts than this, that must all keep their bits, are compared at once as plain bytes. Their types
/// would only serve to print a difference.
const MAX_EXACT_PARTS: usize = 4;

/// Which bytes a check compares with the recorded ones.
pub(super) enum CheckedBytes {
    /// Those in the object of this variable, which the current call wrote and so can be rerun for.
    Output(String),
    /// Those that were in the object of this variable already.
    Earlier(String),
    /// Those that the launches before a sample left in the object of this variable, and where they lie among its inputs.
    SampleInput(String, u64),
    /// Those that a sample left in the object of this variable.
    SampleOutput(String),
    /// Those that a read or a map left at this pointer, with any `struct rows`.
    Read(String, Option<String>),
}

/// How one part is compared.
struct Expectation {
    /// Where it lies in the recorded bytes.
    range: Range<u64>,
    /// The fields of its `struct expected` that name no file.
    fields: Vec<String>,
    allowance: Allowance,
}

impl Expectation {
    fn allows_errors(&self) -> bool {
        self.allowance.errors.iter().any(|byte| *byte != 0)
    }
}

fn join_exact_parts(parts: Vec<WrittenRange>, may_round: &dyn Fn(CallIndex) -> bool) -> Vec<WrittenRange> {
    let runs = parts.chunk_by(|a, b| !may_round(a.by) && !may_round(b.by));
    let joined = runs.flat_map(|run| match run {
        [first, .., last] if run.len() > MAX_EXACT_PARTS => {
            let (range, subject) = (first.range.start..last.range.end, BufferType::bytes().with_rounding(false));
            vec![WrittenRange { range, subject, ..first.clone() }]
        }
        _ => run.to_vec(),
    });
    joined.collect()
}

/// The errors that the parts allow in so many recorded bytes, if they allow any.
fn allowed_errors(all: &[Expectation], len: u64) -> Option<FileContents> {
    let mut errors = Vec::new();
    for part in all.iter().filter(|part| part.allows_errors()) {
        errors.resize(part.range.start as usize, 0);
        errors.extend_from_slice(&part.allowance.errors);
    }
    (!errors.is_empty()).then(|| {
        errors.resize(len as usize, 0);
        FileContents::Derived(errors)
    })
}

impl Translator<'_> {
    /// Compares each part of `data` as the values that were last written there. `may_round` says whether what a
    /// given call wrote may differ by rounding.
    pub(super) fn check(
        &mut self,
        index: CallIndex,
        access: &Access,
        data: &Blob,
        stem: &str,
        may_round: &dyn Fn(CallIndex) -> bool,
        checked: CheckedBytes,
    ) -> Result<(), Error> {
        let (unwritten, start) = (self.unwritten(access), access.layout.span().start);
        let mut all = Vec::new();
        for part in self.parts(access, data, may_round) {
            if unwritten[0].gaps(part.range.start - start..part.range.end - start).next().is_some() {
                let tolerance = if may_round(part.by) { self.settings.tolerance } else { Tolerance::EXACT };
                all.push(self.expectation(index, access, data, part, tolerance, &checked)?);
            }
        }
        if all.is_empty() {
            return Ok(());
        }
        let is_masked = |part: &Expectation| unwritten.iter().any(|bytes| bytes.overlaps(part.range.clone()));
        let mut file = |extension, contents| self.files.data(stem, extension, Some((access.owner, start)), contents);
        let recorded = file("bin", FileContents::whole(data))?;
        let allowed = allowed_errors(&all, data.len()).map(|errors| file("allowed", errors)).transpose()?;
        let mask = all.iter().any(is_masked).then(|| file("mask", FileContents::Mask(data.len(), unwritten.clone())));
        let mask = mask.transpose()?;
        let opening = match &checked {
            CheckedBytes::Output(name)
            | CheckedBytes::Earlier(name)
            | CheckedBytes::SampleInput(name, _)
            | CheckedBytes::SampleOutput(name) => format!("EXPECT({name}"),
            CheckedBytes::Read(pointer, _) => format!("EXPECT_READ({pointer}"),
        };
        for part in &all {
            let mut fields = vec![opening.clone(), format!(".file = {recorded}")];
            if part.range != (0..data.len()) {
                fields.push(format!(".from = {}, .size = {}", part.range.start, part.range.end - part.range.start));
            }
            fields.extend_from_slice(&part.fields);
            let sets =
                encoded_sets(&part.allowance).map(|sets| file("sets", FileContents::Derived(sets))).transpose()?;
            let files = [
                ("allowed", allowed.as_ref().filter(|_| part.allows_errors())),
                ("sets", sets.as_ref()),
                ("mask", mask.as_ref().filter(|_| is_masked(part))),
            ];
            fields.extend(files.into_iter().filter_map(|(field, name)| Some(format!(".{field} = {}", name?))));
            self.listing.add(&format!("{});", fields.join(", ")));
            self.listing.checks += 1;
        }
        Ok(())
    }

    /// The bytes of an access that nothing wrote, and those that nothing may have written, counted along its rows.
    fn unwritten(&self, access: &Access) -> [Ranges; 2] {
        let Some(memory) = self.state.memory(access.owner) else { return Default::default() };
        let [untouched, unconfirmed] = [&memory.untouched, &memory.unconfirmed].map(|mask| access.layout.pack(mask));
        // A launch that follows stored pointers writes memory which none of its arguments names.
        let untouched = if memory.address().is_some() { Ranges::default() } else { untouched };
        if self.is_full { [unconfirmed, Ranges::default()] } else { [untouched, unconfirmed] }
    }

    /// The parts of an access that are each compared as one type, in order.
    fn parts(&self, access: &Access, data: &Blob, may_round: &dyn Fn(CallIndex) -> bool) -> Vec<WrittenRange> {
        let (Some(memory), span) = (self.state.memory(access.object), access.layout.span()) else { return Vec::new() };
        let parts = self.lineage.parts(access.owner, span.clone().into(), memory);
        if memory.image().is_none() && access.layout.is_packed() {
            return join_exact_parts(parts, may_round);
        }
        let latest = parts.into_iter().max_by_key(|part| may_round(part.by));
        Vec::from_iter(latest.map(|part| WrittenRange { range: span.start..span.start + data.len(), ..part }))
    }

    fn expectation(
        &mut self,
        index: CallIndex,
        access: &Access,
        data: &Blob,
        part: WrittenRange,
        tolerance: Tolerance,
        checked: &CheckedBytes,
    ) -> Result<Expectation, Error> {
        let start = access.layout.span().start;
        let range = part.range.start - start..part.range.end - start;
        let rows = if let CheckedBytes::Read(_, rows) = checked { Some(rows) } else { None };
        let buffer_type = tolerance.effective_type(&part.subject).into_owned().starting_at(0);
        let phase = |size: u64| (i128::from(part.range.start) - i128::from(part.origin)).rem_euclid(size.into()) as u64;
        let (type_name, element_size) = self.types.define(&buffer_type, &tolerance).unzip();
        let numbers = [
            ("offset", part.range.start),
            ("skip", rows.map_or(0, |_| range.start)),
            ("phase", element_size.map_or(0, phase)),
        ];
        let numbers = numbers.iter().filter(|it| it.1 > 0).map(|(name, number)| format!(".{name} = {number}"));
        let mut fields: Vec<_> = numbers.collect();
        fields.extend(type_name.map(|name| format!(".type = &{name}")));
        fields.extend(rows.into_iter().flatten().map(|rows| format!(".rows = {rows}")));
        let target = match (self.is_full, checked) {
            (true, CheckedBytes::Output(_)) | (_, CheckedBytes::SampleOutput(_)) => {
                Ok(RerunTarget::Memory(index, vec![(access.owner, part.range.clone())]))
            }
            (true, _) => Err("the commands that wrote the values ran at the same time"),
            (false, CheckedBytes::Read(..) | CheckedBytes::SampleInput(..)) => {
                Ok(RerunTarget::ReadBack { call: index, exact_reads: 0 })
            }
            (false, _) => Err("the app reads the values from shared memory, with no OpenCL call"),
        };
        let size = buffer_type.element().size();
        let array = Array { offset: phase(size), len: (range.end - range.start) as usize, buffer_type };
        let start_in_rerun = if let CheckedBytes::SampleInput(_, start) = checked { *start } else { 0 };
        let values = RecordedValues { array, data, range: range.clone(), start_in_rerun, target, tolerance };
        let mut allowance = self.allowance(index, values)?;
        // The program can sort only whole elements.
        allowance.sets.retain(|_| element_size.unwrap_or(1) == size);
        Ok(Expectation { range, fields, allowance })
    }
}
