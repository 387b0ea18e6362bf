//! Takes one command from its entry to the return of its call.

use super::backlog::{Command, HostUse, backlog, is_busy, mark};
use super::bystanders::{self, Bystanders};
use super::crossing::{self, Crossing};
use super::plan::{Plan, Work};
use super::settling::{LONG, Remainder, finish, flush, settle, settle_queue};
use super::waiting::{is_clear, make_way, patience, with_own_queue};
use super::watch::{self, Watch};
use crate::app_memory::HostBox;
use crate::call::Call;

use crate::driver::{Event, word};
use crate::link::{self, Mode};
use crate::memory::Extent;
use crate::objects::{self, Queue, state};
use crate::printing::Printing;
use crate::read::Reader;
use clreplay_channel::Note;
use clreplay_format::functions::clEnqueueMarker;
use clreplay_format::{Action, Key, Kind, Role, Status};
use opencl_sys as cl;
use std::ops::Range;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// How NVIDIA's driver ends a launch that wrote where there is no memory. Nothing runs in its context again.
const NVIDIA_FAULT: Status = Status(-9999);

/// A command whose call is in progress.
pub struct Underway {
    command: Arc<Command>,
    plan: Plan,
    remainder: Remainder,
    reader: Reader,
    /// Whether all that it waits for has finished, so that the shim can wait for it in turn.
    direct: bool,
    blocking: bool,
    /// Whether it ran with no other command about, as of this count of disturbances.
    alone_since: Option<u64>,
    bystanders: Bystanders,
    /// The shim's copies that it must wait for.
    guards: Vec<Arc<Event>>,
    /// Its wait list, with those.
    waits: Vec<u64>,
}

/// Prepares for a command that the driver has not seen yet. `None` if there is nothing to do for it.
#[inline]
pub fn begin(call: &mut Call) -> Option<Box<Underway>> {
    let has_bytes = match call.function.action {
        Action::Launch | Action::RunCommands => objects::watches_launches(),
        Action::Marker | Action::Barrier | Action::Free | Action::Plain => false,
        _ => true,
    };
    if has_bytes || is_busy() { Underway::begin(call) } else { None }
}

fn queue_of(call: &Call) -> Option<Queue> {
    let state = state();
    let listed = call.handles(Kind::Queue)?.first().copied();
    let own = || Some(state.command_buffers.get(&call.arg(Key::command_buffer))?.queue);
    state
        .queues
        .get(&listed.or_else(own).unwrap_or(call.args[0]))
        .copied()
        .filter(|queue| !state.dead_contexts.contains(&queue.context))
}

impl Underway {
    fn begin(call: &mut Call) -> Option<Box<Self>> {
        let (queue, waits) = (queue_of(call)?, call.handles(Kind::Event)?);
        let (full, action, may_wait) = (link::settings().full, call.function.action, !Mode::current().in_callback);
        let blocking = call.by_role(Role::Blocking) != 0;
        let follows_all = matches!(action, Action::Marker | Action::Barrier) && waits.is_empty();
        let mut plan = Plan::of(call);
        if may_wait && is_busy() {
            make_way(&queue, &waits, full, plan.kind);
        }
        let (after, blockers, lane_is_empty) = {
            let mut backlog = backlog();
            let (after, blockers) = backlog.prerequisites(&queue, &waits, follows_all);
            (after, blockers, backlog.next_in_lane(queue.handle, 0).is_none())
        };
        if matches!(action, Action::Launch | Action::RunCommands) && !state().allocation_ranges().is_empty() {
            plan.follow_pointers();
        }
        let watched = plan.watched(full);
        let crosses =
            plan.upload.is_some() || plan.download.is_some() || plan.unmaps.is_some() || !plan.reach.reads.is_empty();
        let matters = !watched.is_empty()
            || plan.is_native
            || plan.kind == Work::Carries && crosses
            || full && (plan.kind != Work::Carries || !plan.reach.writes.is_empty());
        // A command without bytes of its own matters if later ones inherit something through it.
        if !matters
            && blockers.is_empty()
            && (after.is_empty() || !objects::watches_launches())
            && backlog().guarded().next().is_none()
        {
            return None;
        }
        let reader = Reader { driver: call.driver, queue };
        let is_first = after.is_empty() && blockers.is_empty() && lane_is_empty;
        let direct = full && may_wait && is_first && is_clear(&reader, &waits);
        let command = Arc::new(Command {
            id: mark(),
            name: call.name().clone(),
            queue,
            after: after.iter().map(|command| command.id).collect(),
            blockers,
            mem: call.by_role(Role::Handle(Kind::Mem)),
            writes: plan.reach.writes.clone(),
            deadline: Instant::now() + patience(&watched, plan.kind),
            watched: watched.into_iter().map(|extent| (extent, false.into())).collect(),
            parked: Default::default(),
            remainder: Mutex::new(None),
        });
        backlog().enter(&command);
        let remainder = Remainder {
            work: plan.kind,
            watch: Watch::new(&command, plan.kind),
            crossings: Vec::new(),
            addresses: Vec::new(),
            printing: if full { Printing::begin(call, &queue) } else { None },
        };
        let mut underway = Box::new(Self {
            command,
            plan,
            remainder,
            reader,
            direct,
            blocking,
            alone_since: None,
            bystanders: Bystanders::default(),
            guards: Vec::new(),
            waits,
        });
        call.mark = mark();
        underway.prepare(call, &after);
        Some(underway)
    }

    fn prepare(&mut self, call: &mut Call, after: &[Arc<Command>]) {
        self.wait_for_copies(after);
        self.protect_host_memory();
        let writers = if self.command.writes.is_empty() { watch::disturbances() } else { watch::disturb() };
        let alone = backlog().is_alone(self.command.id);
        let (command, watch) = (&self.command, &mut self.remainder.watch);
        if self.direct {
            with_own_queue(&self.reader, |reader| {
                watch.look_before(command, reader);
                if alone && matches!(call.function.action, Action::Launch | Action::RunCommands) {
                    self.bystanders = Bystanders::before(command, reader);
                }
            });
            self.alone_since = alone.then_some(writers);
        } else {
            let copies = watch.fetch_before(command, &self.reader, &self.waits);
            self.add_guards(copies);
        }
        self.command.writes.iter().for_each(Extent::forget);
        if self.plan.kind == Work::Computes {
            self.remainder.watch.era = watch::new_era();
        }
        if let (Some((list, count)), false) = (call.list(Kind::Event), self.guards.is_empty()) {
            // Events in a marker's empty list would narrow it, and it follows all that is in its queue anyway.
            if call.at(count) > 0 || !matches!(call.function.action, Action::Marker | Action::Barrier) {
                (call.args[list.index()], call.args[count.index()]) =
                    (word(self.waits.as_ptr()), self.waits.len() as u64);
            }
        }
        // The oldest marker without an event is an error, which must stay one.
        if *call.function != clEnqueueMarker {
            call.prepare_event();
        }
    }

    fn add_guards(&mut self, guards: impl IntoIterator<Item = Arc<Event>>) {
        for guard in guards {
            self.waits.push(guard.handle);
            self.guards.push(guard);
        }
    }

    /// Makes the command wait for the copies behind those that it follows.
    fn wait_for_copies(&mut self, after: &[Arc<Command>]) {
        let mut followed = after.to_vec();
        if Mode::current().in_callback {
            // It may be following from the app's knowledge that they are done.
            let guarded: Vec<_> = backlog()
                .guarded()
                .filter(|other| other.queue.context == self.command.queue.context)
                .cloned()
                .collect();
            followed.extend(guarded.into_iter().filter(|other| other.has_ended()));
        }
        let guards: Vec<_> = followed.iter().flat_map(|other| backlog().guards(other).to_vec()).collect();
        self.add_guards(guards);
    }

    /// Saves the app's bytes that the trace needs and that will not outlast this command.
    fn protect_host_memory(&mut self) {
        let unmapped = self.plan.unmaps.iter().map(|mapping| mapping.host.span());
        let doomed: Vec<_> = self
            .plan
            .download
            .iter()
            .map(|host| host.span())
            .chain(unmapped)
            .chain(self.plan.exposed_writes())
            .collect();
        let guards = crossing::rescue(&self.command, &doomed, &self.reader);
        self.add_guards(guards);
        if let (Some(host), Some(_)) = (self.plan.upload, &self.plan.unmaps) {
            self.take_upload(host, !self.guards.is_empty() || self.is_fed_late(&host.span()));
        }
    }

    fn take_upload(&mut self, host: HostBox, is_late: bool) {
        let crossing = Crossing::new(host, true);
        if is_late { self.remainder.crossings.push(crossing) } else { crossing.record(&self.command) }
    }

    /// Whether the app's bytes may still change between now and when the command runs.
    fn is_fed_late(&self, span: &Range<u64>) -> bool {
        let backlog = backlog();
        backlog.is_gated(&self.command) || backlog.host_uses(span).any(|used| used.writes)
    }

    /// Does what must precede the record of the return.
    pub fn accepted(&mut self, call: &mut Call) {
        if !call.succeeded() {
            return;
        }
        if self.blocking {
            let mark = if self.command.queue.in_order { call.mark } else { 0 };
            settle_queue(self.command.queue.handle, mark, |_| Instant::now() + LONG, None);
            settle(None);
        }
        if let Some(mapping) = self.plan.mapping(call) {
            call.mapping = mapping.key;
            self.plan.download =
                Some(mapping.host).filter(|_| call.arg(Key::map_flags) & cl::CL_MAP_WRITE_INVALIDATE_REGION == 0);
            mapping.extent.owner.knowledge().write_maps += u32::from(mapping.writable);
            watch::disturb();
            state().mappings.entry(mapping.host.span().start).or_default().push(mapping);
        }
        if let Some(mapping) = &self.plan.unmaps {
            state().end_mapping(mapping);
        } else if let Some(host) = self.plan.upload {
            self.take_upload(host, !self.blocking && self.is_fed_late(&host.span()));
        }
        self.remainder.crossings.extend(self.plan.download.map(|host| Crossing::new(host, false)));
        if self.blocking {
            self.remainder.crossings.drain(..).for_each(|crossing| crossing.record(&self.command));
        }
    }

    /// Finishes the command now if it can, and otherwise parks it.
    pub fn see_through(mut self: Box<Self>, call: &Call) {
        let event = match call.event().filter(|_| call.succeeded()) {
            Some((event, true)) => Some(Event::retain(call.driver, event)),
            Some((handle, false)) => Some(Event { driver: call.driver, handle }),
            // A marker stands for a command that has no event, as the oldest barriers have none.
            None if call.succeeded() => self.reader.marker().ok(),
            None => None,
        };
        let Some(event) = event else { return self.remainder.retire(&self.command) };
        if link::settings().full {
            bystanders::note_use(self.plan.reach.reads.iter().chain(&self.plan.reach.writes));
        }
        let late = self.remainder.crossings.iter_mut().find(|crossing| crossing.is_upload);
        let landing = late.zip(self.plan.reach.writes.first()).zip(self.plan.on_device);
        let guard =
            landing.and_then(|((late, written), layout)| late.read_back(&self.reader, written, layout, event.handle));
        let ending = match self.direct {
            true => {
                flush(call.driver, self.command.queue.handle);
                event.ending_by(self.command.deadline.max(Instant::now() + Duration::from_secs(1)))
            }
            false => None,
        };
        let can_talk = || self.command.writes.iter().any(|extent| extent.owner.knowledge().has_atomics);
        if self.direct && ending.is_none() && can_talk() {
            let lack = "a kernel with SVM atomics was still running when the app went on, and stores that the app made meanwhile are not recorded";
            link::note(&Note::Lacks(lack.into()));
        }
        match ending {
            Some(status) => self.finish_now(&event, status),
            None => self.park(event, guard, call),
        }
    }

    fn finish_now(mut self, event: &Event, status: Status) {
        let (command, since) = (&self.command, self.alone_since);
        let undisturbed = || since == Some(watch::disturbances());
        let era = if self.plan.kind == Work::Computes && undisturbed() { self.remainder.watch.era } else { 0 };
        if status.is_success() {
            with_own_queue(&self.reader, |reader| {
                self.remainder.watch.look_after(command, reader);
                std::mem::take(&mut self.bystanders).after(command, reader, era, undisturbed);
            });
        }
        self.remainder.printing.take().into_iter().for_each(|printing| printing.finish(&command.name, event, status));
        if status == NVIDIA_FAULT {
            state().dead_contexts.insert(command.queue.context);
        }
        self.remainder.watch.era = if undisturbed() { era } else { 0 };
        self.remainder.copies().iter().for_each(|copy| _ = copy.has_ended_by(Instant::now() + LONG));
        self.remainder.record(command, status);
        self.remainder.retire(command);
    }

    fn park(mut self, event: Event, read_back: Option<Arc<Event>>, call: &Call) {
        let command = &self.command;
        let mut guards = self.remainder.watch.fetch_after(command, &self.reader, event.handle);
        guards.extend(read_back);
        let idle = guards.is_empty()
            && self.guards.is_empty()
            && self.remainder.crossings.is_empty()
            && command.blockers.is_empty()
            && !self.plan.is_native;
        if idle && !objects::watches_launches() {
            return self.remainder.retire(command);
        }
        if call.function.action == Action::Barrier {
            // Its event is not that of the copies it was made to wait for.
            guards.append(&mut self.guards);
        }
        let crossing = self.remainder.crossings.iter().filter(|crossing| crossing.stand_in.is_none());
        let spans = self
            .plan
            .exposed_writes()
            .map(|span| (span, true))
            .chain(crossing.map(|crossing| (crossing.host.span(), !crossing.is_upload)));
        let uses: Vec<_> = spans.map(|(span, writes)| HostUse { span, writes, command: command.clone() }).collect();
        self.remainder.addresses = uses.iter().map(|used| used.span.start).collect();
        self.remainder.watch.era = 0;
        *link::lock(&command.remainder) = Some(self.remainder);
        backlog().park(command, event, guards, uses, call.function.action == Action::Barrier);
        if self.blocking {
            finish(command, Instant::now() + LONG, None);
        }
    }
}
