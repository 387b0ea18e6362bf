//! Saves the host bytes of pending commands before a new command overwrites or unmaps them.

use super::completion::complete;
use super::host_transfer::{HostTransfer, SavedCopy};
use super::pending::{HostUse, pending};
use super::tracked_command::TrackedCommand;
use crate::app_queue::AppQueue;
use crate::connection;
use crate::shared_usm;
use crate::snapshot_reader::AsyncRead;
use crate::typed_handles::{SharedEvent, WaitList};
use std::ops::Range;
use std::time::Instant;

/// Saves what pending commands have in these spans of the app's memory. Gives the events for which `new` must wait.
pub fn save(new: &TrackedCommand, reused: &[Range<u64>]) -> Vec<SharedEvent> {
    let uses: Vec<_> = reused.iter().flat_map(|span| pending().host_uses(span).cloned().collect::<Vec<_>>()).collect();
    let can_follow =
        |other: &TrackedCommand| other.queue.context == new.queue.context && pending().unblocks_first(other, new);
    let unfinished = uses.iter().filter(|used| can_follow(&used.command) && !complete(&used.command, Instant::now()));
    let save = |used: &HostUse| {
        let event = copy_away(used, &new.queue);
        if reused.iter().any(|span| span.start <= used.span.start && used.span.end <= span.end) {
            pending().drop_host_use(used);
        }
        event
    };
    unfinished.filter_map(save).collect()
}

fn copy_away(used: &HostUse, queue: &AppQueue) -> Option<SharedEvent> {
    let needs_copy = |transfer: &HostTransfer| transfer.saved.is_none() && transfer.host.span() == used.span;
    let (work, event) = (&used.command.work, used.command.event()?);
    connection::lock(work).as_ref().filter(|work| work.transfers.iter().any(needs_copy))?;
    if shared_usm::overlaps(&used.span) {
        // A copy from there could take it from the device. The other end of each transfer is being read instead.
        let mut work = connection::lock(work);
        let transfers = work.iter_mut().flat_map(|work| &mut work.transfers).filter(|transfer| needs_copy(transfer));
        transfers.for_each(|transfer| transfer.saved = transfer.fallback.take());
        return None;
    }
    // Only CPU drivers read the app's memory in queue order. On others the trace lacks bytes that the app never sees.
    // SAFETY: the app keeps this memory for its new command, which waits for the copy.
    let read = queue.is_on_cpu().then(|| unsafe { AsyncRead::of_host(queue, used.span.clone(), &WaitList::of(event)) });
    let read = read.and_then(Result::ok);
    if let Some(work) = connection::lock(work).as_mut() {
        work.transfers.retain(|transfer| read.is_some() || transfer.is_upload || !needs_copy(transfer));
        for transfer in work.transfers.iter_mut().filter(|transfer| needs_copy(transfer)) {
            transfer.saved =
                read.clone().map(|read| SavedCopy { read, layout: transfer.host.layout(), start: used.span.start });
        }
    }
    read.map(|read| read.event.clone())
}
