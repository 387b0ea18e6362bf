//! Writes a trace that is made from the calls of another.

use super::call_reader::try_for_each_blob;
use super::selection::Selection;
use super::trace::Trace;
use super::writer::Writer;
use crate::{Blob, Call, CallIndex, Contents, Enter, Record, Return, Value};
use std::fs::File;
use std::io;

impl Writer {
    /// Begins a trace with the origin, processes and devices of another, and notes the `step` that makes it.
    pub fn derive(file: File, trace: &Trace, step: &str) -> io::Result<Self> {
        Self::derive_as(file, trace, step, trace.selection())
    }

    /// The same for calls whose launches, copies and fills all have snapshots. Those of a sampled trace make a `full` one.
    pub fn derive_from_samples(file: File, trace: &Trace, step: &str) -> io::Result<Self> {
        Self::derive_as(file, trace, step, Selection::default())
    }

    fn derive_as(file: File, trace: &Trace, step: &str, selection: Selection) -> io::Result<Self> {
        let (mut writer, summary) = (Self::new(file)?, trace.summary());
        let mut origin = summary.origin.clone();
        if trace.selection().is_sampled && !selection.is_sampled {
            origin.contents = Contents::Full;
        }
        origin.derivation.push(step.into());
        writer.record(&Record::Origin(origin))?;
        writer.select(Selection { first_launch: None, ..selection })?;
        summary.processes.iter().try_for_each(|process| writer.record(&Record::Process(process.process.clone())))?;
        summary.devices.iter().try_for_each(|device| writer.record(&Record::Device(device.clone())))?;
        Ok(writer)
    }

    /// Stores the bytes of another trace's blob. Blocks that are here already are not unpacked.
    pub fn copy_blob(&mut self, trace: &Trace, blob: &Blob) -> io::Result<Blob> {
        if matches!(blob, Blob::Inline(_)) || blob.len() <= Blob::MAX_INLINE as u64 {
            return self.blob(&trace.read(blob)?);
        }
        let (mut blocks, mut failure) = (Vec::new(), None);
        trace.for_each_block(blob, 0, blob.len() as usize, |frame, entry, _, _| {
            let stored = match self.known_block(entry.hash) {
                Some(known) => Ok(known),
                None => self.hashed_block(entry.hash, frame.bytes(&trace.mapped, entry)?),
            };
            failure = stored.map(|block| blocks.push(block)).err();
            Ok(failure.is_none())
        })?;
        failure.map_or_else(|| Ok(Blob::from_blocks(blob.len(), blocks)), Err)
    }

    /// Appends a call whose blobs are `trace`'s, as [`Self::call`] does.
    pub fn copy_call(&mut self, trace: &Trace, call: &Call) -> io::Result<CallIndex> {
        let mut call = call.clone();
        try_for_each_blob(&mut call, |blob, _| self.copy_blob(trace, blob).map(|copy| *blob = copy))?;
        self.call(&call)
    }

    /// Appends the entry, return and facts of a call whose blobs are this writer's, and gives its new number.
    ///
    /// While the calls' old numbers rise, each return and fact keeps its place among the entries, so that calls that
    /// overlapped still do. Any other call, such as a synthetic one, follows all that is known of those before it.
    pub fn call(&mut self, call: &Call) -> io::Result<CallIndex> {
        let rises = self.last_copied.replace(call.index) < Some(call.index);
        self.write_postponed(rises.then_some(call.index))?;

        let (mut args, mut outputs) = (call.args.clone(), Vec::new());
        for (at, (param, value)) in call.function.params.iter().zip(&mut args).enumerate() {
            if call.outcome.is_some() && param.role.is_output() && !matches!(value, Value::Null | Value::Present) {
                outputs.push((at as u8, std::mem::replace(value, Value::Present)));
            }
        }
        let Call { function, process, thread, time, .. } = *call;
        let kernel = call.kernel.clone();
        let index = self.enter(&Enter { function: function.id, process, thread, time, args, kernel })?;

        let returned = call.outcome.clone().map(|outcome| {
            let returned = Return { status: outcome.status, time: outcome.time, result: outcome.result, outputs };
            (outcome.before, Record::Return(index, returned))
        });
        let mut latest = CallIndex::default();
        let facts = call.facts.iter().map(|(before, fact)| {
            latest = latest.max(*before);
            (latest, Record::Fact(index, fact.clone()))
        });
        for (before, record) in returned.into_iter().chain(facts) {
            if before.0 <= call.index.0.saturating_add(1) {
                self.record(&record)?;
            } else {
                self.postponed.entry(before).or_default().push(record);
            }
        }
        Ok(index)
    }
}
