//! Gives the app the reference counts that it would get without the shim.
//!
//! The shim first lets go of what it can. The rest is taken out of the driver's answer: its own reference to a pending
//! command's event, and those that the driver holds for the shim's reads. A driver may also keep the event of each
//! memory object's last command, which is then a read of the shim's in place of the app's command.

use super::pending::{next_sequence, pending};
use super::tracked_command::CompletionWork;
use super::transfer_plan::CommandPlan;
use super::{command_references, completion, device_times};
use crate::app_call::AppCall;
use crate::connection::{self, ThreadMode};
use crate::device_memory::{LastCommand, LastRead, OwnerKind};
use crate::objects::{CommandReferences, objects};
use crate::read_space::ReadSpace;
use crate::snapshot_reader::AsyncRead;
use crate::typed_handles::AppHandle;
use crate::{fingerprints, small_reads};
use clreplay_format::{Action, Key, Kind};
use opencl_sys as cl;
use rustc_hash::FxHashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Until any event is counted, retains and releases of events take no lock.
static COUNTS_EVENTS: AtomicBool = AtomicBool::new(false);

/// The kind of the object whose count a call asks for, if the shim's work can change that.
#[inline]
fn counted_kind(call: &AppCall) -> Option<Kind> {
    let kind = call.first_kind().filter(|_| call.function.action == Action::Query)?;
    let name = match kind {
        Kind::Device => cl::CL_DEVICE_REFERENCE_COUNT,
        Kind::Context => cl::CL_CONTEXT_REFERENCE_COUNT,
        Kind::Queue => cl::CL_QUEUE_REFERENCE_COUNT,
        Kind::Mem => cl::CL_MEM_REFERENCE_COUNT,
        Kind::Kernel => cl::CL_KERNEL_REFERENCE_COUNT,
        Kind::Event => cl::CL_EVENT_REFERENCE_COUNT,
        _ => return None,
    };
    call.asks(kind, name).then_some(kind)
}

/// Notes the memory objects that a command is about to use.
pub fn note_memory(call: &mut AppCall, plan: &CommandPlan) {
    let owners = plan.extents().chain(plan.unmaps.iter().map(|mapping| &mapping.extent)).map(|extent| &extent.owner);
    let of_objects = owners.filter(|owner| matches!(owner.kind, OwnerKind::Buffer | OwnerKind::Image(_)));
    call.used.extend(of_objects.cloned());
}

/// Releases what the shim holds only for speed, or for commands that have ended unseen.
#[inline]
pub fn before(call: &AppCall) {
    let Some(kind) = counted_kind(call) else { return };
    if !ThreadMode::current().in_callback {
        completion::complete_ended();
        device_times::take_ended();
    }
    let contexts: Vec<_> = match kind {
        Kind::Context => vec![call.args()[0]],
        Kind::Device => objects().contexts.keys().copied().collect(),
        _ => return,
    };
    contexts.iter().copied().for_each(fingerprints::close);
    contexts.into_iter().flat_map(small_reads::take_spaces).for_each(ReadSpace::release_at_once);
}

/// Follows the app's commands and events, and corrects the answer of a query.
#[inline]
pub fn after(call: &mut AppCall) {
    if !call.succeeded() {
        return;
    }
    if !call.used.is_empty() {
        note_last_command(call);
    }
    let Some(kind) = counted_kind(call) else { return };
    let count = call.arg(Key::param_value) as *mut u32;
    if let Some(object) = call.handle(kind).filter(|_| !count.is_null()) {
        let excess = excess(kind, object);
        // SAFETY: the driver has just written the count there.
        unsafe {
            let reported = i64::from(count.read_unaligned());
            count.write_unaligned((reported - excess).max(reported.min(1)) as u32);
        }
    }
}

fn note_last_command(call: &mut AppCall) {
    let event = call.app_event().unwrap_or(0);
    let command = LastCommand { number: next_sequence(), queue: call.args()[0], event };
    if event != 0 {
        COUNTS_EVENTS.store(true, Relaxed);
        objects().command_events.insert(event, (command.number, 1));
    }
    for owner in call.used.drain(..) {
        let mut state = owner.state();
        (state.last_command, state.last_read) = (Some(command), None);
    }
}

/// The app is about to take (1) or drop (-1) a reference to an event.
#[inline]
pub fn count_app_reference(event: u64, change: i32) {
    if COUNTS_EVENTS.load(Relaxed) {
        let events = &mut objects().command_events;
        let Some((_, count)) = events.get_mut(&event) else { return };
        *count = count.saturating_add_signed(change);
        if *count == 0 {
            events.remove(&event);
        }
    }
}

/// How much higher the driver's count is than it would be without the shim.
fn excess(kind: Kind, object: AppHandle) -> i64 {
    let is_pending = || pending().by_event(object.word()).is_some();
    let own = i64::from(kind == Kind::Event && (is_pending() || device_times::holds(object.word())));
    let context = match kind {
        Kind::Context => Some(object),
        Kind::Queue => object.parent(cl::CL_QUEUE_CONTEXT),
        Kind::Mem => object.parent(cl::CL_MEM_CONTEXT),
        Kind::Event if !ThreadMode::current().in_callback => object.parent(cl::CL_EVENT_CONTEXT),
        _ => None,
    };
    let Some(context) = context else { return own };
    let (reads, last_uses) = (pending_reads(context.word()), last_uses(context.word()));
    let has_read = !reads.is_empty() || last_uses.iter().any(|(_, read)| read.is_some());
    let held = has_read.then(|| command_references::of_context(context, !ThreadMode::current().in_callback)).flatten();
    let Some(held) = held else { return own };
    let for_reads: i64 = reads.iter().map(|read| held_for_read(read, kind, object.word(), &held)).sum();
    own + for_reads + if held.keeps_last_event { for_last_reads(&last_uses, kind, object.word(), &held) } else { 0 }
}

fn pending_reads(context: u64) -> Vec<Arc<AsyncRead>> {
    let commands: Vec<_> = pending().commands().filter(|it| it.queue.context == context).cloned().collect();
    let reads = commands.iter().filter_map(|it| connection::lock(&it.work).as_ref().map(CompletionWork::reads));
    reads.flatten().collect()
}

fn held_for_read(read: &AsyncRead, kind: Kind, object: u64, held: &CommandReferences) -> i64 {
    let is_unfinished = || ThreadMode::current().in_callback || read.event.final_status().is_none();
    let staged = i64::from(read.uses.is_staged && is_unfinished());
    match kind {
        Kind::Context => (1 + staged) * held.context + staged * held.context_of_buffer,
        Kind::Queue if read.queue.word() == object => (1 + staged) * held.queue,
        Kind::Mem if read.uses.mem == object && is_unfinished() => held.mem,
        Kind::Event if read.uses.awaited.contains(&object) && is_unfinished() => held.awaited_event,
        _ => 0,
    }
}

/// A memory object's last command of the app's, and any later read of the shim's.
type LastUse = (Option<LastCommand>, Option<LastRead>);

fn last_uses(context: u64) -> Vec<LastUse> {
    let (objects, mut seen) = (objects(), FxHashSet::default());
    let owners = objects.mems.values().filter_map(|mem| mem.held.as_ref());
    let distinct = owners.filter(|owner| owner.context == context && seen.insert(owner.handle));
    distinct.map(|owner| owner.state()).map(|state| (state.last_command, state.last_read.clone())).collect()
}

/// The excess that comes from memory objects which keep the shim's event where they would have kept the app's.
fn for_last_reads(uses: &[LastUse], kind: Kind, object: u64, held: &CommandReferences) -> i64 {
    let is_finished = |read: &&LastRead| read.event.strong_count() == 0;
    let finished_reads = || uses.iter().filter_map(|(_, read)| read.as_ref()).filter(is_finished);
    let events = &objects().command_events;
    let app_holds = |command: &LastCommand| events.get(&command.event).is_some_and(|it| it.0 == command.number);
    let replaced = || uses.iter().filter(|(_, read)| read.is_some()).filter_map(|(command, _)| *command);
    // These are the app's commands whose events nothing keeps alive any more.
    let mut ended: FxHashSet<_> = replaced().filter(|command| !app_holds(command)).collect();
    let still_kept = uses.iter().filter(|(_, read)| read.as_ref().is_none_or(|read| !is_finished(&read)));
    still_kept.filter_map(|(command, _)| *command).for_each(|command| _ = ended.remove(&command));
    match kind {
        Kind::Event => -(replaced().filter(|command| command.event == object && app_holds(command)).count() as i64),
        Kind::Queue => {
            let kept = finished_reads().filter(|read| read.queue.word() == object).count() as i64;
            held.queue * (kept - ended.iter().filter(|command| command.queue == object).count() as i64)
        }
        Kind::Context => {
            let private: FxHashSet<_> =
                finished_reads().filter(|read| read.queue.is_private).map(|read| read.queue.word()).collect();
            let events = finished_reads().count() as i64 - ended.len() as i64;
            held.context * events + held.queue * held.context_of_queue * private.len() as i64
        }
        _ => 0,
    }
}
