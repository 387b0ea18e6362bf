//! `still-mapped`: a command uses memory that is mapped for writing, or writes memory that is mapped at all.

use super::reach::{Does, overlap};
use super::{Report, Rule, Seen};
use clreplay_format::{Action, CallIndex, Mapping, ObjectId, Storage};
use rustc_hash::FxHashMap;

/// How many maps of one object are remembered.
const MOST_MAPS: usize = 128;

/// Each owner's maps that have not been unmapped, with the calls that made them.
#[derive(Default)]
pub(super) struct Maps(FxHashMap<ObjectId, Vec<(CallIndex, Mapping)>>);

impl Maps {
    pub fn check(&mut self, seen: &Seen, report: &mut Report) {
        let (call, state) = (seen.call, seen.state);
        if seen.reaches.is_empty() {
            return;
        }
        if let Some(mapping) = state.new_mapping(call) {
            let maps = self.0.entry(mapping.access.owner).or_default();
            return maps.extend((maps.len() < MOST_MAPS).then_some((call.index, mapping)));
        }
        if call.function.action == Action::Unmap {
            let Some(ended) = state.mapping_of(call) else { return };
            let maps = self.0.entry(ended.access.owner).or_default();
            if let Some(at) = maps.iter().rposition(|(_, map)| map.access == ended.access && map.flags == ended.flags) {
                maps.remove(at);
            }
            return;
        }
        for reach in seen.reaches {
            // Fine-grained memory needs no map, and a transfer may take mapped SVM as the app's own memory.
            let is_exempt = state.memory(reach.access.owner).is_some_and(|owner| {
                let is_fine = owner.flags & opencl_sys::CL_MEM_SVM_FINE_GRAIN_BUFFER != 0;
                matches!(owner.storage, Storage::Allocation(_)) && (is_fine || !reach.is_vague)
            });
            let clashes =
                |map: &Mapping| (map.is_writable() || reach.writes == Does::Yes) && overlap(&map.access, &reach.access);
            let mut maps = self.0.get(&reach.access.owner).into_iter().flatten().filter(|_| !is_exempt);
            if let Some((mapped_by, map)) = maps.find(|(_, map)| clashes(map)) {
                let (verb, object, purpose) =
                    (reach.verb(), reach.label(), if map.is_writable() { "writing" } else { "reading" });
                let message =
                    format!("it {verb} {object}, which call {mapped_by} mapped for {purpose}; unmap it first");
                return report.add(true, Rule::StillMapped, call, message, Some(*mapped_by));
            }
        }
    }
}
