//! Follows one command from its entry to the return of its call.

use super::completion::{LONG_WAIT, complete, complete_ended, flush, wait_for_queue};
use super::host_transfer::{HostTransfer, SavedCopy};
use super::last_launch::{self, FinishedLaunch};
use super::pending::{self, HostUse, is_busy, next_sequence, pending};
use super::semaphore_signals::Signal;
use super::semaphores::{self, SemaphoreUse};
use super::snapshots::{CommandMemory, CommandSnapshots, EPOCH, POSSIBLE_WRITES};
use super::stray_writes::{self, StrayWriteCheck};
use super::tracked_command::{CompletionWork, SharedCommand, TrackedCommand};
use super::transfer_plan::{CommandKind, CommandPlan};
use super::{reference_counts, save_host_bytes, usm_migration, wait_limits, write_sources};
use crate::app_call::AppCall;
use crate::app_memory::HostRegion;
use crate::app_queue::AppQueue;
use crate::connection::{self, ThreadMode};
use crate::device_memory::{Extent, joined};
use crate::imported_memory;
use crate::objects::{self, objects};
use crate::printf::PrintfLaunch;
use crate::recording::Recording;
use crate::short_wait;
use crate::small_reads::SmallReads;
use crate::snapshot_reader::AsyncRead;
use crate::typed_handles::{SharedEvent, WaitList};
use clreplay_channel::Bytes;
use clreplay_format::{Action, Attribute, Key, Kind, Moment, Place, Status, Transfer};
use opencl_sys as cl;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

/// How NVIDIA's driver ends a launch that wrote where there is no memory. Nothing runs in its context again.
const NVIDIA_FAULT: Status = Status(-9999);

/// A command whose call is in progress.
pub struct InFlight {
    command: SharedCommand,
    plan: CommandPlan,
    work: CompletionWork,
    /// Whether all that it waits for has finished, so that the shim can wait for it in turn.
    can_wait: bool,
    /// If no other command could be running as it began: the count of [`POSSIBLE_WRITES`] then.
    alone_since: Option<u64>,
    stray_writes: Option<StrayWriteCheck>,
    waits: WaitList,
    /// The source of a non-blocking write, unless an earlier command has yet to fill it.
    watched_source: Option<HostRegion>,
    semaphores: SemaphoreUse,
    taken_signals: Vec<Signal>,
    /// The launch before it in its queue, whose events are released while this one runs.
    previous: Option<FinishedLaunch>,
}

pub fn queue_of(call: &AppCall) -> Option<AppQueue> {
    let handle = if call.function.action == Action::RunCommands { queue_of_commands(call)? } else { call.args()[0] };
    let objects = objects();
    let queue = objects.queues.get(&handle)?;
    objects.contexts.get(&queue.context).is_none_or(|context| !context.has_faulted).then_some(*queue)
}

/// The queue that a command buffer is to run on.
fn queue_of_commands(call: &AppCall) -> Option<u64> {
    let listed = call.handles(Kind::Queue)?.first().map(|queue| queue.word());
    listed.or_else(|| Some(objects().command_buffers.get(&call.arg(Key::command_buffer))?.queue))
}

/// Whether it waits for all that is in its queue, as a marker or barrier without a wait list does.
pub fn follows_all(call: &AppCall) -> bool {
    call.function.action.waits_for_whole_queue(call.list(Kind::Event).is_some_and(|(_, count)| call.at(count) > 0))
}

impl InFlight {
    /// Prepares for a command that the driver has not seen yet. `None` if there is nothing to do for it.
    #[inline]
    pub fn begin(call: &mut AppCall) -> Option<Box<Self>> {
        let has_bytes = match call.function.action {
            // Outside a window, it matters only which maps are open and which semaphores are signalled.
            Action::Transfer(Transfer { to: Place::Mapped, .. }) | Action::Unmap => true,
            _ if call.recording == Recording::Objects => call.list(Kind::Semaphore).is_some(),
            _ if !call.initial.is_empty() => true,
            Action::Launch | Action::RunCommands => objects::tracks_launches(),
            Action::Marker | Action::Barrier | Action::Free => false,
            Action::Plain => call.list(Kind::Semaphore).is_some(),
            _ => true,
        };
        // Without bytes of its own, a launch matters only if it follows the shim's reads or may be blocked.
        let is_launch = call.function.action == Action::Launch && !objects::tracks_launches();
        let may_matter = || is_busy() && !(is_launch && pending().impose_nothing());
        if has_bytes || call.is_followed || may_matter() { Self::track(call) } else { None }
    }

    fn track(call: &mut AppCall) -> Option<Box<Self>> {
        let (queue, waits, mut plan) = (queue_of(call)?, call.handles(Kind::Event)?, CommandPlan::of(call));
        let (full, may_wait) = (call.recording == Recording::Full, !ThreadMode::current().in_callback);
        if call.recording == Recording::Objects {
            (plan.upload, plan.download) = (None, None);
        }
        if may_wait && is_busy() {
            wait_limits::complete_earlier(&queue, &waits, plan.kind, full);
        }
        imported_memory::report_planar_use(call);
        let semaphores = SemaphoreUse::of(call);
        let mut locked = pending();
        let (mut after, mut blockers) = locked.dependencies(&queue, &waits, follows_all(call));
        let id = next_sequence();
        let taken_signals = locked.wait_for_semaphores(id, &semaphores.waits_for, &mut after, &mut blockers);
        let is_first = after.is_empty() && blockers.is_empty() && !locked.has_commands(queue.word());
        let is_final = |source: &HostRegion| locked.host_uses(&source.span()).all(|used| !used.writes);
        let watched_source = plan.host_source(call).filter(|source| !call.is_blocking() && is_final(source));
        drop(locked);
        usm_migration::before(call, queue.context, &plan);
        reference_counts::note_memory(call, &plan);
        if call.is_launch() && objects().has_pointees() {
            plan.follow_pointers();
        }
        write_sources::before_command_changes(plan.host_changes());
        let (mut watched, initial) = (plan.watched(full), std::mem::take(&mut call.initial));
        if call.recording == Recording::Objects {
            watched.clear();
        } else if !initial.is_empty() {
            watched = joined([watched, initial.clone()].concat());
        }
        // A command without bytes of its own is tracked if later ones inherit a dependency through it.
        let is_link = !blockers.is_empty() || !after.is_empty() && objects::tracks_launches() || !semaphores.is_empty();
        let is_link = is_link || call.is_followed;
        if watched.is_empty() && !plan.has_records(full) && !is_link && pending().with_reads_after().next().is_none() {
            return None;
        }
        let sample = call.sample.take();
        let is_first = is_first && sample.as_ref().is_none_or(|sample| sample.is_queue_idle);
        let can_wait = full && may_wait && is_first && wait_limits::untracked_have_ended(&queue, &waits);
        let (deadline, raced) = (
            Instant::now() + wait_limits::timeout(&watched, plan.kind),
            watched.iter().map(|_| false.into()).collect(),
        );
        let writes = plan.writes.clone();
        let (token, recording) = (call.token().clone(), call.recording);
        let memory = Arc::new(CommandMemory {
            call: token,
            kind: plan.kind,
            recording,
            sample,
            writes,
            initial,
            watched,
            raced,
        });
        let command = Arc::new(TrackedCommand {
            id,
            queue,
            is_barrier: call.function.action == Action::Barrier,
            after: after.iter().map(|command| command.id).collect(),
            mem: call.handle_word(Kind::Mem),
            memory: memory.clone(),
            deadline,
            pending: Default::default(),
            reports_end: false.into(),
            work: Default::default(),
        });
        pending().enter(&command, &blockers);
        let (snapshots, printf) = (CommandSnapshots::new(memory), PrintfLaunch::begin(call, &queue));
        let work = CompletionWork { snapshots, transfers: Vec::new(), addresses: Vec::new(), printf };
        let waits = WaitList::of_app(&waits);
        let (alone_since, stray_writes) = (None, None);
        let mut this = Box::new(Self {
            command,
            plan,
            work,
            can_wait,
            alone_since,
            stray_writes,
            waits,
            watched_source,
            semaphores,
            taken_signals,
            previous: None,
        });
        call.sequence = next_sequence();
        this.wait_for_reads_after(after);
        this.save_reused_host_memory();
        let _open_maps = this.snapshot_before(call);
        this.change_arguments(call);
        this.before_signals();
        Some(this)
    }

    /// Takes over the launch before it in its queue. The wait for this one is also that for the other's unmaps.
    pub fn follow(&mut self, mut previous: FinishedLaunch) {
        if self.can_wait {
            previous.reads.unmap();
            self.previous = Some(previous);
        } else {
            previous.end();
        }
    }

    /// A signal can let other commands run, as a user event does.
    fn before_signals(&self) {
        if !self.semaphores.signals.is_empty() && pending().semaphores.blocks_any() {
            EPOCH.fetch_add(1, SeqCst);
            POSSIBLE_WRITES.fetch_add(1, SeqCst);
            pending().record_external_waits(Some(&self.command.queue));
        }
    }

    /// Makes the command wait for the shim's reads after those that it follows.
    fn wait_for_reads_after(&mut self, mut followed: Vec<SharedCommand>) {
        if ThreadMode::current().in_callback {
            // It may follow them only in that the app knows that they are done.
            let others: Vec<_> = pending().with_reads_after().cloned().collect();
            let has_ended = |it: &SharedCommand| it.event().is_some_and(|event| event.final_status().is_some());
            followed.extend(
                others.into_iter().filter(|it| it.queue.context == self.command.queue.context && has_ended(it)),
            );
        }
        followed.iter().for_each(|other| self.waits.add(pending().reads_after(other)));
    }

    /// Saves the app's bytes that the trace needs and that will not outlast this command.
    fn save_reused_host_memory(&mut self) {
        let ended = self.plan.download.iter().chain(self.plan.unmaps.iter().map(|mapping| &mapping.host));
        let reused: Vec<_> = ended.map(HostRegion::span).chain(self.plan.host_writes()).collect();
        if !reused.is_empty() {
            self.waits.add(save_host_bytes::save(&self.command, &reused));
        }
        if let (Some(host), Some(_)) = (self.plan.upload, &self.plan.unmaps) {
            self.add_upload(host, !self.waits.added().is_empty() || self.may_change_before_run(&host));
        }
    }

    /// Gives the reads whose maps end when they are dropped.
    fn snapshot_before(&mut self, call: &AppCall) -> Option<SmallReads> {
        let mut reads = None;
        let (TrackedCommand { id, queue, memory, .. }, snapshots) = (&*self.command, &mut self.work.snapshots);
        let own_writes = u64::from(!memory.writes.is_empty());
        let possible_writes = POSSIBLE_WRITES.fetch_add(own_writes, SeqCst) + own_writes;
        if self.can_wait {
            self.alone_since = pending().is_alone(*id).then_some(possible_writes);
            wait_limits::with_read_queue(queue, |queue| {
                reads = snapshots.read_before(queue);
                if self.alone_since.is_some() && call.is_launch() {
                    self.stray_writes = StrayWriteCheck::begin(memory, queue);
                }
            });
        } else {
            self.waits.add(snapshots.enqueue_reads(Moment::Before, queue, &self.waits));
        }
        memory.writes.iter().for_each(Extent::invalidate);
        if memory.kind == CommandKind::Compute {
            snapshots.epoch = EPOCH.fetch_add(1, SeqCst) + 1;
        }
        reads
    }

    /// Adds the shim's reads to the command's wait list, and asks for its event.
    fn change_arguments(&self, call: &mut AppCall) {
        // Events in a marker's empty list would narrow it, and it follows all that is in its queue anyway.
        let needs_list = !self.waits.added().is_empty() && !follows_all(call);
        if let Some((list, count)) = call.list(Kind::Event).filter(|_| needs_list) {
            for (at, word) in [count, list].into_iter().zip(self.waits.args()) {
                // SAFETY: these are a wait list's length and address. The list does not change again, and outlives the call.
                unsafe { call.replace(at.index(), word) };
            }
        }
        // An error for a missing event must stay one.
        if !call.function.has(Attribute::NeedsEvent) {
            call.prepare_event();
        }
    }

    /// Gives the bytes, if they are recorded at once.
    fn add_upload(&mut self, host: HostRegion, is_late: bool) -> Option<Bytes> {
        let mut transfer = HostTransfer::new(host, true);
        if !is_late && let Ok(recorded) = transfer.record_in_place(&self.command.memory) {
            return recorded;
        }
        self.work.transfers.push(transfer);
        None
    }

    /// Whether the app's bytes may still change between now and when the command runs.
    fn may_change_before_run(&self, host: &HostRegion) -> bool {
        let pending = pending();
        pending.is_blocked(&self.command) || pending.host_uses(&host.span()).any(|used| used.writes)
    }

    /// Does what must precede the record of the return.
    pub fn before_return(&mut self, call: &mut AppCall) {
        if !call.succeeded() {
            self.previous.take().into_iter().for_each(FinishedLaunch::end);
            return pending().semaphores.undo_wait(&self.taken_signals);
        }
        for &semaphore in &self.semaphores.signals {
            pending().signal_semaphore(Signal { semaphore, command: self.command.id });
        }
        if call.is_blocking() {
            wait_for_queue(self.command.queue.word(), if self.command.queue.in_order { call.sequence } else { 0 });
            complete_ended();
        }
        if let Some(mapping) = self.plan.mapping(call) {
            let keeps_contents = call.arg(Key::map_flags) & cl::CL_MAP_WRITE_INVALIDATE_REGION == 0
                && call.recording != Recording::Objects;
            (call.mapping, self.plan.download) = (mapping.key, keeps_contents.then_some(mapping.host));
            mapping.extent.owner.write_maps.fetch_add(mapping.writable.into(), SeqCst);
            POSSIBLE_WRITES.fetch_add(1, SeqCst);
            objects().mappings.entry(mapping.host.span().start).or_default().push(mapping);
        }
        if let Some(mapping) = &self.plan.unmaps {
            objects().end_mapping(mapping);
        } else {
            let is_late = |host| !call.is_blocking() && self.may_change_before_run(&host);
            let upload = self.plan.upload.map(|host| (host, is_late(host)));
            let recorded = upload.and_then(|(host, is_late)| self.add_upload(host, is_late));
            if let Some(source) = self.watched_source {
                write_sources::watch(&self.command.memory.call, self.command.queue.word(), source, recorded);
            }
        }
        self.work.transfers.extend(self.plan.download.map(|host| HostTransfer::new(host, false)));
        if call.is_blocking() {
            self.work.record_host_memory();
        }
    }

    /// Completes the command now if it can, and otherwise makes it pending.
    pub fn after_return(mut self: Box<Self>, call: &AppCall) {
        // A marker stands for a command that has no event, as the oldest barriers have none.
        let event = call.take_event().or_else(|| call.succeeded().then(|| self.command.queue.marker().ok())?);
        let Some(event) = event else { return pending::remove(&self.command, &[]) };
        let is_external = || pending().semaphores.external_waits().contains(&self.command.id);
        if !self.semaphores.waits_for.is_empty() && is_external() {
            semaphores::record_end_of_wait(call, &event);
        }
        let read_back = self.read_back_upload(&event).or_else(|| self.read_download_again(call, &event));
        let queue = &self.command.queue;
        let enqueue = || self.work.snapshots.enqueue_small_reads(queue, &event);
        let reads = (self.can_wait && !wait_limits::may_block_reads()).then(enqueue).flatten();
        if call.recording == Recording::Full {
            stray_writes::note_use(self.plan.extents());
        }
        if self.can_wait {
            flush(queue);
            self.previous = None;
            let deadline = self.command.deadline.max(Instant::now() + Duration::from_secs(1));
            // On a CPU each wait is a sleep, so there must be only one. A GPU is polled, and the reads end last anyway.
            let awaited = reads.iter().filter_map(|reads| if queue.is_on_cpu() { reads.last() } else { Some(&event) });
            awaited.for_each(|awaited| short_wait::for_event(queue, awaited));
            if let Some(status) = event.poll_until(deadline) {
                return self.complete_now(event, status, reads, call);
            }
            drop(reads);
            if self.command.memory.writes.iter().any(|extent| extent.owner.has_svm_atomics()) {
                connection::limitation(
                    "a kernel that uses SVM atomics ran at the same time as the app, and the app's stores to SVM during that kernel are not recorded",
                );
            }
        }
        self.make_pending(event, read_back, call);
    }

    /// Reads an upload that could not be recorded yet from where it lands. Drivers differ on when they read the app's
    /// memory (NVIDIA's reads small writes as they are enqueued), so only the device knows which bytes it got.
    fn read_back_upload(&mut self, event: &SharedEvent) -> Option<SharedEvent> {
        let upload = self.work.transfers.iter_mut().find(|transfer| transfer.is_upload)?;
        let (extent, layout) = (self.plan.writes.first()?.smallest_snapshot(), self.plan.on_device?);
        let read = AsyncRead::new(&self.command.queue, &extent, &WaitList::of(event)).ok()?;
        Some(upload.saved.insert(SavedCopy { read, layout, start: extent.range.start }).read.event.clone())
    }

    /// Reads the source of a read into shared USM once more, since the host may be unable to look at the destination.
    fn read_download_again(&mut self, call: &AppCall, event: &SharedEvent) -> Option<SharedEvent> {
        let download = self.work.transfers.iter_mut().find(|it| it.host.is_shared_usm() && call.mapping == 0)?;
        let (extent, layout) = (self.plan.reads.first()?.smallest_snapshot(), self.plan.on_device?);
        let read = AsyncRead::new(&self.command.queue, &extent, &WaitList::of(event)).ok()?;
        Some(download.fallback.insert(SavedCopy { read, layout, start: extent.range.start }).read.event.clone())
    }

    fn complete_now(
        mut self: Box<Self>,
        event: SharedEvent,
        status: Status,
        reads: Option<SmallReads>,
        call: &AppCall,
    ) {
        let mut reads = reads.filter(|_| status.is_success());
        let (TrackedCommand { queue, memory, .. }, work) = (&*self.command, &mut self.work);
        let ran_alone = || self.alone_since == Some(POSSIBLE_WRITES.load(SeqCst));
        let epoch = if ran_alone() { work.snapshots.epoch } else { 0 };
        if status.is_success() {
            wait_limits::with_read_queue(queue, |queue| {
                work.snapshots.read_after(queue, reads.as_mut());
                self.stray_writes.take().into_iter().for_each(|check| check.finish(memory, queue, epoch, ran_alone));
            });
        }
        work.printf.take().into_iter().for_each(|printf| printf.finish(&memory.call, &event, status));
        if status == NVIDIA_FAULT {
            objects().contexts.entry(queue.context).and_modify(|context| context.has_faulted = true);
        }
        work.snapshots.epoch = if ran_alone() { epoch } else { 0 };
        work.reads().iter().for_each(|read| _ = read.has_ended_by(Instant::now() + LONG_WAIT));
        work.record(status);
        pending::remove(&self.command, &[]);
        match (reads, self.command.queue) {
            // Every command is followed for as long as a sample exists.
            (Some(reads), queue) if call.is_launch() && memory.sample.is_none() => {
                last_launch::keep(&queue, FinishedLaunch { reads, _held: (event, self.work, self.command) })
            }
            (reads, _) => reads.into_iter().for_each(SmallReads::finish),
        }
    }

    fn make_pending(mut self: Box<Self>, event: SharedEvent, read_back: Option<SharedEvent>, call: &AppCall) {
        let command = &self.command;
        let mut reads = self.work.snapshots.enqueue_reads(Moment::After, &command.queue, &WaitList::of(&event));
        reads.extend(read_back);
        let has_work = !reads.is_empty() || !self.waits.added().is_empty() || !self.work.transfers.is_empty();
        let is_followed = call.is_followed || objects::tracks_launches();
        if !has_work && !self.plan.is_native && !is_followed && !pending().is_blocked(command) {
            return pending::remove(command, &[]);
        }
        if command.is_barrier {
            // Its event is not that of the reads it was made to wait for.
            reads.extend_from_slice(self.waits.added());
        }
        let unsaved =
            self.work.transfers.iter().filter(|it| it.saved.is_none()).map(|it| (it.host.span(), !it.is_upload));
        let spans = self.plan.host_writes().map(|span| (span, true)).chain(unsaved);
        let uses: Vec<_> = spans.map(|(span, writes)| HostUse { span, writes, command: command.clone() }).collect();
        self.work.addresses = uses.iter().map(|used| used.span.start).collect();
        self.work.snapshots.epoch = 0;
        *connection::lock(&command.work) = Some(self.work);
        pending().add(command, event, reads, uses);
        if call.is_blocking() {
            complete(command, Instant::now() + LONG_WAIT);
        }
    }
}
