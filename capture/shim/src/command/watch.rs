//! Takes the snapshots round one command.

use super::backlog::{Command, backlog};
use super::plan::Work;
use crate::contents::Contents;
use crate::driver::Event;
use crate::link::{self, Name};
use crate::memory::{Exposure, Extent};
use crate::objects::state;
use crate::read::{Fetch, NO_ROOM, Reader};
use crate::{app_memory, linux};
use clreplay_channel::Note;
use clreplay_format::{Fact, Moment, Status};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// Counts the launches, copies and fills that have begun, since any of them may write where it should not.
static ERA: AtomicU64 = AtomicU64::new(1);

pub fn era() -> u64 {
    ERA.load(SeqCst)
}

/// Begins a new era, and gives its number.
pub fn new_era() -> u64 {
    ERA.fetch_add(1, SeqCst) + 1
}

/// Counts the times that memory has been opened to a write of the app's.
static DISTURBANCES: AtomicU64 = AtomicU64::new(0);

pub fn disturbances() -> u64 {
    DISTURBANCES.load(SeqCst)
}

/// Notes that memory is open to a write, and gives the new count.
pub fn disturb() -> u64 {
    DISTURBANCES.fetch_add(1, SeqCst) + 1
}

pub fn snapshot(call: &Name, extent: &Extent, moment: Moment, contents: &Contents) {
    extent.learn_pointers(contents);
    let (call, object, offset) = (call.0, extent.owner.name.0, extent.range.start);
    link::with_sender(|sender| {
        let bytes = sender.as_delta(object.0 ^ offset, &contents.bytes);
        sender.note(&Note::Snapshot { call, object, offset, moment, bytes });
    });
}

/// The contents of idle extents. One is read only if it could have changed since it was last read.
pub fn current(reader: &Reader, extents: &[&Extent]) -> Vec<Result<Arc<Contents>, Status>> {
    let trusted = !state().distrusted;
    let fresh =
        |extent: &Extent| extent.recall().filter(|seen| trusted && seen.1 == era() && !extent.owner.is_exposed());
    let known: Vec<_> = extents.iter().map(|extent| fresh(extent)).collect();
    let stale: Vec<_> =
        extents.iter().zip(&known).filter(|(_, known)| known.is_none()).map(|(extent, _)| *extent).collect();
    let mut read = reader.read_all(&stale).into_iter();
    known
        .into_iter()
        .filter_map(|known| known.map(|seen| Ok(seen.0)).or_else(|| Some(read.next()?.map(Arc::new))))
        .collect()
}

/// One snapshot.
#[derive(Default)]
enum Shot {
    #[default]
    Missing,
    Coming(Arc<Fetch>),
    Taken(Arc<Contents>),
}

/// The snapshots of one command, in the order of the extents that it watches.
pub struct Watch {
    work: Work,
    /// What each extent held when the shim last looked, unless a command has written to it since.
    earlier: Vec<Option<Arc<Contents>>>,
    before: Vec<Shot>,
    after: Vec<Shot>,
    /// Copies that are no longer needed, whose memory must last until they are done.
    overtaken: Vec<Arc<Fetch>>,
    /// The first error of the shim's own commands.
    failure: Option<Status>,
    /// The era that the command began, if nothing else ran from then on.
    pub era: u64,
    held: u64,
}

fn extents(command: &Command) -> Vec<&Extent> {
    command.watched.iter().map(|(extent, _)| extent).collect()
}

impl Watch {
    pub fn new(command: &Command, work: Work) -> Self {
        let earlier = extents(command).iter().map(|extent| extent.recall().map(|seen| seen.0)).collect();
        Self {
            work,
            earlier,
            before: Vec::new(),
            after: Vec::new(),
            overtaken: Vec::new(),
            failure: None,
            era: 0,
            held: 0,
        }
    }

    pub fn held(&self) -> u64 {
        self.held
    }

    /// The copies that are on their way.
    pub fn copies(&self) -> impl Iterator<Item = Arc<Fetch>> {
        copies(&self.before).chain(copies(&self.after)).chain(self.overtaken.iter().cloned())
    }

    fn shot<T>(&mut self, outcome: Result<T, Status>, wrap: impl FnOnce(T) -> Shot) -> Shot {
        outcome.map(wrap).unwrap_or_else(|status| {
            self.failure.get_or_insert(status);
            Shot::Missing
        })
    }

    /// Records what the command will find. Nothing that it waits for may be unfinished.
    pub fn look_before(&mut self, command: &Command, reader: &Reader) {
        if self.work != Work::Foreign {
            self.before =
                current(reader, &extents(command)).into_iter().map(|read| self.shot(read, Shot::Taken)).collect();
            (0..self.before.len()).for_each(|index| self.report_before(command, index));
        }
    }

    /// Reads what the command left, now that it is done.
    pub fn look_after(&mut self, command: &Command, reader: &Reader) {
        if self.work != Work::Carries {
            let read = reader.read_all(&extents(command));
            self.after = read.into_iter().map(|read| self.shot(read.map(Arc::new), Shot::Taken)).collect();
        }
    }

    fn fetch(&mut self, command: &Command, reader: &Reader, waits: &[u64]) -> Vec<Shot> {
        let bytes: u64 = extents(command).iter().map(|extent| extent.len()).sum();
        // Commands behind a user event cannot be waited for, and the app must not run out of memory for their copies.
        if backlog().held + bytes > linux::physical_memory() / 4 {
            return extents(command).iter().map(|_| self.shot(Err(NO_ROOM), Shot::Coming)).collect();
        }
        self.held += bytes;
        backlog().held += bytes;
        extents(command)
            .iter()
            .map(|extent| self.shot(reader.fetch(extent, waits).map(Arc::new), Shot::Coming))
            .collect()
    }

    /// Enqueues copies of what the command will find, and gives their events.
    pub fn fetch_before(&mut self, command: &Command, reader: &Reader, waits: &[u64]) -> Vec<Arc<Event>> {
        if self.work != Work::Foreign {
            self.before = self.fetch(command, reader, waits);
        }
        events(&self.before)
    }

    /// Enqueues copies of what the command will leave, and gives their events.
    pub fn fetch_after(&mut self, command: &Command, reader: &Reader, event: u64) -> Vec<Arc<Event>> {
        if self.work != Work::Carries {
            self.after = self.fetch(command, reader, &[event]);
        }
        events(&self.after)
    }

    /// The app is about to be free to store into shared memory, ahead of the copies of it. Until those are done no
    /// later command runs, so the memory itself shows what this one left.
    pub fn look_at_shared(&mut self, command: &Command) {
        for (shot, extent) in self.after.iter_mut().zip(extents(command)) {
            let Shot::Coming(copy) = shot else { continue };
            let shared = extent.owner.exposure == Exposure::Shared && copy.bytes().is_err();
            let bytes = shared.then(|| app_memory::bytes(extent.owner.handle + extent.range.start, extent.len()));
            if let Some(bytes) = bytes.flatten() {
                self.overtaken.push(copy.clone());
                *shot = Shot::Taken(Arc::new(Contents::of(bytes)));
            }
        }
    }

    fn report_before(&self, command: &Command, index: usize) {
        let (extent, Shot::Taken(contents)) = (&command.watched[index].0, &self.before[index]) else { return };
        // Of two commands enqueued together, the later finds what the earlier left only now.
        let earlier = extent.recall().map(|seen| seen.0).or_else(|| self.earlier[index].clone());
        if extent.owner.is_exposed() && earlier.as_ref() != Some(contents) {
            snapshot(&command.name, extent, Moment::Given, contents);
        } else if self.work == Work::Computes && link::settings().full {
            snapshot(&command.name, extent, Moment::Before, contents);
        }
    }

    /// Takes in the copies of a command that has ended. The caller holds them too, so none is released here.
    pub fn collect(&mut self, command: &Command) {
        for index in 0..self.before.len() {
            if let Shot::Coming(fetch) = &self.before[index] {
                self.before[index] = self.shot(arrived(fetch), Shot::Taken);
                self.report_before(command, index);
            }
        }
        for index in 0..self.after.len() {
            if let Shot::Coming(fetch) = &self.after[index] {
                self.after[index] = self.shot(arrived(fetch), Shot::Taken);
            }
        }
    }

    /// Records what the command left, and gives the status that the trace should have for it.
    pub fn report(&mut self, command: &Command, status: Status) -> Status {
        let moment = if self.work == Work::Foreign { Moment::Effect } else { Moment::After };
        let mut overlapped = false;
        command.writes.iter().for_each(Extent::forget);
        let shots = if self.work == Work::Carries { &self.before } else { &self.after };
        for (index, ((extent, contested), shot)) in command.watched.iter().zip(shots).enumerate() {
            let (Shot::Taken(contents), true) = (shot, status.is_success()) else { continue };
            if self.work != Work::Carries {
                snapshot(&command.name, extent, moment, contents);
            }
            let unchanged = matches!(self.before.get(index), Some(Shot::Taken(before)) if before == contents);
            match contested.load(SeqCst) {
                true => overlapped |= !unchanged,
                false => extent.remember(contents.clone(), self.era),
            }
        }
        if overlapped {
            command.name.fact(Fact::Overlapped);
        }
        match self.failure.filter(|_| status.is_success()) {
            Some(failure) if is_the_shims(failure) => {
                link::note(&Note::Lacks(format!("memory could not be read for a snapshot ({failure})")));
                status
            }
            failure => failure.unwrap_or(status),
        }
    }
}

/// Whether an error of the shim's own command means that the driver refused it, rather than that the device faulted.
fn is_the_shims(status: Status) -> bool {
    use opencl_sys as cl;
    match status.0 {
        // After a fault, NVIDIA's driver no longer knows the queue.
        cl::CL_INVALID_COMMAND_QUEUE => false,
        cl::CL_INVALID_DEVICE_QUEUE..=cl::CL_INVALID_VALUE => true,
        cl::CL_MEM_OBJECT_ALLOCATION_FAILURE | cl::CL_IMAGE_FORMAT_NOT_SUPPORTED => true,
        _ => status == NO_ROOM,
    }
}

fn copies(shots: &[Shot]) -> impl Iterator<Item = Arc<Fetch>> {
    shots.iter().filter_map(|shot| if let Shot::Coming(fetch) = shot { Some(fetch.clone()) } else { None })
}

fn events(shots: &[Shot]) -> Vec<Arc<Event>> {
    copies(shots).map(|copy| copy.event.clone()).collect()
}

fn arrived(fetch: &Fetch) -> Result<Arc<Contents>, Status> {
    fetch.bytes().map(|bytes| Arc::new(Contents::of(bytes)))
}
