//! Lists what a trace is missing, which keeps a verdict on it from being `same`.

use crate::reasons::{Gap, Note};
use crate::samples;
use clreplay_format::{Call, CallIndex, Contents, Damage, Limitation, Summary, Trace};

/// How the limitation begins that names the objects which a trimmed trace leaves out of the stray-write check.
pub const UNCHECKED: &str = "a stray write is not found in memory that trim left out";

/// A call was asked for that lies past the end of a trace of so many calls.
#[derive(Debug, thiserror::Error)]
#[error("there is no call {0}: the trace has {1}, numbered from 0; list them with `clreplay dump`")]
pub struct NoSuchCall(pub CallIndex, pub u64);

/// What keeps any verdict on the trace from being `same`.
///
/// Damage is known only once it has been read, so ask after reading the calls. The reasons are not escaped.
pub fn of(trace: &Trace) -> Vec<Note> {
    let summary = trace.summary();
    let notes = summary.limitations.iter().filter(|limitation| limitation.shapes_results).map(note);
    let lost = match trace.damage().filter(Damage::loses_records) {
        Some(damage) => Some(Gap::Damaged(damage)),
        None if summary.calls == 0 => Some(Gap::NoCalls),
        None if !trace.is_complete() => Some(Gap::CallsLost),
        None => summary.devices.is_empty().then_some(Gap::NoDevice),
    };
    notes.chain(lost.map(|gap| Note::new(None, gap))).collect()
}

/// What a verdict on a trimmed trace does not cover, although it may be `same`.
pub fn unchecked(trace: &Trace) -> impl Iterator<Item = Note> {
    trace.summary().limitations.iter().filter(|it| it.message.starts_with(UNCHECKED.as_bytes())).map(note)
}

fn note(limitation: &Limitation) -> Note {
    Note::new(limitation.call, Gap::Limitation(limitation.message.clone()))
}

/// Whether the trace ends while the call, or the launch that it enqueued, is under way.
pub fn is_unfinished(call: &Call, summary: &Summary) -> bool {
    let completed = call.completion().is_some();
    let is_awaited = || summary.origin.contents == Contents::Full || samples::inputs(call).next().is_some();
    call.outcome.is_none() || (call.is_launch() && call.succeeded() && !completed && is_awaited())
}
