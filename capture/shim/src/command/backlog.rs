//! The commands that the shim has not seen finish, and the order among them.

use super::gates::{Blocker, Gates};
use super::settling::Remainder;
use crate::driver::Event;
use crate::link::{self, Name};
use crate::memory::{Extent, overlap};
use crate::objects::Queue;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, OnceLock};
use std::time::Instant;

/// A command, from its entry until the trace has all that there is to say of it.
pub struct Command {
    pub id: u64,
    pub name: Arc<Name>,
    pub queue: Queue,
    /// The unfinished commands that it waits for.
    pub after: Vec<u64>,
    /// What it waits for that, at its entry, was an unset user event or behind one.
    pub blockers: Vec<Blocker>,
    /// The first memory object that its call names, or 0.
    pub mem: u64,
    pub writes: Vec<Extent>,
    /// The memory of its snapshots, each with whether another command may have written to it meanwhile.
    pub watched: Vec<(Extent, AtomicBool)>,
    /// When to stop waiting for it, in case it is waiting for the app.
    pub deadline: Instant,
    /// Its place in the backlog, and its event, once it is there.
    pub parked: OnceLock<(u64, Event)>,
    /// What remains to be done when it finishes. Whoever does that holds the lock, so that others can wait for them.
    pub remainder: Mutex<Option<Remainder>>,
}

impl Command {
    pub fn has_ended(&self) -> bool {
        self.parked.get().is_some_and(|(_, event)| event.ending().is_some())
    }
}

/// The backlog of one queue.
#[derive(Default)]
struct Lane {
    commands: BTreeMap<u64, Arc<Command>>,
    /// The places of those that no user event holds.
    free: BTreeSet<u64>,
    barrier: Option<u64>,
}

/// Some of the app's memory that a command of the backlog uses.
#[derive(Clone)]
pub struct HostUse {
    pub span: Range<u64>,
    pub writes: bool,
    pub command: Arc<Command>,
}

#[derive(Default)]
pub struct Backlog {
    /// The commands whose calls are in progress, and those that are parked.
    all: FxHashMap<u64, Arc<Command>>,
    in_call: BTreeSet<u64>,
    lanes: FxHashMap<u64, Lane>,
    by_event: FxHashMap<u64, Arc<Command>>,
    /// The copies enqueued after a command, for which whatever follows it must wait.
    guards: BTreeMap<u64, Vec<Arc<Event>>>,
    /// By start address and command.
    host_uses: BTreeMap<(u64, u64), HostUse>,
    longest_use: u64,
    pub gates: Gates,
    /// The bytes set aside for copies on their way.
    pub held: u64,
}

static COUNTER: AtomicU64 = AtomicU64::new(1);
static BUSY: AtomicBool = AtomicBool::new(false);

/// The lock is never held across a call to the driver, so nothing that holds an event may be dropped under it.
pub fn backlog() -> MutexGuard<'static, Backlog> {
    static BACKLOG: LazyLock<Mutex<Backlog>> = LazyLock::new(Mutex::default);
    link::lock(&BACKLOG)
}

/// A number above that of every command and place so far.
pub fn mark() -> u64 {
    COUNTER.fetch_add(1, Relaxed)
}

/// Whether any command is parked, or any user event unset.
#[inline]
pub fn is_busy() -> bool {
    BUSY.load(SeqCst)
}

/// Notes a new user event.
pub fn add_gate(event: u64) {
    let mut backlog = backlog();
    backlog.gates.add(event);
    backlog.update();
}

/// Notes that the app takes or drops a reference to an event.
#[inline]
pub fn count_event(event: u64, is_taken: bool) {
    if is_busy() {
        let mut backlog = backlog();
        if is_taken {
            backlog.gates.retain(event)
        } else {
            backlog.gates.release(event)
        }
        backlog.update();
    }
}

impl Backlog {
    fn update(&mut self) {
        BUSY.store(!self.lanes.is_empty() || self.gates.any_unset(), SeqCst);
        if self.host_uses.is_empty() {
            self.longest_use = 0;
        }
    }

    pub fn is_gated(&self, command: &Command) -> bool {
        self.gates.holds(command.id)
    }

    /// Whether any command of a queue is gated, in which case a driver that runs commands at a flush would never return.
    pub fn is_gated_anywhere(&self, queue: u64) -> bool {
        self.lanes.get(&queue).is_some_and(|lane| lane.free.len() < lane.commands.len())
    }

    /// Whether no user event can hold a parked command once a new one is free to run.
    pub fn opens_before(&self, parked: &Command, new: &Command) -> bool {
        !self.is_gated(parked)
            || (parked.queue.handle == new.queue.handle && new.queue.in_order)
            || self.gates.events_before(parked.id).is_subset(&self.gates.events_before(new.id))
    }

    /// Whether this is the only command that may be running.
    pub fn is_alone(&self, id: u64) -> bool {
        self.all.len() < 64 && self.all.values().all(|other| other.id == id || self.is_gated(other))
    }

    pub fn by_event(&self, event: u64) -> Option<&Arc<Command>> {
        self.by_event.get(&event)
    }

    /// The first command of a queue whose place is after this one.
    pub fn next_in_lane(&self, queue: u64, place: u64) -> Option<(u64, Arc<Command>)> {
        self.lanes.get(&queue)?.commands.range(place + 1..).next().map(|(place, command)| (*place, command.clone()))
    }

    /// The same, but past those that cannot have ended. In order, the first of those stops the search anyway.
    pub fn next_to_settle(&self, queue: u64, place: u64) -> Option<(u64, Arc<Command>)> {
        let next = self.next_in_lane(queue, place)?;
        if next.1.queue.in_order || self.gates.in_doubt {
            return Some(next);
        }
        self.next_in_lane(queue, self.lanes[&queue].free.range(next.0..).next()? - 1)
    }

    /// The commands that name a memory object, and those ahead of them in an in-order queue.
    pub fn up_to_users_of(&self, mem: u64) -> Vec<Arc<Command>> {
        let in_lane = |lane: &Lane| {
            let newest_first = lane.commands.values().rev().skip_while(|command| command.mem != mem);
            newest_first.filter(|command| command.queue.in_order || command.mem == mem).cloned().collect::<Vec<_>>()
        };
        self.lanes.values().flat_map(in_lane).collect()
    }

    pub fn queues(&self) -> Vec<u64> {
        self.lanes.keys().copied().collect()
    }

    /// The commands that a new one waits for, and what holds it back.
    pub fn prerequisites(
        &mut self,
        queue: &Queue,
        waits: &[u64],
        follows_all: bool,
    ) -> (Vec<Arc<Command>>, Vec<Blocker>) {
        let mut commands: Vec<_> = waits.iter().filter_map(|event| self.by_event.get(event)).cloned().collect();
        if let Some(lane) = self.lanes.get(&queue.handle) {
            match queue.in_order {
                true => commands.extend(lane.commands.values().next_back().cloned()),
                false if follows_all => commands.extend(lane.commands.values().cloned()),
                false => commands.extend(lane.barrier.and_then(|id| self.all.get(&id)).cloned()),
            }
        }
        // Another thread's call may be ahead in the queue.
        let in_line = |other: &&Arc<Command>| other.queue.handle == queue.handle && queue.in_order;
        let in_call = self.in_call.iter().map(|id| &self.all[id]);
        let racing: Vec<_> = in_call.filter(in_line).filter(|other| self.is_gated(other)).collect();
        self.gates.in_doubt |= !racing.is_empty();
        let ahead = commands.iter().chain(racing).map(|command| Blocker::Command(command.id));
        let blockers = ahead.chain(waits.iter().copied().map(Blocker::Event));
        let blockers = blockers.filter(|blocker| self.gates.stands(blocker)).collect();
        (commands, blockers)
    }

    /// The commands that have copies behind them.
    pub fn guarded(&self) -> impl Iterator<Item = &Arc<Command>> {
        self.guards.keys().filter_map(|id| self.all.get(id))
    }

    pub fn guards(&self, command: &Command) -> &[Arc<Event>] {
        self.guards.get(&command.id).map_or(&[], Vec::as_slice)
    }

    pub fn host_uses(&self, span: &Range<u64>) -> impl Iterator<Item = &HostUse> {
        let near = self.host_uses.range((span.start.saturating_sub(self.longest_use), 0)..(span.end, 0));
        near.map(|(_, used)| used).filter(move |used| overlap(&used.span, span))
    }

    /// A command's bytes have been copied away, so later commands need not care for them.
    pub fn drop_host_use(&mut self, used: &HostUse) {
        self.host_uses.remove(&(used.span.start, used.command.id));
    }

    pub fn enter(&mut self, command: &Arc<Command>) {
        self.gates.enter(command.id, &command.blockers);
        if !self.is_gated(command) {
            self.start(command);
        }
        self.all.insert(command.id, command.clone());
        self.in_call.insert(command.id);
    }

    /// A user event is about to be set. One that fails ends its commands, whatever else they wait for.
    pub fn open(&mut self, gate: u64, fails: bool) {
        self.gates.in_doubt |= fails;
        let freed = self.gates.open(gate);
        let freed = freed.iter().filter_map(|id| self.all.get(id));
        for command in freed.clone() {
            if let (Some((place, _)), Some(lane)) = (command.parked.get(), self.lanes.get_mut(&command.queue.handle)) {
                lane.free.insert(*place);
            }
        }
        freed.for_each(|command| self.start(command));
        self.update();
    }

    /// From now on a command may run. Marks the memory that it shares with others that may, in no fixed order.
    fn start(&self, command: &Command) {
        if command.writes.is_empty() && command.watched.is_empty() {
            return;
        }
        let in_line = |queue: u64| queue == command.queue.handle && command.queue.in_order;
        let lanes = self.lanes.iter().filter(|(queue, _)| !in_line(**queue));
        let parked = lanes.flat_map(|(_, lane)| lane.free.iter().map(|place| &lane.commands[place]));
        let others = parked.chain(self.in_call.iter().map(|id| &self.all[id]));
        let clashes = |a: &Command, b: &Command| {
            a.watched.iter().any(|(seen, _)| b.writes.iter().any(|written| written.overlaps(seen)))
        };
        for other in others.filter(|other| other.id != command.id && !self.is_gated(other)) {
            if (clashes(command, other) || clashes(other, command)) && !self.are_ordered(command, other) {
                for (watcher, writer) in [(command, &**other), (&**other, command)] {
                    let shared = watcher
                        .watched
                        .iter()
                        .filter(|(seen, _)| writer.writes.iter().any(|written| written.overlaps(seen)));
                    shared.for_each(|(_, contested)| contested.store(true, SeqCst));
                }
            }
        }
    }

    fn are_ordered(&self, a: &Command, b: &Command) -> bool {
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

    /// Keeps a command whose call is returning.
    pub fn park(
        &mut self,
        command: &Arc<Command>,
        event: Event,
        guards: Vec<Arc<Event>>,
        uses: Vec<HostUse>,
        is_barrier: bool,
    ) {
        let place = mark();
        self.by_event.insert(event.handle, command.clone());
        command.parked.get_or_init(|| (place, event));
        self.in_call.remove(&command.id);
        let lane = self.lanes.entry(command.queue.handle).or_default();
        lane.commands.insert(place, command.clone());
        lane.free.extend((!self.gates.holds(command.id)).then_some(place));
        lane.barrier = if is_barrier { Some(command.id) } else { lane.barrier };
        if !guards.is_empty() {
            self.guards.insert(command.id, guards);
        }
        for used in uses {
            self.longest_use = self.longest_use.max(used.span.end - used.span.start);
            self.host_uses.insert((used.span.start, command.id), used);
        }
        self.update();
    }

    /// Forgets a command, which used the app's memory at these addresses. The caller drops the guards, unlocked.
    #[must_use]
    pub fn remove(&mut self, command: &Command, addresses: &[u64]) -> Option<Vec<Arc<Event>>> {
        self.all.remove(&command.id);
        self.in_call.remove(&command.id);
        if let (Some((place, event)), Some(lane)) = (command.parked.get(), self.lanes.get_mut(&command.queue.handle)) {
            self.by_event.remove(&event.handle);
            lane.commands.remove(place);
            lane.free.remove(place);
            if lane.commands.is_empty() {
                self.lanes.remove(&command.queue.handle);
            }
        }
        addresses.iter().for_each(|address| drop(self.host_uses.remove(&(*address, command.id))));
        self.update();
        self.guards.remove(&command.id)
    }
}
