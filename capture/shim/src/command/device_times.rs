//! Takes the times at which the app's commands ran on the device.
//!
//! It holds each command's event until it finds the command ended, which it looks for after the app's own waits, before
//! its allocations, and as the events pile up. It never waits. Where a held event could delay a destructor callback or
//! keep a queue alive, or no later call may come, the driver is asked to report the command's end instead.

use crate::app_call::AppCall;
use crate::callback_thread;
use crate::connection::{self, OwnedToken, ThreadMode, contain_panic};
use crate::driver::{LoaderTable, checked, word};
use crate::recording::Recording;
use crate::typed_handles::SharedEvent;
use clreplay_channel::CommandTime;
use clreplay_format::functions::{clGetEventProfilingInfo, clSetEventCallback};
use clreplay_format::{Action, Attribute, Key, Kind, Status};
use opencl_sys as cl;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};

/// A queue's events are all looked at once they are this many more than twice those that were left the last time.
const BATCH: usize = 64;
/// After a wait, the search in an out-of-order queue ends at this many unfinished commands, so that its cost is bounded.
const MAX_UNFINISHED: usize = 16;

struct TimedCommand {
    event: SharedEvent,
    call: Arc<OwnedToken>,
}

#[derive(Default)]
struct TimedQueue {
    in_order: bool,
    /// By their numbers, which rise.
    commands: BTreeMap<u64, TimedCommand>,
    /// How many were left when all were last looked at.
    left: usize,
}

/// The commands whose times have yet to be taken.
#[derive(Default)]
pub struct TimedCommands {
    queues: FxHashMap<u64, TimedQueue>,
    /// The queue and the number of each.
    by_event: FxHashMap<u64, (u64, u64)>,
    count: u64,
}

/// The lock is never held across a call to the driver, so no command may be dropped under it.
pub fn timed_commands() -> MutexGuard<'static, TimedCommands> {
    static COMMANDS: LazyLock<Mutex<TimedCommands>> = LazyLock::new(Mutex::default);
    connection::lock(&COMMANDS)
}

impl TimedCommands {
    /// Says whether it is time to look at the queue's events.
    fn add(&mut self, handle: u64, in_order: bool, command: TimedCommand) -> bool {
        self.count += 1;
        self.by_event.insert(command.event.word(), (handle, self.count));
        let queue = self.queues.entry(handle).or_default();
        queue.in_order = in_order;
        queue.commands.insert(self.count, command);
        queue.commands.len() >= 2 * queue.left + BATCH
    }

    /// A queue's first command after this number, with its own number and whether the queue is in order.
    fn next(&self, queue: u64, after: u64) -> Option<(u64, SharedEvent, bool)> {
        let queue = self.queues.get(&queue)?;
        queue.commands.range(after + 1..).next().map(|(number, it)| (*number, it.event.clone(), queue.in_order))
    }

    fn remove(&mut self, handle: u64, number: u64) -> Option<TimedCommand> {
        let queue = self.queues.get_mut(&handle)?;
        let command = queue.commands.remove(&number)?;
        queue.left = queue.left.min(queue.commands.len());
        if queue.commands.is_empty() {
            self.queues.remove(&handle);
        }
        self.by_event.remove(&command.event.word());
        Some(command)
    }

    fn remove_queues(&mut self, is_wanted: impl Fn(u64) -> bool) -> Vec<TimedCommand> {
        let queues = self.queues.extract_if(|queue, _| is_wanted(*queue));
        let commands: Vec<_> = queues.flat_map(|(_, queue)| queue.commands.into_values()).collect();
        commands.iter().for_each(|command| _ = self.by_event.remove(&command.event.word()));
        commands
    }
}

/// Whether the shim holds a reference to this event for its times. It is the same one that a pending command holds.
pub fn holds(event: u64) -> bool {
    connection::takes_device_times() && timed_commands().by_event.contains_key(&event)
}

/// Asks for the event of a command that is to be timed, or makes room for an allocation.
pub fn before_call(call: &mut AppCall) {
    if call.function.enqueues && call.recording != Recording::Objects {
        call.token();
        // An error for a missing event must stay one.
        if !call.function.has(Attribute::NeedsEvent) {
            call.prepare_event();
        }
    } else if matches!(
        call.function.action,
        Action::MakeBuffer | Action::MakeImage | Action::MakePipe | Action::Allocate
    ) {
        // On some drivers an event keeps its command's memory, though the app has released that.
        take_ended_in_queues(|_| MAX_UNFINISHED);
    }
}

/// Takes on a command that the driver has accepted, in a queue with this handle.
pub fn add_command(call: &mut AppCall, queue: u64, in_order: bool) {
    let Some(event) = (call.recording != Recording::Objects).then(|| call.share_event()).flatten() else { return };
    let command = TimedCommand { event, call: call.token().clone() };
    if ThreadMode::current().in_callback {
        return command.hand_to_driver();
    }
    let is_due = timed_commands().add(queue, in_order, command);
    if is_due {
        take_ended_in(queue, usize::MAX);
        timed_commands().queues.entry(queue).and_modify(|queue| queue.left = queue.commands.len());
    }
}

/// Takes the times of the commands that a call has shown to be done, since the app may end without another.
pub fn after_call(call: &AppCall) {
    let tells_of_ends = match call.function.action {
        Action::Finish => {
            return take_ended_in_queues(|queue| if queue == call.args()[0] { usize::MAX } else { MAX_UNFINISHED });
        }
        Action::Wait => true,
        Action::Query => {
            let is_status = call.succeeded() && call.asks(Kind::Event, cl::CL_EVENT_COMMAND_EXECUTION_STATUS);
            let is_complete = || call.memory.int(call.arg(Key::param_value)) == Some(cl::CL_COMPLETE);
            is_status && is_complete() && holds(call.args()[0])
        }
        _ => call.is_blocking() || call.function.enqueues && call.recording == Recording::Full,
    };
    if tells_of_ends {
        take_ended_in_queues(|_| MAX_UNFINISHED);
    }
}

/// Takes the times of all commands that have ended, and lets go of their events.
pub fn take_ended() {
    take_ended_in_queues(|_| usize::MAX);
}

/// In a callback the driver may hold the locks of events, so it is not asked about any.
fn take_ended_in_queues(max_unfinished: impl Fn(u64) -> usize) {
    if connection::takes_device_times() && !ThreadMode::current().in_callback {
        let queues = Vec::from_iter(timed_commands().queues.keys().copied());
        queues.into_iter().for_each(|queue| take_ended_in(queue, max_unfinished(queue)));
    }
}

fn take_ended_in(queue: u64, max_unfinished: usize) {
    let (mut last, mut unfinished) = (0, 0);
    while unfinished < max_unfinished {
        let Some((number, event, in_order)) = timed_commands().next(queue, last) else { return };
        last = number;
        match event.final_status() {
            Some(status) => {
                let command = timed_commands().remove(queue, number);
                command.filter(|_| status.is_success()).inspect(TimedCommand::record);
            }
            None if in_order => return,
            None => unfinished += 1,
        }
    }
}

/// The app is about to learn from a callback that this event has ended. Those before it in order have too, unless it
/// was cancelled. The times of a failed command are never taken.
pub fn event_ended(event: u64, status: Status) {
    let place = connection::takes_device_times().then(|| timed_commands().by_event.get(&event).copied()).flatten();
    let Some((queue, own)) = place else { return };
    if !status.is_success() {
        let _released_after_unlocking = timed_commands().remove(queue, own);
        return;
    }
    let earlier = |queue: &TimedQueue| {
        Vec::from_iter(queue.commands.range(if queue.in_order { 0 } else { own }..=own).map(|(number, _)| *number))
    };
    let numbers = timed_commands().queues.get(&queue).map(earlier).unwrap_or_default();
    for number in numbers {
        let command = timed_commands().remove(queue, number);
        command.inspect(TimedCommand::record);
    }
}

/// Lets go of the events of these queues, since they may keep alive what the app is releasing.
pub fn release_events(of_queue: impl Fn(u64) -> bool) {
    if connection::takes_device_times() {
        release_with(of_queue, |command| match command.event.final_status() {
            Some(status) => _ = status.is_success().then(|| command.record()),
            None => command.hand_to_driver(),
        });
    }
}

/// Lets go of all events, since the recording has ended.
pub fn abandon() {
    release_with(|_| true, drop);
}

/// In a callback the driver may hold the locks of the events, so another thread does the work.
fn release_with(of_queue: impl Fn(u64) -> bool, release: fn(TimedCommand)) {
    let commands = timed_commands().remove_queues(of_queue);
    if commands.is_empty() || !ThreadMode::current().in_callback {
        return commands.into_iter().for_each(release);
    }
    callback_thread::run(move || {
        let _restore = ThreadMode { inside: true, ..ThreadMode::APP }.enter();
        contain_panic(|| commands.into_iter().for_each(release));
    });
}

impl TimedCommand {
    fn record(&self) {
        // SAFETY: the event is held.
        unsafe { record(self.event.handle().driver(), self.event.word(), &self.call) }
    }

    /// Has the driver report the command's end, so that the shim needs no reference to the event.
    fn hand_to_driver(self) {
        type Awaited = (&'static LoaderTable, Arc<OwnedToken>);
        unsafe extern "C" fn ended(event: u64, status: i32, awaited: *mut Awaited) {
            let _restore = ThreadMode { in_callback: true, inside: true, ..ThreadMode::APP }.enter();
            // SAFETY: the driver passes the box once, with an event that lasts for the callback.
            contain_panic(|| unsafe {
                let (driver, call) = *Box::from_raw(awaited);
                (status == cl::CL_COMPLETE).then(|| record(driver, event, &call));
            });
        }
        let driver = self.event.handle().driver();
        let awaited: *mut Awaited = Box::into_raw(Box::new((driver, self.call)));
        let args = [self.event.word(), cl::CL_COMPLETE as u64, word(ended as *const ()), word(awaited)];
        let _quiet = ThreadMode::expecting_errors();
        // SAFETY: the event is held, and the function takes an event callback's arguments. A driver that refuses keeps nothing.
        unsafe {
            if checked(driver.inject(&clSetEventCallback, &args)).is_err() {
                drop(Box::from_raw(awaited));
            }
        }
    }
}

/// Sends the times of a command that has ended, if the driver gives them.
///
/// # Safety
/// The event must be one of this driver's, and alive.
unsafe fn record(driver: &LoaderTable, event: u64, call: &OwnedToken) {
    let _quiet = ThreadMode::expecting_errors();
    let ask = |name: u32| {
        let mut time = 0u64;
        // SAFETY: the caller's promise. The answer outlives the call.
        let asked = unsafe { driver.inject(&clGetEventProfilingInfo, &[event, name.into(), 8, word(&raw mut time)]) };
        checked(asked).ok().map(|()| time)
    };
    let Some(end) = ask(cl::CL_PROFILING_COMMAND_END) else { return };
    if let (Some(queued), Some(start)) = (ask(cl::CL_PROFILING_COMMAND_QUEUED), ask(cl::CL_PROFILING_COMMAND_START)) {
        connection::with_sender(|sender| sender.command_time(CommandTime { call: call.0, queued, start, end }));
    }
}
