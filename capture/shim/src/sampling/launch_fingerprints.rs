//! Fingerprints what the launches between samples leave, where that is cheap and certain.
//!
//! A kernel behind the launch adds to a log on the device, which is read once the app has waited for the queue. Nothing
//! may write the memory between the launch and that kernel, so the context must have one in-order queue, and the app one
//! thread.

use crate::app_call::AppCall;
use crate::app_queue::AppQueue;
use crate::command::in_flight::queue_of;
use crate::command::released_queues::held_queue;
use crate::command::transfer_plan::CommandPlan;
use crate::connection::{self, OwnedToken, ThreadMode};
use crate::device_memory::{Extent, OwnerKind, joined};
use crate::objects::{LoggedBytes, LoggedLaunches, objects};
use clreplay_channel::{ShimNote, now};
use clreplay_fingerprint::{LaunchLog, is_worthwhile};
use clreplay_format::Kind;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

/// The most buffers of one launch.
const MAX_BUFFERS: usize = 8;
/// What one fingerprint is taken to cost: so many microseconds, and one more for so many bytes.
const COST: u64 = 20;
const BYTES_PER_MICROSECOND: u64 = 500_000;
/// The budget: so many microseconds, and this fraction of the time since the first fingerprint.
const FIRST_BUDGET: u64 = 250_000;
const SHARE: u64 = 10;

/// Whether a sample has shown a launch for which fingerprints are worthwhile. Until then no launch is looked at.
static HAS_LOG: AtomicBool = AtomicBool::new(false);
static BEGAN: AtomicU64 = AtomicU64::new(0);
static SPENT: AtomicU64 = AtomicU64::new(0);

/// A launch that gets fingerprints, until it returns.
pub struct FingerprintedLaunch {
    queue: AppQueue,
    writes: Vec<Extent>,
}

fn is_affordable(extents: &[Extent]) -> bool {
    let cost: u64 = extents.iter().map(|extent| COST + extent.len() / BYTES_PER_MICROSECOND).sum();
    let is_within = SPENT.load(Relaxed) + cost <= FIRST_BUDGET + (now() - BEGAN.load(Relaxed)) / SHARE;
    SPENT.fetch_add(if is_within { cost } else { 0 }, Relaxed);
    is_within
}

fn is_only_queue(queue: &AppQueue) -> bool {
    let objects = objects();
    let is_live = |other: &&AppQueue| objects.references.contains_key(&(Kind::Queue, other.word()));
    let is_other = |other: &AppQueue| other.context == queue.context && other.word() != queue.word();
    objects.queues.len() <= 64 && !objects.queues.values().filter(is_live).any(is_other)
}

/// Runs `work` on the log of a queue's context, if it has one for that queue. One that fails is closed for good.
fn with_log(queue: &AppQueue, work: impl FnOnce(&mut LoggedLaunches) -> bool) {
    let is_its = |logged: &mut LoggedLaunches| logged.queue == queue.word();
    let taken = objects().live_context(queue.context).and_then(|context| context.logged_launches.take_if(is_its));
    let Some(mut logged) = taken else { return };
    let mut logged = if work(&mut logged) { Some(logged) } else { return logged.log.close(queue.handle.driver()) };
    if let Some(context) = objects().live_context(queue.context) {
        context.logged_launches = logged.take();
    }
    logged.into_iter().for_each(|unwanted| unwanted.log.close(queue.handle.driver()));
}

impl FingerprintedLaunch {
    fn if_suitable(launch: &AppCall) -> Option<Self> {
        if connection::has_threads() || connection::window().is_some() || ThreadMode::current().in_callback {
            return None;
        }
        let queue = queue_of(launch).filter(|queue| queue.in_order && !queue.is_on_cpu())?;
        let is_readable = |extent: &Extent| {
            let (owner, is_aligned) = (&extent.owner, extent.range.start.is_multiple_of(4));
            let is_plain =
                matches!(owner.kind, OwnerKind::Buffer) && owner.is_device_only() && extent.through.is_none();
            is_plain && is_aligned && owner.flags & opencl_sys::CL_MEM_WRITE_ONLY == 0
        };
        let writes = joined(CommandPlan::of(launch).writes.into_iter().filter(is_readable).collect());
        let is_large = is_worthwhile(queue.device_type, writes.iter().map(Extent::len).sum());
        (is_large && writes.len() <= MAX_BUFFERS && is_only_queue(&queue)).then_some(Self { queue, writes })
    }

    /// For a launch that is no sample.
    #[inline]
    pub fn begin(launch: &AppCall) -> Option<Self> {
        HAS_LOG.load(Relaxed).then(|| Self::if_suitable(launch))?.filter(|it| is_affordable(&it.writes))
    }

    /// The driver has accepted the launch.
    pub fn finish(self, call: &Arc<OwnedToken>) {
        let (driver, queue) = (self.queue.handle.driver(), self.queue.word());
        with_log(&self.queue, |LoggedLaunches { log, entries, .. }| {
            log.room() < self.writes.len()
                || self.writes.iter().all(|Extent { owner, range, .. }| {
                    entries.push(LoggedBytes { call: call.clone(), object: owner.token.0, range: range.clone() });
                    // SAFETY: the launch that has just been enqueued names the buffer, which the app still holds.
                    unsafe { log.add(driver, queue, owner.handle, range.clone()) }.is_ok()
                })
        });
    }
}

/// Makes the log, once a launch has shown that it will be of use. The launch is a sample whose queue is idle.
pub fn open_for(sample: &AppCall) {
    let Some(FingerprintedLaunch { queue, .. }) = FingerprintedLaunch::if_suitable(sample) else { return };
    let is_new = objects().live_context(queue.context).map(|it| !std::mem::replace(&mut it.has_tried_log, true));
    if is_new != Some(true) {
        return;
    }
    // SAFETY: the queue keeps its context and its device alive.
    let log = unsafe { LaunchLog::open(queue.handle.driver(), queue.context, queue.device.word(), queue.word()) };
    let logged = log.map(|log| LoggedLaunches { log, queue: queue.word(), entries: Vec::new() });
    if logged.is_some() && !HAS_LOG.swap(true, Relaxed) {
        BEGAN.store(now(), Relaxed);
    }
    objects().contexts.entry(queue.context).and_modify(|context| context.logged_launches = logged);
}

/// Records the fingerprints so far. All that was enqueued on the queue has ended, so this waits only for its own read.
#[inline]
pub fn record(queue: u64) {
    if !HAS_LOG.load(Relaxed) || connection::has_threads() || ThreadMode::current().in_callback {
        return;
    }
    let Some(queue) = held_queue(queue) else { return };
    with_log(&queue, |LoggedLaunches { log, entries, .. }| {
        // SAFETY: they were enqueued on this queue, which the app holds.
        let Ok(values) = (unsafe { log.read(queue.handle.driver(), queue.word()) }) else { return false };
        for (LoggedBytes { call, object, range }, value) in entries.drain(..).zip(values) {
            connection::note(&ShimNote::Fingerprint { call: call.0, object, range, value });
        }
        true
    });
}

/// With a queue goes the means to know when its fingerprints are there.
pub fn before_release(queue: u64) {
    let is_last = HAS_LOG.load(Relaxed) && objects().references.get(&(Kind::Queue, queue)) == Some(&1);
    is_last.then(|| held_queue(queue)).flatten().iter().for_each(|queue| with_log(queue, |_| false));
}
