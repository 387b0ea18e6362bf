//! Decides which calls can bear on what `explain` was asked about.

use crate::explain::Selection;
use crate::isolated;
use clreplay_format::{CallIndex, Contents, Damage, Disposition, ObjectId, Trace};
use clreplay_model::Cursor;
use clreplay_replay::{Finding, Verdict};
use rustc_hash::FxHashSet;

/// The calls that can bear on a selection; `None` for all.
pub(in crate::explain) struct Relevance(Option<FxHashSet<CallIndex>>);

impl Relevance {
    pub fn of(trace: &Trace, selection: Selection) -> Result<Self, Damage> {
        Ok(Self(match selection {
            Selection::Everything | Selection::Finding(Finding { handled: true, .. }) => None,
            Selection::Call(call) => Some([call].into_iter().collect()),
            Selection::Finding(finding) => {
                // A launch in a `full` trace is verified from its recorded inputs, wherever those came from.
                let is_full = trace.summary().origin.contents == Contents::Full;
                let is_isolated = finding.kernel.is_some() && (is_full || isolated::is_sample(trace, finding.call));
                let follows_data = finding.verdict == Verdict::Differs && !is_isolated;
                let mut calls = if follows_data { sources_of(trace, finding.call)? } else { FxHashSet::default() };
                calls.extend(finding.suspects.iter().map(|suspect| suspect.call).chain([finding.call]));
                Some(calls)
            }
        }))
    }

    pub fn has(&self, call: CallIndex) -> bool {
        self.0.as_ref().is_none_or(|calls| calls.contains(&call))
    }
}

/// The earlier commands whose results may have flowed into a command's memory.
fn sources_of(trace: &Trace, last: CallIndex) -> Result<FxHashSet<CallIndex>, Damage> {
    let (mut cursor, mut uses) = (Cursor::scheduled(trace), Vec::<(CallIndex, ObjectId, bool)>::new());
    while let Some(call) = cursor.next().transpose()? {
        let accesses = if call.function.enqueues { cursor.state().accesses(&call) } else { Vec::new() };
        uses.extend(accesses.iter().map(|access| (call.index, access.owner, access.writes)));
        if call.index == last && *cursor.disposition() != Disposition::Restore {
            break;
        }
    }
    let (mut owners, mut calls) = (FxHashSet::default(), FxHashSet::default());
    for command in uses.chunk_by(|a, b| a.0 == b.0).rev() {
        if command.iter().any(|(call, owner, writes)| *call == last || (*writes && owners.contains(owner))) {
            owners.extend(command.iter().map(|(_, owner, _)| *owner));
            calls.insert(command[0].0);
        }
    }
    Ok(calls)
}
