//! Replaces the signals and waits of semaphores by markers, whose events keep their order.

use crate::table::functions as f;
use crate::{Attribute, Call, Key, Kind, ObjectId, State, Value};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, VecDeque};

/// The events of the markers that stand for signals. They are the replay's own, so the app's releases do not end them.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct SignalEvents {
    /// For each internal semaphore, the signals that no wait has taken yet, the oldest first.
    internal: FxHashMap<ObjectId, VecDeque<ObjectId>>,
    /// By context and queue, the latest signal of any external semaphore. It follows the earlier ones of its queue.
    external: BTreeMap<(ObjectId, ObjectId), ObjectId>,
}

impl SignalEvents {
    /// The calls for a signal or a wait. New events get ids from `next_id` on.
    pub(super) fn markers(&mut self, call: &Call, state: &State, next_id: &mut ObjectId) -> Option<Vec<Call>> {
        let is_signal = call.function.has(Attribute::SignalsSemaphores);
        if !is_signal && !call.function.has(Attribute::WaitsForSemaphores) {
            return None;
        }
        let queue = call.queue().unwrap_or_default();
        let context = state.object(queue).map(|queue| queue.context).unwrap_or_default();
        Some(if is_signal {
            self.signal(call, state, (context, queue), next_id)
        } else {
            self.wait(call, state, context)
        })
    }

    fn signal(&mut self, call: &Call, state: &State, place: (ObjectId, ObjectId), next_id: &mut ObjectId) -> Vec<Call> {
        let mut calls = Vec::new();
        for &semaphore in call.handles(Kind::Semaphore) {
            let event = std::mem::replace(next_id, ObjectId(next_id.0.wrapping_add(1)));
            let replaced = if state.is_internal_semaphore(semaphore) {
                self.internal.entry(semaphore).or_default().push_back(event);
                None
            } else {
                self.external.insert(place, event)
            };
            // With an empty wait list, a marker follows its whole queue anyway.
            let earlier = replaced.filter(|_| !call.wait_list().is_empty());
            let mut own = Call { facts: Vec::new(), ..marker(call, earlier) };
            own.put(Key::event, Value::Object(event));
            calls.push(own);
            calls.extend(replaced.map(release));
        }
        calls.extend(call.event().map(|_| marker(call, [])));
        calls
    }

    /// A trace does not show what another API does between a signal and a wait. So a wait for an external semaphore
    /// follows every external signal before it, one of which may have led to its own.
    fn wait(&mut self, call: &Call, state: &State, context: ObjectId) -> Vec<Call> {
        let semaphores = call.handles(Kind::Semaphore);
        let taken: Vec<_> = semaphores.iter().filter_map(|semaphore| self.take(*semaphore)).collect();
        let is_external = semaphores.iter().any(|semaphore| !state.is_internal_semaphore(*semaphore));
        let in_context = self.external.range((context, ObjectId::NULL)..=(context, ObjectId(u64::MAX)));
        let external = in_context.map(|(_, event)| *event).filter(|_| is_external);
        let marker = marker(call, taken.iter().copied().chain(external));
        [marker].into_iter().chain(taken.into_iter().map(release)).collect()
    }

    fn take(&mut self, semaphore: ObjectId) -> Option<ObjectId> {
        let mut signals = self.internal.remove(&semaphore)?;
        let oldest = signals.pop_front();
        self.internal.extend((!signals.is_empty()).then_some((semaphore, signals)));
        oldest
    }
}

/// A marker in the call's place, which waits for these events too.
fn marker(call: &Call, also: impl IntoIterator<Item = ObjectId>) -> Call {
    let events: Vec<_> = call.wait_list().iter().copied().chain(also).collect();
    let mut marker = call.with_function(&f::clEnqueueMarkerWithWaitList);
    marker.put(Key::num_events_in_wait_list, Value::Number(events.len() as u64));
    marker.put(Key::event_wait_list, if events.is_empty() { Value::Null } else { Value::Objects(events) });
    marker
}

fn release(event: ObjectId) -> Call {
    Call::synthetic(&f::clReleaseEvent, [(Key::event, Value::Object(event))])
}
