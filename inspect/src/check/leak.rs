//! `leak`: objects that the app still held when it exited.

use super::{CheckReport, Rule};
use crate::describe::Printable;
use clreplay_format::{Ending, Kind, State, Trace};
use std::collections::BTreeMap;

/// Gives one note for each kind of object. A process that was killed, or a part of a trace, had no chance to release.
pub(super) fn check(trace: &Trace, state: &State, report: &mut CheckReport) {
    let summary = trace.summary();
    if !trace.is_complete() || !summary.origin.derivation.is_empty() {
        return;
    }
    let was_killed =
        |id| matches!(summary.process(id).and_then(|process| process.end?.ending), Some(Ending::Signal(_)));
    let mut by_kind = BTreeMap::<_, Vec<_>>::new();
    for (id, object) in state.objects().filter(|(_, object)| object.references > 0 && !was_killed(object.process)) {
        by_kind.entry(object.kind.name()).or_default().push((id, object));
    }
    for leaked in by_kind.into_values() {
        let Some(&(id, first)) = leaked.iter().min_by_key(|(id, object)| (object.made_by, *id)) else { continue };
        let Ok(Some(creator)) = trace.call(first.made_by) else { continue };
        let owned = leaked.iter().filter_map(|(id, _)| state.memory(*id).filter(|memory| memory.owner == *id));
        let bytes = owned.fold(0u64, |sum, memory| sum.saturating_add(memory.size()));
        let others =
            if leaked.len() > 1 { format!(" and {} more of its type were", leaked.len() - 1) } else { " was".into() };
        let verb = if first.kind == Kind::Mapping { "unmapped" } else { "released" };
        let size = if bytes > 0 { format!(" ({bytes} bytes)") } else { String::new() };
        let message = format!("{}{others} never {verb}{size}", Printable::object(first.kind, id));
        report.add(false, Rule::Leak, &creator, message, None);
    }
}
