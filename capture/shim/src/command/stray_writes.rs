//! Checks memory that a launch should not touch, so that a stray write is blamed on the launch that made it.
//!
//! A long run is checked only after some launches, as the credit allows. Each check reads the objects before and after
//! its one launch, so damage from an unchecked launch is never taken for that one's.

use super::snapshots::{self, CommandMemory};
use crate::app_queue::AppQueue;
use crate::device_memory::{Extent, SentData};
use crate::objects::objects;
use crate::small_reads;
use clreplay_format::{Moment, Status, StrayWriteBudget, StrayWriteCredit};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};

/// How many checks of a whole budget each build pays for.
const CHECKS_FOR_BUILD: usize = 8;

/// Other objects than a launch's own, with what they held before it. The app's release of one waits until this is dropped.
pub struct StrayWriteCheck {
    extents: Vec<Extent>,
    /// What each held when it was last read, unless a command has written to it since.
    earlier: Vec<Option<Arc<SentData>>>,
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

/// A program has been built. New kernels are the likeliest to stray, and the build took longer than their first checks.
pub fn note_build() {
    objects().stray_write_checks.credit.add([StrayWriteBudget::MAX_BYTES; CHECKS_FOR_BUILD]);
}

/// The objects used last, within the budget, that are not the launch's and that only a command can change. There are
/// none if the credit is not enough for all.
fn choose(launch: &CommandMemory, context: u64) -> Vec<Extent> {
    let (objects, mut budget) = (&mut *objects(), StrayWriteBudget::default());
    let schedule = &mut objects.stray_write_checks;
    schedule.credit.earn(launch.watched.iter().map(Extent::len));
    if !{ schedule.credit }.spend(schedule.awaited_reads.iter().copied()) {
        return Vec::new();
    }
    let is_own = |owner: &&Weak<_>| launch.watched.iter().any(|own| Arc::as_ptr(&own.owner) == owner.as_ptr());
    let others = objects.recent.iter().filter(|owner| !is_own(owner)).filter_map(Weak::upgrade);
    let idle = others.filter(|owner| objects.holds(owner) && owner.context == context && owner.is_device_only());
    let chosen: Vec<_> = idle.map(Extent::whole).filter(|extent| budget.take(extent.len())).collect();
    // An object is read before the launch too, unless the last launch left it known.
    let reads =
        chosen.iter().chain(chosen.iter().filter(|it| it.cached().is_none_or(|read| !snapshots::is_fresh(&read))));
    let schedule = &mut objects.stray_write_checks;
    schedule.awaited_reads = reads.map(Extent::len).collect();
    if !schedule.credit.spend(schedule.awaited_reads.iter().copied()) {
        schedule.has_skipped = true;
        return Vec::new();
    }
    schedule.awaited_reads.clear();
    chosen.iter().for_each(|extent| _ = extent.owner.readers.fetch_add(1, SeqCst));
    chosen
}

impl StrayWriteCheck {
    /// `None` if nothing is checked after this launch.
    pub fn begin(launch: &CommandMemory, queue: &AppQueue) -> Option<Self> {
        let extents = Some(choose(launch, queue.context)).filter(|extents| !extents.is_empty())?;
        let earlier = extents.iter().map(|extent| extent.cached().map(|cached| cached.contents)).collect();
        let mut check = Self { extents, earlier, before: Vec::new() };
        (check.before, _) = snapshots::current(queue, &check.extents);
        Some(check)
    }

    /// Records the objects that have changed, if `ran_alone` says afterwards that nothing else could have changed them.
    pub fn finish(self, launch: &CommandMemory, queue: &AppQueue, epoch: u64, ran_alone: impl Fn() -> bool) {
        let reads = self.earlier.iter().zip(&self.before).zip(small_reads::all(queue, &self.extents));
        let has_skipped = objects().stray_write_checks.has_skipped;
        for (extent, reads) in self.extents.iter().zip(reads).filter(|_| ran_alone()) {
            let ((earlier, Ok(before)), Ok(after)) = reads else { continue };
            let was_damaged = has_skipped && earlier.as_ref().is_some_and(|earlier| earlier != before);
            if was_damaged || *before != after {
                // Without this, the launch would be blamed for what unchecked ones did.
                has_skipped.then(|| launch.send_snapshot(extent, Moment::Before, before));
                launch.send_snapshot(extent, Moment::After, &after);
                // A kernel that has strayed is likely to do so again.
                objects().stray_write_checks.credit = StrayWriteCredit::default();
            }
            extent.cache(after, epoch);
        }
    }
}

impl Drop for StrayWriteCheck {
    fn drop(&mut self) {
        self.extents.iter().for_each(|extent| _ = extent.owner.readers.fetch_sub(1, SeqCst));
    }
}
