//! The bytes that cross between the app and the device, saved at a moment when they are the right ones.
//!
//! A read's bytes exist only once it is complete, and a write's may come from a read that is not. The app may reuse or
//! unmap that memory for another command before either has run, so some bytes must be copied away in queue order.

use super::backlog::{Command, HostUse, backlog};
use super::settling::finish;
use crate::app_memory::HostBox;
use crate::contents::{Contents, Stream};
use crate::driver::Event;
use crate::link;
use crate::memory::Extent;
use crate::read::{Fetch, Reader};
use clreplay_channel::Note;
use clreplay_format::Layout;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

/// Some of the app's bytes that the trace needs.
pub struct Crossing {
    pub host: HostBox,
    pub is_upload: bool,
    pub stand_in: Option<StandIn>,
}

/// A copy to take a crossing's bytes from, instead of the app's memory.
pub struct StandIn {
    pub copy: Arc<Fetch>,
    /// Where the bytes lie in what was copied from, and where in that the copy begins.
    layout: Layout,
    start: u64,
}

impl StandIn {
    fn contents(&self) -> Option<Contents> {
        let (mut stream, bytes) = (Stream::new(), self.copy.bytes().ok()?);
        for row in self.layout.rows() {
            stream.push(bytes.get((row.start - self.start) as usize..(row.end - self.start) as usize)?);
        }
        Some(stream.finish())
    }
}

impl Crossing {
    pub fn new(host: HostBox, is_upload: bool) -> Self {
        Self { host, is_upload, stand_in: None }
    }

    /// Takes an upload from where it lands, behind its command's event. Drivers differ on when they read the app's
    /// memory (NVIDIA's reads small writes as they are enqueued), so only the device knows which bytes it got.
    pub fn read_back(&mut self, reader: &Reader, written: &Extent, layout: Layout, event: u64) -> Option<Arc<Event>> {
        let extent = written.smallest_snapshot();
        let copy = Arc::new(reader.fetch(&extent, &[event]).ok()?);
        Some(self.stand_in.insert(StandIn { copy, layout, start: extent.range.start }).copy.event.clone())
    }

    pub fn record(&self, command: &Command) {
        match self.stand_in.as_ref().map_or_else(|| Contents::of_host(&self.host), StandIn::contents) {
            Some(contents) if self.is_upload => {
                command.writes.iter().for_each(|extent| extent.learn_pointers(&contents));
                link::note(&Note::Upload(command.name.0, contents.bytes));
            }
            Some(contents) => link::note(&Note::Download(command.name.0, contents.bytes)),
            None if self.is_upload => link::note(&Note::Lacks("the bytes of a write could not be saved".into())),
            None => {}
        }
    }
}

/// Saves what unfinished commands have in the spans of the app's memory that a new one will overwrite or unmap. Gives
/// the events for which the new command must wait.
pub fn rescue(new: &Command, doomed: &[Range<u64>], reader: &Reader) -> Vec<Arc<Event>> {
    let threatened: Vec<_> =
        doomed.iter().flat_map(|span| backlog().host_uses(span).cloned().collect::<Vec<_>>()).collect();
    let can_follow = |other: &Command| other.queue.context == new.queue.context && backlog().opens_before(other, new);
    let unfinished =
        threatened.iter().filter(|used| can_follow(&used.command) && !finish(&used.command, Instant::now(), None));
    let save = |used: &HostUse| {
        let guard = copy_away(used, reader);
        if doomed.iter().any(|span| span.start <= used.span.start && used.span.end <= span.end) {
            backlog().drop_host_use(used);
        }
        guard
    };
    unfinished.filter_map(save).collect()
}

fn copy_away(used: &HostUse, reader: &Reader) -> Option<Arc<Event>> {
    let wanted = |crossing: &Crossing| crossing.stand_in.is_none() && crossing.host.span() == used.span;
    let (remainder, (_, event)) = (&used.command.remainder, used.command.parked.get()?);
    link::lock(remainder).as_ref().filter(|remainder| remainder.crossings.iter().any(wanted))?;
    // Other drivers may copy the app's memory out of turn. The trace then goes without bytes that the app never sees.
    let in_turn = reader.queue.device_type & opencl_sys::CL_DEVICE_TYPE_CPU != 0;
    let copy = in_turn.then(|| reader.fetch_host(used.span.clone(), &[event.handle]).ok()).flatten().map(Arc::new);
    if let Some(remainder) = link::lock(remainder).as_mut() {
        match &copy {
            Some(copy) => remainder.crossings.iter_mut().filter(|crossing| wanted(crossing)).for_each(|crossing| {
                crossing.stand_in =
                    Some(StandIn { copy: copy.clone(), layout: crossing.host.0, start: used.span.start });
            }),
            None => remainder.crossings.retain(|crossing| crossing.is_upload || !wanted(crossing)),
        }
    }
    copy.map(|copy| copy.event.clone())
}
