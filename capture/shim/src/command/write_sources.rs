//! Notices when the app changes the host memory of a non-blocking write before it can know that the write is complete.
//!
//! Each such memory is looked at once more, just before the app may first learn of the completion. That is not when the
//! write really completes, so it makes no difference whether the shim has waited for it. Wherever the app *may* have
//! learnt of it, the watch ends: an out-of-order queue counts as in-order, for one. That can hide a reuse, but never
//! invents one.

use crate::app_call::AppCall;
use crate::app_memory::HostRegion;
use crate::block_sender::xxh3_128;
use crate::connection::{self, OwnedToken};
use crate::device_memory::overlap;
use clreplay_channel::{Bytes, Digest};
use clreplay_format::{Action, Attribute, Blob, Fact, Key, Kind, Reuse};
use opencl_sys as cl;
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};

const BLOCK: u64 = Blob::BLOCK_SIZE as u64;

/// Of a larger write, this many blocks are compared, evenly spread.
const MAX_BLOCKS: u64 = 512;

/// Beyond this many writes, the oldest is looked at early.
const MAX_WRITES: usize = 64;

/// Beyond this many events, all writes are.
const MAX_EVENTS: usize = 1 << 16;

/// A command's place: its queue, and a number that rises from one command to the next.
#[derive(Clone, Copy)]
struct Place {
    queue: u64,
    number: u64,
}

struct WatchedWrite {
    call: Arc<OwnedToken>,
    source: HostRegion,
    /// Blocks of the packed rows, with what they held when the call returned.
    blocks: Vec<(Range<u64>, Digest)>,
    /// For each queue, the first command whose completion may tell the app of this write's.
    followers: Vec<Place>,
}

#[derive(Default)]
pub struct WriteSources {
    writes: Vec<WatchedWrite>,
    /// The commands since the oldest of those writes, by their events.
    events: FxHashMap<u64, Place>,
    commands: u64,
}

static IS_WATCHING: AtomicBool = AtomicBool::new(false);

/// The lock is held while memory is compared, so that no other thread tells the app meanwhile that it may change it.
pub fn write_sources() -> MutexGuard<'static, WriteSources> {
    static SOURCES: LazyLock<Mutex<WriteSources>> = LazyLock::new(Mutex::default);
    connection::lock(&SOURCES)
}

#[inline]
fn if_watching(work: impl FnOnce(&mut WriteSources)) {
    if IS_WATCHING.load(SeqCst) {
        work(&mut write_sources());
    }
}

/// Begins to watch the source of a write that the driver has accepted. `recorded` is its upload, if that was sent.
pub fn watch(call: &Arc<OwnedToken>, queue: u64, source: HostRegion, recorded: Option<Bytes>) {
    let (size, mut copy) = (source.layout().size(), Vec::new());
    let mut digest = |block: &Range<u64>| match &recorded {
        Some(Bytes::Inline(bytes)) => Some(xxh3_128(bytes)),
        Some(Bytes::Blocks(_, digests)) => digests.get((block.start / BLOCK) as usize).copied(),
        _ => source.copy_part(block.clone(), &mut copy).then(|| xxh3_128(&copy)),
    };
    let blocks = compared_blocks(size).filter_map(|block| Some((block.clone(), digest(&block)?))).collect();
    let mut sources = write_sources();
    if sources.writes.len() == MAX_WRITES {
        sources.writes.remove(0).compare();
    }
    let followers = vec![Place { queue, number: sources.commands }];
    sources.writes.push(WatchedWrite { call: call.clone(), source, blocks, followers });
    IS_WATCHING.store(true, SeqCst);
}

fn compared_blocks(size: u64) -> impl Iterator<Item = Range<u64>> {
    let all = size.div_ceil(BLOCK);
    let compared = all.min(MAX_BLOCKS);
    let starts = (0..compared).map(move |at| at * (all - 1) / (compared - 1).max(1) * BLOCK);
    starts.map(move |start| start..size.min(start + BLOCK))
}

/// Ends the watch of the writes that the app can know to be complete once it sees this call's result.
#[inline]
pub fn after_call(call: &AppCall) {
    if !IS_WATCHING.load(SeqCst) {
        return;
    }
    let has_started = || call.memory.int(call.arg(Key::param_value)).is_some_and(|status| status <= cl::CL_RUNNING);
    match call.function.action {
        Action::Finish => queue_finished(call.args()[0]),
        Action::Wait => call.handles(Kind::Event).into_iter().flatten().for_each(|event| event_reached(event.word())),
        // After a blocking command has failed, the app cannot be expected to wait for those before it.
        _ if !call.succeeded() && call.is_blocking() => end_all(),
        _ if !call.succeeded() => {}
        // Handing an object back to another API may wait for the queue.
        Action::Relinquish => end_all(),
        // Whatever waits for the semaphore, in OpenCL or not, can tell the app.
        _ if call.function.has(Attribute::SignalsSemaphores) => end_all(),
        Action::Query if call.function.has(Attribute::NeedsCompletion) => event_reached(call.args()[0]),
        _ if call.asks(Kind::Event, cl::CL_EVENT_COMMAND_EXECUTION_STATUS) && has_started() => {
            event_reached(call.args()[0])
        }
        _ if call.function.enqueues => enqueued(call),
        _ => {}
    }
}

/// Notes which writes a command follows, and ends their watch if it has blocked until it was complete.
fn enqueued(call: &AppCall) {
    if_watching(|sources| {
        // A command buffer can run on queues that its call does not name.
        let Some(queue) = call.handle(Kind::Queue) else { return sources.end(|_| true) };
        sources.commands += 1;
        let place = Place { queue: queue.word(), number: sources.commands };
        let wait_list = call.handles(Kind::Event).unwrap_or_default();
        for awaited in wait_list.iter().filter_map(|event| sources.events.get(&event.word())) {
            let is_new = |write: &&mut WatchedWrite| write.precedes(*awaited) && !write.precedes(place);
            sources.writes.iter_mut().filter(is_new).for_each(|write| write.followers.push(place));
        }
        sources.events.extend(call.app_event().map(|event| (event, place)));
        if sources.events.len() > MAX_EVENTS {
            sources.end(|_| true);
        } else if call.is_blocking() {
            sources.end(|write| write.precedes(place));
        }
    });
}

/// The app is about to learn that the commands of this queue are complete.
fn queue_finished(queue: u64) {
    if_watching(|sources| sources.end(|write| write.precedes(Place { queue, number: u64::MAX })));
}

/// The app is about to learn that this event's command has started, or is complete.
pub fn event_reached(event: u64) {
    if_watching(|sources| {
        if let Some(&place) = sources.events.get(&event) {
            sources.end(|write| write.precedes(place));
        }
    });
}

/// A command is about to write or unmap these addresses, which it may do once a write from them has run.
pub fn before_command_changes(spans: impl Iterator<Item = Range<u64>>) {
    if_watching(|sources| spans.for_each(|span| sources.end(|write| overlap(&write.source.span(), &span))));
}

/// The app is about to learn something from which it may conclude that any write is complete.
pub fn end_all() {
    if_watching(|sources| sources.end(|_| true));
}

impl WriteSources {
    fn end(&mut self, has_ended: impl Fn(&WatchedWrite) -> bool) {
        self.writes.extract_if(.., |write| has_ended(write)).for_each(|write| write.compare());
        if self.writes.is_empty() {
            self.events.clear();
            IS_WATCHING.store(false, SeqCst);
        }
    }
}

impl WatchedWrite {
    fn precedes(&self, command: Place) -> bool {
        self.followers.iter().any(|first| first.queue == command.queue && first.number <= command.number)
    }

    /// Records the first block that is not as it was.
    fn compare(&self) {
        let mut copy = Vec::new();
        let reuse = self.blocks.iter().find_map(|(block, digest)| {
            let is_copied = self.source.copy_part(block.clone(), &mut copy);
            let is_reused = if is_copied { xxh3_128(&copy) != *digest } else { self.source.is_unmapped() };
            is_reused.then(|| Reuse { bytes: block.clone(), is_unmapped: !is_copied })
        });
        reuse.into_iter().for_each(|reuse| self.call.fact(Fact::Reused(reuse)));
    }
}
