//! The commands that the shim has not seen finish, and the dependencies among them.
//!
//! A trace's reader derives the same dependencies from the calls. This copy works on live handles, forgets what has
//! finished, and costs nothing while no command is pending. `tests/shim_agrees.rs` tests the two against each other.

use super::semaphore_signals::{Semaphores, Signal};
use super::semaphores::blocking_event;
use super::tracked_command::{SharedCommand, TrackedCommand};
use super::user_events::{Blocker, UserEventGraph};
use crate::app_queue::AppQueue;
use crate::connection;
use crate::device_memory::overlap;
use crate::typed_handles::{AppHandle, SharedEvent};
use clreplay_format::Fact;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{LazyLock, Mutex, MutexGuard};

/// The pending commands of one queue, by position.
#[derive(Default)]
struct QueueCommands {
    commands: BTreeMap<u64, SharedCommand>,
    /// The positions of those that no user event blocks.
    unblocked: BTreeSet<u64>,
    barrier: Option<u64>,
}

/// Some of the app's memory that a pending command uses.
#[derive(Clone)]
pub struct HostUse {
    pub span: Range<u64>,
    pub writes: bool,
    pub command: SharedCommand,
}

#[derive(Default)]
pub struct PendingCommands {
    /// The commands whose calls are in progress, and those that are pending.
    all: FxHashMap<u64, SharedCommand>,
    in_call: Vec<u64>,
    queues: FxHashMap<u64, QueueCommands>,
    by_event: FxHashMap<u64, SharedCommand>,
    /// The events of the reads enqueued after a command, for which whatever follows it must wait.
    reads_after: BTreeMap<u64, Vec<SharedEvent>>,
    /// By start address and command.
    host_uses: BTreeMap<(u64, u64), HostUse>,
    longest_use: u64,
    pub user_events: UserEventGraph,
    pub semaphores: Semaphores,
}

static SEQUENCE: AtomicU64 = AtomicU64::new(1);
static BUSY: AtomicBool = AtomicBool::new(false);

/// The lock is never held across a call to the driver, so nothing that holds an event may be dropped under it.
pub fn pending() -> MutexGuard<'static, PendingCommands> {
    static PENDING: LazyLock<Mutex<PendingCommands>> = LazyLock::new(Mutex::default);
    connection::lock(&PENDING)
}

/// A number above every command's id and position so far.
pub fn next_sequence() -> u64 {
    SEQUENCE.fetch_add(1, Relaxed)
}

/// Whether any command is pending, or any user event unset.
#[inline]
pub fn is_busy() -> bool {
    BUSY.load(SeqCst)
}

pub fn change_user_events(change: impl FnOnce(&mut UserEventGraph)) {
    let mut pending = pending();
    change(&mut pending.user_events);
    pending.update();
}

/// Forgets a command, which used the app's memory at these addresses.
pub fn remove(command: &TrackedCommand, addresses: &[u64]) {
    let mut guard = pending();
    let pending = &mut *guard;
    pending.all.remove(&command.id);
    pending.in_call.retain(|id| *id != command.id);
    if let Some(((position, event), queue)) = command.pending.get().zip(pending.queues.get_mut(&command.queue.word())) {
        pending.by_event.remove(&event.word());
        queue.commands.remove(position);
        queue.unblocked.remove(position);
        if queue.commands.is_empty() {
            pending.queues.remove(&command.queue.word());
        }
    }
    addresses.iter().for_each(|address| drop(pending.host_uses.remove(&(*address, command.id))));
    if pending.semaphores.end_wait(command.id) {
        pending.set_user_event(blocking_event(command.id), false);
    }
    pending.update();
    let _released_after_unlocking = pending.reads_after.remove(&command.id);
    drop(guard);
}

impl PendingCommands {
    fn update(&mut self) {
        let is_now_busy = !self.queues.is_empty() || self.user_events.any_unset();
        if is_now_busy != is_busy() {
            BUSY.store(is_now_busy, SeqCst);
        }
        if self.host_uses.is_empty() {
            self.longest_use = 0;
        }
    }

    /// Whether it waits for an unset user event, directly or not.
    pub fn is_blocked(&self, command: &TrackedCommand) -> bool {
        self.user_events.blocks(command.id)
    }

    /// Whether it may be running. While another API can signal a semaphore, so may the commands that count as blocked.
    fn may_run(&self, command: &TrackedCommand) -> bool {
        !self.is_blocked(command) || !self.semaphores.external_waits().is_empty()
    }

    /// Whether any command of a queue is blocked, in which case a driver that runs commands at a flush would never return.
    pub fn has_blocked(&self, queue: u64) -> bool {
        self.queues.get(&queue).is_some_and(|queue| queue.unblocked.len() < queue.commands.len())
    }

    /// Whether no user event can still block a pending command once a new one is free to run.
    pub fn unblocks_first(&self, pending: &TrackedCommand, new: &TrackedCommand) -> bool {
        !self.is_blocked(pending)
            || (pending.queue.word() == new.queue.word() && new.queue.in_order)
            || self.user_events.events_before(pending.id).is_subset(&self.user_events.events_before(new.id))
    }

    /// Whether this is the only command that may be running.
    pub fn is_alone(&self, id: u64) -> bool {
        self.all.len() < 64 && self.all.values().all(|other| other.id == id || !self.may_run(other))
    }

    /// Whether no command is blocked or has reads of the shim's after it, so that a new one inherits nothing.
    pub fn impose_nothing(&self) -> bool {
        self.reads_after.is_empty() && !self.user_events.any_unset()
    }

    pub fn by_event(&self, event: u64) -> Option<&SharedCommand> {
        self.by_event.get(&event)
    }

    pub fn commands(&self) -> impl Iterator<Item = &SharedCommand> {
        self.all.values()
    }

    pub fn has_commands(&self, queue: u64) -> bool {
        self.queues.contains_key(&queue)
    }

    /// The first command of a queue after this position, with its own, past those that cannot have ended.
    pub fn next_to_complete(&self, queue: u64, position: u64) -> Option<(u64, SharedCommand)> {
        let queue = self.queues.get(&queue)?;
        let (mut position, next) = queue.commands.range(position + 1..).next()?;
        // In order, the first that has not ended stops the search anyway.
        if !next.queue.in_order && !self.user_events.in_doubt && !self.semaphores.blocks_any() {
            position = queue.unblocked.range(position..).next()?;
        }
        Some((*position, queue.commands[position].clone()))
    }

    /// The commands that name a memory object, and those ahead of them in an in-order queue.
    pub fn up_to_users_of(&self, mem: u64) -> Vec<SharedCommand> {
        let commands = self.queues.values().flat_map(|it| it.commands.values().rev().skip_while(|it| it.mem != mem));
        commands.filter(|command| command.queue.in_order || command.mem == mem).cloned().collect()
    }

    pub fn queues(&self) -> Vec<u64> {
        self.queues.keys().copied().collect()
    }

    /// The pending commands that a new one waits for, and what blocks it.
    pub fn dependencies(
        &mut self,
        queue: &AppQueue,
        waits: &[AppHandle],
        follows_all: bool,
    ) -> (Vec<SharedCommand>, Vec<Blocker>) {
        if self.all.is_empty() && waits.is_empty() {
            return Default::default();
        }
        let mut commands: Vec<_> = waits.iter().filter_map(|event| self.by_event(event.word())).cloned().collect();
        if let Some(earlier) = self.queues.get(&queue.word()) {
            match queue.in_order {
                true => commands.extend(earlier.commands.values().next_back().cloned()),
                false if follows_all => commands.extend(earlier.commands.values().cloned()),
                false => commands.extend(earlier.barrier.and_then(|id| self.all.get(&id)).cloned()),
            }
        }
        // Another thread's call may be ahead in the queue.
        let may_block =
            |other: &&SharedCommand| other.queue.word() == queue.word() && queue.in_order && self.is_blocked(other);
        let racing: Vec<_> = self.in_call.iter().map(|id| &self.all[id]).filter(may_block).collect();
        self.user_events.in_doubt |= !racing.is_empty();
        let ahead = commands.iter().chain(racing).map(|command| Blocker::Command(command.id));
        let blockers = ahead.chain(waits.iter().map(|event| Blocker::Event(event.word())));
        let blockers = blockers.filter(|blocker| self.user_events.is_active(blocker)).collect();
        (commands, blockers)
    }

    /// The commands that have reads of the shim's after them.
    pub fn with_reads_after(&self) -> impl Iterator<Item = &SharedCommand> {
        self.reads_after.keys().filter_map(|id| self.all.get(id))
    }

    pub fn reads_after(&self, command: &TrackedCommand) -> Vec<SharedEvent> {
        self.reads_after.get(&command.id).cloned().unwrap_or_default()
    }

    pub fn host_uses(&self, span: &Range<u64>) -> impl Iterator<Item = &HostUse> {
        let near = self.host_uses.range((span.start.saturating_sub(self.longest_use), 0)..(span.end, 0));
        near.map(|(_, used)| used).filter(move |used| overlap(&used.span, span))
    }

    /// A command's bytes have been copied away, so later commands need not care for them.
    pub fn drop_host_use(&mut self, used: &HostUse) {
        self.host_uses.remove(&(used.span.start, used.command.id));
    }

    /// Adds a command whose call has begun.
    pub fn enter(&mut self, command: &SharedCommand, blockers: &[Blocker]) {
        self.user_events.enter(command.id, blockers);
        if self.may_run(command) {
            self.mark_races(command);
        }
        self.all.insert(command.id, command.clone());
        self.in_call.push(command.id);
    }

    /// Adds to what a new command follows, and to what blocks it, if it waits for these semaphores. Gives the signals
    /// that it has taken.
    pub fn wait_for_semaphores(
        &mut self,
        id: u64,
        semaphores: &[u64],
        after: &mut Vec<SharedCommand>,
        blockers: &mut Vec<Blocker>,
    ) -> Vec<Signal> {
        let taken = self.semaphores.begin_wait(id, semaphores);
        after.extend(taken.iter().filter_map(|signal| self.all.get(&signal.command)).cloned());
        let signals = taken.iter().map(|signal| Blocker::Command(signal.command));
        blockers.extend(signals.filter(|signal| self.user_events.is_active(signal)));
        if self.semaphores.blocks(id) {
            self.user_events.add(blocking_event(id));
            blockers.push(Blocker::Event(blocking_event(id)));
            self.update();
        }
        taken
    }

    /// The driver has accepted a signal. A wait that needed it is now blocked only by what blocks the signal.
    pub fn signal_semaphore(&mut self, signal: Signal) {
        let is_held_back = |wait| self.user_events.blocker_count(wait) > 1;
        let Some(wait) = self.semaphores.signal(signal, is_held_back) else { return };
        self.user_events.add_blocker(wait, Blocker::Command(signal.command));
        if !self.semaphores.blocks(wait) {
            self.set_user_event(blocking_event(wait), false);
        }
    }

    /// Records which waits for external semaphores have not ended, at a call that may lead to their signals. Nothing on
    /// `queue` can lead to the signal of a wait that is ahead of it there.
    pub fn record_external_waits(&self, queue: Option<&AppQueue>) {
        // In order, the first wait of a queue holds back the others.
        let mut passed: FxHashSet<_> = queue.filter(|queue| queue.in_order).map(AppQueue::word).into_iter().collect();
        let waits = self.semaphores.external_waits().iter().filter_map(|wait| self.all.get(wait));
        let first = waits.filter(|wait| !wait.queue.in_order || passed.insert(wait.queue.word()));
        first.for_each(|wait| wait.memory.call.fact(Fact::Waiting));
    }

    /// A user event is about to be set. One that fails ends its commands, whatever else they wait for.
    pub fn set_user_event(&mut self, event: u64, fails: bool) {
        self.user_events.in_doubt |= fails;
        let unblocked = self.user_events.set(event);
        let unblocked = unblocked.iter().filter_map(|id| self.all.get(id));
        for command in unblocked.clone() {
            if let Some(((position, _), queue)) = command.pending.get().zip(self.queues.get_mut(&command.queue.word()))
            {
                queue.unblocked.insert(*position);
            }
        }
        unblocked.for_each(|command| self.mark_races(command));
        self.update();
    }

    /// From now on a command may run. Marks the memory that it shares with others that may, in no fixed order.
    fn mark_races(&self, command: &TrackedCommand) {
        if self.all.is_empty() || command.memory.writes.is_empty() && command.memory.watched.is_empty() {
            return;
        }
        let unordered =
            self.queues.iter().filter(|(queue, _)| **queue != command.queue.word() || !command.queue.in_order);
        let has_external_waits = !self.semaphores.external_waits().is_empty();
        let pending = unordered.flat_map(|(_, queue)| {
            let unblocked = queue.unblocked.iter().map(|position| &queue.commands[position]);
            let blocked = has_external_waits.then(|| queue.commands.values().filter(|other| self.is_blocked(other)));
            unblocked.chain(blocked.into_iter().flatten())
        });
        let others = pending.chain(self.in_call.iter().map(|id| &self.all[id]));
        for other in others.filter(|other| other.id != command.id && self.may_run(other)) {
            let (ours, theirs) = (&command.memory, &other.memory);
            let mut shared = ours.written_by(theirs).chain(theirs.written_by(ours)).peekable();
            if shared.peek().is_some() && !self.are_ordered(command, other) {
                shared.for_each(|raced| raced.store(true, SeqCst));
            }
        }
    }

    fn are_ordered(&self, a: &TrackedCommand, b: &TrackedCommand) -> bool {
        let (early, late) = if a.id < b.id { (a, b) } else { (b, a) };
        let (mut frontier, mut visited) = (late.after.clone(), FxHashSet::default());
        while let Some(id) = frontier.pop() {
            if id == early.id {
                return true;
            }
            if id > early.id && visited.insert(id) {
                frontier.extend(self.all.get(&id).iter().flat_map(|command| &command.after));
            }
        }
        false
    }

    /// Makes a command pending, as its call returns. `reads` are the shim's, enqueued after it.
    pub fn add(&mut self, command: &SharedCommand, event: SharedEvent, reads: Vec<SharedEvent>, uses: Vec<HostUse>) {
        let position = next_sequence();
        self.by_event.insert(event.word(), command.clone());
        command.pending.get_or_init(|| (position, event));
        self.in_call.retain(|id| *id != command.id);
        let queue = self.queues.entry(command.queue.word()).or_default();
        queue.commands.insert(position, command.clone());
        queue.unblocked.extend((!self.user_events.blocks(command.id)).then_some(position));
        queue.barrier = if command.is_barrier { Some(command.id) } else { queue.barrier };
        self.reads_after.extend((!reads.is_empty()).then_some((command.id, reads)));
        for used in uses {
            self.longest_use = self.longest_use.max(used.span.end - used.span.start);
            self.host_uses.insert((used.span.start, command.id), used);
        }
        self.update();
    }
}
