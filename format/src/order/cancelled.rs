//! Follows the failure of a user event to the commands that it cancels.

use crate::{Action, Call, Kind, Moment, ObjectId, State};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Cancellations {
    /// Events and maps of commands that did not run, and events that ended in an error by the app's doing.
    failed: FxHashSet<ObjectId>,
    /// The events of markers and barriers among those.
    of_markers: FxHashSet<ObjectId>,
    /// In-order queues whose latest command was cancelled.
    failed_queues: FxHashSet<ObjectId>,
}

impl Cancellations {
    /// Notes that the app has failed a user event.
    pub(super) fn fail(&mut self, event: ObjectId) {
        self.failed.insert(event);
    }

    /// Takes in the next call in run order. Gives whether it is cancelled.
    pub(super) fn cancels(&mut self, call: &Call, state: &State) -> bool {
        if self.failed.is_empty() {
            return false;
        }
        // OpenCL ends a command that waits for a failed event. Intel's runtime calls it complete, and capture's reads for it
        // too, though they did not run. But behind a cancelled barrier it may run both, as a change of memory shows.
        let mut failed = call.wait_list().iter().filter(|event| self.failed.contains(event));
        let waits_for_failed = failed.any(|event| !(self.of_markers.contains(event) && changed_memory(call)));
        // Drivers differ in what a failure does to the rest of its queue, so there the recording decides.
        let queue = state.queue_of(call).filter(|_| call.function.enqueues || call.function.action == Action::Finish);
        let follows = call.failure().is_some() && queue.is_some_and(|queue| self.failed_queues.contains(&queue));
        let unmaps = call.handle(Kind::Mapping).is_some_and(|map| self.failed.contains(&map));
        let cancelled = waits_for_failed || follows || unmaps;
        if cancelled {
            self.failed.extend(call.created().map(|(_, id)| id));
            self.of_markers
                .extend(call.event().filter(|_| matches!(call.function.action, Action::Marker | Action::Barrier)));
            self.failed_queues.extend(queue);
        }
        cancelled
    }
}

fn changed_memory(call: &Call) -> bool {
    let at = |moment| call.snapshots().filter(move |snapshot| snapshot.moment == moment);
    at(Moment::After).any(|after| {
        at(Moment::Before).any(|it| (it.object, it.range()) == (after.object, after.range()) && it.data != after.data)
    })
}
