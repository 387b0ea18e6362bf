//! Reads what the window's launches have left in memory, since the app may never read it before the window ends.

use crate::app_queue::AppQueue;
use crate::connection;
use crate::device_memory::{Extent, OwnerKind};
use crate::objects::objects;
use crate::{recording, snapshot_reader};
use clreplay_channel::{ReadPlace, ShimNote, WindowNote};

/// `None` unless one core function reads it.
fn place_of(extent: &Extent) -> Option<ReadPlace> {
    match extent.owner.kind {
        OwnerKind::Buffer => Some(ReadPlace::Buffer(extent.range.start)),
        OwnerKind::Svm => Some(ReadPlace::Svm(extent.range.start)),
        OwnerKind::Image(levels) => (levels.count() == 1).then(|| ReadPlace::Image(levels.first().extent)),
        OwnerKind::Usm(_) => None,
    }
}

/// The queues must be idle, and no other thread may be in a call.
pub fn record(queues: &[AppQueue]) {
    let owners: Vec<_> = {
        let objects = objects();
        objects.used_in_segment.values().filter_map(|owner| owner.upgrade()).filter(|it| objects.holds(it)).collect()
    };
    let is_readable =
        |it: &Extent| place_of(it).is_some() && it.owner.is_device_only() && !it.owner.forbids_host_reads();
    let mut reads = Vec::new();
    for whole in owners.into_iter().map(Extent::whole).filter(is_readable) {
        let Some(queue) = queues.iter().find(|queue| queue.context == whole.owner.context) else { continue };
        let mut state = whole.owner.state();
        let is_mapped = whole.owner.is_mapped_for_writing();
        let segment = state.use_in(recording::segment());
        let known = segment.recorded.iter().filter(|_| segment.is_written && !is_mapped);
        let parts: Vec<_> = known.map(|range| Extent { range, ..whole.clone() }).collect();
        drop(state);
        let read = parts.iter().zip(snapshot_reader::all(queue, &parts));
        reads.extend(
            read.filter_map(|(it, read)| {
                Some((queue.word(), it.owner.token.0, place_of(it)?, read.ok()?.bytes.clone()))
            }),
        );
    }
    reads.sort_by_key(|(_, owner, place, _)| (*owner, *place));
    connection::note(&ShimNote::Window(WindowNote::Final {
        queues: queues.iter().map(AppQueue::word).collect(),
        reads,
    }));
}
