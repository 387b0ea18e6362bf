//! Makes recorded calls on the chosen device.
//!
//! The player holds one reference to each object for as long as the [`State`] keeps it alive. The app's retains and
//! releases move only the state's count, so an app's or a trace's wrong release never frees what is still in use.

mod adapt;
mod build;
mod contents;
mod copies;
mod detached;
mod doubles;
mod limits;
mod macros;
mod noisy;
mod noisy_builds;
mod objects;
mod relocate;
mod scan;
mod transfer;
mod unused;
mod words;

pub(crate) use transfer::ReadBack;

use crate::devices::is_same_model;
use crate::driver::{Driver, Word, checked, input, output};
use crate::platform::HostMemory;
use crate::{Settings, SourceLine};
use clreplay_format::functions as f;
use clreplay_format::{
    Access, Action, Call, Damage, Device, Kind, ObjectId, Position, Provider, Returns, Role, State, Status, Storage,
    Trace,
};
use clreplay_model::KernelCache;
use objects::Live;
use opencl_sys as cl;
use relocate::Relocations;
use rustc_hash::{FxHashMap, FxHashSet};
use words::Words;

/// Why a call, or a look at memory, did not go through.
#[derive(Debug)]
pub(crate) enum Stop {
    /// The driver gave an error.
    Failed(Failure),
    /// The device lacks this.
    Unsupported(String),
    /// The call cannot be made, on any device, for this reason.
    Impossible(String),
    /// The trace cannot be read on.
    Damaged(Damage),
}

#[derive(Debug, Default)]
pub(crate) struct Failure {
    pub status: Status,
    pub log: Option<String>,
    pub source: Option<SourceLine>,
}

impl From<Status> for Stop {
    fn from(status: Status) -> Self {
        Self::Failed(Failure { status, ..Failure::default() })
    }
}

impl From<Damage> for Stop {
    fn from(damage: Damage) -> Self {
        Self::Damaged(damage)
    }
}

/// What came of a call that did not fail.
pub(crate) enum Played {
    /// The driver accepted it.
    Accepted,
    /// The driver accepted it, and gave the app these bytes.
    Read(ReadBack),
    /// It was not put to the driver, or its status means nothing here.
    Passed,
}

pub(crate) struct Player<'a> {
    pub driver: Driver,
    pub trace: &'a Trace,
    pub settings: &'a Settings,
    pub state: State,
    pub kernel_cache: KernelCache<'a>,
    /// The ways in which calls were changed to suit the device, since this was last emptied.
    pub adapted: Vec<String>,
    /// Whether its own looks at memory go through maps, in place of reads and writes.
    pub by_maps: bool,
    device: Device,
    /// The platform's version of OpenCL.
    version: (u8, u8),
    /// Whether the trace was recorded on this very model and driver.
    is_at_home: bool,
    live: FxHashMap<ObjectId, Live>,
    /// Queues with commands that nothing has waited for.
    busy: Vec<ObjectId>,
    /// Room for a piece of an object, kept between uses.
    spare: Vec<u8>,
    scanners: scan::Scanners,
    copies: copies::Copies,
    relocations: Relocations,
    unused: unused::Unused,
    /// Present in a worker that reruns commands with noise.
    noisy: Option<Box<noisy::Noisy>>,
    /// The contexts that its kernels were built for, which it never releases.
    kept_contexts: FxHashSet<ObjectId>,
    /// An address that faults, for pointers that no driver should follow.
    nowhere: Word,
}

impl<'a> Player<'a> {
    pub(crate) fn new(driver: Driver, device: Device, trace: &'a Trace, settings: &'a Settings) -> Self {
        let recorded = clreplay_model::recorded_device(trace.summary()).unwrap_or(&device);
        Self {
            driver,
            trace,
            settings,
            state: State::default(),
            kernel_cache: KernelCache::new(trace, settings, device.clone()),
            adapted: Vec::new(),
            by_maps: false,
            is_at_home: is_same_model(recorded, &device) && recorded.driver() == device.driver(),
            version: clreplay_model::version(&device.platform.text(cl::CL_PLATFORM_VERSION)),
            device,
            live: FxHashMap::default(),
            busy: Vec::new(),
            spare: Vec::new(),
            scanners: scan::Scanners::default(),
            copies: copies::Copies::default(),
            relocations: Relocations::default(),
            unused: unused::Unused::default(),
            noisy: None,
            kept_contexts: FxHashSet::default(),
            nowhere: HostMemory::new(0, 0).map_or(1, |page| Box::leak(Box::new(page)).address()),
        }
    }

    /// Makes a call, which [`Self::apply`] must follow. With `wait`, a command is complete on return.
    pub(crate) fn play(&mut self, call: &Call, wait: bool) -> Result<Played, Stop> {
        if let Some(played) = self.play_noisy(call, wait) {
            return played;
        }
        if self.is_about_unused(call) {
            return Ok(Played::Passed);
        }
        if call.is_blocking() || call.function.action == Action::Finish || !call.completed_events().is_empty() {
            self.flush_across_queues(call.handle(Kind::Queue));
        }
        if call.function.action != Action::Wait {
            self.catch_up(call);
        }
        let Some(call) = self.adapt(call)? else { return Ok(Played::Passed) };
        let call = &*call;
        let played = match call.function.action {
            Action::Query => {
                _ = self.issue(call, self.nowhere, false);
                Ok(Played::Passed)
            }
            Action::Wait
                if call.succeeded() && call.completed_events().iter().all(|event| !self.live.contains_key(event)) =>
            {
                Ok(Played::Passed)
            }
            Action::Build | Action::Compile | Action::Link => self.build(call),
            Action::MakeBuffer | Action::MakeImage => self.make_memory(call),
            Action::MakeSubBuffer if self.is_misaligned(call) => self.make_detached(call),
            _ if call.function.enqueues => self.enqueue(call, wait),
            _ => self.issue(call, self.nowhere, false).map(|_| Played::Accepted),
        };
        match played {
            Err(Stop::Failed(failure)) if call.failure().is_none() => match self.lack_behind(call, &failure) {
                Some(lack) if call.is_build() => self.build_without_unused(call, lack).map(|()| Played::Accepted),
                Some(lack) => Err(Stop::Unsupported(lack)),
                None => Err(Stop::Failed(failure)),
            },
            played => played,
        }
    }

    /// Waits for what the app learnt, by a query or a callback, to be complete.
    fn catch_up(&self, call: &Call) {
        for event in call.completed_events().iter().filter_map(|event| self.handle(Some(Kind::Event), *event).ok()) {
            // SAFETY: the list holds one live event. Its failure shows wherever the app's own wait would show it.
            _ = unsafe { self.driver.run(&f::clWaitForEvents, &[1, input(&event)]) };
        }
    }

    fn enqueue(&mut self, call: &Call, wait: bool) -> Result<Played, Stop> {
        let detached = self.fill_detached(call)?;
        let wait = wait || !detached.is_empty();
        let played = match call.function.action {
            Action::Transfer(transfer) => self.transfer(call, &transfer, wait),
            Action::Unmap => self.unmap(call),
            Action::Launch => self.launch(call, wait),
            _ => self.issue(call, self.nowhere, wait).map(|_| Played::Accepted),
        }?;
        self.drain_detached(&detached).map(|()| played)
    }

    /// Puts one call to the driver, and keeps the objects that it makes.
    fn issue(&mut self, call: &Call, host: Word, wait: bool) -> Result<Words, Stop> {
        let function = call.function;
        let mut words = self.words(call, host)?;
        // Only a command's event tells how it ended.
        let event_at =
            function.find(|role| role == Role::OutHandle(Kind::Event)).filter(|_| wait && !call.returned_error());
        if let Some(at) = event_at {
            words.set_array(at, vec![0]);
        }
        // SAFETY: `words` made each pointer, and cut each count to fit. Callers size the memory behind `host`.
        let result = unsafe { self.driver.call(function, &words.words) }?;
        let status = match (function.returns, function.find(|role| role == Role::OutStatus)) {
            (Returns::Status, _) => result as i32,
            (_, Some(at)) => words.array(at)[0] as i32,
            (Returns::New(_), None) if result == 0 => cl::CL_OUT_OF_RESOURCES,
            _ => 0,
        };
        let own_event = event_at.map(|at: Position| words.array(at)[0]).filter(|event| *event != 0);
        self.adopt(call, result, &words);
        checked(status)?;
        if function.enqueues
            && let Some(queue) = self.state.queue_of(call)
        {
            if !self.busy.contains(&queue) {
                self.busy.push(queue);
            }
            if wait {
                let ended = self.finish(queue).and(own_event.map_or(Ok(()), |event| self.outcome_of(event)));
                own_event
                    .filter(|_| call.event().is_none())
                    .into_iter()
                    .for_each(|event| self.release(Kind::Event, event));
                ended.map_err(|status| self.as_a_read_reports(call, queue).unwrap_or(status))?;
            }
        }
        Ok(words)
    }

    /// After a kernel faults, NVIDIA's wait gives `CL_INVALID_COMMAND_QUEUE` and its event a number without a name.
    /// Only a read gives the status that apps see.
    fn as_a_read_reports(&self, launch: &Call, queue: ObjectId) -> Option<Status> {
        let is_buffer =
            |access: &&Access| self.state.memory(access.object).is_some_and(|it| it.storage == Storage::Buffer);
        let buffer = self.state.accesses(launch).iter().find(is_buffer).filter(|_| launch.is_launch())?.object;
        let (queue, buffer, mut byte) = (self.handle(None, queue).ok()?, self.handle(None, buffer).ok()?, 0u8);
        // SAFETY: both handles are live, and the read of one byte blocks.
        let read = unsafe { self.driver.run(&f::clEnqueueReadBuffer, &[queue, buffer, 1, 0, 1, output(&mut byte)]) };
        read.err().filter(|status| status.0 == cl::CL_OUT_OF_RESOURCES)
    }

    fn outcome_of(&self, event: Word) -> Result<(), Status> {
        // SAFETY: the event is live.
        let answer = unsafe { self.driver.ask(&f::clGetEventInfo, &[event], cl::CL_EVENT_COMMAND_EXECUTION_STATUS) };
        checked(answer.and_then(|status| status.try_into().ok()).map_or(0, i32::from_le_bytes).min(0))
    }

    /// A command may wait for an event of another queue, which need not start until it is flushed. The app may have
    /// done that later than we wait.
    fn flush_across_queues(&self, own: Option<ObjectId>) {
        for queue in self.busy.iter().filter(|busy| Some(**busy) != own).filter_map(|queue| self.live.get(queue)) {
            // SAFETY: the queue is live. Its failure shows when it is waited for.
            _ = unsafe { self.driver.run(&f::clFlush, &[queue.handle]) };
            self.mark(queue.handle);
        }
    }

    /// rusticl's `clFinish` waits only for commands that were not flushed yet, so it is given one.
    fn mark(&self, queue: Word) {
        if self.offers(&f::clEnqueueMarkerWithWaitList) {
            // SAFETY: the queue is live, and the marker has neither a wait list nor an event.
            _ = unsafe { self.driver.run(&f::clEnqueueMarkerWithWaitList, &[queue]) };
        }
    }

    fn finish(&mut self, queue: ObjectId) -> Result<(), Status> {
        self.flush_across_queues(Some(queue));
        self.busy.retain(|busy| *busy != queue);
        // SAFETY: the queue is live.
        self.live.get(&queue).map_or(Ok(()), |queue| unsafe { self.driver.run(&f::clFinish, &[queue.handle]) })
    }

    /// Waits for every command.
    pub(crate) fn settle(&mut self) -> Result<(), Status> {
        self.busy.iter().filter_map(|queue| self.live.get(queue)).for_each(|queue| self.mark(queue.handle));
        self.busy.clone().into_iter().try_for_each(|queue| self.finish(queue))
    }

    /// Whether the recorded driver runs the recorded programs, with no layer in between.
    pub(crate) fn runs_as_recorded(&self) -> bool {
        let is_edited = !self.settings.edits.is_empty() || !self.settings.build_options.is_empty();
        self.is_at_home && !is_edited && !self.driver.has_layers
    }

    fn limit(&self, name: u32) -> u64 {
        self.device.info.number(name).unwrap_or(0)
    }

    /// Whether the platform has the function. A loader exports functions that an older driver leaves null.
    fn offers(&self, function: &'static clreplay_format::Function) -> bool {
        let has = match function.provider {
            Provider::Core(major, minor) => (major, minor) <= self.version,
            Provider::Extension(name) => self.device.has_extension(name),
        };
        has && self.driver.has(function)
    }
}
