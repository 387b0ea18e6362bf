//! Takes snapshots on a GPU by fingerprints, so that only new blocks are read.

use crate::app_queue::AppQueue;
use crate::block_sender::BlockSender;
use crate::device_memory::{Extent, OwnerKind, SentData};
use crate::objects::objects;
use clreplay_channel::Bytes;
use clreplay_fingerprint::{MemoryHandle, Region, Scanner, is_worthwhile};

/// Releases the scanners' objects in a context before the app could notice them: by its end, or by its reference count.
pub fn close(context: u64) {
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
    let (mut sender, mut read) = (BlockSender::new(), Vec::new());
    let mut identify = |index: usize, block: &[u8]| {
        let (digest, has_pointers) = sender.send_block(block);
        read.push((index, digest));
        // A block with pointers in it is not remembered, so that they are found each time.
        (!has_pointers).then_some(digest)
    };
    // SAFETY: the extent is live and in this context, and what writes it has been waited for.
    let known = unsafe { scanner.scan(driver, &Region { holder, range: extent.range.clone() }, &mut identify) };
    let digests = known.ok().and_then(|known| {
        let mut digests: Vec<_> = known.iter().map(|digest| digest.unwrap_or_default()).collect();
        read.into_iter().try_for_each(|(index, digest)| digests.get_mut(index).map(|at| *at = digest)).map(|()| digests)
    });
    let mut scanner = Some(scanner);
    if let (Some(_), Some(context)) = (&digests, objects().live_context(queue.context)) {
        std::mem::swap(context.scanners.entry(device).or_default(), &mut scanner);
    }
    scanner.into_iter().for_each(|unwanted| unwanted.close(driver));
    Some(sender.finish_as(Bytes::Blocks(extent.len(), digests?)))
}
