//! The commands that the shim has not seen finish, and the order among them.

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
    /// The user events that it waits for, directly or not, and that were unset at its entry.
    pub gates: Vec<u64>,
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
    unset: FxHashSet<u64>,
    /// Whether the app has ever made a user event.
    pub had_gates: bool,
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
    backlog.unset.insert(event);
    backlog.had_gates = true;
    backlog.update();
}

impl Backlog {
    fn update(&mut self) {
        BUSY.store(!self.lanes.is_empty() || !self.unset.is_empty(), SeqCst);
        if self.host_uses.is_empty() {
            self.longest_use = 0;
        }
    }

    pub fn is_gated(&self, gates: &[u64]) -> bool {
        gates.iter().any(|gate| self.unset.contains(gate))
    }

    /// Whether any command of a queue is gated, in which case a driver that runs commands at a flush would never return.
    pub fn is_gated_anywhere(&self, queue: u64) -> bool {
        let mut commands = self.lanes.get(&queue).into_iter().flat_map(|lane| lane.commands.values().rev());
        !self.unset.is_empty() && commands.any(|command| self.is_gated(&command.gates))
    }

    /// Whether a command that has these gates cannot run before the given one's are open.
    pub fn opens_before(&self, command: &Command, gates: &[u64]) -> bool {
        command.gates.iter().all(|gate| gates.contains(gate) || !self.unset.contains(gate))
    }

    /// Whether this is the only command that may be running.
    pub fn is_alone(&self, id: u64) -> bool {
        self.all.len() < 64 && self.all.values().all(|other| other.id == id || self.is_gated(&other.gates))
    }

    pub fn by_event(&self, event: u64) -> Option<&Arc<Command>> {
        self.by_event.get(&event)
    }

    /// The first command of a queue whose place is after this one.
    pub fn next_in_lane(&self, queue: u64, place: u64) -> Option<(u64, Arc<Command>)> {
        self.lanes.get(&queue)?.commands.range(place + 1..).next().map(|(place, command)| (*place, command.clone()))
    }

    pub fn queues(&self) -> Vec<u64> {
        self.lanes.keys().copied().collect()
    }

    /// The commands that a new one waits for, and the user events that it waits for through them or by itself.
    pub fn prerequisites(&self, queue: &Queue, waits: &[u64], follows_all: bool) -> (Vec<Arc<Command>>, Vec<u64>) {
        let mut commands: Vec<_> = waits.iter().filter_map(|event| self.by_event.get(event)).cloned().collect();
        if let Some(lane) = self.lanes.get(&queue.handle) {
            match queue.in_order {
                true => commands.extend(lane.commands.values().next_back().cloned()),
                false if follows_all => commands.extend(lane.commands.values().cloned()),
                false => commands.extend(lane.barrier.and_then(|id| self.all.get(&id)).cloned()),
            }
        }
        // Another thread's call may be ahead in the queue.
        let racing = self
            .in_call
            .iter()
            .map(|id| &self.all[id])
            .filter(|other| other.queue.handle == queue.handle && queue.in_order);
        let inherited = commands.iter().chain(racing).flat_map(|command| &command.gates);
        let gates: BTreeSet<_> = inherited.chain(waits).copied().filter(|event| self.unset.contains(event)).collect();
        (commands, gates.into_iter().collect())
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
        if !self.is_gated(&command.gates) {
            self.start(command);
        }
        self.all.insert(command.id, command.clone());
        self.in_call.insert(command.id);
    }

    /// A user event is about to be set.
    pub fn open(&mut self, gate: u64) {
        if self.unset.remove(&gate) {
            let freed =
                self.all.values().filter(|command| command.gates.contains(&gate) && !self.is_gated(&command.gates));
            freed.for_each(|command| self.start(command));
            self.update();
        }
    }

    /// From now on a command may run. Marks the memory that it shares with others that may, in no fixed order.
    fn start(&self, command: &Command) {
        if command.writes.is_empty() && command.watched.is_empty() {
            return;
        }
        let in_line = |queue: u64| queue == command.queue.handle && command.queue.in_order;
        let parked =
            self.lanes.iter().filter(|(queue, _)| !in_line(**queue)).flat_map(|(_, lane)| lane.commands.values());
        let others = parked.chain(self.in_call.iter().map(|id| &self.all[id]));
        let clashes = |a: &Command, b: &Command| {
            a.watched.iter().any(|(seen, _)| b.writes.iter().any(|written| written.overlaps(seen)))
        };
        for other in others.filter(|other| other.id != command.id && !self.is_gated(&other.gates)) {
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
            if lane.commands.is_empty() {
                self.lanes.remove(&command.queue.handle);
            }
        }
        addresses.iter().for_each(|address| drop(self.host_uses.remove(&(*address, command.id))));
        self.update();
        self.guards.remove(&command.id)
    }
}
