//! What a trace lacks that keeps any verdict on it from being `same`.

use clreplay_format::{Damage, Trace};
use clreplay_replay::Note;

/// Damage is known only once it has been read, so ask after reading the calls. The reasons are not escaped.
pub(crate) fn of(trace: &Trace) -> Vec<Note> {
    let summary = trace.summary();
    let limitations = summary.limitations.iter().filter(|limitation| limitation.shapes_results);
    let notes = limitations.map(|it| Note { call: it.call, reason: it.message.lossy().into() });
    let lost = match trace.damage().filter(Damage::loses_records) {
        Some(damage) => Some(damage.to_string()),
        None if summary.calls == 0 => Some("the trace holds no call".into()),
        None => (!trace.is_complete()).then(|| "the trace lacks calls that the app made".into()),
    };
    notes.chain(lost.map(|reason| Note { call: None, reason })).collect()
}
