//! Keeps memory objects that a launch does not use, so that a stray write into one of them still shows.
//!
//! `bisect` compares such an object with what it held just before the launch, whatever that was. So it needs only to
//! exist: none of its contents are kept.

use super::builder::TrimBuilder;
use clreplay_format::{Call, Key, Limitation, Memory, ObjectId, Storage, StrayWriteBudget};
use clreplay_model::{CallSink, Checkpoint, drop_contents, gaps::UNCHECKED};
use opencl_sys as cl;

/// How many of the objects beyond the budget a limitation names.
const MAX_NAMED: usize = 4;

/// The owners in a context, the one used last first.
fn newest_first(context: ObjectId, checkpoint: &Checkpoint) -> Vec<(ObjectId, &Memory)> {
    let is_inside = |id: &ObjectId| checkpoint.state.object(*id).is_some_and(|object| object.context == context);
    let mut owners: Vec<_> = checkpoint.last_uses.keys().copied().filter(is_inside).collect();
    owners.sort_unstable_by_key(|id| std::cmp::Reverse((checkpoint.last_uses[id], *id)));
    owners.into_iter().filter_map(|id| Some((id, checkpoint.state.memory(id)?))).collect()
}

impl TrimBuilder<'_> {
    /// Makes the objects used last before a launch, and notes those for which there is no room.
    pub fn add_stray_write_targets(&mut self, launch: &Call, checkpoint: &Checkpoint) {
        let Some(queue) = checkpoint.state.queue_of(launch).and_then(|queue| checkpoint.state.object(queue)) else {
            return;
        };
        let (mut budget, mut chosen, mut left_out) = (StrayWriteBudget::default(), Vec::new(), Vec::new());
        for (id, memory) in newest_first(queue.context, checkpoint) {
            match memory.storage {
                _ if self.has(id) || memory.size() == 0 => {}
                Storage::Pipe => {}
                // `bisect` does not check allocations, since a pointer may lead a launch to any of them.
                Storage::Allocation(_) => left_out.push(format!("svm{id}")),
                _ if budget.take(memory.size()) => chosen.push(id),
                _ => left_out.push(format!("mem{id}")),
            }
        }
        // Drivers tend to place objects in the order in which they are made.
        chosen.sort_unstable();
        chosen.into_iter().for_each(|id| self.add_empty(id, checkpoint));
        if !left_out.is_empty() {
            let more = left_out.split_off(left_out.len().min(MAX_NAMED)).len();
            let more = if more > 0 { format!(" and {more} more") } else { String::new() };
            let message = format!("{UNCHECKED} ({}{more}); to find one, bisect the whole trace", left_out.join(", "));
            let limitation = Limitation { call: Some(launch.index), shapes_results: false, message: message.into() };
            self.trimmed.limitations.push(limitation);
        }
    }

    fn add_empty(&mut self, mut id: ObjectId, checkpoint: &Checkpoint) {
        let Some(mut creator) = checkpoint.creators.get(&id).cloned() else { return };
        // Without the app's memory it is another kind of object, which a later call must not take for the original.
        if creator.get(Key::flags).number() & cl::CL_MEM_USE_HOST_PTR != 0 {
            id = self.next_id;
            self.next_id.0 = id.0.wrapping_add(1);
        }
        drop_contents(&mut creator);
        self.need_objects(&creator, checkpoint);
        self.add(creator.with_result(id));
    }
}
