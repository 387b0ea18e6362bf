//! Checks memory that a launch should not touch, so that a stray write is blamed on the launch that made it.

use super::snapshots::{self, CommandMemory};
use crate::app_queue::AppQueue;
use crate::device_memory::{Extent, SentData};
use crate::objects::objects;
use crate::snapshot_reader;
use clreplay_format::{Moment, Status, StrayWriteBudget};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

/// Other objects than a launch's own, with what they held before it. The app's release of one waits until this is dropped.
pub struct StrayWriteCheck {
    extents: Vec<Extent>,
    before: Vec<Result<Arc<SentData>, Status>>,
}

/// Notes that a command used, or a call made, these extents.
pub fn note_use<'a>(extents: impl IntoIterator<Item = &'a Extent>) {
    let recent = &mut objects().recent;
    for used in extents.into_iter().map(|extent| Arc::downgrade(&extent.owner)) {
        recent.retain(|owner| !owner.ptr_eq(&used) && owner.strong_count() > 0);
        recent.push_front(used);
    }
    recent.truncate(4 * StrayWriteBudget::MAX_OBJECTS);
}

/// The objects used last, within the budget, that are not the launch's and that only a command can change.
fn choose(launch: &CommandMemory, context: u64) -> Vec<Extent> {
    let (objects, mut budget) = (objects(), StrayWriteBudget::default());
    let live = objects.recent.iter().filter_map(|owner| owner.upgrade()).filter(|owner| objects.holds(owner));
    let idle = live.filter(|owner| owner.context == context && owner.is_device_only()).map(Extent::whole);
    let others = idle.filter(|extent| !launch.watched.iter().any(|own| own.overlaps(extent)));
    let affordable = others.filter(|extent| budget.take(extent.len()));
    affordable.inspect(|extent| _ = extent.owner.readers.fetch_add(1, SeqCst)).collect()
}

impl StrayWriteCheck {
    pub fn begin(launch: &CommandMemory, queue: &AppQueue) -> Self {
        let mut check = Self { extents: choose(launch, queue.context), before: Vec::new() };
        check.before = snapshots::current(queue, &check.extents);
        check
    }

    /// Records the objects that the launch changed, if `ran_alone` says afterwards that nothing else could have.
    pub fn finish(self, launch: &CommandMemory, queue: &AppQueue, epoch: u64, ran_alone: impl Fn() -> bool) {
        let both = self.before.iter().zip(snapshot_reader::all(queue, &self.extents));
        for (extent, both) in self.extents.iter().zip(both).filter(|_| ran_alone()) {
            if let (Ok(before), Ok(after)) = both {
                if *before != after {
                    launch.send_snapshot(extent, Moment::After, &after);
                }
                extent.cache(after, epoch);
            }
        }
    }
}

impl Drop for StrayWriteCheck {
    fn drop(&mut self) {
        self.extents.iter().for_each(|extent| _ = extent.owner.readers.fetch_sub(1, SeqCst));
    }
}
