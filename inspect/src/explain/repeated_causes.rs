//! Reports once a cause that several launches of one kernel have.

use super::FoundCause;
use super::shapes::KernelId;
use clreplay_format::CallIndex;
use rustc_hash::FxHashMap;

/// How many of the other launches are named.
const MAX_NAMED: usize = 4;

/// Keeps one cause of each kind, kernel and line. One without a line joins any of its kind and kernel.
pub(super) fn merge(causes: &mut Vec<FoundCause>, kernels: &FxHashMap<CallIndex, KernelId>) {
    let mut kept: Vec<(FoundCause, Vec<CallIndex>)> = Vec::new();
    for mut found in causes.drain(..) {
        let is_same = |known: &FoundCause| {
            let has_same_line = (&known.file, known.line) == (&found.file, found.line);
            known.cause == found.cause
                && kernels.get(&found.call).is_some_and(|kernel| kernels.get(&known.call) == Some(kernel))
                && (has_same_line || known.line.is_none() || found.line.is_none())
        };
        let Some((known, others)) = kept.iter_mut().find(|(known, _)| is_same(known)) else {
            kept.push((found, Vec::new()));
            continue;
        };
        if known.line.is_none() && found.line.is_some() {
            std::mem::swap(known, &mut found);
        }
        others.push(found.call);
    }
    for (mut found, mut others) in kept {
        others.sort();
        if !others.is_empty() {
            let named: Vec<_> = others.iter().take(MAX_NAMED).map(CallIndex::to_string).collect();
            let more = others.len() - named.len();
            let more = if more > 0 { format!(" and {more} more") } else { String::new() };
            let calls = if others.len() == 1 { "call" } else { "calls" };
            found.evidence += &format!("\nthe same is found at {calls} {}{more}", named.join(", "));
        }
        causes.push(found);
    }
}
