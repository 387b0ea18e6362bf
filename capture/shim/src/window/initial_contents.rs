//! Records what memory held when the segment began, just before the segment first uses it.

use super::pause::Pause;
use crate::app_call::AppCall;
use crate::app_queue::AppQueue;
use crate::command::in_flight::{follows_all, queue_of};
use crate::command::pending::{is_busy, next_sequence, pending};
use crate::command::tracked_command::SharedCommand;
use crate::command::transfer_plan::{CommandKind, CommandPlan};
use crate::command::wait_limits::with_read_queue;
use crate::connection::{self, ThreadMode};
use crate::device_memory::{DirectAccess, Extent, OwnerKind, joined};
use crate::kernel_args::KernelArg;
use crate::objects::{self, AppObjects, objects};
use crate::{recording, small_reads};
use clreplay_channel::{InitialBytes, ShimNote, WindowNote};
use clreplay_format::{Action, Key, Kind, Ranges, Returns};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};

/// Objects up to this size that the last segment used are read together, which saves a wait for each.
const SMALL: u64 = 256 << 10;

/// Whether all the commands of earlier segments have ended.
static IS_DRAINED: AtomicBool = AtomicBool::new(false);
/// The commands numbered below this belong to earlier segments.
static FIRST_COMMAND: AtomicU64 = AtomicU64::new(0);
/// Whether the segment has had no command yet.
static IS_NEW: AtomicBool = AtomicBool::new(false);

pub fn is_drained() -> bool {
    IS_DRAINED.load(SeqCst)
}

pub fn set_drained(is_drained: bool) {
    IS_DRAINED.store(is_drained, SeqCst);
}

pub fn begin_segment() {
    FIRST_COMMAND.store(next_sequence(), SeqCst);
    IS_NEW.store(true, SeqCst);
}

/// The parts of an extent of which the trace would know nothing, if it began with this segment.
fn unrecorded_parts(extent: &Extent) -> Vec<Extent> {
    let mut state = extent.owner.state();
    let recorded = &state.use_in(recording::segment()).recorded;
    if recorded.within(extent.range.clone()).next() == Some(extent.range.clone()) {
        return Vec::new();
    }
    if recorded.is_empty() {
        return vec![extent.smallest_snapshot()];
    }
    let mut missing = Ranges::from(extent.range.clone());
    recorded.within(extent.range.clone()).for_each(|range| missing.remove(range));
    missing.iter().map(|range| Extent { range, ..extent.clone() }.smallest_snapshot()).collect()
}

fn mark_recorded(extent: &Extent) {
    extent.owner.state().use_in(recording::segment()).recorded.insert(extent.range.clone());
}

/// An object that the segment has made needs no initial contents.
pub fn note_new_memory(call: &AppCall) {
    let made = match call.function.returns {
        Returns::New(Kind::Mem) => objects().extent(call.result()),
        Returns::New(Kind::Allocation) => objects().allocation_from(call.result()),
        _ => None,
    };
    made.iter().filter(|extent| extent.owner.handle == call.result()).for_each(mark_recorded);
}

/// Whether the segment has launched kernels on all of this one's memory before, as it has for most launches.
fn is_launched_again(kernel: u64) -> bool {
    let (objects, segment) = (objects(), recording::segment());
    let is_known = |(_, argument)| match argument {
        KernelArg::Word(word) => objects.mems.get(&word).is_none_or(|mem| mem.launched_in == segment),
        KernelArg::Pointers(_) => true,
    };
    !objects.has_pointees() && objects.kernels.get(&kernel).is_some_and(|kernel| kernel.args.iter().all(is_known))
}

fn note_launch(kernel: u64) {
    let AppObjects { kernels, mems, .. } = &mut *objects();
    for (_, argument) in kernels.get(&kernel).into_iter().flat_map(|kernel| kernel.args.iter()) {
        if let KernelArg::Word(word) = argument {
            mems.entry(word).and_modify(|mem| mem.launched_in = recording::segment());
        }
    }
}

/// A command's memory that is new to the segment.
pub struct FirstUse {
    queue: AppQueue,
    /// What can only be read in queue order, just before the command.
    in_snapshots: Vec<Extent>,
    /// What it replaces whole, if it succeeds.
    overwritten: Vec<Extent>,
}

impl FirstUse {
    /// Records what can be read at once. The call's entry must come after that.
    pub fn begin(call: &AppCall) -> Option<Self> {
        use Action::{Acquire, Launch, RunCommands, RunNative, Transfer, Unmap};
        if !matches!(call.function.action, Launch | RunCommands | Transfer(_) | Unmap | Acquire | RunNative) {
            return None;
        }
        if call.function.action == Launch && is_launched_again(call.arg(Key::kernel)) {
            return None;
        }
        let (queue, mut plan) = (queue_of(call)?, CommandPlan::of(call));
        let mut this = Self { queue, in_snapshots: Vec::new(), overwritten: Vec::new() };
        let is_idle = is_drained() && !ThreadMode::current().in_callback;
        if IS_NEW.swap(false, SeqCst) && is_idle {
            this.read_small_objects();
        }
        if overwrites(call, &plan) {
            this.overwritten = std::mem::take(&mut plan.writes);
        }
        let has_pointers = call.is_launch() && objects().has_pointees();
        loop {
            if has_pointers {
                plan.follow_pointers();
            }
            note_use(&plan);
            // Imported memory has a snapshot before each command anyway.
            let used = plan.extents().filter(|extent| extent.owner.access != DirectAccess::Imported);
            let new = joined(used.flat_map(|it| unrecorded_parts(&it.widened())).collect());
            if !is_idle {
                this.in_snapshots = new;
                this.report_blocked_writers(call, &plan);
                return Some(this);
            }
            this.read(&new);
            // What was read may point to more.
            if new.is_empty() || !has_pointers {
                if call.function.action == Launch {
                    note_launch(call.arg(Key::kernel));
                }
                return Some(this);
            }
        }
    }

    fn send(&self, parts: impl IntoIterator<Item = (Extent, InitialBytes)>) {
        let parts: Vec<_> = parts.into_iter().map(|(it, bytes)| (it.owner.token.0, it.range.clone(), bytes)).collect();
        if !parts.is_empty() {
            let queue = [self.queue.word(), self.queue.context, self.queue.device.word()];
            let is_blocked = pending().has_blocked(self.queue.word());
            connection::note(&ShimNote::Window(WindowNote::Initial { queue, is_blocked, parts }));
        }
    }

    /// Another thread may read the same bytes meanwhile. The recorder takes the first, which no command can have changed.
    fn read(&self, extents: &[Extent]) {
        if extents.is_empty() {
            return;
        }
        let read = |queue: &AppQueue| {
            let parts = extents.iter().zip(small_reads::all(queue, extents)).map(|(extent, contents)| {
                let Ok(contents) = contents else { return (extent.clone(), InitialBytes::Unavailable) };
                extent.add_pointees(&contents.pointees);
                // Memory that the host writes gets a snapshot wherever it differs from what the trace last said.
                // The recorder may drop these contents, so they do not count as said.
                if extent.cached().is_some_and(|cached| cached.contents != contents) {
                    extent.invalidate();
                }
                (extent.clone(), InitialBytes::Read(contents.bytes.clone()))
            });
            self.send(parts);
        };
        let may_wait_for_app = pending().user_events.any_unset() || is_busy() && objects::tracks_launches();
        if may_wait_for_app {
            self.queue.with_private_queue(read)
        } else {
            with_read_queue(&self.queue, read)
        }
        extents.iter().for_each(mark_recorded);
    }

    /// Another thread could release one of them before its contents are in the trace, so there must be none.
    fn read_small_objects(&self) {
        let Some(_pause) = Pause::begin().filter(|_| !connection::has_threads()) else {
            return objects().used_in_segment.clear();
        };
        let mut objects = objects();
        let used = std::mem::take(&mut objects.used_in_segment).into_values().filter_map(|owner| owner.upgrade());
        let live = used.filter(|it| {
            it.size <= SMALL && objects.holds(it) && it.context == self.queue.context && it.is_device_only()
        });
        let wholes: Vec<_> = live.map(Extent::whole).collect();
        drop(objects);
        self.read(&Vec::from_iter(wholes.iter().flat_map(unrecorded_parts)));
    }

    /// A command that runs ahead of a blocked one cannot rely on that one's snapshots, and its own would not outlast it.
    fn report_blocked_writers(&mut self, call: &AppCall, plan: &CommandPlan) {
        let (waits, mut pending) = (call.handles(Kind::Event).unwrap_or_default(), pending());
        if !pending.user_events.any_unset()
            || !pending.dependencies(&self.queue, &waits, follows_all(call)).1.is_empty()
        {
            return;
        }
        let blocked: Vec<&SharedCommand> = pending.commands().filter(|command| pending.is_blocked(command)).collect();
        let is_contested = |extent: &&Extent| {
            let memory = blocked.iter().flat_map(|it| match it.id < FIRST_COMMAND.load(SeqCst) {
                true => &it.memory.writes,
                false => &it.memory.initial,
            });
            memory.into_iter().any(|theirs| theirs.overlaps(extent))
        };
        let contested: Vec<_> = plan.extents().filter(is_contested).cloned().collect();
        drop(pending);
        self.send(contested.into_iter().map(|extent| (extent, InitialBytes::Unavailable)));
    }

    /// Has the command's own snapshots hold what could not be read at once. Its entry must have been recorded.
    pub fn request_snapshots(&mut self, call: &mut AppCall) {
        let part = |it: &Extent| (it.clone(), InitialBytes::InSnapshot(it.owner.is_host_writable()));
        self.send(self.in_snapshots.iter().map(part));
        self.in_snapshots.iter().for_each(mark_recorded);
        call.initial = std::mem::take(&mut self.in_snapshots);
    }

    /// The command has succeeded.
    pub fn finish(self) {
        let new: Vec<_> = self.overwritten.iter().flat_map(unrecorded_parts).collect();
        self.send(new.iter().map(|extent| (extent.clone(), InitialBytes::Overwritten)));
        new.iter().for_each(mark_recorded);
    }
}

/// Whether nothing of what the command writes matters from before it.
fn overwrites(call: &AppCall, plan: &CommandPlan) -> bool {
    let is_whole = |it: &Extent| !matches!(it.owner.kind, OwnerKind::Image(_)) || it.len() == it.owner.size;
    let is_packed = plan.on_device.is_some_and(|layout| layout.is_packed()) && plan.writes.iter().all(is_whole);
    // The snapshots of a copy or a fill cover more than it writes, and other commands may run before a blocked one.
    let is_upload = plan.kind == CommandKind::HostTransfer && !call.is_launch() && is_packed;
    plan.kind == CommandKind::External || is_upload && !pending().user_events.any_unset()
}

fn note_use(plan: &CommandPlan) {
    let reads = plan.reads.iter().map(|extent| (&extent.owner, false));
    for (owner, writes) in reads.chain(plan.writes.iter().map(|extent| (&extent.owner, true))) {
        let mut state = owner.state();
        let used = state.use_in(recording::segment());
        used.is_written |= writes && plan.kind == CommandKind::Compute;
        if !std::mem::replace(&mut used.is_used, true) {
            drop(state);
            objects().used_in_segment.insert(owner.handle, Arc::downgrade(owner));
        }
    }
}
