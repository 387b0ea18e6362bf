//! Makes recorded calls on the chosen device.
//!
//! The player holds one reference to each object for as long as the [`State`] keeps it alive. The app's retains and
//! releases change only the state's count, so a wrong release in a trace never frees what is still in use.

mod arguments;
mod buffer_copy;
mod build;
mod build_options;
mod device_addresses;
mod driver_call;
mod fingerprints;
mod launch;
mod memory;
mod noise;
mod noise_kernels;
mod objects;
mod own_transfers;
mod prepared_call;
mod relocate;
mod simplified_builds;
mod sub_buffers;
mod timer;
mod transfer;
mod unsupported;
mod unsupported_code;
mod wider_images;

pub(crate) use prepared_call::PreparedCall;
pub use simplified_builds::{MAX_BUILD_ATTEMPTS, add_macros_from_log};
pub(crate) use timer::Timer;
pub(crate) use transfer::ReadBack;

use crate::Settings;
use crate::driver::{Driver, Word};
use crate::platform::HostMemory;
use clreplay_format::functions as f;
use clreplay_format::{Action, Call, Damage, Device, Kind, ObjectId, State, Status, Trace};
use clreplay_model::portability::{self, Capabilities, WithoutHints};
use clreplay_model::reasons::{Adaptation, MissingFeature, Unplayable};
use clreplay_model::{KernelCache, Reason, SourceLine, recorded_device};
use rustc_hash::{FxHashMap, FxHashSet};
use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::mem::ManuallyDrop;
use std::rc::Rc;

/// Why a call, or a read or write of an object, did not succeed.
#[derive(Debug)]
pub(crate) enum PlayError {
    /// The driver gave an error.
    Failed(DriverError),
    /// The driver gave an error to a transfer of this owner's bytes that the player added.
    OwnTransfer(ObjectId, Status),
    /// The device lacks a feature, or states a limit that the call exceeds.
    Unsupported(Reason),
    /// The call cannot be made, whatever the device offers.
    Impossible(Reason),
    /// The trace cannot be read any further.
    Damaged(Damage),
}

type Result<T, E = PlayError> = std::result::Result<T, E>;

/// A driver's error status, with the log and the first faulty line if it is a build's.
#[derive(Debug, Default)]
pub(crate) struct DriverError {
    pub status: Status,
    pub log: Option<String>,
    pub source: Option<SourceLine>,
}

impl From<Status> for PlayError {
    fn from(status: Status) -> Self {
        Self::Failed(DriverError { status, ..DriverError::default() })
    }
}

impl From<Damage> for PlayError {
    fn from(damage: Damage) -> Self {
        Self::Damaged(damage)
    }
}

impl From<MissingFeature> for PlayError {
    fn from(feature: MissingFeature) -> Self {
        Self::Unsupported(feature.into())
    }
}

impl From<Unplayable> for PlayError {
    fn from(why: Unplayable) -> Self {
        Self::Impossible(why.into())
    }
}

/// What came of a call that did not fail.
pub(crate) enum PlayOutcome {
    /// The driver accepted it.
    Accepted,
    /// The driver accepted it, and gave the app these bytes.
    Read(ReadBack),
    /// It did not reach the driver, or its status means nothing on this device.
    Skipped,
}

pub(crate) struct Player<'a> {
    pub driver: &'static Driver,
    pub trace: &'a Trace,
    pub settings: &'a Settings,
    pub state: State,
    pub kernel_cache: KernelCache<'a>,
    /// How calls were changed to suit the device, since this was last emptied.
    pub adaptations: Vec<Adaptation>,
    /// Whether the player's own reads and writes of objects go through maps.
    pub by_maps: bool,
    /// Whether launches are left out, while all else is done as if they ran.
    pub skips_launches: bool,
    pub keeps_own_rounding: bool,
    /// Present if the app's commands are timed.
    pub timer: Option<Rc<RefCell<Timer>>>,
    target: Capabilities,
    /// What is left at the end is not released, since some drivers then crash or hang.
    objects: ManuallyDrop<FxHashMap<ObjectId, objects::DriverObject>>,
    /// Queues with commands that nothing has waited for.
    busy_queues: BTreeSet<ObjectId>,
    /// Those of them that have got a command since the player last flushed them.
    unflushed_queues: BTreeSet<ObjectId>,
    /// A buffer for one chunk of an object, kept between uses.
    chunk_buffer: Vec<u8>,
    /// Each [`ReadBack`] that points into a map holds a copy of this.
    map_readers: Rc<()>,
    scanners: fingerprints::Scanners,
    copy_tests: buffer_copy::CopyTests,
    relocations: relocate::Relocations,
    buffer_addresses: FxHashMap<ObjectId, device_addresses::BufferAddress>,
    rebuilds: simplified_builds::Rebuilds,
    /// How kernels use image formats. It is present once an image has been widened.
    kernel_uses: Option<wider_images::KernelUses>,
    refused_options: build_options::RefusedOptions,
    unsupported_kernels: unsupported_code::UnsupportedKernels,
    /// Present in a worker that reruns commands with noise.
    noise: Option<Box<noise::NoiseState>>,
    /// The contexts that such a worker built kernels for, which it never releases.
    kept_contexts: FxHashSet<ObjectId>,
    /// The last launch or kernel argument that could be made again.
    prepared: Option<PreparedCall>,
    /// How many objects have been released.
    releases: u64,
    /// What the driver has returned already for the call that is played next.
    refusal: Option<Result<Word, Status>>,
    /// The address of a page that faults, for pointers that no driver should follow.
    guard_page: Word,
    on_message: fn(&[u8]),
}

impl<'a> Player<'a> {
    /// `on_message` gets what the driver tells a context's callback, on any thread.
    pub(crate) fn new(
        driver: Driver,
        device: Device,
        trace: &'a Trace,
        settings: &'a Settings,
        on_message: fn(&[u8]),
    ) -> Self {
        let driver = &*Box::leak(Box::new(driver));
        Self {
            driver,
            trace,
            settings,
            state: State::default(),
            kernel_cache: KernelCache::new(trace, settings, device.clone()),
            adaptations: Vec::new(),
            by_maps: false,
            skips_launches: false,
            keeps_own_rounding: false,
            timer: None,
            target: Capabilities::new(device, recorded_device(trace.summary()), |function| driver.has(function)),
            objects: ManuallyDrop::default(),
            busy_queues: BTreeSet::new(),
            unflushed_queues: BTreeSet::new(),
            chunk_buffer: Vec::new(),
            map_readers: Rc::default(),
            scanners: Default::default(),
            copy_tests: Default::default(),
            relocations: Default::default(),
            buffer_addresses: Default::default(),
            rebuilds: Default::default(),
            kernel_uses: None,
            refused_options: Default::default(),
            unsupported_kernels: Default::default(),
            noise: None,
            kept_contexts: FxHashSet::default(),
            prepared: None,
            releases: 0,
            refusal: None,
            guard_page: HostMemory::new(0, 0).map_or(1, |page| Box::leak(Box::new(page)).address()),
            on_message,
        }
    }

    /// Makes a call, which [`Self::apply`] must follow. With `wait`, a command is complete on return.
    pub(crate) fn play(&mut self, recorded: &Call, wait: bool) -> Result<PlayOutcome> {
        if let Some(outcome) = self.play_with_noise(recorded, wait) {
            return outcome;
        }
        if self.is_for_dropped_kernel(recorded) || (self.skips_launches && recorded.is_launch()) {
            return Ok(PlayOutcome::Skipped);
        }
        if let Some(outcome) = self.play_with_device_addresses(recorded) {
            return outcome;
        }
        self.synchronize_before(recorded);
        portability::check_replayable(recorded)?;
        let Some(mut call) = portability::rewrite(recorded, Some(&self.target), &mut self.adaptations)? else {
            return Ok(PlayOutcome::Skipped);
        };
        if let Some(queue) = self.timer.as_ref().and_then(|timer| timer.borrow().queue(&call)) {
            call = Cow::Owned(queue);
        }
        self.resolve_argument(&mut call);
        let missing = self.missing_feature(&call).filter(|_| !self.target.may_crash_again(&call));
        if let Some(outcome) = self.create_wider_image(&call, missing.as_ref()) {
            return outcome;
        }
        if let Some(feature) = missing {
            return if call.returned_error() { Ok(PlayOutcome::Skipped) } else { Err(feature.into()) };
        }
        match self.dispatch(&call, wait) {
            Err(PlayError::Failed(error)) if call.failure().is_none() => self.recover(&call, error, wait),
            Err(PlayError::Unsupported(cause)) if call.is_build() => self.rebuild(&call, cause, None),
            Ok(_) if portability::is_empty_transfer(recorded) => Ok(PlayOutcome::Skipped),
            outcome => outcome,
        }
    }

    /// Deals with a call that has failed here and not in the recording: adapts it, or tells what the device lacks.
    fn recover(&mut self, call: &Call, error: DriverError, wait: bool) -> Result<PlayOutcome> {
        match portability::without_refused_hints(call, error.status.0, &mut self.adaptations) {
            Some(WithoutHints::Call(plain)) => return self.play(&plain, wait),
            Some(WithoutHints::Nothing) => return Ok(PlayOutcome::Skipped),
            None => {}
        }
        match self.cause_of(call, &error) {
            Some(cause) if call.is_build() => self.rebuild(call, cause, error.log.as_deref()),
            cause => Err(cause.map_or(PlayError::Failed(error), PlayError::Unsupported)),
        }
    }

    fn dispatch(&mut self, call: &Call, wait: bool) -> Result<PlayOutcome> {
        match call.function.action {
            Action::Query => return self.submit(call, false).or(Ok(())).map(|()| PlayOutcome::Skipped),
            Action::Wait if call.succeeded() && !call.completed_events().iter().any(|event| self.exists(*event)) => {
                return Ok(PlayOutcome::Skipped);
            }
            _ if call.function.enqueues => return self.enqueue_with_wider_images(call, wait),
            Action::Build | Action::Compile | Action::Link => self.build(call)?,
            Action::MakeBuffer | Action::MakeImage => self.create_memory(call)?,
            Action::MakeSubBuffer if self.is_misaligned(call) => self.emulate_sub_buffer(call)?,
            Action::Release => self.submit_release(call)?,
            Action::SetArg => self.set_argument(call)?,
            _ => self.submit(call, false)?,
        }
        Ok(PlayOutcome::Accepted)
    }

    fn enqueue(&mut self, call: &Call, wait: bool) -> Result<PlayOutcome> {
        let emulated = self.load_sub_buffers(call)?;
        let (wait, mut read) = (wait || !emulated.is_empty(), None);
        match call.function.action {
            Action::Transfer(transfer) => read = self.transfer(call, &transfer, wait)?,
            Action::Unmap => self.unmap(call)?,
            Action::Launch => self.launch(call, wait)?,
            _ => self.submit(call, wait)?,
        }
        self.store_sub_buffers(&emulated).map(|()| read.map_or(PlayOutcome::Accepted, PlayOutcome::Read))
    }

    /// Flushes what a call may wait for, and waits for the events that a query or callback showed to be complete.
    fn synchronize_before(&mut self, call: &Call) {
        let completed = call.completed_events();
        if call.blocks_on_queue() || !completed.is_empty() {
            self.flush_other_queues(call.handle(Kind::Queue));
        }
        let learnt = completed.iter().filter(|_| call.function.action != Action::Wait);
        for event in learnt.filter_map(|event| self.handle(Some(Kind::Event), *event).ok()) {
            // Its failure shows wherever the app's own wait would show it.
            _ = event.wait();
        }
    }

    /// A command may wait for an event of another queue, which need not start until it is flushed. The app may have
    /// flushed it later than the player waits. A queue's failure shows when it is waited for.
    fn flush_other_queues(&mut self, own: Option<ObjectId>) {
        while let Some(&queue) = self.unflushed_queues.iter().find(|queue| Some(**queue) != own) {
            self.unflushed_queues.remove(&queue);
            _ = self.objects.get(&queue).map(|queue| queue.handle.sync(&f::clFlush));
            self.enqueue_marker(&queue);
        }
    }

    /// rusticl's `clFinish` waits only for commands that were not flushed yet, so it is given one.
    fn enqueue_marker(&self, queue: &ObjectId) {
        let marker = &f::clEnqueueMarkerWithWaitList;
        _ = self.objects.get(queue).filter(|_| self.target.offers(marker)).map(|queue| queue.handle.sync(marker));
    }

    fn finish(&mut self, queue: ObjectId) -> Result<(), Status> {
        self.flush_other_queues(Some(queue));
        self.unflushed_queues.remove(&queue);
        if self.busy_queues.remove(&queue) {
            self.enqueue_marker(&queue);
        }
        self.objects.get(&queue).map_or(Ok(()), |queue| queue.handle.sync(&f::clFinish))
    }

    /// Waits for every command.
    pub(crate) fn finish_all(&mut self) -> Result<(), Status> {
        while let Some(&queue) = self.busy_queues.first() {
            self.finish(queue)?;
        }
        Ok(())
    }

    /// Whether the recorded driver runs the recorded programs, with no layer in between.
    pub(crate) fn runs_as_recorded(&self) -> bool {
        self.is_recorded_setup() && !self.driver.has_layers
    }

    /// Whether the recorded driver runs the recorded programs.
    pub(crate) fn is_recorded_setup(&self) -> bool {
        self.target.is_recorded && self.settings.edits.is_empty() && self.settings.build_options.is_empty()
    }
}
