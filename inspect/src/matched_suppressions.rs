//! Finds the entries of a suppressions file that match something in a trace.

use clreplay_format::{Disposition, Trace};
use clreplay_model::{Cursor, KernelCache};
use clreplay_replay::suppress::{CallOrArgument, Suppressions};
use std::collections::BTreeSet;

/// The lines of the entries that select some call or argument of the trace, whether or not that goes wrong.
///
/// It reads the trace and runs nothing, so the answer does not depend on the device, or on where a run stops.
pub fn matched_entries(trace: &Trace, suppressions: &Suppressions) -> BTreeSet<usize> {
    let (mut cursor, mut types, mut matched) = (Cursor::replayed(trace), KernelCache::recorded(trace), BTreeSet::new());
    let all = suppressions.lines().collect::<BTreeSet<_>>();
    while matched != all
        && let Some(Ok(_)) = cursor.next()
    {
        let replacements = if let Disposition::Replaced(calls) = cursor.disposition() { &calls[..] } else { &[] };
        for call in cursor.recorded_call().map(|call| &**call).into_iter().chain(replacements) {
            let place = CallOrArgument::from(call);
            matched.extend(suppressions.matching(place).map(|entry| entry.line));
            let kernel = cursor.state().kernel_of(call).filter(|_| call.is_launch() && suppressions.may_match(place));
            let Some(kernel) = kernel else { continue };
            for (index, _) in kernel.arguments() {
                let name = types.name(kernel, index);
                matched.extend(suppressions.matching(place.argument(index, name.as_deref())).map(|entry| entry.line));
            }
        }
    }
    matched
}
