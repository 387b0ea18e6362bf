//! What a trace lacks.

use clreplay_format::{CallIndex, Damage, Trace};
use clreplay_replay::Note;

/// A call was asked for that lies past the end of a trace of so many calls.
#[derive(Debug, thiserror::Error)]
#[error("there is no call {0}: the trace has {1}, numbered from 0; list them with `clreplay dump`")]
pub struct NoSuchCall(pub CallIndex, pub u64);

/// What keeps any verdict on the trace from being `same`.
///
/// Damage is known only once it has been read, so ask after reading the calls. The reasons are not escaped.
pub(crate) fn of(trace: &Trace) -> Vec<Note> {
    let summary = trace.summary();
    let limitations = summary.limitations.iter().filter(|limitation| limitation.shapes_results);
    let notes = limitations.map(|it| Note { call: it.call, reason: it.message.lossy().into() });
    let lost = match trace.damage().filter(Damage::loses_records) {
        Some(damage) => Some(damage.to_string()),
        None if summary.calls == 0 => Some("the trace holds no call".into()),
        None if !trace.is_complete() => Some("the trace lacks calls that the app made".into()),
        None => summary.devices.is_empty().then(|| "the app never got an OpenCL device, so nothing ran".into()),
    };
    notes.chain(lost.map(|reason| Note { call: None, reason })).collect()
}

/// What a verdict on a trimmed trace does not cover, although it may be `same`. The reasons are not escaped.
pub(crate) fn unchecked(trace: &Trace) -> impl Iterator<Item = Note> {
    let limitations = trace.summary().limitations.iter();
    let unchecked = limitations.filter(|it| it.message.starts_with(crate::trim::UNCHECKED.as_bytes()));
    unchecked.map(|it| Note { call: it.call, reason: it.message.lossy().into() })
}
