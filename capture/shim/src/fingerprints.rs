//! Takes snapshots on a GPU by fingerprints, so that only new blocks are read.

use crate::app_queue::AppQueue;
use crate::block_sender::BlockSender;
use crate::connection::{self, lock};
use crate::device_memory::{Extent, OwnerKind, SentData};
use crate::helper_threads::HelperThreads;
use crate::objects::objects;
use crate::sent_blocks::was_sent;
use clreplay_channel::{Bytes, Digest};
use clreplay_fingerprint::{MemoryHandle, ReadBlock, Region, Scanner, is_worthwhile};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

/// A smaller snapshot gets no threads, which would cost more than they save.
const MIN_SIZE_FOR_HELPERS: u64 = 8 << 20;
/// Nor does one in which fewer new blocks than this arrive together.
const MIN_BATCH_FOR_HELPERS: usize = 64;

/// The neighbouring blocks that one thread sends in a row.
const SHARE: usize = 16;

/// What the threads of one scan have found in the blocks that they sent.
struct Found {
    sender: BlockSender,
    /// Blocks with pointers in them, by index. The scanner gets no id for those, so that they are found each time.
    with_pointers: Vec<(usize, Digest)>,
}

/// Releases the scanners' objects in a context before the app could notice them: by its end, or by its reference count.
pub fn close(context: u64) {
    let logged = objects().contexts.get_mut(&context).and_then(|it| Some((it.driver, it.logged_launches.take()?)));
    logged.into_iter().for_each(|(driver, logged)| logged.log.close(driver));
    let taken = objects().contexts.get_mut(&context).map(|it| (it.driver, std::mem::take(&mut it.scanners)));
    if let Some((driver, scanners)) = taken {
        scanners.into_values().flatten().for_each(|scanner| scanner.close(driver));
    }
}

/// Whether an extent is worth scanning, and a kernel can read it.
pub fn suit(queue: &AppQueue, extent: &Extent) -> bool {
    let is_linear = matches!(extent.owner.kind, OwnerKind::Buffer | OwnerKind::Svm) && extent.through.is_none();
    is_linear && is_worthwhile(queue.device_type, extent.len()) && extent.owner.is_device_only()
}

/// The contents of an extent that fingerprints [`suit`]. `None` if it must be read whole.
pub fn read(queue: &AppQueue, extent: &Extent) -> Option<SentData> {
    // The scanner has a queue of its own, so it waits for what a read in this one would follow.
    if queue.in_order {
        queue.marker().ok()?.wait().ok()?;
    }
    let (owner, device) = (&extent.owner, queue.device.word());
    let holder = match owner.kind {
        OwnerKind::Buffer => MemoryHandle::Buffer(owner.handle, owner.flags),
        _ => MemoryHandle::Svm(owner.handle),
    };
    let (driver, slot) =
        objects().live_context(queue.context).map(|it| (it.driver, it.scanners.insert(device, None)))?;
    // SAFETY: the queue keeps its context alive, and has the device. Each use passes the context's driver.
    let mut scanner = slot.unwrap_or_else(|| unsafe { Scanner::open(driver, queue.context, device) })?;
    let (found, mut helpers) =
        (Mutex::new(Found { sender: BlockSender::of_own_copy(), with_pointers: Vec::new() }), None);
    let mut identify = |blocks: &[ReadBlock<Digest>]| {
        let next = AtomicUsize::new(0);
        let work = || send_shares(blocks, &next, &found);
        match extent.len() >= MIN_SIZE_FOR_HELPERS && blocks.len() >= MIN_BATCH_FOR_HELPERS {
            true => helpers.get_or_insert_with(HelperThreads::start).run(&work),
            false => work(),
        }
    };
    // The recorder drops the blocks of a window's earlier segments.
    let is_recorded = |digest: &Digest| connection::window().is_none() || was_sent(*digest);
    let region = Region { holder, range: extent.range.clone() };
    // SAFETY: the extent is live and in this context, and what writes it has been waited for.
    let known = unsafe { scanner.scan_in_batches(driver, &region, &is_recorded, &mut identify) };
    drop(helpers);
    let Found { sender, with_pointers } = found.into_inner().unwrap_or_else(PoisonError::into_inner);
    let digests = known.ok().and_then(|known| {
        let mut digests: Vec<_> = known.iter().map(|digest| digest.unwrap_or_default()).collect();
        with_pointers
            .into_iter()
            .try_for_each(|(index, digest)| digests.get_mut(index).map(|at| *at = digest))
            .map(|()| digests)
    });
    let mut scanner = Some(scanner);
    if let (Some(_), Some(context)) = (&digests, objects().live_context(queue.context)) {
        std::mem::swap(context.scanners.entry(device).or_default(), &mut scanner);
    }
    scanner.into_iter().for_each(|unwanted| unwanted.close(driver));
    Some(sender.finish_as(Bytes::Blocks(extent.len(), digests?)))
}

/// Sends the blocks of a batch that no other thread takes first. `next` counts the shares that have been taken.
fn send_shares(blocks: &[ReadBlock<Digest>], next: &AtomicUsize, found: &Mutex<Found>) {
    let mut sender = lock(found).sender.split();
    let shares = std::iter::from_fn(|| blocks.chunks(SHARE).nth(next.fetch_add(1, Relaxed)));
    for block in shares.flatten() {
        match sender.send_block(block.bytes()) {
            (digest, false) => block.set_id(digest),
            (digest, true) => lock(found).with_pointers.push((block.index(), digest)),
        }
    }
    lock(found).sender.merge(sender);
}
