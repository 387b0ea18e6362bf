//! Finishes commands of the backlog, before the app can learn that they are done.

use super::backlog::{Command, backlog, is_busy};
use super::crossing::Crossing;
use super::plan::Work;
use super::watch::{self, Watch};
use crate::app_memory;
use crate::call::Call;
use crate::driver::Driver;
use crate::link::{self, Mode};
use crate::objects::state;
use crate::printing::Printing;
use crate::read::Fetch;
use clreplay_channel::{Note, now};
use clreplay_format::functions::{clFlush, clGetEventInfo, clGetEventProfilingInfo, clReleaseCommandQueue};
use clreplay_format::{Action, Kind, Role, Status};
use opencl_sys as cl;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How long to wait for what can only be a matter of time.
pub const LONG: Duration = Duration::from_secs(30);

/// What is left to do when a command ends.
pub struct Remainder {
    pub work: Work,
    pub watch: Watch,
    pub crossings: Vec<Crossing>,
    /// Where the command uses the app's memory.
    pub addresses: Vec<u64>,
    pub printing: Option<Printing>,
}

impl Remainder {
    /// Records the end of a command whose copies have ended too.
    pub fn record(&mut self, command: &Command, status: Status) {
        self.crossings.iter().filter(|_| status.is_success()).for_each(|crossing| crossing.record(command));
        self.watch.collect(command);
        let status = self.watch.report(command, status);
        if !status.is_success() || self.work != Work::Carries && link::settings().full {
            link::note(&Note::Completed(command.name.0, status, now()));
        }
    }

    /// Records what is in the app's memory, which the app is about to have back. This does not call the driver.
    fn give_back(&mut self, command: &Command) {
        self.crossings.extract_if(.., |crossing| crossing.stand_in.is_none()).for_each(|it| it.record(command));
    }

    /// Takes the command out of the backlog.
    pub fn retire(&self, command: &Command) {
        let mut backlog = backlog();
        backlog.held = backlog.held.saturating_sub(self.watch.held());
        let guards = backlog.remove(command, &self.addresses);
        drop(backlog);
        drop(guards);
    }

    pub fn copies(&self) -> Vec<Arc<Fetch>> {
        self.watch
            .copies()
            .chain(self.crossings.iter().filter_map(|crossing| Some(crossing.stand_in.as_ref()?.copy.clone())))
            .collect()
    }
}

/// Submits a queue's commands, so that polling them can end. Its last release did that too, and may have ended it.
pub fn flush(driver: &Driver, queue: u64) {
    let gated = backlog().is_gated_anywhere(queue);
    if !gated && state().queue_references.contains_key(&queue) {
        driver.plain(&clFlush, &[queue]);
    }
}

/// Finishes a parked command if it ends by the deadline, and says whether it did. `known` is an event not to ask about.
pub fn finish(command: &Command, deadline: Instant, known: Option<(u64, Status)>) -> bool {
    let Some((_, event)) = command.parked.get() else { return false };
    let told = known.filter(|known| known.0 == event.handle).map(|known| known.1);
    let Some(status) = told.or_else(|| event.ending_by(deadline)) else { return false };
    let copies = link::lock(&command.remainder).as_ref().map(Remainder::copies).unwrap_or_default();
    if Mode::current().in_callback && copies.iter().filter(|copy| !copy.has_ended_by(deadline)).count() > 0 {
        // The copies may need this very thread.
        if let Some(remainder) = link::lock(&command.remainder).as_mut().filter(|_| status.is_success()) {
            remainder.give_back(command);
            remainder.watch.look_at_shared(command);
        }
        return true;
    }
    let deadline = Instant::now() + if status.is_success() { LONG } else { Duration::ZERO };
    for copy in copies.iter().filter(|copy| !copy.has_ended_by(Instant::now())) {
        flush(event.driver, copy.queue);
    }
    copies.iter().for_each(|copy| _ = copy.has_ended_by(deadline));
    // The driver may run a callback that needs the lock, so it is not held while the driver prints.
    let printing = link::lock(&command.remainder).as_mut().and_then(|remainder| remainder.printing.take());
    printing.into_iter().for_each(|printing| printing.finish(&command.name, event, status));
    let mut slot = link::lock(&command.remainder);
    let mut remainder = slot.take();
    remainder.iter_mut().for_each(|remainder| remainder.record(command, status));
    drop(slot);
    remainder.inspect(|remainder| remainder.retire(command));
    true
}

/// Finishes the commands of one queue that have ended. Those before `mark` are waited for.
pub fn settle_queue(queue: u64, mark: u64, patience: impl Fn(&Command) -> Instant, known: Option<(u64, Status)>) {
    let mut place = 0;
    loop {
        let next = backlog().next_to_settle(queue, place);
        let Some((at, command)) = next else { return };
        place = at;
        let gated = backlog().is_gated(&command);
        let deadline = if place < mark && !gated { patience(&command) } else { Instant::now() };
        if !finish(&command, deadline, known) && command.queue.in_order {
            return;
        }
    }
}

/// Finishes every command that has ended.
#[inline]
pub fn settle(known: Option<(u64, Status)>) {
    if is_busy() {
        let queues = backlog().queues();
        queues.into_iter().for_each(|queue| settle_queue(queue, 0, |_| Instant::now(), known));
    }
}

/// A user event is about to be set to this status.
pub fn open_gate(event: u64, status: i32) {
    if status <= cl::CL_COMPLETE {
        settle(None);
        watch::new_era();
        watch::disturb();
        backlog().open(event, status < 0);
    }
}

/// Allocations are about to be freed, which the shim's copies may still be reading.
pub fn before_free(call: &Call) {
    settle(None);
    if *call.function == clreplay_format::functions::clMemBlockingFreeINTEL {
        let (queues, mark) = (backlog().queues(), super::mark());
        queues.into_iter().for_each(|queue| settle_queue(queue, mark, |_| Instant::now() + LONG, None));
    }
}

/// A memory object is being destroyed, from which the app learns that its commands are done. The driver may hold the
/// locks of their events, so it is not asked.
pub fn object_destroyed(mem: u64) {
    let done = backlog().up_to_users_of(mem);
    for command in done {
        link::lock(&command.remainder).iter_mut().for_each(|remainder| remainder.give_back(&command));
    }
}

/// The shim's events keep their context alive. So if the app awaits its end, they must go with the app's queues.
fn settle_released_queues() {
    let is_left = |queue: &u64| {
        let state = state();
        let is_awaited = state.queues.get(queue).is_some_and(|queue| state.awaited_contexts.contains(&queue.context));
        is_awaited && !state.queue_references.contains_key(queue) && !Mode::current().in_callback
    };
    let (queues, mark) = (backlog().queues(), super::mark());
    queues.into_iter().filter(is_left).for_each(|queue| settle_queue(queue, mark, |_| Instant::now() + LONG, None));
}

/// Does what must be done before the app sees the result of a call that tells of commands.
#[inline]
pub fn catch_up(call: &Call) {
    match call.function.action {
        Action::Finish if is_busy() => {
            // One driver's `clFinish` returns early after a flush, which may have been the shim's.
            let mark = if call.succeeded() { call.mark } else { 0 };
            settle_queue(call.args[0], mark, |_| Instant::now() + LONG, None);
            settle(None);
        }
        Action::Transfer(_) if is_busy() && call.by_role(Role::Blocking) != 0 => settle(None),
        Action::Release if *call.function == clReleaseCommandQueue => settle_released_queues(),
        Action::Subscribe if call.by_role(Role::Handle(Kind::Context)) != 0 => settle_released_queues(),
        Action::Wait => {
            settle(None);
            if call.status.0 == cl::CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST {
                let events = call.handles(Kind::Event).unwrap_or_default();
                events.into_iter().for_each(|event| report_failure(event, call.driver.ending(event)));
            }
        }
        Action::Query if call.succeeded() && call.function.id == clGetEventProfilingInfo.id => settle(None),
        Action::Query if call.succeeded() && call.function.id == clGetEventInfo.id => answered(call),
        _ => {}
    }
}

fn report_failure(event: u64, ending: Option<Status>) {
    if let Some(status) = ending.filter(|status| !status.is_success()) {
        link::note(&Note::Failed(event, status));
    }
}

fn answered(call: &Call) {
    let (event, Some(answer)) = (call.args[0], app_memory::int(call.args[3])) else { return };
    // A command that is running has seen the end of those before it.
    if call.args[1] as u32 == cl::CL_EVENT_COMMAND_EXECUTION_STATUS && answer <= cl::CL_RUNNING {
        settle(None);
        report_failure(event, Some(Status(answer.min(0))));
    }
}

/// Takes the shim's own reference out of the answer to a query for an event's count.
#[inline]
pub fn hide_reference(call: &Call) {
    let asked = call.function.id == clGetEventInfo.id && call.args[1] as u32 == cl::CL_EVENT_REFERENCE_COUNT;
    if asked && call.succeeded() && call.args[3] != 0 && backlog().by_event(call.args[0]).is_some() {
        let count = call.args[3] as *mut u32;
        // SAFETY: the driver has just written the count there.
        unsafe { count.write_unaligned(count.read_unaligned().saturating_sub(1)) };
    }
}
