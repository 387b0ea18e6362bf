//! `still-mapped`: a command uses memory that is mapped for writing, or writes memory that is mapped at all.

use super::access::overlap;
use super::{CheckReport, CheckedCall, Rule};
use clreplay_format::{Action, CallIndex, Mapping, ObjectId, Storage};
use clreplay_model::Certainty;
use rustc_hash::FxHashMap;

/// How many maps of one object are remembered.
const MAX_MAPS: usize = 128;

/// Each owner's maps that have not been unmapped, with the calls that made them.
#[derive(Default)]
pub(super) struct OpenMaps(FxHashMap<ObjectId, Vec<(CallIndex, Mapping)>>);

impl OpenMaps {
    pub fn check(&mut self, current: &CheckedCall, report: &mut CheckReport) {
        let (call, state) = (current.call, current.state);
        if current.accesses.is_empty() {
            return;
        }
        if let Some(mapping) = state.new_mapping(call) {
            let maps = self.0.entry(mapping.access.owner).or_default();
            return maps.extend((maps.len() < MAX_MAPS).then_some((call.index, mapping)));
        }
        if call.function.action == Action::Unmap {
            let Some(ended) = state.mapping_of(call) else { return };
            let maps = self.0.entry(ended.access.owner).or_default();
            if let Some(at) = maps.iter().rposition(|(_, map)| map.access == ended.access && map.flags == ended.flags) {
                maps.remove(at);
            }
            return;
        }
        for used in current.accesses {
            // Fine-grained memory needs no map, and a transfer may take mapped SVM as the app's own memory.
            let is_exempt = state.memory(used.access.owner).is_some_and(|owner| {
                let is_fine = owner.flags & opencl_sys::CL_MEM_SVM_FINE_GRAIN_BUFFER != 0;
                matches!(owner.storage, Storage::Allocation(_)) && (is_fine || !used.usage.is_partial)
            });
            let writes = used.usage.writes == Certainty::Yes;
            let conflicts = |map: &Mapping| (writes || map.is_writable()) && overlap(&map.access, &used.access);
            let mut maps = self.0.get(&used.access.owner).into_iter().flatten().filter(|_| !is_exempt);
            if let Some((by, map)) = maps.find(|(_, map)| conflicts(map)) {
                let (verb, object) = (used.verb(), used.label());
                let purpose = if map.is_writable() { "writing" } else { "reading" };
                let message =
                    format!("this command {verb} {object}, which call {by} mapped for {purpose}; unmap it first");
                return report.add(true, Rule::StillMapped, call, message, Some(*by));
            }
        }
    }
}
